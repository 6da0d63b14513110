//! Runs one shard against its store.
//!
//! Callers apply commands themselves, under a lock, so a request crosses threads only to wait for its commit. One
//! thread takes each batch, commits it, and then lets its replies go, while the next batch fills.

mod calls;
mod claims;
mod committer;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use shard::{Command, Effect, QueueId, QueueSettings, Refusal, Reply, RequestId, Shard, ShardId, Timestamp};
use tokio::sync::{Semaphore, oneshot};
use wire::error::common::SERVICE_UNAVAILABLE;

pub use self::claims::{Held, Settlement, Taken};
pub(crate) use self::committer::{Committer, DueLane};
use crate::clock::{Busy, Clock};
use crate::engine::Halt;

/// How long to wait before trying a store that is away again.
pub(crate) const RECONNECT_PAUSE: Duration = Duration::from_millis(250);

/// Bytes that clients may have waiting for a commit. Beyond it, they wait their turn.
const UNCOMMITTED_BYTES_MAX: usize = 32 << 20;

/// What a transfer does, and on which shards.
pub type Effects = Vec<(ShardId, Effect)>;

/// The store failed or is away. What was asked may or may not have happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("The store is unavailable. Try again.")]
pub struct Unavailable;

impl Unavailable {
    /// Logs that a stored record cannot be read. It stays where it is.
    pub(crate) fn damaged(error: impl std::fmt::Display) -> Self {
        tracing::error!("{error}");
        Self
    }
}

impl From<Unavailable> for wire::Error {
    fn from(error: Unavailable) -> Self {
        SERVICE_UNAVAILABLE.with(error.to_string())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

pub struct Driver {
    id: ShardId,
    clock: Clock,
    halt: Halt,
    state: Mutex<State>,
    has_work: Condvar,
    uncommitted_bytes: Semaphore,
}

#[derive(Default)]
struct State {
    /// `None` while it is being loaded.
    shard: Option<Shard>,
    /// Counts loads. What was claimed or read before the last one is void.
    incarnation: u64,
    /// The catalog's queues on this shard. Each load brings the shard into line with them.
    queues: BTreeMap<QueueId, QueueSettings>,
    waiting: HashMap<RequestId, oneshot::Sender<Reply>, foldhash::fast::RandomState>,
    last_request: u64,
    /// Set while there is something to flush.
    work: Option<Busy>,
    closing: bool,
}

/// A command that the shard has taken. It runs whether or not anyone waits for the reply.
struct Submitted {
    request: RequestId,
    incarnation: u64,
    reply: oneshot::Receiver<Reply>,
}

impl Driver {
    pub(crate) fn new(id: ShardId, clock: Clock, halt: Halt) -> Arc<Self> {
        let uncommitted_bytes = Semaphore::new(UNCOMMITTED_BYTES_MAX);
        Arc::new(Self { id, clock, halt, state: Mutex::default(), has_work: Condvar::new(), uncommitted_bytes })
    }

    pub fn id(&self) -> ShardId {
        self.id
    }

    pub(crate) fn is_available(&self) -> bool {
        self.state.lock().shard.is_some()
    }

    pub(crate) fn deadline(&self) -> Option<Timestamp> {
        self.state.lock().shard.as_ref()?.deadline()
    }

    /// The queues that hold messages. `None` unless the shard is loaded on this node.
    pub(crate) fn occupied_queues(&self) -> Option<Vec<QueueId>> {
        Some(self.state.lock().shard.as_ref()?.occupied_queues().collect())
    }

    /// Makes the committer look at the time again.
    pub(crate) fn nudge(&self) {
        self.wake(self.state.lock());
    }

    /// The committer ends after one last commit.
    pub(crate) fn close(&self) {
        let mut state = self.state.lock();
        state.closing = true;
        self.wake(state);
    }

    /// Follows the catalog. Nobody need wait for this: later commands come after it, and a load repeats it.
    pub(crate) fn configure(&self, queue: QueueId, settings: Option<QueueSettings>) {
        let mut state = self.state.lock();
        let command = match settings {
            Some(settings) if state.queues.insert(queue, settings) == Some(settings) => return,
            Some(settings) => Command::Configure(queue, settings),
            None => {
                state.queues.remove(&queue);
                Command::DeleteQueue(queue)
            }
        };
        _ = self.submit_locked(state, command);
    }

    /// Refuses the command if it depends on an `incarnation` that is over.
    fn submit(&self, incarnation: Option<u64>, command: Command) -> Result<Submitted, Unavailable> {
        let state = self.state.lock();
        if incarnation.is_some_and(|claimed| claimed != state.incarnation) {
            return Err(Unavailable);
        }
        self.submit_locked(state, command)
    }

    fn submit_locked(&self, mut state: MutexGuard<State>, command: Command) -> Result<Submitted, Unavailable> {
        state.last_request += 1;
        let (request, incarnation) = (RequestId(state.last_request), state.incarnation);
        state.shard.as_mut().ok_or(Unavailable)?.handle(self.clock.now(), request, command);
        let (sender, reply) = oneshot::channel();
        state.waiting.insert(request, sender);
        self.wake(state);
        Ok(Submitted { request, incarnation, reply })
    }

    fn wake(&self, mut state: MutexGuard<State>) {
        if state.work.is_none() {
            state.work = Some(self.clock.busy());
            drop(state);
            self.has_work.notify_one();
        }
    }
}

//! Runs one shard against its store.
//!
//! Callers apply commands themselves, under a lock, so a request crosses threads only to wait for its commit. One
//! thread takes each batch, commits it, and then lets its replies go, while the next batch fills. In a cluster, a
//! command for a shard that is not loaded here goes to the node that has it.

mod calls;
mod claims;
mod committer;
mod exchange;
mod turns;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use shard::{Command, Effect, QueueId, QueueSettings, Refusal, Reply, RequestId, Shard, ShardId, Timestamp};
use tokio::sync::{Semaphore, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use wire::error::common::SERVICE_UNAVAILABLE;

pub use self::claims::{Held, Settlement, Taken};
pub(crate) use self::committer::{Committer, DueLane, Fault, Loaded, answer};
pub(crate) use self::exchange::{Claims, Holder, Miss, Pending};
pub use self::turns::Turn;
use self::turns::Turns;
use crate::clock::{Busy, Clock};
use crate::cluster::Cluster;
use crate::engine::Halt;
use crate::machine::{Bell, Machine};
use crate::watched::Watched;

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
    this: Weak<Self>,
    clock: Clock,
    halt: Halt,
    cluster: Option<Arc<Cluster>>,
    state: Mutex<State>,
    has_work: Bell,
    uncommitted_bytes: Semaphore,
    turns: Turns,
    pub(crate) commit_seconds: prometheus::Histogram,
}

/// A stretch of time for which the shard is loaded on this node. Work that needs a single runner runs within one.
#[derive(Clone)]
pub(crate) struct Tenure {
    /// Start nothing new: the shard is about to move, has gone, or the engine is stopping.
    pub ending: CancellationToken,
    /// What a move of the shard waits for.
    pub work: TaskTracker,
}

#[derive(Default)]
struct State {
    /// `None` while it is being loaded, or is on another node.
    shard: Option<Shard>,
    tenure: Arc<Watched<Option<Tenure>>>,
    /// Counts loads. What was claimed or read before the last one is void.
    incarnation: u64,
    /// The catalog's queues on this shard. Each load brings the shard into line with them.
    queues: BTreeMap<QueueId, QueueSettings>,
    waiting: HashMap<RequestId, oneshot::Sender<Reply>, foldhash::fast::FixedState>,
    last_request: u64,
    /// Set while there is something to flush.
    work: Option<Busy>,
    /// The next commit is the last of this load.
    is_leaving: bool,
}

/// A command that the shard has taken on this node. It runs whether or not anyone waits for the reply.
pub(crate) struct Submitted {
    request: RequestId,
    incarnation: u64,
    reply: oneshot::Receiver<Reply>,
}

impl Driver {
    pub(crate) fn new(
        id: ShardId,
        machine: &Machine,
        clock: Clock,
        halt: Halt,
        cluster: Option<Arc<Cluster>>,
    ) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            id,
            this: this.clone(),
            clock,
            halt,
            cluster,
            state: Mutex::default(),
            has_work: machine.bell(),
            uncommitted_bytes: Semaphore::new(UNCOMMITTED_BYTES_MAX),
            turns: Turns::default(),
            commit_seconds: crate::metrics::scrape::commit_histogram(id),
        })
    }

    pub fn id(&self) -> ShardId {
        self.id
    }

    /// Whether the shard is loaded on this node.
    pub fn is_here(&self) -> bool {
        self.state.lock().shard.is_some()
    }

    /// Waits until the shard is loaded on this node, and is to stay.
    pub(crate) async fn tenure(&self) -> Tenure {
        let tenures = self.state.lock().tenure.clone();
        tenures.wait_for(|tenure| tenure.filter(|tenure| !tenure.ending.is_cancelled())).await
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

    /// The committer unloads the shard after one last commit.
    pub(crate) fn leave(&self) {
        let mut state = self.state.lock();
        state.is_leaving = true;
        self.wake(state);
    }

    /// Unloads the shard without a commit, and voids a load that is under way.
    pub(crate) fn abandon(&self) {
        self.state.lock().unload();
        self.has_work.ring();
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

    /// Gives the command back if the shard is not here, or if it depends on an `incarnation` that is over.
    pub(crate) fn submit_here(&self, incarnation: Option<u64>, command: Command) -> Result<Submitted, Box<Command>> {
        let state = self.state.lock();
        if incarnation.is_some_and(|claimed| claimed != state.incarnation) {
            return Err(command.into());
        }
        self.submit_locked(state, command)
    }

    fn submit_locked(&self, mut state: MutexGuard<State>, command: Command) -> Result<Submitted, Box<Command>> {
        state.last_request += 1;
        let (request, incarnation) = (RequestId(state.last_request), state.incarnation);
        let Some(shard) = state.shard.as_mut() else { return Err(command.into()) };
        shard.handle(self.clock.now(), request, command);
        let (sender, reply) = oneshot::channel();
        state.waiting.insert(request, sender);
        self.wake(state);
        Ok(Submitted { request, incarnation, reply })
    }

    /// Answers a waiting receive with nothing, unless its answer is on its way.
    fn withdraw(&self, queue: QueueId, request: RequestId) {
        let mut state = self.state.lock();
        if state.shard.as_mut().is_some_and(|shard| shard.cancel(queue, request))
            && let Some(sender) = state.waiting.remove(&request)
        {
            _ = sender.send(Reply::Received(Vec::new()));
        }
    }

    /// Whether what has just been read for one load of the shard can be believed. Once the lease has run out, the
    /// records may be the next owner's, and would look like damage, so that load ends here.
    fn may_believe(&self, incarnation: u64) -> bool {
        if self.cluster.as_ref().is_some_and(|cluster| !cluster.is_current()) {
            self.abandon();
        }
        self.state.lock().incarnation == incarnation
    }

    /// The committer must also hear that the shard has been unloaded, or it is never loaded again.
    fn wake(&self, mut state: MutexGuard<State>) {
        if state.work.is_none() {
            state.work = state.shard.is_some().then(|| self.clock.busy());
            drop(state);
            self.has_work.ring();
        }
    }
}

impl State {
    /// Discards memory and fails whoever waits. Nothing is ever rolled back in memory, or committed again.
    fn unload(&mut self) {
        self.shard = None;
        self.incarnation += 1;
        self.waiting.clear();
        self.work = None;
        self.is_leaving = false;
        if let Some(tenure) = self.tenure.replace(None) {
            tenure.ending.cancel();
        }
    }
}

//! The thread that commits a shard's batches, and the one gate through which their outputs leave.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use shard::{Batch, Command, Lane, Load, Output, Read, Records, Reply, RequestId, Shard, Timestamp};
use store::{CommitError, Space, Store, StoreError};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc, oneshot};

use super::{Driver, RECONNECT_PAUSE, State, Taken};
use crate::clock::{Busy, Clock};
use crate::engine::StartError;
use crate::trace::Recent;

/// Loads of one shard that run at once.
const LOADS_MAX: usize = 4;
/// The wall clock can jump ahead of a timer, so no wait for one is longer than this.
const TIMER_WAIT_MAX: Duration = Duration::from_secs(10);

/// A lane with due tasks. Whoever gets it must go on taking until there are none, or it is not announced again.
pub(crate) struct DueLane {
    pub driver: Arc<Driver>,
    pub lane: Lane,
    incarnation: u64,
    busy: Busy,
}

impl DueLane {
    /// Leaves the due tasks where they are until `time`, or until the engine stops.
    pub async fn rest_until(&self, time: Timestamp) {
        self.driver.halt.stopping.run_until_cancelled(self.busy.rest_until(time)).await;
    }

    /// Up to `max` due tasks, or `None` when it is time to stop.
    pub async fn take(&self, max: usize) -> Option<Vec<Taken>> {
        if self.driver.halt.stopping.is_cancelled() {
            return None;
        }
        // A shard that was loaded again announces its lanes anew, so this runner makes way.
        self.driver.take(self.incarnation, &self.lane, max).await.ok().filter(|tasks| !tasks.is_empty())
    }
}

pub(crate) struct Committer {
    pub driver: Arc<Driver>,
    pub store: Arc<dyn Store>,
    pub limits: shard::Limits,
    pub due: mpsc::UnboundedSender<DueLane>,
    pub trails: Arc<Recent>,
    pub runtime: Handle,
}

/// One load of the shard, from acquiring its space until a failure or the end.
struct Tenure {
    space: Arc<dyn Space>,
    incarnation: u64,
    stored_time: Option<Timestamp>,
    loads: Arc<Semaphore>,
}

/// Why a tenure ended early.
enum Fault {
    Reload(String),
    Fatal(String),
}

struct Flushed {
    batch: Batch,
    replies: Vec<(oneshot::Sender<Reply>, Reply)>,
    is_last: bool,
    _busy: Option<Busy>,
}

impl Committer {
    /// Loads the shards, which blocks, and then runs each on a thread of its own.
    pub fn start_all(all: Vec<Self>, clock: &Clock) -> Result<Vec<JoinHandle<()>>, StartError> {
        let tenures = all.iter().map(Self::load).collect::<Result<Vec<_>, _>>()?;
        // An idle shard's time is old, so only the latest tells how long the server was away.
        if let Some(stored) = tenures.iter().filter_map(|tenure| tenure.stored_time).max() {
            clock.resume_from(stored);
        }
        all.iter().for_each(|committer| committer.trails.start_at(clock.now()));
        let start = |(committer, tenure): (Self, Tenure)| {
            let name = format!("shard-{}", committer.driver.id.0);
            std::thread::Builder::new().name(name).spawn(move || committer.run(tenure)).map_err(StartError::Thread)
        };
        all.into_iter().zip(tenures).map(start).collect()
    }

    fn load(&self) -> Result<Tenure, StartError> {
        let Driver { id, clock, .. } = &*self.driver;
        let space = self.store.acquire(id.0 + 1)?;
        let mut shard = Shard::open::<StartError>(*id, self.limits, clock.now(), &|read| Ok(answer(&*space, read)?))?;
        let stored_time = shard.stored_time();
        let mut state = self.driver.state.lock();
        let deleted = shard.queues().map(|(id, _)| id).filter(|id| !state.queues.contains_key(id));
        let deletions: Vec<_> = deleted.map(Command::DeleteQueue).collect();
        for command in state.queues.iter().map(|(id, settings)| Command::Configure(*id, *settings)).chain(deletions) {
            // No caller has this id, so the reply goes to nobody.
            shard.handle(clock.now(), RequestId(0), command);
        }
        state.shard = Some(shard);
        let incarnation = state.incarnation;
        self.driver.wake(state);
        Ok(Tenure { space, incarnation, stored_time, loads: Arc::new(Semaphore::new(LOADS_MAX)) })
    }

    fn run(self, first: Tenure) {
        let mut tenure = Some(first);
        while let Some(current) = tenure.take() {
            let ended = self.serve(&current);
            self.driver.state.lock().unload();
            match ended {
                Ok(()) => {}
                Err(Fault::Fatal(reason)) => self.driver.halt.fail(reason),
                Err(Fault::Reload(reason)) => {
                    tracing::error!(shard = self.driver.id.0, "{reason}; loading again");
                    tenure = self.reload();
                }
            }
        }
    }

    fn reload(&self) -> Option<Tenure> {
        while !self.driver.state.lock().closing {
            match self.load() {
                Ok(tenure) => {
                    tracing::info!(shard = self.driver.id.0, "the store is back");
                    return Some(tenure);
                }
                Err(StartError::Store(StoreError::Unavailable { .. })) => std::thread::sleep(RECONNECT_PAUSE),
                Err(error) => {
                    self.driver.halt.fail(error);
                    break;
                }
            }
        }
        None
    }

    fn serve(&self, tenure: &Tenure) -> Result<(), Fault> {
        loop {
            let Flushed { batch, replies, is_last, _busy } = self.next_batch()?;
            if !batch.writes.is_empty() {
                tenure.space.commit(batch.writes.into_iter().collect()).map_err(|error| match error {
                    CommitError::Unknown(error) => Fault::Reload(error.to_string()),
                    error => Fault::Fatal(error.to_string()),
                })?;
            }
            let _freed_after_the_replies = self.trails.add(batch.trail);
            for (sender, reply) in replies {
                _ = sender.send(reply);
            }
            if is_last {
                return Ok(());
            }
            for output in batch.outputs {
                if let Output::Due(lane) = output {
                    let (driver, incarnation) = (self.driver.clone(), tenure.incarnation);
                    _ = self.due.send(DueLane { busy: driver.clock.busy(), driver, lane, incarnation });
                }
            }
            batch.loads.into_iter().for_each(|load| self.start_load(load, tenure));
        }
    }

    fn next_batch(&self) -> Result<Flushed, Fault> {
        let Driver { clock, has_work, state, .. } = &*self.driver;
        let mut state = state.lock();
        while state.work.is_none() {
            match state.shard.as_ref().and_then(Shard::deadline).map(|due| due.since(clock.now())) {
                Some(Duration::ZERO) => state.work = Some(clock.busy()),
                Some(left) => _ = has_work.wait_for(&mut state, left.min(TIMER_WAIT_MAX)),
                None => has_work.wait(&mut state),
            }
        }
        let shard = state.shard.as_mut().ok_or_else(|| Fault::Reload("a read from the store failed".into()))?;
        let now = clock.now();
        shard.pause_retention(clock.retention_resumes());
        let mut batch = shard.flush(now).map_err(|error| Fault::Fatal(error.to_string()))?;
        let replies = batch.outputs.extract_if(.., |output| matches!(output, Output::Reply(..)));
        let replies = replies.filter_map(|output| match output {
            Output::Reply(request, reply) => Some((state.waiting.remove(&request)?, reply)),
            Output::Due(_) => None,
        });
        let replies = replies.collect();
        Ok(Flushed { batch, replies, is_last: state.closing, _busy: state.work.take() })
    }

    fn start_load(&self, Load { reads, purpose }: Load, tenure: &Tenure) {
        let (driver, space, loads) = (self.driver.clone(), tenure.space.clone(), tenure.loads.clone());
        let (incarnation, busy) = (tenure.incarnation, driver.clock.busy());
        let load = move || {
            let answers = reads.iter().map(|read| answer(&*space, read)).collect::<Result<Vec<_>, _>>();
            let mut state = driver.state.lock();
            let is_current = state.incarnation == incarnation;
            let Some(shard) = state.shard.as_mut().filter(|_| is_current) else { return };
            match answers.map(|answers| shard.loaded(driver.clock.now(), purpose, answers)) {
                Ok(Ok(())) => {}
                Err(error @ StoreError::Unavailable { .. }) => {
                    tracing::error!(shard = driver.id.0, "{error}");
                    state.unload();
                }
                Err(error) => state.give_up(&driver, error),
                Ok(Err(error)) => state.give_up(&driver, error),
            }
            driver.wake(state);
            drop(busy);
        };
        self.runtime.spawn(async move {
            let _permit = loads.acquire().await;
            tokio::task::spawn_blocking(load).await
        });
    }
}

impl State {
    /// Discards memory and fails whoever waits. Nothing is ever rolled back in memory, or committed again.
    fn unload(&mut self) {
        self.shard = None;
        self.incarnation += 1;
        self.waiting.clear();
        self.work = None;
    }

    fn give_up(&mut self, driver: &Driver, reason: impl ToString) {
        self.unload();
        self.closing = true;
        driver.halt.fail(reason);
    }
}

fn answer(space: &dyn Space, read: &Read) -> Result<Records, StoreError> {
    Ok(match read {
        Read::Get(keys) => {
            let found = keys.iter().zip(space.get(keys)?);
            found.filter_map(|(key, value)| Some((key.clone(), value?))).collect()
        }
        Read::Scan { range, .. } | Read::Keys { range, .. } if range.is_empty() => Vec::new(),
        Read::Scan { range, max_records, max_bytes } => {
            space.scan(&range.start..&range.end, *max_records, *max_bytes)?
        }
        Read::Keys { range, max_records } => {
            let keys = space.scan_keys(&range.start..&range.end, *max_records)?;
            keys.into_iter().map(|key| (key, Default::default())).collect()
        }
    })
}

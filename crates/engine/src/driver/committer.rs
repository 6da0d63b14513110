//! The thread that commits a shard's batches, and the one gate through which their outputs leave.

use std::sync::Arc;
use std::time::Duration;

use shard::{Batch, Command, Lane, Load, Output, Read, Records, Reply, RequestId, Shard, Timestamp};
use store::{CommitError, Space, StoreError};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Driver, Holder, RECONNECT_PAUSE, State, Taken, Tenure};
use crate::clock::Busy;
use crate::cluster::space_of;
use crate::duties;
use crate::engine::{Engine, StartError};

/// Loads of one shard that run at once.
const LOADS_MAX: usize = 4;
/// The wall clock can jump ahead of a timer, so no wait for one is longer than this.
const TIMER_WAIT_MAX: Duration = Duration::from_secs(10);

/// A lane with due tasks. Whoever gets it must go on taking until there are none, or it is not announced again.
pub(crate) struct DueLane {
    pub driver: Arc<Driver>,
    pub lane: Lane,
    holder: Holder,
    tenure: Tenure,
    busy: Busy,
}

impl DueLane {
    /// Cancelled when the runner is to start nothing new.
    pub fn ending(&self) -> &CancellationToken {
        &self.tenure.ending
    }

    /// Leaves the due tasks where they are until `time`, or until it is time to stop.
    pub async fn rest_until(&self, time: Timestamp) {
        self.ending().run_until_cancelled(self.busy.rest_until(time)).await;
    }

    /// Up to `max` due tasks, or `None` when it is time to stop.
    pub async fn take(&self, max: usize) -> Option<Vec<Taken>> {
        let _work = self.tenure.work.token();
        if self.ending().is_cancelled() {
            return None;
        }
        // A shard that was loaded again announces its lanes anew, so this runner makes way.
        self.driver.take(&self.holder, &self.tenure, &self.lane, max).await.ok().filter(|tasks| !tasks.is_empty())
    }
}

#[derive(Clone)]
pub(crate) struct Committer {
    pub engine: Arc<Engine>,
    pub driver: Arc<Driver>,
    pub limits: shard::Limits,
    pub due: mpsc::UnboundedSender<DueLane>,
    pub runtime: Handle,
}

/// One load of the shard, from acquiring its space until a failure or the end.
pub(crate) struct Loaded {
    space: Arc<dyn Space>,
    incarnation: u64,
    loads: Arc<Semaphore>,
    pub tenure: Tenure,
    pub stored_time: Option<Timestamp>,
}

/// Why a load ended early.
pub(crate) enum Fault {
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
    /// Acquires the shard's space and opens the shard. Blocks.
    pub fn load(&self) -> Result<Loaded, StartError> {
        let Driver { id, clock, halt, .. } = &*self.driver;
        let incarnation = self.driver.state.lock().incarnation;
        let space = self.engine.store.acquire(space_of(*id))?;
        // The last owner may have made a queue that this node has not heard of, and would delete below.
        self.engine.catch_up()?;
        let read = |read: &Read| {
            let records = answer(&*space, read)?;
            if self.driver.may_believe(incarnation) { Ok(records) } else { Err(super::Unavailable.into()) }
        };
        let mut shard = Shard::open::<StartError>(*id, self.limits, clock.now(), &read)?;
        let stored_time = shard.stored_time();
        clock.pause_retention(shard.retention_resumes());
        let mut state = self.driver.state.lock();
        if state.incarnation != incarnation {
            return Err(super::Unavailable.into());
        }
        let deleted = shard.queues().map(|(id, _)| id).filter(|id| !state.queues.contains_key(id));
        let deletions: Vec<_> = deleted.map(Command::DeleteQueue).collect();
        for command in state.queues.iter().map(|(id, settings)| Command::Configure(*id, *settings)).chain(deletions) {
            // No caller has this id, so the reply goes to nobody.
            shard.handle(clock.now(), RequestId(0), command);
        }
        (state.shard, state.is_leaving) = (Some(shard), false);
        self.driver.wake(state);
        let tenure = Tenure { ending: halt.stopping.child_token(), work: TaskTracker::new() };
        Ok(Loaded { space, incarnation, loads: Arc::new(Semaphore::new(LOADS_MAX)), tenure, stored_time })
    }

    /// `None` if it may work later. Any other failure stops the engine.
    pub async fn try_load(&self) -> Option<Loaded> {
        let committer = self.clone();
        match self.engine.machine.spawn_blocking(async move { committer.load() }).await.expect("loading does not panic")
        {
            Ok(loaded) => return Some(loaded),
            Err(error) if error.may_pass() => tracing::debug!(shard = self.driver.id.0, "not loaded: {error}"),
            Err(error) => self.driver.halt.fail(error),
        }
        None
    }

    /// Commits on a thread of its own, from now until the shard is unloaded.
    pub fn start(&self, loaded: Loaded) -> impl Future<Output = Result<(), Fault>> + use<> {
        let (committer, (done, outcome)) = (self.clone(), oneshot::channel());
        let thread = self.engine.machine.spawn_thread(format!("shard-{}", self.driver.id.0), async move {
            let ended = committer.serve(&loaded).await;
            committer.driver.state.lock().unload();
            // The store must be free by the time that anyone hears of the end.
            drop((committer, loaded));
            _ = done.send(ended);
        });
        async move {
            thread.map_err(|error| Fault::Fatal(format!("cannot start a thread: {error}")))?;
            outcome.await.unwrap_or_else(|_| Err(Fault::Fatal("a shard's thread failed".into())))
        }
    }

    /// Keeps the shard loaded until the engine closes, on a store that no other node shares.
    pub async fn keep(self, first: Loaded) {
        let (halt, mut loaded) = (&self.driver.halt, Some(first));
        loop {
            if let Some(loaded) = loaded.take() {
                let mut serving = std::pin::pin!(self.start(loaded));
                let ended = halt.closing.run_until_cancelled(&mut serving).await;
                match if let Some(ended) = ended { ended } else { self.leave(serving).await } {
                    Ok(()) => return,
                    Err(Fault::Fatal(reason)) => return halt.fail(reason),
                    Err(Fault::Reload(reason)) => tracing::error!(shard = self.driver.id.0, "{reason}; loading again"),
                }
            }
            if halt.closing.run_until_cancelled(tokio::time::sleep(RECONNECT_PAUSE)).await.is_none() {
                return;
            }
            loaded = self.try_load().await;
        }
    }

    /// Makes the last commit of what [`start`](Self::start) began.
    pub async fn leave<F: Future>(&self, serving: F) -> F::Output {
        self.driver.leave();
        serving.await
    }

    async fn serve(&self, loaded: &Loaded) -> Result<(), Fault> {
        self.begin(loaded);
        loop {
            let Flushed { batch, replies, is_last, _busy } = self.next_batch().await?;
            self.engine.machine.pause().await;
            if !batch.writes.is_empty() {
                let _timer = self.driver.commit_seconds.start_timer();
                let committed = loaded.space.commit(batch.writes.into_iter().collect());
                self.engine.machine.pause().await;
                committed.map_err(|error| match error {
                    CommitError::Unknown(_) | CommitError::Fenced => Fault::Reload(error.to_string()),
                    CommitError::Fatal(_) => Fault::Fatal(error.to_string()),
                })?;
            } else if !self.engine.is_current() {
                // No fence was passed, so only the lease shows that no other node has moved on.
                return Err(Fault::Reload("this node's lease has run out".into()));
            }
            let _freed_after_the_replies = self.engine.trails.add(batch.trail);
            for (sender, reply) in replies {
                _ = sender.send(reply);
            }
            if is_last {
                return Ok(());
            }
            for output in batch.outputs {
                if let Output::Due(lane) = output {
                    let (driver, holder) = (self.driver.clone(), Holder::here(loaded.incarnation));
                    let (busy, tenure) = (driver.clock.busy(), loaded.tenure.clone());
                    _ = self.due.send(DueLane { driver, lane, holder, tenure, busy });
                }
            }
            batch.loads.into_iter().for_each(|load| self.start_load(load, loaded));
        }
    }

    /// Starts the work that goes with the shard.
    fn begin(&self, Loaded { incarnation, tenure, .. }: &Loaded) {
        let state = self.driver.state.lock();
        if state.incarnation != *incarnation {
            return;
        }
        state.tenure.replace(Some(tenure.clone()));
        drop(state);
        if self.driver.id == self.engine.home_shard().id {
            let _runtime = self.runtime.enter();
            duties::begin(&self.engine, tenure);
        }
    }

    async fn next_batch(&self) -> Result<Flushed, Fault> {
        let Driver { clock, has_work, state, .. } = &*self.driver;
        loop {
            let waiting = {
                let mut state = state.lock();
                if state.work.is_some() || state.shard.is_none() {
                    return self.flush(&mut state);
                }
                let left = state.shard.as_ref().and_then(Shard::deadline).map(|due| due.since(clock.now()));
                if left == Some(Duration::ZERO) {
                    state.work = Some(clock.busy());
                    continue;
                }
                has_work.wait(state, left.map(|left| left.min(TIMER_WAIT_MAX)))
            };
            waiting.await;
        }
    }

    fn flush(&self, state: &mut State) -> Result<Flushed, Fault> {
        let shard = state.shard.as_mut().ok_or_else(|| Fault::Reload("the shard was unloaded".into()))?;
        let now = self.driver.time_for(shard);
        let mut batch = shard.flush(now).map_err(|error| Fault::Fatal(error.to_string()))?;
        let replies = batch.outputs.extract_if(.., |output| matches!(output, Output::Reply(..)));
        let replies = replies.filter_map(|output| match output {
            Output::Reply(request, reply) => Some((state.waiting.remove(&request)?, reply)),
            Output::Due(_) => None,
        });
        let replies = replies.collect();
        let flushed = Flushed { batch, replies, is_last: state.is_leaving, _busy: state.work.take() };
        if flushed.is_last {
            // At once, so that later commands are known not to have been taken, and can go to the next owner.
            state.unload();
        }
        Ok(flushed)
    }

    fn start_load(&self, Load { reads, purpose }: Load, loaded: &Loaded) {
        let (driver, space, loads) = (self.driver.clone(), loaded.space.clone(), loaded.loads.clone());
        let (incarnation, busy) = (loaded.incarnation, driver.clock.busy());
        let (machine, inner) = (self.engine.machine.clone(), self.engine.machine.clone());
        let load = async move {
            let answers = reads.iter().map(|read| answer(&*space, read)).collect::<Result<Vec<_>, _>>();
            inner.pause().await;
            let is_believed = driver.may_believe(incarnation);
            let mut state = driver.state.lock();
            let is_current = is_believed && state.incarnation == incarnation;
            let Some(shard) = state.shard.as_mut().filter(|_| is_current) else { return };
            let now = driver.time_for(shard);
            match answers.map(|answers| shard.loaded(now, purpose, answers)) {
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
            machine.spawn_blocking(load).await
        });
    }
}

impl Driver {
    /// The time for a step that may expire messages. The shard learns of a jump together with the pause that it causes.
    fn time_for(&self, shard: &mut Shard) -> Timestamp {
        let now = self.clock.now();
        shard.pause_retention(self.clock.retention_resumes());
        now
    }
}

impl State {
    fn give_up(&mut self, driver: &Driver, reason: impl ToString) {
        self.unload();
        driver.halt.fail(reason);
    }
}

pub(crate) fn answer(space: &dyn Space, read: &Read) -> Result<Records, StoreError> {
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

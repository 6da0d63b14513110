//! Creates, updates and deletes schedules. Writes that arrive during one commit of the catalog share the next.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use shard::Timestamp;
use tokio::sync::oneshot;
use wire::Error;
use wire::scheduler::error::{CONFLICT, VALIDATION};

use super::timer::Timing;
use super::{Group, Rearming, Schedule, ScheduleSettings, Task, schedule};
use crate::catalog::Edit;
use crate::driver::Unavailable;
use crate::engine::Engine;

/// Writes in one commit (ours). Each holds at most a few hundred KiB.
const BATCH_MAX: usize = 256;
/// How far back a new `StartDate` may lie (AWS's limit).
const START_AGE_MAX: Duration = Duration::from_secs(5 * 60);

/// A `fingerprint` stands for a request with a `ClientToken`. Repeating that request changes nothing, and succeeds.
pub enum Write {
    Create { settings: ScheduleSettings, fingerprint: Option<u64> },
    Update { settings: ScheduleSettings, fingerprint: Option<u64> },
    Delete,
}

struct Waiting {
    arn: Box<str>,
    write: Write,
    reply: oneshot::Sender<Result<(), Error>>,
}

#[derive(Default)]
pub(super) struct Backlog {
    waiting: Mutex<VecDeque<Waiting>>,
    turn: tokio::sync::Mutex<()>,
}

/// Goes through even if the caller stops waiting.
pub async fn write(engine: &Arc<Engine>, arn: &str, write: Write) -> Result<(), Error> {
    let (reply, outcome) = oneshot::channel();
    engine.schedules.writes.waiting.lock().push_back(Waiting { arn: arn.into(), write, reply });
    engine.spawn(commit_waiting(engine.clone()));
    outcome.await.map_err(|_| Unavailable)?
}

async fn commit_waiting(engine: Arc<Engine>) {
    let backlog = &engine.schedules.writes;
    let _turn = backlog.turn.lock().await;
    if backlog.waiting.lock().is_empty() {
        return;
    }
    let edit = engine.edit().await;
    let writes: Vec<_> = {
        let mut waiting = backlog.waiting.lock();
        let count = waiting.len().min(BATCH_MAX);
        waiting.drain(..count).collect()
    };
    // A reply that is dropped tells its caller that the store is unavailable.
    let Ok(edit) = edit else { return };
    let now = engine.clock.now();
    let mut batch = Batch { engine: &engine, edit, now, changed: HashMap::new(), rearming: Rearming::default() };
    let replies: Vec<_> = writes.into_iter().map(|it| (it.reply, batch.apply(it.arn, it.write))).collect();
    if batch.commit().await.is_ok() {
        replies.into_iter().for_each(|(reply, outcome)| _ = reply.send(outcome));
    }
}

struct Batch<'a> {
    engine: &'a Engine,
    edit: Edit,
    now: Timestamp,
    /// What earlier writes of this batch have done, which the catalog does not show yet.
    changed: HashMap<Box<str>, Option<Arc<Schedule>>>,
    rearming: Rearming,
}

impl Batch<'_> {
    fn apply(&mut self, arn: Box<str>, write: Write) -> Result<(), Error> {
        Group::of_schedule(self.engine, &arn)?.map_or(Ok(()), |group| group.check_active())?;
        let old = self.changed.get(&arn).cloned().unwrap_or_else(|| self.engine.catalog.get(&arn));
        let new = match (write, old) {
            (Write::Create { fingerprint: same @ Some(_), .. }, Some(old)) if old.created_by == same => return Ok(()),
            (Write::Update { fingerprint: same @ Some(_), .. }, Some(old)) if old.updated_by == same => return Ok(()),
            (Write::Create { fingerprint: Some(same), .. } | Write::Update { fingerprint: Some(same), .. }, None)
                if self.engine.schedules.completed.contains(&arn, same) =>
            {
                return Ok(());
            }
            (Write::Create { .. }, Some(_)) => {
                return Err(CONFLICT.with(format!("Schedule {} already exists.", schedule::names(&arn).1)));
            }
            (Write::Update { .. } | Write::Delete, None) => return Err(Schedule::missing(&arn)),
            (Write::Create { settings, fingerprint }, None) => Some(self.put(&arn, settings, fingerprint, None)?),
            (Write::Update { settings, fingerprint }, Some(old)) => {
                Some(self.put(&arn, settings, fingerprint, Some(&old))?)
            }
            (Write::Delete, Some(old)) => {
                old.remove(&mut self.edit, &mut self.rearming);
                None
            }
        };
        self.changed.insert(arn, new);
        Ok(())
    }

    fn put(
        &mut self,
        arn: &str,
        settings: ScheduleSettings,
        fingerprint: Option<u64>,
        old: Option<&Schedule>,
    ) -> Result<Arc<Schedule>, Error> {
        check_dates(&settings.timing, old.and_then(|old| old.settings.timing.start), self.now)?;
        let (created_at, created_by, updated_by) =
            old.map_or((self.now, fingerprint, None), |old| (old.created_at, old.created_by, fingerprint));
        let mut timer = old.and_then(|old| old.timer);
        // An update of anything else neither repeats a firing nor shifts a rate.
        if !(settings.is_enabled && timer.is_some() && old.is_some_and(|old| old.settings.timing == settings.timing)) {
            if let Some((timer, old)) = timer.zip(old) {
                self.rearming.stop(timer, &old.settings.timing);
            }
            timer =
                settings.is_enabled.then(|| settings.timing.start_schedule(self.edit.next_id(), self.now)).flatten();
            if let Some(timer) = timer {
                self.rearming.start(timer, Task::Schedule(arn.into()));
            }
        }
        let (arn, modified_at) = (arn.into(), self.now);
        Ok(self.edit.put(Schedule { arn, settings, created_at, modified_at, created_by, updated_by, timer }))
    }

    async fn commit(mut self) -> Result<(), Unavailable> {
        if self.changed.is_empty() {
            return Ok(());
        }
        self.rearming.record(&mut self.edit);
        self.edit.commit().await
    }
}

fn check_dates(timing: &Timing, old_start: Option<Timestamp>, now: Timestamp) -> Result<(), Error> {
    let recurs = timing.recurs()?;
    let Some(start) = timing.start.filter(|_| recurs) else { return Ok(()) };
    if now.since(start) > START_AGE_MAX && timing.start != old_start {
        return Err(VALIDATION.with("The StartDate you specify cannot be earlier than 5 minutes ago."));
    }
    if timing.end.is_some_and(|end| end <= start) {
        return Err(VALIDATION.with("The StartDate you specify must come before the EndDate."));
    }
    Ok(())
}

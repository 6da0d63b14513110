//! Makes the lane follow the catalog, although the two commit separately.
//!
//! Each change of timers is committed to the catalog with a numbered [`Rearming`]. The shard then takes these in order,
//! and stores the last number with the new tasks. After a crash, those above that number are simply taken again.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shard::{Effect, TaskKey};

use super::timer::{Timer, Timing};
use super::{Task, lane};
use crate::catalog::{Definition, Edit};
use crate::driver::{Effects, RECONNECT_PAUSE, Settlement, Unavailable};
use crate::engine::Engine;

const APPLIED_NOTE: &str = "schedules/applied";
/// Rearmings that one commit of the shard applies at most (ours).
const ROUND_MAX: usize = 16;
/// Rearmings that have been applied are removed once there are this many (ours).
pub(super) const SPENT_MAX: usize = 32;

#[derive(Default)]
pub(super) struct Backlog {
    waiting: parking_lot::Mutex<Vec<Arc<Rearming>>>,
    turn: tokio::sync::Mutex<()>,
}

impl super::Schedules {
    /// What an earlier duty left waiting is announced again, in order.
    pub(crate) fn begin_duty(&self) {
        self.arming.waiting.lock().clear();
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Rearming {
    number: u64,
    /// The number, padded so that names sort as numbers do.
    name: String,
    stopped: Vec<(Timer, Timing)>,
    started: Vec<(Task, TaskKey)>,
}

impl Definition for Rearming {
    const KIND: &'static str = "rearming";

    fn name(&self) -> &str {
        &self.name
    }

    fn changed(engine: &Arc<Engine>, _old: Option<&Arc<Self>>, new: Option<&Arc<Self>>) {
        let Some(new) = new.filter(|_| engine.is_on_duty()) else { return };
        engine.schedules.arming.waiting.lock().push(new.clone());
        // The test clock must not pass a firing whose task is still on its way.
        let (shared, busy) = (engine.clone(), engine.clock.busy());
        engine.spawn_duty(async move {
            apply_waiting(&shared).await;
            drop(busy);
        });
    }
}

impl Rearming {
    pub(super) fn stop(&mut self, timer: Timer, timing: &Timing) {
        self.stopped.push((timer, timing.clone()));
    }

    pub(super) fn start(&mut self, timer: Timer, task: Task) {
        self.started.push((task, timer.first_task()));
    }

    /// Must follow the definitions that it concerns, so that they are visible by the time it is.
    pub(super) fn record(self, edit: &mut Edit) {
        if self.stopped.is_empty() && self.started.is_empty() {
            return;
        }
        let number = edit.next_id();
        edit.put(Self { number, name: format!("{number:020}"), ..self });
    }
}

async fn apply_waiting(engine: &Arc<Engine>) {
    let backlog = &engine.schedules.arming;
    let _turn = backlog.turn.lock().await;
    let waiting = std::mem::take(&mut *backlog.waiting.lock());
    for round in waiting.chunks(ROUND_MAX) {
        while apply(engine, round).await.is_err() {
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }
    if let Some(last) = waiting.last() {
        // Otherwise they go with later ones.
        _ = remove_spent(engine, last.number).await;
    }
}

async fn remove_spent(engine: &Arc<Engine>, applied: u64) -> Result<(), Unavailable> {
    let spent: Vec<Arc<Rearming>> = engine
        .catalog
        .scan("", None, |all| all.take_while(|it: &&Arc<Rearming>| it.number <= applied).cloned().collect());
    if spent.len() < SPENT_MAX {
        return Ok(());
    }
    let mut edit = engine.edit().await?;
    spent.iter().for_each(|rearming| edit.remove::<Rearming>(&rearming.name));
    edit.commit().await
}

async fn apply(engine: &Engine, round: &[Arc<Rearming>]) -> Result<(), Unavailable> {
    let home = engine.home_shard();
    let applied = match home.notes(APPLIED_NOTE.into()).await?.pop().map(|(_, note)| shard::decode::<u64>(&note)) {
        None => 0,
        Some(Ok(applied)) => applied,
        Some(Err(error)) => {
            engine.halt.fail(error);
            return Err(Unavailable);
        }
    };
    let round = &round[round.partition_point(|rearming| rearming.number <= applied)..];
    let Some(last) = round.last() else { return Ok(()) };

    // A task that is not found here is due already, and is dropped when its turn comes.
    let now = engine.clock.now();
    let stopped = round.iter().flat_map(|rearming| &rearming.stopped);
    let keys: Vec<_> = stopped.filter_map(|(timer, timing)| timer.task_after(timing, now)).collect();
    if !keys.is_empty() {
        let tasks = home.take_keys(&lane(), keys).await?;
        Settlement::commit_all(tasks.into_iter().map(|task| task.finish(Vec::new())).collect()).await?;
    }

    // A timer may have been stopped in this same round.
    let started = round.iter().flat_map(|rearming| &rearming.started);
    let started = started.filter(|(task, key)| task.is_current(engine, key.id));
    let mut effects: Effects = started.map(|(task, key)| task.at(engine, *key)).collect();
    effects.push((home.id(), Effect::Note { name: APPLIED_NOTE.into(), value: Some(shard::encode(&last.number)) }));
    home.apply(effects).await
}

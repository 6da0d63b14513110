//! Runs the lane: fires what is due, a batch to a commit.

use std::sync::Arc;
use std::time::Duration;

use shard::{TaskKey, Timestamp};

use super::{Completed, Schedule, Task, invocation, rule};
use crate::buses::fan_out;
use crate::driver::{DueLane, Effects, RECONNECT_PAUSE, Settlement, Taken, Unavailable};
use crate::engine::Engine;

/// Firings in one commit (ours).
const BATCH_MAX: usize = 512;

pub(crate) async fn run(engine: Arc<Engine>, lane: DueLane) {
    while let Some(tasks) = lane.take(BATCH_MAX).await {
        // What was not committed is taken again.
        if settle(&engine, tasks).await.is_err() {
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }
}

async fn settle(engine: &Arc<Engine>, tasks: Vec<Taken>) -> Result<(), Unavailable> {
    // While this is held nothing can be changed, so no firing is decided before a change and submitted after it.
    let mut edit = engine.edit().await?;
    let now = engine.clock.now();
    let (mut settlements, mut completions, mut bytes) = (Vec::new(), Vec::new(), 0);
    for taken in tasks {
        let task: Task = shard::decode(&taken.payload).map_err(|error| engine.halt.fail(error)).or(Err(Unavailable))?;
        let mut effects = Effects::new();
        match &task {
            _ if !task.is_current(engine, taken.key.id) => {}
            Task::Schedule(arn) => fire_schedule(engine, arn, taken.key, now, &mut effects),
            Task::Rule(key) => rule::fire(engine, key, taken.key, now, &mut effects),
            Task::Completion(arn) => {
                if let Some(done) = engine.catalog.get::<Schedule>(arn).filter(|it| it.settings.delete_after_completion)
                {
                    edit.remove::<Schedule>(arn);
                    completions.push((done, taken));
                    continue;
                }
            }
        }
        bytes += fan_out::weight(&effects);
        settlements.push(taken.finish(effects));
        if bytes >= fan_out::COMMIT_BYTES_MAX {
            break;
        }
    }
    let fired = Settlement::commit_all(settlements);
    if completions.is_empty() {
        drop(edit);
    } else {
        let (done, completions): (Vec<_>, Vec<_>) = completions.into_iter().unzip();
        Completed::record(engine, &mut edit, &done);
        // The tasks outlive the deletions, so a crash between the two commits loses none.
        edit.commit().await?;
        Settlement::commit_all(completions.into_iter().map(|task| task.finish(Vec::new())).collect()).await?;
    }
    fired.await.map(drop)
}

fn fire_schedule(engine: &Engine, arn: &str, task: TaskKey, now: Timestamp, effects: &mut Effects) {
    let Some(schedule) = engine.catalog.get::<Schedule>(arn) else { return };
    let Some(timer) = schedule.timer else { return };
    invocation::invoke(engine, &schedule, timer.scheduled_time(task), now, effects);
    match timer.task_after(&schedule.settings.timing, now) {
        Some(next) => effects.push(Task::Schedule(arn.into()).at(engine, next)),
        None if schedule.settings.delete_after_completion => {
            // Due at once, under a key of its own.
            let due = task.due + Duration::from_millis(1);
            effects.push(Task::Completion(arn.into()).at(engine, TaskKey { due, ..task }));
        }
        None => {}
    }
}

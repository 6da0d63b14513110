//! Gives each lane with due tasks to whoever runs it. A lane with nothing due has no task and costs nothing.

use std::sync::Arc;

use shard::{Lane, ShardId, Task};
use tokio::sync::mpsc;

use crate::archives::playback;
use crate::buses::fan_out;
use crate::delivery;
use crate::driver::{DueLane, RECONNECT_PAUSE, Settlement};
use crate::engine::Engine;
use crate::keyring::dead_letters;
use crate::queues::moves;
use crate::schedules;

/// Effects handed to another shard in one commit.
const FORWARD_BATCH: usize = 1024;

pub(crate) async fn dispatch(engine: Arc<Engine>, mut announced: mpsc::UnboundedReceiver<DueLane>) {
    while let Some(Some(due)) = engine.stopping().run_until_cancelled(announced.recv()).await {
        let shared = engine.clone();
        match due.lane.clone() {
            Lane::Outbox(to) => engine.spawn(forward(shared, due, to)),
            Lane::Work { kind, .. } if *kind == *moves::LANE_KIND => engine.spawn(moves::run(shared, due)),
            Lane::Bounces => engine.spawn(delivery::run_bounces(shared, due)),
            Lane::Work { kind, name } if *kind == *delivery::LANE_KIND => {
                engine.spawn(delivery::run(shared, due, name))
            }
            Lane::Work { kind, .. } if *kind == *fan_out::LANE_KIND => engine.spawn(fan_out::run(shared, due)),
            Lane::Work { kind, .. } if *kind == *playback::LANE_KIND => engine.spawn(playback::run(shared, due)),
            Lane::Work { kind, .. } if *kind == *schedules::LANE_KIND => engine.spawn(schedules::run(shared, due)),
            Lane::Work { kind, name } if *kind == *dead_letters::LANE_KIND => {
                engine.spawn(dead_letters::run(shared, due, name))
            }
            lane => tracing::error!("nothing runs the tasks of {lane:?}; they stay stored"),
        }
    }
}

/// Hands an outbox to its shard, in order and one batch at a time.
async fn forward(engine: Arc<Engine>, outbox: DueLane, to: ShardId) {
    while let Some(taken) = outbox.take(FORWARD_BATCH).await {
        let tasks = taken.iter().map(|task| Task { key: task.key, payload: task.payload.clone() }).collect();
        if engine.shard(to).accept(outbox.driver.id(), tasks).await.is_ok() {
            // The next take comes after this in the same commit, so there is no need to wait.
            drop(Settlement::commit_all(taken.into_iter().map(|task| task.finish(Vec::new())).collect()));
        } else {
            drop(taken);
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }
}

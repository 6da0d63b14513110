//! Seals messages on their way to an encrypted dead-letter queue. A shard has no keys, so it leaves them in a lane.

use std::sync::Arc;
use std::time::Duration;

use shard::{Lane, Refusal};

use crate::driver::{DueLane, Settlement};
use crate::engine::Engine;
use crate::queues::Queue;

/// Lanes of this kind are named by the dead-letter queue's ARN.
pub(crate) const LANE_KIND: &str = "seal";

/// Messages in one commit (ours).
const BATCH: usize = 256;

/// How long messages wait before a missing key is looked for again (ours).
const MISSING_KEY_PAUSE: Duration = Duration::from_secs(10);

pub(crate) fn lane(dead_letter_arn: Arc<str>) -> Lane {
    Lane::Work { kind: LANE_KIND.into(), name: dead_letter_arn }
}

pub(crate) async fn run(engine: Arc<Engine>, lane: DueLane, arn: Arc<str>) {
    while let Some(tasks) = lane.take(BATCH).await {
        let queue = engine.catalog.get::<Queue>(&arn);
        let key = queue.as_ref().and_then(|queue| queue.key_name()).map(|name| engine.keyring.data_key(name));
        let Ok(key) = key.transpose() else {
            drop(tasks);
            lane.rest_until(engine.clock.now() + MISSING_KEY_PAUSE).await;
            continue;
        };
        let settlements = tasks.into_iter().map(|task| match shard::decode(&task.payload) {
            Ok(arrival) => {
                let mut effects = vec![arrival];
                key.iter().for_each(|key| key.seal_effects(&mut effects));
                task.finish(effects)
            }
            Err(_) => crate::delivery::set_aside(&engine, task, &Refusal::Corrupt.to_string()),
        });
        drop(Settlement::commit_all(settlements.collect()));
    }
}

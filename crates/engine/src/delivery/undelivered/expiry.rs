//! Removes undelivered events that have been kept for their time, and counts them.

use std::sync::Arc;
use std::time::Duration;

use shard::{Effect, TaskKey, Timestamp};

use super::{PAGE_RECORDS, TURN, lane};
use crate::driver::{Effects, Settlement, Unavailable};
use crate::engine::Engine;

/// As long as a queue can keep a dead letter.
const RETENTION: Duration = Duration::from_secs(14 * 24 * 3600);
/// The shortest time between two sweeps (ours), and so between their lines in the log.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
const COUNT_NOTE: &str = "undelivered/expired";

pub(crate) async fn run(engine: Arc<Engine>) {
    let busy = engine.clock.busy();
    loop {
        let next = sweep(&engine).await.unwrap_or(Timestamp::MIN).max(engine.clock.now() + SWEEP_INTERVAL);
        busy.rest_until(next).await;
    }
}

pub(crate) fn has_expired(engine: &Engine, failed_at: Timestamp) -> bool {
    (failed_at + RETENTION).max(engine.clock.retention_resumes()) < engine.clock.now()
}

pub(super) async fn count(engine: &Engine) -> Result<u64, Unavailable> {
    let note = engine.home_shard().notes(COUNT_NOTE.into()).await?.pop();
    Ok(note.and_then(|(_, value)| shard::decode(&value).ok()).unwrap_or(0))
}

/// Returns when the next event expires.
async fn sweep(engine: &Engine) -> Result<Timestamp, Unavailable> {
    let (shard, now, resumes) = (engine.home_shard(), engine.clock.now(), engine.clock.retention_resumes());
    if now < resumes {
        return Ok(resumes);
    }
    let (before, mut expired, mut from) = (count(engine).await?, 0, Some(TaskKey::MIN));
    while let Some(start) = from {
        let _alone = shard.turn(TURN).await?;
        let (mut tasks, next) = shard.take_range(&lane(), start..TaskKey::at(now - RETENTION), PAGE_RECORDS).await?;
        (expired, from) = (expired + tasks.len() as u64, next);
        let note = Effect::Note { name: COUNT_NOTE.into(), value: Some(shard::encode(&(before + expired))) };
        let counted = tasks.pop().map(|task| task.finish(vec![(shard.id(), note)]));
        let settlements = tasks.into_iter().map(|task| task.finish(Effects::new())).chain(counted);
        Settlement::commit_all(settlements.collect()).await?;
    }
    if expired > 0 {
        tracing::warn!(
            "undelivered events expired after 14 days and are gone: {expired} now, {} in all",
            before + expired
        );
    }
    let (oldest, _) = shard.browse(lane(), TaskKey::ALL, 1).await?;
    Ok(oldest.first().map_or(now, |task| task.key.due) + RETENTION + Duration::from_millis(1))
}

//! Frees the disk that expired events and deleted archives take.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use shard::Timestamp;

use super::{Archive, Log};
use crate::catalog::Definition;
use crate::driver::Unavailable;
use crate::engine::Engine;

/// How long an event may outlast its retention period (ours).
const SWEEP_INTERVAL: Duration = Duration::from_secs(600);
pub(super) const DAY: Duration = Duration::from_secs(24 * 3600);

/// A deleted archive. Its events are discarded once more later, in case of a crash or of events that were under way.
#[derive(Serialize, Deserialize)]
pub(crate) struct Discarded {
    name: String,
    serial: u64,
    at: Timestamp,
}

impl Discarded {
    pub(super) fn new(serial: u64, at: Timestamp) -> Self {
        Self { name: serial.to_string(), serial, at }
    }
}

impl Definition for Discarded {
    const KIND: &'static str = "discarded-archive";

    fn name(&self) -> &str {
        &self.name
    }
}

pub(crate) async fn run(engine: Arc<Engine>) {
    loop {
        let now = engine.clock.now();
        if sweep(&engine, now).await.is_err() {
            tracing::warn!("the store is unavailable, so expired events stay in their archives for now");
        }
        engine.clock.sleep_until(now + SWEEP_INTERVAL).await;
    }
}

async fn sweep(engine: &Arc<Engine>, now: Timestamp) -> Result<(), Unavailable> {
    for discarded in engine.catalog.list::<Discarded>("").iter().filter(|one| one.at + SWEEP_INTERVAL <= now) {
        Log(discarded.serial).discard(engine).await?;
        let mut edit = engine.edit().await?;
        edit.remove::<Discarded>(&discarded.name);
        edit.commit().await?;
    }
    if now < engine.clock.retention_resumes() {
        return Ok(());
    }
    for listed in engine.catalog.list::<Archive>("") {
        // Read again for each page, so that a longer retention period takes hold at once.
        while let Some(archive) = engine.catalog.get::<Archive>(&listed.arn).filter(|one| one.retention_days > 0)
            && Log(archive.serial).expire(engine, now - DAY * archive.retention_days).await?
        {}
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_expires_just_after_the_clock_has_jumped() {
    let engine = Engine::start(crate::Settings::for_tests(store::Location::Memory)).await.unwrap();
    // The only sweeps are this test's.
    engine.drain().await;
    let (start, mut edit, mut effects) = (engine.clock.now(), engine.edit().await.unwrap(), Vec::new());
    let archive = edit.put(Archive {
        protection: Default::default(),
        has_own_key: false,
        arn: "archive/a".into(),
        serial: 1,
        bus_arn: String::new(),
        description: None,
        pattern: None,
        retention_days: 1,
        created_at: start,
    });
    edit.commit().await.unwrap();
    Log(archive.serial).append(&engine, &crate::buses::Event::parse("{}", start).unwrap(), &mut effects);
    engine.apply(effects).await.unwrap();

    engine.clock.raise_to(start + 2 * DAY);
    engine.clock.resume_from(start);
    for (now, kept) in [(engine.clock.now(), 1), (engine.clock.retention_resumes(), 0)] {
        sweep(&engine, now).await.unwrap();
        assert_eq!(archive.size(&engine).await.unwrap().tasks, kept);
    }
}

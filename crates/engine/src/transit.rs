//! Waits for what is on its way between shards, before something is judged to be empty.
//!
//! Each wait covers only what was stored when it began, so it ends under any traffic.

use std::time::Duration;

use futures_util::future::try_join_all;
use shard::{Lane, ShardId, TaskKey};

use crate::driver::{Driver, Unavailable};
use crate::engine::Engine;

/// How long all the waits of one judgement may take (ours). Changes of definitions are held back meanwhile.
const PATIENCE: Duration = Duration::from_secs(4);
const POLL: Duration = Duration::from_millis(10);
const PAGE_TASKS: usize = 1024;

/// False also if `judgement` takes too long.
pub(crate) async fn in_time(judgement: impl Future<Output = Result<bool, Unavailable>>) -> Result<bool, Unavailable> {
    tokio::time::timeout(PATIENCE, judgement).await.unwrap_or(Ok(false))
}

impl Driver {
    /// Waits until the tasks that the lane has now are finished.
    pub(crate) async fn await_finished(&self, lane: Lane) -> Result<(), Unavailable> {
        self.await_finished_up_to(lane, |end| end).await
    }

    /// The same for a lane whose tasks may leave a successor with the same due time.
    pub(crate) async fn await_finished_with_successors(&self, lane: Lane) -> Result<(), Unavailable> {
        self.await_finished_up_to(lane, |end| TaskKey { due: end.due, ..TaskKey::MAX }).await
    }

    async fn await_finished_up_to(&self, lane: Lane, widen: fn(TaskKey) -> TaskKey) -> Result<(), Unavailable> {
        let (mut left, mut end) = (self.measure_lane(lane.clone()).await?.tasks, TaskKey::MIN);
        if left == 0 {
            return Ok(());
        }
        while left > 0 {
            let (tasks, next) = self.browse(lane.clone(), end..TaskKey::MAX, PAGE_TASKS).await?;
            end = next.or(tasks.last().map(|last| last.key.next())).unwrap_or(end);
            left = next.map_or(0, |_| left.saturating_sub(tasks.len() as u64));
        }
        loop {
            match self.browse(lane.clone(), TaskKey::MIN..widen(end), 1).await? {
                (tasks, None) if tasks.is_empty() => return Ok(()),
                _ => tokio::time::sleep(POLL).await,
            }
        }
    }
}

impl Engine {
    /// The same for this lane of every shard.
    pub(crate) async fn await_finished(&self, lane: Lane) -> Result<(), Unavailable> {
        try_join_all(self.shards().iter().map(|shard| shard.await_finished(lane.clone()))).await.map(drop)
    }

    /// Waits until the other shards have taken what this one has for them.
    pub(crate) async fn await_departures(&self, from: ShardId) -> Result<(), Unavailable> {
        let outboxes = self.shards().iter().map(|to| self.shard(from).await_finished(Lane::Outbox(to.id())));
        try_join_all(outboxes).await.map(drop)
    }
}

//! Keeps a deleted queue's name taken for a while, as AWS does.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shard::Timestamp;

use super::{Queue, seconds};
use crate::catalog::{Definition, Edit};
use crate::engine::Engine;

#[derive(Serialize, Deserialize)]
pub(crate) struct DeletedQueue {
    arn: Arc<str>,
    deleted_at: Timestamp,
}

impl Definition for DeletedQueue {
    const KIND: &'static str = "deleted-queue";

    fn name(&self) -> &str {
        &self.arn
    }
}

/// Names that were deleted up to this time are free again.
fn freed_until(engine: &Engine) -> Timestamp {
    engine.clock.now() - seconds(engine.settings.limits.queue_name_reuse_seconds)
}

impl Queue {
    /// Once in an interval, this also drops the records that have served their time, so there are never more than two
    /// intervals' deletions.
    pub fn delete(&self, engine: &Engine, edit: &mut Edit) {
        let (freed_until, mut swept_at) = (freed_until(engine), engine.deleted_queues_swept_at.lock());
        if *swept_at <= freed_until {
            *swept_at = engine.clock.now();
            engine.catalog.scan::<DeletedQueue, _>("", None, |all| {
                all.filter(|old| old.deleted_at <= freed_until).for_each(|old| edit.remove::<DeletedQueue>(&old.arn));
            });
        }
        edit.put(DeletedQueue { arn: self.arn.clone(), deleted_at: engine.clock.now() });
        edit.remove::<Self>(&self.arn);
    }

    pub fn was_deleted_recently(engine: &Engine, arn: &str) -> bool {
        engine.catalog.get::<DeletedQueue>(arn).is_some_and(|deleted| deleted.deleted_at > freed_until(engine))
    }
}

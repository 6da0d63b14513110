//! Tasks: work that falls due. One on-disk index holds delays, retries, schedules and transfers between shards.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::ids::ShardId;
use crate::time::Timestamp;

/// Tasks that are taken in the order of their due times. Lanes never wait for each other.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Lane {
    /// Delayed messages of standard queues. The shard runs this lane itself.
    Delays,
    /// Effects bound for another shard.
    Outbox(ShardId),
    /// Messages whose queue had gone when they arrived: each a [`Bounce`](crate::Bounce).
    Bounces,
    /// The caller's own work: `kind` says who runs it, and `name` which one.
    Work { kind: Arc<str>, name: Arc<str> },
    /// Records in time order that are browsed and never fall due.
    Log(Arc<str>),
    /// The failures of one period, each a [`Filed`](crate::Filed) under its id's [keys](crate::TraceId::keys). Only
    /// browsing reads them. The lane's size also counts those that were replaced.
    Failures(i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TaskKey {
    pub due: Timestamp,
    pub id: u64,
}

impl TaskKey {
    pub const MIN: Self = Self { due: Timestamp::MIN, id: 0 };
    pub const MAX: Self = Self { due: Timestamp::MAX, id: u64::MAX };
    pub const ALL: Range<Self> = Self::MIN..Self::MAX;

    /// The first key that is due at `due`.
    pub fn at(due: Timestamp) -> Self {
        Self { due, id: 0 }
    }

    pub fn next(self) -> Self {
        match self.id.checked_add(1) {
            Some(id) => Self { id, ..self },
            None => Self::at(Timestamp(self.due.0.saturating_add(1))),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub key: TaskKey,
    pub payload: Bytes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaneSize {
    pub tasks: u64,
    pub bytes: u64,
}

//! What a shard asks of its driver.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use serde::Serialize;

use crate::command::Reply;
use crate::ids::{QueueId, RequestId};
use crate::task::Lane;
use crate::trail::Trail;
use crate::{queue, record};

pub type Key = Vec<u8>;

/// The answer to a [`Read`], in key order.
pub type Records = Vec<(Key, Bytes)>;

/// One commit and all that waits for it. Loads and outputs may go ahead only once the writes of this batch, and of
/// every earlier one, are durable.
#[derive(Debug, Default)]
pub struct Batch {
    /// `None` deletes the key.
    pub writes: BTreeMap<Key, Option<Bytes>>,
    pub loads: Vec<Load>,
    pub outputs: Vec<Output>,
    pub trail: Trail,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.writes.is_empty() && self.loads.is_empty() && self.outputs.is_empty()
    }

    pub(crate) fn put(&mut self, key: Key, value: &impl Serialize) {
        self.writes.insert(key, Some(record::encode(value)));
    }

    pub(crate) fn delete(&mut self, key: Key) {
        self.writes.insert(key, None);
    }

    pub(crate) fn reply(&mut self, request: RequestId, reply: Reply) {
        self.outputs.push(Output::Reply(request, reply));
    }

    pub(crate) fn load(&mut self, purpose: For, reads: Vec<Read>) {
        self.loads.push(Load { reads, purpose: Purpose(purpose) });
    }
}

#[derive(Debug)]
pub enum Output {
    Reply(RequestId, Reply),
    /// The lane has tasks to take. It is not announced again until a take has come back empty.
    Due(Lane),
}

/// Reads whose answers go to [`Shard::loaded`](crate::Shard::loaded), one for each.
#[derive(Debug)]
pub struct Load {
    pub reads: Vec<Read>,
    pub purpose: Purpose,
}

#[derive(Clone, Debug)]
pub enum Read {
    /// Those of the keys that exist.
    Get(Vec<Key>),
    /// The first records in the range, up to and including the one that reaches either limit.
    Scan { range: Range<Key>, max_records: usize, max_bytes: usize },
    /// The first keys in the range, with empty values.
    Keys { range: Range<Key>, max_records: usize },
}

impl Read {
    pub(crate) fn scan(range: Range<Key>, max_records: usize) -> Self {
        Self::Scan { range, max_records, max_bytes: usize::MAX }
    }
}

/// Why a load was asked for. The driver only hands it back.
#[derive(Debug)]
pub struct Purpose(pub(crate) For);

#[derive(Debug)]
pub(crate) enum For {
    /// `purges` tells whether the queue was emptied meanwhile.
    Queue {
        id: QueueId,
        purges: u32,
        page: queue::Page,
    },
    /// `id` tells whether the lane was dropped meanwhile.
    Lane {
        lane: Lane,
        id: u64,
    },
    Garbage,
}

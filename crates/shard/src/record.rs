//! The stored format. A key's first byte says what the record is, and a value's first byte gives its version.

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::batch::Key;
use crate::ids::{QueueId, Seq};
use crate::task::TaskKey;
use crate::time::Timestamp;

/// Raised whenever an older program could misread what this one stores.
pub const FORMAT_VERSION: u32 = 1;

const RECORD_VERSION: u8 = 1;

/// Reserved in every message key, for queues that are split over shards.
const PARTITION: u8 = 0;

#[derive(Debug, thiserror::Error)]
pub enum Corrupt {
    #[error("a stored record has version {0}, which this queuebridge cannot read; upgrade it")]
    Version(u8),
    #[error("a stored record is damaged: {0}")]
    Damaged(#[from] postcard::Error),
    #[error("the store lacks {0}")]
    Missing(&'static str),
    #[error("a stored record is damaged: its counts or positions cannot be true")]
    Implausible,
}

/// No count or position gets this far, so adding to one that is within it cannot overflow.
const NUMBER_MAX: u64 = u64::MAX / 4;

pub(crate) fn check_numbers(numbers: &[u64]) -> Result<(), Corrupt> {
    numbers.iter().all(|number| *number <= NUMBER_MAX).then_some(()).ok_or(Corrupt::Implausible)
}

pub fn encode<T: Serialize>(value: &T) -> Bytes {
    let record = (RECORD_VERSION, value);
    // An exact fit lets `Bytes` take the buffer as it is, and keeps memory accounts true.
    let size = postcard::serialize_with_flavor(&record, postcard::ser_flavors::Size::default());
    let mut buffer = vec![0; size.expect("records have a known length")];
    postcard::to_slice(&record, &mut buffer).expect("the buffer was measured");
    buffer.into()
}

pub fn decode<'a, T: Deserialize<'a>>(stored: &'a [u8]) -> Result<T, Corrupt> {
    decode_prefix(stored).map(|(value, _)| value)
}

/// Decodes the first part of a record, and returns the rest.
pub fn decode_prefix<'a, T: Deserialize<'a>>(stored: &'a [u8]) -> Result<(T, &'a [u8]), Corrupt> {
    match stored.split_first() {
        Some((&RECORD_VERSION, value)) => Ok(postcard::take_from_bytes(value)?),
        Some((&version, _)) => Err(Corrupt::Version(version)),
        None => Err(Corrupt::Missing("a record's value")),
    }
}

#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Kind {
    /// The shard's counters and its latest time.
    Shard = 1,
    /// By queue: its settings and counters.
    Queue = 2,
    /// By lane id: its name and counters.
    Lane = 3,
    /// By source shard: the last transfer taken from it.
    HighWater = 4,
    /// By number: a key range that is being deleted.
    Garbage = 5,
    /// By name: a value that the caller changes together with a transfer.
    Note = 6,
    /// By queue and first position: the deduplication keys of one commit.
    Deduplication = 7,
    /// By queue and first position: the state of each message of a chunk.
    Manifest = 8,
    /// By lane id, due time and number.
    Task = 9,
    /// By queue and first position: messages that arrived together.
    Chunk = 10,
}

impl Kind {
    pub(crate) fn all(self) -> Range<Key> {
        vec![self as u8]..vec![self as u8 + 1]
    }

    pub(crate) fn key(self, number: u64) -> Key {
        self.named(&number.to_be_bytes())
    }

    pub(crate) fn named(self, name: &[u8]) -> Key {
        [&[self as u8], name].concat()
    }

    pub(crate) fn at(self, queue: QueueId, seq: Seq) -> Key {
        [&[self as u8][..], &queue.0.to_be_bytes(), &[PARTITION], &seq.0.to_be_bytes()].concat()
    }

    pub(crate) fn between(self, queue: QueueId, positions: Range<Seq>) -> Range<Key> {
        self.at(queue, positions.start)..self.at(queue, positions.end)
    }
}

/// The number that ends a key.
pub(crate) fn number_of(key: &[u8]) -> Result<u64, Corrupt> {
    key.last_chunk().map(|number| u64::from_be_bytes(*number)).ok_or(Corrupt::Missing("the end of a key"))
}

/// Flipping it makes times before 1970 sort first.
const SIGN: u64 = 1 << 63;

pub(crate) fn task_key(lane: u64, key: TaskKey) -> Key {
    Kind::Task.named([lane, key.due.0 as u64 ^ SIGN, key.id].map(u64::to_be_bytes).as_flattened())
}

pub(crate) fn lane_of(task_key: &[u8]) -> Result<u64, Corrupt> {
    number_of(task_key.get(..=size_of::<u64>()).unwrap_or_default())
}

pub(crate) fn task_key_of(key: &[u8]) -> Result<TaskKey, Corrupt> {
    let id = number_of(key)?;
    let due = number_of(&key[..key.len() - size_of::<u64>()])?;
    Ok(TaskKey { due: Timestamp((due ^ SIGN) as i64), id })
}

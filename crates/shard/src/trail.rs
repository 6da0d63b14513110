//! What a commit did to each message, and what its callers said of it: the stuff that a trace is made of.
//!
//! Most of it leaves with the batch and is never stored. Failures are filed in the same commit, under the ids that they
//! concern, in one lane for each period of time. A lane is dropped whole, so nothing is swept record by record.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::ids::{QueueId, Seq};
use crate::message::{Envelope, NewMessage};
use crate::record;
use crate::task::{Lane, TaskKey};
use crate::time::Timestamp;

/// The span of one lane of failures (ours).
const PERIOD_MILLIS: i64 = 8 * 24 * 3600 * 1000;
/// A lane outlives its period by this many more: enough for a day of retries and 14 days as a dead letter.
const PERIODS_KEPT: i64 = 2;

/// The id of an event, a message, an invocation or a schedule's execution.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TraceId(pub [u8; 16]);

impl TraceId {
    /// Any text but a UUID or an execution's 16 hexadecimal digits is hashed.
    pub fn of(text: &str) -> Self {
        let execution = || u64::from_str_radix(text, 16).ok().filter(|_| text.len() == 16);
        Self(match Uuid::try_parse(text).ok().or_else(|| execution().map(|number| Uuid::from_u64_pair(number, 0))) {
            Some(uuid) => uuid.into_bytes(),
            None => *Sha256::digest(text).first_chunk().expect("a digest is longer"),
        })
    }

    /// The id of a stored message, which is the first thing in it.
    pub fn of_message(stored: &[u8]) -> Self {
        record::decode_prefix(stored).map(|(id, _)| id).unwrap_or_default()
    }

    /// Where its failures lie in a [`Lane::Failures`]. Those of another id may lie there too.
    pub fn keys(self) -> Range<TaskKey> {
        let due = Timestamp((Uuid::from_bytes(self.0).as_u64_pair().0 >> 2) as i64);
        TaskKey::at(due)..TaskKey::at(due + Duration::from_millis(1))
    }
}

impl From<Uuid> for TraceId {
    fn from(uuid: Uuid) -> Self {
        Self(uuid.into_bytes())
    }
}

impl fmt::Display for TraceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Uuid::from_bytes(self.0).as_u64_pair() {
            (execution, 0) => write!(f, "{execution:016x}"),
            _ => Uuid::from_bytes(self.0).fmt(f),
        }
    }
}

/// Something that happened in a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// The default where only the position is at hand.
    pub id: TraceId,
    pub queue: QueueId,
    pub seq: Seq,
    pub change: Change,
    /// Counts a shard's marks and remarks, and wraps.
    pub order: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    Arrived {
        is_dead_letter: bool,
    },
    /// It has no position yet.
    Delayed {
        seconds: u32,
    },
    /// A FIFO queue dropped it. The position is that of the message which it repeats.
    Duplicate,
    /// By a client.
    Received {
        count: u32,
    },
    /// Also for a receipt whose message had gone already.
    Deleted,
    DeadLettered {
        receives: u32,
    },
    Expired,
    /// Every message below the position.
    Purged,
}

/// What a caller says of an event or a message. Both texts are the caller's own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Remark {
    pub id: TraceId,
    /// What it became.
    pub next: Option<TraceId>,
    pub gist: Bytes,
    /// The part that may be sealed.
    pub detail: Bytes,
    /// With one, it is stored.
    pub filing: Option<Filing>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Filing {
    /// It replaces what was filed in the same slot and period.
    pub slot: Option<u64>,
    /// It is filed under this id too.
    pub origin: Option<TraceId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Clue {
    Mark(Mark),
    Remark { order: u32, remark: Remark },
}

/// A task of a [`Lane::Failures`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Filed {
    pub at: Timestamp,
    pub origin: Option<TraceId>,
    pub clue: Clue,
}

/// What happened in one commit, apart from what was filed.
#[derive(Debug, Default)]
pub struct Trail {
    pub at: Timestamp,
    pub marks: Vec<Mark>,
    /// Each with its order.
    pub remarks: Vec<(u32, Remark)>,
}

/// Collects a batch's trail.
#[derive(Default)]
pub(crate) struct Recorder {
    trail: Trail,
    to_file: Vec<(TraceId, Filing, Clue)>,
    order: u32,
}

impl Recorder {
    fn next_order(&mut self) -> u32 {
        self.order = self.order.wrapping_add(1);
        self.order
    }

    pub fn mark(&mut self, id: TraceId, queue: QueueId, seq: Seq, change: Change) {
        let order = self.next_order();
        self.trail.marks.push(Mark { id, queue, seq, change, order });
    }

    pub fn mark_position(&mut self, queue: QueueId, seq: Seq, change: Change) {
        self.mark(TraceId::default(), queue, seq, change);
    }

    /// A dead letter's mark is filed.
    pub fn mark_message(&mut self, message: &NewMessage, queue: QueueId, seq: Seq, change: Change) {
        let id = TraceId::of_message(&message.stored);
        if !message.is_dead_letter {
            return self.mark(id, queue, seq, change);
        }
        let origin = Envelope::split(&message.stored).ok().and_then(|(envelope, _)| envelope.origin);
        let mark = Mark { id, queue, seq, change, order: self.next_order() };
        self.to_file.push((id, Filing { slot: None, origin }, Clue::Mark(mark)));
    }

    pub fn remark(&mut self, remark: Remark) {
        let order = self.next_order();
        match remark.filing {
            Some(filing) => self.to_file.push((remark.id, filing, Clue::Remark { order, remark })),
            None => self.trail.remarks.push((order, remark)),
        }
    }

    /// Ends a batch. Returns its trail, and the due time, id and payload of each task for the present lane of failures.
    pub fn finish(&mut self, at: Timestamp) -> (Trail, Vec<(Timestamp, Option<u64>, Bytes)>) {
        let tasks = self.to_file.drain(..).flat_map(|(id, Filing { slot, origin }, clue)| {
            let payload = record::encode(&Filed { at, origin, clue });
            // Apart from the ids that the shard counts, and below the largest key.
            let slot = slot.map(|slot| (slot >> 2) | (1 << 62));
            [id].into_iter().chain(origin).map(move |id| (id.keys().start.due, slot, payload.clone()))
        });
        (Trail { at, ..std::mem::take(&mut self.trail) }, tasks.collect())
    }
}

impl Lane {
    /// The lanes of failures that can exist at `now`, the latest first.
    pub fn failures(now: Timestamp) -> impl Iterator<Item = Self> {
        (0..=PERIODS_KEPT).map(move |age| Self::Failures(now.0.div_euclid(PERIOD_MILLIS) - age))
    }

    /// When a lane of failures is dropped.
    pub(crate) fn end(&self) -> Option<Timestamp> {
        let Self::Failures(period) = self else { return None };
        Some(Timestamp((period + 1 + PERIODS_KEPT).saturating_mul(PERIOD_MILLIS)))
    }
}

#[test]
fn an_id_reads_as_it_was_written() {
    for text in ["0b7e4c1a-52d3-4f6e-9a80-3c5d7e9f1b24", "00c0ffee00c0ffee"] {
        assert_eq!(TraceId::of(text).to_string(), text);
    }
    let hashed = TraceId::of("any other text");
    assert_eq!(TraceId::of(&hashed.to_string()), hashed);
}

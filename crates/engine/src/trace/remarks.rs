//! What the engine says of each step that it decides. A remark is an effect, so it happens with the step or not at all.

use bytes::Bytes;
use outbound::failure::Failure;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use shard::{Effect, Filing, QueueId, Remark, Seq, ShardId, Timestamp, TraceId};

use crate::buses::Event;
use crate::delivery::{Exhausted, History};

/// A remark stays with the shard that commits it, whichever is named.
const ANY_SHARD: ShardId = ShardId(0);

pub(crate) type Said = (ShardId, Effect);

/// What a payload was made from.
#[derive(Clone, Copy, Debug)]
pub struct Lineage {
    pub parent: TraceId,
    /// The first of its ancestors. A message carries it, so that its failures are found from there.
    pub origin: TraceId,
    /// Whether the parent has been tried before, and so may have failures on file.
    pub is_retried: bool,
}

impl Lineage {
    pub fn root(id: TraceId) -> Self {
        Self { parent: id, origin: id, is_retried: false }
    }
}

/// The part of a remark that is never sealed.
#[derive(Serialize, Deserialize)]
pub(super) enum Gist<'a> {
    /// The detail is the event.
    Put {
        bus: &'a str,
        rules: Vec<&'a str>,
    },
    Hop {
        kind: Hop,
        source: &'a str,
        target: &'a str,
    },
    /// The detail is a [`History`].
    Delivery {
        source: &'a str,
        target: &'a str,
        arrived: Timestamp,
        outcome: Outcome<'a>,
    },
    /// The detail is a [`Failure`].
    PipeFailed {
        source: &'a str,
        target: &'a str,
        attempt: u32,
        position: Option<(QueueId, Seq)>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Hop {
    /// To a local queue, bus or function, in the same commit.
    Sent,
    /// Stored, to wait for its first attempt.
    Queued,
    Delivered,
    Filtered,
    /// The enrichment gave nothing for the target.
    Absorbed,
    Replayed,
    Redriven,
    /// A key was away, so it was put in a letter.
    Withheld,
}

/// Where a delivery stands that has failed at least once.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Outcome<'a> {
    /// Of the next attempt, or of giving up if that is the deadline.
    Waiting(Timestamp),
    Delivered,
    DeadLettered {
        queue: &'a str,
        exhausted: Option<Exhausted>,
    },
    Undelivered {
        exhausted: Option<Exhausted>,
    },
    /// It lives on in a record for the function's on-failure destination.
    Reported,
    /// The function has accepted it, and makes its own retries.
    TakenOver,
}

fn say(id: TraceId, next: Option<TraceId>, gist: Bytes, detail: Bytes, filing: Option<Filing>) -> Said {
    (ANY_SHARD, Effect::Remark(Remark { id, next: next.filter(|next| *next != id), gist, detail, filing }))
}

/// It is stored, so the hash must be the same in every version.
fn slot(of: impl Serialize) -> Option<u64> {
    Sha256::digest(shard::encode(&of)).first_chunk().copied().map(u64::from_be_bytes)
}

/// `rules` are the ARNs of those that matched.
pub(crate) fn put<'a>(event: &Event, bus: &'a str, rules: impl Iterator<Item = &'a str>) -> Said {
    let gist = shard::encode(&Gist::Put { bus, rules: rules.collect() });
    say(event.trace_id(), None, gist, Bytes::copy_from_slice(event.json().as_bytes()), None)
}

/// A remark that is worded once, and then costs no allocation.
#[derive(Debug)]
pub(crate) struct Stock(Bytes);

impl Stock {
    pub fn new(kind: Hop, source: &str, target: &str) -> Self {
        Self(shard::encode(&Gist::Hop { kind, source, target }))
    }

    pub fn of(&self, id: TraceId, next: Option<TraceId>) -> Said {
        say(id, next, self.0.clone(), Bytes::new(), None)
    }

    /// The same, stored with the failures that it follows from.
    pub fn filed(&self, id: TraceId, next: Option<TraceId>) -> Said {
        say(id, next, self.0.clone(), Bytes::new(), Some(Filing { slot: None, origin: None }))
    }

    /// For the last step of `lineage`'s parent. The end of its failures is stored with them.
    pub fn ending(&self, lineage: Lineage, next: Option<TraceId>) -> Said {
        if lineage.is_retried { self.filed(lineage.parent, next) } else { self.of(lineage.parent, next) }
    }
}

/// What is said of the payloads that reach one target.
#[derive(Debug)]
pub(crate) struct Hops {
    pub sent: Stock,
    pub queued: Stock,
    pub delivered: Stock,
}

impl Hops {
    pub fn new(source: &str, target: &str) -> Self {
        let [sent, queued, delivered] =
            [Hop::Sent, Hop::Queued, Hop::Delivered].map(|it| Stock::new(it, source, target));
        Self { sent, queued, delivered }
    }
}

/// One delivery, which has one stored remark however often it fails.
pub(crate) struct Delivery<'a> {
    pub id: TraceId,
    /// Tells it from other deliveries of the same event.
    pub request_id: uuid::Uuid,
    /// Whether the target is told that id.
    pub is_invocation: bool,
    pub source: &'a str,
    pub target: &'a str,
    pub arrived: Timestamp,
}

impl Delivery<'_> {
    pub fn remark(&self, history: &History, outcome: Outcome) -> Said {
        let Self { id, request_id, source, target, arrived, .. } = *self;
        let gist = shard::encode(&Gist::Delivery { source, target, arrived, outcome });
        let filing = Filing { slot: slot((request_id, source)), origin: None };
        let next = self.is_invocation.then_some(request_id.into());
        say(id, next, gist, shard::encode(history), Some(filing))
    }
}

/// A message's first and latest attempts in a pipe that are kept, of each so many (ours).
const PIPE_ATTEMPTS_KEPT: u32 = 16;

/// One attempt of a pipe or a mapping at one message.
pub(crate) struct PipeAttempt<'a> {
    pub lineage: Lineage,
    pub source: &'a str,
    pub target: &'a str,
    pub attempt: u32,
    /// In a local queue.
    pub position: Option<(QueueId, Seq)>,
}

impl PipeAttempt<'_> {
    pub fn failed(&self, failure: &Failure) -> Said {
        let Self { lineage: Lineage { parent: id, origin, .. }, source, target, attempt, position } = *self;
        let turn = (attempt > PIPE_ATTEMPTS_KEPT, attempt % PIPE_ATTEMPTS_KEPT);
        let filing = Filing { slot: slot((id, source, turn)), origin: Some(origin).filter(|origin| *origin != id) };
        let gist = shard::encode(&Gist::PipeFailed { source, target, attempt, position });
        say(id, None, gist, shard::encode(failure), Some(filing))
    }
}

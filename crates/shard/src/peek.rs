//! A look at a queue's messages that changes nothing.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::ids::{QueueId, Seq};
use crate::queue::CHUNK_MESSAGES_MAX;
use crate::time::Timestamp;

/// Where a message lies. The default is the start of the queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub chunk: Seq,
    pub seq: Seq,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Peek {
    pub from: Position,
    /// Leaves out this message and all that arrived after it.
    pub before: Option<Seq>,
    /// A page also ends at a limit of bytes.
    pub max: usize,
}

impl Peek {
    /// Looks for one message whose chunk is not known.
    pub fn at(seq: Seq) -> Self {
        let chunk = Seq(seq.0.saturating_sub(CHUNK_MESSAGES_MAX as u64 - 1));
        Self { from: Position { chunk, seq }, before: Some(seq.plus(1)), max: CHUNK_MESSAGES_MAX }
    }
}

/// A page may be empty and still have a next one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PeekPage {
    /// In the order of their arrival.
    pub messages: Vec<Peeked>,
    pub next: Option<Position>,
    /// What the next message to arrive will be numbered.
    pub end: Seq,
    /// Given if the queue has further messages in [`Lane::Delays`](crate::Lane::Delays).
    pub delays: Option<Delays>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Peeked {
    /// A delayed message of a standard queue has none yet.
    pub position: Option<Position>,
    pub standing: Standing,
    pub sent_at: Timestamp,
    /// Later than `sent_at` for a dead letter.
    pub entered_at: Timestamp,
    pub receive_count: u32,
    pub first_received_at: Option<Timestamp>,
    /// For [`Message::decode`](crate::Message::decode).
    pub stored: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    Visible,
    /// The server's own receive has no time limit.
    InFlight {
        until: Option<Timestamp>,
    },
    Delayed {
        until: Timestamp,
    },
}

/// Picks one queue's messages out of the lane that all queues of a shard share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delays {
    pub(crate) queue: QueueId,
    pub(crate) purges: u32,
}

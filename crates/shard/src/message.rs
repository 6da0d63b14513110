//! A message as it is stored. Callers encode and hash it before they enter the shard.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::command::Received;
use crate::peek::Peeked;
use crate::record::{self, Corrupt};
use crate::time::Timestamp;
use crate::trail::TraceId;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message<'a> {
    pub envelope: Envelope<'a>,
    pub content: Content<'a>,
}

/// The part that the shard may read and rewrite. It is never encrypted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Envelope<'a> {
    pub id: [u8; 16],
    pub sender: &'a str,
    pub group: Option<&'a str>,
    pub deduplication_id: Option<&'a str>,
    pub trace_header: Option<&'a str>,
    /// The ARN of the queue that gave the message up.
    pub dead_letter_source: Option<&'a str>,
    #[serde(borrow)]
    pub given_up: Option<GivenUp<'a>>,
    /// The key that encrypts the content.
    pub key_id: Option<&'a str>,
    /// The event or message that it goes back to.
    pub origin: Option<TraceId>,
}

/// Marks the dead letter of a delivery, with what a redrive needs and AWS's attributes leave out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct GivenUp<'a> {
    /// Within its rule. For a function's own dead letter, the function's ARN.
    pub target_id: &'a str,
    pub hops: u8,
    /// The body holds the event, sealed.
    pub is_withheld: bool,
}

impl<'a> GivenUp<'a> {
    /// A target's id has no colon.
    pub fn function_arn(self) -> Option<&'a str> {
        Some(self.target_id).filter(|id| id.starts_with("arn:"))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Content<'a> {
    pub body: &'a str,
    /// Only where the sender needed it. Otherwise it is left to a receive, which can hash a whole batch at once.
    pub body_md5: Option<[u8; 16]>,
    /// Sorted by name.
    #[serde(borrow)]
    pub attributes: Vec<Attribute<'a>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attribute<'a> {
    pub name: &'a str,
    /// With its label, as in `Number.int64`.
    pub data_type: &'a str,
    pub value: &'a [u8],
}

impl<'a> Envelope<'a> {
    /// A stored message's envelope, and its content unread.
    pub fn split(stored: &'a [u8]) -> Result<(Self, &'a [u8]), Corrupt> {
        record::decode_prefix(stored)
    }

    pub fn join(&self, content: &[u8]) -> Bytes {
        [&record::encode(self), content].concat().into()
    }
}

impl<'a> Message<'a> {
    pub fn encode(&self) -> Bytes {
        record::encode(&(&self.envelope, &self.content))
    }

    pub fn decode(stored: &'a [u8]) -> Result<Self, Corrupt> {
        record::decode(stored).map(|(envelope, content)| Self { envelope, content })
    }
}

/// The message as a dead-letter queue holds it. The content is copied unread.
pub(crate) fn as_dead_letter(stored: &[u8], source_arn: &str, fifo: bool) -> Result<Bytes, Corrupt> {
    let (envelope, content) = Envelope::split(stored)?;
    let id = uuid::Uuid::from_bytes(envelope.id).to_string();
    let envelope = Envelope { dead_letter_source: Some(source_arn), deduplication_id: fifo.then_some(&id), ..envelope };
    Ok(envelope.join(content))
}

/// A message on its way into a queue.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewMessage {
    /// From [`Message::encode`].
    pub stored: Bytes,
    pub group: GroupKey,
    /// Only FIFO queues look at it.
    pub deduplication: Option<DeduplicationKey>,
    /// `None` takes the queue's delay. FIFO queues always do.
    pub delay: Option<Duration>,
    /// Retention counts from here.
    pub sent_at: Timestamp,
    /// A dead letter's count runs on.
    pub receive_count: u32,
    pub first_received_at: Option<Timestamp>,
    /// Its arrival is then filed as a failure.
    pub is_dead_letter: bool,
}

impl NewMessage {
    pub fn new(message: &Message, sent_at: Timestamp) -> Self {
        Self::encoded(message.encode(), &message.envelope, sent_at)
    }

    /// A message as it was before this receive, to be put back in its queue. `envelope` is its own.
    pub fn unreceived(received: &Received, envelope: &Envelope) -> Self {
        let receive_count = received.receipt.receive_count.saturating_sub(1);
        Self {
            delay: Some(Duration::ZERO),
            receive_count,
            first_received_at: (receive_count > 0).then_some(received.first_received_at),
            ..Self::encoded(received.stored.clone(), envelope, received.sent_at)
        }
    }

    /// The same for a message that was only peeked at.
    pub fn as_peeked(peeked: &Peeked, envelope: &Envelope) -> Self {
        let Peeked { sent_at, receive_count, first_received_at, .. } = *peeked;
        let message = Self::encoded(peeked.stored.clone(), envelope, sent_at);
        Self { delay: Some(Duration::ZERO), receive_count, first_received_at, ..message }
    }

    fn encoded(stored: Bytes, envelope: &Envelope, sent_at: Timestamp) -> Self {
        Self {
            stored,
            group: envelope.group.map_or(GroupKey::NONE, GroupKey::of),
            deduplication: None,
            delay: None,
            sent_at,
            receive_count: 0,
            first_received_at: None,
            is_dead_letter: false,
        }
    }
}

/// A hash of a message group id. A collision makes two groups wait for each other, and reorders neither.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct GroupKey(u64);

impl GroupKey {
    pub const NONE: Self = Self(0);

    pub fn of(group: &str) -> Self {
        Self(u64::from_be_bytes(digest(&[group])).max(1))
    }
}

/// A hash of a deduplication id within its scope, or of a receive attempt id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DeduplicationKey(pub [u8; 12]);

impl DeduplicationKey {
    /// `scope` is the group where ids are unique within a group, and empty otherwise.
    pub fn of(scope: &str, id: &str) -> Self {
        // Neither part may hold a space.
        Self(digest(&[scope, " ", id]))
    }
}

fn digest<const N: usize>(parts: &[&str]) -> [u8; N] {
    let hash = parts.iter().fold(Sha256::new(), Sha256::chain_update).finalize();
    std::array::from_fn(|index| hash[index])
}

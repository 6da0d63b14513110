//! Checks and encodes a message for a queue, whoever sends it: a client, a rule or a pipe.

use std::borrow::Cow;
use std::time::Duration;

use outbound::failure::is_allowed_in_sqs;
use sha2::{Digest, Sha256};
use shard::{Attribute, Content, DeduplicationKey, Envelope, GivenUp, Message, NewMessage, Sent, Timestamp, TraceId};
use uuid::Uuid;
use wire::Error;
use wire::error::common::INVALID_PARAMETER_VALUE;
use wire::sqs::error::INVALID_MESSAGE_CONTENTS;

use super::{Queue, WRONG_QUEUE_TYPE, hex, invalid_value};
use crate::engine::Engine;

/// The longest group or deduplication id (AWS's limit).
const ID_CHARS_MAX: usize = 128;

#[derive(Clone, Debug, Default)]
pub struct Draft<'a> {
    pub body: &'a str,
    /// If the sender has it.
    pub body_md5: Option<[u8; 16]>,
    /// Already checked, and sorted by name.
    pub attributes: Vec<Attribute<'a>>,
    pub sender: &'a str,
    pub group: Option<&'a str>,
    pub deduplication_id: Option<&'a str>,
    pub trace_header: Option<&'a str>,
    pub given_up: Option<GivenUp<'a>>,
    pub delay: Option<Duration>,
    /// The event or message that it goes back to.
    pub origin: Option<TraceId>,
}

impl Draft<'_> {
    /// The size that AWS counts against its limits.
    pub fn size(&self) -> usize {
        let attribute = |one: &Attribute| one.name.len() + one.data_type.len() + one.value.len();
        self.body.len() + self.attributes.iter().map(attribute).sum::<usize>()
    }
}

pub struct Prepared {
    pub message: NewMessage,
    pub id: Uuid,
}

impl Queue {
    pub fn prepare(&self, engine: &Engine, draft: Draft, now: Timestamp) -> Result<Prepared, Error> {
        self.check(&draft)?;
        let key = self.key(engine)?;
        let deduplication_id = self.deduplication_id(&draft)?;
        let scope = draft.group.filter(|_| self.attributes.deduplicates_by_group).unwrap_or_default();
        let deduplication = deduplication_id.as_deref().map(|id| DeduplicationKey::of(scope, id));
        // It is stored, and may come from the body.
        let deduplication =
            deduplication.map(|hash| key.as_ref().map_or(hash, |key| DeduplicationKey(key.blind(&hash.0))));
        let id = deduplication.map_or_else(Uuid::new_v4, |key| self.fifo_message_id(key, now));
        let envelope = Envelope {
            id: id.into_bytes(),
            sender: draft.sender,
            group: draft.group,
            deduplication_id: deduplication_id.as_deref(),
            trace_header: draft.trace_header,
            given_up: draft.given_up,
            origin: draft.origin,
            ..Envelope::default()
        };
        let content = Content { body: draft.body, body_md5: draft.body_md5, attributes: draft.attributes };
        let mut message = NewMessage::new(&Message { envelope, content }, now);
        if let Some(key) = key {
            key.seal_message(&mut message.stored);
        }
        Ok(Prepared { message: NewMessage { deduplication, delay: draft.delay, ..message }, id })
    }

    /// The id of the message that a FIFO send turned out to repeat.
    pub fn original_id(&self, key: DeduplicationKey, first: Sent) -> Uuid {
        self.fifo_message_id(key, first.sent_at)
    }

    /// Derived, so that the shard need not remember an id for each deduplication key.
    fn fifo_message_id(&self, key: DeduplicationKey, sent_at: Timestamp) -> Uuid {
        let hash = Sha256::new_with_prefix(key.0).chain_update(sent_at.0.to_be_bytes());
        let hash = hash.chain_update(self.address.id.0.to_be_bytes()).finalize();
        uuid::Builder::from_random_bytes(std::array::from_fn(|index| hash[index])).into_uuid()
    }

    fn check(&self, draft: &Draft) -> Result<(), Error> {
        if draft.body.is_empty() {
            return Err(Error::missing_parameter("MessageBody"));
        }
        let limit = self.attributes.maximum_message_size;
        if draft.size() > limit as usize {
            let reason = format!("Message must be shorter than {limit} bytes.");
            return Err(INVALID_PARAMETER_VALUE.with(format!("One or more parameters are invalid. Reason: {reason}")));
        }
        if let Some(character) = forbidden_character(draft.body) {
            return Err(INVALID_MESSAGE_CONTENTS.with(format!(
                "Invalid binary character '#x{:X}' was found in the message body, the set of allowed characters is \
                 #x9 | #xA | #xD | #x20 to #xD7FF | #xE000 to #xFFFD | #x10000 to #x10FFFF",
                u32::from(character)
            )));
        }
        draft.group.map_or(Ok(()), |group| check_id("MessageGroupId", group))
    }

    /// Fails for a FIFO message without a group, or without a way to be deduplicated.
    pub fn require_fifo_ids(&self, draft: &Draft) -> Result<(), Error> {
        if self.attributes.fifo && draft.group.is_none() {
            return Err(Error::missing_parameter("MessageGroupId"));
        }
        if self.attributes.fifo && draft.deduplication_id.is_none() && !self.attributes.content_based_deduplication {
            return Err(INVALID_PARAMETER_VALUE.with(
                "The queue should either have ContentBasedDeduplication enabled or MessageDeduplicationId provided \
                 explicitly",
            ));
        }
        Ok(())
    }

    fn deduplication_id<'a>(&self, draft: &Draft<'a>) -> Result<Option<Cow<'a, str>>, Error> {
        self.require_fifo_ids(draft)?;
        match (self.attributes.fifo, draft.deduplication_id) {
            (false, None) => Ok(None),
            (false, Some(id)) => Err(invalid_value("MessageDeduplicationId", id, WRONG_QUEUE_TYPE)),
            (true, Some(id)) => check_id("MessageDeduplicationId", id).map(|()| Some(id.into())),
            (true, None) => Ok(Some(hex(&Sha256::digest(draft.body)).into())),
        }
    }
}

/// Checks a group, deduplication or receive attempt id.
pub fn check_id(name: &str, id: &str) -> Result<(), Error> {
    if (1..=ID_CHARS_MAX).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Ok(());
    }
    let reason =
        format!("{name} can only include alphanumeric and punctuation characters. 1 to {ID_CHARS_MAX} in length.");
    Err(invalid_value(name, id, reason))
}

pub(super) fn forbidden_character(text: &str) -> Option<char> {
    // Without an early exit this pass is vectorised. U+FFFE and U+FFFF start with 0xEF.
    let is_control = |byte| (byte < b' ') & (byte != b'\t') & (byte != b'\n') & (byte != b'\r');
    let is_suspect = text.bytes().fold(false, |seen, byte| seen | is_control(byte) | (byte == 0xEF));
    is_suspect.then(|| text.chars().find(|character| !is_allowed_in_sqs(*character)))?
}

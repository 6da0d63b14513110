//! One message that was peeked at: how it is shown, and why it is in a dead-letter queue.

use std::collections::BTreeMap;
use std::sync::Arc;

use outbound::remote::{self, MessageAttribute};
use serde::{Deserialize, Serialize};
use shard::{Envelope, GivenUp, Message, Peeked, Receipt, Received, Standing};
use uuid::Uuid;

use super::{Handle, Opaque};
use crate::clock::time_text;
use crate::engine::Engine;
use crate::keyring::{Key, KeyError};
use crate::pipes;
use crate::queues::Queue;

pub(crate) struct Letter {
    /// In clear, unless `key` is an error.
    pub peeked: Peeked,
    pub key: Result<Option<Arc<Key>>, KeyError>,
}

/// Why a message is in a dead-letter queue, by its own account. Any other message has the default.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cause {
    /// The queue, rule, schedule or function that gave it up.
    pub source_arn: Option<String>,
    pub target_arn: Option<String>,
    pub error_code: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Visible,
    InFlight,
    Delayed,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Shown {
    pub id: Uuid,
    /// For deleting it. A delayed message of a standard queue has none yet.
    pub handle: Option<Opaque<Handle>>,
    pub state: State,
    /// There is none while a pipe or a mapping has it.
    pub visible_at: Option<String>,
    pub sent_at: String,
    /// Later than `sent_at` for a dead letter.
    pub arrived_at: String,
    pub receive_count: u32,
    pub body: Option<String>,
    /// Why there is no body.
    pub problem: Option<String>,
    /// The system attributes, under AWS's names.
    pub attributes: BTreeMap<String, String>,
    pub message_attributes: BTreeMap<String, ShownAttribute>,
    pub cause: Cause,
    pub error_message: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ShownAttribute {
    pub data_type: String,
    /// A binary value is in base64.
    pub value: String,
}

fn attribute<'a>(message: &Message<'a>, name: &str) -> Option<&'a str> {
    str::from_utf8(message.content.attributes.iter().find(|attribute| attribute.name == name)?.value).ok()
}

/// Lambda spells its attributes in a way of its own.
pub(super) fn error_message<'a>(message: &Message<'a>) -> Option<&'a str> {
    attribute(message, "ERROR_MESSAGE").or_else(|| attribute(message, "ErrorMessage"))
}

impl Cause {
    /// The last to give a message up is its cause, and a queue comes after any rule.
    pub(crate) fn of(message: &Message) -> Self {
        if let Some(queue) = message.envelope.dead_letter_source {
            return Self { source_arn: Some(queue.into()), ..Self::default() };
        }
        let first_of = |names: &[&str]| names.iter().find_map(|name| attribute(message, name)).map(String::from);
        let function_arn = message.envelope.given_up.and_then(GivenUp::function_arn);
        Self {
            source_arn: function_arn.map(String::from).or_else(|| first_of(&["RULE_ARN", "SCHEDULE_ARN"])),
            target_arn: first_of(&["TARGET_ARN"]),
            error_code: first_of(&["ERROR_CODE", "ErrorCode"]),
        }
    }
}

impl Letter {
    pub fn open(engine: &Engine, mut peeked: Peeked) -> Self {
        Self { key: engine.keyring.open_message(&mut peeked.stored), peeked }
    }

    /// The part that is never sealed.
    pub fn envelope(&self) -> Envelope<'_> {
        Envelope::split(&self.peeked.stored).map(|(envelope, _)| envelope).unwrap_or_default()
    }

    pub fn message(&self) -> Result<Message<'_>, KeyError> {
        self.key.as_ref().map_err(KeyError::clone)?;
        Message::decode(&self.peeked.stored).map_err(|_| KeyError::Damaged)
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        attribute(&self.message().ok()?, name)
    }

    /// As `ReceiveMessage` would give it, but with no receipt and no receive counted.
    pub(super) fn as_record(&self, queue: &Queue, message: &Message) -> remote::Message {
        let Peeked { position, sent_at, receive_count, first_received_at, .. } = self.peeked;
        let received = Received {
            receipt: Receipt { seq: position.unwrap_or_default().seq, receive_count },
            sent_at,
            first_received_at: first_received_at.unwrap_or_default(),
            stored: self.peeked.stored.clone(),
        };
        let mut record = pipes::as_received(queue, &received, message, String::new());
        if first_received_at.is_none() {
            record.attributes.remove("ApproximateFirstReceiveTimestamp");
        }
        record
    }

    pub(super) fn show(&self, queue: &Queue) -> Shown {
        let (message, problem) = match self.message() {
            Ok(message) => (message, None),
            Err(error) => (Message { envelope: self.envelope(), ..Message::default() }, Some(error.to_string())),
        };
        let (state, visible_at) = match self.peeked.standing {
            Standing::Visible => (State::Visible, None),
            Standing::InFlight { until } => (State::InFlight, until),
            Standing::Delayed { until } => (State::Delayed, Some(until)),
        };
        let show = |(name, MessageAttribute { data_type, string_value, binary_value })| {
            (name, ShownAttribute { data_type, value: string_value.or(binary_value).unwrap_or_default() })
        };
        let record = self.as_record(queue, &message);
        Shown {
            id: Uuid::from_bytes(message.envelope.id),
            handle: self.peeked.position.map(|position| Opaque(Handle(queue.address.id, position))),
            state,
            visible_at: visible_at.map(time_text),
            sent_at: time_text(self.peeked.sent_at),
            arrived_at: time_text(self.peeked.entered_at),
            receive_count: self.peeked.receive_count,
            body: problem.is_none().then_some(record.body),
            problem,
            attributes: record.attributes,
            message_attributes: record.message_attributes.into_iter().map(show).collect(),
            cause: Cause::of(&message),
            error_message: error_message(&message).map(String::from),
        }
    }
}

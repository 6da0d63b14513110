//! A message as filters, templates and handlers see it. Only what one of them reads is ever built.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::sync::LazyLock;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use outbound::failure::{ErrorCode, Failure};
use outbound::remote::{self, MessageAttribute};
use pattern::{Builder, Document, Pattern};
use shard::{Attribute, GroupKey, Message, Received, Timestamp};
use uuid::Uuid;

use super::plan::{Plan, Reading, Stage};
use super::source::Claimed;
use crate::engine::Engine;
use crate::queues::{Queue, attributes_md5, body_md5};
use crate::targets::Entry;

/// The fields that come from the message, other than its body.
pub(super) const METADATA_FIELDS: [&str; 6] =
    ["messageId", "receiptHandle", "attributes", "messageAttributes", "md5OfMessageAttributes", "md5OfBody"];
/// The fields that AWS's poller adds, which filters do not see.
pub const POLLER_FIELDS: [&str; 3] = ["eventSource", "eventSourceARN", "awsRegion"];

static NULL: LazyLock<Document> = LazyLock::new(|| Document::parse("null").expect("null is JSON"));

#[expect(clippy::large_enum_variant, reason = "a box would cost an allocation for each message")]
pub(super) enum Record<'a> {
    Local { queue: &'a Queue, received: &'a Received, message: Message<'a> },
    Remote(&'a remote::Message),
}

#[derive(Clone, Copy)]
enum Reader {
    Filter,
    Template,
    /// Gets the body as a string, whatever it holds.
    Handler,
}

impl<'a> Record<'a> {
    pub fn of(claimed: &'a Claimed) -> Result<Self, Failure> {
        match claimed {
            Claimed::Local(held, queue) => Message::decode(&held.message.stored)
                .map(|message| Self::Local { queue, received: &held.message, message })
                .map_err(|error| Failure::permanent(ErrorCode::InternalError, error.to_string())),
            Claimed::Remote(message) => Ok(Self::Remote(message)),
        }
    }

    pub fn id(&self) -> String {
        match self {
            Self::Local { message, .. } => Uuid::from_bytes(message.envelope.id).to_string(),
            Self::Remote(message) => message.message_id.clone(),
        }
    }

    pub fn group(&self) -> Option<GroupKey> {
        let group = match self {
            Self::Local { message, .. } => message.envelope.group,
            Self::Remote(message) => message.attributes.get("MessageGroupId").map(String::as_str),
        };
        group.map(GroupKey::of)
    }

    fn body(&self) -> &'a str {
        match self {
            Self::Local { message, .. } => message.content.body,
            Self::Remote(message) => &message.body,
        }
    }

    pub fn to_json(&self, engine: &Engine, source: &Reading) -> String {
        to_json(&self.as_received(engine), source)
    }

    /// What `stage` is sent for this record, or `None` if it matches no filter. The body is scanned once, unless
    /// other fields are read too.
    pub fn admit(
        &self,
        engine: &Engine,
        plan: &Plan,
        stage: &Stage,
        now: Timestamp,
    ) -> Option<Result<Entry<'static>, Failure>> {
        let (source, whole) = (&plan.source, LazyCell::new(|| self.as_received(engine)));
        let mut body = Builder::new();
        if (stage.reads_body && !stage.reads_metadata) || !(source.filters.is_empty() || source.filters_read_metadata) {
            body.body("body", self.body());
        }
        let body = body.finish();
        let filtered = source.filters_read_metadata.then(|| document(&whole, source, Reader::Filter));
        let event = filtered.as_ref().unwrap_or(&body).root();
        if !source.filters.is_empty() && !source.filters.iter().any(|filter| filter.matches(event)) {
            return None;
        }
        let transformed = stage.reads_metadata.then(|| document(&whole, source, Reader::Template));
        Some(plan.transform(stage, transformed.as_ref().unwrap_or(&body).root(), || to_json(&whole, source), now))
    }

    /// The message as `ReceiveMessage` gives it.
    fn as_received(&self, engine: &Engine) -> Cow<'a, remote::Message> {
        match self {
            Self::Remote(message) => Cow::Borrowed(message),
            Self::Local { queue, received, message } => Cow::Owned(as_received(
                queue,
                received,
                message,
                engine.receipts.handle(queue.address.id, received.receipt),
            )),
        }
    }
}

pub(crate) fn as_received(
    queue: &Queue,
    received: &Received,
    message: &Message,
    receipt_handle: String,
) -> remote::Message {
    let Message { envelope, content } = message;
    remote::Message {
        message_id: Uuid::from_bytes(envelope.id).to_string(),
        receipt_handle,
        body: content.body.to_owned(),
        md5_of_body: body_md5(content),
        attributes: queue.system_attributes(received, envelope).map(|(name, text)| (name.into(), text)).collect(),
        message_attributes: content.attributes.iter().map(as_text).collect(),
        md5_of_message_attributes: attributes_md5(&content.attributes),
    }
}

/// A pipe's filter, for use without a pipe.
pub(crate) struct MessageFilter {
    pattern: Pattern,
    reads_metadata: bool,
}

impl MessageFilter {
    pub fn parse(text: &str) -> Result<Self, String> {
        let pattern = Pattern::parse(text).map_err(|error| format!("The pattern is not valid: {error}"))?;
        let reads_metadata = METADATA_FIELDS.iter().any(|name| pattern.reads(name));
        if !reads_metadata && !pattern.reads("body") {
            return Err(
                r#"The pattern names no field of a message. To match its JSON, write {"body": PATTERN}."#.into()
            );
        }
        Ok(Self { pattern, reads_metadata })
    }

    /// The `whole` message is built only if more than its body is read.
    pub fn matches(&self, body: &str, whole: impl FnOnce() -> remote::Message) -> bool {
        let (whole, mut only_body) = (self.reads_metadata.then(whole), Builder::new());
        let record = match &whole {
            Some(whole) => fields(whole, Reader::Filter),
            None => {
                only_body.body("body", body);
                only_body
            }
        };
        self.pattern.matches(record.finish().root())
    }
}

fn as_text(&Attribute { name, data_type, value }: &Attribute) -> (String, MessageAttribute) {
    let is_binary = data_type.starts_with("Binary");
    let attribute = MessageAttribute {
        data_type: data_type.to_owned(),
        string_value: (!is_binary).then(|| String::from_utf8_lossy(value).into_owned()),
        binary_value: is_binary.then(|| BASE64_STANDARD.encode(value)),
    };
    (name.to_owned(), attribute)
}

fn to_json(message: &remote::Message, source: &Reading) -> String {
    let mut json = String::new();
    document(message, source, Reader::Handler).root().write_json(&mut json);
    json
}

fn document<'a>(message: &'a remote::Message, source: &'a Reading, reader: Reader) -> Document<'a> {
    let mut record = fields(message, reader);
    if !matches!(reader, Reader::Filter) {
        for (name, text) in POLLER_FIELDS.into_iter().zip(["aws:sqs", &source.arn, &source.region]) {
            record.string(name, text);
        }
    }
    record.finish()
}

fn fields(message: &remote::Message, reader: Reader) -> Builder<'_> {
    let mut record = Builder::new();
    record.string("messageId", &message.message_id).string("receiptHandle", &message.receipt_handle);
    match reader {
        Reader::Handler => record.string("body", &message.body),
        Reader::Filter | Reader::Template => record.body("body", &message.body),
    };
    record.object("attributes", |all| message.attributes.iter().for_each(|(name, text)| _ = all.string(name, text)));
    record.object("messageAttributes", |all| {
        for (name, attribute) in &message.message_attributes {
            all.object(name, |members| describe(attribute, members));
        }
    });
    match &message.md5_of_message_attributes {
        Some(md5) => record.string("md5OfMessageAttributes", md5),
        None => record.value("md5OfMessageAttributes", NULL.root()),
    };
    record.string("md5OfBody", &message.md5_of_body);
    record
}

fn describe<'a>(attribute: &'a MessageAttribute, members: &mut Builder<'a>) {
    for (name, value) in [("stringValue", &attribute.string_value), ("binaryValue", &attribute.binary_value)] {
        if let Some(value) = value {
            members.string(name, value);
        }
    }
    members.strings("stringListValues", []).strings("binaryListValues", []).string("dataType", &attribute.data_type);
}

//! An event in its envelope. Its JSON is scanned once, for validation, matching and templates alike.

use std::borrow::Cow;
use std::sync::OnceLock;

use pattern::{Builder, Document, JsonError, Value};
use shard::{Timestamp, TraceId};
use uuid::Uuid;
use uuid::fmt::Hyphenated;

/// AWS's limits, in characters.
const SOURCE_CHARS_MAX: usize = 256;
const DETAIL_TYPE_CHARS_MAX: usize = 128;
/// The entries of one call must together stay below this (AWS's limit).
pub const ENTRIES_BYTES_LIMIT: usize = 1 << 20;
/// What AWS counts for an entry's time.
const TIME_BYTES: usize = 14;
/// Room for an envelope apart from its detail, so that writing it seldom allocates twice.
const ENVELOPE_BYTES: usize = 384;

/// What a sender says about an event.
#[derive(Clone, Copy, Debug, Default)]
pub struct Entry<'a> {
    pub account: &'a str,
    pub region: &'a str,
    pub source: Option<&'a str>,
    pub detail_type: Option<&'a str>,
    pub detail: Option<&'a str>,
    pub resources: &'a [String],
    pub time: Option<Timestamp>,
    pub trace_header: Option<&'a str>,
}

/// Why an entry is no event. It displays as the entry's `ErrorMessage`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EntryError {
    #[error("Parameter {0} is not valid. Reason: {0} is a required argument.")]
    Missing(&'static str),
    #[error("Parameter {0} is not valid. Reason: {0} can have at most {1} characters.")]
    TooLong(&'static str, usize),
    #[error("Total size of the entries in the request is over the limit.")]
    TooLarge,
    #[error("Detail is malformed.")]
    MalformedDetail,
    #[error("Not authorized for the source.")]
    ReservedSource,
}

impl EntryError {
    pub fn code(self) -> &'static str {
        match self {
            Self::Missing(_) | Self::TooLong(..) | Self::TooLarge => "InvalidArgument",
            Self::MalformedDetail => "MalformedDetail",
            Self::ReservedSource => "NotAuthorizedForSourceException",
        }
    }
}

impl<'a> Entry<'a> {
    /// The size that AWS counts against [`ENTRIES_BYTES_LIMIT`].
    pub fn size(&self) -> usize {
        let texts = [self.source, self.detail_type, self.detail].into_iter().flatten();
        let texts = texts.chain(self.resources.iter().map(String::as_str));
        texts.map(str::len).sum::<usize>() + self.time.map_or(0, |_| TIME_BYTES)
    }

    /// Gives the entry an id, and `now` as its time if it has none.
    pub fn stamp(self, now: Timestamp) -> Stamped<'a> {
        let seconds = self.time.unwrap_or(now).0.div_euclid(1000);
        let time = jiff::Timestamp::from_second(seconds).unwrap_or(jiff::Timestamp::MAX).to_string();
        Stamped { entry: self, id: EventId::random(), time, arrived: now }
    }
}

struct EventId([u8; Hyphenated::LENGTH]);

impl EventId {
    fn random() -> Self {
        let mut text = [0; Hyphenated::LENGTH];
        Uuid::new_v4().hyphenated().encode_lower(&mut text);
        Self(text)
    }

    fn as_str(&self) -> &str {
        str::from_utf8(&self.0).expect("a UUID is ASCII")
    }
}

/// An entry with the texts that the server adds, for an [`Event`] to borrow.
pub struct Stamped<'a> {
    entry: Entry<'a>,
    id: EventId,
    time: String,
    arrived: Timestamp,
}

impl Stamped<'_> {
    pub fn id(&self) -> &str {
        self.id.as_str()
    }

    /// The event of a client or a pipe, under the checks of `PutEvents`.
    pub fn event(&self) -> Result<Event<'_>, EntryError> {
        if self.entry.source.is_some_and(|source| source.starts_with("aws.")) {
            return Err(EntryError::ReservedSource);
        }
        self.service_event()
    }

    /// Like [`event`](Self::event), but the source may be one of AWS's own.
    pub fn service_event(&self) -> Result<Event<'_>, EntryError> {
        let entry = &self.entry;
        let source = required("Source", entry.source, SOURCE_CHARS_MAX)?;
        let detail_type = required("DetailType", entry.detail_type, DETAIL_TYPE_CHARS_MAX)?;
        let detail = entry.detail.ok_or(EntryError::Missing("Detail"))?;
        if entry.size() >= ENTRIES_BYTES_LIMIT {
            return Err(EntryError::TooLarge);
        }
        let mut envelope = Builder::new();
        envelope.string("version", "0").string("id", self.id()).string("detail-type", detail_type);
        envelope.string("source", source).string("account", entry.account).string("time", &self.time);
        envelope.string("region", entry.region).strings("resources", entry.resources.iter().map(String::as_str));
        envelope.detail("detail", detail).map_err(|_| EntryError::MalformedDetail)?;
        Ok(Event {
            document: envelope.finish(),
            json: OnceLock::new(),
            json_bytes: ENVELOPE_BYTES + entry.size(),
            arrived: self.arrived,
            trace_header: entry.trace_header,
            hops: 0,
            is_redriven: false,
        })
    }
}

fn required<'a>(name: &'static str, text: Option<&'a str>, chars_max: usize) -> Result<&'a str, EntryError> {
    match text {
        None | Some("") => Err(EntryError::Missing(name)),
        Some(text) if text.chars().count() > chars_max => Err(EntryError::TooLong(name, chars_max)),
        Some(text) => Ok(text),
    }
}

#[derive(Clone, Debug)]
pub struct Event<'a> {
    document: Document<'a>,
    json: OnceLock<Cow<'a, str>>,
    /// About how long `json` is.
    json_bytes: usize,
    /// When the server took it. Its age counts from here, not from its `time`.
    pub arrived: Timestamp,
    pub trace_header: Option<&'a str>,
    /// How often a rule has sent it from one bus to another.
    pub hops: u8,
    /// Whether a redrive has sent it, or what it was made from.
    pub is_redriven: bool,
}

impl<'a> Event<'a> {
    /// An event from the text that [`json`](Self::json) gave.
    pub fn parse(json: &'a str, arrived: Timestamp) -> Result<Self, JsonError> {
        let (document, json_bytes) = (Document::parse(json)?, json.len());
        Ok(Self {
            document,
            json: Cow::from(json).into(),
            json_bytes,
            arrived,
            trace_header: None,
            hops: 0,
            is_redriven: false,
        })
    }

    pub fn root(&self) -> Value<'_> {
        self.document.root()
    }

    pub(crate) fn trace_id(&self) -> TraceId {
        TraceId::of(&self.root().get("id").and_then(Value::as_str).unwrap_or_default())
    }

    /// Its `time` field.
    pub fn time(&self) -> Timestamp {
        let time = self.root().get("time").and_then(|time| time.as_str()?.parse::<jiff::Timestamp>().ok());
        time.map_or(self.arrived, |time| Timestamp(time.as_millisecond()))
    }

    /// The envelope as text. It is written when first asked for, so an event that no target wants whole never is.
    pub fn json(&self) -> &str {
        self.json.get_or_init(|| {
            let mut json = String::with_capacity(self.json_bytes);
            self.root().write_json(&mut json);
            json.into()
        })
    }

    /// Lends `then` this event under a new id, and as part of the replay `replay_name` if there is one.
    pub(crate) fn renewed<R>(&self, replay_name: Option<&str>, then: impl FnOnce(Event) -> R) -> R {
        let (id, members) = (EventId::random(), self.root().members().collect::<Vec<_>>());
        let mut envelope = Builder::new();
        for (name, value) in &members {
            if let ("resources", Some(replay_name)) = (&**name, replay_name) {
                envelope.string("replay-name", replay_name);
            }
            match &**name {
                "id" => envelope.string(name, id.as_str()),
                _ => envelope.value(name, *value),
            };
        }
        then(Event { document: envelope.finish(), json: OnceLock::new(), ..*self })
    }
}

//! A target's parameters. A value that is wholly a path is read from each event.

use std::cell::Cell;

use outbound::failure::Failure;
use pattern::{Path, Value};
use serde::{Deserialize, Serialize};
use shard::Timestamp;

use super::{InvalidTarget, invalid};

/// Path values, headers and query parameters of one target, each (ours; it is AWS's limit for a connection's).
const HTTP_VALUES_MAX: usize = 100;
/// The values of one call's parameters together (ours). No kind of target takes as much.
const VALUE_BYTES_MAX: usize = 1 << 20;

/// Each kind of target reads the members that name it. A path that finds nothing leaves an optional value out, and
/// makes a listed one empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parameters<T = String> {
    /// Queues and topics.
    pub message_group_id: Option<T>,
    /// Queues and topics.
    pub message_deduplication_id: Option<T>,
    /// API destinations.
    pub path_values: Vec<T>,
    /// API destinations.
    pub headers: Vec<(String, T)>,
    /// API destinations.
    pub query: Vec<(String, T)>,
    /// Kinesis streams.
    pub partition_key: Option<T>,
    /// Buses, required.
    pub source: Option<T>,
    /// Buses, required.
    pub detail_type: Option<T>,
    /// Buses.
    pub resources: Vec<T>,
    /// Buses and log groups: RFC 3339, or milliseconds since 1970. By default, now.
    pub time: Option<T>,
    /// Log groups. As on AWS, it is never a path.
    pub log_stream_name: Option<T>,
}

#[derive(Debug, Default)]
pub(super) struct Dynamic {
    text: String,
    path: Option<Path>,
}

impl<T> Parameters<T> {
    fn map<U: Default>(&self, convert: impl Fn(&T) -> Option<U>) -> Parameters<U> {
        let optional = |value: &Option<T>| value.as_ref().and_then(&convert);
        let listed = |value: &T| convert(value).unwrap_or_default();
        let named = |(name, value): &(String, T)| (name.clone(), listed(value));
        Parameters {
            message_group_id: optional(&self.message_group_id),
            message_deduplication_id: optional(&self.message_deduplication_id),
            path_values: self.path_values.iter().map(listed).collect(),
            headers: self.headers.iter().map(named).collect(),
            query: self.query.iter().map(named).collect(),
            partition_key: optional(&self.partition_key),
            source: optional(&self.source),
            detail_type: optional(&self.detail_type),
            resources: self.resources.iter().map(listed).collect(),
            time: optional(&self.time),
            log_stream_name: optional(&self.log_stream_name),
        }
    }
}

impl Parameters {
    pub(super) fn check_counts(&self) -> Result<(), InvalidTarget> {
        if self.path_values.len().max(self.headers.len()).max(self.query.len()) > HTTP_VALUES_MAX {
            let kinds = "path values, headers and query parameters";
            return Err(InvalidTarget(format!("HttpParameters can have at most {HTTP_VALUES_MAX} each of {kinds}.")));
        }
        Ok(())
    }

    /// Fails for all that [`resolve`](Parameters::resolve) left unfinished.
    pub(super) fn check_size(&self) -> Result<(), Failure> {
        let bytes = Cell::new(0);
        self.map(|value| Some(bytes.replace(bytes.get() + value.len())));
        if bytes.get() > VALUE_BYTES_MAX {
            return Err(invalid(format!("The target's parameters have more than {VALUE_BYTES_MAX} bytes.")));
        }
        Ok(())
    }

    pub(super) fn compile(&self) -> Parameters<Dynamic> {
        Parameters {
            log_stream_name: self.log_stream_name.clone().map(|text| Dynamic { text, path: None }),
            ..self.map(|text| Some(Dynamic { text: text.clone(), path: Path::parse(text).ok() }))
        }
    }

    pub(super) fn timestamp(&self) -> Result<Option<Timestamp>, Failure> {
        let parse = |text: &String| {
            let time = text.parse().map_or_else(|_| text.parse(), jiff::Timestamp::from_millisecond);
            time.map(|time| Timestamp(time.as_millisecond()))
                .map_err(|_| invalid(format!("{text} is neither an RFC 3339 time nor milliseconds since 1970.")))
        };
        self.time.as_ref().map(parse).transpose()
    }
}

impl Parameters<Dynamic> {
    /// Each path can copy the whole event, so none is read once the values are too large to be sent.
    pub(super) fn resolve(&self, event: Option<Value<'_>>) -> Parameters {
        let bytes = Cell::new(0);
        self.map(|value| match value.path.as_ref().zip(event) {
            Some(_) if bytes.get() > VALUE_BYTES_MAX => None,
            Some((path, event)) => {
                let text = path.select(event)?.to_text().into_owned();
                bytes.set(bytes.get() + text.len());
                Some(text)
            }
            None => Some(value.text.clone()),
        })
    }

    pub(super) fn reads(&self, name: &str) -> bool {
        let reads = Cell::new(false);
        self.map(|value| value.path.as_ref().map(|path| reads.set(reads.get() || path.reads(name))));
        reads.get()
    }
}

#[test]
fn only_a_whole_path_is_dynamic() {
    let written = Parameters {
        message_group_id: Some("$.detail.id".to_owned()),
        partition_key: Some("$.absent".into()),
        path_values: vec!["$.absent".into(), "id $.detail.id".into()],
        time: Some("$.detail.at".into()),
        ..Parameters::default()
    };
    let compiled = written.compile();
    let event = pattern::Document::parse(r#"{"detail": {"id": "a", "at": "1970-01-01T00:00:02Z"}}"#).unwrap();
    let resolved = compiled.resolve(Some(event.root()));
    assert_eq!((resolved.message_group_id.as_deref(), resolved.partition_key.as_deref()), (Some("a"), None));
    assert_eq!(resolved.path_values, ["", "id $.detail.id"]);
    assert_eq!(resolved.timestamp(), Ok(Some(Timestamp(2000))));
    assert_eq!(compiled.resolve(None), written);
    assert!(compiled.reads("detail") && !compiled.reads("body"));
}

#[test]
fn paths_stop_copying_an_event_once_their_values_are_too_large() {
    let written = Parameters { path_values: vec!["$".to_owned(); HTTP_VALUES_MAX], ..Parameters::default() };
    let text = "x".repeat(VALUE_BYTES_MAX / 2);
    let resolved = written.compile().resolve(Some(pattern::Document::string(&text).root()));
    assert_eq!(resolved.path_values.concat().len(), 3 * text.len());
    assert!(written.check_size().is_ok() && resolved.check_size().is_err());
}

//! The protocols' encodings. Query, CBOR and REST requests are rewritten as JSON, so that every protocol
//! shares one parser, one validation and one set of messages.

pub mod cbor;
pub mod form;
pub mod json;
pub mod query;
pub mod rest;
pub mod xml;

use serde_json::{Number, Value};

use crate::shape::{Kind, Shape};

/// The JSON for a scalar that came as text. Text of the wrong type stays a string, for the parser to refuse.
fn scalar(shape: &Shape, text: &str) -> Value {
    let parsed = match shape.kind {
        Kind::Boolean => text.to_ascii_lowercase().parse().ok().map(Value::Bool),
        Kind::Integer | Kind::Long => text.parse::<i64>().ok().map(Value::from),
        Kind::Double => text.parse().ok().map(Value::Number),
        Kind::Timestamp => epoch_seconds(text).and_then(Number::from_f64).map(Value::Number),
        _ => None,
    };
    parsed.unwrap_or_else(|| text.into())
}

/// From ISO 8601, where a time without an offset is in UTC.
fn epoch_seconds(text: &str) -> Option<f64> {
    let time = text.parse::<jiff::Timestamp>().or_else(|_| format!("{text}Z").parse()).ok()?;
    Some(time.as_millisecond() as f64 / 1000.0)
}

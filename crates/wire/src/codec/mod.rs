//! The protocols' encodings. Query and REST requests are rewritten as JSON, so that every protocol
//! shares one parser, one validation and one set of messages.

pub mod form;
pub mod json;
pub mod query;
pub mod rest;
pub mod xml;

use serde_json::Value;

use crate::shape::{Kind, Shape};

/// The JSON for a scalar that came as text. Text of the wrong type stays a string, for the parser to refuse.
fn scalar(shape: &Shape, text: &str) -> Value {
    let parsed = match shape.kind {
        Kind::Boolean => text.to_ascii_lowercase().parse().ok().map(Value::Bool),
        Kind::Integer | Kind::Long => text.parse::<i64>().ok().map(Value::from),
        Kind::Double => text.parse().ok().map(Value::Number),
        _ => None,
    };
    parsed.unwrap_or_else(|| text.into())
}

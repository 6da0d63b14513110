//! JSON bodies. A request is parsed straight into its struct; only one that fails is read again, to find out why.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::error::common::{INVALID_PARAMETER_VALUE, SERIALIZATION};
use crate::shape::{Kind, Shape};
use crate::validate::{Path, check};
use crate::{Blob, Error, Operation, Service, Structure, Timestamp, validate};

/// Decodes and validates a request that is all in one JSON object, under the model's member names.
pub fn from_json<T: Operation>(json: &[u8]) -> Result<T, Error> {
    let json = if json.is_empty() { b"{}" } else { json };
    match T::parse(json) {
        // Serde would also fill a struct from an array.
        Ok(request) if json.trim_ascii_start().starts_with(b"{") => validate(&request).map(|()| request),
        _ => Err(diagnose(T::SERVICE, T::shape(), json)),
    }
}

pub fn from_members<T: Operation>(members: Map<String, Value>) -> Result<T, Error> {
    from_json(Value::Object(members).to_string().as_bytes())
}

pub fn parse_object(json: &[u8]) -> Result<Map<String, Value>, Error> {
    match serde_json::from_slice(json) {
        Ok(Value::Object(members)) => Ok(members),
        Ok(_) => Err(SERIALIZATION.with("The request body must be a JSON object.")),
        Err(error) => Err(SERIALIZATION.with(format!("The request body is not valid JSON: {error}."))),
    }
}

pub fn encode<T: Structure>(output: &T) -> Vec<u8> {
    if T::shape().members().is_empty() {
        return b"{}".into();
    }
    // It escapes bodies several times as fast as serde_json, but reserves six times each string's length to do so.
    let mut json = sonic_rs::to_vec(output).expect("API types have string keys");
    json.shrink_to_fit();
    json
}

/// Serde's own messages are not used: they lack the path, and may quote a secret.
#[cold]
fn diagnose(service: Service, shape: &Shape, json: &[u8]) -> Error {
    let checked = parse_object(json).map(Value::Object).and_then(|request| {
        check_types(service, shape, &request, &Path::Root)?;
        check(service, shape, &request)
    });
    checked.err().unwrap_or_else(|| SERIALIZATION.with("The request body repeats a member, or has null for a list."))
}

fn check_types(service: Service, shape: &Shape, value: &Value, path: &Path) -> Result<(), Error> {
    let (fits, expected) = match (&shape.kind, value) {
        (Kind::Structure { members, .. }, Value::Object(_)) => {
            let mut present = members.iter().filter(|member| !value[member.name].is_null());
            return present.try_for_each(|member| {
                check_types(service, member.shape, &value[member.name], &Path::Member(path, member))
            });
        }
        (Kind::List { item, .. }, Value::Array(items)) => {
            return (1..)
                .zip(items)
                .try_for_each(|(position, value)| check_types(service, item, value, &Path::Item(path, position)));
        }
        (Kind::Map { value, .. }, Value::Object(entries)) => {
            return entries
                .iter()
                .try_for_each(|(key, entry)| check_types(service, value.shape, entry, &Path::Entry(path, key)));
        }
        (Kind::Structure { .. } | Kind::Map { .. }, _) => (false, "an object"),
        (Kind::List { .. }, _) => (false, "a list"),
        (Kind::Blob, _) => (Blob::deserialize(value).is_ok(), "base64 text"),
        (Kind::Boolean, _) => (value.is_boolean(), "true or false"),
        (Kind::Double, _) => (value.is_number(), "a number"),
        (Kind::Integer, _) => (i32::deserialize(value).is_ok(), "a 32-bit integer"),
        (Kind::Long, _) => (value.is_i64(), "a 64-bit integer"),
        (Kind::String, _) => (value.is_string(), "a string"),
        (Kind::Timestamp, _) => (Timestamp::deserialize(value).is_ok(), "a time in seconds since the epoch"),
    };
    if fits {
        return Ok(());
    }
    let path = path.text(service);
    Err(match service {
        Service::Sqs => {
            INVALID_PARAMETER_VALUE.with(format!("Value for parameter {path} is invalid. Reason: Must be {expected}."))
        }
        _ => SERIALIZATION.with(format!("Value at '{path}' must be {expected}.")),
    })
}

//! Reading a template's values, whose types are whatever their author wrote.

use serde_json::{Map, Value};

use crate::mistake::{At, Result, wrong};

pub type Members = Map<String, Value>;

/// Any single value counts as text, since YAML lets numbers go unquoted.
pub fn text(value: &Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
        Value::Null => wrong("is required"),
        _ => wrong("must be a single value"),
    }
}

/// Absent is false.
pub fn flag(value: &Value) -> Result<bool> {
    wire::client::flag(value).or(value.is_null().then_some(false)).map_or_else(|| wrong("must be true or false"), Ok)
}

/// Absent is empty.
pub fn members(value: Value) -> Result<Members> {
    match value {
        Value::Object(members) => Ok(members),
        Value::Null => Ok(Members::new()),
        _ => wrong("must be a mapping"),
    }
}

/// As [`members`], refusing any that is not among the space-separated `known`.
pub fn known_members(value: Value, known: &str) -> Result<Members> {
    let members = members(value)?;
    match members.keys().find(|name| !has_word(known, name)) {
        Some(name) => {
            wrong(format!("is not known or not supported; those here are {}", known.replace(' ', ", "))).at(name)
        }
        None => Ok(members),
    }
}

pub fn has_word(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|one| one == word)
}

/// A lone value is a list of one, and an absent one a list of none.
pub fn items(value: Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        one => vec![one],
    }
}

pub fn texts(value: Value) -> Result<Vec<String>> {
    items(value).iter().enumerate().map(|(index, item)| text(item).at(index)).collect()
}

pub fn take(members: &mut Members, name: &str) -> Value {
    members.remove(name).unwrap_or_default()
}

/// A document that may be written as an object or as JSON text.
pub fn document(value: Value) -> Result<Members> {
    match value {
        Value::String(text) => {
            serde_json::from_str(&text).or_else(|error| wrong(format!("is not valid JSON: {error}")))
        }
        other => members(other),
    }
}

/// The name and argument of an intrinsic function.
pub fn intrinsic(value: &Value) -> Option<(&str, &Value)> {
    let (name, argument) = value.as_object().filter(|members| members.len() == 1)?.iter().next()?;
    (name == "Ref" || name.starts_with("Fn::")).then_some((name, argument))
}

/// Members and items, each with its step of a path.
pub fn children(value: &Value) -> impl Iterator<Item = (String, &Value)> {
    let members = value.as_object().into_iter().flatten().map(|(name, value)| (name.clone(), value));
    members.chain(value.as_array().into_iter().flatten().enumerate().map(|(index, item)| (index.to_string(), item)))
}

/// `over` laid on `base`. Mappings merge member by member, and an absent value leaves the base.
pub fn overlaid(base: Value, over: Value) -> Value {
    let is_plain = intrinsic(&base).is_none() && intrinsic(&over).is_none();
    match (base, over) {
        (Value::Object(mut base), Value::Object(over)) if is_plain => {
            for (name, value) in over {
                let merged = overlaid(take(&mut base, &name), value);
                base.insert(name, merged);
            }
            base.into()
        }
        (base, Value::Null) => base,
        (_, over) => over,
    }
}

/// About the bytes that a value takes in memory.
pub fn weight(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(weight).sum(),
            Value::Object(members) => members.iter().map(|(name, value)| name.len() + weight(value)).sum(),
            _ => 0,
        }
}

/// What aliases, loops or functions may still produce. Each can multiply what it is given.
pub struct Budget(usize);

impl Default for Budget {
    fn default() -> Self {
        Self(Self::MEBIBYTES << 20)
    }
}

impl Budget {
    /// Ours.
    const MEBIBYTES: usize = 32;

    pub fn spend(&mut self, bytes: usize) -> Result<()> {
        let Some(left) = self.0.checked_sub(bytes) else {
            return wrong(format!("the template expands to more than {} MiB", Self::MEBIBYTES));
        };
        self.0 = left;
        Ok(())
    }
}

/// SHA-256, in hexadecimal.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    ring::digest::digest(&ring::digest::SHA256, bytes.as_ref())
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

//! Query requests, and the JSON form of Query responses.
//!
//! An index only orders the items of a list, so a huge or sparse one costs no more than any other.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use serde_json::{Map, Value, json};

use super::{form, scalar};
use crate::Error;
use crate::data::{Data, View, members};
use crate::shape::{Kind, Member, Shape};

/// A request's parameters, from its query string and its body.
#[derive(Default)]
pub struct Parameters(BTreeMap<String, String>);

impl Parameters {
    pub fn parse(query: &[u8], body: &[u8]) -> Result<Self, Error> {
        let pairs = form::pairs(query).chain(form::pairs(body));
        pairs.map(|pair| pair.map(|(name, value)| (name.into(), value.into()))).collect::<Result<_, _>>().map(Self)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn set_default(&mut self, name: &str, value: String) {
        self.0.entry(name.into()).or_insert(value);
    }

    /// The members of a structure whose parameters start with `prefix`, which is empty or ends with a dot.
    pub fn structure(&self, shape: &Shape, prefix: &str) -> Map<String, Value> {
        let read = |member: &Member| {
            // Clients built from the current SQS model, which has lost the singular names, send the plural ones.
            let plural = (member.name != member.wire_name).then_some(member.name);
            let mut names = [member.wire_name].into_iter().chain(plural);
            let value = names.find_map(|name| self.value(member.shape, &format!("{prefix}{name}")))?;
            Some((member.name.to_owned(), value))
        };
        shape.members().iter().filter_map(read).collect()
    }

    fn value(&self, shape: &Shape, name: &str) -> Option<Value> {
        match shape.kind {
            Kind::Structure { .. } => {
                let prefix = format!("{name}.");
                self.suffixes(&prefix).next()?;
                Some(self.structure(shape, &prefix).into())
            }
            Kind::List { item, flattened } => {
                let elements = if flattened { self.elements(name) } else { self.elements(&format!("{name}.member")) };
                let items: Vec<_> = elements.iter().filter_map(|element| self.value(item, element)).collect();
                // An empty list is sent as its bare name.
                (!items.is_empty() || self.0.contains_key(name)).then(|| items.into())
            }
            Kind::Map { key, value } => {
                let entry = |element: &String| {
                    let key = self.get(&format!("{element}.{}", key.wire_name)).unwrap_or_default();
                    // Half an entry is passed on, to be refused by name and not dropped in silence.
                    let value = self.value(value.shape, &format!("{element}.{}", value.wire_name)).unwrap_or_default();
                    (key.to_owned(), value)
                };
                let entries: Map<_, _> = self.elements(name).iter().map(entry).collect();
                (!entries.is_empty()).then(|| entries.into())
            }
            _ => self.get(name).map(|text| scalar(shape, text)),
        }
    }

    /// The names of a collection's elements, in order. A lone element may come without an index.
    fn elements(&self, name: &str) -> Vec<String> {
        let prefix = format!("{name}.");
        let mut unindexed = self.get(name).is_some_and(|value| !value.is_empty());
        // Ordering by length and then by text is numeric order, for any number of digits.
        let mut indexes = BTreeSet::new();
        for suffix in self.suffixes(&prefix) {
            let index = suffix.split_once('.').map_or(suffix, |(index, _)| index);
            if index.bytes().all(|byte| byte.is_ascii_digit()) {
                indexes.insert((index.len(), index));
            } else {
                unindexed = true;
            }
        }
        let indexed = indexes.into_iter().map(|(_, index)| format!("{prefix}{index}"));
        unindexed.then(|| name.to_owned()).into_iter().chain(indexed).collect()
    }

    fn suffixes<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a str> {
        let from_prefix = self.0.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from_prefix.map_while(move |(name, _)| name.strip_prefix(prefix))
    }
}

/// A result for a caller that accepts JSON: as in XML, a map is a list of entries.
pub fn to_json(shape: &Shape, data: &dyn Data) -> Value {
    let mut elements = Vec::new();
    match (&shape.kind, data.view()) {
        (_, View::Absent) => return Value::Null,
        (_, View::Boolean(value)) => return value.into(),
        (_, View::Integer(value)) => return value.into(),
        (Kind::Structure { .. }, _) => {
            // AWS spells this one member differently here.
            let name = |member: &Member| if member.name == "Messages" { "messages" } else { member.name };
            return members(shape, data).map(|(member, value)| (name(member), to_json(member.shape, value))).collect();
        }
        (Kind::List { item, .. }, _) => data.each(&mut |_, value| elements.push(to_json(item, value))),
        (Kind::Map { key, value }, _) => data.each(&mut |name, entry| {
            elements.push(json!({ key.wire_name: name, value.wire_name: to_json(value.shape, entry) }));
        }),
        (_, scalar) => return scalar.to_string().into(),
    }
    elements.into()
}

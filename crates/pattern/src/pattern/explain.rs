//! Why an event does not match a pattern.

use std::fmt;

use super::operator::Scalar;
use super::{Condition, Pattern, Relative, relative};
use crate::document::{Kind, Value};

/// What was found is cut to this many bytes, so that an explanation stays readable.
const MAX_FOUND_BYTES: usize = 512;

/// One field that keeps an event from matching.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Mismatch {
    /// The names from the root to the field, joined by dots.
    pub field: String,
    /// The pattern's list for the field, as JSON.
    pub expected: String,
    /// The event's values there as JSON, separated by commas and cut short if long. `None` if it has none.
    pub found: Option<String>,
    /// The field matches by itself, but not in the same array element as the other fields.
    pub in_other_element: bool,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let found = self.found.as_deref().unwrap_or("nothing");
        let remark = if self.in_other_element { ", but no one array element matches every field" } else { "" };
        write!(formatter, "{}: expected {}, found {found}{remark}", self.field, self.expected)
    }
}

impl Pattern {
    /// The fields that keep `event` from matching; empty if it matches. With `$or`, those of the nearest alternative.
    pub fn explain(&self, event: Value<'_>) -> Vec<Mismatch> {
        if self.matches(event) {
            return Vec::new();
        }
        let findings: Vec<_> = self.conditions().iter().map(|condition| Finding::of(condition, event)).collect();
        let failures = |alternative: &Vec<usize>| alternative.iter().filter(|id| !findings[**id].holds).count();
        let nearest = self.alternatives().min_by_key(failures).unwrap_or_default();
        let in_other_element = failures(&nearest) == 0;
        let blamed = |id: &usize| if in_other_element { findings[*id].under_array } else { !findings[*id].holds };
        let mismatch = |id: usize| {
            let Condition { field, json, .. } = &self.conditions()[id];
            let found = findings[id].found.clone();
            Mismatch { field: field.clone(), expected: json.clone(), found, in_other_element }
        };
        nearest.into_iter().filter(blamed).map(mismatch).collect()
    }
}

/// How one condition fares by itself.
struct Finding {
    holds: bool,
    under_array: bool,
    found: Option<String>,
}

impl Finding {
    fn of(condition: &Condition, event: Value<'_>) -> Self {
        let (mut values, mut under_array) = (Vec::new(), false);
        let mut objects = vec![(condition.field.as_str(), event)];
        while let Some((field, object)) = objects.pop() {
            for (name, value) in object.members() {
                match relative(field, &name) {
                    Some(Relative::Same) => values.push(value),
                    Some(Relative::Below(start)) => {
                        under_array |= value.kind() == Kind::Array;
                        objects.extend(value.flatten().map(|item| (&field[start..], item)));
                    }
                    None => {}
                }
            }
        }
        // The stack gave the last element first.
        values.reverse();
        let mut scalars = values.iter().flat_map(|value| value.flatten()).filter(|it| !it.is_container()).peekable();
        let holds = match scalars.peek() {
            None => condition.accepts_absence,
            Some(_) => scalars.map(Scalar::of).any(|scalar| condition.operators.iter().any(|it| it.accepts(&scalar))),
        };
        Self { holds, under_array, found: (!values.is_empty()).then(|| describe(&values)) }
    }
}

fn describe(values: &[Value<'_>]) -> String {
    let mut text = String::new();
    for value in values {
        text.push_str(if text.is_empty() { "" } else { ", " });
        value.write_json(&mut text);
        if text.len() > MAX_FOUND_BYTES {
            return format!("{}...", &text[..text.floor_char_boundary(MAX_FOUND_BYTES)]);
        }
    }
    text
}

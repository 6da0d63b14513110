//! The subset of JSONPath that EventBridge and Pipes accept.

use std::borrow::Cow;

use crate::document::{Strings, Value};

/// `$`, then any of the steps `.name`, `[3]` and `[*]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Step {
    Member(Box<str>),
    Element(usize),
    EveryElement,
}

/// Text that is not a [`Path`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a path is $ followed by .name, [number] or [*] steps, which fails at byte {offset}")]
pub struct PathError {
    offset: usize,
}

/// What a [`Path`] found.
#[derive(Clone, Debug)]
pub enum Selection<'a> {
    One(Value<'a>),
    /// The values that a path with `[*]` found, which stand for an array.
    Many(Vec<Value<'a>>),
}

impl Path {
    /// A dynamic parameter is a path exactly when this accepts its whole value.
    pub fn parse(text: &str) -> Result<Self, PathError> {
        let mut rest = text.strip_prefix('$').ok_or(PathError { offset: 0 })?;
        let mut steps = Vec::new();
        while !rest.is_empty() {
            let (step, after) = Step::parse(rest).ok_or(PathError { offset: text.len() - rest.len() })?;
            steps.push(step);
            rest = after;
        }
        Ok(Self { steps })
    }

    pub fn select<'a>(&self, root: Value<'a>) -> Option<Selection<'a>> {
        if !self.steps.contains(&Step::EveryElement) {
            return self.steps.iter().try_fold(root, |value, step| step.first(value)).map(Selection::One);
        }
        let found = self.steps.iter().fold(vec![root], |values, step| match step {
            Step::EveryElement => values.into_iter().flat_map(Value::elements).collect(),
            _ => values.into_iter().filter_map(|value| step.first(value)).collect(),
        });
        (!found.is_empty()).then_some(Selection::Many(found))
    }

    /// Whether the result can depend on the top-level member `name`.
    pub fn reads(&self, name: &str) -> bool {
        self.steps.first().is_none_or(|step| matches!(step, Step::Member(member) if **member == *name))
    }
}

impl Step {
    fn parse(text: &str) -> Option<(Self, &str)> {
        if let Some(text) = text.strip_prefix('.') {
            let rest = text.trim_start_matches(|c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '/'));
            let name = &text[..text.len() - rest.len()];
            return (!name.is_empty()).then(|| (Self::Member(name.into()), rest));
        }
        match text.strip_prefix('[')?.split_once(']')? {
            ("*", rest) => Some((Self::EveryElement, rest)),
            (index, _) if index.starts_with('+') => None,
            (index, rest) => Some((Self::Element(index.parse().ok()?), rest)),
        }
    }

    fn first<'a>(&self, value: Value<'a>) -> Option<Value<'a>> {
        match self {
            Self::Member(name) => value.get(name),
            Self::Element(index) => value.elements().nth(*index),
            Self::EveryElement => value.elements().next(),
        }
    }
}

impl<'a> Selection<'a> {
    /// Compact JSON, as `InputPath` sends it: a string keeps its quotes.
    pub fn to_json(&self) -> String {
        let mut json = String::new();
        self.write(Strings::Quoted, &mut json);
        json
    }

    /// The value of a dynamic parameter: a string without its quotes, anything else as JSON.
    pub fn to_text(&self) -> Cow<'a, str> {
        let string = match self {
            Self::One(value) => value.as_str(),
            Self::Many(_) => None,
        };
        string.unwrap_or_else(|| self.to_json().into())
    }

    pub(crate) fn is_container(&self) -> bool {
        !matches!(self, Self::One(value) if !value.is_container())
    }

    pub(crate) fn write(&self, strings: Strings, out: &mut String) {
        match self {
            Self::One(value) => value.write(strings, out),
            Self::Many(values) => {
                out.push('[');
                for (position, value) in values.iter().enumerate() {
                    out.push_str(if position == 0 { "" } else { "," });
                    value.write(strings, out);
                }
                out.push(']');
            }
        }
    }
}

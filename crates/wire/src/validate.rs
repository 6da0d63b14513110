//! Checks a request against its model's constraints, and words the failures as AWS does.
//!
//! A valid request allocates nothing: the path to the current value lives on the stack.

use std::fmt::{self, Write};

use crate::data::{Data, View, members};
use crate::error::common::{INVALID_PARAMETER_VALUE, MISSING_PARAMETER, VALIDATION};
use crate::shape::{Kind, Member, Shape};
use crate::{Error, Operation, Service};

/// Ours. Further failures are not reported, so that an error stays small whatever the request.
const MAX_FAILURES: usize = 32;
/// Ours. A value that an error quotes is cut here.
const MAX_QUOTED_BYTES: usize = 16 * 1024;

/// Checks a request that was built in code. Decoding has already checked any other.
pub fn validate<T: Operation>(request: &T) -> Result<(), Error> {
    // The SQS model constrains nothing but presence, which the types guarantee.
    if T::SERVICE == Service::Sqs { Ok(()) } else { check(T::SERVICE, T::shape(), request) }
}

pub(crate) fn check(service: Service, shape: &Shape, data: &dyn Data) -> Result<(), Error> {
    if service == Service::Cloudwatch
        && let Some((member, _)) = members(shape, data).find(|(it, value)| it.required && value.view() == View::Absent)
    {
        return Err(MISSING_PARAMETER.with(format!("The parameter {} is required.", member.name)));
    }
    let mut checker = Checker { service, failures: Vec::new() };
    checker.value(shape, data, &Path::Root);
    match checker.failures.as_slice() {
        [] => Ok(()),
        [parameter, ..] if service == Service::Sqs => Err(Error::missing_parameter(parameter)),
        all if service == Service::Cloudwatch => Err(INVALID_PARAMETER_VALUE.with(all.join("; "))),
        [failure] => Err(VALIDATION.with(format!("1 validation error detected: {failure}"))),
        all => Err(VALIDATION.with(format!("{} validation errors detected: {}", all.len(), all.join("; ")))),
    }
}

pub(crate) enum Path<'a> {
    Root,
    Member(&'a Path<'a>, &'static Member),
    /// Counted from 1.
    Item(&'a Path<'a>, usize),
    Entry(&'a Path<'a>, &'a str),
}

impl Path<'_> {
    /// SQS names a value by its Query parameter, in every protocol.
    pub fn text(&self, service: Service) -> String {
        let is_sqs = service == Service::Sqs;
        let (parent, step) = match self {
            Path::Root => return String::new(),
            Path::Member(parent, member) if is_sqs => (parent, member.wire_name.to_owned()),
            Path::Member(parent, member) => (parent, member.name_in_messages()),
            Path::Item(parent, position) if is_sqs => (parent, position.to_string()),
            Path::Item(parent, position) => (parent, format!("{position}.member")),
            Path::Entry(parent, key) => (parent, key[..key.floor_char_boundary(MAX_QUOTED_BYTES)].to_owned()),
        };
        if matches!(parent, Path::Root) { step } else { format!("{}.{step}", parent.text(service)) }
    }
}

struct Checker {
    service: Service,
    failures: Vec<String>,
}

impl Checker {
    fn value(&mut self, shape: &Shape, data: &dyn Data, path: &Path) {
        let view = data.view();
        for constraint in Constraint::of(shape).filter(|constraint| !constraint.holds(view)) {
            self.fail(shape, data, path, &constraint);
        }
        match shape.kind {
            Kind::Structure { .. } => {
                for (member, value) in members(shape, data) {
                    if value.view() != View::Absent {
                        self.value(member.shape, value, &Path::Member(path, member));
                    } else if member.required {
                        self.fail(member.shape, value, &Path::Member(path, member), &"Member must not be null");
                    }
                }
            }
            Kind::List { item, .. } if item.is_scalar() => self.scalars(shape, data, path, Part::Item, item),
            Kind::List { item, .. } => {
                let mut position = 0;
                data.each(&mut |_, value| {
                    position += 1;
                    self.value(item, value, &Path::Item(path, position));
                });
            }
            Kind::Map { key, value } => {
                self.scalars(shape, data, path, Part::Key, key.shape);
                if value.shape.is_scalar() {
                    self.scalars(shape, data, path, Part::Value, value.shape);
                } else {
                    data.each(&mut |key, entry| self.value(value.shape, entry, &Path::Entry(path, key)));
                }
            }
            _ => {}
        }
    }

    /// AWS blames a whole collection for a bad scalar in it, and lists every constraint on such scalars.
    fn scalars(&mut self, collection: &Shape, data: &dyn Data, path: &Path, part: Part, scalar: &Shape) {
        let mut valid = true;
        data.each(&mut |key, value| {
            let view = if part == Part::Key { View::String(key) } else { value.view() };
            valid = valid && Constraint::of(scalar).all(|constraint| constraint.holds(view));
        });
        if !valid {
            let mut constraints: Vec<_> = Constraint::of(scalar).collect();
            constraints.sort_by_key(|constraint| matches!(constraint, Constraint::Pattern(_)));
            let constraints: Vec<_> = constraints.iter().map(Constraint::to_string).collect();
            let subject = match part {
                Part::Item => "Member",
                Part::Key => "Map keys",
                Part::Value => "Map value",
            };
            let constraint = format!("{subject} must satisfy constraint: [{}]", constraints.join(", "));
            self.fail(collection, data, path, &constraint);
        }
    }

    #[cold]
    fn fail(&mut self, shape: &Shape, data: &dyn Data, path: &Path, constraint: &dyn fmt::Display) {
        if self.failures.len() == MAX_FAILURES {
            return;
        }
        let path = path.text(self.service);
        if self.service == Service::Sqs {
            return self.failures.push(path);
        }
        let value = match data.view() {
            View::Absent => " null".to_owned(),
            _ if shape.sensitive => String::new(),
            _ => {
                let mut quoted = String::new();
                quote(shape, data, &mut quoted);
                format!(" '{}'", &quoted[..quoted.floor_char_boundary(MAX_QUOTED_BYTES)])
            }
        };
        self.failures.push(format!("Value{value} at '{path}' failed to satisfy constraint: {constraint}"));
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Item,
    Key,
    Value,
}

enum Constraint<'a> {
    Pattern(&'a crate::shape::Pattern),
    Max(&'a Kind, f64),
    Min(&'a Kind, f64),
    OneOf(&'a [&'a str]),
}

impl<'a> Constraint<'a> {
    /// In the order in which AWS reports them.
    fn of(shape: &'a Shape) -> impl Iterator<Item = Self> {
        let pattern = shape.pattern.map(Self::Pattern);
        let max = shape.max.map(|max| Self::Max(&shape.kind, max));
        let min = shape.min.map(|min| Self::Min(&shape.kind, min));
        let one_of = (!shape.values.is_empty()).then_some(Self::OneOf(shape.values));
        pattern.into_iter().chain(max).chain(min).chain(one_of)
    }

    fn holds(&self, view: View) -> bool {
        match (self, view) {
            (Self::Pattern(pattern), View::String(text)) => pattern.matches(text),
            (Self::OneOf(values), View::String(text)) => values.contains(&text),
            (Self::Max(_, max), _) => magnitude(view).is_none_or(|magnitude| magnitude <= *max),
            (Self::Min(_, min), _) => magnitude(view).is_none_or(|magnitude| magnitude >= *min),
            _ => true,
        }
    }
}

fn magnitude(view: View) -> Option<f64> {
    match view {
        View::Blob(bytes) => Some(bytes.len() as f64),
        View::Collection(length) => Some(length as f64),
        View::Double(value) => Some(value),
        View::Integer(value) => Some(value as f64),
        View::String(text) => Some(text.chars().count() as f64),
        View::Absent | View::Boolean(_) | View::Structure | View::Timestamp(_) => None,
    }
}

impl fmt::Display for Constraint<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, comparison, limit) = match self {
            Self::Pattern(pattern) => {
                return write!(formatter, "Member must satisfy regular expression pattern: {}", pattern.text);
            }
            Self::OneOf(values) => {
                return write!(formatter, "Member must satisfy enum value set: [{}]", values.join(", "));
            }
            Self::Max(kind, limit) => (kind, "less", limit),
            Self::Min(kind, limit) => (kind, "greater", limit),
        };
        match kind {
            Kind::Double => write!(formatter, "Member must have value {comparison} than or equal to {limit:?}"),
            Kind::Integer | Kind::Long => {
                write!(formatter, "Member must have value {comparison} than or equal to {limit}")
            }
            _ => write!(formatter, "Member must have length {comparison} than or equal to {limit}"),
        }
    }
}

/// Writes a value as AWS's Java services print it.
fn quote(shape: &Shape, data: &dyn Data, out: &mut String) {
    let mut separator = "";
    let mut element = |out: &mut String, key: Option<&str>, shape: &Shape, value: &dyn Data| {
        if out.len() < MAX_QUOTED_BYTES {
            out.push_str(std::mem::replace(&mut separator, ", "));
            out.extend(key.into_iter().flat_map(|key| [key, "="]));
            quote(shape, value, out);
        }
    };
    match (&shape.kind, data.view()) {
        (_, View::Absent) => out.push_str("null"),
        _ if shape.sensitive => out.push_str(REDACTED),
        (Kind::List { item, .. }, _) => {
            out.push('[');
            data.each(&mut |_, value| element(out, None, item, value));
            out.push(']');
        }
        (Kind::Map { key, value }, _) => {
            out.push('{');
            data.each(&mut |name, entry| {
                element(out, Some(if key.shape.sensitive { REDACTED } else { name }), value.shape, entry);
            });
            out.push('}');
        }
        (Kind::Structure { name, .. }, _) => {
            out.extend([name, "("]);
            members(shape, data)
                .for_each(|(member, value)| element(out, Some(&member.name_in_messages()), member.shape, value));
            if *name == "PutEventsRequestEntry" {
                // AWS prints two members that its published model lacks.
                out.push_str(", kmsKeyIdentifier=null, internalMetadata=null");
            }
            out.push(')');
        }
        (_, scalar) => _ = write!(out, "{scalar}"),
    }
}

const REDACTED: &str = "***";

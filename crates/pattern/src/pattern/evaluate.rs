//! Deciding up to 64 alternatives of a pattern in one walk of an event.
//!
//! Fields under one array must match within one element. A field that must be absent has to be absent from that
//! element, or from every element when no other field picks one. Recursion follows the pattern, never the event.

use std::borrow::Cow;

use compact_str::CompactString;
use smallvec::SmallVec;

use super::operator::{Operator, Scalar};
use super::{Condition, Member, Relative, relative};
use crate::document::{Kind, Value};

/// The fields that 64 alternatives mention. Every `u64` in this module has a bit for each alternative.
#[derive(Debug)]
pub(super) struct Tree {
    alternatives: u64,
    fields: Vec<Field>,
}

/// Names and operators lie inline: among thousands of rules, each pointer followed is a cache miss.
#[derive(Debug, Default)]
struct Field {
    name: CompactString,
    /// Each with the alternatives whose condition on this field lists it.
    operators: SmallVec<[(Operator, u64); 1]>,
    /// The alternatives that have a condition on this field.
    constrained: u64,
    /// The alternatives that fail if this field has no scalar value.
    need_value: u64,
    /// The alternatives that fail if this field holds no object.
    need_object: u64,
    fields: Vec<Field>,
}

#[derive(Clone, Copy)]
struct Verdict {
    holds: u64,
    /// The alternatives for which a value was accepted, as opposed to only absences.
    witnessed: u64,
}

impl Verdict {
    fn unwitnessed(failed: u64) -> Self {
        Self { holds: !failed, witnessed: 0 }
    }

    fn and(self, other: Self) -> Self {
        let holds = self.holds & other.holds;
        Self { holds, witnessed: (self.witnessed | other.witnessed) & holds }
    }

    /// Adds one more value of a field: one witness is enough, but an absence must hold for all.
    fn merge_into(self, so_far: &mut Option<Self>) {
        let other = so_far.unwrap_or(self);
        let witnessed = self.witnessed | other.witnessed;
        *so_far = Some(Self { holds: witnessed | (self.holds & other.holds), witnessed });
    }
}

impl Tree {
    pub(super) fn new(conditions: &[Condition], word: usize) -> Self {
        let (mut root, mut all) = (Field::default(), 0);
        for condition in conditions.iter().filter(|it| it.alternatives[word] != 0) {
            let alternatives = condition.alternatives[word];
            let needed = if condition.accepts_absence { 0 } else { alternatives };
            let field = condition.field.split('.').fold(&mut root, |parent, name| {
                parent.need_object |= needed;
                parent.child(name)
            });
            field.operators.extend(condition.operators.iter().map(|operator| (operator.clone(), alternatives)));
            field.constrained |= alternatives;
            field.need_value |= needed;
            all |= alternatives;
        }
        Self { alternatives: all, fields: root.fields }
    }

    pub(super) fn matches(&self, event: Value<'_>) -> bool {
        self.object(&self.fields, event.members()).holds != 0
    }

    fn object<'a>(&self, fields: &[Field], members: impl Iterator<Item = Member<'a>> + Clone) -> Verdict {
        let mut verdict = Verdict::unwitnessed(!self.alternatives);
        for field in fields {
            verdict = verdict.and(self.field(field, members.clone()));
            if verdict.holds == 0 {
                break;
            }
        }
        verdict
    }

    fn field<'a>(&self, field: &Field, members: impl Iterator<Item = Member<'a>>) -> Verdict {
        let (mut scalars, mut objects) = (None, None);
        // `"a": {"b": 1}` and `"a.c": 2` describe one object. Usually there is only the first, and nothing is copied.
        let (mut whole, mut pieces) = (None, Vec::new());
        for (name, value) in members {
            match relative(&name, &field.name) {
                None => {}
                Some(Relative::Below(start)) => pieces.push((tail(name, start), value)),
                Some(Relative::Same) if value.kind() == Kind::Object => {
                    pieces.extend(whole.replace(value).into_iter().flat_map(Value::members));
                }
                Some(Relative::Same) => {
                    for item in value.flatten() {
                        if item.kind() == Kind::Object {
                            self.object(&field.fields, item.members()).merge_into(&mut objects);
                        } else {
                            self.scalar(field, item).merge_into(&mut scalars);
                        }
                    }
                }
            }
        }
        if !pieces.is_empty() {
            pieces.extend(whole.into_iter().flat_map(Value::members));
            self.pieces(&field.fields, &pieces).merge_into(&mut objects);
        } else if let Some(whole) = whole {
            self.object(&field.fields, whole.members()).merge_into(&mut objects);
        }
        let scalars = scalars.unwrap_or(Verdict::unwitnessed(field.need_value));
        scalars.and(objects.unwrap_or(Verdict::unwitnessed(field.need_object)))
    }

    fn pieces(&self, fields: &[Field], pieces: &[Member<'_>]) -> Verdict {
        self.object(fields, pieces.iter().map(|(name, value)| (Cow::Borrowed(&**name), *value)))
    }

    fn scalar(&self, field: &Field, value: Value<'_>) -> Verdict {
        let scalar = Scalar::of(value);
        let witnessed = field.operators.iter().fold(0, |met, (operator, alternatives)| {
            if alternatives & !met != 0 && operator.accepts(&scalar) { met | alternatives } else { met }
        });
        Verdict { holds: witnessed | !field.constrained, witnessed }
    }
}

impl Field {
    fn child(&mut self, name: &str) -> &mut Self {
        let position = self.fields.iter().position(|field| *field.name == *name).unwrap_or_else(|| {
            self.fields.reserve_exact(1);
            self.fields.push(Self { name: name.into(), ..Self::default() });
            self.fields.len() - 1
        });
        &mut self.fields[position]
    }
}

fn tail(name: Cow<'_, str>, start: usize) -> Cow<'_, str> {
    match name {
        Cow::Borrowed(name) => Cow::Borrowed(&name[start..]),
        Cow::Owned(mut name) => Cow::Owned(name.split_off(start)),
    }
}

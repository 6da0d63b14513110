//! Event patterns.
//!
//! A pattern is a list of conditions, each on one field. `$or` makes several alternatives, each a subset of the
//! conditions; the pattern matches when all the conditions of one alternative hold. Alternatives are bits, so one walk
//! of the event decides 64 of them, and matching takes time in proportion to the event times the pattern at worst.

mod error;
mod evaluate;
mod explain;
mod operand;
pub(crate) mod operator;
mod parse;

use std::borrow::Cow;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::document::Value;
use evaluate::Tree;
use operator::Operator;

pub use error::PatternError;
pub use explain::Mismatch;

/// The longest pattern that AWS's API takes.
pub const MAX_PATTERN_CHARS: usize = 4096;

/// A compiled event pattern. Clones share their memory.
#[derive(Clone, Debug)]
pub struct Pattern(Arc<Compiled>);

#[derive(Debug)]
struct Compiled {
    conditions: Vec<Condition>,
    alternatives: usize,
    /// One for every 64 alternatives.
    trees: SmallVec<[Tree; 1]>,
}

/// What one field must be.
#[derive(Debug)]
pub(crate) struct Condition {
    /// The names from the root to the field, joined by dots.
    pub(crate) field: String,
    /// One of these must accept one of the field's values.
    pub(crate) operators: Vec<Operator>,
    /// The list holds `{"exists": false}`.
    pub(crate) accepts_absence: bool,
    /// The list as the pattern gave it.
    json: String,
    /// A bit for each alternative that asks for this condition.
    alternatives: Vec<u64>,
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self, PatternError> {
        let (conditions, alternatives) = parse::parse(text)?;
        let trees = (0..alternatives.div_ceil(64)).map(|word| Tree::new(&conditions, word)).collect();
        Ok(Self(Arc::new(Compiled { conditions, alternatives, trees })))
    }

    pub fn matches(&self, event: Value<'_>) -> bool {
        self.0.trees.iter().any(|tree| tree.matches(event))
    }

    /// Whether the outcome can depend on the event's top-level member `name`.
    pub fn reads(&self, name: &str) -> bool {
        self.conditions().iter().any(|condition| relative(&condition.field, name).is_some())
    }

    pub(crate) fn conditions(&self) -> &[Condition] {
        &self.0.conditions
    }

    /// Each alternative, as positions in [`Pattern::conditions`].
    pub(crate) fn alternatives(&self) -> impl ExactSizeIterator<Item = Vec<usize>> {
        let conditions = self.conditions();
        (0..self.0.alternatives).map(move |bit| {
            (0..conditions.len()).filter(|id| conditions[*id].alternatives[bit / 64] >> (bit % 64) & 1 == 1).collect()
        })
    }
}

impl Condition {
    /// Equal for two conditions only if they ask the same of the same field.
    pub(crate) fn label(&self) -> String {
        format!("{}{}", self.json, self.field)
    }
}

/// Where a dotted name lies in relation to one that it starts with.
enum Relative {
    Same,
    /// Further down; the remaining names start at this byte.
    Below(usize),
}

#[inline]
fn relative(dotted: &str, ancestor: &str) -> Option<Relative> {
    let relative = match dotted.as_bytes().get(ancestor.len()) {
        None if dotted.len() == ancestor.len() => Relative::Same,
        Some(b'.') => Relative::Below(ancestor.len() + 1),
        _ => return None,
    };
    dotted.starts_with(ancestor).then_some(relative)
}

/// An object's member, or what is left of one whose name has dots.
type Member<'a> = (Cow<'a, str>, Value<'a>);

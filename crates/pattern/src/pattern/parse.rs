//! Reading a pattern's fields and `$or` groups into conditions and alternatives.

use std::collections::HashMap;

use super::error::{PatternError, Source};
use super::{Condition, MAX_PATTERN_CHARS};
use crate::document::{Document, Kind, Value};

/// AWS's limit on the product of the lengths of all `$or` arrays, which also bounds the alternatives.
const MAX_COMBINATIONS: usize = 1000;
/// Our limit on how deep a field may lie, counting nested objects and dots alike. It bounds all recursion.
const MAX_FIELD_DEPTH: usize = 256;

/// Positions in the list of conditions, in the order written.
type Alternative = Vec<usize>;

/// The conditions, and the number of alternatives.
pub(super) fn parse(text: &str) -> Result<(Vec<Condition>, usize), PatternError> {
    if text.chars().nth(MAX_PATTERN_CHARS).is_some() {
        return Err(PatternError::new(format!("Filter is longer than {MAX_PATTERN_CHARS} characters")));
    }
    let source = Source(text);
    let document = Document::parse(text).map_err(|error| source.malformed(error))?;
    if document.root().kind() != Kind::Object {
        return Err(source.at(document.root(), "Filter is not an object"));
    }
    let mut parser = Parser { source, conditions: Vec::new(), combinations: 1 };
    let mut alternatives = vec![Vec::new()];
    parser.object(document.root(), "", &mut alternatives)?;
    Ok((mark(parser.conditions, &alternatives), alternatives.len()))
}

/// Records in each condition the alternatives that ask for it. Of two conditions on one field, the last wins.
fn mark(mut conditions: Vec<Condition>, alternatives: &[Alternative]) -> Vec<Condition> {
    let words = alternatives.len().div_ceil(64);
    conditions.iter_mut().for_each(|condition| condition.alternatives = vec![0; words]);
    for (bit, alternative) in alternatives.iter().enumerate() {
        alternative.iter().for_each(|id| conditions[*id].alternatives[bit / 64] |= 1 << (bit % 64));
    }
    let mut taken = HashMap::new();
    for Condition { field, alternatives, .. } in conditions.iter_mut().rev() {
        for (own, taken) in alternatives.iter_mut().zip(taken.entry(&*field).or_insert_with(|| vec![0u64; words])) {
            *own &= !*taken;
            *taken |= *own;
        }
    }
    conditions
}

struct Parser<'a> {
    source: Source<'a>,
    conditions: Vec<Condition>,
    combinations: usize,
}

impl Parser<'_> {
    /// Adds the object's conditions to every alternative. `parent` is empty or ends with a dot.
    fn object(&mut self, object: Value<'_>, parent: &str, into: &mut Vec<Alternative>) -> Result<(), PatternError> {
        let members: Vec<_> = object.members().collect();
        if members.is_empty() {
            return Err(self.source.after(object, "Empty objects are not allowed"));
        }
        for (position, (name, value)) in members.iter().enumerate() {
            // A member that a later one replaces must still be valid, but adds to no alternative.
            let is_replaced = members[position + 1..].iter().any(|(later, _)| later == name);
            let into = if is_replaced { &mut Vec::new() } else { &mut *into };
            let field = format!("{parent}{name}");
            if field.matches('.').count() >= MAX_FIELD_DEPTH {
                return Err(self.source.at(*value, format!("Fields may nest at most {MAX_FIELD_DEPTH} levels")));
            }
            match value.kind() {
                Kind::Array if name == "$or" => self.any_of(*value, parent, into)?,
                Kind::Array => {
                    into.iter_mut().for_each(|alternative| alternative.push(self.conditions.len()));
                    self.conditions.push(self.source.condition(field, *value)?);
                }
                Kind::Object => self.object(*value, &(field + "."), into)?,
                _ => return Err(self.source.at(*value, format!("\"{name}\" must be an object or an array"))),
            }
        }
        Ok(())
    }

    fn any_of(&mut self, branches: Value<'_>, parent: &str, into: &mut Vec<Alternative>) -> Result<(), PatternError> {
        if let Some(other) = branches.elements().find(|branch| branch.kind() != Kind::Object) {
            return Err(self.source.at(other, "Only JSON object is allowed in array of $or relationship."));
        }
        let count = branches.elements().count();
        if count < 2 {
            return Err(self.source.after(branches, "There must have at least 2 Objects in $or relationship."));
        }
        self.combinations *= count;
        if self.combinations > MAX_COMBINATIONS {
            return Err(PatternError::new(format!("The $or arrays make more than {MAX_COMBINATIONS} combinations")));
        }
        let before = std::mem::take(into);
        for branch in branches.elements() {
            let mut extended = before.clone();
            self.object(branch, parent, &mut extended)?;
            into.append(&mut extended);
        }
        Ok(())
    }
}

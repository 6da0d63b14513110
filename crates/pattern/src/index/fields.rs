//! The fields that the index looks at, and one walk of an event that gathers their values and skips all else.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::RandomState;

use crate::document::{Kind, Value};

/// A hash of the names from the root to a field.
pub(super) type FieldId = u64;
const ROOT: FieldId = 0;

#[derive(Clone, Debug, Default)]
pub(super) struct Fields {
    /// How many edges look at each field or below it.
    uses: HashMap<FieldId, usize>,
    hasher: RandomState,
}

impl Fields {
    pub(super) fn id(&self, field: &str) -> FieldId {
        field.split('.').fold(ROOT, |parent, name| self.child(parent, name.as_bytes()))
    }

    pub(super) fn add(&mut self, field: &str) -> FieldId {
        self.count(field, 1)
    }

    pub(super) fn remove(&mut self, field: &str) -> FieldId {
        self.count(field, -1)
    }

    /// The event's scalars at the fields in use, sorted by field.
    pub(super) fn values<'a>(&self, event: Value<'a>) -> Vec<(FieldId, Value<'a>)> {
        /// Room for the values of a typical event.
        const VALUES: usize = 16;

        let mut values = Vec::with_capacity(VALUES);
        self.gather(ROOT, event, &mut values);
        values.sort_unstable_by_key(|(field, _)| *field);
        values
    }

    /// Recurses no deeper than the deepest field in use.
    fn gather<'a>(&self, parent: FieldId, object: Value<'a>, values: &mut Vec<(FieldId, Value<'a>)>) {
        let step = |parent, name: &[u8]| Some(self.child(parent, name)).filter(|field| self.uses.contains_key(field));
        for (name, value) in object.members() {
            let Some(field) = name.as_bytes().split(|byte| *byte == b'.').try_fold(parent, step) else { continue };
            for item in value.flatten() {
                if item.kind() == Kind::Object { self.gather(field, item, values) } else { values.push((field, item)) }
            }
        }
    }

    fn count(&mut self, field: &str, change: isize) -> FieldId {
        field.split('.').fold(ROOT, |parent, name| {
            let id = self.child(parent, name.as_bytes());
            let uses = self.uses.entry(id).or_default();
            *uses = uses.strict_add_signed(change);
            if *uses == 0 {
                self.uses.remove(&id);
            }
            id
        })
    }

    fn child(&self, parent: FieldId, name: &[u8]) -> FieldId {
        self.hasher.hash_one((parent, name))
    }

    #[cfg(test)]
    pub(super) fn is_empty(&self) -> bool {
        self.uses.is_empty()
    }
}

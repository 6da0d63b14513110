//! The changes of a run of commits that the index does not hold yet.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::place::{IndexKey, Place, Position, SegmentId};
use super::sizes::{CHECKPOINT_SEGMENTS, Sizes};

#[derive(Clone)]
pub struct Layer {
    /// `None` is a deletion.
    pub changes: BTreeMap<IndexKey, Option<Place>>,
    /// The length of each segment that the commits went to.
    pub lengths: BTreeMap<SegmentId, u64>,
    pub end: Position,
    log_bytes: u64,
}

impl Layer {
    pub fn after(end: Position) -> Self {
        Self { changes: BTreeMap::new(), lengths: BTreeMap::new(), end, log_bytes: 0 }
    }

    pub fn add(&mut self, changes: impl IntoIterator<Item = (IndexKey, Option<Place>)>, end: Position) {
        self.changes.extend(changes);
        self.log_bytes += end.offset - if end.segment == self.end.segment { self.end.offset } else { 0 };
        self.lengths.insert(end.segment, end.offset);
        self.end = end;
    }

    /// How many times over it has reached the size at which a checkpoint is due.
    pub fn fullness(&self, sizes: &Sizes) -> u64 {
        (self.log_bytes / sizes.segments(CHECKPOINT_SEGMENTS)).max((self.changes.len() / sizes.checkpoint_keys) as u64)
    }

    pub fn from<'a>(&'a self, key: &[u8]) -> impl Iterator<Item = (&'a IndexKey, &'a Option<Place>)> + use<'a> {
        self.changes.range::<[u8], _>((Bound::Included(key), Bound::Unbounded))
    }
}

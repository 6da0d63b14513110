//! Deletes key ranges a page at a time, so that a purge of any size is one small commit.

use std::collections::VecDeque;
use std::ops::Range;

use crate::batch::{Batch, For, Key, Read, Records};
use crate::record::Kind;

/// Keys deleted by one commit.
const PAGE_KEYS: usize = 1024;

#[derive(Default)]
pub(crate) struct Garbage {
    ranges: VecDeque<(u64, Range<Key>)>,
    loading: bool,
}

impl Garbage {
    /// Nothing may be written to `range` afterwards.
    pub fn add(&mut self, range: Range<Key>, batch: &mut Batch) {
        if !range.is_empty() {
            let number = self.ranges.back().map_or(0, |(last, _)| last + 1);
            batch.put(Kind::Garbage.key(number), &range);
            self.resume(number, range);
        }
    }

    pub fn resume(&mut self, number: u64, range: Range<Key>) {
        self.ranges.push_back((number, range));
    }

    pub fn flush(&mut self, batch: &mut Batch) {
        if let Some((_, range)) = self.ranges.front().filter(|_| !self.loading) {
            batch.load(For::Garbage, vec![Read::Keys { range: range.clone(), max_records: PAGE_KEYS }]);
            self.loading = true;
        }
    }

    pub fn loaded(&mut self, records: Records, batch: &mut Batch) {
        self.loading = false;
        let (number, range) = self.ranges.front_mut().expect("a load was asked for");
        if let Some((last, _)) = records.last().filter(|_| records.len() == PAGE_KEYS) {
            range.start.clone_from(last);
            batch.put(Kind::Garbage.key(*number), range);
        } else {
            batch.delete(Kind::Garbage.key(*number));
            self.ranges.pop_front();
        }
        records.into_iter().for_each(|(key, _)| batch.delete(key));
    }
}

//! What a reader sees: the latest commits, over those that are being checkpointed, over the index.
//!
//! A reader copies what it needs of the latest commits under the lock, and reads the disk without it.

use std::sync::Arc;

use super::fault::Fault;
use super::index::{Entry, Finder, Scan};
use super::layer::Layer;
use super::log::Change;
use super::place::{IndexKey, Place};
use super::segments::Segments;

/// One version of the index. While a reader holds it, no segment that the reader can have seen is given up.
pub struct Version {
    pub root: Option<Place>,
}

/// All but the latest commits. It never changes, and is cheap to copy.
#[derive(Clone)]
pub struct Base {
    pub frozen: Option<Arc<Layer>>,
    pub version: Arc<Version>,
}

/// A scan takes records up to and including the one that reaches either limit.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub from: &'a [u8],
    pub until: Option<&'a [u8]>,
    pub records: usize,
    pub bytes: usize,
}

impl Span<'_> {
    fn admits(&self, key: &[u8]) -> bool {
        self.records > 0 && self.until.is_none_or(|until| key < until)
    }

    fn count(&mut self, place: Place) {
        self.bytes = self.bytes.saturating_sub(place.length as usize);
        self.records = if self.bytes == 0 { 0 } else { self.records - 1 };
    }

    /// As many of the layer's changes as a scan can reach.
    pub fn of(mut self, layer: &Layer) -> Vec<Change> {
        let mut changes = Vec::new();
        for (key, change) in layer.from(self.from) {
            if !self.admits(key) {
                break;
            }
            change.iter().for_each(|place| self.count(*place));
            changes.push((key.clone(), *change));
        }
        changes
    }
}

impl Base {
    /// Finds each key for which `latest` has no change.
    pub fn find(
        &self,
        segments: &Segments,
        keys: &[IndexKey],
        latest: Vec<Option<Option<Place>>>,
    ) -> Result<Vec<Option<Place>>, Fault> {
        let mut finder = Finder::new(segments, self.version.root);
        let find = |(key, latest): (&IndexKey, Option<_>)| {
            let change = latest.or_else(|| self.frozen.as_ref()?.changes.get(key).copied());
            change.map_or_else(|| finder.find(key), Ok)
        };
        keys.iter().zip(latest).map(find).collect()
    }

    pub fn scan(&self, segments: &Segments, latest: &[Change], mut span: Span) -> Result<Vec<Entry>, Fault> {
        let mut latest = latest.iter().peekable();
        let from = span.from;
        let mut frozen = self.frozen.iter().flat_map(|layer| layer.from(from)).peekable();
        let mut index = Scan::new(segments, self.version.root, from);
        let mut indexed = index.next()?;
        let mut found = Vec::new();
        loop {
            let heads = [latest.peek().map(|c| &c.0), frozen.peek().map(|c| c.0), indexed.as_ref().map(|e| &e.0)];
            let Some(key) = heads.into_iter().flatten().min().filter(|key| span.admits(key)).cloned() else {
                return Ok(found);
            };
            let mut place = indexed.take_if(|(same, _)| *same == key).map(|(_, place)| place);
            if place.is_some() {
                indexed = index.next()?;
            }
            place = frozen.next_if(|(same, _)| **same == key).map_or(place, |(_, change)| *change);
            place = latest.next_if(|(same, _)| *same == key).map_or(place, |(_, change)| *change);
            if let Some(place) = place {
                span.count(place);
                found.push((key, place));
            }
        }
    }
}

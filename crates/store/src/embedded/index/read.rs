//! Looks up keys and ranges in one version of the index.

use super::page::{Entry, Page};
use crate::embedded::fault::Fault;
use crate::embedded::place::Place;
use crate::embedded::segments::Segments;

/// Keeps the pages on the way to the last key, since the next is usually near it.
pub struct Finder<'a> {
    segments: &'a Segments,
    root: Option<Place>,
    path: Vec<(Place, Page)>,
}

impl<'a> Finder<'a> {
    pub fn new(segments: &'a Segments, root: Option<Place>) -> Self {
        Self { segments, root, path: Vec::new() }
    }

    pub fn find(&mut self, key: &[u8]) -> Result<Option<Place>, Fault> {
        let Some(mut place) = self.root else { return Ok(None) };
        let mut depth = 0;
        loop {
            if self.path.get(depth).is_none_or(|(known, _)| *known != place) {
                self.path.truncate(depth);
                self.path.push((place, Page::read(self.segments, place)?));
            }
            let page = &self.path[depth].1;
            let (found, below) = &page.entries[page.position_for(key)];
            if page.height == 0 {
                return Ok((**found == *key).then_some(*below));
            }
            (place, depth) = (*below, depth + 1);
        }
    }
}

/// The entries from a key on, in order. Pages are read as they are reached.
pub struct Scan<'a> {
    segments: &'a Segments,
    from: &'a [u8],
    unread: Option<Place>,
    /// What is left of each page on the way down, with its height.
    path: Vec<(u8, std::vec::IntoIter<Entry>)>,
}

impl<'a> Scan<'a> {
    pub fn new(segments: &'a Segments, root: Option<Place>, from: &'a [u8]) -> Self {
        Self { segments, from, unread: root, path: Vec::new() }
    }

    pub fn next(&mut self) -> Result<Option<Entry>, Fault> {
        loop {
            if let Some(place) = self.unread.take() {
                let mut page = Page::read(self.segments, place)?;
                page.entries.drain(..page.position_for(self.from));
                self.path.push((page.height, page.entries.into_iter()));
            }
            let Some((height, entries)) = self.path.last_mut() else { return Ok(None) };
            match entries.next() {
                None => _ = self.path.pop(),
                Some((_, child)) if *height > 0 => self.unread = Some(child),
                Some(entry) if *entry.0 >= *self.from => return Ok(Some(entry)),
                Some(_) => {}
            }
        }
    }
}

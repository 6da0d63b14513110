//! Reads all spaces as they were at one instant. The segments of that instant stay on disk until it is dropped.

use std::sync::Arc;

use super::database::Database;
use super::index::Entry;
use super::layer::Layer;
use super::place::{IndexKey, split_key};
use super::view::{Base, Span};
use crate::{Record, StoreError};

/// Keys looked up at a time.
const PAGE_RECORDS: usize = 1024;

pub struct EmbeddedSnapshot {
    database: Arc<Database>,
    latest: Layer,
    base: Base,
    page: std::vec::IntoIter<Entry>,
    /// Where the next page begins, unless there is none.
    from: Option<IndexKey>,
}

impl EmbeddedSnapshot {
    pub fn take(database: Arc<Database>) -> Self {
        let state = database.state.lock();
        let (latest, base) = (state.latest.clone(), state.base.clone());
        drop(state);
        Self { database, latest, base, page: Vec::new().into_iter(), from: Some(IndexKey::new()) }
    }
}

impl Iterator for EmbeddedSnapshot {
    type Item = Result<Record, StoreError>;

    fn next(&mut self) -> Option<Self::Item> {
        let Database { segments, place, .. } = &*self.database;
        if self.page.len() == 0 {
            let span = Span { from: &self.from.take()?, until: None, records: PAGE_RECORDS, bytes: usize::MAX };
            let page = match self.base.scan(segments, &span.of(&self.latest), span) {
                Ok(page) => page,
                Err(fault) => return Some(Err(fault.at(place))),
            };
            self.from = page.last().map(|(last, _)| last.iter().copied().chain([0]).collect());
            self.page = page.into_iter();
        }
        let (key, value) = self.page.next()?;
        let (space, key) = split_key(&key);
        let value = self.database.value(value).map_err(|fault| fault.at(place));
        Some(value.map(|value| Record { space, key: key.to_vec(), value }))
    }
}

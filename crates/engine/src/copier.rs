//! Fills a store with records that come from elsewhere.

use std::collections::BTreeMap;
use std::sync::Arc;

use store::{CommitError, Record, Space, Store, Write};

/// Records are copied in commits of about this size.
const COMMIT_BYTES: usize = 2 << 20;

pub(crate) struct Copier<'a> {
    store: &'a dyn Store,
    /// Has every space that was met.
    pending: BTreeMap<u16, Vec<Write>>,
    bytes: usize,
    /// The space that was written last. Records mostly come by space, and each that is held may take a connection.
    held: Option<(u16, Arc<dyn Space>)>,
}

impl<'a> Copier<'a> {
    pub fn new(store: &'a dyn Store) -> Self {
        Self { store, pending: BTreeMap::new(), bytes: 0, held: None }
    }

    pub fn add(&mut self, Record { space, key, value }: Record) -> Result<(), CommitError> {
        self.bytes += key.len() + value.len();
        self.pending.entry(space).or_default().push((key, Some(value)));
        if self.bytes >= COMMIT_BYTES { self.commit() } else { Ok(()) }
    }

    /// Returns the spaces that have records.
    pub fn finish(mut self) -> Result<impl Iterator<Item = u16> + use<>, CommitError> {
        self.commit().map(|()| self.pending.into_keys())
    }

    fn commit(&mut self) -> Result<(), CommitError> {
        self.bytes = 0;
        for (space, writes) in self.pending.iter_mut().filter(|(_, writes)| !writes.is_empty()) {
            let held = match self.held.take().filter(|(held, _)| held == space) {
                Some(held) => held,
                None => (*space, self.store.acquire(*space).map_err(CommitError::Unknown)?),
            };
            self.held.insert(held).1.commit(std::mem::take(writes))?;
        }
        Ok(())
    }
}

//! The back end in a local folder, on fjall. All spaces share one tree, so memory does not grow with their number.

mod folder;
mod runway;
mod tree;
mod upkeep;
mod watchdog;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use self::folder::Folder;
use self::tree::{Owner, Tree};
use self::upkeep::{Ticker, Upkeep};
use self::watchdog::Watchdog;
use crate::{CommitError, Key, Space, Store, StoreError, Write, take_bytes};

#[derive(Clone)]
pub struct EmbeddedStore {
    tree: Arc<Tree>,
    /// Dropping the last handle joins these threads, and so frees the folder before it returns.
    _threads: Arc<[Ticker; 2]>,
}

impl EmbeddedStore {
    pub fn open(path: &Path, format_version: u32) -> Result<Self, StoreError> {
        let tree = Arc::new(Tree::open(Folder::claim(path, format_version)?)?);
        let mut upkeep = Upkeep::new(tree.clone());
        let mut watchdog = Watchdog::default();
        let watched = tree.clone();
        let threads = [
            Ticker::start("store-upkeep", move || upkeep.tick()),
            Ticker::start("store-watchdog", move || watchdog.tick(watched.running_commit())),
        ];
        Ok(Self { tree, _threads: Arc::new(threads) })
    }
}

impl Store for EmbeddedStore {
    fn acquire(&self, space: u16) -> Result<Arc<dyn Space>, StoreError> {
        Ok(Arc::new(EmbeddedSpace { store: self.clone(), owner: self.tree.acquire(space) }))
    }

    fn disk_bytes(&self) -> Option<u64> {
        self.tree.disk_bytes()
    }
}

struct EmbeddedSpace {
    store: EmbeddedStore,
    owner: Owner,
}

impl Space for EmbeddedSpace {
    fn commit(&self, writes: Vec<Write>) -> Result<(), CommitError> {
        self.store.tree.commit(self.owner, writes)
    }

    fn get(&self, keys: &[Key]) -> Result<Vec<Option<Bytes>>, StoreError> {
        keys.iter().map(|key| self.store.tree.get(self.owner.space, key)).collect()
    }

    fn scan(&self, range: Range<&[u8]>, max_records: usize, max_bytes: usize) -> Result<Vec<(Key, Bytes)>, StoreError> {
        take_bytes(self.store.tree.records(self.owner.space, range).take(max_records), max_bytes)
    }

    fn scan_keys(&self, range: Range<&[u8]>, max_records: usize) -> Result<Vec<Key>, StoreError> {
        self.store.tree.keys(self.owner.space, range).take(max_records).collect()
    }
}

//! The back end in a local folder: a log of commits, and an index that points into it. `docs/storage.md` has the layout.
//!
//! A commit is one frame at the end of the [`log`]. Its values stay where they were written, and its keys go to a
//! [`layer`] in memory. [`upkeep`] folds that layer into the [`index`] now and then, so a key that is put and deleted in
//! between costs nothing more. All spaces share the log and the index, so memory does not grow with their number.

mod checkpoint;
mod database;
mod disk;
mod draft;
mod fault;
mod folder;
mod frame;
mod index;
mod inspect;
mod layer;
pub mod layout;
mod log;
mod mark;
mod place;
mod recovery;
mod room;
mod segments;
mod sizes;
mod snapshot;
mod survey;
#[cfg(test)]
mod tests;
mod ticker;
mod upkeep;
mod view;
mod watchdog;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use self::database::{Database, Owner};
use self::disk::Disk;
use self::fault::Fault;
use self::folder::Folder;
pub use self::inspect::Finding;
use self::place::split_key;
use self::sizes::Sizes;
use self::snapshot::EmbeddedSnapshot;
use self::ticker::Ticker;
use self::upkeep::Upkeep;
use self::watchdog::Watchdog;
use crate::{CommitError, Key, Snapshot, Space, Store, StoreError, Write};

#[derive(Clone)]
pub struct EmbeddedStore {
    database: Arc<Database>,
    /// Dropping the last handle joins these threads, and so frees the folder before it returns.
    _threads: Arc<[Ticker]>,
}

impl EmbeddedStore {
    pub fn open(path: &Path, format_version: u32) -> Result<Self, StoreError> {
        with_folder(path, Folder::claim, |disk, place, sizes| {
            let (database, upkeep) = recovery::recover(disk, place, sizes, format_version)?;
            Self::start(database, upkeep)
        })
    }

    fn start(database: Arc<Database>, mut upkeep: Upkeep) -> Result<Self, Fault> {
        let upkeep = Ticker::start("store-upkeep", move || upkeep.tick())?;
        database.upkeep_thread.get_or_init(|| upkeep.thread.clone());
        let (mut watchdog, watched) = (Watchdog::default(), database.clone());
        let watchdog = Ticker::start("store-watchdog", move || {
            watchdog.tick(watched.running_commit());
            false
        })?;
        Ok(Self { database, _threads: Arc::new([upkeep, watchdog]) })
    }
}

/// Reads all of the store in a folder that no server is using, and changes nothing.
pub fn inspect(path: &Path, format_version: u32, report: &mut dyn FnMut(Finding)) -> Result<(), StoreError> {
    let read = |disk, _: &str, sizes| inspect::inspect(disk, &sizes, format_version, report);
    let has_store = path.is_dir() && with_folder(path, Folder::claim_for_reading, read)?;
    has_store.then_some(()).ok_or_else(|| folder::unusable(path, "it holds no store"))
}

fn with_folder<T>(
    path: &Path,
    claim: fn(&Path) -> Result<Folder, StoreError>,
    work: impl FnOnce(Arc<dyn Disk>, &str, Sizes) -> Result<T, Fault>,
) -> Result<T, StoreError> {
    let (folder, place) = (claim(path)?, path.display().to_string());
    let sizes = folder.volume().map(|volume| Sizes::for_volume(volume.capacity_bytes)).map_err(Fault::Io);
    sizes.and_then(|sizes| work(Arc::new(folder), &place, sizes)).map_err(|fault| fault.at(&place))
}

impl Store for EmbeddedStore {
    fn acquire(&self, space: u16) -> Result<Arc<dyn Space>, StoreError> {
        Ok(Arc::new(EmbeddedSpace { store: self.clone(), owner: self.database.acquire(space)? }))
    }

    fn snapshot(&self) -> Result<Snapshot, StoreError> {
        Ok(Box::new(EmbeddedSnapshot::take(self.database.clone())))
    }

    fn is_nearly_full(&self) -> bool {
        self.database.room.is_nearly_full()
    }

    fn disk_bytes(&self) -> Option<u64> {
        Some(self.database.segments.disk.list().ok()?.iter().map(|(_, length)| length).sum())
    }
}

struct EmbeddedSpace {
    store: EmbeddedStore,
    owner: Owner,
}

impl EmbeddedSpace {
    fn read<T>(&self, read: impl FnOnce(&Database, u16) -> Result<T, Fault>) -> Result<T, StoreError> {
        read(&self.store.database, self.owner.space).map_err(|fault| fault.at(&self.store.database.place))
    }
}

impl Space for EmbeddedSpace {
    fn commit(&self, writes: Vec<Write>) -> Result<(), CommitError> {
        self.store.database.commit(self.owner, &writes)
    }

    fn get(&self, keys: &[Key]) -> Result<Vec<Option<Bytes>>, StoreError> {
        self.read(|database, space| database.get(space, keys))
    }

    fn scan(&self, range: Range<&[u8]>, max_records: usize, max_bytes: usize) -> Result<Vec<(Key, Bytes)>, StoreError> {
        self.read(|database, space| {
            database.scan(space, range, (max_records, max_bytes), |(key, place)| {
                Ok((split_key(&key).1.to_vec(), database.value(place)?))
            })
        })
    }

    fn scan_keys(&self, range: Range<&[u8]>, max_records: usize) -> Result<Vec<Key>, StoreError> {
        self.read(|database, space| {
            database.scan(space, range, (max_records, usize::MAX), |(key, _)| Ok(split_key(&key).1.to_vec()))
        })
    }
}

//! Ordered keys and values with atomic, durable commits. A store knows nothing of what they mean.
//!
//! Every call blocks, so callers use threads of their own.

mod embedded;
mod error;
mod location;
mod memory;
mod postgres;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

#[doc(hidden)]
pub use embedded::layout;
pub use embedded::{Finding, inspect};
pub use error::StoreError;
pub use location::Location;
pub use postgres::{Census, LEASE, Member, NodeId, Roster};

/// The longest key that every back end takes. PostgreSQL's index entries end near 2,700 bytes.
pub const KEY_BYTES_MAX: usize = 2048;

pub type Key = Vec<u8>;

/// A key with its new value, or `None` to delete it.
pub type Write = (Key, Option<Bytes>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub space: u16,
    pub key: Key,
    pub value: Bytes,
}

/// Records in the order of space and key. Stop at the first error.
pub type Snapshot = Box<dyn Iterator<Item = Result<Record, StoreError>> + Send>;

/// A set of independent key spaces.
pub trait Store: Send + Sync {
    /// Becomes the only writer of a space under a new epoch. Once this returns, no commit of an earlier owner can land.
    /// Fails with [`StoreError::InUse`] while another node on the roster owns it.
    fn acquire(&self, space: u16) -> Result<Arc<dyn Space>, StoreError>;

    /// For a store that several nodes can share.
    fn roster(&self) -> Option<Roster> {
        None
    }

    /// Every record of every space as it is now, while commits go on. The store keeps what they replace until the
    /// snapshot is dropped, so read it promptly.
    fn snapshot(&self) -> Result<Snapshot, StoreError>;

    /// While this holds, refuse new work: the room that is left is for commits that lead to deletions. It is cheap.
    fn is_nearly_full(&self) -> bool {
        false
    }

    /// What the store takes on this machine's disk, if that is where it is.
    fn disk_bytes(&self) -> Option<u64> {
        None
    }
}

/// One owner's access to a key space. Reads may run beside a commit, and see every commit that has returned.
/// Of a commit that is still running they may see any part, but only once it is durable.
pub trait Space: Send + Sync {
    /// Applies all of `writes` or none, and returns once they would survive a power cut. The keys are distinct, and the
    /// owner makes one commit at a time.
    fn commit(&self, writes: Vec<Write>) -> Result<(), CommitError>;

    /// The value of each key, in the order asked.
    fn get(&self, keys: &[Key]) -> Result<Vec<Option<Bytes>>, StoreError>;

    /// The first records in `range`, in key order, up to and including the one that reaches either limit.
    /// `max_bytes` counts values only.
    fn scan(&self, range: Range<&[u8]>, max_records: usize, max_bytes: usize) -> Result<Vec<(Key, Bytes)>, StoreError>;

    /// The first keys in `range`, without reading their values.
    fn scan_keys(&self, range: Range<&[u8]>, max_records: usize) -> Result<Vec<Key>, StoreError>;
}

#[derive(Debug, thiserror::Error)]
pub enum CommitError {
    /// Another owner holds the space and nothing was written. Stop serving it.
    #[error("another server has taken over this store")]
    Fenced,
    /// The writes may still land. Discard memory, acquire the space again and reload.
    #[error(transparent)]
    Unknown(StoreError),
    /// The disk can no longer be trusted. End the process.
    #[error(transparent)]
    Fatal(StoreError),
}

/// Opens the store, or creates it and records `format_version` in it. A store in a newer format is refused, and one in
/// an older format is marked with `format_version`, so that an older server cannot misread what this one writes.
///
/// No other server can open a folder until the store and all its spaces are dropped.
pub fn open(location: &Location, format_version: u32) -> Result<Arc<dyn Store>, StoreError> {
    Ok(match location {
        Location::Memory => Arc::new(memory::MemoryStore::default()),
        Location::Folder(folder) => Arc::new(embedded::EmbeddedStore::open(folder, format_version)?),
        Location::Postgres(url) => Arc::new(postgres::PostgresStore::open(url, format_version)?),
    })
}

fn check_format(place: &str, found: u32, supported: u32) -> Result<(), StoreError> {
    if found > supported {
        return Err(StoreError::NewerFormat { place: place.to_owned(), found, supported });
    }
    Ok(())
}

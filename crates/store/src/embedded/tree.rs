//! The fjall tree: its settings, its keys and the one path by which it is written.
//!
//! fjall drops the rest of a damaged journal without an error. So each commit also adds a key with its number and
//! deletes the one before: a whole history leaves exactly one such key, and it is not below the folder's mark.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use fjall::config::{CompressionPolicy, FilterPolicy, PartitioningPolicy};
use fjall::{
    AbstractTree, CompressionType, Database, Keyspace, KeyspaceCreateOptions, KvSeparationOptions, OwnedWriteBatch,
    PersistMode,
};
use parking_lot::Mutex;

use super::folder::Folder;
use super::runway::Runway;
use crate::{CommitError, Key, StoreError, Write};

/// A memtable is flushed at this size. fjall holds commits back at four unflushed ones and frees a flushed one late,
/// so about six may be in memory.
const MEMTABLE_BYTES: u64 = 16 << 20;
/// A backlog is read once and in order, so the cache only needs to hold index blocks.
const CACHE_BYTES: u64 = 8 << 20;
/// Leaves most of the usual limit of 1,024 descriptors to connections.
const OPEN_FILES_MAX: usize = 128;
/// Values from this size go to blob files, which compaction does not copy.
const BLOB_BYTES_MIN: u32 = 1024;
/// A blob file is rewritten once this share of it is deleted, which bounds it at twice its live data.
const BLOB_STALE_SHARE_MAX: f32 = 0.5;

/// What the journal takes beside keys and values, rounded up.
const JOURNAL_BYTES_PER_COMMIT: usize = 96;
const JOURNAL_BYTES_PER_RECORD: usize = 22;

const COMMIT_TAG: u8 = 0;
const RECORD_TAG: u8 = 1;
const RECORD_PREFIX_BYTES: usize = 3;

#[derive(Clone, Copy)]
pub struct Owner {
    pub space: u16,
    epoch: u64,
}

pub struct Tree {
    pub keyspace: Keyspace,
    database: Database,
    /// Held through each commit. Epochs need not be stored, because no owner outlives the folder's lock.
    epochs: Mutex<HashMap<u16, u64>>,
    runway: Mutex<Runway>,
    started_commit: AtomicU64,
    last_commit: AtomicU64,
    deletes: AtomicU64,
    /// Last, so that the lock is released after fjall has closed.
    pub folder: Folder,
}

impl Tree {
    pub fn open(folder: Folder) -> Result<Self, StoreError> {
        let mark = folder.read_mark()?;
        let (database, keyspace) = folder.open_records(open_fjall).map_err(|error| explain(&folder, error))?;
        let commits = stored_commits(&keyspace).map_err(|error| explain(&folder, error))?;
        let last = commits.last().copied().unwrap_or(0);
        match (mark, commits.as_slice()) {
            (Some(mark), _) if last < mark => {
                return Err(
                    folder.incomplete(&format!("{mark} commits were acknowledged, but its journal ends at {last}"))
                );
            }
            (Some(_), [before_gap, _, ..]) => {
                return Err(folder.incomplete(&format!("its journal lacks commits that followed number {before_gap}")));
            }
            (None, [_, ..]) => tracing::warn!("the store has no commit mark, so lost commits cannot be detected"),
            _ => {}
        }
        let tree = Self {
            keyspace,
            database,
            epochs: Mutex::default(),
            runway: Runway::new(folder.records()).into(),
            started_commit: last.into(),
            last_commit: last.into(),
            deletes: 0.into(),
            folder,
        };
        // Forgets any gaps that the operator accepted, and proves that the disk takes a commit.
        let mut batch = tree.batch(commits.len());
        commits.iter().rev().skip(1).for_each(|commit| batch.remove(&tree.keyspace, commit_key(*commit)));
        tree.apply(batch).map_err(|error| tree.explain(error))?;
        Ok(tree)
    }

    pub fn acquire(&self, space: u16) -> Owner {
        let mut epochs = self.epochs.lock();
        let epoch = epochs.entry(space).or_default();
        *epoch += 1;
        Owner { space, epoch: *epoch }
    }

    pub fn commit(&self, owner: Owner, writes: Vec<Write>) -> Result<(), CommitError> {
        let mut batch = self.batch(writes.len());
        let (mut deletes, mut bytes) = (0, JOURNAL_BYTES_PER_COMMIT);
        for (key, value) in writes {
            let key = record_key(owner.space, &key);
            bytes += JOURNAL_BYTES_PER_RECORD + key.len() + value.as_ref().map_or(0, Bytes::len);
            match value {
                Some(value) => batch.insert(&self.keyspace, key, value),
                None => {
                    batch.remove(&self.keyspace, key);
                    deletes += 1;
                }
            }
        }
        let epochs = self.epochs.lock();
        if epochs[&owner.space] != owner.epoch {
            return Err(CommitError::Fenced);
        }
        if batch.is_empty() {
            return Ok(());
        }
        // After a failed sync the system may have dropped the unwritten pages, so no later sync can be believed.
        self.apply(batch).map_err(|error| CommitError::Fatal(self.explain(error)))?;
        self.deletes.fetch_add(deletes, Relaxed);
        self.runway.lock().advance(bytes);
        Ok(())
    }

    fn batch(&self, writes: usize) -> OwnedWriteBatch {
        OwnedWriteBatch::with_capacity(self.database.clone(), writes + 2).durability(Some(PersistMode::SyncData))
    }

    /// The caller excludes other commits.
    fn apply(&self, mut batch: OwnedWriteBatch) -> fjall::Result<()> {
        let commit = self.last_commit() + 1;
        self.started_commit.store(commit, Relaxed);
        batch.remove(&self.keyspace, commit_key(commit - 1));
        batch.insert(&self.keyspace, commit_key(commit), Bytes::new());
        batch.commit()?;
        self.folder.write_mark(commit)?;
        // Left to fjall, rotation waits behind compaction: the memtable grows without bound meanwhile, and the
        // requests to rotate fill the queue on which the worker itself then blocks.
        if self.keyspace.tree.active_memtable().size() >= MEMTABLE_BYTES {
            self.keyspace.rotate_memtable()?;
        }
        self.last_commit.store(commit, Relaxed);
        Ok(())
    }

    /// Starts a flush. fjall frees old memtables and files only when it rotates a memtable that is newer than they
    /// are, so this makes an empty commit first. Returns the last sequence number that the flush covers.
    pub fn rotate(&self) -> fjall::Result<Option<fjall::SeqNo>> {
        let _epochs = self.epochs.lock();
        self.apply(self.batch(0))?;
        let sealed = self.keyspace.tree.get_highest_memtable_seqno();
        self.keyspace.rotate_memtable()?;
        Ok(sealed)
    }

    /// Counts flushed memtables that fjall has yet to free.
    pub fn memtable_bytes(&self) -> u64 {
        self.keyspace.tree.get_version_history_lock().memtable_size_sum()
    }

    /// Fails once a write or a background flush has failed.
    pub fn check(&self) -> fjall::Result<()> {
        self.database.persist(PersistMode::Buffer)
    }

    pub fn disk_bytes(&self) -> Option<u64> {
        self.database.disk_space().ok()
    }

    pub fn last_commit(&self) -> u64 {
        self.last_commit.load(Relaxed)
    }

    pub fn running_commit(&self) -> Option<u64> {
        Some(self.started_commit.load(Relaxed)).filter(|started| *started > self.last_commit())
    }

    /// How many records owners have deleted since the last call.
    pub fn take_deletes(&self) -> u64 {
        self.deletes.swap(0, Relaxed)
    }

    pub fn get(&self, space: u16, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        let value = self.keyspace.get(record_key(space, key)).map_err(|error| self.explain(error))?;
        Ok(value.map(Bytes::from))
    }

    pub fn records(&self, space: u16, range: Range<&[u8]>) -> impl Iterator<Item = Result<(Key, Bytes), StoreError>> {
        self.range(space, range).map(|entry| {
            let (key, value) = entry.into_inner().map_err(|error| self.explain(error))?;
            Ok((key[RECORD_PREFIX_BYTES..].to_vec(), value.into()))
        })
    }

    pub fn keys(&self, space: u16, range: Range<&[u8]>) -> impl Iterator<Item = Result<Key, StoreError>> {
        self.range(space, range)
            .map(|entry| Ok(entry.key().map_err(|error| self.explain(error))?[RECORD_PREFIX_BYTES..].to_vec()))
    }

    fn range(&self, space: u16, range: Range<&[u8]>) -> impl Iterator<Item = fjall::Guard> + use<> {
        let stored = record_key(space, range.start)..record_key(space, range.end);
        (!range.is_empty()).then(|| self.keyspace.range(stored)).into_iter().flatten()
    }

    pub fn explain(&self, error: fjall::Error) -> StoreError {
        explain(&self.folder, error)
    }
}

fn open_fjall(path: &Path) -> fjall::Result<(Database, Keyspace)> {
    let database = Database::builder(path)
        .cache_size(CACHE_BYTES)
        .max_cached_files(Some(OPEN_FILES_MAX))
        .journal_compression(CompressionType::None)
        // With more, the first worker spins on each compaction request until another is free to take it.
        .worker_threads(1)
        .open()?;
    let keyspace = database.keyspace("records", || {
        let blobs = KvSeparationOptions::default()
            .compression(CompressionType::None)
            .separation_threshold(BLOB_BYTES_MIN)
            .staleness_threshold(BLOB_STALE_SHARE_MAX)
            .age_cutoff(1.0);
        KeyspaceCreateOptions::default()
            .with_kv_separation(Some(blobs))
            .data_block_compression_policy(CompressionPolicy::disabled())
            // Commits rotate the memtable themselves.
            .max_memtable_size(u64::MAX)
            // Reads ask for keys that exist, in order, so filters would cost memory and save nothing.
            .filter_policy(FilterPolicy::disabled())
            .index_block_partitioning_policy(PartitioningPolicy::all(true))
    })?;
    Ok((database, keyspace))
}

fn stored_commits(keyspace: &Keyspace) -> fjall::Result<Vec<u64>> {
    let number = |key: fjall::UserKey| key.last_chunk().map_or(0, |number| u64::from_be_bytes(*number));
    keyspace.prefix([COMMIT_TAG]).map(|entry| entry.key().map(number)).collect()
}

fn commit_key(commit: u64) -> Vec<u8> {
    [&[COMMIT_TAG][..], &commit.to_be_bytes()].concat()
}

fn record_key(space: u16, key: &[u8]) -> Vec<u8> {
    [&[RECORD_TAG][..], &space.to_be_bytes(), key].concat()
}

fn explain(folder: &Folder, error: fjall::Error) -> StoreError {
    match error {
        fjall::Error::Io(error) | fjall::Error::Storage(fjall::LsmError::Io(error)) => folder.unavailable(error),
        fjall::Error::Poisoned => folder.unavailable("an earlier write to the disk failed"),
        other => folder.damaged(format!("its records cannot be read ({other:?}). Restore a backup")),
    }
}

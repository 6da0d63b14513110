//! Copies all that a live server has stored, as of one instant, and loads such a copy into an empty store of any kind.
//!
//! The copy is what a crash at that instant would have left, so a server resumes from it in the same way.

mod file;

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use shard::{FORMAT_VERSION, Timestamp};
use store::{CommitError, Location, Snapshot, StoreError};

use crate::catalog::stored::{RESTORING_KEY, SPACE};
use crate::copier::Copier;
use crate::engine::Engine;
use crate::keyring;

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Commit(#[from] CommitError),
    #[error("it is not a file that `queuebridge backup` wrote")]
    NotABackup,
    #[error("it is damaged or cut short")]
    Damaged,
    #[error("it has format {0}, and this version reads formats up to {FORMAT_VERSION}: upgrade queuebridge")]
    NewerFormat(u32),
    #[error("the store {0} has been used. Name a new folder, or an empty database")]
    NotEmpty(Location),
    #[error("{0}")]
    Key(String),
}

/// Holds on to what later commits replace, so write it promptly.
pub struct Backup {
    records: Snapshot,
    taken_at: Timestamp,
    /// The key for secrets and sessions, in base64, if the server made it itself. Nobody else has a copy then.
    pub own_key: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Contents {
    pub taken_at: String,
    pub records: u64,
    pub bytes: u64,
    /// Where the key for secrets and sessions was put.
    pub key_file: Option<PathBuf>,
}

impl Engine {
    /// Blocks.
    pub fn begin_backup(&self) -> Result<Backup, StoreError> {
        let records = self.store.snapshot()?;
        Ok(Backup { records, taken_at: self.clock.now(), own_key: self.keyring.self_made_key() })
    }
}

impl Backup {
    /// Blocks.
    pub fn write(self, to: impl Write) -> Result<(), BackupError> {
        file::write(self.records, self.taken_at, to)
    }
}

/// The key is kept apart from its backup, so that a copy of that alone opens no secret.
pub fn key_beside(backup: &Path) -> PathBuf {
    backup.with_added_extension("key")
}

/// Reads all of a backup. `progress` hears of each record.
pub fn verify(backup: &Path, progress: impl Fn()) -> Result<Contents, BackupError> {
    let mut contents = Contents::default();
    let taken_at = file::read(File::open(backup)?, |record| {
        contents.records += 1;
        contents.bytes += record.value.len() as u64;
        progress();
        Ok(())
    })?;
    let taken_at = jiff::Timestamp::from_millisecond(taken_at.0).map_err(|_| BackupError::Damaged)?;
    Ok(Contents { taken_at: format!("{taken_at:.0}"), ..contents })
}

/// Loads a backup that has been verified. No server starts on the store unless this has run to its end.
/// Returns where it has put the key, if there was one.
pub fn restore(backup: &Path, into: &Location, progress: impl Fn()) -> Result<Option<PathBuf>, BackupError> {
    let store = store::open(into, FORMAT_VERSION)?;
    let has_nodes = store.roster().map(|roster| roster.census()).transpose()?.is_some_and(|it| !it.members.is_empty());
    if has_nodes || store.snapshot()?.next().transpose()?.is_some() {
        return Err(BackupError::NotEmpty(into.clone()));
    }
    let key = Some(key_beside(backup)).filter(|key| key.exists());
    let key_file = key.map(|key| keyring::install_own_key(key, into)).transpose().map_err(BackupError::Key)?;
    store.acquire(SPACE)?.commit(vec![(RESTORING_KEY.to_vec(), Some(bytes::Bytes::new()))])?;

    let mut copier = Copier::new(&*store);
    let taken_at = file::read(File::open(backup)?, |record| {
        progress();
        Ok(copier.add(record)?)
    })?;
    drop(copier.finish()?);
    // As after any long stop, retention then waits an hour.
    store.roster().map(|roster| roster.tell_time(taken_at.0)).transpose()?;
    store.acquire(SPACE)?.commit(vec![(RESTORING_KEY.to_vec(), None)])?;
    Ok(key_file)
}

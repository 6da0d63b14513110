//! The data folder and the two files that we keep beside fjall's: the format version and the commit mark.
//!
//! The mark is the number of the last acknowledged commit. It is written after the commit's sync and synced later, so
//! it costs a commit no second sync, is never ahead of the journal, and lags only after a power cut.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::{StoreError, check_format};

const FORMAT_FILE: &str = "format";
const MARK_FILE: &str = "commit-mark";
const RECORDS_FOLDER: &str = "records";
/// The extension of a file that is, or stands for, something not yet complete.
const UNFINISHED: &str = "queuebridge-new";

/// A data folder that this process holds until the value is dropped.
pub struct Folder {
    path: PathBuf,
    /// Also carries the lock, which the system releases however the process ends.
    mark: File,
}

impl Folder {
    pub fn claim(path: &Path, format_version: u32) -> Result<Self, StoreError> {
        let place = path.display().to_string();
        if path.exists() && !path.is_dir() {
            return Err(StoreError::Unusable { place, reason: "it is a file, not a folder".into() });
        }
        let unwritable =
            |error| StoreError::Unusable { place: place.clone(), reason: format!("cannot write there: {error}") };
        create_private_folder(path).map_err(unwritable)?;
        let mark = private_file().read(true).open(path.join(MARK_FILE)).map_err(unwritable)?;
        match mark.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(StoreError::InUse { place }),
            Err(TryLockError::Error(error)) => return Err(unwritable(error)),
        }
        let folder = Self { path: path.into(), mark };
        let found = folder.read_format()?;
        check_format(&place, found.unwrap_or(format_version), format_version)?;
        if found != Some(format_version) {
            folder.write_format(format_version).map_err(unwritable)?;
        }
        Ok(folder)
    }

    fn read_format(&self) -> Result<Option<u32>, StoreError> {
        match fs::read(self.path.join(FORMAT_FILE)) {
            Ok(bytes) => match String::from_utf8_lossy(&bytes).trim().parse() {
                Ok(version) => Ok(Some(version)),
                Err(_) => Err(self.damaged(format!("the file `{FORMAT_FILE}` holds no version number"))),
            },
            Err(error) if error.kind() != ErrorKind::NotFound => Err(self.unavailable(error)),
            Err(_) if self.path.join(RECORDS_FOLDER).exists() => {
                Err(self.damaged(format!("it has `{RECORDS_FOLDER}` but no file `{FORMAT_FILE}`")))
            }
            Err(_) => Ok(None),
        }
    }

    fn write_format(&self, version: u32) -> io::Result<()> {
        let path = self.path.join(FORMAT_FILE);
        let mut file = private_file().truncate(true).open(path.with_extension(UNFINISHED))?;
        writeln!(file, "{version}")?;
        file.sync_all()?;
        fs::rename(path.with_extension(UNFINISHED), path)?;
        self.sync()
    }

    pub fn records(&self) -> PathBuf {
        self.path.join(RECORDS_FOLDER)
    }

    /// fjall cannot open a database whose creation was interrupted, so a file stands beside it until that is done.
    pub fn open_records<T>(&self, open: impl FnOnce(&Path) -> fjall::Result<T>) -> fjall::Result<T> {
        let (path, sign) = (self.records(), self.records().with_extension(UNFINISHED));
        let is_unused = self.mark.metadata()?.len() == 0;
        if is_unused && sign.try_exists()? && path.try_exists()? {
            fs::remove_dir_all(&path)?;
        }
        if !path.try_exists()? {
            private_file().open(&sign)?;
            self.sync()?;
            create_private_folder(&path)?;
        }
        let records = open(&path)?;
        if sign.try_exists()? {
            fs::remove_file(&sign)?;
            self.sync()?;
        }
        Ok(records)
    }

    fn sync(&self) -> io::Result<()> {
        File::open(&self.path)?.sync_all()
    }

    /// `None` in a new folder, and after the operator removed the mark to accept a loss.
    pub fn read_mark(&self) -> Result<Option<u64>, StoreError> {
        let bytes = fs::read(self.path.join(MARK_FILE)).map_err(|error| self.unavailable(error))?;
        match bytes.first_chunk().map(|number| u64::from_be_bytes(*number)) {
            None if bytes.is_empty() => Ok(None),
            Some(commit) if bytes == encode_mark(commit) => Ok(Some(commit)),
            _ => Err(self.incomplete(&format!("the file `{MARK_FILE}` cannot be read"))),
        }
    }

    pub fn write_mark(&self, commit: u64) -> io::Result<()> {
        self.mark.write_all_at(&encode_mark(commit), 0)
    }

    pub fn sync_mark(&self) -> io::Result<()> {
        self.mark.sync_data()
    }

    /// Damage that the operator may choose to accept.
    pub fn incomplete(&self, problem: &str) -> StoreError {
        let mark = self.path.join(MARK_FILE);
        self.damaged(format!("{problem}. Restore a backup, or remove {} to start with what is left", mark.display()))
    }

    pub fn damaged(&self, reason: String) -> StoreError {
        StoreError::Damaged { place: self.path.display().to_string(), reason }
    }

    pub fn unavailable(&self, reason: impl ToString) -> StoreError {
        StoreError::Unavailable { place: self.path.display().to_string(), reason: reason.to_string() }
    }
}

/// The number and its complement, so that damage shows.
fn encode_mark(commit: u64) -> [u8; 16] {
    (u128::from(commit) << 64 | u128::from(!commit)).to_be_bytes()
}

fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).create(true).mode(0o600);
    options
}

/// Creates the folder and its missing parents durably. One that exists keeps its permissions: it may be shared.
fn create_private_folder(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
    DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
    path.ancestors().skip(1).take(missing).try_for_each(|parent| File::open(parent)?.sync_all())
}

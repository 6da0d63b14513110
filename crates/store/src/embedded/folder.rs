//! The data folder on a real file system, private to its user and held by one process at a time.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, IoSlice};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::FallocateFlags;
use rustix::io::retry_on_intr;

use super::disk::{Disk, DiskFile, Volume};
use super::mark;
use crate::StoreError;

pub struct Folder {
    path: PathBuf,
    handle: File,
    options: OpenOptions,
    /// The system releases the lock however the process ends.
    _lock: Option<File>,
}

impl Folder {
    pub fn claim(path: &Path) -> Result<Self, StoreError> {
        if path.exists() && !path.is_dir() {
            return Err(unusable(path, "it is a file, not a folder"));
        }
        let lock = create_private_folder(path).and_then(|()| private_file().create(true).open(path.join(mark::FILE)));
        let lock = lock.map_err(|error| unusable(path, format!("cannot write there: {error}")))?;
        Self::hold(path, private_file(), Some(lock))
    }

    /// Needs no right to write, because a file system that has met an error often turns read-only.
    pub fn claim_for_reading(path: &Path) -> Result<Self, StoreError> {
        let lock = match File::open(path.join(mark::FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            opened => Some(opened.map_err(|error| unusable(path, error))?),
        };
        Self::hold(path, OpenOptions::new().read(true).clone(), lock)
    }

    fn hold(path: &Path, options: OpenOptions, lock: Option<File>) -> Result<Self, StoreError> {
        lock.iter().try_for_each(File::try_lock).map_err(|error| match error {
            TryLockError::WouldBlock => StoreError::InUse { place: path.display().to_string() },
            TryLockError::Error(error) => unusable(path, format!("cannot lock it: {error}")),
        })?;
        let handle = File::open(path).map_err(|error| unusable(path, error))?;
        Ok(Self { path: path.into(), handle, options, _lock: lock })
    }
}

pub fn unusable(path: &Path, reason: impl ToString) -> StoreError {
    StoreError::Unusable { place: path.display().to_string(), reason: reason.to_string() }
}

impl Disk for Folder {
    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            match entry.metadata() {
                Ok(metadata) => files.push((entry.file_name().to_string_lossy().into_owned(), metadata.len())),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Ok(files)
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        Ok(Arc::new(self.options.open(self.path.join(name))?))
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        Ok(Arc::new(self.options.clone().create(true).truncate(true).open(self.path.join(name))?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        self.handle.sync_all()
    }

    fn volume(&self) -> io::Result<Volume> {
        let volume = rustix::fs::fstatvfs(&self.handle)?;
        // Some file systems do not know their size. There, only a write that fails shows that they are full.
        let bytes = |blocks: u64| if volume.f_blocks == 0 { u64::MAX } else { blocks.saturating_mul(volume.f_frsize) };
        Ok(Volume { capacity_bytes: bytes(volume.f_blocks), available_bytes: bytes(volume.f_bavail) })
    }
}

impl DiskFile for File {
    fn length(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read(&self, offset: u64, bytes: usize) -> io::Result<Vec<u8>> {
        let mut buffer = vec![0; bytes];
        self.read_exact_at(&mut buffer, offset)?;
        Ok(buffer)
    }

    fn write_parts(&self, mut offset: u64, mut parts: &mut [IoSlice]) -> io::Result<()> {
        IoSlice::advance_slices(&mut parts, 0);
        while !parts.is_empty() {
            let written = retry_on_intr(|| rustix::io::pwritev(self, parts, offset))?;
            if written == 0 {
                return Err(ErrorKind::WriteZero.into());
            }
            offset += written as u64;
            IoSlice::advance_slices(&mut parts, written);
        }
        Ok(())
    }

    fn allocate(&self, bytes: u64) -> io::Result<()> {
        Ok(retry_on_intr(|| rustix::fs::fallocate(self, FallocateFlags::empty(), 0, bytes))?)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}

fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).mode(0o600);
    options
}

/// Creates the folder and its missing parents durably. One that exists keeps its permissions: it may be shared.
fn create_private_folder(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
    DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
    path.ancestors().skip(1).take(missing).try_for_each(|parent| File::open(parent)?.sync_all())
}

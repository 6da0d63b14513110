//! All that the store asks of a file system, so that tests can put one in its place that loses power or fills up.

use std::io::{self, IoSlice};
use std::sync::Arc;

/// One folder. A change of its names may be undone by a power cut until [`sync`](Self::sync) has returned.
pub trait Disk: Send + Sync {
    /// Each file's name and length.
    fn list(&self) -> io::Result<Vec<(String, u64)>>;
    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>>;
    /// Makes an empty file, also if there is one of that name.
    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    fn volume(&self) -> io::Result<Volume>;
}

/// Until [`sync`](Self::sync) has returned, a power cut may keep or undo the writes to each sector separately.
pub trait DiskFile: Send + Sync {
    fn length(&self) -> io::Result<u64>;
    fn read(&self, offset: u64, bytes: usize) -> io::Result<Vec<u8>>;
    fn write_parts(&self, offset: u64, parts: &mut [IoSlice]) -> io::Result<()>;
    /// Takes room on the disk without writing it.
    fn allocate(&self, bytes: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_parts(offset, &mut [IoSlice::new(bytes)])
    }

    fn read_from(&self, offset: u64) -> io::Result<Vec<u8>> {
        self.read(offset, self.length()?.saturating_sub(offset) as usize)
    }
}

/// The file system that holds the folder.
pub struct Volume {
    pub capacity_bytes: u64,
    pub available_bytes: u64,
}

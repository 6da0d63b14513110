//! The number of the last acknowledged commit, kept outside the log.
//!
//! The log alone cannot tell a commit that was torn before its sync from one that was damaged after it. The mark is
//! written after each commit's sync and is itself synced later, so it costs a commit no second sync, is never ahead of
//! the log, and lags only after a power cut.

use std::io;

use bytes::{Buf, BufMut};

use super::disk::DiskFile;

pub const FILE: &str = "commit-mark";
const BYTES: usize = 20;

#[derive(Clone, Copy)]
pub struct Mark {
    /// Says which store it belongs to.
    pub salt: u64,
    pub commit: u64,
}

impl Mark {
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut fields = bytes;
        let mark = Self { salt: fields.try_get_u64_le().ok()?, commit: fields.try_get_u64_le().ok()? };
        bytes.starts_with(&mark.encode()).then_some(mark)
    }

    fn encode(self) -> [u8; BYTES] {
        let mut bytes = [0; BYTES];
        let (mut fields, checksum) = bytes.split_at_mut(BYTES - size_of::<u32>());
        let numbers = [self.salt, self.commit].map(u64::to_le_bytes);
        fields.put_slice(numbers.as_flattened());
        checksum.copy_from_slice(&crc32fast::hash(numbers.as_flattened()).to_le_bytes());
        bytes
    }

    pub fn write(self, file: &dyn DiskFile) -> io::Result<()> {
        file.write(0, &self.encode())
    }
}

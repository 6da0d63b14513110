//! The root of all that is stored: the index as of one commit, and the segments that it needs.
//!
//! There are two copies, overwritten one after the other, so either may be torn or damaged. What an older checkpoint
//! needs is given up only once both hold a newer one.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};

use super::disk::{Disk, DiskFile};
use super::fault::Fault;
use super::place::{Place, Position, SegmentId, Series};

pub const FILES: [&str; 2] = ["checkpoint.a", "checkpoint.b"];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// Comes first, so that it can be read whatever follows it.
    pub format_version: u32,
    pub generation: u64,
    pub salt: u64,
    /// The index holds every commit up to here. The log is replayed from here.
    pub end: Position,
    pub root: Option<Place>,
    /// The segments that the next checkpoint adds to. They have no file unless they are among `segments`.
    pub kept_head: SegmentId,
    pub index_head: SegmentId,
    pub segments: BTreeMap<SegmentId, Usage>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// Where its last frame ends.
    pub length: u64,
    /// Bytes of the records that the index points to, or consists of.
    pub live: u64,
}

impl Checkpoint {
    pub fn first(format_version: u32) -> Self {
        // The standard library keys this hasher with the system's randomness.
        let salt = RandomState::new().hash_one(());
        let (end, kept_head, index_head) = (Position::START, Series::Kept.first(), Series::Index.first());
        Self { format_version, generation: 0, salt, end, root: None, kept_head, index_head, segments: BTreeMap::new() }
    }

    pub fn read(disk: &dyn Disk, name: &str, supported: u32) -> Result<Self, Fault> {
        let bytes = disk.open(name).and_then(|file| file.read_from(0)).map_err(|error| Fault::reading(name, error))?;
        let unreadable = || Fault::damaged(name, "fails its checksum");
        let body = verified_body(&bytes).ok_or_else(unreadable)?;
        let (found, _) = postcard::take_from_bytes(body).map_err(|_| unreadable())?;
        if found > supported {
            return Err(Fault::NewerFormat { found, supported });
        }
        postcard::from_bytes(body).map_err(|_| unreadable())
    }

    /// Overwrites the copies in order. After [`Fault::Io`] they are as they were.
    pub fn write(&self, copies: &[&dyn DiskFile]) -> Result<(), Fault> {
        let body = postcard::to_stdvec(self).expect("a checkpoint is plain data");
        let mut bytes = Vec::new();
        bytes.put_u32_le(body.len() as u32);
        bytes.put_u32_le(crc32fast::hash(&body));
        bytes.put_slice(&body);
        for copy in copies {
            let length = copy.length()?;
            copy.write(length, &vec![0; bytes.len().saturating_sub(length as usize)])?;
        }
        copies.iter().try_for_each(|copy| copy.write(0, &bytes).and_then(|()| copy.sync())).map_err(Fault::Untrusted)
    }

    pub fn total_length(&self) -> u64 {
        self.segments.values().map(|usage| usage.length).sum()
    }

    /// Whether nothing more will be written to the segment.
    pub fn is_sealed(&self, id: SegmentId) -> bool {
        id < [self.end.segment, self.kept_head, self.index_head][id.series() as usize]
    }
}

fn verified_body(mut bytes: &[u8]) -> Option<&[u8]> {
    let (length, checksum) = (bytes.try_get_u32_le().ok()?, bytes.try_get_u32_le().ok()?);
    bytes.get(..length as usize).filter(|body| crc32fast::hash(body) == checksum)
}

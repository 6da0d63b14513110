//! How segments, the values in them and the records of the index are named.

use std::fmt;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// A space's number and a key in it. The keys of messages and tasks fit without an allocation.
pub type IndexKey = SmallVec<[u8; 32]>;

pub fn index_key(space: u16, key: &[u8]) -> IndexKey {
    let mut joined = IndexKey::from_slice(&space.to_be_bytes());
    joined.extend_from_slice(key);
    joined
}

pub fn split_key(key: &[u8]) -> (u16, &[u8]) {
    let (space, key) = key.split_first_chunk().expect("an index key starts with its space");
    (u16::from_be_bytes(*space), key)
}

/// What a segment holds. Moving a value rewrites a page, so if the two shared segments, emptying one sparse segment
/// could make the next one sparse without end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Series {
    /// Commits.
    Log,
    /// Values that outlived most of their segment.
    Kept,
    /// Pages of the index.
    Index,
}

impl Series {
    pub const ALL: [Self; 3] = [Self::Log, Self::Kept, Self::Index];
    const COUNT: u64 = Self::ALL.len() as u64;

    pub const fn first(self) -> SegmentId {
        SegmentId(Self::COUNT + self as u64)
    }

    fn extension(self) -> &'static str {
        ["log", "kept", "index"][self as usize]
    }
}

/// A series and a number in it. An id that a checkpoint has known is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SegmentId(pub u64);

impl SegmentId {
    pub fn series(self) -> Series {
        Series::ALL[(self.0 % Series::COUNT) as usize]
    }

    pub fn next(self) -> Self {
        Self(self.0 + Series::COUNT)
    }

    pub fn of_file(name: &str) -> Option<Self> {
        let (number, extension) = name.split_once('.')?;
        let series = Series::ALL.into_iter().find(|series| series.extension() == extension)?;
        let id = Self(number.parse::<u64>().ok()?.checked_mul(Series::COUNT)?.checked_add(series as u64)?);
        (id.to_string() == name).then_some(id)
    }
}

/// The name of its file.
impl fmt::Display for SegmentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:010}.{}", self.0 / Series::COUNT, self.series().extension())
    }
}

/// Where a value or an index page lies. The checksum is kept with the pointer, so stale or misplaced bytes fail it too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub segment: SegmentId,
    pub offset: u32,
    pub length: u32,
    pub checksum: u32,
}

/// The end of a commit in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub commit: u64,
    pub segment: SegmentId,
    pub offset: u64,
}

impl Position {
    pub const START: Self = Self { commit: 0, segment: Series::Log.first(), offset: 0 };

    /// The segment and offset at which the next commit begins.
    pub fn following(self, segment_bytes: u64) -> (SegmentId, u64) {
        if self.offset < segment_bytes { (self.segment, self.offset) } else { (self.segment.next(), 0) }
    }
}

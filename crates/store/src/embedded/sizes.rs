//! The store's limits. Those on disk are counted in segments, which are smaller on a small volume.

use std::ops::RangeInclusive;

const SEGMENT_BYTES: RangeInclusive<u64> = 64 << 10..=16 << 20;
/// Leaves most of a small volume to live data.
const SEGMENTS_PER_VOLUME_MIN: u64 = 64;

/// Log that makes a checkpoint due. Commits wait at twice this, which bounds what a start has to replay.
pub const CHECKPOINT_SEGMENTS: u64 = 2;
/// Waste, beyond as much as is live, that a busy store leaves alone: most sparse segments are about to empty.
pub const SLACK_SEGMENTS: u64 = 4;
/// Sparse segments emptied between two checkpoints. Each frees over half a segment, so this outruns the log.
pub const RELOCATED_SEGMENTS_MAX: usize = 8;
/// Emptied log files that a busy store keeps, because overwriting syncs twice as fast as growing a file.
pub const SPARE_SEGMENTS_MAX: usize = 4;
/// Held back for receives and deletes, in case something else fills the disk.
pub const RESERVE_SEGMENTS: u64 = 2;
/// With less room than this, the disk is nearly full.
pub const ROOM_SEGMENTS_MIN: u64 = 8;
/// It stays nearly full until there is this much room.
pub const ROOM_SEGMENTS_RECOVERED: u64 = 10;

#[derive(Clone, Copy)]
pub struct Sizes {
    /// A segment takes no further frame once it is this long.
    pub segment_bytes: u64,
    /// Index pages are split at this size.
    pub page_bytes: usize,
    /// Changed keys that make a checkpoint due. Commits wait at twice this. Each takes about 100 bytes of memory.
    pub checkpoint_keys: usize,
}

impl Sizes {
    pub fn for_volume(capacity_bytes: u64) -> Self {
        let share = capacity_bytes / SEGMENTS_PER_VOLUME_MIN;
        let segment_bytes = share.clamp(*SEGMENT_BYTES.start(), *SEGMENT_BYTES.end());
        Self { segment_bytes, page_bytes: 4096, checkpoint_keys: 65_536 }
    }

    pub fn segments(&self, count: u64) -> u64 {
        count * self.segment_bytes
    }
}

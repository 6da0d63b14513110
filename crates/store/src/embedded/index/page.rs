//! One page of the index.

use bytes::{Buf, BufMut};

use crate::embedded::fault::Fault;
use crate::embedded::place::{IndexKey, Place, SegmentId};
use crate::embedded::segments::Segments;

/// What an entry takes beside its key.
const ENTRY_BYTES: usize = 22;

/// In a leaf, a key and its value. In a branch, a child's first key and the child.
pub type Entry = (IndexKey, Place);

pub struct Page {
    /// Zero for a leaf.
    pub height: u8,
    /// In key order. A stored page has at least one.
    pub entries: Vec<Entry>,
}

impl Page {
    pub fn read(segments: &Segments, place: Place) -> Result<Self, Fault> {
        Self::decode(&segments.read(place)?).ok_or_else(|| Fault::damaged(place.segment, "holds a malformed page"))
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (&height, mut rest) = bytes.split_first()?;
        let mut entries = Vec::with_capacity(rest.len() / (2 * ENTRY_BYTES));
        while let Some(mut fields) = rest.split_off(..ENTRY_BYTES) {
            let key = rest.split_off(..usize::from(fields.get_u16_le()))?;
            let (segment, offset) = (SegmentId(fields.get_u64_le()), fields.get_u32_le());
            let place = Place { segment, offset, length: fields.get_u32_le(), checksum: fields.get_u32_le() };
            entries.push((IndexKey::from_slice(key), place));
        }
        (rest.is_empty() && !entries.is_empty()).then_some(Self { height, entries })
    }

    pub fn encode(height: u8, entries: &[Entry]) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(1 + entries.iter().map(entry_bytes).sum::<usize>());
        bytes.put_u8(height);
        for (key, place) in entries {
            bytes.put_u16_le(key.len() as u16);
            bytes.put_u64_le(place.segment.0);
            [place.offset, place.length, place.checksum].into_iter().for_each(|field| bytes.put_u32_le(field));
            bytes.put_slice(key);
        }
        bytes
    }

    /// The last entry that is not after `key`, or else the first.
    pub fn position_for(&self, key: &[u8]) -> usize {
        self.entries.partition_point(|(first, _)| **first <= *key).saturating_sub(1)
    }
}

pub fn entry_bytes((key, _): &Entry) -> usize {
    ENTRY_BYTES + key.len()
}

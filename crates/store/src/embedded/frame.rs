//! The unit in which segments are written: a header, values, and a table of the keys with each value's checksum.
//!
//! | Part | Holds |
//! |---|---|
//! | header | tag, commit number, length of the values, length of the table, checksum of all these and the table |
//! | values | back to back, in the table's order |
//! | table | for each record: whether it has a value, length of the key, length of the value, checksum of the value, key |
//!
//! The tag is the store's secret salt mixed with the segment's id, and the checksum also covers the frame's offset. So
//! neither what a recycled file held before nor the body of a message can pass for a frame.

use bytes::{Buf, BufMut};

use super::place::{Place, Position, SegmentId};

pub const HEADER_BYTES: usize = 28;
pub const TAG_BYTES: usize = 8;
const CHECKED_HEADER_BYTES: usize = 24;
/// What the table takes for a record, beside its key.
const ENTRY_BYTES: usize = 11;

pub fn tag(salt: u64, segment: SegmentId) -> [u8; TAG_BYTES] {
    (salt ^ segment.0).to_le_bytes()
}

/// What a record takes in its segment.
pub fn record_bytes(key: &[u8], place: Place) -> u64 {
    (ENTRY_BYTES + key.len()) as u64 + u64::from(place.length)
}

fn checksum(offset: u64, header: &[u8], table: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(offset as u32);
    hasher.update(&header[..CHECKED_HEADER_BYTES]);
    hasher.update(table);
    hasher.finalize()
}

/// Lays out a frame without holding its values. The caller keeps the segment under 4 GiB.
pub struct FrameBuilder {
    pub segment: SegmentId,
    pub start: u64,
    value_bytes: u32,
    pub table: Vec<u8>,
}

impl FrameBuilder {
    pub fn new(segment: SegmentId, start: u64) -> Self {
        Self { segment, start, value_bytes: 0, table: Vec::new() }
    }

    /// `None` deletes the key.
    pub fn add(&mut self, key: &[u8], value: Option<&[u8]>) -> Place {
        self.table.put_u8(value.is_some().into());
        let (offset, value) = (self.start as u32 + HEADER_BYTES as u32 + self.value_bytes, value.unwrap_or_default());
        let place =
            Place { segment: self.segment, offset, length: value.len() as u32, checksum: crc32fast::hash(value) };
        self.table.put_u16_le(key.len() as u16);
        self.table.put_u32_le(place.length);
        self.table.put_u32_le(place.checksum);
        self.table.put_slice(key);
        self.value_bytes += place.length;
        place
    }

    pub fn end(&self) -> u64 {
        self.start + (HEADER_BYTES + self.table.len()) as u64 + u64::from(self.value_bytes)
    }

    pub fn header(&self, salt: u64, commit: u64) -> [u8; HEADER_BYTES] {
        let mut header = [0; HEADER_BYTES];
        let mut fields = &mut header[..];
        fields.put_slice(&tag(salt, self.segment));
        fields.put_u64_le(commit);
        fields.put_u32_le(self.value_bytes);
        fields.put_u32_le(self.table.len() as u32);
        let checksum = checksum(self.start, &header, &self.table);
        header[CHECKED_HEADER_BYTES..].copy_from_slice(&checksum.to_le_bytes());
        header
    }
}

/// A frame whose header and table are whole. Its values may not be.
pub struct Frame<'a> {
    pub start: u64,
    pub end: Position,
    pub bytes: &'a [u8],
    values: &'a [u8],
    table: &'a [u8],
}

pub struct Record<'a> {
    has_value: bool,
    pub key: &'a [u8],
    pub place: Place,
    value: &'a [u8],
}

impl Record<'_> {
    pub fn is_whole(&self) -> bool {
        crc32fast::hash(self.value) == self.place.checksum
    }

    /// What the key has from now on.
    pub fn change(&self) -> Option<Place> {
        self.has_value.then_some(self.place)
    }
}

impl<'a> Frame<'a> {
    fn parse(segment: SegmentId, start: u64, bytes: &'a [u8]) -> Option<Self> {
        let (header, rest) = bytes.split_at_checked(HEADER_BYTES)?;
        let mut fields = &header[TAG_BYTES..];
        let commit = fields.get_u64_le();
        let (values, rest) = rest.split_at_checked(fields.get_u32_le() as usize)?;
        let table = rest.get(..fields.get_u32_le() as usize)?;
        let bytes = &bytes[..HEADER_BYTES + values.len() + table.len()];
        let end = Position { commit, segment, offset: start + bytes.len() as u64 };
        (fields.get_u32_le() == checksum(start, header, table)).then_some(Self { start, end, bytes, values, table })
    }

    pub fn records(&self) -> impl Iterator<Item = Record<'a>> + use<'a> {
        let (mut table, mut values, segment) = (self.table, self.values, self.end.segment);
        let mut offset = self.start as u32 + HEADER_BYTES as u32;
        std::iter::from_fn(move || {
            let mut entry = table.split_off(..ENTRY_BYTES)?;
            let has_value = entry.get_u8() != 0;
            let key = table.split_off(..usize::from(entry.get_u16_le()))?;
            let place = Place { segment, offset, length: entry.get_u32_le(), checksum: entry.get_u32_le() };
            let value = values.split_off(..place.length as usize)?;
            offset += place.length;
            Some(Record { has_value, key, place, value })
        })
    }
}

/// The frames among `bytes`, which lie at `offset` of their segment. Whatever is between them is passed over.
pub fn frames(salt: u64, segment: SegmentId, offset: u64, bytes: &[u8]) -> impl Iterator<Item = Frame<'_>> {
    let finder = memchr::memmem::Finder::new(&tag(salt, segment)).into_owned();
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            at += finder.find(&bytes[at..])?;
            if let Some(frame) = Frame::parse(segment, offset + at as u64, &bytes[at..]) {
                at = (frame.end.offset - offset) as usize;
                return Some(frame);
            }
            at += 1;
        }
    })
}

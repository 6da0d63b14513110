//! Frames and pages as plain bytes, so that the fuzzer reaches the code that checksums otherwise shield.

use super::frame::{FrameBuilder, frames};
use super::index::Page;
use super::place::Position;
use crate::Write;

const SALT: u64 = 0x5a17_5a17_5a17_5a17;

/// The table and the values of a frame.
pub fn frame_parts(writes: &[Write]) -> [Vec<u8>; 2] {
    let mut builder = FrameBuilder::new(Position::START.segment, 0);
    writes.iter().for_each(|(key, value)| _ = builder.add(key, value.as_deref()));
    [builder.table, writes.iter().flat_map(|(_, value)| value.iter().flatten()).copied().collect()]
}

/// A frame whose header vouches for any table.
pub fn frame(table: &[u8], values: &[u8]) -> Vec<u8> {
    let mut builder = FrameBuilder::new(Position::START.segment, 0);
    builder.add(&[], Some(values));
    builder.table = table.into();
    [&builder.header(SALT, 1), values, table].concat()
}

/// The records of a segment whose values are whole.
pub fn whole_records(segment: &[u8]) -> Vec<Write> {
    let records = frames(SALT, Position::START.segment, 0, segment).flat_map(|frame| frame.records());
    let value = |offset: u32, length: u32| segment[offset as usize..][..length as usize].to_vec().into();
    records
        .filter(|record| record.is_whole())
        .map(|record| (record.key.into(), record.change().map(|place| value(place.offset, place.length))))
        .collect()
}

/// The page, decoded and encoded again.
pub fn recoded_page(bytes: &[u8]) -> Option<Vec<u8>> {
    Page::decode(bytes).map(|page| Page::encode(page.height, &page.entries))
}

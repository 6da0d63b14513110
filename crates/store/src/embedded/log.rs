//! Appends commits to the log: one write, and one sync of blocks that were written before.
//!
//! A sync that has to allocate blocks also writes the file system's own records, and takes over twice as long. So
//! emptied files are recycled, and a new file is filled with zeros a little ahead of its frames.

use std::io::{self, IoSlice};
use std::sync::Arc;

use super::disk::DiskFile;
use super::fault::Fault;
use super::frame::FrameBuilder;
use super::place::{IndexKey, Place, Position, SegmentId, index_key};
use super::room::Room;
use super::segments::Segments;
use crate::{KEY_BYTES_MAX, Write};

/// Keeps offsets in a segment within 32 bits. The engine's commits are some tens of megabytes at most.
const COMMIT_BYTES_MAX: usize = 1 << 30;
/// Zeros written at a time. The same commit's sync writes them out, so more would show in its latency.
const RUNWAY_BYTES: u64 = 512 << 10;
/// A larger frame hardly notices the allocation, and is not worth writing its blocks twice.
const RUNWAY_FRAME_BYTES_MAX: u64 = 128 << 10;
/// Larger writes make the page cache use larger pages, and each small sync then costs more.
static ZEROS: [u8; 16 << 10] = [0; _];

/// A key with the place of its new value, or `None` if it was deleted.
pub type Change = (IndexKey, Option<Place>);

pub struct Log {
    pub end: Position,
    segment_bytes: u64,
    head: Option<Head>,
}

struct Head {
    id: SegmentId,
    file: Arc<dyn DiskFile>,
    length: u64,
}

impl Log {
    pub fn new(end: Position, segment_bytes: u64) -> Self {
        Self { end, segment_bytes, head: None }
    }

    /// Returns once the commit is durable. After [`Fault::Io`], the next commit takes its place.
    pub fn append(
        &mut self,
        segments: &Segments,
        room: &Room,
        space: u16,
        writes: &[Write],
    ) -> Result<Vec<Change>, Fault> {
        check_size(writes)?;
        let (segment, offset) = self.end.following(self.segment_bytes);
        let mut frame = FrameBuilder::new(segment, offset);
        let add = |(key, value): &Write| {
            let key = index_key(space, key);
            let place = frame.add(&key, value.as_deref());
            (key, value.is_some().then_some(place))
        };
        let changes = writes.iter().map(add).collect();
        let end = Position { commit: self.end.commit + 1, segment, offset: frame.end() };
        let header = frame.header(segments.salt, end.commit);
        let mut parts = Vec::with_capacity(writes.len() + 2);
        let values = writes.iter().filter_map(|(_, value)| value.as_deref());
        parts.extend([&header[..]].into_iter().chain(values).chain([&frame.table[..]]).map(IoSlice::new));

        let head = match self.head.take().filter(|head| head.id == segment) {
            Some(head) => self.head.insert(head),
            None => self.head.insert(Head::open(segments, room, segment, offset)?),
        };
        if end.offset > head.length && end.offset - offset <= RUNWAY_FRAME_BYTES_MAX {
            head.extend((end.offset + RUNWAY_BYTES).min(self.segment_bytes))?;
        }
        head.file.write_parts(offset, &mut parts)?;
        head.length = head.length.max(end.offset);
        head.file.sync().map_err(Fault::Untrusted)?;
        self.end = end;
        Ok(changes)
    }
}

fn check_size(writes: &[Write]) -> io::Result<()> {
    if writes.iter().any(|(key, _)| key.len() > KEY_BYTES_MAX) {
        return Err(io::Error::other(format!("a key is longer than {KEY_BYTES_MAX} bytes")));
    }
    let bytes = writes.iter().map(|(key, value)| key.len() + value.as_ref().map_or(0, |value| value.len()));
    if bytes.sum::<usize>() > COMMIT_BYTES_MAX {
        return Err(io::Error::other(format!("a commit is larger than {COMMIT_BYTES_MAX} bytes")));
    }
    Ok(())
}

impl Head {
    fn open(segments: &Segments, room: &Room, id: SegmentId, offset: u64) -> Result<Self, Fault> {
        let file = if offset == 0 {
            let file = room.new_log_file(id)?;
            segments.disk.sync().map_err(Fault::Untrusted)?;
            file
        } else {
            segments.file(id)?
        };
        Ok(Self { id, length: file.length()?, file })
    }

    fn extend(&mut self, length: u64) -> io::Result<()> {
        while self.length < length {
            let zeros = &ZEROS[..ZEROS.len().min((length - self.length) as usize)];
            self.file.write(self.length, zeros)?;
            self.length += zeros.len() as u64;
        }
        Ok(())
    }
}

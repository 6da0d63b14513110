//! The next checkpoint while it is being made: the pages and moved values that it writes, and its count of live bytes.
//!
//! It only appends, so dropping it leaves the last checkpoint whole.

use std::io::IoSlice;
use std::sync::Arc;

use super::checkpoint::Checkpoint;
use super::disk::DiskFile;
use super::fault::Fault;
use super::frame::{FrameBuilder, record_bytes};
use super::place::{Place, SegmentId, Series};
use super::segments::Segments;
use super::sizes::Sizes;

/// Records are gathered in memory up to this size.
const FRAME_BYTES: usize = 256 << 10;

pub struct Draft<'a> {
    pub segments: &'a Segments,
    pub sizes: Sizes,
    pub next: Checkpoint,
    kept: Appender,
    index: Appender,
}

impl<'a> Draft<'a> {
    pub fn new(segments: &'a Segments, sizes: Sizes, mut next: Checkpoint) -> Self {
        next.generation += 1;
        let [kept, index] = [next.kept_head, next.index_head].map(|head| Appender::new(head, &next));
        Self { segments, sizes, next, kept, index }
    }

    /// Counts a record as live.
    pub fn retain(&mut self, key: &[u8], place: Place) -> Place {
        self.next.segments.entry(place.segment).or_default().live += record_bytes(key, place);
        place
    }

    pub fn release(&mut self, key: &[u8], place: Place) {
        let usage = self.next.segments.get_mut(&place.segment).expect("a live record's segment is listed");
        usage.live = usage.live.checked_sub(record_bytes(key, place)).expect("a live record was counted");
    }

    /// The record is live, and can be read after the next [`flush`](Self::flush). A page goes under its first key.
    pub fn write(&mut self, series: Series, key: &[u8], value: &[u8]) -> Result<Place, Fault> {
        let appender = if series == Series::Index { &mut self.index } else { &mut self.kept };
        if appender.values.len() >= FRAME_BYTES || appender.frame.end() >= self.sizes.segment_bytes {
            appender.flush(self.segments, &mut self.next)?;
        }
        if appender.frame.start >= self.sizes.segment_bytes {
            appender.sync(self.segments)?;
            *appender = Appender::new(appender.frame.segment.next(), &self.next);
        }
        appender.values.extend_from_slice(value);
        let place = appender.frame.add(key, Some(value));
        Ok(self.retain(key, place))
    }

    pub fn flush(&mut self) -> Result<(), Fault> {
        self.kept.flush(self.segments, &mut self.next)?;
        self.index.flush(self.segments, &mut self.next)
    }

    /// Returns the checkpoint once all that it points to is durable.
    pub fn finish(mut self) -> Result<Checkpoint, Fault> {
        self.flush()?;
        self.kept.sync(self.segments)?;
        self.index.sync(self.segments)?;
        Ok(Checkpoint { kept_head: self.kept.frame.segment, index_head: self.index.frame.segment, ..self.next })
    }
}

/// Adds frames to one segment.
struct Appender {
    frame: FrameBuilder,
    values: Vec<u8>,
    /// Opened by the first write.
    file: Option<Arc<dyn DiskFile>>,
    is_new: bool,
}

impl Appender {
    fn new(id: SegmentId, checkpoint: &Checkpoint) -> Self {
        let length = checkpoint.segments.get(&id).map_or(0, |usage| usage.length);
        Self { frame: FrameBuilder::new(id, length), values: Vec::new(), file: None, is_new: length == 0 }
    }

    fn flush(&mut self, segments: &Segments, next: &mut Checkpoint) -> Result<(), Fault> {
        if self.frame.table.is_empty() {
            return Ok(());
        }
        let id = self.frame.segment;
        let file = match &self.file {
            Some(file) => file,
            None if self.is_new => self.file.insert(segments.disk.create(&id.to_string())?),
            None => self.file.insert(segments.file(id)?),
        };
        let header = self.frame.header(next.salt, next.end.commit);
        file.write_parts(self.frame.start, &mut [&header[..], &self.values, &self.frame.table].map(IoSlice::new))?;
        next.segments.entry(id).or_default().length = self.frame.end();
        self.frame = FrameBuilder::new(id, self.frame.end());
        self.values.clear();
        Ok(())
    }

    fn sync(&self, segments: &Segments) -> Result<(), Fault> {
        let Some(file) = &self.file else { return Ok(()) };
        file.sync().and_then(|()| if self.is_new { segments.disk.sync() } else { Ok(()) }).map_err(Fault::Untrusted)
    }
}

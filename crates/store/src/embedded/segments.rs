//! Reads from segment files. Nothing leaves here unverified.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::disk::{Disk, DiskFile};
use super::fault::Fault;
use super::frame::{self, Frame};
use super::place::{Place, SegmentId};

/// Leaves most of the usual limit of 1,024 descriptors to connections.
const OPEN_FILES_MAX: usize = 128;

pub struct Segments {
    pub disk: Arc<dyn Disk>,
    pub salt: u64,
    open: Mutex<BTreeMap<SegmentId, Arc<dyn DiskFile>>>,
}

impl Segments {
    pub fn new(disk: Arc<dyn Disk>, salt: u64) -> Self {
        Self { disk, salt, open: Mutex::default() }
    }

    pub fn file(&self, id: SegmentId) -> Result<Arc<dyn DiskFile>, Fault> {
        if let Some(file) = self.open.lock().get(&id) {
            return Ok(file.clone());
        }
        let file = self.disk.open(&id.to_string()).map_err(|error| Fault::reading(id, error))?;
        let mut open = self.open.lock();
        if open.len() >= OPEN_FILES_MAX {
            // Few are in use at a time, and those are soon opened again.
            open.clear();
        }
        open.insert(id, file.clone());
        Ok(file)
    }

    /// Comes before its file is removed or recycled.
    pub fn close(&self, id: SegmentId) {
        self.open.lock().remove(&id);
    }

    fn read_unverified(&self, id: SegmentId, offset: u64, bytes: usize) -> Result<Vec<u8>, Fault> {
        self.file(id)?.read(offset, bytes).map_err(|error| Fault::reading(id, error))
    }

    pub fn read(&self, place: Place) -> Result<Vec<u8>, Fault> {
        let bytes = self.read_unverified(place.segment, place.offset.into(), place.length as usize)?;
        if crc32fast::hash(&bytes) != place.checksum {
            return Err(bad_bytes(place.segment, place.offset.into()));
        }
        Ok(bytes)
    }

    /// Shows, without reading it all, that the file is this segment and holds `length` bytes.
    pub fn identify(&self, id: SegmentId, length: u64) -> Result<(), Fault> {
        if self.file(id)?.length()? < length {
            return Err(Fault::damaged(id, "is cut short"));
        }
        if self.read_unverified(id, 0, frame::TAG_BYTES)? != frame::tag(self.salt, id) {
            return Err(Fault::damaged(id, "begins with damage, or is another file under this name"));
        }
        Ok(())
    }

    /// Visits every frame that can be found from `offset` on.
    pub fn search(&self, id: SegmentId, offset: u64, visit: impl FnMut(Frame)) -> Result<(), Fault> {
        let bytes = self.file(id)?.read_from(offset).map_err(|error| Fault::reading(id, error))?;
        frame::frames(self.salt, id, offset, &bytes).for_each(visit);
        Ok(())
    }

    /// Visits every frame in the first `length` bytes, and then fails unless they fill them.
    pub fn walk(&self, id: SegmentId, length: u64, mut visit: impl FnMut(Frame)) -> Result<(), Fault> {
        let bytes = self.read_unverified(id, 0, length as usize)?;
        let mut reached = 0;
        for frame in frame::frames(self.salt, id, 0, &bytes) {
            if frame.start == reached {
                reached = frame.end.offset;
            }
            visit(frame);
        }
        if reached == length { Ok(()) } else { Err(bad_bytes(id, reached)) }
    }
}

pub fn bad_bytes(id: SegmentId, offset: u64) -> Fault {
    Fault::damaged(id, format!("fails its checksum after byte {offset}"))
}

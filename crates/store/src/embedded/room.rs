//! The room on the disk: whether it is nearly full, the reserve for when it is, and the spare files.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use super::disk::{Disk, DiskFile};
use super::fault::Fault;
use super::place::{SegmentId, Series};
use super::sizes::{RESERVE_SEGMENTS, ROOM_SEGMENTS_MIN, ROOM_SEGMENTS_RECOVERED, SPARE_SEGMENTS_MAX, Sizes};

const RESERVE_FILE: &str = "reserve";
const SPARE_SUFFIX: &str = ".spare";

pub struct Room {
    disk: Arc<dyn Disk>,
    sizes: Sizes,
    is_nearly_full: AtomicBool,
    has_reserve: Mutex<bool>,
    spares: Mutex<Vec<String>>,
}

impl Room {
    pub fn new(disk: Arc<dyn Disk>, sizes: Sizes, files: &[(String, u64)]) -> io::Result<Self> {
        let has_reserve = files.contains(&(RESERVE_FILE.into(), sizes.segments(RESERVE_SEGMENTS))).into();
        let is_spare = |name: &&String| name.strip_suffix(SPARE_SUFFIX).and_then(SegmentId::of_file).is_some();
        let spares = Mutex::new(files.iter().map(|(name, _)| name).filter(is_spare).cloned().collect());
        let room = Self { disk, sizes, is_nearly_full: false.into(), has_reserve, spares };
        room.measure()?;
        Ok(room)
    }

    pub fn is_nearly_full(&self) -> bool {
        self.is_nearly_full.load(Relaxed)
    }

    fn set_nearly_full(&self, is_nearly_full: bool) {
        match (self.is_nearly_full.swap(is_nearly_full, Relaxed), is_nearly_full) {
            (false, true) => tracing::warn!("the disk is nearly full: new work is refused until there is room again"),
            (true, false) => tracing::info!("the disk has room again"),
            _ => {}
        }
    }

    /// Returns the room in segments.
    fn measure(&self) -> io::Result<u64> {
        let spares = self.spares.lock().len() as u64;
        let room = self.disk.volume()?.available_bytes / self.sizes.segment_bytes + spares;
        if room < ROOM_SEGMENTS_MIN {
            self.set_nearly_full(true);
        }
        Ok(room)
    }

    /// Notices when room has gone or come back. Under a quota, only making the reserve shows that it is back.
    pub fn review(&self) -> Result<(), Fault> {
        let mut has_reserve = self.has_reserve.lock();
        let needed = ROOM_SEGMENTS_RECOVERED + if *has_reserve { 0 } else { RESERVE_SEGMENTS };
        if self.measure()? >= needed {
            *has_reserve = *has_reserve || self.make_reserve()?;
            self.set_nearly_full(!*has_reserve);
        }
        Ok(())
    }

    fn make_reserve(&self) -> Result<bool, Fault> {
        let bytes = self.sizes.segments(RESERVE_SEGMENTS);
        match self.disk.create(RESERVE_FILE).and_then(|file| file.allocate(bytes)).map_err(Fault::Io) {
            Err(fault) if fault.is_lack_of_room() => self.remove(RESERVE_FILE).map(|()| false),
            // Such a file system cannot promise room to anyone.
            Err(Fault::Io(error)) if error.kind() == ErrorKind::Unsupported => Ok(true),
            outcome => outcome.map(|()| true),
        }
    }

    /// Runs `write`, and once more out of the reserve if the disk was full.
    pub fn with_reserve<T>(&self, mut write: impl FnMut() -> Result<T, Fault>) -> Result<T, Fault> {
        match write() {
            Err(fault) if fault.is_lack_of_room() => {
                let mut has_reserve = self.has_reserve.lock();
                *has_reserve = false;
                self.set_nearly_full(true);
                self.remove(RESERVE_FILE)?;
                drop(has_reserve);
                self.drop_spares()?;
                // Some file systems hand out freed blocks only once their removal is durable.
                self.disk.sync().map_err(Fault::Untrusted)?;
                write()
            }
            outcome => outcome,
        }
    }

    /// The file may hold the frames of an earlier segment. Its name is not yet durable.
    pub fn new_log_file(&self, id: SegmentId) -> io::Result<Arc<dyn DiskFile>> {
        self.measure()?;
        let (name, spare) = (id.to_string(), self.spares.lock().pop());
        match spare {
            Some(spare) => self.disk.rename(&spare, &name).and_then(|()| self.disk.open(&name)),
            None => self.disk.create(&name),
        }
    }

    /// Recycles or removes the file of a segment that nothing needs any more.
    pub fn give_back(&self, id: SegmentId, length: u64) -> Result<(), Fault> {
        let is_usual = id.series() == Series::Log && length <= self.sizes.segments(2);
        if !is_usual || self.spares.lock().len() >= SPARE_SEGMENTS_MAX {
            return self.remove(&id.to_string());
        }
        let spare = format!("{id}{SPARE_SUFFIX}");
        self.disk.rename(&id.to_string(), &spare)?;
        self.spares.lock().push(spare);
        Ok(())
    }

    pub fn drop_spares(&self) -> Result<(), Fault> {
        let spares = std::mem::take(&mut *self.spares.lock());
        spares.iter().try_for_each(|spare| self.remove(spare))
    }

    pub fn remove(&self, name: &str) -> Result<(), Fault> {
        match self.disk.remove(name) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }
}

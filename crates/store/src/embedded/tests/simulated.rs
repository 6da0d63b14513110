//! A disk in memory that can fill up, stop at any operation, and lose whatever was not synced.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, IoSlice};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

use crate::embedded::disk::{Disk, DiskFile, Volume};
use crate::embedded::mark;

const SECTOR_BYTES: usize = 512;

type Names = BTreeMap<String, usize>;
/// The name that goes, and the one that comes with its file.
type Rename = (Option<String>, Option<(String, usize)>);

#[derive(Clone, Default)]
pub struct SimulatedDisk(Arc<Mutex<State>>);

#[derive(Clone, Default)]
pub struct State {
    files: Vec<Content>,
    names: Names,
    synced_names: Names,
    /// Since the last sync.
    renames: Vec<Rename>,
    /// Once this many changes have been made, every further one fails, as if the process had ended.
    pub changes_left: Option<u32>,
    pub capacity: Option<usize>,
    pub fails_syncs: bool,
    /// As on Linux, what a failed sync left unwritten can still be read, but no later sync writes it.
    pub forgets_after_failed_sync: bool,
    pub opens: u64,
    pub syncs: u64,
    pub bytes_written: u64,
}

#[derive(Clone, Default)]
struct Content {
    current: Vec<u8>,
    synced: Vec<u8>,
    unsynced: Vec<Change>,
}

#[derive(Clone)]
enum Change {
    Length(usize),
    /// Its offset, and all that it held after a write.
    Sector(usize, Vec<u8>),
}

impl Content {
    fn resize(&mut self, length: usize) {
        self.current.truncate(length);
        self.current.append(&mut vec![0; length - self.current.len()]);
        self.unsynced.push(Change::Length(length));
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) {
        let end = offset + bytes.len();
        if self.current.len() < end {
            self.resize(end);
        }
        self.current[offset..end].copy_from_slice(bytes);
        for start in (offset - offset % SECTOR_BYTES..end).step_by(SECTOR_BYTES) {
            let sector = &self.current[start..self.current.len().min(start + SECTOR_BYTES)];
            self.unsynced.push(Change::Sector(start, sector.into()));
        }
    }

    fn write_back(&mut self, mut is_kept: impl FnMut(&Change) -> bool) {
        for change in std::mem::take(&mut self.unsynced).into_iter().filter(|change| is_kept(change)) {
            match change {
                Change::Length(length) => self.synced.resize(length, 0),
                Change::Sector(start, new) => {
                    let old = self.synced.get_mut(start..).unwrap_or_default();
                    let shared = old.len().min(new.len());
                    old[..shared].copy_from_slice(&new[..shared]);
                }
            }
        }
    }
}

impl SimulatedDisk {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    pub fn copy(&self) -> Self {
        Self(Arc::new(self.state().clone().into()))
    }

    /// As claiming a real folder does, this makes sure of the file that carries the lock.
    pub fn claim(&self) -> Arc<dyn Disk> {
        if self.open(mark::FILE).is_err() {
            self.state().add(mark::FILE);
        }
        Arc::new(self.clone())
    }

    pub fn content(&self, name: &str) -> Vec<u8> {
        self.open(name).unwrap().read_from(0).unwrap()
    }

    pub fn replace(&self, name: &str, content: &[u8]) {
        self.create(name).unwrap().write(0, content).unwrap();
    }
}

impl State {
    /// Keeps or undoes each unsynced change of a name, of a length and of a sector by itself. So a sector that was
    /// written twice may be left as it was in between.
    pub fn cut_power(&mut self, rng: &mut Rng) {
        let odds = [0.0, 0.5, 0.9][rng.usize(..3)];
        for rename in std::mem::take(&mut self.renames).into_iter().filter(|_| rng.f32() < odds) {
            rename_in(&mut self.synced_names, rename);
        }
        self.names = self.synced_names.clone();
        for content in &mut self.files {
            content.write_back(|_| rng.f32() < odds);
            content.current.clone_from(&content.synced);
        }
    }

    pub fn used_bytes(&self) -> usize {
        self.names.values().map(|file| self.files[*file].current.len()).sum()
    }

    fn available_bytes(&self) -> usize {
        self.capacity.map_or(1 << 40, |capacity| capacity.saturating_sub(self.used_bytes()))
    }

    fn change(&mut self) -> io::Result<()> {
        if let Some(left) = &mut self.changes_left {
            *left = left.checked_sub(1).ok_or_else(|| io::Error::other("the process has ended"))?;
        }
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        self.syncs += 1;
        if self.fails_syncs { Err(io::Error::other("the sync failed")) } else { self.change() }
    }

    fn file(&self, name: &str) -> io::Result<usize> {
        self.names.get(name).copied().ok_or_else(|| ErrorKind::NotFound.into())
    }

    fn add(&mut self, name: &str) -> usize {
        self.files.push(Content::default());
        self.rename(None, Some((name, self.files.len() - 1)));
        self.files.len() - 1
    }

    fn rename(&mut self, from: Option<&str>, to: Option<(&str, usize)>) {
        let rename = (from.map(String::from), to.map(|(name, file)| (name.into(), file)));
        rename_in(&mut self.names, rename.clone());
        self.renames.push(rename);
    }
}

fn rename_in(names: &mut Names, (from, to): Rename) {
    // A file has one name, also if an earlier rename of it was undone.
    names.retain(|name, file| Some(name) != from.as_ref() && to.as_ref().is_none_or(|(_, moved)| moved != file));
    names.extend(to);
}

impl Disk for SimulatedDisk {
    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        let state = self.state();
        Ok(state.names.iter().map(|(name, file)| (name.clone(), state.files[*file].current.len() as u64)).collect())
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let mut state = self.state();
        state.opens += 1;
        Ok(Arc::new(SimulatedFile(self.clone(), state.file(name)?)))
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let mut state = self.state();
        state.change()?;
        let file = state.file(name).unwrap_or_else(|_| state.add(name));
        state.files[file].resize(0);
        Ok(Arc::new(SimulatedFile(self.clone(), file)))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.state();
        let file = state.file(from)?;
        state.change().map(|()| state.rename(Some(from), Some((to, file))))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut state = self.state();
        state.file(name)?;
        state.change().map(|()| state.rename(Some(name), None))
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.state();
        state.sync()?;
        (state.synced_names, state.renames) = (state.names.clone(), Vec::new());
        Ok(())
    }

    fn volume(&self) -> io::Result<Volume> {
        let state = self.state();
        Ok(Volume {
            capacity_bytes: state.capacity.unwrap_or(0) as u64,
            available_bytes: state.available_bytes() as u64,
        })
    }
}

struct SimulatedFile(SimulatedDisk, usize);

impl DiskFile for SimulatedFile {
    fn length(&self) -> io::Result<u64> {
        Ok(self.0.state().files[self.1].current.len() as u64)
    }

    fn read(&self, offset: u64, bytes: usize) -> io::Result<Vec<u8>> {
        let state = self.0.state();
        let rest = state.files[self.1].current.get(offset as usize..).unwrap_or_default();
        rest.get(..bytes).map(Vec::from).ok_or_else(|| ErrorKind::UnexpectedEof.into())
    }

    /// The last write before the process ends, and one that fills the disk, are cut short.
    fn write_parts(&self, offset: u64, parts: &mut [IoSlice]) -> io::Result<()> {
        let (bytes, offset) = (parts.iter().map(|part| &**part).collect::<Vec<_>>().concat(), offset as usize);
        let mut state = self.0.state();
        state.change()?;
        state.bytes_written += bytes.len() as u64;
        let room = (state.files[self.1].current.len() + state.available_bytes()).saturating_sub(offset);
        let (written, error) = match state.changes_left {
            Some(0) if bytes.len() > SECTOR_BYTES => (room.min(bytes.len() / 2), ErrorKind::Other),
            _ => (room.min(bytes.len()), ErrorKind::StorageFull),
        };
        if written > 0 {
            state.files[self.1].write(offset, &bytes[..written]);
        }
        if written < bytes.len() { Err(error.into()) } else { Ok(()) }
    }

    fn allocate(&self, bytes: u64) -> io::Result<()> {
        self.write(0, &vec![0; bytes as usize])
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.0.state();
        let outcome = state.sync();
        if outcome.is_ok() || state.forgets_after_failed_sync {
            state.files[self.1].write_back(|change| outcome.is_ok() || matches!(change, Change::Length(_)));
        }
        outcome
    }
}

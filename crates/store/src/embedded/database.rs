//! What commits, reads and upkeep share, and the paths of commits and reads.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;

use bytes::Bytes;
use parking_lot::{Condvar, Mutex};

use super::checkpoint::Checkpoint;
use super::disk::DiskFile;
use super::fault::Fault;
use super::index::Entry;
use super::layer::Layer;
use super::log::Log;
use super::mark::Mark;
use super::place::{Place, index_key};
use super::room::Room;
use super::segments::Segments;
use super::sizes::Sizes;
use super::view::{Base, Span, Version};
use crate::{CommitError, Key, StoreError, Write};

/// Commits wait while the latest layer is this full, so that memory and replay are bounded.
const FULLNESS_MAX: u64 = 2;

#[derive(Clone, Copy)]
pub struct Owner {
    pub space: u16,
    epoch: u64,
}

pub struct Database {
    pub place: String,
    pub sizes: Sizes,
    pub segments: Segments,
    pub room: Room,
    pub mark: Arc<dyn DiskFile>,
    /// Held through each commit, and taken before `state`.
    writer: Mutex<Writer>,
    pub state: Mutex<State>,
    /// Signals a change of `state` that waiting commits should look at.
    pub eased: Condvar,
    pub upkeep_thread: OnceLock<Thread>,
    /// The number of the commit that is under way, or zero.
    running_commit: AtomicU64,
}

struct Writer {
    log: Log,
    /// Epochs need not be stored, because no owner outlives the folder's lock.
    epochs: HashMap<u16, u64>,
}

pub struct State {
    pub latest: Layer,
    pub base: Base,
    /// Why nothing more will be written.
    pub failure: Option<StoreError>,
    /// Why the last try at a checkpoint failed.
    pub stall: Option<StoreError>,
    /// Why a commit failed since upkeep last ran. Owners are turned away meanwhile, so that they do not spin.
    pub refusal: Option<StoreError>,
}

impl Database {
    pub fn new(
        place: String,
        sizes: Sizes,
        (segments, room, mark): (Segments, Room, Arc<dyn DiskFile>),
        checkpoint: &Checkpoint,
        latest: Layer,
    ) -> Self {
        let writer = Writer { log: Log::new(latest.end, sizes.segment_bytes), epochs: HashMap::new() }.into();
        let base = Base { frozen: None, version: Arc::new(Version { root: checkpoint.root }) };
        let state = State { latest, base, failure: None, stall: None, refusal: None }.into();
        let (eased, upkeep_thread, running_commit) = Default::default();
        Self { place, sizes, segments, room, mark, writer, state, eased, upkeep_thread, running_commit }
    }

    pub fn acquire(&self, space: u16) -> Result<Owner, StoreError> {
        let mut writer = self.writer.lock();
        // After a failure the owner must get as far as a commit, which tells it to end.
        if let State { refusal: Some(refusal), failure: None, .. } = &*self.state.lock() {
            return Err(refusal.clone());
        }
        let epoch = writer.epochs.entry(space).or_default();
        *epoch += 1;
        Ok(Owner { space, epoch: *epoch })
    }

    pub fn commit(&self, owner: Owner, writes: &[Write]) -> Result<(), CommitError> {
        let mut writer = self.writer.lock();
        if writer.epochs[&owner.space] != owner.epoch {
            return Err(CommitError::Fenced);
        }
        if writes.is_empty() {
            return Ok(());
        }
        self.running_commit.store(writer.log.end.commit + 1, Relaxed);
        let outcome = self.await_turn().and_then(|()| {
            self.append(&mut writer.log, owner.space, writes).map_err(|fault| match self.note(&fault) {
                error if matches!(fault, Fault::Io(_)) => CommitError::Unknown(error),
                error => CommitError::Fatal(error),
            })
        });
        self.running_commit.store(0, Relaxed);
        if let Err(CommitError::Unknown(error)) = &outcome {
            self.state.lock().refusal = Some(error.clone());
        }
        outcome
    }

    fn await_turn(&self) -> Result<(), CommitError> {
        let mut state = self.state.lock();
        loop {
            match (&state.failure, &state.stall) {
                (Some(failure), _) => return Err(CommitError::Fatal(failure.clone())),
                _ if !self.holds_commits_back(&state) => return Ok(()),
                (_, Some(stall)) => return Err(CommitError::Unknown(stall.clone())),
                _ => self.eased.wait(&mut state),
            }
        }
    }

    pub fn holds_commits_back(&self, state: &State) -> bool {
        state.latest.fullness(&self.sizes) >= FULLNESS_MAX
    }

    fn append(&self, log: &mut Log, space: u16, writes: &[Write]) -> Result<(), Fault> {
        let changes = self.room.with_reserve(|| log.append(&self.segments, &self.room, space, writes))?;
        Mark { salt: self.segments.salt, commit: log.end.commit }.write(&*self.mark).map_err(Fault::Untrusted)?;
        let mut state = self.state.lock();
        state.latest.add(changes, log.end);
        if state.stall.is_none() && state.latest.fullness(&self.sizes) > 0 {
            self.upkeep_thread.get().into_iter().for_each(Thread::unpark);
        }
        Ok(())
    }

    /// Words a fault of a write. Unless it may be tried again, it also ends all writing.
    pub fn note(&self, fault: &Fault) -> StoreError {
        let error = fault.at(&self.place);
        if !matches!(fault, Fault::Io(_)) {
            self.state.lock().failure.get_or_insert_with(|| error.clone());
            self.eased.notify_all();
        }
        error
    }

    pub fn running_commit(&self) -> Option<u64> {
        Some(self.running_commit.load(Relaxed)).filter(|commit| *commit > 0)
    }

    pub fn get(&self, space: u16, keys: &[Key]) -> Result<Vec<Option<Bytes>>, Fault> {
        let keys: Vec<_> = keys.iter().map(|key| index_key(space, key)).collect();
        let state = self.state.lock();
        let (latest, base) =
            (keys.iter().map(|key| state.latest.changes.get(key).copied()).collect(), state.base.clone());
        drop(state);
        let places = base.find(&self.segments, &keys, latest)?;
        places.into_iter().map(|place| place.map(|place| self.value(place)).transpose()).collect()
    }

    /// `read` runs while the entry's segment is sure to be there.
    pub fn scan<T>(
        &self,
        space: u16,
        range: Range<&[u8]>,
        (records, bytes): (usize, usize),
        read: impl FnMut(Entry) -> Result<T, Fault>,
    ) -> Result<Vec<T>, Fault> {
        let (from, until) = (index_key(space, range.start), index_key(space, range.end));
        let span = Span { from: &from, until: Some(&until), records, bytes };
        let state = self.state.lock();
        let (latest, base) = (span.of(&state.latest), state.base.clone());
        drop(state);
        base.scan(&self.segments, &latest, span)?.into_iter().map(read).collect()
    }

    pub fn value(&self, place: Place) -> Result<Bytes, Fault> {
        self.segments.read(place).map(Bytes::from)
    }
}

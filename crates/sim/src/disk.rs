//! The store in memory, behind every failure that the contract of a store allows.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use store::{CommitError, Key, Location, Snapshot, Space, Store, StoreError, Write};

use crate::history::{Event, Fault};
use crate::plan::{Rate, pick};
use crate::world::{Weather, World};

/// The catalog's commits are few, so they fail this much more often.
const CATALOG_FACTOR: u32 = 5;
/// Opening a shard takes dozens of reads, so each fails this much less often.
const READ_DIVISOR: u32 = 5;

type Commit = (Arc<dyn Space>, Vec<Write>);

pub struct Disk {
    durable: Arc<dyn Store>,
    /// Commits that were reported as failed and are still on their way. Only the store's fence stops them.
    delayed: Mutex<Vec<Commit>>,
    /// A space that cannot be reached.
    away: Mutex<Option<u16>>,
}

impl Default for Disk {
    fn default() -> Self {
        let durable = store::open(&Location::Memory, shard::FORMAT_VERSION).expect("memory is always there");
        Self { durable, delayed: Mutex::default(), away: Mutex::default() }
    }
}

impl Disk {
    pub fn take_away(&self, space: u16) {
        *self.away.lock() = Some(space);
    }

    /// Nothing that was decided while it was away can be committed afterwards.
    pub fn bring_back(&self) {
        self.away.lock().take().into_iter().for_each(|space| self.fence(space));
    }

    /// As if another server had acquired the space.
    fn fence(&self, space: u16) {
        self.durable.acquire(space).expect("memory is always there");
    }

    fn is_away(&self, space: u16) -> bool {
        *self.away.lock() == Some(space)
    }
}

impl World {
    pub fn land_a_late_commit(&self) {
        let delayed = self.disk.delayed.lock().pop();
        if delayed.is_some_and(|(space, writes)| space.commit(writes).is_ok()) {
            self.record(Event::Fault(Fault::CommitLandedLate));
        }
    }

    fn reach(&self, space: u16) -> Result<(), StoreError> {
        if self.disk.is_away(space) || self.suffers(Rate(self.plan.store_faults.0 / READ_DIVISOR)) {
            self.record(Event::Fault(Fault::ReadFailed));
            return Err(unavailable());
        }
        Ok(())
    }
}

fn unavailable() -> StoreError {
    StoreError::Unavailable { place: "simulated".into(), reason: "a planned fault".into() }
}

pub struct FaultyStore(pub Arc<World>);

impl Store for FaultyStore {
    fn acquire(&self, number: u16) -> Result<Arc<dyn Space>, StoreError> {
        self.0.reach(number)?;
        Ok(Arc::new(FaultySpace { world: self.0.clone(), number, durable: self.0.disk.durable.acquire(number)? }))
    }

    fn snapshot(&self) -> Result<Snapshot, StoreError> {
        self.0.disk.durable.snapshot()
    }
}

struct FaultySpace {
    world: Arc<World>,
    number: u16,
    durable: Arc<dyn Space>,
}

impl FaultySpace {
    fn next_fault(&self) -> Option<Fault> {
        let Self { world, number, .. } = self;
        if world.disk.is_away(*number) {
            return Some(Fault::CommitLost);
        }
        let rate = Rate(world.plan.store_faults.0 * if *number == 0 { CATALOG_FACTOR } else { 1 });
        world.suffers(rate).then(|| match world.weather() == Weather::Deadly && fastrand::u8(..20) == 0 {
            true => Fault::CommitFatal,
            false => pick([Fault::CommitLost, Fault::CommitUnconfirmed, Fault::CommitDelayed, Fault::CommitFenced]),
        })
    }
}

impl Space for FaultySpace {
    fn commit(&self, writes: Vec<Write>) -> Result<(), CommitError> {
        let (world, fault) = (&self.world, self.next_fault());
        if fault == Some(Fault::CommitFenced) {
            world.disk.fence(self.number);
        }
        let Some(fault) = fault.filter(|fault| *fault != Fault::CommitFenced) else {
            let committed = Event::Committed { space: self.number, writes: writes.len() };
            let outcome = self.durable.commit(writes);
            world.record(if outcome.is_ok() { committed } else { Event::Fault(Fault::CommitFenced) });
            return outcome;
        };
        world.record(Event::Fault(fault));
        if fault == Fault::CommitDelayed {
            world.disk.delayed.lock().push((self.durable.clone(), writes));
        } else if fault == Fault::CommitUnconfirmed || (fault == Fault::CommitFatal && fastrand::bool()) {
            _ = self.durable.commit(writes);
        }
        Err(if fault == Fault::CommitFatal { CommitError::Fatal } else { CommitError::Unknown }(unavailable()))
    }

    fn get(&self, keys: &[Key]) -> Result<Vec<Option<Bytes>>, StoreError> {
        self.world.reach(self.number)?;
        self.durable.get(keys)
    }

    fn scan(&self, range: Range<&[u8]>, max_records: usize, max_bytes: usize) -> Result<Vec<(Key, Bytes)>, StoreError> {
        self.world.reach(self.number)?;
        self.durable.scan(range, max_records, max_bytes)
    }

    fn scan_keys(&self, range: Range<&[u8]>, max_records: usize) -> Result<Vec<Key>, StoreError> {
        self.world.reach(self.number)?;
        self.durable.scan_keys(range, max_records)
    }
}

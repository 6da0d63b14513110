//! The store on a simulated disk, with tiny segments and pages, and with upkeep stepped by hand.

mod crashes;
mod damage;
mod room;
mod simulated;
mod threads;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;

use self::simulated::SimulatedDisk;
use super::database::Database;
use super::fault::Fault;
use super::recovery::recover;
use super::sizes::Sizes;
use super::snapshot::EmbeddedSnapshot;
use super::upkeep::{Pace, Upkeep};
use crate::{CommitError, Key, Record, StoreError, Write};

const FORMAT: u32 = 1;
const SIZES: Sizes = Sizes { segment_bytes: 4096, page_bytes: 256, checkpoint_keys: 48 };
const SPACES: u16 = 2;

type Model = BTreeMap<(u16, Key), Bytes>;

fn apply(model: &mut Model, space: u16, writes: &[Write]) {
    for (key, value) in writes {
        match value {
            Some(value) => model.insert((space, key.clone()), value.clone()),
            None => model.remove(&(space, key.clone())),
        };
    }
}

fn model_of(records: impl Iterator<Item = Result<Record, StoreError>>) -> Result<Model, StoreError> {
    records.map(|record| record.map(|Record { space, key, value }| ((space, key), value))).collect()
}

fn noise(rng: &mut Rng, bytes: usize) -> Bytes {
    let mut noise = vec![0; bytes];
    rng.fill(&mut noise);
    noise.into()
}

fn any_key(rng: &mut Rng) -> Key {
    let mut key = rng.u8(..).to_be_bytes().to_vec();
    // Some keys are empty, and some are longer than a page.
    key.resize([0, 2, 300].get(rng.usize(..60)).copied().unwrap_or(1), 7);
    key
}

/// Scattered changes, or the deletion of a whole range.
fn any_writes(rng: &mut Rng, model: &Model, space: u16) -> Vec<Write> {
    if rng.u8(..25) == 0 {
        let doomed = model.range((space, any_key(rng))..(space + 1, Key::new())).take(rng.usize(..300));
        return doomed.map(|((_, key), _)| (key.clone(), None)).collect();
    }
    let write = |rng: &mut Rng| {
        let most = [1, 9000, 900].get(rng.usize(..80)).copied().unwrap_or(120);
        let bytes = rng.usize(..most);
        (any_key(rng), (rng.u8(..3) > 0).then(|| noise(rng, bytes)))
    };
    (0..rng.usize(1..12)).map(|_| write(rng)).collect::<BTreeMap<_, _>>().into_iter().collect()
}

struct Running {
    database: Arc<Database>,
    upkeep: Upkeep,
}

impl Running {
    fn open(disk: &SimulatedDisk) -> Result<Self, Fault> {
        Self::with_sizes(disk, SIZES)
    }

    fn with_sizes(disk: &SimulatedDisk, sizes: Sizes) -> Result<Self, Fault> {
        recover(disk.claim(), "data", sizes, FORMAT).map(|(database, upkeep)| Self { database, upkeep })
    }

    /// Runs upkeep where the commit would wait for it.
    fn commit(&mut self, space: u16, writes: &[Write]) -> Result<(), CommitError> {
        while self.would_wait() {
            self.upkeep.step(Pace::Busy);
        }
        let owner = self.database.acquire(space).map_err(CommitError::Unknown)?;
        self.database.commit(owner, writes)
    }

    fn would_wait(&self) -> bool {
        let state = self.database.state.lock();
        self.database.holds_commits_back(&state) && state.failure.is_none() && state.stall.is_none()
    }

    fn settle(&mut self) {
        assert!((0..200).any(|_| !self.upkeep.step(Pace::Thorough)), "upkeep should come to rest");
    }

    fn snapshot(&self) -> EmbeddedSnapshot {
        EmbeddedSnapshot::take(self.database.clone())
    }

    fn contents(&self) -> Result<Model, StoreError> {
        model_of(self.snapshot())
    }
}

//! A seeded run of commits, reads, snapshots and upkeep against a sorted map, ended again and again at any operation
//! of the disk. `QUEUEBRIDGE_TEST_SEEDS` sets how many seeds are tried.

use super::*;
use crate::embedded::checkpoint;
use crate::embedded::disk::Disk;
use crate::embedded::place::split_key;

/// With seed 11, moving the pages of one sparse segment leaves another one sparse, again and again.
const SEEDS: u64 = 24;
const LIVES: usize = 30;

struct Run {
    rng: Rng,
    disk: SimulatedDisk,
    /// All that was acknowledged, or was shown after a start.
    model: Model,
    /// The same with a commit that failed, and may have landed.
    doubt: Option<Model>,
}

impl Run {
    /// From a start until the disk stops.
    fn live(&mut self) {
        let most = [8, 60, 600][self.rng.usize(..3)];
        self.disk.state().changes_left = Some(self.rng.u32(..most));
        self.disk.state().forgets_after_failed_sync = self.rng.bool();
        // Segments follow the size of the volume, which may change.
        let segment_bytes = SIZES.segment_bytes >> self.rng.u8(..2);
        let mut store = match Running::with_sizes(&self.disk, Sizes { segment_bytes, ..SIZES }) {
            Ok(store) => store,
            Err(Fault::Io(_) | Fault::Untrusted(_)) => return assert!(self.has_ended()),
            Err(fault) => panic!("a crash is not damage: {fault}"),
        };
        self.accept(store.contents().unwrap());
        let mut snapshot = None;
        while !self.has_ended() {
            match self.rng.u8(..24) {
                0 => _ = store.upkeep.step(Pace::Thorough),
                1 => _ = store.upkeep.step(Pace::Overdue),
                2 | 3 => _ = store.upkeep.step(Pace::Busy),
                4 => _ = store.upkeep.freeze(Pace::Overdue),
                5 => match snapshot.take() {
                    Some((snapshot, model)) => assert!(model_of(snapshot).unwrap() == model),
                    None => snapshot = Some((store.snapshot(), self.model.clone())),
                },
                6..10 => self.read(&store),
                _ => self.commit(&mut store),
            }
        }
    }

    fn accept(&mut self, found: Model) {
        assert!(found == self.model || Some(&found) == self.doubt.as_ref(), "the contents have changed");
        (self.model, self.doubt) = (found, None);
    }

    /// What a start shows must be durable at once, in each checkpoint, with no later sync to help.
    fn start_and_lose_power_and_a_checkpoint(&mut self) {
        self.disk.state().changes_left = None;
        self.accept(Running::open(&self.disk).unwrap().contents().unwrap());
        self.disk.state().cut_power(&mut self.rng);
        self.disk.remove(checkpoint::FILES[self.rng.usize(..2)]).unwrap();
        self.disk.sync().unwrap();
    }

    fn has_ended(&self) -> bool {
        self.disk.state().changes_left == Some(0)
    }

    fn commit(&mut self, store: &mut Running) {
        let space = self.rng.u16(..SPACES);
        let writes = any_writes(&mut self.rng, &self.model, space);
        if store.commit(space, &writes).is_ok() {
            apply(&mut self.model, space, &writes);
        } else {
            assert!(self.has_ended());
            apply(self.doubt.insert(self.model.clone()), space, &writes);
        }
    }

    fn read(&mut self, store: &Running) {
        let Self { rng, model, .. } = self;
        let space = rng.u16(..SPACES);
        let keys: Vec<_> = (0..4).map(|_| any_key(rng)).collect();
        let values: Vec<_> = keys.iter().map(|key| model.get(&(space, key.clone())).cloned()).collect();
        assert_eq!(store.database.get(space, &keys).unwrap(), values);

        let (range, max_records, max_bytes) = (&keys[0][..]..&keys[1][..], rng.usize(..40), rng.usize(1..3000));
        let within = model.iter().filter(|((of, key), _)| *of == space && range.contains(&&key[..]));
        let mut bytes = 0;
        let taken = within.take(max_records).take_while(|(_, value)| {
            bytes += value.len();
            bytes - value.len() < max_bytes
        });
        let expected: Vec<_> = taken.map(|((_, key), value)| (key.clone(), value.clone())).collect();
        let found = store.database.scan(space, range, (max_records, max_bytes), |(key, place)| {
            Ok((split_key(&key).1.to_vec(), store.database.value(place)?))
        });
        assert_eq!(found.unwrap(), expected);
    }

    /// Once all is deleted nothing may count as live, or some room would never come back.
    fn drain(mut self) {
        self.disk.state().changes_left = None;
        let mut store = Running::open(&self.disk).unwrap();
        self.model = store.contents().unwrap();
        store.settle();
        for (space, key) in self.model.into_keys() {
            store.commit(space, &[(key, None)]).unwrap();
        }
        store.settle();
        let checkpoint = &store.upkeep.checkpoint;
        assert!(checkpoint.segments.iter().all(|(id, usage)| usage.live == 0 && !checkpoint.is_sealed(*id)));
        assert!(self.disk.list().unwrap().len() <= 7, "{:?}", self.disk.list());
    }
}

#[test]
fn nothing_acknowledged_is_lost_whenever_the_process_or_the_power_ends() {
    let seeds = std::env::var("QUEUEBRIDGE_TEST_SEEDS").map_or(SEEDS, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        let mut run =
            Run { rng: Rng::with_seed(seed), disk: SimulatedDisk::default(), model: Model::new(), doubt: None };
        for _ in 0..LIVES {
            run.live();
            match run.rng.u8(..4) {
                0 => {}
                1 => run.start_and_lose_power_and_a_checkpoint(),
                _ => run.disk.state().cut_power(&mut run.rng),
            }
        }
        run.drain();
    }
}

#[test]
fn a_failed_sync_ends_all_writing() {
    let disk = SimulatedDisk::default();
    let mut store = Running::open(&disk).unwrap();
    let writes = [(b"key".to_vec(), Some(Bytes::new()))];
    store.commit(0, &writes).unwrap();
    for fails_syncs in [true, false] {
        disk.state().fails_syncs = fails_syncs;
        assert!(matches!(store.commit(0, &writes), Err(CommitError::Fatal(_))));
    }
}

#[test]
fn a_commit_that_is_shown_after_its_sync_failed_survives_a_power_cut() {
    let disk = SimulatedDisk::default();
    let put = |n: u8| [(vec![n], Some(vec![n; 2000].into()))];
    let mut store = Running::open(&disk).unwrap();
    store.commit(0, &put(1)).unwrap();
    disk.state().forgets_after_failed_sync = true;
    disk.state().fails_syncs = true;
    store.commit(0, &put(2)).unwrap_err();
    disk.state().fails_syncs = false;
    Running::open(&disk).unwrap().commit(0, &put(3)).unwrap();
    disk.state().cut_power(&mut Rng::with_seed(0));
    assert_eq!(Running::open(&disk).unwrap().contents().unwrap().len(), 3);
}

#[test]
fn a_failed_sync_is_reported_to_an_owner_that_was_being_turned_away() {
    let disk = SimulatedDisk::default();
    let mut store = Running::open(&disk).unwrap();
    let writes = [(b"key".to_vec(), Some(Bytes::new()))];
    disk.state().capacity = Some(0);
    assert!(matches!(store.commit(0, &writes), Err(CommitError::Unknown(_))));
    store.database.note(&Fault::Untrusted(std::io::Error::other("upkeep's sync failed meanwhile")));
    store.upkeep.step(Pace::Busy);
    assert!(matches!(store.commit(0, &writes), Err(CommitError::Fatal(_))));
}

#[test]
fn a_key_that_is_too_long_for_a_frame_is_refused() {
    let disk = SimulatedDisk::default();
    Running::open(&disk).unwrap().commit(0, &[(vec![1; 1 << 16], Some(Bytes::new()))]).unwrap_err();
    assert!(Running::open(&disk).unwrap().contents().unwrap().is_empty());
}

#[test]
fn a_commit_takes_one_sync_and_a_flowing_queue_leaves_the_index_alone() {
    let disk = SimulatedDisk::default();
    let mut store = Running::with_sizes(&disk, Sizes::for_volume(u64::MAX)).unwrap();
    store.commit(0, &[(vec![0], Some(Bytes::new()))]).unwrap();
    let before = disk.state().syncs;
    for n in 1..=100 {
        store.commit(0, &[(vec![n - 1], None), (vec![n], (n < 100).then(|| vec![n; 1000].into()))]).unwrap();
    }
    assert_eq!(disk.state().syncs - before, 100);
    store.settle();
    assert_eq!(store.upkeep.checkpoint.segments.len(), 1);
}

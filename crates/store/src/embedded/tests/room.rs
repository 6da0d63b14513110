//! How much disk the store takes, and what it does when there is no more.

use super::*;
use crate::embedded::disk::Disk;

const QUEUE_SIZES: Sizes = Sizes { segment_bytes: 32 << 10, page_bytes: 1024, checkpoint_keys: 4096 };
const SEGMENT: usize = QUEUE_SIZES.segment_bytes as usize;
const VALUE_BYTES: usize = 1000;
/// A record with its key in a frame and in the index.
const RECORD_BYTES: usize = VALUE_BYTES + 2 * 6 + 33;

fn put(n: u32) -> Write {
    (n.to_be_bytes().into(), Some(vec![n as u8; VALUE_BYTES].into()))
}

fn delete(n: u32) -> Write {
    (n.to_be_bytes().into(), None)
}

#[test]
fn the_disk_holds_twice_the_live_data_and_a_constant_when_one_in_a_hundred_stays() {
    const BACKLOG: u32 = 300;
    let disk = SimulatedDisk::default();
    let mut store = Running::with_sizes(&disk, QUEUE_SIZES).unwrap();
    let mut live = 0;
    // Upkeep runs only when commits wait for it, which is the worst that it can lag.
    for n in 0..30_000_u32 {
        let old = n.checked_sub(BACKLOG).filter(|old| old % 100 != 0);
        store.commit(0, &Vec::from_iter(old.map(delete).into_iter().chain([put(n)]))).unwrap();
        live += usize::from(old.is_none());
        assert!(disk.state().used_bytes() <= 2 * live * RECORD_BYTES + 24 * SEGMENT, "after {n}");
    }
    assert!(disk.state().bytes_written < 30_000 * RECORD_BYTES as u64 * 5 / 4);
    store.settle();
    assert!(disk.state().used_bytes() <= 2 * live * RECORD_BYTES + 6 * SEGMENT);
    assert_eq!(store.contents().unwrap().len(), live);
}

#[test]
fn a_snapshot_holds_back_only_the_segments_of_its_instant() {
    let disk = SimulatedDisk::default();
    let mut store = Running::with_sizes(&disk, QUEUE_SIZES).unwrap();
    store.commit(0, &[put(0)]).unwrap();
    let snapshot = store.snapshot();
    (1..3000).for_each(|n| store.commit(0, &[delete(n - 1), put(n)]).unwrap());
    assert!(disk.state().used_bytes() <= 24 * SEGMENT);
    assert_eq!(model_of(snapshot).unwrap().into_keys().collect::<Vec<_>>(), [(0, put(0).0)]);
}

#[test]
fn reading_the_oldest_of_a_long_backlog_does_not_open_its_files_again_and_again() {
    let disk = SimulatedDisk::default();
    let mut store = Running::open(&disk).unwrap();
    (0..800).for_each(|n| store.commit(0, &[put(n)]).unwrap());
    store.settle();
    let store = Running::open(&disk).unwrap();
    let before = disk.state().opens;
    (0..100).for_each(|_| assert_eq!(store.database.get(0, &[put(0).0]).unwrap(), [put(0).1]));
    assert!(disk.state().opens - before < 10);
}

/// Returns how many records it took.
fn fill(store: &mut Running) -> u32 {
    let is_last = |n: &u32| {
        store.commit(0, &[put(*n)]).unwrap();
        store.upkeep.step(Pace::Busy);
        store.database.room.is_nearly_full()
    };
    (0..).find(is_last).unwrap() + 1
}

/// Deletes in scattered order, so that no segment empties until the end.
fn drain(store: &mut Running, records: u32) {
    for n in (0..7).flat_map(|start| (start..records).step_by(7)) {
        store.commit(0, &[delete(n)]).unwrap();
        if n % 50 == 0 {
            store.upkeep.step(Pace::Thorough);
        }
    }
    store.settle();
}

#[test]
fn a_full_disk_is_announced_in_time_and_deletions_go_on_out_of_the_reserve() {
    for is_filled_by_another in [false, true] {
        let disk = SimulatedDisk::default();
        disk.state().capacity = Some(64 * SEGMENT);
        let mut store = Running::with_sizes(&disk, QUEUE_SIZES).unwrap();
        let records = fill(&mut store);
        assert!(records as usize * VALUE_BYTES > 48 * SEGMENT);
        if is_filled_by_another {
            assert!(disk.create("other").unwrap().allocate(64 * SEGMENT as u64).is_err());
        }
        drain(&mut store, records);
        assert!(!store.database.room.is_nearly_full());
        assert!(disk.open("reserve").is_ok());
    }
}

#[test]
fn with_no_room_at_all_commits_fail_without_harm_until_there_is_some() {
    for seed in 0..20 {
        let (disk, mut model, mut rng) = (SimulatedDisk::default(), Model::new(), Rng::with_seed(seed));
        let mut store = Running::open(&disk).unwrap();
        let mut refusals = 0;
        for step in 0..400 {
            if step % 40 == 0 {
                let used = disk.state().used_bytes();
                disk.state().capacity = (step % 80 > 0).then(|| used + rng.usize(..3000));
                store.upkeep.step(Pace::Overdue);
            }
            let writes = any_writes(&mut rng, &model, 0);
            match store.commit(0, &writes) {
                Ok(()) => apply(&mut model, 0, &writes),
                Err(CommitError::Unknown(_)) if disk.state().capacity.is_some() => {
                    refusals += 1;
                    assert!(store.database.room.is_nearly_full());
                    store.upkeep.step(Pace::Thorough);
                }
                Err(error) => panic!("{error}"),
            }
        }
        assert!(refusals > 0 && store.contents().unwrap() == model, "seed {seed}");
        disk.state().cut_power(&mut rng);
        assert!(Running::open(&disk).unwrap().contents().unwrap() == model, "seed {seed}");
    }
}

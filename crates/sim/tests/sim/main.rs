use std::collections::BTreeSet;
use std::thread;

use sim::{Event, Fate, Fault};

/// About a minute without optimisation.
const SEEDS: u64 = 200;

#[test]
fn every_item_is_accounted_for_under_every_fault() {
    let (mut fates, mut faults) = (BTreeSet::new(), BTreeSet::new());
    for seed in 0..SEEDS {
        let run = sim::run(seed);
        let replay = |broken| panic!("{broken}\nSee it with: cargo xtask simulate --seeds {seed} --history");
        fates.extend(run.verdict.unwrap_or_else(replay).into_keys());
        faults.extend(run.history.iter().filter_map(|entry| match entry.event {
            Event::Fault(fault) => Some(fault),
            _ => None,
        }));
    }
    // The seeds prove little unless they reach all of these.
    assert_eq!(fates.len(), Fate::Unacknowledged as usize + 1, "{fates:?}");
    assert_eq!(faults.len(), Fault::ReadFailed as usize + 1, "{faults:?}");
}

#[test]
fn the_same_seed_gives_the_same_history() {
    let mut last = Vec::new();
    for seed in 0..SEEDS / 8 {
        // A new thread has new keys for its hash tables.
        let (first, second) = (sim::run(seed).history, thread::spawn(move || sim::run(seed)).join().unwrap().history);
        let difference = first.iter().zip(&second).enumerate().find(|(_, (first, second))| first != second);
        assert_eq!((difference, first.len()), (None, second.len()), "seed {seed}");
        assert_ne!(first, last);
        last = first;
    }
}

//! The shard on virtual time, against a disk that is a map.

mod model;
mod queues;
mod sim;
mod tasks;

/// The seeds to run. `QUEUEBRIDGE_TEST_SEEDS=FIRST..END` runs others, such as the one that a failure names.
fn seeds(count: u64) -> std::ops::Range<u64> {
    let Ok(range) = std::env::var("QUEUEBRIDGE_TEST_SEEDS") else { return 0..count };
    let (first, end) = range.split_once("..").expect("FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

fn for_each_seed(count: u64, test: fn(u64)) {
    for seed in seeds(count) {
        assert!(std::panic::catch_unwind(|| test(seed)).is_ok(), "seed {seed} failed");
    }
}

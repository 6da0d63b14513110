//! Commits, reads and upkeep on threads of their own, while segments are recycled under the readers.

use std::thread;

use super::*;
use crate::Store;
use crate::embedded::EmbeddedStore;

const COMMITS: u32 = 1500;
const BACKLOG: u32 = 20;

fn value_of(key: &[u8]) -> Bytes {
    key.repeat(50).into()
}

/// Each commit adds a key and deletes an old one, except that each tenth stays.
fn writes(n: u32) -> Vec<Write> {
    let old = n.checked_sub(BACKLOG).filter(|old| old % 10 != 0).map(|old| (old.to_be_bytes().into(), None));
    old.into_iter().chain([(n.to_be_bytes().into(), Some(value_of(&n.to_be_bytes())))]).collect()
}

fn assert_is_state_after_a_commit(records: Vec<(Key, Bytes)>) {
    let Some((last, _)) = records.last() else { return };
    let last = u32::from_be_bytes(last[..].try_into().unwrap());
    let keys = (0..=last).filter(|n| n % 10 == 0 || n + BACKLOG > last).map(u32::to_be_bytes);
    assert!(records == Vec::from_iter(keys.map(|key| (key.to_vec(), value_of(&key)))), "after commit {last}");
}

#[test]
fn readers_see_whole_commits_while_upkeep_moves_and_recycles_what_they_read() {
    let Running { database, upkeep } = Running::open(&SimulatedDisk::default()).unwrap();
    let store = EmbeddedStore::start(database, upkeep).unwrap();
    let spaces = [0, 1].map(|space| store.acquire(space).unwrap());
    thread::scope(|scope| {
        let writers =
            spaces.each_ref().map(|space| scope.spawn(|| (0..COMMITS).for_each(|n| space.commit(writes(n)).unwrap())));
        while !writers.iter().all(|writer| writer.is_finished()) {
            let snapshot = store.snapshot().unwrap();
            assert_is_state_after_a_commit(spaces[0].scan(&[][..]..&[255][..], usize::MAX, usize::MAX).unwrap());
            let second = snapshot.map(Result::unwrap).filter(|record| record.space == 1);
            assert_is_state_after_a_commit(second.map(|record| (record.key, record.value)).collect());
        }
    });
}

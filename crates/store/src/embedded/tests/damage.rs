//! Damage to any file is survived whole or refused by name, and an inspection accounts for every record.

use std::collections::BTreeSet;

use super::*;
use crate::embedded::checkpoint;
use crate::embedded::disk::Disk;
use crate::embedded::inspect::{Finding, inspect};

/// A store with every kind of file, and with commits over several segments since its last checkpoint.
fn used_store(seed: u64) -> (SimulatedDisk, Model) {
    let (disk, mut model, mut rng) = (SimulatedDisk::default(), Model::new(), Rng::with_seed(seed));
    let mut store = Running::open(&disk).unwrap();
    for commit in 0..130 {
        let space = rng.u16(..SPACES);
        let writes = any_writes(&mut rng, &model, space);
        store.commit(space, &writes).unwrap();
        apply(&mut model, space, &writes);
        match commit {
            80 => store.settle(),
            ..120 => _ = store.upkeep.step(Pace::Busy),
            _ => {}
        }
    }
    (disk, model)
}

/// Returns whether the store refused.
fn assert_whole_or_refused(disk: &SimulatedDisk, model: &Model, names: &[&str]) -> bool {
    let (mut saved, mut unindexed, mut lost) = (Model::new(), Model::new(), BTreeSet::new());
    let (mut damage, mut lost_commits) = (Vec::new(), 0);
    let mut note = |finding| match finding {
        Finding::Whole(Record { space, key, value }) => assert!(saved.insert((space, key), value).is_none()),
        Finding::Unindexed(Record { space, key, value }) => _ = unindexed.insert((space, key), value),
        Finding::Lost { space, key } => _ = lost.insert((space, key)),
        Finding::LostCommits(count) => lost_commits = count,
        Finding::Damage(line) => damage.push(line),
    };
    assert!(inspect(disk.claim(), &SIZES, FORMAT, &mut note).unwrap());
    let is_named = |message: &str| names.iter().any(|name| message.contains(&format!("`{name}`")));
    assert!(damage.iter().all(|line| is_named(line)), "{names:?}: {damage:?}");
    if lost_commits == 0 {
        assert!(saved.iter().all(|(key, value)| model.get(key) == Some(value)), "{names:?}");
        let is_accounted =
            |(key, value)| [&saved, &unindexed].iter().any(|of| of.get(key) == Some(value)) || lost.contains(key);
        // With both a page and a value below it gone, only the damage can be reported.
        assert!(names.len() > 1 || model.iter().all(is_accounted), "{names:?}");
    }

    let before = disk.list().unwrap();
    let opened = Running::open(disk).inspect_err(|_| assert_eq!(disk.list().unwrap(), before));
    match opened.map_err(|fault| fault.at("data")).and_then(|store| store.contents()) {
        Ok(found) => {
            assert!(found == *model, "{names:?} was damaged, and the store started without something");
            false
        }
        Err(error) => {
            let message = error.to_string();
            assert!(is_named(&message) && message.contains("queuebridge check"), "{names:?}: {message}");
            assert!(!damage.is_empty(), "{names:?}: the inspection found nothing");
            true
        }
    }
}

#[test]
fn damage_to_any_part_of_any_file_is_survived_whole_or_refused_by_name() {
    let (disk, model) = used_store(1);
    let mut rng = Rng::with_seed(1);
    let (mut refused, mut survived) = (BTreeSet::new(), BTreeSet::new());
    for (name, length) in disk.list().unwrap() {
        for trial in 0..25 {
            let (copy, mut content, at) = (disk.copy(), disk.content(&name), rng.usize(..length as usize));
            match trial % 5 {
                0 => content.truncate(if trial == 0 { 0 } else { at }),
                1 => content.iter_mut().skip(at).take(512).for_each(|byte| *byte = 0),
                _ => content[at] ^= 1 << rng.u8(..8),
            }
            copy.replace(&name, &content);
            if trial == 1 {
                copy.remove(&name).unwrap();
            }
            let kinds = if assert_whole_or_refused(&copy, &model, &[&name]) { &mut refused } else { &mut survived };
            kinds.insert(name.rsplit('.').next().unwrap().to_owned());
        }
    }
    assert_eq!(Vec::from_iter(refused), ["commit-mark", "index", "kept", "log"]);
    assert!(["a", "b", "reserve"].iter().all(|kind| survived.contains(*kind)));
}

#[test]
fn swapped_files_and_those_of_another_store_are_refused_by_name() {
    let ((disk, model), (other, _)) = (used_store(2), used_store(2));
    let names: Vec<_> = disk.list().unwrap().into_iter().map(|(name, _)| name).collect();
    for pair in names.windows(2) {
        let (a, b, copy) = (&pair[0], &pair[1], disk.copy());
        copy.replace(a, &disk.content(b));
        copy.replace(b, &disk.content(a));
        assert_whole_or_refused(&copy, &model, &[a, b]);
        let copy = disk.copy();
        copy.replace(a, &other.content(a));
        assert_whole_or_refused(&copy, &model, &[a]);
    }
}

#[test]
fn a_start_repairs_a_damaged_checkpoint_from_the_other() {
    let (disk, model) = used_store(4);
    for name in checkpoint::FILES {
        disk.replace(name, b"damaged");
        assert!(!assert_whole_or_refused(&disk, &model, &[name]));
    }
}

#[test]
fn without_its_checkpoints_a_store_is_refused_and_its_values_are_found() {
    let (disk, model) = used_store(3);
    checkpoint::FILES.iter().for_each(|name| disk.remove(name).unwrap());
    assert!(assert_whole_or_refused(&disk, &model, &checkpoint::FILES));
    let mut found = Model::new();
    let mut note = |finding| {
        if let Finding::Unindexed(Record { space, key, value }) = finding {
            found.insert((space, key), value);
        }
    };
    inspect(disk.claim(), &SIZES, FORMAT, &mut note).unwrap();
    assert!(model.iter().all(|(key, value)| found.get(key) == Some(value)));
}

#[test]
fn a_damaged_frame_in_a_sparse_segment_stops_the_store_only_if_it_holds_something_live() {
    const LOG: &str = "0000000001.log";
    for (damaged, survives) in [(1, true), (2, false)] {
        let disk = SimulatedDisk::default();
        let mut store = Running::open(&disk).unwrap();
        (0..6).for_each(|n| store.commit(0, &[(vec![n], Some(vec![n + 100; 1000].into()))]).unwrap());
        store.commit(0, &[0, 1, 3].map(|n| (vec![n], None))).unwrap();
        let value = disk.content(LOG).windows(1000).position(|window| window == [damaged + 100; 1000]).unwrap();
        disk.open(LOG).unwrap().write(value as u64 + 1000, b"no table").unwrap();
        store.settle();
        assert_eq!(store.contents().unwrap().len(), 3);
        assert_eq!([disk.open(LOG).is_err(), store.commit(0, &[(vec![9], None)]).is_ok()], [survives; 2]);
    }
}

#[test]
fn a_torn_commit_is_no_damage_when_smaller_segments_put_the_next_one_elsewhere() {
    const LOG: &str = "0000000001.log";
    let disk = SimulatedDisk::default();
    let put = |n: u8| [(vec![n], Some(vec![n; 1500].into()))];
    let mut store = Running::open(&disk).unwrap();
    store.commit(0, &put(1)).unwrap();
    let mark = disk.content("commit-mark");
    store.commit(0, &put(2)).unwrap();
    disk.open(LOG).unwrap().write(2048, &[0; 512]).unwrap();
    disk.replace("commit-mark", &mark);
    Running::with_sizes(&disk, Sizes { segment_bytes: 1024, ..SIZES }).unwrap().commit(0, &put(3)).unwrap();
    let keys = Running::open(&disk).unwrap().contents().unwrap().into_keys();
    assert_eq!(Vec::from_iter(keys), [(0, vec![1]), (0, vec![3])]);
}

#[test]
fn only_an_unacknowledged_last_commit_may_be_incomplete() {
    const LOG: &str = "0000000001.log";
    let disk = SimulatedDisk::default();
    let mut store = Running::open(&disk).unwrap();
    let mut marks = vec![disk.content("commit-mark")];
    for n in 1..=3 {
        store.commit(0, &[(vec![n], Some(vec![n; 100].into()))]).unwrap();
        marks.push(disk.content("commit-mark"));
    }
    // After a power cut, the mark may lag.
    for (damaged, marked, records) in [(3, 3, None), (3, 2, Some(2)), (3, 0, Some(2)), (2, 0, None), (1, 0, None)] {
        let value = disk.content(LOG).windows(100).position(|window| window == [damaged; 100]).unwrap();
        for part in [value - 10, value + 10, value + 105] {
            let (copy, mut log) = (disk.copy(), disk.content(LOG));
            log[part] ^= 1;
            copy.replace(LOG, &log);
            copy.replace("commit-mark", &marks[marked]);
            assert_eq!(Running::open(&copy).ok().map(|store| store.contents().unwrap().len()), records);
        }
    }
}

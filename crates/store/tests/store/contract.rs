//! One suite, run against each back end.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;

use queuebridge_store::{CommitError, KEY_BYTES_MAX, Location, Record, Space, open};

use crate::{FORMAT, all_keys, assert_refused, delete, get, noise, put};

macro_rules! suite {
    (all: $($any:ident),*; durable: $($durable:ident),*) => {
        suite!(on_memory, Some(((), super::Location::Memory)), $($any),*);
        suite!(on_embedded, Some(crate::embedded::new_folder()), $($any,)* $($durable),*);
        suite!(on_postgres, crate::postgres::new_database(), $($any,)* $($durable),*);
    };
    ($module:ident, $place:expr, $($test:ident),*) => {
        mod $module {
            $(#[test]
            fn $test() {
                if let Some((_guard, location)) = $place {
                    super::$test(&location);
                }
            })*
        }
    };
}

suite! {
    all: agrees_with_a_sorted_map, scans_stop_at_either_limit, spaces_are_separate, keeps_extreme_sizes,
        a_fenced_commit_writes_nothing, no_commit_lands_after_a_takeover, reads_see_every_returned_commit,
        may_be_dropped_inside_a_runtime, a_snapshot_is_of_one_instant;
    durable: survives_reopening, refuses_a_newer_format
}

fn open_space(location: &Location) -> Arc<dyn Space> {
    open(location, FORMAT).unwrap().acquire(1).unwrap()
}

fn agrees_with_a_sorted_map(location: &Location) {
    let space = open_space(location);
    let mut model = BTreeMap::new();
    let mut rng = fastrand::Rng::with_seed(1);
    let key = |rng: &mut fastrand::Rng| -> Vec<u8> {
        (0..rng.usize(..4)).map(|_| [0, 1, 0x7f, 0x80, 0xff][rng.usize(..5)]).collect()
    };
    for _ in 0..200 {
        let writes: BTreeMap<_, _> = (0..rng.usize(..8))
            .map(|_| {
                if rng.bool() {
                    put(key(&mut rng), noise(rng.u64(..), rng.usize(..3000)))
                } else {
                    delete(key(&mut rng))
                }
            })
            .collect();
        model.extend(writes.clone());
        space.commit(writes.into_iter().collect()).unwrap();

        let asked: Vec<_> = (0..rng.usize(..6)).map(|_| key(&mut rng)).collect();
        let values: Vec<_> = asked.iter().map(|key| model.get(key).cloned().flatten()).collect();
        assert_eq!(space.get(&asked).unwrap(), values);

        let (range, limit) = (key(&mut rng)..key(&mut rng), rng.usize(..20));
        let within = model.iter().filter(|(key, _)| range.contains(*key));
        let records: Vec<_> =
            within.filter_map(|(key, value)| Some((key.clone(), value.clone()?))).take(limit).collect();
        assert_eq!(space.scan(&range.start[..]..&range.end[..], limit, usize::MAX).unwrap(), records);
        let keys: Vec<_> = records.into_iter().map(|(key, _)| key).collect();
        assert_eq!(space.scan_keys(&range.start[..]..&range.end[..], limit).unwrap(), keys);
    }
}

fn scans_stop_at_either_limit(location: &Location) {
    let space = open_space(location);
    space.commit((0..3000_u16).map(|n| put(n.to_be_bytes(), [7; 10])).collect()).unwrap();
    let any = usize::MAX;
    for (max_records, max_bytes, expected) in [
        (0, any, 0),
        (3, any, 3),
        (any, 0, 1),
        (any, 20, 2),
        (any, 21, 3),
        (2, 21, 2),
        (any, 10_240, 1024),
        (any, 25_001, 2501),
        (any, any, 3000),
    ] {
        let records = space.scan(&[0][..]..&[0xff][..], max_records, max_bytes).unwrap();
        let keys: Vec<_> = records.into_iter().map(|(key, _)| key).collect();
        assert_eq!(
            keys,
            (0..expected).map(u16::to_be_bytes).collect::<Vec<_>>(),
            "{max_records} records, {max_bytes} bytes"
        );
    }
}

fn spaces_are_separate(location: &Location) {
    let store = open(location, FORMAT).unwrap();
    let spaces = [0, 1, 256, u16::MAX].map(|number| (number.to_string(), store.acquire(number).unwrap()));
    for (name, space) in &spaces {
        space.commit(vec![put("key", name)]).unwrap();
    }
    for (name, space) in &spaces {
        assert_eq!(all_keys(&**space), [b"key"]);
        assert_eq!(get(&**space, "key").unwrap(), name);
    }
}

fn keeps_extreme_sizes(location: &Location) {
    let space = open_space(location);
    let (long_key, large) = (noise(1, KEY_BYTES_MAX), noise(2, 20 << 20));
    space.commit(vec![put("", ""), put(&long_key, &large)]).unwrap();
    assert_eq!(get(&*space, "").unwrap(), "");
    assert!(get(&*space, long_key).unwrap() == large);
}

fn a_fenced_commit_writes_nothing(location: &Location) {
    let store = open(location, FORMAT).unwrap();
    let old = store.acquire(1).unwrap();
    old.commit(vec![put("changed", "old"), put("deleted", "old")]).unwrap();
    let new = store.acquire(1).unwrap();
    for writes in [vec![put("added", "late"), put("changed", "late"), delete("deleted")], vec![]] {
        assert!(matches!(old.commit(writes), Err(CommitError::Fenced)));
    }
    assert_eq!(all_keys(&*new), [b"changed", b"deleted"]);
    assert_eq!(get(&*new, "changed").unwrap(), "old");
    new.commit(vec![delete("changed")]).unwrap();
}

fn no_commit_lands_after_a_takeover(location: &Location) {
    let store = open(location, FORMAT).unwrap();
    for _ in 0..10 {
        let old = store.acquire(1).unwrap();
        let commit = move |n: u64| old.commit(vec![put("a", n.to_be_bytes()), put("b", n.to_be_bytes())]);
        commit(0).unwrap();
        let writer = thread::spawn(move || (1..).find(|n| commit(*n).is_err()).unwrap() - 1);
        let loaded = store.acquire(1).unwrap().get(&[b"a".to_vec(), b"b".to_vec()]).unwrap();
        let (_, last_acknowledged) = put("", writer.join().unwrap().to_be_bytes());
        assert_eq!(loaded, [last_acknowledged.clone(), last_acknowledged]);
    }
}

fn reads_see_every_returned_commit(location: &Location) {
    let space = &open_space(location);
    let value = |n: u16| noise(n.into(), 4000);
    thread::scope(|scope| {
        for n in 0..100_u16 {
            space.commit(vec![put(n.to_be_bytes(), value(n))]).unwrap();
            scope.spawn(move || {
                assert_eq!(get(&**space, n.to_be_bytes()).unwrap(), value(n));
                assert!(all_keys(&**space).len() > n.into());
            });
        }
    });
}

fn may_be_dropped_inside_a_runtime(location: &Location) {
    let location = location.clone();
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let work = move || {
            let space = open_space(&location);
            space.commit(vec![put("key", "value")]).unwrap();
            (get(&*space, "key"), space)
        };
        let (value, space) = tokio::task::spawn_blocking(work).await.unwrap();
        drop(space);
        assert_eq!(value.unwrap(), "value");
    });
}

fn a_snapshot_is_of_one_instant(location: &Location) {
    let store = open(location, FORMAT).unwrap();
    assert_eq!(store.snapshot().unwrap().count(), 0);
    let spaces = [0, 1, 256].map(|number| (number, store.acquire(number).unwrap()));
    let writes =
        || (0..1500_u16).map(|n| put(n.to_be_bytes(), noise(n.into(), 20))).chain([put([0xff], noise(1, 9 << 20))]);
    spaces.iter().for_each(|(_, space)| space.commit(writes().collect()).unwrap());
    let snapshot = store.snapshot().unwrap();
    for (_, space) in &spaces {
        space.commit(vec![put([0, 1], "changed"), delete([0, 2]), put([0, 3, 0], "added")]).unwrap();
    }
    let of_space = |space| writes().map(move |(key, value)| Record { space, key, value: value.unwrap() });
    assert!(snapshot.map(Result::unwrap).eq(spaces.iter().flat_map(|(number, _)| of_space(*number))));
}

fn survives_reopening(location: &Location) {
    let large = noise(1, 300_000);
    open_space(location).commit(vec![put("deleted", "1"), put("large", &large), put("small", "1")]).unwrap();
    open_space(location).commit(vec![delete("deleted"), put("small", "2")]).unwrap();
    let space = open_space(location);
    assert_eq!(all_keys(&*space), [b"large", b"small"]);
    assert_eq!(get(&*space, "small").unwrap(), "2");
    assert!(get(&*space, "large").unwrap() == large);
}

fn refuses_a_newer_format(location: &Location) {
    open(location, 3).unwrap();
    assert_refused(open(location, 2), "has format 3, and this version reads formats up to 2");
    open(location, 4).unwrap();
    assert_refused(open(location, 3), "has format 4");
}

#[test]
fn a_folder_admits_one_server_at_a_time() {
    let (_guard, location) = &crate::embedded::new_folder();
    let outcomes = thread::scope(|scope| {
        [(); 3].map(|()| scope.spawn(|| open(location, FORMAT))).map(|start| start.join().unwrap())
    });
    let (mut admitted, refused): (Vec<_>, Vec<_>) = outcomes.into_iter().partition(Result::is_ok);
    assert_eq!(admitted.len(), 1);
    refused.into_iter().for_each(|outcome| assert_refused(outcome, "is in use by another server"));
    admitted.remove(0).unwrap().acquire(1).unwrap().commit(vec![put("key", "value")]).unwrap();
    assert_eq!(get(&*open_space(location), "key").unwrap(), "value");
}

//! The contract that every back end keeps, and what is particular to each.

mod contract;
mod embedded;
mod postgres;

use bytes::Bytes;
use queuebridge_store::{Key, Space, StoreError, Write};

const FORMAT: u32 = 3;

fn put(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Write {
    (key.as_ref().to_vec(), Some(Bytes::copy_from_slice(value.as_ref())))
}

fn delete(key: impl AsRef<[u8]>) -> Write {
    (key.as_ref().to_vec(), None)
}

fn get(space: &dyn Space, key: impl AsRef<[u8]>) -> Option<Bytes> {
    space.get(&[key.as_ref().to_vec()]).unwrap().remove(0)
}

fn all_keys(space: &dyn Space) -> Vec<Key> {
    space.scan_keys(&[][..]..&[0xff; 16][..], usize::MAX).unwrap()
}

fn noise(seed: u64, bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    fastrand::Rng::with_seed(seed).fill(&mut noise);
    noise
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T, StoreError>, words: &str) {
    let message = outcome.err().expect("the store should refuse").to_string();
    assert!(message.contains(words) && !message.contains('\n'), "{message}");
}

//! The back end that keeps everything in memory, and loses it with the process.

use std::collections::BTreeMap;
use std::ops::{Bound, Range};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::{Mutex, RwLock};

use crate::{CommitError, Key, Record, Snapshot, Space, Store, StoreError, Write};

#[derive(Default)]
pub struct MemoryStore {
    spaces: Mutex<BTreeMap<u16, Arc<RwLock<Contents>>>>,
}

#[derive(Default)]
struct Contents {
    epoch: u64,
    records: BTreeMap<Key, Bytes>,
}

impl Contents {
    fn range(&self, range: Range<&[u8]>) -> impl Iterator<Item = (&Key, &Bytes)> {
        // A map panics on a range that ends before it starts.
        let end = range.end.max(range.start);
        self.records.range::<[u8], _>((Bound::Included(range.start), Bound::Excluded(end)))
    }
}

impl Store for MemoryStore {
    fn acquire(&self, space: u16) -> Result<Arc<dyn Space>, StoreError> {
        let contents = self.spaces.lock().entry(space).or_default().clone();
        let epoch = {
            let mut contents = contents.write();
            contents.epoch += 1;
            contents.epoch
        };
        Ok(Arc::new(MemorySpace { contents, epoch }))
    }

    fn snapshot(&self) -> Result<Snapshot, StoreError> {
        let spaces = self.spaces.lock();
        let frozen: Vec<_> = spaces.iter().map(|(space, contents)| (*space, contents.read())).collect();
        let records = frozen.iter().flat_map(|(space, contents)| {
            contents.records.iter().map(|(key, value)| Record { space: *space, key: key.clone(), value: value.clone() })
        });
        Ok(Box::new(records.collect::<Vec<_>>().into_iter().map(Ok)))
    }
}

struct MemorySpace {
    contents: Arc<RwLock<Contents>>,
    epoch: u64,
}

impl Space for MemorySpace {
    fn commit(&self, writes: Vec<Write>) -> Result<(), CommitError> {
        let mut contents = self.contents.write();
        if contents.epoch != self.epoch {
            return Err(CommitError::Fenced);
        }
        for (key, value) in writes {
            match value {
                Some(value) => contents.records.insert(key, value),
                None => contents.records.remove(&key),
            };
        }
        Ok(())
    }

    fn get(&self, keys: &[Key]) -> Result<Vec<Option<Bytes>>, StoreError> {
        let contents = self.contents.read();
        Ok(keys.iter().map(|key| contents.records.get(key).cloned()).collect())
    }

    fn scan(&self, range: Range<&[u8]>, max_records: usize, max_bytes: usize) -> Result<Vec<(Key, Bytes)>, StoreError> {
        let contents = self.contents.read();
        let records = contents.range(range).take(max_records).map(|(key, value)| Ok((key.clone(), value.clone())));
        take_bytes(records, max_bytes)
    }

    fn scan_keys(&self, range: Range<&[u8]>, max_records: usize) -> Result<Vec<Key>, StoreError> {
        Ok(self.contents.read().range(range).take(max_records).map(|(key, _)| key.clone()).collect())
    }
}

/// Takes records up to and including the one whose value reaches `max_bytes`.
fn take_bytes<E>(
    records: impl Iterator<Item = Result<(Key, Bytes), E>>,
    max_bytes: usize,
) -> Result<Vec<(Key, Bytes)>, E> {
    let mut taken = Vec::new();
    let mut bytes = 0;
    for record in records {
        let (key, value) = record?;
        bytes += value.len();
        taken.push((key, value));
        if bytes >= max_bytes {
            break;
        }
    }
    Ok(taken)
}

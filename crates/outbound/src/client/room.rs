//! The memory that large replies may take together while they arrive.
//!
//! A reply takes room for all that it may become, in one step, so no two wait for each other. One that finds no room is
//! not read on, which holds its sender back. A host gets only a part, so that one that stalls keeps no other waiting.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// So much of each reply needs no room (ours).
pub(super) const UNCOUNTED_BYTES: usize = 64 << 10;
/// For one host and port (ours): as much as the largest reply of a remote.
const HOST_BYTES: usize = 64 << 20;
const ALL_BYTES: usize = 4 * HOST_BYTES;

#[derive(Debug)]
pub(super) struct Room {
    all: Arc<Semaphore>,
    hosts: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Default for Room {
    fn default() -> Self {
        Self { all: Arc::new(Semaphore::new(ALL_BYTES)), hosts: Mutex::default() }
    }
}

impl Room {
    /// The room is free again when the permits are dropped.
    pub(super) async fn take(&self, host: &str, bytes: usize) -> [OwnedSemaphorePermit; 2] {
        let take = async |part: Arc<Semaphore>| {
            part.acquire_many_owned(bytes.min(HOST_BYTES) as u32).await.expect("the semaphore is never closed")
        };
        [take(self.part_of(host)).await, take(self.all.clone()).await]
    }

    fn part_of(&self, host: &str) -> Arc<Semaphore> {
        let mut hosts = self.hosts.lock();
        hosts.get(host).and_then(Weak::upgrade).unwrap_or_else(|| {
            let part = Arc::new(Semaphore::new(HOST_BYTES));
            hosts.retain(|_, part| part.strong_count() > 0);
            hosts.insert(host.to_owned(), Arc::downgrade(&part));
            part
        })
    }
}

#[tokio::test(start_paused = true)]
async fn a_host_gets_a_part_and_all_hosts_the_whole() {
    let room = Room::default();
    let take = async |host| tokio::time::timeout(std::time::Duration::from_secs(1), room.take(host, 40 << 20)).await;
    let mut held = vec![take("a").await.unwrap()];
    assert!(take("a").await.is_err());
    for host in ["b", "c", "d", "e", "f"] {
        held.push(take(host).await.unwrap());
    }
    assert!(take("g").await.is_err());
    drop(held);
    assert!(take("g").await.is_ok());
    assert_eq!(room.hosts.lock().len(), 1);
}

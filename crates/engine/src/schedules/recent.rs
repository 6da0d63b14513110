//! Knows the retry of a request whose schedule or group has gone, and with it the place to store a token.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

use super::Schedule;
use crate::catalog::{Definition, Edit};
use crate::engine::Engine;

/// Requests that are remembered (ours). An SDK retries within seconds.
const REQUESTS_MAX: usize = 16_384;

/// The latest requests, each by its resource and its fingerprint.
#[derive(Default)]
pub struct RecentRequests(Mutex<VecDeque<u64>>);

/// Part of the stored format.
fn key(arn: &str, fingerprint: u64) -> u64 {
    SipHasher13::new_with_keys(fingerprint, 0).hash(arn.as_bytes())
}

impl RecentRequests {
    pub fn add(&self, arn: &str, fingerprint: u64) {
        self.add_key(key(arn, fingerprint));
    }

    fn add_key(&self, key: u64) {
        let mut keys = self.0.lock();
        keys.truncate(REQUESTS_MAX - 1);
        keys.push_front(key);
    }

    pub fn contains(&self, arn: &str, fingerprint: u64) -> bool {
        self.0.lock().contains(&key(arn, fingerprint))
    }
}

/// The requests that made the schedules which deleted themselves in one commit. It is stored, because a crash is the
/// likeliest reason for a retry.
#[derive(Serialize, Deserialize)]
pub(crate) struct Completed {
    /// Sorts by age.
    name: String,
    requests: Vec<u64>,
}

impl Definition for Completed {
    const KIND: &'static str = "completed-schedules";

    fn name(&self) -> &str {
        &self.name
    }

    fn changed(engine: &Arc<Engine>, _: Option<&Arc<Self>>, new: Option<&Arc<Self>>) {
        new.iter().flat_map(|new| &new.requests).for_each(|key| engine.schedules.completed.add_key(*key));
    }
}

impl Completed {
    /// Also drops the records that hold none of the latest requests.
    pub(super) fn record(engine: &Engine, edit: &mut Edit, schedules: &[Arc<Schedule>]) {
        let requests = schedules.iter().flat_map(|done| {
            done.created_by.into_iter().chain(done.updated_by).map(|fingerprint| key(&done.arn, fingerprint))
        });
        let requests: Vec<_> = requests.collect();
        if requests.is_empty() {
            return;
        }
        let mut newer = requests.len();
        for old in engine.catalog.list::<Self>("").iter().rev() {
            if newer >= REQUESTS_MAX {
                edit.remove::<Self>(&old.name);
            }
            newer += old.requests.len();
        }
        let name = format!("{:020}", edit.next_id());
        edit.put(Self { name, requests });
    }
}

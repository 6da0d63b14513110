//! Knows the retry of a request whose schedule or group has gone, and with it the place to store a token.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use parking_lot::Mutex;

/// Requests that are remembered (ours). An SDK retries within seconds.
const REQUESTS_MAX: usize = 16_384;

/// The latest requests since the server started, each by its resource and its fingerprint.
#[derive(Default)]
pub struct RecentRequests(Mutex<VecDeque<u64>>);

fn key(arn: &str, fingerprint: u64) -> u64 {
    foldhash::quality::FixedState::default().hash_one((arn, fingerprint))
}

impl RecentRequests {
    pub fn add(&self, arn: &str, fingerprint: u64) {
        let mut keys = self.0.lock();
        keys.truncate(REQUESTS_MAX - 1);
        keys.push_front(key(arn, fingerprint));
    }

    pub fn contains(&self, arn: &str, fingerprint: u64) -> bool {
        self.0.lock().contains(&key(arn, fingerprint))
    }
}

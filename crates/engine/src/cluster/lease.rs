//! How long this node may act on what it has in memory. It ends before the database lets another node take over.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// Covers a difference in the speed of the node's clock and the database's, and the time to act on a check (ours).
const MARGIN: Duration = Duration::from_secs(1);

pub(super) struct Lease {
    origin: Instant,
    /// In milliseconds from `origin`.
    end: AtomicU64,
    term: AtomicU64,
}

impl Lease {
    pub fn new() -> Self {
        Self { origin: Instant::now(), end: 0.into(), term: 0.into() }
    }

    pub fn end(&self) -> Instant {
        self.origin + Duration::from_millis(self.end.load(SeqCst))
    }

    pub fn is_valid(&self) -> bool {
        Instant::now() < self.end()
    }

    pub fn term(&self) -> u64 {
        self.term.load(SeqCst)
    }

    /// Counts from when the renewal was sent, which is no later than the database counts from. If the lease has run
    /// out, `forget` first drops all that relied on it.
    pub fn extend(&self, sent_at: Instant, forget: impl FnOnce()) {
        if !self.is_valid() {
            forget();
            self.term.fetch_add(1, SeqCst);
        }
        self.end.store((sent_at + store::LEASE - MARGIN - self.origin).as_millis() as u64, SeqCst);
    }
}

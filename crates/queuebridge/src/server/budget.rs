//! The memory that bodies may take together. Requests have one budget, and answers another.
//!
//! A body is charged as it arrives, so announcing one costs nothing. It must also leave room in proportion to its size,
//! so large bodies that stall can keep out only other large ones.

use std::ops::Deref;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use engine::Limits;

/// Bodies up to this are not counted (ours): they take no more than their connections' own buffers.
pub const UNCOUNTED_BYTES: usize = 16 << 10;
/// A body leaves room for this many more of its size (ours), or else half of the budget.
const ROOM_FACTOR: usize = 16;
/// Half of it holds the largest receive, or the largest result of a function.
const ANSWER_MEMORY_BYTES_MIN: usize = 32 << 20;

/// Refuses limits under which the largest request could never be read, or the largest receive never be answered whole.
pub fn check_limits(limits: &Limits) -> anyhow::Result<()> {
    anyhow::ensure!(
        limits.request_memory_bytes.get() / 2 >= limits.request_bytes.max(limits.upload_bytes).get(),
        "limits.request_memory_bytes must be at least twice limits.request_bytes and twice limits.upload_bytes"
    );
    anyhow::ensure!(
        limits.answer_memory_bytes.get() >= ANSWER_MEMORY_BYTES_MIN,
        "limits.answer_memory_bytes must be at least {ANSWER_MEMORY_BYTES_MIN}"
    );
    Ok(())
}

pub struct Budget {
    total: usize,
    used: AtomicUsize,
}

/// One body's part of the budget, until it is dropped.
pub struct Share<B: Deref<Target = Budget>> {
    budget: B,
    bytes: usize,
}

impl Budget {
    pub fn new(total: usize) -> Self {
        Self { total, used: AtomicUsize::new(0) }
    }

    pub fn total(&self) -> usize {
        self.total
    }

    pub fn share(&self) -> Share<&Self> {
        Share::new(self)
    }
}

impl<B: Deref<Target = Budget>> Share<B> {
    pub fn new(budget: B) -> Self {
        Self { budget, bytes: 0 }
    }

    /// Tells whether a body that will have `size` bytes may now take `bytes`.
    pub fn grow_to(&mut self, bytes: usize, size: usize) -> bool {
        if bytes <= UNCOUNTED_BYTES.max(self.bytes) {
            return true;
        }
        let room = size.saturating_mul(ROOM_FACTOR).min(self.budget.total / 2);
        let take = |used: usize| Some(used + bytes - self.bytes).filter(|used| used + room <= self.budget.total);
        let is_granted = self.budget.used.try_update(Relaxed, Relaxed, take).is_ok();
        if is_granted {
            self.bytes = bytes;
        }
        is_granted
    }

    /// For bytes that are in memory already, and can no longer be refused.
    pub fn overdraw_to(&mut self, bytes: usize) {
        self.budget.used.fetch_add(bytes.saturating_sub(self.bytes), Relaxed);
        self.bytes = self.bytes.max(bytes);
    }
}

impl<B: Deref<Target = Budget>> Drop for Share<B> {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.budget.used.fetch_sub(self.bytes, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn fill(budget: &Budget, size: usize) -> Vec<Share<&Budget>> {
        let next = || {
            let mut share = budget.share();
            share.grow_to(size, size).then_some(share)
        };
        std::iter::from_fn(next).collect()
    }

    #[test]
    fn large_bodies_leave_room_for_smaller_ones() {
        let budget = Budget::new(512 * MIB);
        let held = [70 * MIB, 8 * MIB, MIB].map(|size| fill(&budget, size));
        assert_eq!(held.each_ref().map(Vec::len), [3, 21, 118]);
        drop(held);
        assert_eq!(budget.used.load(Relaxed), 0);
    }

    #[test]
    fn small_bodies_need_no_budget() {
        let budget = Budget::new(0);
        assert!(budget.share().grow_to(UNCOUNTED_BYTES, UNCOUNTED_BYTES));
        assert!(!budget.share().grow_to(UNCOUNTED_BYTES + 1, UNCOUNTED_BYTES + 1));
    }
}

//! The bytes of messages that all pipes and mappings of a node hold in memory.
//!
//! A pipe may hold no more than it leaves free. So one slow pipe gets half the budget, `n` slow pipes get `1/(n+1)`
//! each, and a share stays free for the rest. A pipe that holds nothing may always make one small receive.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use tokio::sync::Notify;

/// The smallest grant (ours). It is also all that a waiting receive asks for, which is charged once it arrives.
pub(super) const GRANT_BYTES_MIN: usize = 64 << 10;

pub(super) struct Budget {
    limit: usize,
    used: AtomicUsize,
    freed: Notify,
}

/// One pipe's part of the budget.
pub(super) struct Account {
    budget: Arc<Budget>,
    used: AtomicUsize,
}

/// Bytes that go back to the budget when this is dropped.
pub(super) struct Charge {
    account: Arc<Account>,
    bytes: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: 0.into(), freed: Notify::new() })
    }

    pub fn open_account(self: &Arc<Self>) -> Arc<Account> {
        Arc::new(Account { budget: self.clone(), used: 0.into() })
    }
}

impl Account {
    /// Waits until this pipe may take more, and returns how much.
    pub async fn room(&self) -> usize {
        loop {
            let freed = self.budget.freed.notified();
            match self.room_now() {
                Some(room) => return room,
                None => freed.await,
            }
        }
    }

    fn room_now(&self) -> Option<usize> {
        let (own, free) = (self.used.load(SeqCst), self.budget.limit.saturating_sub(self.budget.used.load(SeqCst)));
        let room = free.saturating_sub(own) / 2;
        (own == 0 || room >= GRANT_BYTES_MIN).then_some(room.max(GRANT_BYTES_MIN))
    }

    pub fn charge(self: &Arc<Self>, bytes: usize) -> Charge {
        let mut charge = Charge { account: self.clone(), bytes: 0 };
        charge.grow(bytes);
        charge
    }
}

impl Charge {
    pub fn grow(&mut self, bytes: usize) {
        self.bytes += bytes;
        self.account.used.fetch_add(bytes, SeqCst);
        self.account.budget.used.fetch_add(bytes, SeqCst);
    }

    /// Moves part of this charge into one of its own.
    pub fn split(&mut self, bytes: usize) -> Self {
        let bytes = bytes.min(self.bytes);
        self.bytes -= bytes;
        Self { account: self.account.clone(), bytes }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.account.used.fetch_sub(self.bytes, SeqCst);
            self.account.budget.used.fetch_sub(self.bytes, SeqCst);
            self.account.budget.freed.notify_waiters();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: usize = 64 << 20;

    fn take_all(account: &Arc<Account>) -> Vec<Charge> {
        std::iter::from_fn(|| Some(account.charge(account.room_now()?.min(1 << 20)))).collect()
    }

    #[test]
    fn one_pipe_gets_half_and_gives_it_back() {
        let account = Budget::new(LIMIT).open_account();
        let mut charges = take_all(&account);
        assert_eq!(account.used.load(SeqCst), LIMIT / 2);
        let part = charges[0].split(100);
        drop(charges);
        assert_eq!(account.budget.used.load(SeqCst), 100);
        drop(part);
        assert_eq!(account.room_now(), Some(LIMIT / 2));
    }

    #[test]
    fn slow_pipes_never_shut_out_another() {
        let budget = Budget::new(LIMIT);
        let _slow: Vec<_> = (0..100).map(|_| take_all(&budget.open_account())).collect();
        assert!(budget.used.load(SeqCst) <= LIMIT + 100 * GRANT_BYTES_MIN);
        assert_eq!(budget.open_account().room_now(), Some(GRANT_BYTES_MIN));
    }
}

//! Limits the calls under way, for each target and for the node.
//!
//! A target may have as many calls as the node has left over, so a few slow targets leave room for the others. Many
//! would use it up, and a call cannot be taken back. So a target may always have an equal part of half the total, and
//! at least one call. The total is then exceeded until the calls of those who hold more have ended.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

/// A call counts once more against the node for each of these that it carries (ours), which bounds memory.
const CALL_BYTES: usize = 256 << 10;

pub(super) struct Budget {
    per_target: usize,
    total: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    used: usize,
    /// Only targets that hold permits.
    targets: HashMap<Arc<str>, Share>,
}

#[derive(Default)]
struct Share {
    used: usize,
    freed: Arc<Notify>,
}

pub(super) struct Permits {
    budget: Arc<Budget>,
    target: Arc<str>,
    count: usize,
}

impl Budget {
    pub fn new(per_target: usize, total: usize) -> Arc<Self> {
        Arc::new(Self { per_target, total, state: Mutex::default() })
    }

    /// Waits for between one and `wanted` permits.
    pub async fn acquire(self: &Arc<Self>, target: &Arc<str>, wanted: usize) -> Permits {
        loop {
            match self.try_acquire(target, wanted) {
                Ok(permits) => return permits,
                Err(freed) => freed.await,
            }
        }
    }

    fn try_acquire(
        self: &Arc<Self>,
        target: &Arc<str>,
        wanted: usize,
    ) -> Result<Permits, impl Future<Output = ()> + use<>> {
        let state = &mut *self.state.lock();
        let targets = state.targets.len() + usize::from(!state.targets.contains_key(target));
        let share = state.targets.entry(target.clone()).or_default();
        let spare = self.total.saturating_sub(state.used + share.used) / 2;
        let assured = (self.total / 2 / targets).max(1).saturating_sub(share.used);
        let count = wanted.min(spare.max(assured)).min(self.per_target.saturating_sub(share.used));
        if count == 0 {
            return Err(share.freed.clone().notified_owned());
        }
        share.used += count;
        state.used += count;
        Ok(Permits { budget: self.clone(), target: target.clone(), count })
    }
}

impl Permits {
    pub fn count(&self) -> usize {
        self.count
    }

    /// Moves one permit to a call that carries `bytes`.
    pub fn for_call(&mut self, bytes: usize) -> Self {
        let extra = bytes / CALL_BYTES;
        if extra > 0 {
            let mut state = self.budget.state.lock();
            state.used += extra;
            state.targets.entry(self.target.clone()).or_default().used += extra;
        }
        self.count -= 1;
        Self { budget: self.budget.clone(), target: self.target.clone(), count: 1 + extra }
    }
}

impl Drop for Permits {
    fn drop(&mut self) {
        let state = &mut *self.budget.state.lock();
        let Some(share) = state.targets.get_mut(&self.target).filter(|_| self.count > 0) else { return };
        state.used -= self.count;
        share.used -= self.count;
        share.freed.notify_waiters();
        if share.used == 0 {
            state.targets.remove(&self.target);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grab(budget: &Arc<Budget>, target: &str) -> Vec<Permits> {
        std::iter::from_fn(|| budget.try_acquire(&target.into(), 64).ok()).collect()
    }

    fn count(permits: &[Permits]) -> usize {
        permits.iter().map(Permits::count).sum()
    }

    #[test]
    fn slow_targets_leave_room_for_another() {
        let budget = Budget::new(128, 512);
        let slow: Vec<_> = (0..12).map(|number| grab(&budget, &number.to_string())).collect();
        let counts: Vec<_> = slow.iter().map(|permits| count(permits)).collect();
        assert_eq!(counts, [128, 128, 128, 64, 51, 42, 36, 32, 28, 25, 23, 21]);
        drop(slow);
        assert!(budget.state.lock().targets.is_empty());
        assert_eq!(count(&grab(&budget, "0")), 128);
    }

    #[test]
    fn many_slow_targets_come_back_under_the_total_as_their_calls_end() {
        let budget = Budget::new(128, 512);
        let mut slow: Vec<_> = (0..40).map(|number| grab(&budget, &number.to_string())).collect();
        for (number, permits) in slow.iter_mut().enumerate() {
            permits.clear();
            *permits = grab(&budget, &number.to_string());
        }
        assert!(budget.state.lock().used <= 512);
        assert!(slow.iter().all(|permits| count(permits) >= 6));
    }

    #[test]
    fn large_payloads_count_as_several_calls() {
        let (budget, target) = (Budget::new(8, 512), Arc::from("a"));
        let call = budget.try_acquire(&target, 1).ok().unwrap().for_call(4 * CALL_BYTES);
        assert_eq!(count(&grab(&budget, "a")), 3);
        drop(call);
        assert_eq!(budget.state.lock().used, 0);
    }
}

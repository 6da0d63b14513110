//! How many batches a pipe may run at once, and how it slows down while they fail. Time is passed in.

use std::time::Duration;

use shard::Timestamp;

use crate::settings::Limits;

const MINUTE_MILLIS: u64 = 60_000;
/// Batches that fail this close together are one piece of bad news (ours).
const CUT_SPACING: Duration = Duration::from_secs(1);
/// After this many failed batches in a row, the allowance stops growing (ours).
const FAILURES_BEFORE_HOLD: u32 = 3;
/// Each failed batch in a row adds this to the pause before the next, up to [`PAUSE_MAX`] (ours).
const PAUSE_STEP: Duration = Duration::from_millis(1);
const PAUSE_MAX: Duration = Duration::from_secs(1);
/// The pause before a failed call is made again doubles from the first to the second (ours).
const RETRY_PAUSE_MIN: Duration = Duration::from_millis(250);
const RETRY_PAUSE_MAX: Duration = Duration::from_secs(5);

pub(super) fn retry_pause(earlier_failures: u32) -> Duration {
    RETRY_PAUSE_MIN.saturating_mul(2_u32.saturating_pow(earlier_failures)).min(RETRY_PAUSE_MAX)
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Scaling {
    pub start: u32,
    pub per_minute: u32,
    pub ceiling: u32,
}

impl Scaling {
    pub fn new(limits: &Limits, ceiling: u32) -> Self {
        Self { start: limits.pipe_batches_at_start.get(), per_minute: limits.pipe_batches_per_minute, ceiling }
    }
}

/// Batches in a row that failed as a whole.
#[derive(Default)]
pub(super) struct Streak(u32);

impl Streak {
    pub fn note(&mut self, failed: bool) {
        self.0 = if failed { self.0.saturating_add(1) } else { 0 };
    }

    pub fn pause(&self) -> Option<Duration> {
        (self.0 > 0).then(|| (PAUSE_STEP * self.0).min(PAUSE_MAX))
    }
}

pub(super) struct Ramp {
    scaling: Scaling,
    /// In 60,000ths of a batch, so that each millisecond adds a whole number.
    level: u64,
    grown_until: Timestamp,
    cut_at: Timestamp,
    pub streak: Streak,
}

fn level(batches: u32) -> u64 {
    u64::from(batches) * MINUTE_MILLIS
}

impl Ramp {
    pub fn new(scaling: Scaling, now: Timestamp) -> Self {
        let scaling = Scaling { start: scaling.start.min(scaling.ceiling), ..scaling };
        Self { scaling, level: level(scaling.start), grown_until: now, cut_at: Timestamp::MIN, streak: Streak(0) }
    }

    fn is_growing(&self) -> bool {
        self.streak.0 < FAILURES_BEFORE_HOLD && self.scaling.per_minute > 0 && self.level < level(self.scaling.ceiling)
    }

    /// Time counts as time with a backlog, unless [`rest`](Self::rest) is told otherwise.
    pub fn allowance(&mut self, now: Timestamp) -> usize {
        if self.is_growing() {
            let growth =
                (now.since(self.grown_until).as_millis() as u64).saturating_mul(self.scaling.per_minute.into());
            self.level = self.level.saturating_add(growth).min(level(self.scaling.ceiling));
        }
        self.grown_until = now;
        (self.level / MINUTE_MILLIS) as usize
    }

    /// When the allowance will be one more.
    pub fn next_step(&self) -> Timestamp {
        if !self.is_growing() {
            return Timestamp::MAX;
        }
        let missing = MINUTE_MILLIS - self.level % MINUTE_MILLIS;
        self.grown_until + Duration::from_millis(missing.div_ceil(self.scaling.per_minute.into()))
    }

    /// The queue has been empty. What is in use is kept, so that steady traffic need not ramp again and again.
    pub fn rest(&mut self, now: Timestamp, running: usize) {
        self.level = self.level.min(level(self.scaling.start) + running as u64 * MINUTE_MILLIS);
        self.grown_until = now;
    }

    pub fn note(&mut self, now: Timestamp, failed: bool) {
        self.allowance(now);
        self.streak.note(failed);
        if failed && now >= self.cut_at + CUT_SPACING {
            self.level = (self.level / 2).max(level(self.scaling.start));
            self.cut_at = now;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: i64) -> Timestamp {
        Timestamp(seconds * 1000)
    }

    fn ramp() -> Ramp {
        Ramp::new(Scaling { start: 5, per_minute: 300, ceiling: 1000 }, at(0))
    }

    #[test]
    fn a_backlog_adds_300_a_minute_up_to_the_ceiling() {
        let mut ramp = ramp();
        assert_eq!((ramp.allowance(at(0)), ramp.next_step()), (5, Timestamp(200)));
        assert_eq!([1, 60, 199, 3600].map(|time| ramp.allowance(at(time))), [10, 305, 1000, 1000]);
        assert_eq!(ramp.next_step(), Timestamp::MAX);
    }

    #[test]
    fn an_idle_queue_earns_nothing_and_gives_up_what_is_unused() {
        let mut ramp = ramp();
        ramp.allowance(at(60));
        ramp.rest(at(61), 40);
        assert_eq!(ramp.allowance(at(61)), 45);
        ramp.rest(at(600), 0);
        assert_eq!(ramp.allowance(at(600)), 5);
    }

    #[test]
    fn failures_halve_the_allowance_and_hold_it_until_a_success() {
        let mut ramp = ramp();
        (0..100).for_each(|_| ramp.note(at(59), true));
        assert_eq!((ramp.allowance(at(100)), ramp.streak.pause()), (150, Some(Duration::from_millis(100))));
        (100..2000).for_each(|time| ramp.note(at(time), true));
        assert_eq!((ramp.allowance(at(2000)), ramp.streak.pause()), (5, Some(PAUSE_MAX)));
        ramp.note(at(2000), false);
        assert_eq!((ramp.allowance(at(2001)), ramp.streak.pause()), (10, None));
    }

    #[test]
    fn a_ceiling_below_the_start_wins() {
        assert_eq!(Ramp::new(Scaling { start: 5, per_minute: 300, ceiling: 2 }, at(0)).allowance(at(9)), 2);
    }
}

//! How far retention may have got, given that it waits an hour after the clock has jumped ahead by more than one.

use std::ops::Range;
use std::time::Duration;

use shard::Timestamp;

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Expiry {
    last: Option<Timestamp>,
    /// Until a shard has stored a time, a start has nothing to measure a jump from.
    pub has_stored_time: bool,
    pause: Range<Timestamp>,
    /// The server measures a restart's jump from its last commit, so it may pause after a shorter gap than we see.
    may_have_paused: bool,
    /// The latest time at which anything was allowed to expire.
    reached: Timestamp,
}

impl Expiry {
    pub fn observe(&mut self, now: Timestamp) {
        let gap = self.last.replace(now).map_or(Duration::ZERO, |last| now.since(last));
        self.may_have_paused |= gap > HOUR / 12;
        if gap > HOUR && self.has_stored_time {
            self.pause = now..now + HOUR;
        } else if now < self.pause.start {
            // The jump was never stored, and the clock has been set back.
            self.pause = Range::default();
        }
        if !self.pause.contains(&now) {
            self.reached = self.reached.max(now);
        }
    }

    /// Whether something that is kept until `end` may have expired by now.
    pub fn is_possible(&self, end: Timestamp) -> bool {
        end <= self.reached
    }

    pub fn is_certain(&self, end: Timestamp, at: Timestamp) -> bool {
        end <= at && !self.may_have_paused
    }
}

#[test]
fn a_jump_pauses_retention_only_once_a_time_has_been_stored() {
    for has_stored_time in [false, true] {
        let (mut expiry, later) = (Expiry { has_stored_time, ..Expiry::default() }, Timestamp(0) + 2 * HOUR);
        expiry.observe(Timestamp(0));
        expiry.observe(later);
        assert_eq!(expiry.is_possible(later), !has_stored_time);
    }
}

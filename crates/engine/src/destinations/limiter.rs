//! Spaces the calls to one API destination evenly, whoever makes them.

use std::num::NonZeroU32;

use parking_lot::Mutex;
use shard::Timestamp;

use crate::clock::Clock;

const NANOS_PER_MILLI: i128 = 1_000_000;
const NANOS_PER_SECOND: i128 = 1_000_000_000;
/// Calls may run this far ahead of their even spacing (ours), so that a high rate needs no timer for each.
const BURST_NANOS: i128 = 50 * NANOS_PER_MILLI;

#[derive(Debug, Default)]
pub struct RateLimiter {
    /// When the next call would be made if all were evenly spaced, in nanoseconds since 1970.
    next: Mutex<i128>,
    /// Those who wait are served in order, and only the first has a timer.
    line: tokio::sync::Mutex<()>,
}

fn spacing(rate: NonZeroU32) -> i128 {
    (NANOS_PER_SECOND / i128::from(rate.get())).max(1)
}

impl RateLimiter {
    /// Grants between one and `wanted` calls, or tells when to ask again.
    pub(crate) fn grant(&self, now: Timestamp, rate: NonZeroU32, wanted: usize) -> Result<usize, Timestamp> {
        let (now, mut next) = (i128::from(now.0) * NANOS_PER_MILLI, self.next.lock());
        *next = now.max(*next);
        if *next > now + BURST_NANOS {
            return Err(Timestamp(((*next - BURST_NANOS) / NANOS_PER_MILLI) as i64 + 1));
        }
        let granted = wanted.min(((now + BURST_NANOS - *next) / spacing(rate)) as usize + 1);
        *next += granted as i128 * spacing(rate);
        Ok(granted)
    }

    /// Takes back calls that were granted and not made.
    pub(crate) fn refund(&self, rate: NonZeroU32, unused: usize) {
        *self.next.lock() -= unused as i128 * spacing(rate);
    }

    pub(crate) async fn wait(&self, clock: &Clock, rate: NonZeroU32) {
        let _first = self.line.lock().await;
        while let Err(time) = self.grant(clock.now(), rate, 1) {
            clock.sleep_until(time).await;
        }
    }
}

#[test]
fn a_greedy_caller_gets_the_rate_and_a_small_burst() {
    for rate in [1, 7, 300, 50_000] {
        let (limiter, mut now, mut calls) = (RateLimiter::default(), Timestamp(1_000), 0);
        while now < Timestamp(11_000) {
            match limiter.grant(now, NonZeroU32::new(rate).unwrap(), 64) {
                Ok(granted) => calls += granted as u32,
                Err(time) => now = time,
            }
        }
        assert!((10 * rate..=10 * rate + rate / 20 + 1).contains(&calls), "{calls} calls at {rate} a second");
    }
}

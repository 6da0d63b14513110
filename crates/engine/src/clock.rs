//! The server's time. It follows the wall clock forwards, and keeps running by itself when that is set back.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI64, AtomicUsize};
use std::time::Duration;

use parking_lot::Mutex;
use shard::Timestamp;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::machine::Machine;

/// After a forward jump of more than this, retention waits this long, so that a wrong clock does not erase a backlog.
const SUSPECT_JUMP: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Clock(Arc<State>);

struct State {
    machine: Machine,
    started: Instant,
    /// The time at `started`, in milliseconds. It only rises.
    origin: AtomicI64,
    retention_resumes: AtomicI64,
    moved: Notify,
    busy: AtomicUsize,
    idle: Notify,
    /// When resting work goes on. The test clock stops at each of these.
    alarms: Mutex<Vec<Timestamp>>,
}

/// Work that the test clock lets finish before it moves on.
pub(crate) struct Busy(Clock);

impl Clock {
    /// The machine's time, which the test clock does not move.
    pub fn wall() -> Timestamp {
        Timestamp(jiff::Timestamp::now().as_millisecond())
    }

    pub(crate) fn new(machine: &Machine) -> Self {
        Self(Arc::new(State {
            machine: machine.clone(),
            started: Instant::now(),
            origin: machine.wall().0.into(),
            retention_resumes: Timestamp::MIN.0.into(),
            moved: Notify::new(),
            busy: 0.into(),
            idle: Notify::new(),
            alarms: Mutex::default(),
        }))
    }

    pub fn now(&self) -> Timestamp {
        let (wall, elapsed) = (self.0.machine.wall(), self.0.started.elapsed());
        let own = Timestamp(self.0.origin.load(SeqCst)) + elapsed;
        if wall > own {
            // First, so that nobody sees the new time without the pause.
            self.distrust_jump(own, wall);
            self.raise_to(wall);
        }
        own.max(wall)
    }

    /// Continues from the latest time in the store.
    pub(crate) fn resume_from(&self, stored: Timestamp) {
        self.distrust_jump(stored, self.now());
        self.raise_to(stored);
    }

    fn distrust_jump(&self, from: Timestamp, to: Timestamp) {
        let jump = to.since(from);
        if jump > SUSPECT_JUMP && self.0.retention_resumes.fetch_max((to + SUSPECT_JUMP).0, SeqCst) < to.0 {
            let hours = jump.as_secs() / 3600;
            tracing::info!(
                "the clock is {hours} h on from the last time seen; in case it is wrong, nothing expires for 1 h"
            );
        }
    }

    /// Keeps to a pause that began before this process did, or on another node.
    pub(crate) fn pause_retention(&self, until: Timestamp) {
        self.0.retention_resumes.fetch_max(until.0, SeqCst);
    }

    /// Nothing that is kept for a retention period may expire before this.
    pub fn retention_resumes(&self) -> Timestamp {
        Timestamp(self.0.retention_resumes.load(SeqCst))
    }

    pub(crate) fn raise_to(&self, time: Timestamp) {
        let origin = (time - self.0.started.elapsed()).0;
        if self.0.origin.fetch_max(origin, SeqCst) < origin {
            self.0.moved.notify_waiters();
        }
    }

    /// Sleeps in the server's time, so the test clock cuts it short.
    pub async fn sleep_until(&self, time: Timestamp) {
        loop {
            let moved = self.0.moved.notified();
            let left = time.since(self.now());
            if left.is_zero() {
                return;
            }
            _ = tokio::time::timeout(left, moved).await;
        }
    }

    pub(crate) fn busy(&self) -> Busy {
        self.0.busy.fetch_add(1, SeqCst);
        Busy(self.clone())
    }

    pub(crate) fn next_alarm(&self) -> Option<Timestamp> {
        self.0.alarms.lock().iter().min().copied()
    }

    /// Waits until no commit, load or task is under way.
    pub(crate) async fn idle(&self) {
        loop {
            let idle = self.0.idle.notified();
            // Work is busy again before its alarm goes, so alarms are read first.
            if self.next_alarm().is_none_or(|alarm| alarm > self.now()) && self.0.busy.load(SeqCst) == 0 {
                return;
            }
            idle.await;
        }
    }
}

impl Busy {
    /// Sleeps in the server's time. The test clock may move on meanwhile, but not past `time`.
    pub(crate) async fn rest_until(&self, time: Timestamp) {
        self.0.0.alarms.lock().push(time);
        let _alarm = Alarm(&self.0, time);
        // Gives up this work's count, which the alarm takes back.
        drop(Self(self.0.clone()));
        self.0.sleep_until(time).await;
    }
}

struct Alarm<'a>(&'a Clock, Timestamp);

impl Drop for Alarm<'_> {
    fn drop(&mut self) {
        self.0.0.busy.fetch_add(1, SeqCst);
        let mut alarms = self.0.0.alarms.lock();
        alarms.iter().position(|time| *time == self.1).map(|own| alarms.swap_remove(own));
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        if self.0.0.busy.fetch_sub(1, SeqCst) == 1 {
            self.0.0.idle.notify_waiters();
        }
    }
}

/// RFC 3339 with milliseconds. Such texts sort as their times do.
pub(crate) fn time_text(time: Timestamp) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(time.0).unwrap_or(jiff::Timestamp::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_secs(24 * 3600);

    #[test]
    fn time_never_falls_below_the_stored_time() {
        let (clock, stored) = (Clock::new(&Machine::default()), Clock::wall() + DAY);
        clock.resume_from(stored);
        assert!(clock.now() >= stored);
        assert_eq!(clock.retention_resumes(), Timestamp::MIN);
    }

    #[test]
    fn a_long_gap_pauses_retention_for_an_hour() {
        let (clock, before) = (Clock::new(&Machine::default()), Clock::wall());
        clock.resume_from(before - DAY);
        assert!((before + SUSPECT_JUMP..=clock.now() + SUSPECT_JUMP).contains(&clock.retention_resumes()));
    }
}

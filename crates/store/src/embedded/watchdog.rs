//! Ends the process when a commit never returns, because a restart is the only way out of a hung disk.
//!
//! It counts ticks, not time, so a suspended machine does not look like a stall.

use super::ticker::TICK;

const WARN_EVERY_TICKS: u32 = 10;
const ABORT_AFTER_TICKS: u32 = 120;

#[derive(Default)]
pub struct Watchdog {
    commit: Option<u64>,
    stalled_ticks: u32,
}

#[derive(Debug, PartialEq)]
enum Alarm {
    Warn,
    Abort,
}

impl Watchdog {
    pub fn tick(&mut self, running_commit: Option<u64>) {
        let Some(alarm) = self.observe(running_commit) else { return };
        let seconds = (TICK * self.stalled_ticks).as_secs();
        match alarm {
            Alarm::Warn => tracing::warn!("a commit has waited {seconds} s for the disk"),
            Alarm::Abort => {
                tracing::error!(
                    "a commit has waited {seconds} s for the disk: stopping, so that a restart can recover"
                );
                std::process::abort();
            }
        }
    }

    fn observe(&mut self, running_commit: Option<u64>) -> Option<Alarm> {
        if running_commit.is_none() || running_commit != self.commit {
            *self = Self { commit: running_commit, stalled_ticks: 0 };
            return None;
        }
        self.stalled_ticks += 1;
        match self.stalled_ticks {
            ABORT_AFTER_TICKS.. => Some(Alarm::Abort),
            ticks => ticks.is_multiple_of(WARN_EVERY_TICKS).then_some(Alarm::Warn),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn alarms(running_commits: impl Iterator<Item = Option<u64>>) -> Vec<Alarm> {
        let mut watchdog = Watchdog::default();
        running_commits.filter_map(|commit| watchdog.observe(commit)).collect()
    }

    #[test]
    fn an_idle_or_busy_store_raises_no_alarm() {
        assert_eq!(alarms((0..1000).map(|_| None)), []);
        assert_eq!(alarms((0..1000).map(|tick| Some(tick / 5))), []);
    }

    #[test]
    fn one_commit_that_never_ends_is_reported_and_then_aborts() {
        let alarms = alarms((0..=ABORT_AFTER_TICKS).map(|_| Some(7)));
        let (last, earlier) = alarms.split_last().unwrap();
        assert_eq!(*last, Alarm::Abort);
        assert_eq!(earlier.iter().filter(|alarm| **alarm == Alarm::Warn).count(), 11);
    }
}

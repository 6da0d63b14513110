//! When a schedule or a rule fires. Nothing here reads a clock.

use std::time::Duration;

use calendar::{Dialect, Expression};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use shard::{TaskKey, Timestamp};
use wire::scheduler::error::VALIDATION;

/// As the user wrote it. It is parsed when it is needed, which keeps a million of them small.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timing {
    pub expression: Box<str>,
    /// `None` is UTC.
    pub zone: Option<Box<str>>,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    /// The length of the flexible window, if there is one.
    pub window_minutes: Option<u16>,
}

/// One run of a [`Timing`], from when it was created, changed or enabled.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Timer {
    /// Never reused, so the task of an earlier run is not taken for this one's.
    pub id: u64,
    /// The first occurrence. A rate counts from it.
    first: Timestamp,
    /// How far into the flexible window each firing is. It is drawn once, so firings keep their order and spacing.
    delay_millis: u32,
}

fn instant(time: Timestamp) -> jiff::Timestamp {
    let limit = if time.0 < 0 { jiff::Timestamp::MIN } else { jiff::Timestamp::MAX };
    jiff::Timestamp::from_millisecond(time.0).unwrap_or(limit)
}

fn stored(time: jiff::Timestamp) -> Timestamp {
    Timestamp(time.as_millisecond())
}

/// As AWS writes a scheduled time: `2022-03-22T18:59:43Z`.
pub(super) fn to_text(time: Timestamp) -> String {
    format!("{:.0}", instant(time))
}

impl Timing {
    /// Scheduler's dialect includes that of rules, which have been checked against their own.
    fn calendar(&self, anchor: Timestamp) -> Result<calendar::Schedule, wire::Error> {
        let expression = Expression::parse(&self.expression, Dialect::Scheduler)
            .map_err(|_| VALIDATION.with(Dialect::Scheduler.refusal(&self.expression)))?;
        let zone = self.zone.as_deref().map_or(Ok(TimeZone::UTC), |name| {
            let zone = TimeZone::get(name).ok().filter(|zone| !zone.is_unknown());
            zone.ok_or_else(|| VALIDATION.with(format!("Invalid timezone {name}.")))
        })?;
        let (start, end) = (self.start.map(instant), self.end.map(instant));
        Ok(calendar::Schedule { expression, anchor: instant(anchor), zone, start, end })
    }

    /// Refuses a bad expression or zone, and tells whether it recurs.
    pub(super) fn recurs(&self) -> Result<bool, wire::Error> {
        Ok(!self.calendar(Timestamp::default())?.expression.is_one_time())
    }

    /// A schedule's timer, or `None` if it never fires. A rate with no start, or a time that has passed, is due at once.
    pub(super) fn start_schedule(&self, id: u64, now: Timestamp) -> Option<Timer> {
        let delay_millis = self.window_minutes.map_or(0, |minutes| fastrand::u32(..u32::from(minutes.max(1)) * 60_000));
        Some(Timer { id, first: stored(self.calendar(now).ok()?.first()?), delay_millis })
    }

    /// A rule's timer. Its rate first fires after one period, because a new rule has no targets yet.
    pub(super) fn start_rule(&self, id: u64, now: Timestamp) -> Option<Timer> {
        Some(Timer { id, first: stored(self.calendar(now).ok()?.next_after(instant(now))?), delay_millis: 0 })
    }
}

impl Timer {
    fn delay(self) -> Duration {
        Duration::from_millis(self.delay_millis.into())
    }

    fn task_of(self, occurrence: Timestamp) -> TaskKey {
        TaskKey { due: occurrence + self.delay(), id: self.id }
    }

    pub fn first_task(self) -> TaskKey {
        self.task_of(self.first)
    }

    /// The occurrence that `task` stands for.
    pub fn scheduled_time(self, task: TaskKey) -> Timestamp {
        task.due - self.delay()
    }

    /// The first task that is due after `now`. It follows a firing at `now` however late that is, so a gap costs one
    /// firing. Hence a timer's task is either due already or this one, and can be found without an index.
    pub fn task_after(self, timing: &Timing, now: Timestamp) -> Option<TaskKey> {
        if self.first_task().due > now {
            return Some(self.first_task());
        }
        let calendar = timing.calendar(self.first).inspect_err(|error| tracing::error!("a schedule ends: {error}"));
        Some(self.task_of(stored(calendar.ok()?.next_after(instant(now - self.delay()))?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(text: &str) -> Timestamp {
        stored(format!("2030-01-01T{text}Z").parse().unwrap())
    }

    fn timing(expression: &str) -> Timing {
        Timing { expression: expression.into(), ..Timing::default() }
    }

    fn due_after(timing: &Timing, created: &str, now: &str) -> Option<Timestamp> {
        Some(timing.start_schedule(1, time(created))?.task_after(timing, time(now))?.due)
    }

    #[test]
    fn a_late_firing_skips_the_gap_and_keeps_the_phase() {
        assert_eq!(due_after(&timing("rate(10 minutes)"), "00:03:07", "09:00:00"), Some(time("09:03:07")));
        assert_eq!(due_after(&timing("cron(15 * * * ? *)"), "00:03:07", "09:15:00"), Some(time("10:15:00")));
    }

    #[test]
    fn nothing_follows_a_one_time_firing_or_a_gap_past_the_end() {
        assert_eq!(due_after(&timing("at(2030-01-01T01:00:00)"), "00:00:00", "01:00:00"), None);
        let ending = Timing { end: Some(time("05:00:00")), ..timing("rate(1 hour)") };
        assert_eq!(due_after(&ending, "00:00:00", "04:30:00"), Some(time("05:00:00")));
        assert_eq!(due_after(&ending, "00:00:00", "09:00:00"), None);
    }

    #[test]
    fn a_schedules_rate_starts_at_once_and_a_rules_after_one_period() {
        let (hourly, now) = (timing("rate(1 hour)"), time("00:03:07"));
        assert_eq!(hourly.start_schedule(1, now).unwrap().first_task().due, now);
        assert_eq!(hourly.start_rule(1, now).unwrap().first_task().due, time("01:03:07"));
    }

    #[test]
    fn a_waiting_task_is_found_from_any_time_before_it_even_if_windows_overlap() {
        for expression in ["rate(7 minutes)", "cron(*/7 * * * ? *)"] {
            let timing = Timing { window_minutes: Some(60), ..timing(expression) };
            let mut now = time("00:00:30");
            let timer = timing.start_schedule(1, now).unwrap();
            let mut task = timer.first_task();
            for _ in 0..50 {
                assert!(task.due.since(timer.scheduled_time(task)) < Duration::from_secs(3600));
                while now < task.due {
                    assert_eq!(timer.task_after(&timing, now), Some(task));
                    now = task.due.min(now + Duration::from_secs(100));
                }
                let next = timer.task_after(&timing, now).unwrap();
                assert!(next.due > task.due && next.due.since(task.due) <= Duration::from_secs(7 * 60));
                task = next;
            }
        }
    }

    #[test]
    fn a_scheduled_time_has_whole_seconds() {
        assert_eq!(to_text(time("18:59:43.999")), "2030-01-01T18:59:43Z");
    }
}

//! An expression placed in time: its zone, its anchor, and its start and end dates.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::expression::{Expression, Form};

/// Everything that decides when a rule or schedule fires.
#[derive(Clone, Debug)]
pub struct Schedule {
    pub expression: Expression,
    /// When it was created. With no `start`, a rate fires then and counts from then.
    pub anchor: Timestamp,
    /// The zone of `cron` and `at`. A rate is the same in every zone.
    pub zone: TimeZone,
    /// The earliest time that may fire, and a rate's first firing. As in AWS, `at` ignores it.
    pub start: Option<Timestamp>,
    /// The latest time that may fire. As in AWS, `at` ignores it.
    pub end: Option<Timestamp>,
}

impl Schedule {
    /// In UTC and without start or end, as a scheduled rule is.
    pub fn new(expression: Expression, anchor: Timestamp) -> Self {
        Self { expression, anchor, zone: TimeZone::UTC, start: None, end: None }
    }

    /// The first firing at or after the anchor. An `at` expression gives its time even if that had already passed.
    pub fn first(&self) -> Option<Timestamp> {
        self.first_from(if self.expression.is_one_time() { Timestamp::MIN } else { self.anchor })
    }

    /// The first firing strictly after `time`, or `None` if there are no more.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        self.first_from(time.checked_add(SignedDuration::from_nanos(1)).ok()?)
    }

    fn first_from(&self, floor: Timestamp) -> Option<Timestamp> {
        let firing = match &self.expression.0 {
            // A time that the clocks skip moves forward with them (2:30 becomes 3:30), or the only firing would be lost.
            Form::At(local) => return self.zone.to_timestamp(*local).ok().filter(|&firing| firing >= floor),
            Form::Rate(period) => first_multiple(self.start.unwrap_or(self.anchor), *period, floor),
            Form::Cron(cron) => cron.first_from(self.start.map_or(floor, |start| start.max(floor)), &self.zone),
        };
        firing.filter(|&firing| self.end.is_none_or(|end| firing <= end))
    }
}

/// The first of `origin`, `origin + period`, ... that is at or after `floor`.
fn first_multiple(origin: Timestamp, period: SignedDuration, floor: Timestamp) -> Option<Timestamp> {
    if floor <= origin {
        return Some(origin);
    }
    let wait_nanos = origin.duration_since(floor).as_nanos().rem_euclid(period.as_nanos());
    floor.checked_add(SignedDuration::from_nanos_i128(wait_nanos)).ok()
}

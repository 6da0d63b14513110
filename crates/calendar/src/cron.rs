//! A cron expression and the search for its next firing.
//!
//! The search goes field by field and ends with the year 2199, so one that finds nothing visits at most 2,760 months.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::{AmbiguousOffset, TimeZone};

use crate::days::Days;
use crate::expression::{Dialect, ParseError};
use crate::field::{HOURS, MINUTES, MONTH, Set, YEAR};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cron {
    minutes: Set<8>,
    hours: Set<3>,
    days: Days,
    months: Set<2>,
    years: Set<29>,
}

impl Cron {
    pub(crate) fn parse(text: &str, dialect: Dialect) -> Result<Self, ParseError> {
        let mut fields = text.split(' ');
        let [Some(minutes), Some(hours), Some(day_of_month), Some(months), Some(day_of_week), years, None] =
            std::array::from_fn(|_| fields.next())
        else {
            return Err(ParseError::FieldCount);
        };
        let years = years.or((dialect == Dialect::Scheduler).then_some("*")).ok_or(ParseError::FieldCount)?;
        Ok(Self {
            minutes: MINUTES.set(minutes)?,
            hours: HOURS.set(hours)?,
            days: Days::parse(day_of_month, day_of_week)?,
            months: MONTH.set(months)?,
            years: YEAR.set(years)?,
        })
    }

    /// The first firing at or after `floor`.
    pub(crate) fn first_from(&self, floor: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let local_floor = zone.to_datetime(floor);
        self.dates_from(local_floor.date())
            .flat_map(|date| self.times_on(date, local_floor))
            .filter_map(|local| first_occurrence(local, zone))
            .find(|&firing| firing >= floor)
    }

    fn dates_from(&self, floor: Date) -> impl Iterator<Item = Date> {
        let month_starts = YEAR.members(&self.years, floor.year()).flat_map(move |year| {
            let first_month = if year == floor.year() { floor.month() } else { 1 };
            MONTH.members(&self.months, first_month.into()).map(move |month| Date::constant(year, month as i8, 1))
        });
        month_starts.flat_map(move |start| {
            let days = self.days.rest_of_month(start.max(floor));
            days.map(move |day| Date::constant(start.year(), start.month(), day as i8))
        })
    }

    /// The matching times on `date`, from the minute of `floor` on.
    fn times_on(&self, date: Date, floor: DateTime) -> impl Iterator<Item = DateTime> {
        let floor = floor.max(date.into());
        HOURS.members(&self.hours, floor.hour().into()).flat_map(move |hour| {
            let first_minute = if hour == i16::from(floor.hour()) { floor.minute() } else { 0 };
            MINUTES
                .members(&self.minutes, first_minute.into())
                .map(move |minute| date.at(hour as i8, minute as i8, 0, 0))
        })
    }
}

/// As in EventBridge Scheduler, a time that the clocks skip does not fire, and one they repeat fires the first time.
fn first_occurrence(local: DateTime, zone: &TimeZone) -> Option<Timestamp> {
    let occurrences = zone.to_ambiguous_timestamp(local);
    match occurrences.offset() {
        AmbiguousOffset::Gap { .. } => None,
        _ => occurrences.earlier().ok(),
    }
}

//! Cron's two day fields, with their special forms `L`, `W` and `#`.

use jiff::civil::Date;

use crate::expression::{ParseError, number};
use crate::field::{DAY_OF_MONTH, DAY_OF_WEEK, Set};

const SUNDAY: i16 = 1;
const SATURDAY: i16 = 7;

/// Whichever day field is not `?`. Weekdays run from 1 for Sunday.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Days {
    OfMonth(Set<4>),
    /// `L` or `L-3`: so many days before the month's last.
    BeforeLast(i16),
    /// `3W`: the Monday to Friday nearest that day, within its month.
    NearestWeekday(i16),
    /// `LW`: the month's last Monday to Friday.
    LastWeekday,
    OfWeek(Set<1>),
    /// `6L`: the month's last Friday.
    Last {
        weekday: i16,
    },
    /// `3#2`: the month's second Tuesday.
    Nth {
        weekday: i16,
        nth: i16,
    },
}

impl Days {
    pub(crate) fn parse(of_month: &str, of_week: &str) -> Result<Self, ParseError> {
        match (of_month == "?", of_week == "?") {
            (false, true) => Self::parse_of_month(of_month),
            (true, false) => Self::parse_of_week(of_week),
            _ => Err(ParseError::DayFields),
        }
    }

    fn parse_of_month(text: &str) -> Result<Self, ParseError> {
        if text == "L" {
            Ok(Self::BeforeLast(0))
        } else if text == "LW" {
            Ok(Self::LastWeekday)
        } else if let Some(days) = text.strip_prefix("L-") {
            number(days).filter(|&days| days <= 30).map(Self::BeforeLast).ok_or(DAY_OF_MONTH.invalid())
        } else if let Some(day) = text.strip_suffix('W') {
            DAY_OF_MONTH.value(day).map(Self::NearestWeekday)
        } else {
            DAY_OF_MONTH.set(text).map(Self::OfMonth)
        }
    }

    fn parse_of_week(text: &str) -> Result<Self, ParseError> {
        if text.contains('/') {
            Err(DAY_OF_WEEK.invalid())
        } else if text == "L" {
            // Alone, it is the last day of every week.
            DAY_OF_WEEK.set("SAT").map(Self::OfWeek)
        } else if let Some(weekday) = text.strip_suffix('L') {
            Ok(Self::Last { weekday: DAY_OF_WEEK.value(weekday)? })
        } else if let Some((weekday, nth)) = text.split_once('#') {
            let nth = number(nth).filter(|nth| (1..=5).contains(nth)).ok_or(DAY_OF_WEEK.invalid())?;
            Ok(Self::Nth { weekday: DAY_OF_WEEK.value(weekday)?, nth })
        } else {
            DAY_OF_WEEK.set(text).map(Self::OfWeek)
        }
    }

    /// The matching days of `start`'s month, from `start` on.
    pub(crate) fn rest_of_month(&self, start: Date) -> impl Iterator<Item = i16> {
        let (first, last) = (i16::from(start.day()), i16::from(start.days_in_month()));
        let start_weekday = i16::from(start.weekday().to_sunday_zero_offset());
        let weekday_of = move |day: i16| (start_weekday + day - first).rem_euclid(7) + 1;
        let nearest_weekday = move |day| match weekday_of(day) {
            SATURDAY if day == 1 => day + 2,
            SATURDAY => day - 1,
            SUNDAY if day == last => day - 2,
            SUNDAY => day + 1,
            _ => day,
        };
        (first..=last).filter(move |&day| match *self {
            Self::OfMonth(days) => DAY_OF_MONTH.holds(&days, day),
            Self::BeforeLast(days) => day == last - days,
            Self::NearestWeekday(target) => target <= last && day == nearest_weekday(target),
            Self::LastWeekday => day == nearest_weekday(last),
            Self::OfWeek(weekdays) => DAY_OF_WEEK.holds(&weekdays, weekday_of(day)),
            Self::Last { weekday } => weekday_of(day) == weekday && day + 7 > last,
            Self::Nth { weekday, nth } => weekday_of(day) == weekday && (day + 6) / 7 == nth,
        })
    }
}

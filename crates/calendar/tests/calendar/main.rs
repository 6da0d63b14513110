mod firings;
mod naive;
mod parsing;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use queuebridge_calendar::{Dialect, Expression, Schedule};

// Written as rules, so that the tests do not depend on the host's zone database.
const UTC: &str = "UTC0";
const LOS_ANGELES: &str = "PST8PDT,M3.2.0,M11.1.0";
/// Its clocks move by half an hour.
const LORD_HOWE: &str = "<+1030>-10:30<+11>-11,M10.1.0,M4.1.0";
/// Its clocks move at midnight.
const SANTIAGO: &str = "<-04>4<-03>,M9.1.6/24,M4.1.6/24";

/// `2027-01-01T00:00`, in UTC.
fn utc(time: &str) -> Timestamp {
    format!("{time}Z").parse().unwrap()
}

fn schedule(expression: &str, zone: &str, anchor: Timestamp) -> Schedule {
    let expression = Expression::parse(expression, Dialect::Scheduler).unwrap();
    Schedule { zone: TimeZone::posix(zone).unwrap(), ..Schedule::new(expression, anchor) }
}

//! Schedule expressions (`rate`, `cron` and `at`) and the times at which they fire.
//!
//! Nothing here reads a clock or a file: the caller passes the time and the time zone. Parsing does not allocate, and
//! an [`Expression`] is a `Copy` value of at most 64 bytes.
//!
//! ```
//! use queuebridge_calendar::{Dialect, Expression, Schedule};
//!
//! let last_friday = Expression::parse("cron(15 10 ? * 6L *)", Dialect::Rule)?;
//! let schedule = Schedule::new(last_friday, "2027-01-01T00:00:00Z".parse()?);
//! assert_eq!(schedule.first(), Some("2027-01-29T10:15:00Z".parse()?));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cron;
mod days;
mod expression;
mod field;
mod schedule;

pub use expression::{Dialect, Expression, ParseError};
pub use schedule::Schedule;

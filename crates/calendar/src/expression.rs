//! The three forms of schedule expression, and what each dialect accepts.

use std::str::FromStr;

use jiff::SignedDuration;
use jiff::civil::DateTime;

use crate::cron::Cron;

/// The service whose grammar applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// A scheduled rule: no `at`, six cron fields, and a rate's unit is singular exactly when its value is 1.
    Rule,
    /// EventBridge Scheduler: cron's year is optional, and a rate's unit may be singular or plural.
    Scheduler,
}

/// What is wrong with an expression. AWS gives no reason; [`Dialect::refusal`] has its words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    #[error("expected rate(...), cron(...) or, in EventBridge Scheduler, at(...)")]
    Form,
    #[error("a rate is a positive whole number, one space, and minutes, hours or days")]
    Rate,
    #[error("a rule's rate has a singular unit for 1 and a plural unit otherwise")]
    Plural,
    #[error("expected a real date and time in the form at(yyyy-mm-ddThh:mm:ss)")]
    At,
    #[error("cron takes minutes, hours, day-of-month, month, day-of-week and year, separated by single spaces")]
    FieldCount,
    #[error("exactly one of day-of-month and day-of-week must be ?")]
    DayFields,
    #[error("the {0} field is not valid")]
    Field(&'static str),
}

impl Dialect {
    /// The message of the `ValidationException` with which this service refuses `expression`.
    pub fn refusal(self, expression: &str) -> String {
        match self {
            Self::Rule => "Parameter ScheduleExpression is not valid.".to_owned(),
            Self::Scheduler => format!("Invalid Schedule Expression {expression}."),
        }
    }
}

/// A valid schedule expression. [`Schedule`](crate::Schedule) gives its firings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expression(pub(crate) Form);

// A server may hold a million of them.
const _: () = assert!(size_of::<Expression>() <= 64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Rate(SignedDuration),
    Cron(Cron),
    At(DateTime),
}

impl Expression {
    pub fn parse(text: &str, dialect: Dialect) -> Result<Self, ParseError> {
        let form = match text.strip_suffix(')').and_then(|call| call.split_once('(')) {
            Some(("rate", rate)) => Form::Rate(parse_rate(rate, dialect)?),
            Some(("cron", fields)) => Form::Cron(Cron::parse(fields, dialect)?),
            Some(("at", time)) if dialect == Dialect::Scheduler => Form::At(parse_at(time).ok_or(ParseError::At)?),
            _ => return Err(ParseError::Form),
        };
        Ok(Self(form))
    }

    /// Whether this is an `at` expression.
    pub fn is_one_time(&self) -> bool {
        matches!(self.0, Form::At(_))
    }
}

fn parse_rate(text: &str, dialect: Dialect) -> Result<SignedDuration, ParseError> {
    let (value, unit) = text.split_once(' ').ok_or(ParseError::Rate)?;
    let value = number::<u32>(value).filter(|&value| value > 0).ok_or(ParseError::Rate)?;
    let singular = unit.strip_suffix('s').unwrap_or(unit);
    let unit_minutes = match singular {
        "minute" => 1,
        "hour" => 60,
        // A day is 24 hours even when the clocks change.
        "day" => 24 * 60,
        _ => return Err(ParseError::Rate),
    };
    if dialect == Dialect::Rule && (unit == singular) != (value == 1) {
        return Err(ParseError::Plural);
    }
    Ok(SignedDuration::from_mins(i64::from(value) * unit_minutes))
}

fn parse_at(text: &str) -> Option<DateTime> {
    // jiff alone would also take a bare date, a fraction or an offset.
    const SHAPE: &[u8] = b"0000-00-00T00:00:00";
    let shape = text.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte });
    if !shape.eq(SHAPE.iter().copied()) || text.ends_with("60") {
        return None;
    }
    text.parse().ok()
}

/// Digits only: `str::parse` alone would take a sign.
pub(crate) fn number<T: FromStr>(text: &str) -> Option<T> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

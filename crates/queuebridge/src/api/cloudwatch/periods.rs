//! From a request's metric, times and period to one value a period.

use std::ops::Range;

use engine::metrics::published::{self, Found};
use engine::metrics::{Minute, Periods, Tally};
use wire::cloudwatch::Dimension;
use wire::{Error, Timestamp};

use super::invalid;
use crate::api::Caller;

#[derive(Clone, Copy, PartialEq)]
pub enum Statistic {
    SampleCount,
    Sum,
    Average,
    Minimum,
    Maximum,
}

impl Statistic {
    pub fn named(name: &str) -> Result<Self, Error> {
        Ok(match name {
            "SampleCount" => Self::SampleCount,
            "Sum" => Self::Sum,
            "Average" => Self::Average,
            "Minimum" => Self::Minimum,
            "Maximum" => Self::Maximum,
            _ => return Err(Self::unknown()),
        })
    }

    pub fn unknown() -> Error {
        invalid(
            "queuebridge has the statistics SampleCount, Sum, Average, Minimum and Maximum. It keeps no percentiles.",
        )
    }

    pub fn of(self, Tally { count, sum, min, max }: Tally) -> f64 {
        match self {
            Self::SampleCount => count as f64,
            Self::Sum => sum as f64,
            Self::Average => sum as f64 / count as f64,
            Self::Minimum => min as f64,
            Self::Maximum => max as f64,
        }
    }
}

/// `None` if the caller's account has no such series, or has it in another unit.
pub fn find(
    caller: &Caller,
    namespace: &str,
    name: &str,
    dimensions: &Option<Vec<Dimension>>,
    unit: &Option<String>,
) -> Option<Found> {
    let dimensions = dimensions.iter().flatten().map(|dimension| (&*dimension.name, &*dimension.value)).collect();
    let found = published::find(caller.region, caller.account, namespace, name, dimensions)?;
    unit.as_ref().is_none_or(|unit| *unit == format!("{:?}", found.unit)).then_some(found)
}

/// The minutes that start before `end`, from the one that `start` is in.
pub fn minutes(start: Timestamp, end: Timestamp) -> Result<Range<Minute>, Error> {
    if start >= end {
        return Err(invalid("The parameter StartTime must be less than parameter EndTime."));
    }
    let minute = |millis| Minute::of(shard::Timestamp(millis));
    Ok(minute(start.as_millis())..minute(end.as_millis() - 1).next())
}

pub fn timestamp(minute: Minute) -> Timestamp {
    Timestamp::from_millis(minute.start().0)
}

pub fn from(origin: Minute, seconds: i32) -> Result<Periods, Error> {
    Periods::new(origin, seconds).ok_or_else(|| invalid("The parameter Period must be a multiple of 60."))
}

//! From a request's metric, times and period to one value a period.

use std::collections::BTreeMap;
use std::ops::Range;

use engine::metrics::published::{self, Found};
use engine::metrics::{Minute, Tally};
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

/// Equal periods that follow each other from a request's start.
#[derive(Clone, Copy, PartialEq)]
pub struct Periods {
    origin: Minute,
    pub minutes: i64,
}

impl Periods {
    pub fn new(origin: Minute, seconds: i32) -> Result<Self, Error> {
        let periods = (seconds > 0 && seconds % 60 == 0).then(|| Self { origin, minutes: i64::from(seconds) / 60 });
        periods.ok_or_else(|| invalid("The parameter Period must be a multiple of 60."))
    }

    fn start_of(self, minute: Minute) -> Minute {
        Minute(minute.0 - (minute.0 - self.origin.0).rem_euclid(self.minutes))
    }

    /// The starts that lie in `window`.
    pub fn starts(self, window: &Range<Minute>) -> impl ExactSizeIterator<Item = Minute> + use<> {
        let [first, end] = [window.start, window.end].map(|edge| self.start_of(Minute(edge.0 + self.minutes - 1)).0);
        let count = usize::try_from((end - first) / self.minutes).unwrap_or(0);
        (0..count).map(move |position| Minute(first + position as i64 * self.minutes))
    }

    /// By the start of each period that has data.
    pub fn gather(self, values: Vec<(Minute, Tally)>) -> BTreeMap<Minute, Tally> {
        let mut periods = BTreeMap::<_, Tally>::new();
        for (minute, tally) in values {
            let period = periods.entry(self.start_of(minute)).or_default();
            *period = period.merge(tally);
        }
        periods
    }
}

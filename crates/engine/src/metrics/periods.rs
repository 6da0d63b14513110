//! Groups minutes into the periods that a reader asks for.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Minute, Tally};

/// Equal periods that follow each other from a request's start.
#[derive(Clone, Copy, PartialEq)]
pub struct Periods {
    origin: Minute,
    pub minutes: i64,
}

impl Periods {
    /// `None` unless they are whole minutes.
    pub fn new(origin: Minute, seconds: i32) -> Option<Self> {
        (seconds > 0 && seconds % 60 == 0).then(|| Self { origin, minutes: i64::from(seconds) / 60 })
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

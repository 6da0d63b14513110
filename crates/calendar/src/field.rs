//! The grammar that cron fields share (lists, ranges, steps and names), read into sets of bits.

use crate::expression::{ParseError, number};

/// One cron field: its name in messages, its range, and names for its values from `min` up.
pub(crate) struct Field {
    name: &'static str,
    min: i16,
    max: i16,
    value_names: &'static [&'static str],
    /// Whether a range may pass the end and start again, as in `20-2`.
    wraps: bool,
}

pub(crate) const MINUTES: Field = Field { name: "minutes", min: 0, max: 59, value_names: &[], wraps: true };
pub(crate) const HOURS: Field = Field { name: "hours", min: 0, max: 23, value_names: &[], wraps: true };
pub(crate) const DAY_OF_MONTH: Field = Field { name: "day-of-month", min: 1, max: 31, value_names: &[], wraps: true };
pub(crate) const MONTH: Field = Field { name: "month", min: 1, max: 12, value_names: &MONTH_NAMES, wraps: true };
pub(crate) const DAY_OF_WEEK: Field =
    Field { name: "day-of-week", min: 1, max: 7, value_names: &DAY_NAMES, wraps: true };
pub(crate) const YEAR: Field = Field { name: "year", min: 1970, max: 2199, value_names: &[], wraps: false };

const MONTH_NAMES: [&str; 12] = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];
const DAY_NAMES: [&str; 7] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];

/// Values of one field, in `BYTES` bytes. Bit 0 stands for the field's least value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Set<const BYTES: usize>([u8; BYTES]);

impl Field {
    pub(crate) fn invalid(&self) -> ParseError {
        ParseError::Field(self.name)
    }

    /// One number or name.
    pub(crate) fn value(&self, text: &str) -> Result<i16, ParseError> {
        let named = || (self.min..).zip(self.value_names).find(|(_, name)| name.eq_ignore_ascii_case(text));
        number(text)
            .or_else(|| named().map(|(value, _)| value))
            .filter(|value| (self.min..=self.max).contains(value))
            .ok_or(self.invalid())
    }

    /// A list of `*`, `a` and `a-b`, each with an optional `/step`.
    pub(crate) fn set<const BYTES: usize>(&self, text: &str) -> Result<Set<BYTES>, ParseError> {
        let size = self.max - self.min + 1;
        let mut bits = [0; BYTES];
        for item in text.split(',') {
            let (range, step) = match item.split_once('/') {
                Some((range, step)) => (range, Some(number(step).filter(|&step| step > 0).ok_or(self.invalid())?)),
                None => (item, None),
            };
            let (first, last) = match range.split_once('-') {
                Some((first, last)) => (self.value(first)?, self.value(last)?),
                None if range == "*" => (self.min, self.max),
                None if step.is_some() => (self.value(range)?, self.max),
                None => self.value(range).map(|value| (value, value))?,
            };
            if last < first && !self.wraps {
                return Err(self.invalid());
            }
            for distance in (0..=(last - first).rem_euclid(size)).step_by(step.unwrap_or(1)) {
                let bit = ((first - self.min + distance) % size) as usize;
                bits[bit / 8] |= 1 << (bit % 8);
            }
        }
        Ok(Set(bits))
    }

    /// Whether `set` holds `value`, which must be in this field's range.
    pub(crate) fn holds<const BYTES: usize>(&self, set: &Set<BYTES>, value: i16) -> bool {
        let bit = (value - self.min) as usize;
        set.0[bit / 8] & (1 << (bit % 8)) != 0
    }

    /// The members of `set` that are at least `floor`, in order.
    pub(crate) fn members<const BYTES: usize>(&self, set: &Set<BYTES>, floor: i16) -> impl Iterator<Item = i16> {
        (floor.max(self.min)..=self.max).filter(|&value| self.holds(set, value))
    }
}

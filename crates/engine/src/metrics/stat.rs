//! What is counted, and the sums that are kept of it.

use serde::{Deserialize, Serialize};

/// The numbers are stored. Those that one kind of resource counts lie together.
///
/// A stat with a unit is given values, and has a count as well. The others are only counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Stat {
    /// Bytes of each message that a queue took.
    Sent = 0,
    Deduplicated,
    Received,
    EmptyReceives,
    Deleted,

    /// Events that arrived on a bus.
    BusEvents = 8,
    BusMatches,

    /// Events that fired a rule.
    Matched = 16,
    /// One for each target of a rule that fired.
    Created,
    /// Milliseconds from arrival, for a delivery that was made by a commit: its one attempt takes no time.
    Staged,
    /// Milliseconds from arrival to the start of a first call.
    FirstStarted,
    /// Milliseconds from arrival to the end of a first call.
    FirstEnded,
    /// Milliseconds from arrival to the end of the call that succeeded.
    Succeeded,
    Retried,
    AttemptsFailed,
    AttemptsThrottled,
    /// Deliveries that failed for good.
    GivenUp,
    /// Those of them that were never tried, since the event had changed buses already.
    Looped,
    SentToDlq,
    RefusedByDlq,
    Undelivered,

    /// Milliseconds that each call of a function took.
    Calls = 32,
    CallErrors,
    CallsThrottled,
    /// How many calls of a function, or executions of an account's pipes, ran as one more started.
    Concurrency,

    /// Milliseconds that each `PutEvents` took that succeeded, wholly or in part.
    PutsAnswered = 40,
    /// Milliseconds that each other one took.
    PutsRefused,
    /// Bytes of each request's entries.
    PutSize,
    PutEntries,
    PutEntriesFailed,

    /// Messages that a pipe or a mapping took from its source.
    Polled = 48,
    Filtered,
    MessagesDone,
    MessagesFailed,
    /// Milliseconds that each execution took.
    Executions,
    /// Bytes that each execution started with.
    ExecutionSize,
    ExecutionsFailed,
    ExecutionsPartlyFailed,
    ExecutionsThrottled,
    ExecutionsTimedOut,
    /// Milliseconds in the enrichment.
    Enrichments,
    EnrichmentsFailed,
    /// Milliseconds in the target stage.
    TargetStages,
    TargetStagesFailed,
    TargetStagesPartlyFailed,
    TargetStagesSkipped,
}

/// Some values, in brief. For a stat that is only counted, each value is 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub count: u64,
    pub sum: u64,
    pub min: u64,
    pub max: u64,
}

impl Tally {
    pub fn of(value: u64) -> Self {
        Self { count: 1, sum: value, min: value, max: value }
    }

    pub fn ones(count: u64) -> Self {
        Self { count, sum: count, min: count.min(1), max: count.min(1) }
    }

    pub fn merge(self, other: Self) -> Self {
        match (self.count, other.count) {
            (0, _) => other,
            (_, 0) => self,
            _ => Self {
                count: self.count + other.count,
                sum: self.sum.saturating_add(other.sum),
                min: self.min.min(other.min),
                max: self.max.max(other.max),
            },
        }
    }
}

/// A set of stats, as bits.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stats(u64);

const _: () = assert!((Stat::TargetStagesSkipped as u32) < u64::BITS);

impl Stats {
    pub fn has_any(self, stats: &[Stat]) -> bool {
        stats.iter().any(|stat| self.0 >> (*stat as u8) & 1 == 1)
    }

    /// Returns whether any of them was new.
    pub fn extend(&mut self, other: Self) -> bool {
        let all = self.0 | other.0;
        std::mem::replace(&mut self.0, all) != all
    }
}

/// The tallies of one resource over some time. Those with no values are left out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Row(pub(super) Vec<(u8, Tally)>);

impl Row {
    /// The values of all these stats together.
    pub fn tally(&self, stats: &[Stat]) -> Tally {
        let chosen = self.0.iter().filter(|(number, _)| stats.iter().any(|stat| *stat as u8 == *number));
        chosen.fold(Tally::default(), |all, (_, tally)| all.merge(*tally))
    }

    pub fn count(&self, stats: &[Stat]) -> u64 {
        self.tally(stats).count
    }

    pub(super) fn stats(&self) -> Stats {
        Stats(self.0.iter().fold(0, |bits, (number, _)| bits | 1 << number))
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for &(number, tally) in &other.0 {
            match self.0.iter_mut().find(|(own, _)| *own == number) {
                Some((_, own)) => *own = own.merge(tally),
                None => self.0.push((number, tally)),
            }
        }
    }
}

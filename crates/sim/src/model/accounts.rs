//! Gives each item one fate on each line that it was sent to. An accepted item with none is lost, and one with two has
//! been moved twice.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Course, Model, Verdict, require};
use crate::history::{Answer, Item};
use crate::plan::{Place, RETENTION_DEFAULT};

/// AWS's interval.
const DEDUPLICATION_WINDOW: Duration = Duration::from_secs(300);
/// A call may be repeated if a fault came this close to it, in milliseconds. It is well beyond a few stalled commits.
pub const FAULT_REACH: i64 = 15_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Delivered,
    Filtered,
    Expired,
    DeadLettered,
    Undelivered,
    Stored,
    DeletedWithQueue,
    Deduplicated,
    /// Its sender was refused, or heard nothing, and it never turned up.
    Unacknowledged,
}

pub type Accounts = BTreeMap<Fate, u64>;

impl Model<'_> {
    /// For a history that ends with an audit.
    pub fn accounts(mut self) -> Result<Accounts, String> {
        let (mut accounts, unseen) = (Accounts::new(), Course::default());
        (0..self.items.len()).try_for_each(|item| self.check_deduplication(item))?;
        for (item, sending) in self.items.iter().enumerate() {
            for (line, planned) in self.plan.lines.iter().enumerate() {
                if sending.line.map_or(planned.starts_at_rule(), |own| own == line) {
                    let course = self.courses.get(&(line, item)).unwrap_or(&unseen);
                    self.check_once(line, item, course)?;
                    self.check_retries(line, item, course)?;
                    let fate = self.fate(line, item, course);
                    *accounts
                        .entry(fate.ok_or_else(|| format!("item {item} was lost on line {line}"))?)
                        .or_default() += 1;
                }
            }
        }
        Ok(accounts)
    }

    fn check_deduplication(&mut self, item: Item) -> Verdict {
        let own = &self.items[item];
        let Some(line) = own.line.filter(|line| self.plan.lines[*line].is_fifo) else { return Ok(()) };
        let is_rival = |other: &Item| {
            let other = &self.items[*other];
            (other.line, other.key) == (own.line, own.key)
                && own.at < other.at + DEDUPLICATION_WINDOW
                && matches!(other.answer, None | Some(Answer::Accepted))
        };
        let rivals: Vec<_> = (0..item).filter(is_rival).collect();
        match (own.answer, &rivals[..]) {
            (Some(Answer::Duplicate), []) => Err(format!("item {item} was dropped as the duplicate of nothing")),
            // The sender relies on the first having arrived.
            (Some(Answer::Duplicate), [first]) => self.note_answer(*first, Answer::Accepted),
            (Some(Answer::Accepted), _) if !self.deletions[line].has_any => {
                let first = rivals.iter().find(|rival| self.items[**rival].answer.is_some());
                first.map_or(Ok(()), |first| Err(format!("item {item} was accepted as well as its duplicate {first}")))
            }
            _ => Ok(()),
        }
    }

    /// A call to a function may be repeated only around a fault, and nothing else ever is.
    fn check_once(&self, line: usize, item: Item, course: &Course) -> Verdict {
        let is_undisturbed = |(began, ended): &&(i64, i64)| {
            let next_fault = self.faults.get(self.faults.partition_point(|at| *at < began - FAULT_REACH));
            next_fault.is_none_or(|at| *at > ended + FAULT_REACH)
        };
        let (handled, Course { deleted, found, .. }) = (course.handled.iter().filter(is_undisturbed).count(), course);
        require(handled + deleted.len() + found.len() <= 1 || self.plan.lines[line].is_enriched(), || {
            format!("item {item} was repeated on line {line}: handled {handled}, deleted {deleted:?}, found {found:?}")
        })
    }

    fn fate(&self, line: usize, item: Item, course: &Course) -> Option<Fate> {
        let (sending, stations) = (&self.items[item], &self.plan.lines[line].stations);
        let retention = stations.iter().filter_map(|station| Some(station.queue()?.retention)).min();
        Some(match (sending.answer, course.found.first()) {
            (None | Some(Answer::Refused), _) => Fate::Unacknowledged,
            (Some(Answer::Duplicate), _) => Fate::Deduplicated,
            (_, Some((Place::Queue(_), _))) => Fate::Stored,
            (_, Some((Place::DeadLetters(_), _))) => Fate::DeadLettered,
            (_, Some((Place::Undelivered(_), _))) => Fate::Undelivered,
            _ if course.deletes > 0 || !course.handled.is_empty() => Fate::Delivered,
            _ if stations.iter().any(|station| station.stops == Some(sending.colour)) => Fate::Filtered,
            _ if item < self.deletions[line].spared => Fate::DeletedWithQueue,
            _ if self.expiry.is_possible(sending.at + retention.unwrap_or(RETENTION_DEFAULT)) => Fate::Expired,
            _ => return None,
        })
    }
}

//! A rule's function is not called again once an item has used up its retries.

use super::accounts::FAULT_REACH;
use super::{Course, Model, Verdict, require};
use crate::history::{Event, Fault, Item};
use crate::plan::Kind;

/// A call that failed, by its positions in the history.
pub struct FailedCall {
    pub began: usize,
    pub ended: usize,
    pub is_function_error: bool,
}

impl Model<'_> {
    pub(super) fn check_retries(&self, line: usize, item: Item, course: &Course) -> Verdict {
        let planned = &self.plan.lines[line];
        let Some(Kind::Rule(rule)) = planned.stations.last().map(|station| station.kind) else { return Ok(()) };
        // A redriven item, or a copy of one, starts afresh.
        if self.plan.redrives || self.deletions[line].has_any || planned.is_enriched() {
            return Ok(());
        }
        let (mut refusals, mut function_errors, mut may_be_lambdas) = (0, 0, false);
        for call in &course.calls {
            require(refusals <= rule.retries && function_errors <= rule.function_retries, || {
                format!("item {item} was tried too often on line {line} (at step {call})")
            })?;
            let Some(failed) = course.failures.iter().find(|failed| failed.began == *call) else { continue };
            // After a function error the retries are Lambda's, which counts nothing else.
            may_be_lambdas |= failed.is_function_error;
            if self.is_surely_counted(failed) {
                function_errors += u32::from(failed.is_function_error);
                refusals += u32::from(!may_be_lambdas);
            }
        }
        Ok(())
    }

    /// No fault of this process came close enough to void the commit that counts it.
    fn is_surely_counted(&self, failed: &FailedCall) -> bool {
        let reach = self.history[failed.began].elapsed - FAULT_REACH..=self.history[failed.ended].elapsed + FAULT_REACH;
        let (before, after) = self.history.split_at(failed.began);
        let before = before.iter().rev().take_while(|entry| reach.contains(&entry.elapsed));
        let mut close = before
            .take_while(|entry| entry.event != Event::Started)
            .chain(after.iter().take_while(|entry| reach.contains(&entry.elapsed)));
        !close.any(|entry| matches!(entry.event, Event::Fault(fault) if fault != Fault::ClockJump))
    }
}

//! The timers of scheduled rules. A rule has one while it is enabled and has a schedule expression.

use serde::{Deserialize, Serialize};
use shard::{TaskKey, Timestamp};

use super::timer::{Timer, Timing};
use super::{Rearming, Task};
use crate::buses::{BusArn, CompiledRule, Entry, Rule};
use crate::catalog::{Definition, Edit};
use crate::delivery::undelivered;
use crate::driver::Effects;
use crate::engine::Engine;
use crate::trace::remarks;

#[derive(Serialize, Deserialize)]
pub(crate) struct RuleTimer {
    /// The rule's name in the catalog.
    key: String,
    timing: Timing,
    pub(super) timer: Timer,
}

impl Definition for RuleTimer {
    const KIND: &'static str = "rule-timer";

    fn name(&self) -> &str {
        &self.key
    }
}

/// Starts, restarts or stops the timer of the rule `key`, which `edit` has just put, or with `None` removed.
pub fn time_rule(engine: &Engine, edit: &mut Edit, key: &str, rule: Option<&Rule>) {
    let expression = rule.filter(|rule| rule.is_enabled()).and_then(|rule| rule.schedule.as_deref());
    let old = engine.catalog.get::<RuleTimer>(key);
    if old.as_ref().map(|old| &*old.timing.expression) == expression {
        return;
    }
    let mut rearming = Rearming::default();
    if let Some(old) = old {
        edit.remove::<RuleTimer>(key);
        rearming.stop(old.timer, &old.timing);
    }
    if let Some(timing) = expression.map(|expression| Timing { expression: expression.into(), ..Timing::default() })
        && let Some(timer) = timing.start_rule(edit.next_id(), engine.clock.now())
    {
        edit.put(RuleTimer { key: key.into(), timing, timer });
        rearming.start(timer, Task::Rule(key.into()));
    }
    rearming.record(edit);
}

/// Gives the event to the rule's own targets, and to no other rule.
pub(super) fn fire(engine: &Engine, key: &str, task: TaskKey, now: Timestamp, effects: &mut Effects) {
    let Some((timed, rule)) = engine.catalog.get::<RuleTimer>(key).zip(engine.catalog.get::<Rule>(key)) else { return };
    let BusArn { region, account, .. } = BusArn::parse(rule.bus_arn()).expect("a rule is on a bus");
    let entry = Entry {
        account,
        region,
        source: Some("aws.events"),
        detail_type: Some("Scheduled Event"),
        detail: Some("{}"),
        resources: std::slice::from_ref(&rule.arn),
        time: Some(timed.timer.scheduled_time(task)),
        trace_header: None,
    };
    match CompiledRule::new(engine, &rule) {
        Ok(compiled) => {
            let stamped = entry.stamp(now);
            let event = stamped.service_event().expect("the entry is well-formed");
            effects.push(remarks::put(&event, rule.bus_arn(), [&*rule.arn].into_iter()));
            if let Err(error) = compiled.fire(engine, &event, effects) {
                undelivered::keep_for_locked_rule(engine, &rule.arn, &event, error, effects);
            }
        }
        Err(error) => tracing::error!("{} cannot fire, although its targets were accepted: {error}", rule.arn),
    }
    effects.extend(timed.timer.task_after(&timed.timing, now).map(|next| Task::Rule(key.into()).at(engine, next)));
}

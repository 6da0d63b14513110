//! EventBridge Scheduler, and the firing of scheduled rules.
//!
//! Whatever is to fire has a [`Timer`](timer::Timer) in the catalog, and one task in one lane of the home shard. A
//! firing is committed with its effects and the next task, so it happens exactly once, and waiting costs nothing.

mod arming;
mod execution;
mod firing;
mod group;
mod invocation;
mod recent;
mod rule;
mod schedule;
#[cfg(test)]
mod tests;
mod timer;
mod universal;
mod writes;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shard::{Effect, Lane, ShardId, TaskKey};

pub(crate) use self::arming::Rearming;
pub use self::execution::Execution;
pub(crate) use self::firing::run;
pub use self::group::{DEFAULT_GROUP, Group};
pub(crate) use self::invocation::repeat;
pub use self::invocation::{check_target, retry_policy};
pub(crate) use self::recent::Completed;
pub use self::recent::RecentRequests;
pub(crate) use self::rule::RuleTimer;
pub use self::rule::time_rule;
pub use self::schedule::{Schedule, ScheduleSettings};
pub use self::timer::Timing;
pub use self::writes::{Write, write};
use crate::engine::Engine;

pub(crate) const LANE_KIND: &str = "schedule";

#[derive(Default)]
pub(crate) struct Schedules {
    arming: arming::Backlog,
    writes: writes::Backlog,
    /// Creates and updates of schedules that have since deleted themselves.
    completed: RecentRequests,
    deletions: RecentRequests,
}

/// The requests that have deleted a schedule or a group.
pub fn deletions(engine: &Engine) -> &RecentRequests {
    &engine.schedules.deletions
}

/// Whose timer a task belongs to, by name in the catalog. The task's id is the timer's.
#[derive(Clone, Debug, Serialize, Deserialize)]
enum Task {
    Schedule(Box<str>),
    Rule(Box<str>),
    /// The schedule has fired for the last time, and is to be deleted.
    Completion(Box<str>),
}

fn lane() -> Lane {
    Lane::Work { kind: LANE_KIND.into(), name: Arc::default() }
}

impl Task {
    fn at(&self, engine: &Engine, TaskKey { due, id }: TaskKey) -> (ShardId, Effect) {
        (engine.home_shard().id(), Effect::Schedule { lane: lane(), due, id: Some(id), payload: shard::encode(self) })
    }

    /// Whether the timer `id` has been neither replaced nor deleted.
    fn is_current(&self, engine: &Engine, id: u64) -> bool {
        let timer = match self {
            Self::Schedule(arn) | Self::Completion(arn) => engine.catalog.get::<Schedule>(arn).and_then(|it| it.timer),
            Self::Rule(key) => engine.catalog.get::<RuleTimer>(key).map(|rule| rule.timer),
        };
        timer.is_some_and(|timer| timer.id == id)
    }
}

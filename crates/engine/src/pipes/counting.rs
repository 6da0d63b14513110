//! What an execution counts on the meters of its pipe or mapping.

use shard::Timestamp;

use super::driver::Flow;
use super::journal::{Part, Step};
use super::plan::{Dialect, Plan};
use crate::engine::Engine;
use crate::metrics::{Meter, Running, Stat, Subject};

pub(super) struct Meters {
    pub own: Meter,
    /// For how many executions of an account's pipes run at once.
    account: Meter,
}

impl Meters {
    pub fn new(engine: &Engine, plan: &Plan) -> Self {
        let pipe = Subject::parse(&plan.actor.source_arn).filter(|_| plan.dialect == Dialect::Pipe);
        let account = pipe.map(|pipe| engine.metrics.meter(pipe.account_arn)).unwrap_or_default();
        Self { own: engine.metrics.meter(&plan.actor.source_arn), account }
    }
}

/// Follows the steps of one execution, whatever its log level.
pub(super) struct Stopwatch {
    started: Timestamp,
    stage_entered: Option<Timestamp>,
    _running: Running,
}

impl Stopwatch {
    pub fn start(flow: &Flow) -> Self {
        Self { started: flow.engine.clock.now(), stage_entered: None, _running: flow.meters.account.start_running() }
    }

    pub fn note(&mut self, Flow { engine, meters, .. }: &Flow, part: Part, step: Step) {
        let timed = match (part, step) {
            (Part::Execution, Step::Started) => None,
            (Part::Execution, _) => Some((Stat::Executions, self.started)),
            (_, Step::StageEntered) => return self.stage_entered = Some(engine.clock.now()),
            (_, Step::StageSucceeded | Step::StagePartiallyFailed | Step::StageFailed) => {
                let stat = if part == Part::Enrichment { Stat::Enrichments } else { Stat::TargetStages };
                self.stage_entered.take().map(|entered| (stat, entered))
            }
            _ => None,
        };
        if let Some((stat, since)) = timed {
            meters.own.time(stat, engine.clock.now().since(since));
        }
        meters.own.count(match (part, step) {
            (Part::Execution, Step::Failed) => Stat::ExecutionsFailed,
            (Part::Execution, Step::PartiallyFailed) => Stat::ExecutionsPartlyFailed,
            (Part::Execution, Step::Throttled) => Stat::ExecutionsThrottled,
            (Part::Execution, Step::Timeout) => Stat::ExecutionsTimedOut,
            (Part::Enrichment, Step::StageFailed) => Stat::EnrichmentsFailed,
            (Part::Target, Step::StageFailed) => Stat::TargetStagesFailed,
            (Part::Target, Step::StagePartiallyFailed) => Stat::TargetStagesPartlyFailed,
            (Part::Target, Step::StageSkipped) => Stat::TargetStagesSkipped,
            _ => return,
        });
    }
}

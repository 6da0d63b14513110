//! What a route counts on the meter of its rule, schedule group or function.

use outbound::failure::ErrorCode;
use shard::Timestamp;

use super::job::Job;
use super::route::Route;
use crate::engine::Engine;
use crate::functions::split_qualifier;
use crate::metrics::{Kind, Meter, Stat, Subject};
use crate::targets::{Service, TargetConfig};

pub(super) fn meter(engine: &Engine, TargetConfig { actor, arn, .. }: &TargetConfig) -> Meter {
    let source = actor.source_arn.as_str();
    let subject = match actor.service {
        Service::Events => Subject::parse(source).map(|_| source.to_owned()),
        Service::Scheduler => source
            .split_once("schedule/")
            .and_then(|(account_arn, path)| Some(Kind::ScheduleGroup.arn(account_arn, path.split_once('/')?.0))),
        // The records that a function sends to its destinations are not its own events.
        Service::Lambda if source == arn => Some(split_qualifier(source).0.to_owned()),
        Service::Lambda | Service::Pipes => None,
    };
    subject.map(|arn| engine.metrics.meter(&arn)).unwrap_or_default()
}

impl Route {
    pub(super) fn count_staged(&self, engine: &Engine, arrived: Timestamp) {
        self.meter.time(Stat::Staged, engine.clock.now().since(arrived));
    }

    /// A call has ended, well or badly.
    pub(super) fn count_call(&self, engine: &Engine, job: &Job, started: Timestamp) {
        if job.cause.is_none() && job.progress.attempts == 0 {
            self.meter.time(Stat::FirstStarted, started.since(job.parcel.arrived));
            self.meter.time(Stat::FirstEnded, engine.clock.now().since(job.parcel.arrived));
        }
    }

    pub(super) fn count_success(&self, engine: &Engine, job: &Job) {
        if job.cause.is_some() {
            return self.meter.count(Stat::SentToDlq);
        }
        self.meter.time(Stat::Succeeded, engine.clock.now().since(job.parcel.arrived));
        self.meter.add(Stat::Retried, job.progress.attempts > 0);
    }

    /// Attempts at a remote dead-letter queue are not the target's.
    pub(super) fn count_failure(&self, job: &Job, code: ErrorCode) {
        if job.cause.is_none() {
            self.meter.count(Stat::AttemptsFailed);
            self.meter.add(Stat::Retried, job.progress.attempts > 0);
            self.meter.add(Stat::AttemptsThrottled, code == ErrorCode::Throttling);
            let is_loop = matches!(code, ErrorCode::ThirdAccountHopDetected | ErrorCode::ThirdRegionHopDetected);
            self.meter.add(Stat::Looped, is_loop);
        }
    }
}

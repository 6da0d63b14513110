//! What follows a failed attempt: a retry, a dead letter, or a place in the undelivered list.

use outbound::failure::{ErrorCode, Failure};
use shard::{Bounce, GivenUp};

use super::job::{Cause, Job, Parcel};
use super::retry::{Exhausted, Next, Progress, RetryPolicy};
use super::route::Route;
use super::{bounces, outcome, undelivered};
use crate::buses::BusArn;
use crate::driver::Effects;
use crate::engine::Engine;
use crate::metrics::Stat;
use crate::targets::{CallFailure, Entry, Service, Target};
use crate::trace::Lineage;
use crate::trace::remarks::Outcome;

impl Route {
    /// The target, or for a dead letter its queue.
    pub(super) fn destination(&self, job: &Job) -> &Target {
        self.dead_letter_queue.as_deref().filter(|_| job.cause.is_some()).unwrap_or(&self.target)
    }

    pub(super) fn fail(&self, engine: &Engine, mut job: Job, failure: CallFailure, effects: &mut Effects) {
        self.count_failure(&job, failure.failure.code);
        let service = if job.cause.is_some() { Service::Events } else { self.actor().service };
        let (now, destination) = (engine.clock.now(), &*self.destination(&job).config().arn);
        job.history.add(now, job.cause.as_ref().map(|_| destination), &failure.failure);
        match job.progress.fail(failure, service, now, fastrand::f64()) {
            Next::Wait(due) => {
                effects.push(self.remark(&job, Outcome::Waiting(due)));
                job.schedule(engine, destination, due, effects);
            }
            Next::GiveUp(exhausted) => self.give_up(engine, job, exhausted, effects),
        }
    }

    pub(super) fn give_up(&self, engine: &Engine, mut job: Job, exhausted: Option<Exhausted>, effects: &mut Effects) {
        let last = job.progress.last_failure.take().unwrap_or_else(|| {
            let message = "The event grew too old while it waited for its first attempt.";
            Failure::transient(ErrorCode::Throttling, message).into()
        });
        if job.history.is_empty() {
            job.history.add(engine.clock.now(), None, &last.failure);
        }
        if let Some(cause) = job.cause.take() {
            return undelivered::keep(engine, self, &job, cause, Some(last.failure), effects);
        }
        self.meter.count(Stat::GivenUp);
        let cause = Cause { last, retries: job.progress.attempts.saturating_sub(1), exhausted };
        let start = effects.len();
        let is_reported = !job.parcel.is_withheld && outcome::report_failure(engine, self, &job, &cause, effects);
        match &self.dead_letter_queue {
            None if is_reported => effects.insert(start, self.remark(&job, Outcome::Reported)),
            None => undelivered::keep(engine, self, &job, cause, None, effects),
            Some(queue) if queue.is_remote() => {
                let now = engine.clock.now();
                let job = Job { progress: Progress::new(RetryPolicy::default(), now), cause: Some(cause), ..job };
                effects.push(self.remark(&job, Outcome::Waiting(now)));
                job.schedule(engine, &queue.config().arn, now, effects);
            }
            Some(queue) => {
                let bounce = |_: &_| Bounce {
                    context: bounces::dead_letter_context(),
                    subject: Job { cause: Some(cause.clone()), ..job.clone() }.encode(),
                };
                let (lineage, arn) = (Some(Lineage::root(job.parcel.trace_id())), &*queue.config().arn);
                let letter = Entry { lineage, ..self.dead_letter(&job, &cause) };
                if let Err(refusal) = queue.stage_or_bounce(engine, &letter, bounce, effects) {
                    job.history.add(engine.clock.now(), Some(arn), &refusal);
                    return undelivered::keep(engine, self, &job, cause, Some(refusal), effects);
                }
                effects.insert(start, self.remark(&job, Outcome::DeadLettered { queue: arn, exhausted }));
                self.meter.count(Stat::SentToDlq);
            }
        }
    }

    /// The body is the event as it arrived, whatever the target was to be given. A schedule has a form of its own.
    pub(super) fn dead_letter<'a>(&'a self, job: &Job<'a>, cause: &Cause) -> Entry<'a> {
        let Parcel { text, hops, trace_header, is_withheld, .. } = job.parcel;
        let target_id = if self.is_invocation() { &self.target.config().arn } else { &self.id };
        let given_up = Some(GivenUp { target_id, hops, is_withheld });
        if let Some(execution) = self.execution() {
            let letter = execution.dead_letter(&self.target, text, &cause.last, cause.retries, cause.exhausted);
            return Entry { given_up, ..letter };
        }
        let Failure { code, message, .. } = &cause.last.failure;
        let attributes = match self.actor().service {
            Service::Events | Service::Pipes | Service::Scheduler => {
                let mut attributes = vec![("ERROR_CODE", code.to_string()), ("ERROR_MESSAGE", message.clone())];
                attributes.extend(cause.exhausted.map(|limit| ("EXHAUSTED_RETRY_CONDITION", limit.as_str().into())));
                attributes.extend([
                    ("RETRY_ATTEMPTS", cause.retries.to_string()),
                    ("RULE_ARN", self.actor().source_arn.clone()),
                    ("TARGET_ARN", self.target.config().arn.clone()),
                ]);
                // A bus's own letter has reached no rule.
                if BusArn::parse(&self.actor().source_arn).is_some() {
                    attributes.retain(|(name, _)| !name.ends_with("_ARN"));
                }
                attributes
            }
            Service::Lambda => {
                // The status that a synchronous Invoke would have answered with.
                let status = match code {
                    _ if cause.last.is_function_error => 200,
                    ErrorCode::Throttling => 429,
                    ErrorCode::NoResource => 404,
                    _ => 500,
                };
                let message = cause.last.error_message().unwrap_or_else(|| message.clone());
                let request_id = job.request_id.to_string();
                vec![("ErrorCode", status.to_string()), ("ErrorMessage", message), ("RequestID", request_id)]
            }
        };
        Entry { payload: text.into(), attributes, given_up, trace_header, ..Entry::default() }
    }
}

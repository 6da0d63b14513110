//! The failed attempts of one delivery. They travel with its job, and each change is filed for traces.

use outbound::failure::{ErrorCode, Failure};
use serde::{Deserialize, Serialize};
use shard::Timestamp;

use super::job::Job;
use super::route::Route;
use crate::driver::Effects;
use crate::engine::Engine;
use crate::targets::Kind;
use crate::trace::remarks::{self, Outcome, Said};

/// The different messages that are kept: the first and the latest (ours). The job is stored anew at each attempt.
const MESSAGES_MAX: usize = 8;

/// It is bounded because retries are: by their number, or for a throttled function by its age.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct History {
    runs: Vec<Run>,
}

/// Attempts in a row that failed alike.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Run {
    code: ErrorCode,
    status: Option<u16>,
    /// Empty once it has made way.
    message: String,
    /// Given if the attempts were at this dead-letter queue.
    queue: Option<String>,
    times: Vec<Timestamp>,
}

impl History {
    pub fn add(&mut self, at: Timestamp, queue: Option<&str>, &Failure { code, status, ref message, .. }: &Failure) {
        let is_alike = |run: &&mut Run| {
            (run.code, run.status, &run.message, run.queue.as_deref()) == (code, status, message, queue)
        };
        if let Some(run) = self.runs.last_mut().filter(is_alike) {
            return run.times.push(at);
        }
        self.runs.push(Run { code, status, message: message.clone(), queue: queue.map(String::from), times: vec![at] });
        if let Some(old) = self.runs.len().checked_sub(MESSAGES_MAX).filter(|old| *old > 0) {
            self.runs[old].message.clear();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// Oldest first, each with the dead-letter queue if it was at one.
    pub fn attempts(&self) -> impl Iterator<Item = (Timestamp, Option<&str>, Failure)> {
        self.runs.iter().flat_map(|Run { code, status, message, queue, times }| {
            let failure = Failure { message: message.clone(), status: *status, ..Failure::permanent(*code, "") };
            times.iter().map(move |at| (*at, queue.as_deref(), failure.clone()))
        })
    }
}

impl Route {
    /// Says where a delivery stands, with all its attempts.
    pub(super) fn remark(&self, job: &Job, outcome: Outcome) -> Said {
        let delivery = remarks::Delivery {
            id: job.parcel.trace_id(),
            request_id: job.request_id,
            is_invocation: self.target.kind() == Kind::Function,
            source: &self.actor().source_arn,
            target: &self.target.config().arn,
            arrived: job.parcel.arrived,
        };
        delivery.remark(&job.history, outcome)
    }

    /// The target has taken the job, or its remote dead-letter queue has. That is stored only after a failure.
    pub(super) fn succeed(&self, engine: &Engine, job: &Job, effects: &mut Effects) {
        self.count_success(engine, job);
        let queue = &self.destination(job).config().arn;
        effects.push(match &job.cause {
            Some(cause) => self.remark(job, Outcome::DeadLettered { queue, exhausted: cause.exhausted }),
            None if job.history.is_empty() => {
                let invocation = (self.target.kind() == Kind::Function).then(|| job.request_id.into());
                self.target.remarks.delivered.of(job.parcel.trace_id(), invocation)
            }
            None => self.remark(job, Outcome::Delivered),
        });
    }
}

#[test]
fn every_attempt_is_kept_but_only_the_first_and_the_latest_messages() {
    let mut history = History::default();
    for at in 0..24 {
        history.add(Timestamp(at), None, &Failure::transient(ErrorCode::Timeout, (at / 2).to_string()));
    }
    assert!(history.attempts().map(|(at, ..)| at.0).eq(0..24));
    let messages: Vec<_> = history.attempts().step_by(2).map(|(.., failure)| failure.message).collect();
    assert_eq!(messages, ["0", "", "", "", "", "5", "6", "7", "8", "9", "10", "11"]);
}

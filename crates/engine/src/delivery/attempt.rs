//! One call for a batch of one lane's jobs, and the commit that records what came of it.

use std::sync::Arc;

use outbound::failure::{ErrorCode, Retry};

use super::job::Job;
use super::route::Route;
use super::{invocation, outcome};
use crate::driver::{Effects, Settlement, Taken};
use crate::engine::Engine;
use crate::targets::{CallFailure, Entry, Kind, Reply, Target};

/// A job that has been read once already, with its compiled route.
pub(super) struct Due {
    pub task: Taken,
    pub route: Arc<Route>,
}

pub(super) async fn run(engine: &Arc<Engine>, batch: Vec<Due>) {
    let effects = call(engine, &batch).await;
    let settlements = batch.into_iter().zip(effects).map(|(due, effects)| due.task.finish(effects));
    // If the commit fails, the shard is loaded again and the jobs are due again.
    drop(Settlement::commit_all(settlements.collect()));
}

/// Returns each job's effects.
async fn call(engine: &Arc<Engine>, batch: &[Due]) -> Vec<Effects> {
    let mut effects = vec![Effects::new(); batch.len()];
    let (mut called, mut entries) = (Vec::new(), Vec::new());
    for (Due { task, route }, effects) in batch.iter().zip(&mut effects) {
        let job = Job::decode(&task.payload).expect("the runner has read it");
        match job.cause.as_ref().map_or_else(|| route.job_entry(&job), |cause| Ok(route.dead_letter(&job, cause))) {
            Ok(entry) => {
                entries.push(entry);
                called.push((route, job, effects));
            }
            Err(failure) => route.fail(engine, job, failure.into(), effects),
        }
    }
    // Only remotes and log groups take several entries, and neither asks who is acting.
    if let Some(target) = called.first().map(|(route, job, _)| route.destination(job)) {
        let (started, results) = (engine.clock.now(), target.call_at_once(engine, &entries).await);
        for (((route, job, effects), entry), result) in called.into_iter().zip(&entries).zip(results) {
            route.count_call(engine, &job, started);
            match result.inspect(|_| route.succeed(engine, &job, effects)) {
                Ok(Reply::Body(result)) if target.kind() == Kind::Function => {
                    outcome::report_success(engine, route, &job, &entry.payload, &result, effects);
                }
                Ok(_) => {}
                Err(failure) => settle(engine, route, job, entry, failure, effects),
            }
        }
    }
    effects
}

fn settle(engine: &Engine, route: &Route, job: Job, entry: &Entry, mut failure: CallFailure, effects: &mut Effects) {
    let is_awaited = route.execution().is_some_and(|execution| execution.is_awaited);
    if is_awaited && failure.is_function_error {
        // The call itself succeeded, and its result is of no interest to a schedule.
        return route.succeed(engine, &job, effects);
    }
    let is_switched_off = job.cause.is_none()
        && !is_awaited
        && failure.failure.code == ErrorCode::Throttling
        && route.function(engine).is_some_and(|function| function.is_switched_off());
    if is_switched_off {
        failure.failure.retry = Retry::Never;
    }
    if (failure.is_function_error || is_switched_off) && !route.is_invocation() {
        return invocation::take_over(engine, route, job, &entry.payload, failure, effects);
    }
    if failure.failure.retry != Retry::Never {
        failure.failure.code = crossing(route.destination(&job)).unwrap_or(failure.failure.code);
    }
    route.fail(engine, job, failure, effects);
}

/// A passing failure of a bus in another region or account has a code of its own.
fn crossing(target: &Target) -> Option<ErrorCode> {
    let (arn, actor) = (target.arn(), &target.config().actor);
    match target.kind() {
        Kind::Bus if arn.region != actor.region() => Some(ErrorCode::CrossRegionIngestionFailed),
        Kind::Bus if arn.account != actor.account() => Some(ErrorCode::CrossAccountIngestionFailed),
        _ => None,
    }
}

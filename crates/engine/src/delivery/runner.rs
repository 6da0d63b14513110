//! Runs one target's lane. Permits and the rate limit come before tasks, so events that must wait stay on disk.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::attempt::{self, Due};
use super::job::Job;
use super::retry::Exhausted;
use super::route::Route;
use super::withheld;
use crate::driver::{DueLane, Effects, Settlement, Taken};
use crate::engine::Engine;
use crate::keyring::KeyError;
use crate::targets::Kind;

/// Calls started for one commit of the shard (ours).
const CALLS_AT_ONCE_MAX: usize = 64;
/// Compiled routes that one lane keeps (ours). At the limit it starts afresh.
const ROUTES_MAX: usize = 256;
/// A job that cannot be read is kept, and looked at again after this.
const UNREADABLE_PAUSE: Duration = Duration::from_secs(3600);

pub(crate) async fn run(engine: Arc<Engine>, lane: DueLane, arn: Arc<str>) {
    let kind = Kind::parse(&arn).ok().map(|(_, kind)| kind).filter(|kind| !kind.takes_array());
    let jobs_per_call = kind.map_or(1, |kind| kind.batch_limits().records);
    let (mut routes, stopping) = (Routes::default(), lane.ending());
    while let Some(mut permits) =
        stopping.run_until_cancelled(engine.deliveries.budget.acquire(&arn, CALLS_AT_ONCE_MAX)).await
    {
        let destination = engine.api_destination(&arn);
        let limit = destination.as_ref().map(|destination| (&destination.limiter, destination.rate_per_second));
        let granted = limit.map(|(limiter, rate)| limiter.grant(engine.clock.now(), rate, permits.count()));
        let calls = match granted.unwrap_or(Ok(permits.count())) {
            Ok(calls) => calls,
            Err(time) => {
                drop(permits);
                lane.rest_until(time).await;
                continue;
            }
        };
        let taken = lane.take(calls * jobs_per_call).await;
        let is_idle = taken.is_none();
        let mut due = sift(&engine, &mut routes, taken.unwrap_or_default());
        limit.inspect(|(limiter, rate)| limiter.refund(*rate, calls - due.len()));
        if is_idle {
            return;
        }
        while !due.is_empty() {
            let batch: Vec<_> = due.drain(..jobs_per_call.min(due.len())).collect();
            let permit = permits.for_call(batch.iter().map(|due| due.task.payload.len()).sum());
            let shared = engine.clone();
            engine.spawn(async move {
                attempt::run(&shared, batch).await;
                drop(permit);
            });
        }
    }
}

/// Settles the jobs that are too old, and returns the others.
fn sift(engine: &Engine, routes: &mut Routes, tasks: Vec<Taken>) -> Vec<Due> {
    let (now, mut due, mut settled) = (engine.clock.now(), Vec::new(), Vec::new());
    for mut task in tasks {
        if let Err(error) = task.open(&engine.keyring) {
            settled.push(withhold(engine, task, error));
            continue;
        }
        let job = Job::decode(&task.payload).map_err(|error| error.to_string());
        match job.and_then(|job| Ok((routes.get(job.route, |stored| Route::decode(engine, stored))?, job))) {
            Ok((route, job)) if now < job.progress.deadline => due.push(Due { route, task }),
            Ok((route, job)) => {
                let mut effects = Effects::new();
                route.give_up(engine, job, Some(Exhausted::MaximumEventAgeInSeconds), &mut effects);
                settled.push(task.finish(effects));
            }
            Err(reason) => settled.push(set_aside(engine, task, &reason)),
        }
    }
    // The next take comes after this commit, so there is no need to wait.
    drop(Settlement::commit_all(settled));
    due
}

/// Settles a task that a key keeps from going on.
pub(crate) fn withhold(engine: &Engine, task: Taken, error: KeyError) -> Settlement {
    match withheld::give_up(engine, &task.payload, None, error.clone()) {
        Some(effects) => task.finish(effects),
        None => set_aside(engine, task, &error.to_string()),
    }
}

/// Keeps a task that cannot be read from holding up its lane.
pub(crate) fn set_aside(engine: &Engine, task: Taken, reason: &str) -> Settlement {
    let (now, payload) = (engine.clock.now(), task.payload.clone());
    if engine.deliveries.is_first_of_kind(reason, now) {
        tracing::error!("stored work cannot be read, and is kept: {reason}");
    }
    task.postpone(now + UNREADABLE_PAUSE, payload, Effects::new())
}

/// Jobs of one lane mostly share a few routes.
#[derive(Default)]
pub(super) struct Routes(HashMap<Vec<u8>, Arc<Route>, foldhash::fast::RandomState>);

impl Routes {
    pub fn get(
        &mut self,
        stored: &[u8],
        compile: impl FnOnce(&[u8]) -> Result<Route, String>,
    ) -> Result<Arc<Route>, String> {
        if let Some(route) = self.0.get(stored) {
            return Ok(route.clone());
        }
        if self.0.len() >= ROUTES_MAX {
            self.0.clear();
        }
        let route = Arc::new(compile(stored)?);
        self.0.insert(stored.to_vec(), route.clone());
        Ok(route)
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_task_that_cannot_be_read_is_kept_and_holds_up_no_other() {
    let engine = Engine::start(crate::Settings::for_tests(store::Location::Memory)).await.unwrap();
    let (home, due) = (engine.home_shard(), engine.clock.now());
    for kind in [super::LANE_KIND, crate::buses::fan_out::LANE_KIND, crate::archives::playback::LANE_KIND] {
        let lane = shard::Lane::Work { kind: kind.into(), name: "".into() };
        let damaged = || shard::Effect::Schedule { lane: lane.clone(), due, id: None, payload: "damaged".into() };
        home.apply(vec![(home.id(), damaged()), (home.id(), damaged())]).await.unwrap();
        engine.advance_clock(Duration::ZERO).await;
        let later = shard::TaskKey::at(due + UNREADABLE_PAUSE)..shard::TaskKey::MAX;
        assert_eq!(home.browse(lane, later, 10).await.unwrap().0.len(), 2, "{kind}");
    }
}

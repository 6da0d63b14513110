//! One driver for each running pipe or mapping, and never two: a new one waits until the one before it has ended. In a
//! cluster it runs on the node that has its source's shard.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use shard::ShardId;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::plan::Plan;
use super::status::{Progress, Status, Trouble};
use super::{driver, source};
use crate::catalog::Definition;
use crate::engine::Engine;

/// One pipe puts a problem in the server's log at most this often (ours).
const WARNING_SPACING: Duration = Duration::from_secs(10);

/// A definition that reads a queue.
pub(super) trait Runnable: Definition {
    fn runners(engine: &Engine) -> &Runners<Self>;

    /// Differs whenever the driver must start again, also between two of one name.
    fn revision(&self) -> (shard::Timestamp, u64);

    /// It never changes.
    fn source_arn(&self) -> &str;

    /// `None` if it is not to run.
    fn plan_if_enabled(&self, engine: &Engine) -> Option<Result<Plan, String>>;
}

#[derive(Clone, Copy)]
pub(super) enum Concern {
    Settings,
    Admission,
    Source,
    Execution,
    Log,
}

/// What a driver tells the API about itself.
pub(super) struct Health {
    arn: String,
    has_started: AtomicBool,
    problems: Mutex<Problems>,
}

#[derive(Default)]
struct Problems {
    by_concern: [Option<String>; 5],
    warned_at: Option<Instant>,
}

impl Health {
    /// Sets or clears a problem.
    pub fn report(&self, concern: Concern, problem: Option<String>) {
        let mut problems = self.problems.lock();
        if let Some(problem) = &problem
            && problems.warned_at.is_none_or(|at| at.elapsed() >= WARNING_SPACING)
        {
            tracing::warn!("{}: {problem:?}", self.arn);
            problems.warned_at = Some(Instant::now());
        }
        problems.by_concern[concern as usize] = problem;
    }

    pub fn note_source_reached(&self) {
        let problems = &mut self.problems.lock().by_concern;
        (problems[Concern::Admission as usize], problems[Concern::Source as usize]) = (None, None);
    }

    fn status(&self) -> Status {
        let problems = &self.problems.lock().by_concern;
        let progress = match problems[Concern::Settings as usize] {
            Some(_) => Progress::Failed,
            None if problems[Concern::Admission as usize].is_some() => Progress::Denied,
            None if self.has_started.load(Ordering::SeqCst) => Progress::Done,
            None => Progress::Pending,
        };
        Status { progress, problem: problems.iter().flatten().next().cloned() }
    }
}

struct Runner<T> {
    /// The definition, if it has been deleted.
    leaving: Option<Arc<T>>,
    shard: ShardId,
    health: Arc<Health>,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

pub(super) struct Runners<T>(Mutex<BTreeMap<String, Runner<T>>>);

impl<T> Default for Runners<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Runnable> Runners<T> {
    /// Of those that run on this node and whose ARN starts with `prefix`, the ones that are not simply as defined.
    pub fn troubles(&self, engine: &Engine, prefix: &str) -> Vec<(String, Trouble)> {
        let runners = self.0.lock();
        let named = runners.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        let own =
            named.take_while(|(arn, _)| arn.starts_with(prefix)).filter(|(_, it)| engine.shard(it.shard).is_here());
        own.filter_map(|(arn, runner)| {
            let status = Some(runner.health.status()).filter(|status| *status != Status::default())?;
            let leaving = runner.leaving.as_ref().and_then(|definition| serde_json::to_string(definition).ok());
            Some((arn.clone(), Trouble { status, leaving }))
        })
        .collect()
    }
}

/// Follows a change in the catalog. The old driver starts no batch once this has returned.
pub(super) fn follow<T: Runnable>(engine: &Arc<Engine>, old: Option<&Arc<T>>, new: Option<&Arc<T>>) {
    let Some(definition) = new.or(old).cloned() else { return };
    if old.map(|old| old.revision()) == new.map(|new| new.revision()) {
        return;
    }
    let (arn, is_deleted) = (definition.name().to_owned(), new.is_none());
    let shard = engine.shard_for(definition.source_arn());
    let mut runners = T::runners(engine).0.lock();
    let previous = runners.remove(&arn).inspect(|previous| previous.stop.cancel());
    let health = Arc::new(Health { arn: arn.clone(), has_started: false.into(), problems: Mutex::default() });
    let (stop, leaving) = (engine.stopping().child_token(), is_deleted.then(|| definition.clone()));
    let task = engine.tasks.spawn({
        let (engine, health, stop) = (engine.clone(), health.clone(), stop.clone());
        async move {
            if let Some(previous) = previous {
                _ = previous.task.await;
            }
            if is_deleted { forget::<T>(&engine, &health) } else { run(engine, &*definition, health, stop).await }
        }
    });
    runners.insert(arn, Runner { leaving, shard, health, stop, task });
}

/// Runs the driver whenever this node has the shard.
async fn run<T: Runnable>(engine: Arc<Engine>, definition: &T, health: Arc<Health>, stop: CancellationToken) {
    let shard = engine.shard(engine.shard_for(definition.source_arn()));
    while let Some(tenure) = stop.run_until_cancelled(shard.tenure()).await {
        let _work = tenure.work.token();
        let Some(plan) = begin(&engine, definition, &health) else { return };
        // A child of `stop`, so that the driver starts no batch once `follow` has returned.
        let ending = stop.child_token();
        let mut running = std::pin::pin!(driver::run(engine.clone(), plan, health.clone(), ending.clone()));
        if tenure.ending.run_until_cancelled(&mut running).await.is_none() {
            ending.cancel();
            running.await;
        }
    }
}

/// `None` if there is nothing to run.
fn begin<T: Runnable>(engine: &Engine, definition: &T, health: &Health) -> Option<Plan> {
    let plan = definition.plan_if_enabled(engine);
    let plan = plan.and_then(|plan| plan.map_err(|reason| health.report(Concern::Settings, Some(reason))).ok());
    if let Some(plan) = &plan {
        let refusal = source::check_reader(engine, &plan.actor, &plan.source.arn).err();
        health.report(Concern::Admission, refusal.map(|failure| failure.to_string()));
    }
    health.has_started.store(true, Ordering::SeqCst);
    plan
}

fn forget<T: Runnable>(engine: &Engine, health: &Arc<Health>) {
    let mut runners = T::runners(engine).0.lock();
    // The name may be in use again.
    if runners.get(&health.arn).is_some_and(|runner| Arc::ptr_eq(&runner.health, health)) {
        runners.remove(&health.arn);
    }
}

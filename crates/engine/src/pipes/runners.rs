//! One driver for each running pipe or mapping, and never two: a new one waits until the one before it has ended.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::plan::Plan;
use super::{driver, source};
use crate::catalog::Definition;
use crate::engine::Engine;

/// One pipe puts a problem in the server's log at most this often (ours).
const WARNING_SPACING: Duration = Duration::from_secs(10);

/// A definition that reads a queue.
pub(super) trait Runnable: Definition {
    fn runners(engine: &Engine) -> &Runners<Self>;

    /// Differs whenever the driver must start again.
    fn revision(&self) -> u64;

    /// `None` if it is not to run.
    fn plan_if_enabled(&self, engine: &Engine) -> Option<Result<Plan, String>>;
}

/// How far the last change has got.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Batches from before the change are still running.
    Pending,
    Done,
    /// The stored settings cannot run on this server, for example because a remote has left the config file.
    Failed,
    /// The role could not read the source when the driver started, and has not been admitted since.
    Denied,
}

pub struct Status {
    pub progress: Progress,
    /// What is wrong at the moment.
    pub problem: Option<String>,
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
    health: Arc<Health>,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

pub struct Runners<T>(Mutex<HashMap<String, Runner<T>>>);

impl<T> Default for Runners<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Runners<T> {
    pub fn status(&self, arn: &str) -> Status {
        let status = self.0.lock().get(arn).map(|runner| runner.health.status());
        status.unwrap_or(Status { progress: Progress::Pending, problem: None })
    }

    /// A deleted definition whose last batches are still running.
    pub fn leaving(&self, arn: &str) -> Option<Arc<T>> {
        self.0.lock().get(arn)?.leaving.clone()
    }
}

/// Follows a change in the catalog. The old driver starts no batch once this has returned.
pub(super) fn follow<T: Runnable>(engine: &Arc<Engine>, old: Option<&Arc<T>>, new: Option<&Arc<T>>) {
    let Some(definition) = new.or(old).cloned() else { return };
    if old.map(|old| old.revision()) == new.map(|new| new.revision()) {
        return;
    }
    let (arn, is_deleted) = (definition.name().to_owned(), new.is_none());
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
    runners.insert(arn, Runner { leaving, health, stop, task });
}

async fn run<T: Runnable>(engine: Arc<Engine>, definition: &T, health: Arc<Health>, stop: CancellationToken) {
    let plan = definition.plan_if_enabled(&engine).transpose();
    let plan = plan.map_err(|reason| health.report(Concern::Settings, Some(reason)));
    if let Ok(Some(plan)) = &plan {
        let refusal = source::check_reader(&engine, &plan.actor, &plan.source.arn).err();
        health.report(Concern::Admission, refusal.map(|failure| failure.to_string()));
    }
    health.has_started.store(true, Ordering::SeqCst);
    if let Ok(Some(plan)) = plan {
        driver::run(engine, plan, health, stop).await;
    }
}

fn forget<T: Runnable>(engine: &Engine, health: &Arc<Health>) {
    let mut runners = T::runners(engine).0.lock();
    // The name may be in use again.
    if runners.get(&health.arn).is_some_and(|runner| Arc::ptr_eq(&runner.health, health)) {
        runners.remove(&health.arn);
    }
}

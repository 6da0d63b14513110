//! Background work that belongs to no queue or lane, and must have one runner: the node that has the home shard.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::archives;
use crate::delivery::undelivered;
use crate::destinations::Connection;
use crate::driver::Tenure;
use crate::engine::Engine;
use crate::queues::{Queue, moves};
use crate::schedules::{Group, Rearming};

/// Ends the duties that this node has, or last had.
#[derive(Default)]
pub(crate) struct Duties(Mutex<Option<CancellationToken>>);

/// Takes up all duties, from wherever the last runner left them. Blocks.
pub(crate) fn begin(engine: &Arc<Engine>, tenure: &Tenure) {
    // No change may slip between the two, or its duty would overtake earlier ones.
    engine.catalog.unchanged_during(|| {
        *engine.duties.0.lock() = Some(tenure.ending.clone());
        engine.schedules.begin_duty();
        engine.announce::<Rearming>();
        engine.announce::<Group>();
        engine.announce::<Connection>();
        engine.catalog.list::<Queue>("").iter().for_each(|queue| queue.see_closing_through(engine));
    });
    let shared = engine.clone();
    engine.spawn_duty(async move { _ = moves::forget_orphans(&shared).await });
    engine.spawn_duty(undelivered::expire(engine.clone()));
    engine.spawn_duty(archives::run_retention(engine.clone()));
}

impl Engine {
    pub(crate) fn is_on_duty(&self) -> bool {
        self.duties.0.lock().as_ref().is_some_and(|ending| !ending.is_cancelled())
    }

    /// Runs `work` if this node is on duty, and drops it when that ends. [`begin`] must be able to start it again.
    pub(crate) fn spawn_duty(&self, work: impl Future<Output = ()> + Send + 'static) {
        let Some(ending) = self.duties.0.lock().clone() else { return };
        self.spawn(async move {
            tokio::select! {
                biased;
                () = ending.cancelled() => {}
                () = work => {}
            }
        });
    }
}

//! Runs one pipe or mapping until it is told to stop. It then lets running batches finish, and gives back the rest.

use std::sync::Arc;

use shard::Timestamp;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::batch::Batcher;
use super::budget::Account;
use super::counting::Meters;
use super::execution;
use super::intake::{Arrival, Intake};
use super::plan::Plan;
use super::runners::Health;
use super::scaling::{Ramp, Scaling, Streak};
use super::source::{Claimed, Fate, Source};
use crate::engine::Engine;
use crate::trace::remarks::{Hop, Stock};

/// What a local move takes in one commit (ours).
const MOVE_MESSAGES_MAX: usize = 1024;
const MOVE_BYTES_MAX: usize = 4 << 20;

/// What the parts of one driver share.
pub(super) struct Flow {
    pub engine: Arc<Engine>,
    pub plan: Plan,
    pub source: Source,
    pub account: Arc<Account>,
    pub health: Arc<Health>,
    pub meters: Meters,
    pub stop: CancellationToken,
    /// Work that the driver waits for only at its end.
    pub behind: TaskTracker,
    /// Said of a message that matches no filter.
    pub filtered: Stock,
}

impl Flow {
    /// Settles without waiting. `kept` is dropped once that is done.
    pub fn settle_behind(&self, fates: Vec<(Claimed, Fate)>, flushed_at: Timestamp, kept: impl Send + 'static) {
        if !fates.is_empty() {
            let settled = self.source.settle(&self.engine, fates, flushed_at);
            self.behind.spawn(async move {
                settled.await;
                drop(kept);
            });
        }
    }

    pub fn release(&self, messages: Vec<Claimed>) {
        let fates = messages.into_iter().map(|claimed| (claimed, Fate::Released));
        self.settle_behind(fates.collect(), self.engine.clock.now(), ());
    }

    /// Slows a pipe whose batches keep failing. This is real time, so that a test clock need not drive it.
    async fn pause(&self, streak: &Streak) {
        if let Some(pause) = streak.pause() {
            self.stop.run_until_cancelled(tokio::time::sleep(pause)).await;
        }
    }
}

pub(super) async fn run(engine: Arc<Engine>, plan: Plan, health: Arc<Health>, stop: CancellationToken) {
    let source = Source::open(&engine, &plan.source.arn);
    let account = engine.drivers.budget.open_account();
    let meters = Meters::new(&engine, &plan);
    let filtered = Stock::new(Hop::Filtered, &plan.actor.source_arn, plan.target.arn());
    let flow =
        Arc::new(Flow { engine, plan, source, account, health, meters, stop, filtered, behind: TaskTracker::new() });
    if flow.plan.shows_batches() || !flow.source.is_local() {
        run_batches(&flow).await
    } else {
        run_moves(&flow).await
    }
    flow.behind.close();
    flow.behind.wait().await;
}

async fn run_batches(flow: &Arc<Flow>) {
    let (Flow { engine, plan, stop, .. }, mut running) = (&**flow, JoinSet::new());
    // The ramp protects what a pipe calls.
    let scaling =
        if plan.is_local_move() { Scaling { start: plan.scaling.ceiling, ..plan.scaling } } else { plan.scaling };
    let (mut ramp, mut batcher) = (Ramp::new(scaling, engine.clock.now()), Batcher::new(flow));
    let note = |ramp: &mut Ramp, ended: Result<bool, _>| {
        ramp.note(engine.clock.now(), ended.expect("an execution does not panic"));
    };
    while !stop.is_cancelled() {
        let Some(spare) = ramp.allowance(engine.clock.now()).checked_sub(running.len() + 1) else {
            tokio::select! {
                biased;
                Some(ended) = running.join_next() => note(&mut ramp, ended),
                () = engine.clock.sleep_until(ramp.next_step()) => {}
                () = stop.cancelled() => {}
            }
            continue;
        };
        flow.pause(&ramp.streak).await;
        let Some(batch) = batcher.next(spare).await else { break };
        let ended: Vec<_> = std::iter::from_fn(|| running.try_join_next()).collect();
        if batch.has_waited {
            ramp.rest(engine.clock.now(), running.len());
        }
        ended.into_iter().for_each(|ended| note(&mut ramp, ended));
        let flow = flow.clone();
        running.spawn(async move { execution::run(&flow, batch.items).await });
    }
    batcher.release();
    running.join_all().await;
}

/// Three steps overlap, in order: one lot is being received, one transformed, and one committed.
async fn run_moves(flow: &Arc<Flow>) {
    let (mut intake, mut streak, mut arrived) = (Intake::new(flow), Streak::default(), None::<Arrival>);
    loop {
        // While nothing gets through, few messages should lose a receive to it.
        let wanted = if streak.pause().is_some() { flow.plan.source.batch_size } else { MOVE_MESSAGES_MAX };
        let transform = async {
            let items = arrived.take().map(|arrival| arrival.admit(flow)).unwrap_or_default();
            if !items.is_empty() {
                streak.note(execution::run(flow, items).await);
                flow.pause(&streak).await;
            }
        };
        match tokio::join!(biased; intake.receive(wanted, MOVE_BYTES_MAX, Timestamp::MAX), transform).0 {
            Some(next) if flow.stop.is_cancelled() => return flow.release(next.messages),
            Some(next) => arrived = Some(next),
            None => return,
        }
    }
}

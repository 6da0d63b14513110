//! Once the faults have ended: waits for all stored work to finish by itself, and reads out what is left.

use std::error::Error;
use std::time::Duration;

use engine::delivery::undelivered::{self, Filter};
use engine::delivery::waiting_for;
use engine::queues::Queue;
use engine::queues::moves::Status;
use shard::{Lane, Receive, ShardId, Timestamp};
use tokio::time::{Instant, sleep};

use crate::clients::{User, letter};
use crate::definitions::restore;
use crate::history::{Event, Letter, marked_in};
use crate::operator::RETRY_PAUSE;
use crate::plan::{Place, Sink, Stop};

/// Longer than a hanging call and every back-off after it.
const PATIENCE: Duration = Duration::from_secs(1800);
const PAUSE_MAX: Duration = Duration::from_secs(60);

/// The error says what is still under way.
type Attempt = Result<(), Box<dyn Error>>;

async fn insist(attempt: impl AsyncFn() -> Attempt) -> Result<(), String> {
    let (deadline, mut pause) = (Instant::now() + PATIENCE, RETRY_PAUSE);
    loop {
        match tokio::time::timeout(PATIENCE, attempt()).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(_)) if Instant::now() < deadline => sleep(pause).await,
            Ok(Err(reason)) => return Err(format!("the engine is stuck long after the last fault: {reason}")),
            Err(_) => return Err("a request is never answered".into()),
        }
        pause = PAUSE_MAX.min(pause * 3);
    }
}

fn expect_none(count: u64, what: impl FnOnce() -> String) -> Attempt {
    if count == 0 { Ok(()) } else { Err(format!("{count} left in {}", what()).into()) }
}

impl User {
    pub async fn await_rest(&self) -> Result<(), String> {
        insist(async || Ok(restore(&self.engine, &self.world.plan).await?)).await?;
        // Twice, because an item may move from a place that is yet to be looked at to one that has been.
        insist(async || {
            self.check_rest().await?;
            sleep(Duration::from_secs(1)).await;
            self.check_rest().await
        })
        .await
    }

    async fn check_rest(&self) -> Attempt {
        let (engine, plan) = (&self.engine, &self.world.plan);
        for place in plan.queues() {
            let queue = self.queue(place).ok_or("a queue is missing")?;
            if matches!(place, Place::DeadLetters(_)) {
                let tasks = queue.move_tasks(engine).await?;
                let running = tasks.iter().filter(|task| task.status == Status::Running).count();
                expect_none(running as u64, || format!("the move tasks of {}", queue.name))?;
            } else if plan.sink(place.stop()) != Some(Sink::Clients) {
                self.check_empty(&queue).await?;
            }
        }
        for name in plan.stops().filter(|stop| plan.queue(*stop).is_none()).map(Stop::name) {
            expect_none(waiting_for(engine, &plan.function_arn(&name)).await?, || format!("the lane of {name}"))?;
        }
        let shards = || (0..plan.shards).map(|id| ShardId(id.into()));
        for shard in shards() {
            for lane in shards().filter(|other| *other != shard).map(Lane::Outbox).chain([Lane::Bounces]) {
                let size = engine.shard(shard).measure_lane(lane.clone()).await?;
                expect_none(size.tasks, || format!("{lane:?} of {shard:?}"))?;
            }
        }
        Ok(())
    }

    async fn check_empty(&self, queue: &Queue) -> Attempt {
        let depth = self.engine.shard(queue.address.shard).depth(queue.address.id).await?;
        expect_none(depth.visible + depth.in_flight + depth.delayed, || format!("{} ({depth:?})", queue.name))
    }

    pub async fn audit(&self) -> Result<(), String> {
        insist(async || self.list_undelivered().await).await?;
        for place in self.world.plan.queues() {
            insist(async || self.drain(place).await).await?;
        }
        Ok(())
    }

    async fn drain(&self, place: Place) -> Attempt {
        let queue = self.queue(place).ok_or("a queue is missing")?;
        let (shard, id) = (self.engine.shard(queue.address.shard), queue.address.id);
        loop {
            let receive = Receive { redrive: None, ..queue.receive(&self.engine, 100) };
            let received = shard.receive(id, receive, Duration::ZERO).await?;
            if received.is_empty() {
                return self.check_empty(&queue).await;
            }
            let letters = received.iter().map(|one| letter(&queue, one)).collect();
            self.world.record(Event::Found { place, letters });
            shard.delete(id, received.iter().map(|one| one.receipt).collect()).await?;
        }
    }

    async fn list_undelivered(&self) -> Attempt {
        let (mut events, mut cursor) = (Vec::new(), Some(None));
        while let Some(from) = cursor {
            let page = undelivered::list(&self.engine, &Filter::default(), from).await?;
            events.extend(page.events);
            cursor = page.next.map(Some);
        }
        for event in events {
            let stop = event.source_name().and_then(Stop::named).expect("a station gave it up");
            let failed_at: jiff::Timestamp = event.failed_at.parse()?;
            let (item, sent_at) = (marked_in(&event.event), Timestamp(failed_at.as_millisecond()));
            let letter = Letter { item, stay: None, receives: 0, sent_at, is_redriven: false };
            self.world.record(Event::Found { place: Place::Undelivered(stop), letters: vec![letter] });
        }
        Ok(())
    }
}

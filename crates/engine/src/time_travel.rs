//! The test clock: moves every node's time forward, and stops at each timer until the work that it starts is done.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use shard::Timestamp;

use crate::cluster::Question;
use crate::engine::Engine;
use crate::metrics::{self, Minute};

/// Asks a node to move on to a time, and to answer once nothing is under way there.
#[derive(Serialize, Deserialize)]
pub(crate) struct Rest {
    at: Timestamp,
    /// The time that comes next, if that is known. Each node closes its minute before any moves past it.
    next: Timestamp,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Rested {
    next_timer: Option<Timestamp>,
    /// If this has changed, a node that had already answered may have been given more to do.
    work_sent: u64,
}

impl Question for Rest {
    const NAME: &'static str = "rest";
    type Answer = Rested;

    async fn answer(&self, engine: &Engine) -> Rested {
        engine.clock.raise_to(self.at);
        engine.shards().iter().for_each(|shard| shard.nudge());
        // A committer that has failed never takes up its nudge.
        engine.stopping().run_until_cancelled(engine.clock.idle()).await;
        engine.stopping().run_until_cancelled(metrics::close_minute(engine, self.next)).await;
        let timers = engine.shards().iter().filter_map(|shard| shard.deadline()).chain(engine.clock.next_alarm());
        Rested { next_timer: timers.min(), work_sent: engine.cluster.as_ref().map_or(0, |it| it.work_sent()) }
    }
}

impl Engine {
    pub async fn advance_clock(&self, span: Duration) {
        let (mut at, mut work_sent) = (self.clock.now(), 0);
        let end = at + span;
        while !self.stopping().is_cancelled() {
            let rested = self.ask_all(&Rest { at, next: at }).await.given;
            let sent_now = rested.iter().map(|node| node.work_sent).sum();
            if std::mem::replace(&mut work_sent, sent_now) != sent_now {
                continue;
            }
            let timers = rested.iter().filter_map(|node| node.next_timer).filter(|due| *due <= end);
            let Some(next) = timers.min().or((at < end).then_some(end)) else { break };
            if Minute::of(next) > Minute::of(at) {
                self.ask_all(&Rest { at, next }).await;
            }
            at = at.max(next);
        }
        if let Some(cluster) = &self.cluster {
            cluster.record_time(at).await;
        }
    }
}

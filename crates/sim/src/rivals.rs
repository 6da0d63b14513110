//! Two workers that contend for one message or one task, which they claim as pipes and lanes do.
//!
//! Pipes and lanes seldom keep a claim across a reload of its shard, and what they do with it then is hard to tell from
//! a repeat that the fault allows. These keep theirs for long, and report whether settling it took effect.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use engine::queues::{Draft, Queue};
use engine::{CallError, Settlement};
use shard::{Effect, Lane, Outcome, TaskKey, Timestamp, Verdict};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::clients::User;
use crate::history::Event;
use crate::plan::{Prize, one_in};
use crate::world::millis_below;

/// That of their queue and their lane.
pub const NAME: &str = "rivals";
const RIVALS: usize = 2;

fn lane() -> Lane {
    Lane::Log(NAME.into())
}

impl User {
    fn rivals_queue(&self) -> Arc<Queue> {
        self.engine.catalog.get(&self.world.plan.arn("sqs", NAME)).expect("nobody deletes it")
    }

    pub async fn put_up_prizes(&self) -> Result<(), CallError> {
        let (engine, queue) = (&self.engine, self.rivals_queue());
        let (shard, draft) = (engine.shard(queue.address.shard), Draft { body: NAME, ..Draft::default() });
        let message = queue.prepare(engine, draft, engine.clock.now()).expect("the message is valid").message;
        shard.send(queue.address.id, vec![message]).await?;
        let task = Effect::Schedule { lane: lane(), due: Timestamp(0), id: None, payload: Bytes::new() };
        Ok(shard.apply(vec![(shard.id(), task)]).await?)
    }

    /// They work until the weather is calm.
    pub fn start_rivals(&self, users: &mut JoinSet<()>) {
        for prize in self.world.plan.prize.iter().flat_map(|prize| [*prize; RIVALS]) {
            users.spawn(self.clone().contend(prize));
        }
    }

    async fn contend(self, prize: Prize) {
        while !self.world.is_calm() {
            sleep(millis_below(3000)).await;
            let Some(settlement) = self.claim(prize).await else { continue };
            let claimed = self.world.record(Event::Claimed);
            sleep(millis_below(6000)).await;
            let asked = self.world.next_position();
            // One that is dropped goes back by itself.
            if !one_in(4) && settlement.commit().await == Ok(Outcome::Applied) {
                self.world.record(Event::Settled { claimed, asked });
            }
        }
    }

    /// Settling leaves the prize to be claimed again.
    async fn claim(&self, prize: Prize) -> Option<Settlement> {
        let queue = self.rivals_queue();
        let shard = self.engine.shard(queue.address.shard);
        Some(match prize {
            Prize::Message => {
                let held = shard.hold(queue.address.id, queue.receive(&self.engine, 1), Duration::from_secs(5)).await;
                held.ok()?.pop()?.settle(Verdict::Release, Vec::new())
            }
            Prize::Task => {
                let (mut taken, _) = shard.take_range(&lane(), TaskKey::ALL, 1).await.ok()?;
                taken.pop()?.postpone(Timestamp(0), Bytes::new(), Vec::new())
            }
        })
    }
}

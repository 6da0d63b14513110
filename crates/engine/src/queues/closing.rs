//! Deletes a queue only if it is empty.
//!
//! The catalog first marks it as closing, which every load of its shard learns. Such a queue stays empty once it is:
//! a send gets a retriable error, and a transfer bounces. A second change then deletes it or takes the mark away. The
//! node on duty makes that change if the one that was asked does not.

use std::sync::Arc;

use shard::{Depth, Lane};

use super::Queue;
use crate::catalog::Edit;
use crate::driver::{RECONNECT_PAUSE, Unavailable};
use crate::engine::Engine;
use crate::keyring::dead_letters;
use crate::transit;

impl Queue {
    /// Returns whether it has gone. It was read under `edit`.
    pub async fn delete_if_empty(&self, engine: &Arc<Engine>, mut edit: Edit) -> Result<bool, Unavailable> {
        // Before the mark, so that what is on its way arrives instead of bouncing.
        if !self.is_drained(engine).await? {
            return Ok(false);
        }
        edit.put(Self { is_closing: true, ..self.clone() });
        edit.commit().await?;
        self.end_closing(engine).await?;
        Ok(self.as_it_is(engine).is_none())
    }

    pub(crate) fn see_closing_through(self: &Arc<Self>, engine: &Arc<Engine>) {
        if self.is_closing {
            let (queue, shared) = (self.clone(), engine.clone());
            engine.spawn_duty(async move {
                while queue.end_closing(&shared).await.is_err() {
                    tokio::time::sleep(RECONNECT_PAUSE).await;
                }
            });
        }
    }

    fn as_it_is(&self, engine: &Engine) -> Option<Arc<Self>> {
        engine.catalog.get::<Self>(&self.arn).filter(|queue| queue.address == self.address)
    }

    async fn end_closing(&self, engine: &Arc<Engine>) -> Result<(), Unavailable> {
        // While this is held, nobody takes the mark away.
        let mut edit = engine.edit().await?;
        let Some(queue) = self.as_it_is(engine).filter(|queue| queue.is_closing) else { return Ok(()) };
        if queue.is_drained(engine).await == Ok(true) {
            queue.delete(engine, &mut edit);
        } else {
            edit.put(Self { is_closing: false, ..Self::clone(&queue) });
        }
        edit.commit().await
    }

    /// Whether it is empty, with nothing on its way to it, and nothing on its way from it that could come back.
    async fn is_drained(&self, engine: &Engine) -> Result<bool, Unavailable> {
        let (shard, policy) = (self.address.shard, self.attributes.redrive_policy.as_ref());
        transit::in_time(async {
            if !self.is_empty(engine).await? {
                return Ok(false);
            }
            if let Some(policy) = policy {
                engine.shard(shard).await_finished(dead_letters::lane(policy.dead_letter_arn.as_str().into())).await?;
            }
            engine.await_departures(shard).await?;
            engine.await_finished(dead_letters::lane(self.arn.clone())).await?;
            engine.await_finished(Lane::Outbox(shard)).await?;
            self.is_empty(engine).await
        })
        .await
    }

    async fn is_empty(&self, engine: &Engine) -> Result<bool, Unavailable> {
        let depth = engine.shard(self.address.shard).depth(self.address.id).await;
        depth.map(|Depth { visible, in_flight, delayed, .. }| visible + in_flight + delayed == 0).or(Err(Unavailable))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use shard::{Effect, Fallback, NewMessage, QueueAddress, QueueId, Refusal};

    use super::*;
    use crate::queues::Draft;
    use crate::queues::tests::{create, start};

    fn message(engine: &Engine, queue: &Queue) -> NewMessage {
        queue.prepare(engine, Draft { body: "a", ..Draft::default() }, engine.clock.now()).unwrap().message
    }

    /// Leaves it as a crash between the two changes would.
    async fn mark(engine: &Arc<Engine>, queue: &Queue) {
        let mut edit = engine.edit().await.unwrap();
        edit.put(Queue { is_closing: true, ..queue.clone() });
        edit.commit().await.unwrap();
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_closing_that_was_cut_short_is_ended_either_way() {
        let engine = start().await;
        let (empty, used) = (create(&engine, "empty").await, create(&engine, "used").await);
        engine.shard(used.address.shard).send(used.address.id, vec![message(&engine, &used)]).await.unwrap();
        mark(&engine, &empty).await;
        mark(&engine, &used).await;
        engine.catalog.wait_until(&empty.arn, || empty.as_it_is(&engine).is_none()).await;
        engine.catalog.wait_until(&used.arn, || !used.as_it_is(&engine).unwrap().is_closing).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn an_empty_queue_that_is_closing_takes_back_only_its_own() {
        let engine = start().await;
        let queue = create(&engine, "work").await;
        // Ends the duties, so the mark stays.
        engine.drain().await;
        mark(&engine, &queue).await;
        let (shard, id) = (engine.shard(queue.address.shard), queue.address.id);
        assert_eq!(shard.send(id, vec![message(&engine, &queue)]).await, Err(Refusal::Closing.into()));
        let elsewhere = Fallback::Return(QueueAddress { id: QueueId(u64::MAX), ..queue.address });
        for (fallback, kept) in [(elsewhere, 0), (Fallback::Returned, 1)] {
            let arrival = Effect::Enqueue { queue: id, message: message(&engine, &queue), fallback };
            shard.apply(vec![(shard.id(), arrival)]).await.unwrap();
            assert_eq!(shard.depth(id).await.unwrap().visible, kept);
        }
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_held_message_and_one_in_another_shards_outbox_keep_their_queues() {
        let engine = start().await;
        let (held, awaited) = (create(&engine, "held").await, create(&engine, "awaited").await);
        let (shard, home) = (engine.shard(held.address.shard), engine.home_shard());
        // Nothing forwards an outbox from here on.
        engine.drain().await;
        shard.send(held.address.id, vec![message(&engine, &held)]).await.unwrap();
        let _hold = shard.hold(held.address.id, held.receive(&engine, 1), Duration::ZERO).await.unwrap();
        let (queue, message) = (awaited.address.id, message(&engine, &awaited));
        home.apply(vec![(shard.id(), Effect::Enqueue { queue, message, fallback: Fallback::Returned })]).await.unwrap();
        for queue in [held, awaited] {
            assert_eq!(queue.delete_if_empty(&engine, engine.edit().await.unwrap()).await, Ok(false));
        }
    }
}

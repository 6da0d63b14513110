//! Someone who changes things while items flow: redrives them, stops and updates pipes, and deletes queues.

use std::time::Duration;

use engine::Unavailable;
use engine::access::Author;
use engine::delivery::undelivered::{self, Filter};
use engine::pipes::{DesiredState, Pipe};
use engine::queues::browse::Selection;
use engine::queues::moves::Redrive;
use tokio::time::sleep;

use crate::clients::User;
use crate::definitions::{restore, revised};
use crate::history::Event;
use crate::plan::{Place, Stop, one_in, pick};
use crate::world::millis_below;

/// Between two tries at something that must get done.
pub const RETRY_PAUSE: Duration = Duration::from_millis(200);

impl User {
    /// Works until the weather is calm. A step that fails is left as it is.
    pub async fn operate(self) {
        let plan = &self.world.plan;
        let (stops, queues): (Vec<_>, Vec<_>) = (plan.stops().collect(), plan.queues().collect());
        while !self.world.is_calm() {
            sleep(millis_below(5000)).await;
            let stop = stops[fastrand::usize(..stops.len())];
            match (fastrand::u8(..10), fastrand::choice(&queues)) {
                (0..2, Some(place)) if plan.deletes_queues => self.delete_queue(*place).await,
                (0..6, _) if !plan.redrives => {}
                (0..5, _) => _ = self.redrive(stop).await,
                (5, _) => _ = undelivered::redrive(&self.engine, &Filter::default(), None).await,
                (6..8, _) => _ = self.revise_pipe(stop).await,
                _ => _ = restore(&self.engine, plan).await,
            }
        }
    }

    async fn redrive(&self, stop: Stop) -> Option<()> {
        let queue = self.queue(Place::DeadLetters(stop))?;
        // SQS's own move task takes back only the dead letters of queues.
        let redrive = match self.world.plan.queue(stop).is_none() || one_in(2) {
            true => Some(Redrive::new(&self.engine, &queue, Selection::default(), false).await.ok()?),
            false => None,
        };
        queue.start_move(&self.engine, Author::Root, None, pick([None, None, Some(2)]), redrive).await.ok().map(drop)
    }

    async fn revise_pipe(&self, stop: Stop) -> Result<(), Unavailable> {
        let mut edit = self.engine.edit().await?;
        if let Some(pipe) = self.engine.catalog.get::<Pipe>(&self.world.plan.pipe_arn(stop)) {
            edit.put(revised(&pipe, pick([DesiredState::Running, DesiredState::Stopped])));
        }
        edit.commit().await
    }

    /// What is in the queue goes with it, but what is on its way there must bounce. From outside the two can be told
    /// apart only if the queue's shard has been out of reach since before the item was sent, so often it is.
    async fn delete_queue(&self, place: Place) {
        let Some(queue) = self.queue(place) else { return };
        self.world.record(Event::DeletingQueue(place));
        let mut spared = None;
        if !one_in(3) {
            // The catalog has the first space.
            self.world.disk.take_away(queue.address.shard.0 + 1);
            spared = Some(self.world.next_item());
            sleep(millis_below(8000)).await;
        }
        let delete = async || {
            let mut edit = self.engine.edit().await?;
            queue.delete(&self.engine, &mut edit);
            edit.commit().await
        };
        while delete().await.is_err() {
            sleep(RETRY_PAUSE).await;
        }
        self.world.disk.bring_back();
        self.world.record(Event::DeletedQueue { place, spared: spared.unwrap_or(self.world.next_item()) });
    }
}

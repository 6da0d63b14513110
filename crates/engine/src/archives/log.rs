//! An archive's stored events, on the home shard.
//!
//! Replays read by an event's time, which its sender chooses, while retention goes by its arrival. So a second, small
//! list holds each event's time in the order of arrival. An event has the same id in both, and ids rise with arrival.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use shard::{Effect, Lane, TaskKey, Timestamp};

use crate::buses::Event;
use crate::delivery::Parcel;
use crate::driver::{Effects, Settlement, Taken, Unavailable};
use crate::engine::Engine;

/// Events removed in one commit.
const EXPIRY_PAGE: usize = 1024;
/// An id is the time in milliseconds, then a counter, then the node's number. So no restart or other node repeats one.
const ID_COUNTER_BITS: u32 = 12;
const ID_NODE_BITS: u32 = 8;

const ARRIVALS: &str = "/arrivals";

/// The events of the archive with this serial number.
#[derive(Clone, Copy)]
pub(crate) struct Log(pub u64);

#[derive(Serialize, Deserialize)]
pub(super) enum Archived<'a> {
    Event(#[serde(borrow)] Parcel<'a>),
}

#[derive(Serialize, Deserialize)]
enum Arrival {
    OfTime(Timestamp),
}

impl Log {
    pub(super) fn events(self) -> Lane {
        Lane::Log(format!("archive/{}", self.0).into())
    }

    fn arrivals(self) -> Lane {
        Lane::Log(format!("archive/{}{ARRIVALS}", self.0).into())
    }

    /// Whether the lane holds only times.
    pub fn holds_arrivals(lane: &Lane) -> bool {
        matches!(lane, Lane::Log(name) if name.ends_with(ARRIVALS))
    }

    pub fn append(self, engine: &Engine, event: &Event, effects: &mut Effects) {
        let node = engine.cluster.as_ref().map_or(0, |cluster| cluster.own_number());
        let (id, now) = {
            let mut last = engine.archives.last_event_count.lock();
            let now = engine.clock.now();
            *last = (*last + 1).max(now.0.cast_unsigned() << ID_COUNTER_BITS);
            (Some(*last << ID_NODE_BITS | u64::from(node)), now)
        };
        let (home, time) = (engine.home_shard().id(), event.time());
        let payload = shard::encode(&Archived::Event(Parcel::of(event)));
        effects.push((home, Effect::Schedule { lane: self.events(), due: time, id, payload }));
        let payload = shard::encode(&Arrival::OfTime(time));
        effects.push((home, Effect::Schedule { lane: self.arrivals(), due: now, id, payload }));
    }

    pub(super) async fn discard(self, engine: &Engine) -> Result<(), Unavailable> {
        engine.home_shard().drop_lane(self.events()).await?;
        engine.home_shard().drop_lane(self.arrivals()).await
    }

    /// Removes a page of the events that arrived before `cutoff`, and returns whether there were any.
    pub(super) async fn expire(self, engine: &Engine, cutoff: Timestamp) -> Result<bool, Unavailable> {
        let expired = TaskKey::MIN..TaskKey::at(cutoff);
        let (arrivals, _) = engine.home_shard().take_range(&self.arrivals(), expired, EXPIRY_PAGE).await?;
        let mut last_ids = BTreeMap::new();
        for arrival in &arrivals {
            let Arrival::OfTime(time) = shard::decode(&arrival.payload).map_err(Unavailable::damaged)?;
            last_ids.insert(time, arrival.key.id);
        }
        // The events go first: after a crash in between, their arrivals are simply met again.
        for (due, id) in last_ids {
            self.remove_events(engine, TaskKey::at(due)..TaskKey { due, id }.next()).await?;
        }
        let found_any = !arrivals.is_empty();
        remove(arrivals).await.map(|()| found_any)
    }

    async fn remove_events(self, engine: &Engine, range: Range<TaskKey>) -> Result<(), Unavailable> {
        let mut from = Some(range.start);
        while let Some(start) = from {
            let (events, next) = engine.home_shard().take_range(&self.events(), start..range.end, EXPIRY_PAGE).await?;
            remove(events).await?;
            from = next;
        }
        Ok(())
    }
}

async fn remove(records: Vec<Taken>) -> Result<(), Unavailable> {
    let settlements = records.into_iter().map(|record| record.finish(Effects::new()));
    Settlement::commit_all(settlements.collect()).await.map(drop)
}

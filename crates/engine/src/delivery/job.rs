//! A delivery as it is stored while it waits. It borrows from its task, so reading one copies nothing.

use std::borrow::Cow;

use bytes::Bytes;
use outbound::failure::{ErrorCode, Failure};
use serde::{Deserialize, Serialize};
use shard::{Corrupt, Effect, Lane, Timestamp, TraceId};
use uuid::Uuid;

use super::history::History;
use super::retry::{Exhausted, Progress};
use crate::buses::Event;
use crate::driver::{Effects, Unavailable};
use crate::engine::Engine;
use crate::targets::CallFailure;

/// Lanes of this kind are named by their target's ARN.
pub(crate) const LANE_KIND: &str = "delivery";

fn lane(target_arn: &str) -> Lane {
    Lane::Work { kind: LANE_KIND.into(), name: target_arn.into() }
}

/// The deliveries to a target that are under way or wait for a retry.
pub async fn waiting_for(engine: &Engine, target_arn: &str) -> Result<u64, Unavailable> {
    Ok(engine.shard(engine.shard_for(target_arn)).measure_lane(lane(target_arn)).await?.tasks)
}

/// What is being delivered: an event's envelope, or a payload with none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parcel<'a> {
    /// What the sender was told: an event id, a message id or a request id.
    #[serde(borrow)]
    pub id: Cow<'a, str>,
    pub text: &'a str,
    /// Its age counts from here.
    pub arrived: Timestamp,
    pub hops: u8,
    pub trace_header: Option<&'a str>,
    /// The text is an `Encrypted Events` letter, and a redrive sends what that holds.
    pub is_withheld: bool,
    pub is_redriven: bool,
}

impl<'a> Parcel<'a> {
    pub fn new(id: impl Into<Cow<'a, str>>, text: &'a str, arrived: Timestamp) -> Self {
        Self { id: id.into(), text, arrived, hops: 0, trace_header: None, is_withheld: false, is_redriven: false }
    }

    /// As a redrive sends it: its age counts from `now`.
    pub(crate) fn redriven(self, now: Timestamp) -> Self {
        Self { arrived: now, is_redriven: true, ..self }
    }

    pub(crate) fn of(event: &'a Event) -> Self {
        let Event { arrived, hops, trace_header, is_redriven, .. } = *event;
        Self {
            id: member(event, "id").unwrap_or_default(),
            text: event.json(),
            arrived,
            hops,
            trace_header,
            is_withheld: false,
            is_redriven,
        }
    }

    pub(crate) fn trace_id(&self) -> TraceId {
        TraceId::of(&self.id)
    }

    pub(crate) fn event(&self) -> Result<Event<'a>, Failure> {
        let event = Event::parse(self.text, self.arrived);
        let mut event = event.map_err(|error| Failure::permanent(ErrorCode::InvalidJson, error.to_string()))?;
        (event.hops, event.trace_header, event.is_redriven) = (self.hops, self.trace_header, self.is_redriven);
        Ok(event)
    }
}

/// A string at the top of an envelope.
pub(super) fn member<'a>(event: &'a Event, name: &str) -> Option<Cow<'a, str>> {
    event.root().get(name)?.as_str()
}

/// Why a delivery was given up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Cause {
    pub last: CallFailure,
    pub retries: u32,
    pub exhausted: Option<Exhausted>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Job<'a> {
    /// For `Route::decode`.
    pub route: &'a [u8],
    pub parcel: Parcel<'a>,
    /// A function sees the same one at every attempt.
    pub request_id: Uuid,
    pub progress: Progress,
    pub history: History,
    /// With one, the job is a dead letter on its way to a remote queue.
    pub cause: Option<Cause>,
}

#[derive(Serialize, Deserialize)]
enum Stored<J> {
    Job(J),
}

impl<'a> Job<'a> {
    pub fn encode(&self) -> Bytes {
        shard::encode(&Stored::Job(self))
    }

    pub fn decode(payload: &'a [u8]) -> Result<Self, Corrupt> {
        shard::decode(payload).map(|Stored::Job(job)| job)
    }

    pub fn schedule(&self, engine: &Engine, arn: &str, due: Timestamp, effects: &mut Effects) {
        let lane = lane(arn);
        effects.push((engine.shard_for(arn), Effect::Schedule { lane, due, id: None, payload: self.encode() }));
    }
}

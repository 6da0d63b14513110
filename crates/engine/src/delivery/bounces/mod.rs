//! Messages whose queue was deleted between the decision to send them and their arrival.

#[cfg(test)]
mod tests;

use std::error::Error;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use shard::{Bounce, Message};
use uuid::Uuid;

use super::job::{Job, Parcel};
use super::route::{Route, RouteConfig};
use super::runner::set_aside;
use crate::driver::{DueLane, Effects, Settlement};
use crate::engine::Engine;
use crate::targets::{Service, TargetConfig};

const BATCH: usize = 256;

/// Says what a bounce's subject is.
#[derive(Serialize, Deserialize)]
enum Context<'a> {
    /// The stored message, whose body is the whole event or payload.
    Message {
        route: &'a [u8],
    },
    Parcel {
        route: &'a [u8],
    },
    /// The job, with its cause.
    DeadLetter,
}

/// For a sender that has a target and no route.
pub(crate) fn message_context(target: &TargetConfig) -> Bytes {
    route_context(&RouteConfig::new(target.clone()).encode(), true)
}

pub(super) fn route_context(route: &[u8], sends_whole: bool) -> Bytes {
    shard::encode(&if sends_whole { Context::Message { route } } else { Context::Parcel { route } })
}

pub(super) fn dead_letter_context() -> Bytes {
    shard::encode(&Context::DeadLetter)
}

pub(crate) async fn run(engine: Arc<Engine>, lane: DueLane) {
    while let Some(tasks) = lane.take(BATCH).await {
        let settlements = tasks.into_iter().map(|task| match report(&engine, &task.payload) {
            Ok(effects) => task.finish(effects),
            Err(error) => set_aside(&engine, task, &error.to_string()),
        });
        drop(Settlement::commit_all(settlements.collect()));
    }
}

fn report(engine: &Engine, payload: &[u8]) -> Result<Effects, Box<dyn Error>> {
    let bounce: Bounce = shard::decode(payload)?;
    let (clear, mut key) = engine.keyring.open(&bounce.context)?;
    let Bounce { context, mut subject } = if key.is_some() { shard::decode(&clear)? } else { bounce };
    let mut effects = Effects::new();
    let mut fail = |route: &Route, job: Job| {
        let missing = route.destination(&job).missing();
        route.fail(engine, job, missing.into(), &mut effects);
    };
    match shard::decode(&context)? {
        Context::Message { route } => {
            key = engine.keyring.open_message(&mut subject)?.or(key);
            let (route, parcel) = from_message(engine, RouteConfig::decode(route)?, Message::decode(&subject)?)?;
            fail(&route, route.job(parcel));
        }
        Context::Parcel { route } => {
            let route = Route::decode(engine, route)?;
            fail(&route, route.job(shard::decode(&subject)?));
        }
        Context::DeadLetter => {
            let job = Job::decode(&subject)?;
            fail(&Route::decode(engine, job.route)?, job);
        }
    }
    key.inspect(|key| key.seal_effects(&mut effects));
    Ok(effects)
}

fn from_message<'a>(
    engine: &Engine,
    mut config: RouteConfig,
    Message { envelope, content }: Message<'a>,
) -> Result<(Route, Parcel<'a>), Box<dyn Error>> {
    let mut parcel = Parcel::new(Uuid::from_bytes(envelope.id).to_string(), content.body, engine.clock.now());
    parcel.trace_header = envelope.trace_header;
    if config.target.actor.service == Service::Events {
        parcel.id = Parcel::of(&parcel.event()?).id.into_owned().into();
    } else {
        // The record that dynamic parameters were read from has gone, so the route keeps their values.
        let parameters = &mut config.target.parameters;
        parameters.message_group_id = envelope.group.map(String::from);
        parameters.message_deduplication_id = envelope.deduplication_id.map(String::from);
    }
    Ok((Route::new(engine, config)?, parcel))
}

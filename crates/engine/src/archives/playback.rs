//! Runs replays. A replay is one task that holds its cursor: a page of events, the next cursor and the replay's record
//! are one commit, so each event is replayed exactly once. Replays take turns, a page each.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use shard::{Effect, Lane, ShardId, TaskKey, Timestamp};

use super::Log;
use super::log::Archived;
use super::replays::{self, Replay, State};
use super::retention::DAY;
use crate::buses::fan_out::{self, Audience};
use crate::buses::{Bus, Event};
use crate::delivery::set_aside;
use crate::driver::{DueLane, Effects, Taken, Unavailable};
use crate::engine::Engine;
use crate::room::DISK_FULL_PAUSE;
use crate::trace::remarks::{Hop, Stock};

pub(crate) const LANE_KIND: &str = "replay";

/// Events replayed in one commit, at most.
const PAGE_EVENTS: usize = 256;
/// How long an ended replay is still listed (AWS's period).
const RECORD_DAYS: u32 = 90;

#[derive(Serialize, Deserialize)]
enum Task {
    Continue { arn: String, from: TaskKey },
}

fn task(replay: &Replay, from: TaskKey) -> Bytes {
    shard::encode(&Task::Continue { arn: replay.arn.clone(), from })
}

pub(super) fn first_task(engine: &Engine, replay: &Replay, due: Timestamp) -> (ShardId, Effect) {
    // Events' times are whole seconds.
    let from = TaskKey::at(Timestamp(replay.window.0.0.div_euclid(1000) * 1000));
    let lane = Lane::Work { kind: LANE_KIND.into(), name: "".into() };
    (engine.home_shard().id(), Effect::Schedule { lane, due, id: None, payload: task(replay, from) })
}

pub(crate) async fn run(engine: Arc<Engine>, lane: DueLane) {
    while let Some(taken) = lane.take(1).await.and_then(|mut tasks| tasks.pop()) {
        // The task stays in place, and its lane gets a new runner when the shard has been loaded again.
        if step(&engine, taken).await.is_err() {
            return;
        }
    }
}

async fn step(engine: &Engine, taken: Taken) -> Result<(), Unavailable> {
    let Task::Continue { arn, mut from } = match shard::decode(&taken.payload) {
        Ok(task) => task,
        Err(error) => return set_aside(engine, taken, &error.to_string()).commit().await.map(drop),
    };
    let _turn = replays::turn(engine).await?;
    // If the store is at fault, setting the task aside fails too.
    let Ok(Some(mut replay)) = replays::find(engine, &arn).await else {
        return set_aside(engine, taken, &format!("the record of {arn} is missing or damaged"))
            .commit()
            .await
            .map(drop);
    };
    let (now, mut effects) = (engine.clock.now(), Effects::new());
    if replay.ended_at.is_some() {
        let settlement = match engine.clock.retention_resumes() {
            resumes if now < resumes => taken.postpone(resumes, task(&replay, from), effects),
            _ => taken.finish(vec![replay.forget(engine)]),
        };
        return settlement.commit().await.map(drop);
    }
    replay.state = match obstacle(engine, &replay) {
        Some(state) => state,
        None if engine.check_room().is_err() => {
            return taken.postpone(now + DISK_FULL_PAUSE, task(&replay, from), effects).commit().await.map(drop);
        }
        None => play_page(engine, &mut replay, &mut from, &mut effects).await?,
    };
    replay.ended_at = (replay.state != State::Running).then_some(now);
    effects.push(replay.save(engine));
    let due = replay.ended_at.map_or(now, |end| end + DAY * RECORD_DAYS);
    taken.postpone(due, task(&replay, from), effects).commit().await.map(drop)
}

/// The state in which a replay that cannot go on ends.
fn obstacle(engine: &Engine, replay: &Replay) -> Option<State> {
    let deleted = |what| Some(State::Failed { reason: format!("The {what} was deleted during the replay.") });
    if replay.state == State::Cancelling {
        Some(State::Cancelled)
    } else if replay.archive(engine).is_none() {
        deleted("archive")
    } else if Bus::find(engine, &replay.bus_arn).is_none() {
        deleted("event bus")
    } else {
        None
    }
}

/// Moves the cursor `from` past the events that it adds to `effects`, and returns the state that follows.
async fn play_page(
    engine: &Engine,
    replay: &mut Replay,
    from: &mut TaskKey,
    effects: &mut Effects,
) -> Result<State, Unavailable> {
    let end = TaskKey { due: replay.window.1, id: u64::MAX };
    let (page, next) = engine.home_shard().browse(Log(replay.archive_serial).events(), *from..end, PAGE_EVENTS).await?;
    // An archive that was deleted meanwhile reads as empty, which must not pass for the end.
    if let Some(state) = obstacle(engine, replay) {
        return Ok(state);
    }
    let audience = Audience::of(replay.rule_arns.clone().unwrap_or_default());
    for archived in &page {
        if fan_out::is_full(effects) {
            *from = archived.key;
            return Ok(State::Running);
        }
        match play(engine, replay, &archived.payload, &audience, effects) {
            Ok(true) => replay.reached = Some(archived.key.due),
            Ok(false) => {}
            Err(error) => return Ok(State::Failed { reason: format!("An archived event cannot be read: {error}") }),
        }
    }
    *from = next.unwrap_or(end);
    Ok(if next.is_some() { State::Running } else { State::Completed })
}

/// Returns whether the event belongs to the replay. One that came after its start does not, or it might never end.
fn play(
    engine: &Engine,
    replay: &Replay,
    archived: &Bytes,
    audience: &Audience,
    effects: &mut Effects,
) -> Result<bool, Box<dyn std::error::Error>> {
    let (archived, key) = engine.keyring.open(archived)?;
    let Archived::Event(stored) = shard::decode(&archived)?;
    let original = stored.event()?;
    if original.arrived > replay.started_at {
        return Ok(false);
    }
    let (bus, start) = (Bus::find(engine, &replay.bus_arn), effects.len());
    original.renewed(Some(&replay.name), |mut event: Event| {
        (event.arrived, event.hops, event.trace_header, event.is_redriven) = (engine.clock.now(), 0, None, false);
        effects.push(
            Stock::new(Hop::Replayed, &replay.arn, &replay.bus_arn).of(original.trace_id(), Some(event.trace_id())),
        );
        let key_name = bus.as_ref().and_then(|bus| bus.key.as_deref());
        fan_out::route(engine, &replay.bus_arn, key_name, &event, audience, 0, effects)
    })?;
    key.inspect(|key| key.seal_effects(&mut effects[start..]));
    Ok(true)
}

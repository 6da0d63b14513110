//! The records of replays. Each is a note of the home shard, so it changes in the same commit as the work it reports.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use shard::{Effect, ShardId, Timestamp};

use super::{Archive, playback};
use crate::driver::{Turn, Unavailable};
use crate::engine::Engine;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Replay {
    pub arn: String,
    pub name: String,
    pub description: Option<String>,
    pub archive_arn: String,
    pub archive_serial: u64,
    pub bus_arn: String,
    /// The rules that get the events. `None` or none means all.
    pub rule_arns: Option<Vec<String>>,
    /// The times of the events to replay. Both ends are included.
    pub window: (Timestamp, Timestamp),
    pub started_at: Timestamp,
    pub state: State,
    /// The time of the last event that was replayed.
    pub reached: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    Starting,
    Running,
    Cancelling,
    Completed,
    Cancelled,
    Failed { reason: String },
}

impl State {
    /// AWS's word for it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Starting => "STARTING",
            Self::Running => "RUNNING",
            Self::Cancelling => "CANCELLING",
            Self::Completed => "COMPLETED",
            Self::Cancelled => "CANCELLED",
            Self::Failed { .. } => "FAILED",
        }
    }

    fn is_active(&self) -> bool {
        matches!(self, Self::Starting | Self::Running)
    }
}

#[derive(Serialize, Deserialize)]
enum Note {
    Replay(Replay),
}

#[derive(Debug)]
pub enum ReplayError {
    NameTaken,
    TooManyActive,
    NotFound,
    NotActive,
    Unavailable,
}

impl From<Unavailable> for ReplayError {
    fn from(_: Unavailable) -> Self {
        Self::Unavailable
    }
}

/// Notes are found by prefix. The space ends the name, and sorts before any character in one.
fn note_name(arn: &str) -> String {
    format!("{arn} ")
}

impl Replay {
    /// `None` once that archive has been deleted, even if another has taken its name.
    pub(super) fn archive(&self, engine: &Engine) -> Option<std::sync::Arc<Archive>> {
        engine.catalog.get::<Archive>(&self.archive_arn).filter(|archive| archive.serial == self.archive_serial)
    }

    pub(super) fn save(&self, engine: &Engine) -> (ShardId, Effect) {
        let value = Some(shard::encode(&Note::Replay(self.clone())));
        (engine.home_shard().id(), Effect::Note { name: note_name(&self.arn), value })
    }

    pub(super) fn forget(&self, engine: &Engine) -> (ShardId, Effect) {
        (engine.home_shard().id(), Effect::Note { name: note_name(&self.arn), value: None })
    }
}

/// The replays whose ARNs start with `prefix`, in order.
pub async fn list(engine: &Engine, prefix: String) -> Result<Vec<Replay>, Unavailable> {
    let notes = engine.home_shard().notes(prefix).await?;
    let replays = notes.iter().map(|(_, value)| shard::decode(value).map(|Note::Replay(replay)| replay));
    replays.collect::<Result<_, _>>().map_err(Unavailable::damaged)
}

pub async fn find(engine: &Engine, arn: &str) -> Result<Option<Replay>, Unavailable> {
    Ok(list(engine, note_name(arn)).await?.pop())
}

/// Held from reading a replay's record until its change is submitted.
pub(super) async fn turn(engine: &Engine) -> Result<Turn, Unavailable> {
    engine.home_shard().turn("replays").await
}

pub async fn start(engine: &Engine, replay: &Replay) -> Result<(), ReplayError> {
    let turn = turn(engine).await?;
    let limits = &engine.settings.limits;
    let others = list(engine, replay.arn.strip_suffix(&replay.name).unwrap_or_default().to_owned()).await?;
    if others.iter().any(|other| other.arn == replay.arn) {
        return Err(ReplayError::NameTaken);
    }
    let active = others.iter().filter(|other| other.state.is_active() && other.archive(engine).is_some());
    if active.count() >= limits.active_replays {
        return Err(ReplayError::TooManyActive);
    }
    let due = replay.started_at + Duration::from_secs(limits.replay_start_seconds.into());
    Ok(turn.apply(vec![replay.save(engine), playback::first_task(engine, replay, due)]).await?)
}

/// No event is replayed after this returns.
pub async fn cancel(engine: &Engine, arn: &str) -> Result<Replay, ReplayError> {
    let turn = turn(engine).await?;
    let mut replay = find(engine, arn).await?.ok_or(ReplayError::NotFound)?;
    if !replay.state.is_active() {
        return Err(ReplayError::NotActive);
    }
    replay.state = State::Cancelling;
    turn.apply(vec![replay.save(engine)]).await?;
    Ok(replay)
}

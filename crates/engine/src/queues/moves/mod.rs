//! Move tasks: they take a dead-letter queue's messages back to where they came from, or to another queue. SQS starts
//! those that move every message, and the server's own API those that are a [`Redrive`].
//!
//! A queue's recent tasks are one note on its shard, and a running one has a stored task in a lane of its own.
//! Messages, progress and the next step share a commit, so each message moves once, whenever the server stops.

mod origin;
mod redrive;
mod run;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use shard::{Effect, Lane, Refusal, ShardId, Timestamp};
use uuid::Uuid;
use wire::Error;
use wire::sqs::error::{INVALID_PARAMETER_VALUE, OVER_LIMIT, RESOURCE_NOT_FOUND};

pub use self::redrive::{Redrive, Report, Tally};
pub(crate) use self::run::run;
use super::Queue;
use crate::access::Author;
use crate::driver::{CallError, Turn, Unavailable};
use crate::engine::Engine;

pub(crate) const LANE_KIND: &str = "move";
const NOTE_PREFIX: &str = "moves/";

/// The tasks of one queue that can be listed (AWS's limit). Older ones are forgotten.
pub const HISTORY_MAX: usize = 10;
/// Running tasks in one account and region (AWS's limit).
const RUNNING_MAX: usize = 100;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MoveTask {
    pub id: Uuid,
    /// Each batch is moved with its rights as they are then.
    pub author: Author,
    /// Without one, each message goes to the queue that gave it up.
    pub destination_arn: Option<String>,
    /// Messages a second.
    pub rate: Option<u32>,
    pub started_at: Timestamp,
    /// The messages that were visible at the start. No more are moved, so one that fails again cannot circle for ever.
    /// For a redrive, those that it is to look at.
    pub to_move: u64,
    pub moved: u64,
    pub status: Status,
    pub redrive: Option<Redrive>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    Running,
    Completed,
    Cancelled,
    Failed(String),
}

#[derive(Serialize, Deserialize)]
enum Note {
    /// The latest first. Only that one can be running.
    History(Vec<MoveTask>),
}

#[derive(Serialize, Deserialize)]
enum Job {
    Move {
        source_arn: Arc<str>,
        id: Uuid,
    },
    /// A message that the task counted as moved has come back, because its destination had been deleted.
    Returned {
        source_arn: Arc<str>,
        id: Uuid,
        destination_arn: Arc<str>,
    },
}

impl Job {
    fn at(&self, due: Timestamp) -> Effect {
        let (Self::Move { id, .. } | Self::Returned { id, .. }) = self;
        let lane = Lane::Work { kind: LANE_KIND.into(), name: id.to_string().into() };
        Effect::Schedule { lane, due, id: None, payload: shard::encode(self) }
    }
}

impl MoveTask {
    pub fn is_dry_run(&self) -> bool {
        self.redrive.as_ref().is_some_and(|redrive| redrive.is_dry_run)
    }

    /// How long the rate limit makes this many messages take.
    fn pace(&self, messages: usize) -> Duration {
        self.rate
            .filter(|_| !self.is_dry_run())
            .map_or(Duration::ZERO, |rate| Duration::from_millis((messages as u64 * 1000).div_ceil(rate.into())))
    }
}

fn decode(note: &[u8]) -> Result<Vec<MoveTask>, CallError> {
    let Note::History(history) = shard::decode(note).map_err(|_| Refusal::Corrupt)?;
    Ok(history)
}

fn running(history: &mut [MoveTask]) -> Option<&mut MoveTask> {
    history.first_mut().filter(|task| task.status == Status::Running)
}

impl Queue {
    fn moves_note(&self) -> String {
        format!("{NOTE_PREFIX}{}/{}/", self.arn, self.address.id.0)
    }

    /// Held from reading the history until its change is committed.
    async fn moves_turn(&self, engine: &Engine) -> Result<Turn, Unavailable> {
        engine.shard(self.address.shard).turn(&self.moves_note()).await
    }

    fn record_moves(&self, mut history: Vec<MoveTask>) -> (ShardId, Effect) {
        let ended = history.iter_mut().filter(|task| task.status != Status::Running);
        ended.filter_map(|task| task.redrive.as_mut()).for_each(|redrive| redrive.course = None);
        (
            self.address.shard,
            Effect::Note { name: self.moves_note(), value: Some(shard::encode(&Note::History(history))) },
        )
    }

    /// The latest first.
    pub async fn move_tasks(&self, engine: &Engine) -> Result<Vec<MoveTask>, CallError> {
        let note = engine.shard(self.address.shard).notes(self.moves_note()).await?.pop();
        note.map_or(Ok(Vec::new()), |(_, note)| decode(&note))
    }

    /// The caller holds the right to edit the catalog, so tasks start one at a time. `rate` is not zero.
    pub async fn start_move(
        &self,
        engine: &Engine,
        author: Author,
        destination_arn: Option<String>,
        rate: Option<u32>,
        redrive: Option<Redrive>,
    ) -> Result<Uuid, Error> {
        let turn = self.moves_turn(engine).await?;
        let mut history = self.move_tasks(engine).await?;
        if running(&mut history).is_some() {
            return Err(INVALID_PARAMETER_VALUE.with(
                "There is already a task running. Only one active task is allowed for a source queue arn at a given time.",
            ));
        }
        if count_running(engine, self.arn_prefix()).await? >= RUNNING_MAX {
            return Err(
                OVER_LIMIT.with(format!("An account can have at most {RUNNING_MAX} active message move tasks."))
            );
        }
        let depth = engine.shard(self.address.shard).depth(self.address.id).await?;
        let hidden = depth.in_flight + if self.attributes.fifo { depth.delayed } else { 0 };
        let to_move = depth.visible + if redrive.is_some() { hidden } else { 0 };
        // The id names a lane, and lanes run in the order of their names, so a simulation must be able to seed it.
        let id = uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid();
        let started_at = engine.clock.now();
        let task = MoveTask {
            id,
            author,
            destination_arn,
            rate,
            started_at,
            to_move,
            moved: 0,
            status: Status::Running,
            redrive,
        };
        // A second's allowance is earned before it is spent, so the rate is never exceeded since the start.
        let due = started_at + task.pace(rate.unwrap_or_default() as usize);
        let first_step = Job::Move { source_arn: self.arn.clone(), id }.at(due);
        history.retain(|earlier| !earlier.is_dry_run());
        history.insert(0, task);
        history.truncate(HISTORY_MAX);
        turn.apply(vec![self.record_moves(history), (self.address.shard, first_step)]).await?;
        Ok(id)
    }

    /// Returns how many messages the task has moved. It moves no more after this.
    pub async fn cancel_move(&self, engine: &Engine, id: Uuid) -> Result<u64, Error> {
        let turn = self.moves_turn(engine).await?;
        let mut history = self.move_tasks(engine).await?;
        let task = history
            .iter_mut()
            .find(|task| task.id == id)
            .ok_or_else(|| RESOURCE_NOT_FOUND.with("Task does not exist."))?;
        if task.status != Status::Running {
            return Err(INVALID_PARAMETER_VALUE.with("Only active tasks can be cancelled."));
        }
        task.status = Status::Cancelled;
        let moved = task.moved;
        turn.apply(vec![self.record_moves(history)]).await?;
        Ok(moved)
    }

    /// For a queue that is being deleted. If the store is away, the next start does it.
    pub(super) async fn forget_moves(self: Arc<Self>, engine: Arc<Engine>) {
        if let Ok(turn) = self.moves_turn(&engine).await {
            _ = turn.apply(vec![(self.address.shard, Effect::Note { name: self.moves_note(), value: None })]).await;
        }
    }
}

async fn count_running(engine: &Engine, arn_prefix: &str) -> Result<usize, CallError> {
    let mut count = 0;
    for shard in engine.shards() {
        for (_, note) in shard.notes(format!("{NOTE_PREFIX}{arn_prefix}")).await? {
            count += usize::from(running(&mut decode(&note)?).is_some());
        }
    }
    Ok(count)
}

/// Removes the histories of queues that were deleted just before a crash.
pub(crate) async fn forget_orphans(engine: &Engine) -> Result<(), Unavailable> {
    for shard in engine.shards() {
        let is_orphan = |name: &String| {
            let queue = name.split('/').nth(1).and_then(|arn| engine.catalog.get::<Queue>(arn));
            queue.is_none_or(|queue| queue.moves_note() != *name)
        };
        let orphans = shard.notes(NOTE_PREFIX.into()).await?.into_iter().map(|(name, _)| name).filter(is_orphan);
        engine.apply(orphans.map(|name| (shard.id(), Effect::Note { name, value: None })).collect()).await?;
    }
    Ok(())
}

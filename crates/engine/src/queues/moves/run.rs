//! Runs a move task, one batch to a commit.

use std::sync::Arc;
use std::time::Duration;

use shard::{Message, NewMessage, Outcome, Receive, Refusal, Verdict};
use uuid::Uuid;
use wire::sqs::error::{ACCESS_DENIED, INTERNAL_FAILURE, QUEUE_DOES_NOT_EXIST};

use super::origin::{arrival, may};
use super::{Job, MoveTask, Status, redrive, running};
use crate::access::Identity;
use crate::driver::{CallError, DueLane, Effects, Held, Settlement, Taken};
use crate::engine::Engine;
use crate::queues::browse::PAGE_MESSAGES;
use crate::queues::{CONSUMER_ACTIONS, Queue};

/// What one commit moves at most (ours).
const BATCH_MESSAGES_MAX: u64 = 1000;
const BATCH_BYTES_MAX: usize = 4 << 20;
/// How long a task that SQS started may run (AWS's limit).
const LIFETIME_MAX: Duration = Duration::from_secs(36 * 3600);
/// The pause while all that is left waits behind messages that someone else has in flight.
const BLOCKED_PAUSE: Duration = Duration::from_secs(1);

pub(crate) async fn run(engine: Arc<Engine>, lane: DueLane) {
    let mut page_max = PAGE_MESSAGES;
    while let Some(job) = lane.take(1).await.and_then(|mut jobs| jobs.pop()) {
        // A shard that was away announces the lane again, with all as it was last committed.
        if let Err(error) = step(&engine, job, &mut page_max).await {
            tracing::warn!("a move task was interrupted: {error}");
        }
    }
}

async fn step(engine: &Engine, job: Taken, page_max: &mut usize) -> Result<(), CallError> {
    let Ok(work) = shard::decode::<Job>(&job.payload) else {
        return end(job).await.and(Err(Refusal::Corrupt.into()));
    };
    let (Job::Move { source_arn, id } | Job::Returned { source_arn, id, .. }) = &work;
    let Some(source) = engine.catalog.get::<Queue>(source_arn) else { return end(job).await };
    let _turn = source.moves_turn(engine).await?;
    let mut history = match source.move_tasks(engine).await {
        Err(error @ CallError::Refused(_)) => return end(job).await.and(Err(error)),
        history => history?,
    };
    if let Job::Returned { destination_arn, .. } = &work {
        note_return(&mut history, *id, destination_arn);
        return conclude(&source, history, job).await;
    }
    let Some(task) = running(&mut history).filter(|task| task.id == *id) else { return end(job).await };
    match mover(engine, &source, task) {
        Ok(mover) if task.redrive.is_some() => redrive::step(engine, &mover, &source, history, job, page_max).await,
        Ok(mover) => move_batch(engine, &mover, &source, history, job).await,
        Err(reason) => {
            task.status = Status::Failed(reason.into());
            conclude(&source, history, job).await
        }
    }
}

async fn end(job: Taken) -> Result<(), CallError> {
    Ok(job.finish(Vec::new()).commit().await.map(drop)?)
}

async fn conclude(source: &Queue, history: Vec<MoveTask>, job: Taken) -> Result<(), CallError> {
    Ok(job.finish(vec![source.record_moves(history)]).commit().await.map(drop)?)
}

fn note_return(history: &mut [MoveTask], id: Uuid, destination_arn: &str) {
    let Some(task) = history.iter_mut().find(|task| task.id == id) else { return };
    task.moved = task.moved.saturating_sub(1);
    match &mut task.redrive {
        Some(redrive) => redrive.report.note_return(destination_arn),
        None => task.status = Status::Failed(QUEUE_DOES_NOT_EXIST.query_code.into()),
    }
}

/// The task's author with its present rights, or the task's reason for failing.
fn mover(engine: &Engine, source: &Queue, task: &MoveTask) -> Result<Arc<Identity>, &'static str> {
    if task.redrive.is_none() && engine.clock.now().since(task.started_at) > LIFETIME_MAX {
        return Err("TaskTimedOut");
    }
    let root_arn = format!("arn:{}:iam::{}:root", wire::partition(&source.region), source.account);
    let mover = engine.author(&task.author, &root_arn).ok();
    mover
        .filter(|mover| CONSUMER_ACTIONS.iter().all(|action| may(mover, action, source)))
        .ok_or(ACCESS_DENIED.query_code)
}

/// The running task is the first of `history`.
async fn move_batch(
    engine: &Engine,
    mover: &Identity,
    source: &Queue,
    mut history: Vec<MoveTask>,
    job: Taken,
) -> Result<(), CallError> {
    let now = engine.clock.now();
    let mut settlements = match plan(engine, mover, source, &mut history[0]).await {
        Err(CallError::Refused(Refusal::NoSuchQueue)) => return end(job).await,
        Err(error @ CallError::Refused(_)) => return end(job).await.and(Err(error)),
        settlements => settlements?,
    };
    let (task, count, progress) = (&history[0], settlements.len(), vec![source.record_moves(history.clone())]);
    settlements.push(if task.status == Status::Running {
        let (pause, payload) = (if count == 0 { BLOCKED_PAUSE } else { task.pace(count) }, job.payload.clone());
        job.postpone(now + pause, payload, progress)
    } else {
        job.finish(progress)
    });

    // A purge or a deletion may have come between holding the messages and settling them.
    let outcomes = &Settlement::commit_all(settlements).await?[..count];
    let missed = outcomes.iter().filter(|outcome| **outcome != Outcome::Applied).count();
    if missed > 0 {
        history[0].moved -= missed as u64;
        if outcomes.contains(&Outcome::NoSuchQueue) {
            history[0].status = Status::Failed(QUEUE_DOES_NOT_EXIST.query_code.into());
        }
        engine.apply(vec![source.record_moves(history)]).await?;
    }
    Ok(())
}

/// The next batch. Leaves `task` as it will be once that has moved.
async fn plan(
    engine: &Engine,
    mover: &Identity,
    source: &Queue,
    task: &mut MoveTask,
) -> Result<Vec<Settlement>, CallError> {
    let (shard, left, mut settlements) = (engine.shard(source.address.shard), task.to_move - task.moved, Vec::new());
    let max = left.min(task.rate.map_or(BATCH_MESSAGES_MAX, u64::from)) as usize;
    let receive = Receive { max_bytes: BATCH_BYTES_MAX, redrive: None, ..source.receive(engine, max) };
    let held = match shard.hold(source.address.id, receive, Duration::ZERO).await {
        // Also the answer to asking for none.
        Err(CallError::Refused(Refusal::OverLimit)) => Vec::new(),
        held => held?,
    };
    let is_drained = held.is_empty() && shard.depth(source.address.id).await?.visible == 0;
    for mut message in held {
        match moved(engine, mover, source, task, &mut message) {
            Ok(effects) => settlements.push(message.settle(Verdict::Delete, effects)),
            // This message and those after it stay, so a FIFO group keeps its order.
            Err(reason) => {
                task.status = Status::Failed(reason.into());
                break;
            }
        }
    }
    task.moved += settlements.len() as u64;
    if is_drained || task.moved == task.to_move {
        task.status = Status::Completed;
    }
    Ok(settlements)
}

/// The dead letter as a new message of its destination, or the task's reason for failing.
fn moved(
    engine: &Engine,
    mover: &Identity,
    source: &Queue,
    task: &MoveTask,
    held: &mut Held,
) -> Result<Effects, &'static str> {
    held.open(&engine.keyring).map_err(|error| wire::Error::from(error).kind().query_code)?;
    let message = Message::decode(&held.message.stored).map_err(|_| INTERNAL_FAILURE.query_code)?;
    let arn = task.destination_arn.as_deref().or(message.envelope.dead_letter_source);
    let arn = arn.ok_or("CouldNotDetermineMessageSource")?;
    let destination = engine.catalog.get::<Queue>(arn).ok_or(QUEUE_DOES_NOT_EXIST.query_code)?;
    let original = NewMessage::unreceived(&held.message, &message.envelope);
    arrival(engine, mover, (source, task.id), &destination, message, original).map_err(|error| error.kind().query_code)
}

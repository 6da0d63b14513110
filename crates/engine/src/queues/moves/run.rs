//! Runs a move task, one batch to a commit.

use std::sync::Arc;
use std::time::Duration;

use shard::{Effect, Fallback, Message, NewMessage, Outcome, Receive, Refusal, ShardId, Timestamp, Verdict};
use uuid::Uuid;
use wire::sqs::error::{ACCESS_DENIED, INTERNAL_FAILURE, QUEUE_DOES_NOT_EXIST};

use super::{Job, MoveTask, Status, running};
use crate::access::{Context, Identity, Resource};
use crate::driver::{CallError, DueLane, Held, Settlement, Taken};
use crate::engine::Engine;
use crate::queues::{CONSUMER_ACTIONS, Draft, Queue, SEND_ACTION};

/// What one commit moves at most (ours).
const BATCH_MESSAGES_MAX: u64 = 1000;
const BATCH_BYTES_MAX: usize = 4 << 20;
/// How long a task may run (AWS's limit).
const LIFETIME_MAX: Duration = Duration::from_secs(36 * 3600);
/// The pause while all that is left waits behind messages that someone else has in flight.
const BLOCKED_PAUSE: Duration = Duration::from_secs(1);

pub(crate) async fn run(engine: Arc<Engine>, lane: DueLane) {
    while let Some(job) = lane.take(1).await.and_then(|mut jobs| jobs.pop()) {
        // A shard that was away announces the lane again, with all as it was last committed.
        if let Err(error) = step(&engine, job).await {
            tracing::warn!("a move task was interrupted: {error}");
        }
    }
}

async fn step(engine: &Engine, job: Taken) -> Result<(), CallError> {
    let Ok(Job::Move { source_arn, id }) = shard::decode(&job.payload) else {
        return end(job).await.and(Err(Refusal::Corrupt.into()));
    };
    let Some(source) = engine.catalog.get::<Queue>(&source_arn) else { return end(job).await };
    let _turn = source.moves.lock().await;
    let now = engine.clock.now();
    let (mut history, mut settlements) = match plan(engine, &source, id, now).await {
        Ok(Some(planned)) => planned,
        Ok(None) | Err(CallError::Refused(Refusal::NoSuchQueue)) => return end(job).await,
        Err(error @ CallError::Refused(_)) => return end(job).await.and(Err(error)),
        Err(unavailable) => return Err(unavailable),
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

async fn end(job: Taken) -> Result<(), CallError> {
    Ok(job.finish(Vec::new()).commit().await.map(drop)?)
}

/// The next batch, and the history as it will be once that has moved. Nothing, if the task is no longer running.
async fn plan(
    engine: &Engine,
    source: &Queue,
    id: Uuid,
    now: Timestamp,
) -> Result<Option<(Vec<MoveTask>, Vec<Settlement>)>, CallError> {
    let mut history = source.move_tasks(engine).await?;
    let Some(task) = running(&mut history).filter(|task| task.id == id) else { return Ok(None) };
    let (shard, left, mut settlements) = (engine.shard(source.address.shard), task.to_move - task.moved, Vec::new());
    if now.since(task.started_at) > LIFETIME_MAX {
        task.status = Status::Failed("TaskTimedOut".into());
        return Ok(Some((history, settlements)));
    }
    let root_arn = format!("arn:{}:iam::{}:root", wire::partition(&source.region), source.account);
    let mover = engine.author(&task.author, &root_arn).ok();
    let Some(mover) = mover.filter(|mover| CONSUMER_ACTIONS.iter().all(|action| may(mover, action, source))) else {
        task.status = Status::Failed(ACCESS_DENIED.query_code.into());
        return Ok(Some((history, settlements)));
    };
    let max = left.min(task.rate.map_or(BATCH_MESSAGES_MAX, u64::from)) as usize;
    let receive = Receive { max_bytes: BATCH_BYTES_MAX, redrive: None, ..source.receive(engine, max) };
    let held = match shard.hold(source.address.id, receive, Duration::ZERO).await {
        // Also the answer to asking for none.
        Err(CallError::Refused(Refusal::OverLimit)) => Vec::new(),
        held => held?,
    };
    let is_drained = held.is_empty() && shard.depth(source.address.id).await?.visible == 0;
    for mut message in held {
        match arrival(engine, &mover, source, task, &mut message, now) {
            Ok(effect) => settlements.push(message.settle(Verdict::Delete, vec![effect])),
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
    Ok(Some((history, settlements)))
}

fn may(mover: &Identity, action: &str, queue: &Queue) -> bool {
    mover.check(action, Resource::with_policy(&queue.arn, queue.attributes.policy.as_ref()), &Context::INTERNAL).is_ok()
}

/// The dead letter as a new message of its destination, or the task's reason for failing.
fn arrival(
    engine: &Engine,
    mover: &Identity,
    source: &Queue,
    task: &MoveTask,
    held: &mut Held,
    now: Timestamp,
) -> Result<(ShardId, Effect), &'static str> {
    held.open(&engine.keyring).map_err(|error| wire::Error::from(error).kind().query_code)?;
    let Message { envelope, content } =
        Message::decode(&held.message.stored).map_err(|_| INTERNAL_FAILURE.query_code)?;
    let arn =
        task.destination_arn.as_deref().or(envelope.dead_letter_source).ok_or("CouldNotDetermineMessageSource")?;
    let destination = engine.catalog.get::<Queue>(arn).ok_or(QUEUE_DOES_NOT_EXIST.query_code)?;
    if !may(mover, SEND_ACTION, &destination) {
        return Err(ACCESS_DENIED.query_code);
    }
    let original = Box::new(NewMessage::unreceived(&held.message, &envelope));
    // No other message has this id, so the destination cannot take the message for a duplicate and drop it.
    let deduplication_id = destination.attributes.fifo.then(|| Uuid::from_bytes(envelope.id).to_string());
    let draft = Draft {
        body: content.body,
        attributes: content.attributes,
        sender: envelope.sender,
        group: envelope.group,
        deduplication_id: deduplication_id.as_deref(),
        trace_header: envelope.trace_header,
        delay: None,
    };
    let message = destination.prepare(engine, draft, now).map_err(|error| error.kind().query_code)?.message;
    let (to, fallback) = (destination.address, Fallback::Restore(source.address, original));
    Ok((to.shard, Effect::Enqueue { queue: to.id, message, fallback }))
}

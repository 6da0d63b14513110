//! The one way in which work moves: a source is settled and its effects happen, in one commit.
//!
//! An effect for another shard is committed to an outbox instead. That shard applies outbox tasks in order and stores
//! the last one that it saw, so repeating them is harmless and each effect happens exactly once.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::command::{Refusal, Reply};
use crate::ids::{QueueAddress, QueueId, Seq, ShardId};
use crate::message::NewMessage;
use crate::queue::Extraction;
use crate::record::{self, Corrupt, Kind};
use crate::shard::Shard;
use crate::task::{Lane, Task, TaskKey};
use crate::time::Timestamp;
use crate::trail::{Change, Remark};

/// The effects happen only if the source is still the caller's to settle.
#[derive(Debug, Serialize, Deserialize)]
pub struct Step {
    pub source: Source,
    pub effects: Vec<(ShardId, Effect)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Source {
    /// The work is new, such as an event that a client put.
    Outside,
    /// A message received with [`Hide::UntilSettled`](crate::Hide::UntilSettled).
    Message { queue: QueueId, seq: Seq, verdict: Verdict },
    /// A task that was taken. Unless `finished`, it can be taken again.
    Task { lane: Lane, key: TaskKey, finished: bool },
}

impl Source {
    /// Gives a held message back.
    pub fn released_message(queue: QueueId, seq: Seq) -> Self {
        Self::Message { queue, seq, verdict: Verdict::Release }
    }

    /// Gives a taken task back.
    pub fn released_task(lane: &Lane, key: TaskKey) -> Self {
        Self::Task { lane: lane.clone(), key, finished: false }
    }

    /// Gives back what this would settle.
    pub fn released(&self) -> Self {
        match self {
            Self::Message { queue, seq, .. } => Self::released_message(*queue, *seq),
            Self::Task { lane, key, .. } => Self::released_task(lane, *key),
            Self::Outside => Self::Outside,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Verdict {
    Delete,
    /// Counts as a receive. A visibility change made with the receipt overrides the time.
    Retry {
        visible_at: Timestamp,
    },
    /// Visible at once, as if it had not been received.
    Release,
    /// The same, but not at once.
    Defer {
        visible_at: Timestamp,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Effect {
    Enqueue {
        queue: QueueId,
        message: NewMessage,
        fallback: Fallback,
    },
    /// Adds a task. An `id` lets the caller find it again; a lane's ids are then all the caller's to keep distinct.
    Schedule {
        lane: Lane,
        due: Timestamp,
        id: Option<u64>,
        payload: Bytes,
    },
    /// Sets or removes a small value that stays in memory, such as the progress of a long job.
    Note {
        name: String,
        value: Option<Bytes>,
    },
    /// Joins the trail of the shard that commits the transfer, whichever shard it names.
    Remark(Remark),
}

impl Effect {
    /// The bytes of the message or task that it adds.
    pub fn payload_bytes(&self) -> usize {
        match self {
            Self::Enqueue { message, .. } => message.stored.len(),
            Self::Schedule { payload, .. } => payload.len(),
            Self::Note { .. } => 0,
            Self::Remark(remark) => remark.gist.len() + remark.detail.len(),
        }
    }
}

/// What to do with a message whose queue has been deleted, or has closed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Fallback {
    /// Put it back in the queue that it came from.
    Return(QueueAddress),
    /// Add a task to [`Lane::Bounces`].
    Report(Bounce),
    /// It is on its way back already. If that queue has gone too, it went with its messages.
    Returned,
    /// Put this, the message that it was made from, back in its queue, and make the effect happen on that shard.
    Restore(QueueAddress, Box<(NewMessage, Effect)>),
}

/// Both parts are the sender's own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bounce {
    pub context: Bytes,
    pub subject: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Applied,
    /// The message or task was deleted by someone else. Nothing happened.
    SourceGone,
    /// A queue of this shard that the message was to move to has been deleted. The message was released instead.
    NoSuchQueue,
}

impl Shard {
    pub(crate) fn transfer(&mut self, Step { source, effects }: Step) -> Outcome {
        let deleted = match source {
            Source::Message { queue, seq, verdict: Verdict::Delete } => Some((queue, seq)),
            _ => None,
        };
        match source {
            Source::Outside => {}
            Source::Message { queue, seq, verdict } => {
                let is_refused = self.lacks_a_queue(&effects);
                let Some((queue, cx)) = self.queue(queue).filter(|(queue, _)| queue.is_held(seq)) else {
                    return Outcome::SourceGone;
                };
                queue.settle(seq, if is_refused { Verdict::Release } else { verdict }, cx.now);
                if is_refused {
                    return Outcome::NoSuchQueue;
                }
            }
            Source::Task { lane, key, finished } => {
                let Some((timeline, cx)) = self.lane(&lane).filter(|(timeline, _)| timeline.is_taken(key)) else {
                    return Outcome::SourceGone;
                };
                if finished { timeline.finish(key, &mut cx.batch) } else { timeline.release(key) }
            }
        }
        effects.into_iter().for_each(|(shard, effect)| self.route(shard, effect));
        deleted.into_iter().for_each(|(queue, seq)| self.cx.trail.mark_position(queue, seq, Change::Deleted));
        Outcome::Applied
    }

    fn lacks_a_queue(&self, effects: &[(ShardId, Effect)]) -> bool {
        effects.iter().any(|(shard, effect)| {
            matches!(effect, Effect::Enqueue { queue, .. } if *shard == self.cx.shard && self.admit(*queue).is_err())
        })
    }

    pub(crate) fn extract(&mut self, id: QueueId, Extraction { request, positions, step }: Extraction) {
        let outcome = if !self.queue(id).is_some_and(|(queue, _)| queue.can_extract(&positions)) {
            Outcome::SourceGone
        } else if self.lacks_a_queue(&step.effects) {
            Outcome::NoSuchQueue
        } else {
            self.transfer(step)
        };
        if let Some((queue, cx)) = self.queue(id).filter(|_| outcome == Outcome::Applied) {
            queue.extract(&positions);
            positions.iter().for_each(|position| cx.trail.mark_position(id, position.seq, Change::Deleted));
        }
        self.cx.batch.reply(request, Reply::Transferred(vec![outcome]));
    }

    pub(crate) fn route(&mut self, shard: ShardId, effect: Effect) {
        if shard == self.cx.shard || matches!(effect, Effect::Remark(_)) {
            self.apply(effect);
        } else {
            // With one due time for all, the order is that of the ids.
            self.schedule(Lane::Outbox(shard), Timestamp::MIN, None, record::encode(&effect));
        }
    }

    fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::Enqueue { queue, message, fallback } => match (self.admit(queue), fallback) {
                // A queue that is closing takes back its own, which have nowhere else to go.
                (Ok(()), _) | (Err(Refusal::Closing), Fallback::Returned) => _ = self.send(queue, message),
                (Err(_), fallback) => self.bounce(message, fallback),
            },
            Effect::Schedule { lane, due, id, payload } => self.schedule(lane, due, id, payload),
            Effect::Remark(remark) => self.cx.trail.remark(remark),
            Effect::Note { name, value } => {
                self.cx.batch.writes.insert(Kind::Note.named(name.as_bytes()), value.clone());
                match value {
                    Some(value) => self.notes.insert(name, value),
                    None => self.notes.remove(&name),
                };
            }
        }
    }

    fn bounce(&mut self, message: NewMessage, fallback: Fallback) {
        match fallback {
            Fallback::Return(source) => {
                let message = NewMessage { deduplication: None, is_dead_letter: false, ..message };
                self.route(source.shard, Effect::Enqueue { queue: source.id, message, fallback: Fallback::Returned });
            }
            Fallback::Restore(source, restored) => {
                let (original, notice) = *restored;
                self.bounce(original, Fallback::Return(source));
                self.route(source.shard, notice);
            }
            Fallback::Report(bounce) => self.schedule(Lane::Bounces, self.cx.now, None, record::encode(&bounce)),
            Fallback::Returned => {}
        }
    }

    pub(crate) fn accept(&mut self, from: ShardId, tasks: Vec<Task>) -> Result<(), Corrupt> {
        for Task { key, payload } in tasks {
            if self.high_water.get(&from).is_none_or(|seen| *seen < key.id) {
                self.apply(record::decode(&payload)?);
                self.high_water.insert(from, key.id);
                self.cx.batch.put(Kind::HighWater.key(from.0.into()), &(from, key.id));
            }
        }
        Ok(())
    }
}

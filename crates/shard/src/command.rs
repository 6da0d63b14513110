//! What callers ask of a shard, and what it answers.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::ids::{QueueAddress, QueueId, Seq, ShardId};
use crate::message::{DeduplicationKey, NewMessage};
use crate::peek::{Peek, PeekPage, Position};
use crate::task::{Lane, LaneSize, Task, TaskKey};
use crate::time::Timestamp;
use crate::transfer::{Outcome, Step};

/// Each variant names its reply. A command for a queue that is not there gets [`Reply::Refused`].
#[derive(Debug, Serialize, Deserialize)]
pub enum Command {
    /// Creates the queue or changes its settings. [`Reply::Done`].
    Configure(QueueId, QueueSettings),
    /// [`Reply::Done`].
    DeleteQueue(QueueId),
    /// [`Reply::Done`]. Refused if the last purge was less than `spacing` ago.
    Purge { queue: QueueId, spacing: Duration },
    /// [`Reply::Depth`].
    Depth(QueueId),
    /// [`Reply::Peeked`].
    Peek(QueueId, Peek),
    /// Removes messages that were peeked at, together with a step. Nothing at all happens if one of them has gone or is
    /// in flight, or if the step cannot be made. [`Reply::Transferred`], with one outcome.
    Extract { queue: QueueId, positions: Vec<Position>, step: Step },
    /// [`Reply::Sent`].
    Send(QueueId, Vec<NewMessage>),
    /// [`Reply::Received`].
    Receive(QueueId, Receive),
    /// [`Reply::Settled`].
    Delete(QueueId, Vec<Receipt>),
    /// [`Reply::Settled`].
    ChangeVisibility(QueueId, Vec<(Receipt, Duration)>),
    /// Takes back receives whose messages never reached the client, and hides those until then. [`Reply::Done`].
    UndoReceives(QueueId, Vec<Receipt>, Timestamp),
    /// [`Reply::Transferred`].
    Transfer(Vec<Step>),
    /// Applies tasks of another shard's [`Lane::Outbox`], in order, skipping those seen before. [`Reply::Done`].
    Accept { from: ShardId, tasks: Vec<Task> },
    /// Takes due tasks, earliest first. Each stays taken until a transfer settles it. [`Reply::Tasks`].
    Take { lane: Lane, max: usize },
    /// Reads a page of tasks, due or not. With `take`, only those not yet taken, and takes them. [`Reply::Tasks`].
    Browse { lane: Lane, range: Range<TaskKey>, max: usize, take: bool },
    /// Takes those of these tasks that exist and are not yet taken, due or not. [`Reply::Tasks`].
    TakeKeys { lane: Lane, keys: Vec<TaskKey> },
    /// [`Reply::LaneSize`].
    MeasureLane(Lane),
    /// Discards every task of the lane. [`Reply::Done`].
    DropLane(Lane),
    /// The notes whose names start with this, in order. [`Reply::Notes`].
    Notes(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Refused(Refusal),
    Depth(Depth),
    Peeked(PeekPage),
    Sent(Vec<Sent>),
    Received(Vec<Received>),
    Settled(Vec<Result<(), ReceiptError>>),
    Transferred(Vec<Outcome>),
    /// `next` is where to go on browsing, if the range may hold more.
    Tasks {
        tasks: Vec<Task>,
        next: Option<TaskKey>,
    },
    LaneSize(LaneSize),
    Notes(Vec<(String, Bytes)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum Refusal {
    #[error("the queue does not exist")]
    NoSuchQueue,
    #[error("the queue is closing")]
    Closing,
    #[error("the queue was purged a moment ago")]
    PurgeInProgress,
    #[error("the queue has too many messages in flight")]
    OverLimit,
    #[error("the shard remembers too many deduplication ids")]
    TooManyIds,
    #[error("a stored record is damaged")]
    Corrupt,
}

/// The attributes that act on stored messages. Others come with each command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueSettings {
    /// Fixed at creation.
    pub fifo: bool,
    pub delay: Duration,
    pub retention: Duration,
    /// Once it is empty, it takes no new message. So it can be seen to be empty, and then deleted.
    pub is_closing: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Depth {
    pub visible: u64,
    pub in_flight: u64,
    pub delayed: u64,
    /// When the message that has been there longest was sent, or arrived as a dead letter. As on AWS, a standard queue
    /// passes over those that it has handed out three times, and those that are still delayed.
    pub oldest: Option<Timestamp>,
    /// Groups of a FIFO queue that have a message in flight.
    pub busy_groups: u64,
    /// Tenants of a standard queue that must wait for the quiet ones.
    pub noisy_groups: u64,
    /// Given while there are such tenants.
    pub quiet: Option<QuietDepth>,
}

/// A depth without the messages of noisy tenants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QuietDepth {
    pub visible: u64,
    pub in_flight: u64,
    pub oldest: Option<Timestamp>,
}

impl Depth {
    pub fn in_quiet_groups(self) -> Self {
        self.quiet.map_or(self, |QuietDepth { visible, in_flight, oldest }| Self { visible, in_flight, oldest, ..self })
    }
}

/// For a duplicate, this describes the first message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sent {
    /// Has no meaning for a delayed message of a standard queue.
    pub seq: Seq,
    pub sent_at: Timestamp,
    pub duplicate: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receive {
    pub max_messages: usize,
    /// Of stored messages. The first one may exceed it.
    pub max_bytes: usize,
    pub hide: Hide,
    /// Whether to wait for a message until [`Shard::cancel`](crate::Shard::cancel).
    pub wait: bool,
    pub redrive: Option<Redrive>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Hide {
    /// A client's receive. It is stored, so it outlives a crash.
    For { timeout: Duration, attempt: Option<DeduplicationKey> },
    /// The server's own receive: hidden until a transfer settles it. It is not stored, so a crash of the server
    /// costs the message none of its receives.
    UntilSettled,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Redrive {
    pub max_receive_count: u32,
    pub dead_letter_queue: QueueAddress,
    pub source_arn: Arc<str>,
    /// With one, a dead letter becomes a task there: the shard and the effect that would have delivered it.
    pub through: Option<Lane>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Received {
    pub receipt: Receipt,
    pub sent_at: Timestamp,
    pub first_received_at: Timestamp,
    /// For [`Message::decode`](crate::Message::decode).
    pub stored: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    pub seq: Seq,
    pub receive_count: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReceiptError {
    /// The message was deleted, so its visibility cannot change.
    Gone,
    /// A FIFO receipt is good only until its visibility timeout ends.
    Expired,
    /// The message would stay hidden for more than 12 hours after its receive.
    HiddenTooLong,
}

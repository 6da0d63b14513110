//! A queue as a source, here or at a remote. Its messages stay hidden from their receive until they are settled.

mod local;
mod remote;

use std::sync::Arc;
use std::time::Duration;

use outbound::failure::Failure;
use shard::{Envelope, QueueId, Seq, Timestamp, TraceId};

use self::remote::RemoteQueue;
use crate::access::Resource;
use crate::driver::{Effects, Held};
use crate::engine::Engine;
use crate::keyring::Key;
use crate::queues::{CONSUMER_ACTIONS, Queue};
use crate::room::DISK_FULL_PAUSE;
use crate::targets::{Actor, Deed, Kind};
use crate::trace::Lineage;

/// Roughly what a record's metadata takes in memory.
const METADATA_BYTES: usize = 512;

pub(super) enum Claimed {
    Local(Held, Arc<Queue>),
    Remote(Box<outbound::remote::Message>),
}

impl Claimed {
    pub fn sealed_with(&self) -> Option<&Arc<Key>> {
        if let Self::Local(held, _) = self { held.sealed_with() } else { None }
    }

    pub fn id(&self) -> TraceId {
        match self {
            Self::Local(held, _) => TraceId::of_message(&held.message.stored),
            Self::Remote(message) => TraceId::of(&message.message_id),
        }
    }

    pub fn lineage(&self) -> Lineage {
        let stored = if let Self::Local(held, _) = self { Envelope::split(&held.message.stored).ok() } else { None };
        let parent = self.id();
        let origin = stored.and_then(|(envelope, _)| envelope.origin).unwrap_or(parent);
        Lineage { parent, origin, is_retried: self.receipt().0 > 1 }
    }

    /// Its receive count, and in a local queue its position.
    pub fn receipt(&self) -> (u32, Option<(QueueId, Seq)>) {
        match self {
            Self::Local(held, queue) => {
                (held.message.receipt.receive_count, Some((queue.address.id, held.message.receipt.seq)))
            }
            Self::Remote(message) => (
                message.attributes.get("ApproximateReceiveCount").and_then(|count| count.parse().ok()).unwrap_or(1),
                None,
            ),
        }
    }

    /// What it counts against the budget.
    pub fn weight(&self) -> usize {
        METADATA_BYTES
            + match self {
                Self::Local(held, _) => held.message.stored.len(),
                Self::Remote(message) => {
                    let attributes = message.message_attributes.values();
                    let values = attributes.flat_map(|one| one.string_value.iter().chain(&one.binary_value));
                    message.body.len() + values.map(String::len).sum::<usize>()
                }
            }
    }
}

/// What becomes of a message.
#[derive(Debug)]
pub(super) enum Fate {
    /// It is deleted, in one commit with these effects. A remote source's messages have only remarks.
    Done(Effects),
    /// It has used a receive, and returns when the visibility timeout has passed.
    Failed(Effects),
    /// It was not tried, and is visible at once.
    Released,
}

/// What one receive may take.
#[derive(Clone, Copy)]
pub(super) struct Ask {
    pub messages: usize,
    /// The first message may exceed it.
    pub bytes: usize,
    /// Whether to wait for a message, and until when. The answer may come earlier, and be empty.
    pub wait_until: Option<Timestamp>,
}

/// Why a source cannot be read, and how long to leave it alone.
pub(super) struct Outage {
    pub reason: String,
    /// `None` waits for a change of definitions or keys.
    pub pause: Option<Duration>,
}

/// A local queue that does not exist is reported by receiving from it.
pub(super) fn check_reader(engine: &Engine, reader: &Actor, arn: &str) -> Result<(), Failure> {
    let is_remote = engine.remotes.serving(arn).is_some();
    let queue = engine.catalog.get::<Queue>(arn).filter(|_| !is_remote);
    if queue.is_none() && !is_remote {
        return Ok(());
    }
    let resource = Resource::with_policy(arn, queue.as_ref().and_then(|queue| queue.attributes.policy.as_ref()));
    let check = |action| reader.check(engine, &Deed { action, is_remote, ..Deed::local(Kind::Queue, resource) });
    CONSUMER_ACTIONS.into_iter().try_for_each(check)
}

pub(super) enum Source {
    Local(Arc<str>),
    Remote(RemoteQueue),
}

impl Source {
    pub fn open(engine: &Engine, arn: &str) -> Self {
        match engine.remotes.serving(arn) {
            Some(remote) => Self::Remote(RemoteQueue::new(remote.clone(), arn)),
            None => Self::Local(arn.into()),
        }
    }

    pub fn is_local(&self) -> bool {
        matches!(self, Self::Local(_))
    }

    pub fn visibility_timeout(&self, engine: &Engine) -> Duration {
        match self {
            Self::Local(arn) => {
                engine.catalog.get::<Queue>(arn).map_or(Duration::ZERO, |queue| queue.visibility_timeout())
            }
            Self::Remote(queue) => queue.visibility_timeout(),
        }
    }

    /// `reached` is called once the queue is known to be there, which is before any wait for a message.
    pub async fn receive(&self, engine: &Engine, ask: Ask, reached: impl FnOnce()) -> Result<Vec<Claimed>, Outage> {
        match self {
            Self::Local(arn) => local::receive(engine, arn, ask, reached).await,
            Self::Remote(queue) => {
                engine
                    .check_room()
                    .map_err(|full| Outage { reason: full.to_string(), pause: Some(DISK_FULL_PAUSE) })?;
                queue.receive(ask, engine.clock.now(), reached).await
            }
        }
    }

    /// A failed message's timeout counts from `flushed_at`, or at a remote from a lease that began earlier. A local
    /// queue has taken the fates, in order, by the time this returns; the future ends when they are durable.
    pub fn settle(
        &self,
        engine: &Engine,
        fates: Vec<(Claimed, Fate)>,
        flushed_at: Timestamp,
    ) -> impl Future<Output = ()> + Send + use<> {
        let (local, remote) = match self {
            Self::Local(arn) => (local::settle(engine, arn, fates, flushed_at), None),
            Self::Remote(queue) => (None, Some(queue.settle(engine, fates, flushed_at))),
        };
        async move {
            if let Some(commit) = local {
                // If the store failed, the shard was loaded again and offers what was not settled anew.
                _ = commit.await;
            }
            if let Some(remote) = remote {
                remote.await;
            }
        }
    }
}

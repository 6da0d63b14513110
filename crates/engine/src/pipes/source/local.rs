//! A queue of this server. A receive is woken by the commit that brings a message, and costs nothing if we crash.

use std::sync::Arc;
use std::time::Duration;

use shard::{Outcome, QueueAddress, Receive, Refusal, Timestamp, Verdict};

use super::{Ask, Claimed, Fate, Outage};
use crate::driver::{CallError, RECONNECT_PAUSE, Settlement, Unavailable};
use crate::engine::Engine;
use crate::keyring::KeyError;
use crate::metrics::Stat;
use crate::queues::Queue;

/// Any long time will do: the receive is simply made again.
const WAIT_MAX: Duration = Duration::from_secs(3600);

/// How long to wait before a key is looked for again (ours).
const LOCKED_PAUSE: Duration = Duration::from_secs(1);

pub(super) async fn receive(
    engine: &Engine,
    arn: &str,
    ask: Ask,
    reached: impl FnOnce(),
) -> Result<Vec<Claimed>, Outage> {
    let missing = || Outage { reason: format!("The source queue {arn} does not exist."), pause: None };
    let queue = engine.catalog.get::<Queue>(arn).ok_or_else(missing)?;
    queue.key(engine).map_err(locked)?;
    reached();
    let receive = Receive { max_bytes: ask.bytes, ..queue.receive(engine, ask.messages) };
    let (driver, terms) = (engine.shard(queue.address.shard), dead_letter_queue(&receive));
    let held = match ask.wait_until {
        None => driver.hold(queue.address.id, receive, Duration::ZERO).await,
        Some(deadline) => {
            // A waiting receive was made under the queue's policies as they were.
            let is_outdated = || {
                engine
                    .catalog
                    .get::<Queue>(arn)
                    .is_none_or(|now| !Arc::ptr_eq(&now, &queue) || dead_letter_queue(&now.receive(engine, 1)) != terms)
            };
            let policy = queue.attributes.redrive_policy.as_ref();
            let dead_letter_arn = policy.map_or(arn, |policy| &policy.dead_letter_arn);
            tokio::select! {
                biased;
                held = driver.hold(queue.address.id, receive, WAIT_MAX) => held,
                () = engine.catalog.wait_until(arn, is_outdated) => Ok(Vec::new()),
                () = engine.catalog.wait_until(dead_letter_arn, is_outdated), if policy.is_some() => Ok(Vec::new()),
                () = engine.clock.sleep_until(deadline) => Ok(Vec::new()),
            }
        }
    };
    match held {
        Ok(held) => {
            let held = queue.open_held(engine, held).await.map_err(locked)?;
            queue.meter(engine).add(Stat::Received, held.len());
            Ok(held.into_iter().map(|held| Claimed::Local(held, Arc::clone(&queue))).collect())
        }
        Err(CallError::Refused(Refusal::OverLimit)) => Ok(Vec::new()),
        Err(CallError::Refused(Refusal::NoSuchQueue)) => Err(missing()),
        Err(error) => {
            Err(Outage { reason: format!("The source queue cannot be read: {error}"), pause: Some(RECONNECT_PAUSE) })
        }
    }
}

fn locked(error: KeyError) -> Outage {
    Outage { reason: format!("The source queue cannot be decrypted. {error}"), pause: Some(LOCKED_PAUSE) }
}

/// Where dead letters go, and whether they are sealed on the way.
fn dead_letter_queue(receive: &Receive) -> Option<(QueueAddress, bool)> {
    receive.redrive.as_ref().map(|redrive| (redrive.dead_letter_queue, redrive.through.is_some()))
}

pub(super) fn settle(
    engine: &Engine,
    arn: &str,
    fates: Vec<(Claimed, Fate)>,
    flushed_at: Timestamp,
) -> Option<impl Future<Output = Result<Vec<Outcome>, Unavailable>> + Send + use<>> {
    // Messages of a queue that has since been deleted went with it.
    let current = engine.catalog.get::<Queue>(arn)?;
    let visible_at = flushed_at + current.visibility_timeout();
    current.meter(engine).add(Stat::Deleted, fates.iter().filter(|(_, fate)| matches!(fate, Fate::Done(_))).count());
    let settlements = fates.into_iter().filter_map(|(claimed, fate)| match claimed {
        Claimed::Local(held, queue) if queue.address == current.address => Some(match fate {
            Fate::Done(effects) => held.settle(Verdict::Delete, effects),
            Fate::Failed(effects) => held.settle(Verdict::Retry { visible_at }, effects),
            Fate::Released => held.settle(Verdict::Release, Vec::new()),
        }),
        _ => None,
    });
    Some(Settlement::commit_all(settlements.collect()))
}

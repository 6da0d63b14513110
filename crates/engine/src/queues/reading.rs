//! Receives, with their messages in clear.
//!
//! A message that cannot be decrypted goes back as if it had not been received, and so do the later ones of its FIFO
//! group. It holds up no other.

use std::time::Duration;

use bytes::Bytes;
use shard::{Envelope, GroupKey, Receive, Received, Timestamp, Verdict};
use wire::Error;

use super::Queue;
use crate::driver::{Held, Settlement};
use crate::engine::Engine;
use crate::keyring::KeyError;
use crate::metrics::Stat;

/// How long such a message makes way for others that are waiting (ours).
const LOCKED_PAUSE: Duration = Duration::from_secs(30);

impl Queue {
    /// A client's receive. `make_room` is asked for the bytes of each message with those before it. One that it refuses
    /// goes back with those after it. It is an error if that, or a missing key, leaves none.
    pub async fn read(
        &self,
        engine: &Engine,
        receive: Receive,
        wait: Duration,
        make_room: impl Fn(usize) -> Result<(), Error>,
    ) -> Result<Vec<Received>, Error> {
        self.key(engine)?;
        let shard = engine.shard(self.address.shard);
        let mut received = shard.receive(self.address.id, receive, wait).await?;
        let (mut bytes, mut refusal) = (0, None);
        let weigh = |(position, one): (_, &Received)| {
            bytes += one.stored.len();
            Some((position, make_room(bytes).err()?))
        };
        if let Some((position, error)) = received.iter().enumerate().find_map(weigh) {
            let receipts = received.drain(position..).map(|one| one.receipt).collect();
            shard.undo_receives(self.address.id, receipts, engine.clock.now()).await?;
            refusal = Some(error);
        }
        let open = |one: &mut Received| engine.keyring.open_message(&mut one.stored).map(drop);
        if let Some((locked, error)) = self.take_locked(&mut received, open, |one| &one.stored) {
            let visible_at = self.end_of_pause(engine).await.unwrap_or(engine.clock.now());
            shard.undo_receives(self.address.id, locked.iter().map(|one| one.receipt).collect(), visible_at).await?;
            refusal = Some(error.into());
        }
        if let Some(error) = refusal.filter(|_| received.is_empty()) {
            return Err(error);
        }
        self.meter(engine).add(Stat::Received, received.len());
        self.meter(engine).add(Stat::EmptyReceives, received.is_empty());
        Ok(received)
    }

    /// Fails if the queue has only messages that cannot be decrypted.
    pub(crate) async fn open_held(&self, engine: &Engine, mut held: Vec<Held>) -> Result<Vec<Held>, KeyError> {
        let open = |one: &mut Held| one.open(&engine.keyring);
        if let Some((locked, error)) = self.take_locked(&mut held, open, |one| &one.message.stored) {
            match self.end_of_pause(engine).await {
                Some(visible_at) => {
                    let deferred = locked.into_iter().map(|one| one.settle(Verdict::Defer { visible_at }, Vec::new()));
                    drop(Settlement::commit_all(deferred.collect()));
                }
                None if held.is_empty() => return Err(error),
                None => {}
            }
        }
        Ok(held)
    }

    /// Leaves in `all` what could be opened and may be delivered. Returns any others, with the first one's error.
    fn take_locked<T>(
        &self,
        all: &mut Vec<T>,
        open: impl Fn(&mut T) -> Result<(), KeyError>,
        stored: fn(&T) -> &Bytes,
    ) -> Option<(Vec<T>, KeyError)> {
        let group = |one: &T| Envelope::split(stored(one)).ok()?.0.group.map(GroupKey::of);
        let (mut first_error, mut blocked) = (None, Vec::new());
        let is_locked = |one: &mut T| {
            if !blocked.is_empty() && blocked.contains(&group(one)) {
                return true;
            }
            let Err(error) = open(one) else { return false };
            first_error.get_or_insert(error);
            blocked.extend(self.attributes.fifo.then(|| group(one)));
            true
        };
        let locked = all.extract_if(.., is_locked).collect();
        Some((locked, first_error?))
    }

    /// `None` if no other message is waiting, so that receivers go on being told of the key.
    async fn end_of_pause(&self, engine: &Engine) -> Option<Timestamp> {
        let depth = Box::pin(engine.shard(self.address.shard).depth(self.address.id)).await.ok()?;
        (depth.visible > 0).then(|| engine.clock.now() + LOCKED_PAUSE)
    }
}

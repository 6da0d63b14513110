//! A client's receive, with its messages in clear.

use std::time::Duration;

use shard::{Receive, Received};
use wire::Error;

use super::Queue;
use crate::engine::Engine;
use crate::metrics::Stat;

impl Queue {
    /// A message that cannot be decrypted goes back with those after it, as if they had not been received. It is an
    /// error if that leaves none.
    pub async fn read(&self, engine: &Engine, receive: Receive, wait: Duration) -> Result<Vec<Received>, Error> {
        self.key(engine)?;
        let shard = engine.shard(self.address.shard);
        let mut received = shard.receive(self.address.id, receive, wait).await?;
        let open =
            |(position, one): (_, &mut Received)| Some((position, engine.keyring.open_message(&mut one.stored).err()?));
        if let Some((position, error)) = received.iter_mut().enumerate().find_map(open) {
            shard.undo_receives(self.address.id, received.drain(position..).map(|one| one.receipt).collect()).await?;
            if received.is_empty() {
                return Err(error.into());
            }
        }
        self.meter(engine).add(Stat::Received, received.len());
        self.meter(engine).add(Stat::EmptyReceives, received.is_empty());
        Ok(received)
    }
}

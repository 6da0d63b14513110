//! A client's receive, with its messages in clear.

use std::time::Duration;

use shard::{Receive, Received};
use wire::Error;

use super::Queue;
use crate::engine::Engine;
use crate::metrics::Stat;

impl Queue {
    /// `make_room` is asked for the bytes of each message with those before it. One that it refuses, or that cannot be
    /// decrypted, goes back with those after it, as if they had not been received. It is an error if that leaves none.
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
        let mut bytes = 0;
        let open = |(position, one): (_, &mut Received)| {
            bytes += one.stored.len();
            let opened = make_room(bytes).and_then(|()| Ok(engine.keyring.open_message(&mut one.stored).map(drop)?));
            Some((position, opened.err()?))
        };
        if let Some((position, error)) = received.iter_mut().enumerate().find_map(open) {
            shard.undo_receives(self.address.id, received.drain(position..).map(|one| one.receipt).collect()).await?;
            if received.is_empty() {
                return Err(error);
            }
        }
        self.meter(engine).add(Stat::Received, received.len());
        self.meter(engine).add(Stat::EmptyReceives, received.is_empty());
        Ok(received)
    }
}

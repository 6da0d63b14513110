//! Named locks, for changes that read a shard and then write it. Each lives on the node that has the shard.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use tokio::sync::{Mutex, OwnedMutexGuard};

use super::{Driver, Unavailable};
use crate::cluster::{Request, Response, Ticket};

#[derive(Default)]
pub(super) struct Turns(parking_lot::Mutex<HashMap<String, Weak<Mutex<()>>>>);

/// No other node or task gets a turn of this name until it is dropped, or the shard moves.
pub struct Turn {
    _here: Option<OwnedMutexGuard<()>>,
    there: Option<Ticket>,
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.there.iter().for_each(Ticket::withdraw);
    }
}

impl Driver {
    pub async fn turn(&self, name: &str) -> Result<Turn, Unavailable> {
        let mut search = self.search();
        while let Some(found) = search.next().await {
            let Some(link) = found else { return Ok(self.turn_here(name).await) };
            let mut turn = Turn { _here: None, there: None };
            let ticket = turn.there.insert(link.send(Request::Turn { shard: self.id, name: name.into() }));
            if let Response::Done = ticket.response().await {
                return Ok(turn);
            }
        }
        Err(Unavailable)
    }

    pub(crate) async fn turn_here(&self, name: &str) -> Turn {
        let lock = {
            let mut locks = self.turns.0.lock();
            locks.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
                let lock = Arc::default();
                locks.retain(|_, lock| lock.strong_count() > 0);
                locks.insert(name.into(), Arc::downgrade(&lock));
                lock
            })
        };
        Turn { _here: Some(lock.lock_owned().await), there: None }
    }
}

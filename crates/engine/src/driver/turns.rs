//! Named locks, for changes that read a shard and then write it. Each lives on the node that has the shard.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use shard::{Command, Source, Step};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{Claims, Driver, Effects, Holder, Unavailable};
use crate::cluster::{Request, Response, Ticket};

#[derive(Default)]
pub(super) struct Turns(parking_lot::Mutex<HashMap<String, Weak<Mutex<()>>>>);

/// No other node or task gets a turn of this name until it is dropped. It is void if the shard or the link to it is
/// lost meanwhile, so write through [`apply`](Self::apply), or settle a claim that is older than the turn.
pub struct Turn {
    driver: Arc<Driver>,
    holder: Holder,
    /// A move of the shard waits for the token.
    _here: Option<(OwnedMutexGuard<()>, Option<TaskTrackerToken>)>,
    _there: Option<Asked>,
}

struct Asked(Ticket);

impl Drop for Asked {
    fn drop(&mut self) {
        self.0.withdraw();
    }
}

impl Turn {
    /// Makes new work happen, all or none. Fails if the turn is void.
    pub async fn apply(&self, effects: Effects) -> Result<(), Unavailable> {
        let command = Command::Transfer(vec![Step { source: Source::Outside, effects }]);
        Ok(self.driver.exchange_with(&self.holder, command, &Claims::Nothing).await.map(drop)?)
    }

    pub(crate) fn incarnation(&self) -> u64 {
        self.holder.incarnation
    }
}

impl Driver {
    pub async fn turn(self: &Arc<Self>, name: &str) -> Result<Turn, Unavailable> {
        let mut search = self.search();
        while let Some(found) = search.next().await {
            let turn = match found {
                Some(link) => self.turn_there(link.send(Request::Turn { shard: self.id, name: name.into() })).await,
                None => self.turn_here(name).await,
            };
            if let Some(turn) = turn {
                return Ok(turn);
            }
        }
        Err(Unavailable)
    }

    async fn turn_there(self: &Arc<Self>, ticket: Ticket) -> Option<Turn> {
        let mut asked = Asked(ticket);
        let Response::Reply { incarnation, .. } = asked.0.response().await else { return None };
        let holder = Holder::there(&asked.0, incarnation);
        Some(Turn { driver: self.clone(), holder, _here: None, _there: Some(asked) })
    }

    /// `None` if the shard has gone by the time that the turn comes.
    pub(crate) async fn turn_here(self: &Arc<Self>, name: &str) -> Option<Turn> {
        let lock = {
            let mut locks = self.turns.0.lock();
            locks.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
                let lock = Arc::default();
                locks.retain(|_, lock| lock.strong_count() > 0);
                locks.insert(name.into(), Arc::downgrade(&lock));
                lock
            })
        };
        let guard = lock.lock_owned().await;
        let state = self.state.lock();
        let (holder, work) = (Holder::here(state.incarnation), state.tenure.get().map(|it| it.work.token()));
        state.shard.is_some().then(|| Turn { driver: self.clone(), holder, _here: Some((guard, work)), _there: None })
    }
}

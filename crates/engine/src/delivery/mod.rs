//! Takes one event to one target, through retries, to its dead-letter queue or else the undelivered list.
//!
//! Nothing here fails or drops an event: each entry point appends [`Effects`] that the caller commits with its source.
//!
//! - A rule compiles each target into a [`Route`] once, and calls [`Route::deliver`] for each event that matches.
//! - [`Route::send`] is the same for a payload with no envelope.
//! - [`Engine::invoke_later`] queues an asynchronous invocation of a function. Commit its effects with
//!   [`Engine::apply`]. It is retried under the function's settings, and then goes to the function's dead-letter queue
//!   and on-failure destination.
//! - [`undelivered::keep_for_missing_bus`] keeps an event that was put on a bus that does not exist.
//!
//! A local queue or bus gets the event in the caller's commit. For any other target the event is stored as a job, with
//! its route as it was then, in a lane for that target. What differs between the services that deliver is chosen by
//! [`Service`](crate::targets::Service): the delays in `retry`, and a dead letter's attributes in `dead_letter`.
//!
//! [`Effects`]: crate::Effects

mod attempt;
mod bounces;
mod budget;
mod counting;
mod dead_letter;
mod history;
mod invocation;
mod job;
mod outcome;
mod retry;
mod route;
mod runner;
pub mod undelivered;
pub mod withheld;

use std::collections::HashSet;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use shard::Timestamp;

pub(crate) use self::bounces::{message_context as bounce_context, run as run_bounces};
use self::budget::Budget;
pub(crate) use self::history::History;
pub(crate) use self::invocation::route as invocation_route;
pub(crate) use self::job::LANE_KIND;
pub use self::job::{Parcel, waiting_for};
pub use self::retry::{Exhausted, RetryPolicy};
pub use self::route::{Input, Route, RouteConfig};
pub(crate) use self::runner::{run, set_aside, withhold};
#[cfg(doc)]
use crate::engine::Engine;
use crate::settings::Limits;

/// Kinds of failure that are remembered as logged (ours). Further kinds are not logged until the set is forgotten.
const LOGGED_KINDS_MAX: usize = 1024;
const LOGGED_KINDS_KEPT: Duration = Duration::from_secs(3600);

/// What all deliveries of a node share.
pub(crate) struct Deliveries {
    budget: Arc<Budget>,
    logged: Mutex<Logged>,
}

#[derive(Default)]
struct Logged {
    kinds: HashSet<u64>,
    since: Timestamp,
}

impl Deliveries {
    pub fn new(limits: &Limits) -> Self {
        let budget = Budget::new(limits.calls_per_target.get(), limits.calls.get());
        Self { budget, logged: Mutex::default() }
    }

    /// Whether a failure of this kind should be logged.
    pub fn is_first_of_kind(&self, kind: impl Hash, now: Timestamp) -> bool {
        self.logged.lock().admit(foldhash::quality::FixedState::default().hash_one(kind), now)
    }
}

impl Logged {
    fn admit(&mut self, kind: u64, now: Timestamp) -> bool {
        if self.kinds.len() >= LOGGED_KINDS_MAX {
            if now.since(self.since) < LOGGED_KINDS_KEPT {
                return false;
            }
            self.kinds.clear();
        }
        if self.kinds.is_empty() {
            self.since = now;
        }
        self.kinds.insert(kind)
    }
}

#[test]
fn each_kind_is_logged_once_and_only_so_many_an_hour() {
    let (mut logged, start) = (Logged::default(), Timestamp(1 << 40));
    assert!(logged.admit(0, start) && !logged.admit(0, start));
    assert_eq!((1..5000).filter(|kind| logged.admit(*kind, start)).count(), LOGGED_KINDS_MAX - 1);
    assert!(logged.admit(4999, start + LOGGED_KINDS_KEPT));
}

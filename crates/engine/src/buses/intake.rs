//! Bounds the memory of events that clients have put, and that wait for their commit.
//!
//! Rules can make megabytes of a small request, so a request waits here before it is routed, while it is still small.

use tokio::sync::{Semaphore, SemaphorePermit};

use super::fan_out::{COMMIT_BYTES_MAX, weight};
use crate::driver::{Effects, Unavailable};
use crate::engine::Engine;

/// For the effects of all requests on a node (ours): 16 of the largest, which is also how many are routed at once.
const ROUTED_BYTES_MAX: usize = 16 * COMMIT_BYTES_MAX;

pub struct Intake(Semaphore);

/// Room for what one request's events may become.
pub struct Routing<'a>(SemaphorePermit<'a>);

impl Default for Intake {
    fn default() -> Self {
        Self(Semaphore::new(ROUTED_BYTES_MAX))
    }
}

impl Intake {
    pub async fn enter(&self) -> Routing<'_> {
        Routing(self.0.acquire_many(COMMIT_BYTES_MAX as u32).await.expect("the semaphore is never closed"))
    }
}

impl Routing<'_> {
    /// Gives back the room that `effects` do not need, and commits them.
    pub async fn commit(mut self, engine: &Engine, effects: Effects) -> Result<(), Unavailable> {
        drop(self.0.split(COMMIT_BYTES_MAX.saturating_sub(weight(&effects))));
        engine.apply(effects).await
    }
}

//! While the disk is nearly full, nothing new is taken in, so that the room that is left serves to work off the rest.

use std::time::Duration;

use wire::error::common::SERVICE_UNAVAILABLE;

use crate::engine::Engine;

/// How long background work that would add to the store waits before it looks again.
pub(crate) const DISK_FULL_PAUSE: Duration = Duration::from_secs(1);

/// Nothing was stored.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("The server's disk is nearly full. Try again once messages have been deleted or the disk has more room.")]
pub struct DiskFull;

impl From<DiskFull> for wire::Error {
    fn from(error: DiskFull) -> Self {
        SERVICE_UNAVAILABLE.with(error.to_string())
    }
}

impl Engine {
    /// Comes before taking in a message, an event or code. Moving or settling what is stored already does not ask.
    pub fn check_room(&self) -> Result<(), DiskFull> {
        if self.store.is_nearly_full() { Err(DiskFull) } else { Ok(()) }
    }
}

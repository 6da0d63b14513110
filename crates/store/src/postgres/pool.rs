//! Connections that callers share.

use parking_lot::{Condvar, Mutex};

use super::connection::{CallError, Connection, Endpoint};
use crate::StoreError;

/// Holds a slot for each connection that is not in use: `None` until it is opened, and again after it failed.
pub struct Pool {
    slots: Mutex<Vec<Option<Connection>>>,
    freed: Condvar,
}

impl Pool {
    pub fn new(size: usize) -> Self {
        Self { slots: Mutex::new((0..size).map(|_| None).collect()), freed: Condvar::new() }
    }

    /// Waits for a connection. `call` must be safe to repeat.
    pub fn call<T>(
        &self,
        endpoint: &Endpoint,
        call: impl Fn(&mut Connection) -> Result<T, CallError>,
    ) -> Result<T, StoreError> {
        let idle = {
            let mut slots = self.slots.lock();
            self.freed.wait_while(&mut slots, |slots| slots.is_empty());
            slots.pop().flatten()
        };
        let (slot, outcome) = match endpoint.call(idle, call) {
            Ok((connection, answer)) => (Some(connection), Ok(answer)),
            Err(error) => (None, Err(error)),
        };
        self.slots.lock().push(slot);
        self.freed.notify_one();
        outcome
    }
}

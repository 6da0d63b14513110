//! The connections that all spaces share for reads.

use parking_lot::{Condvar, Mutex};
use tokio_postgres::Row;

use super::connection::{CallError, Connection, Endpoint, Parameters};
use crate::StoreError;

/// Further reads wait for one of these to end.
const CONNECTIONS_MAX: usize = 4;

/// Holds a slot for each connection that is not in use: `None` until it is opened, and again after it failed.
pub struct ReadPool {
    slots: Mutex<Vec<Option<Connection>>>,
    freed: Condvar,
}

impl ReadPool {
    pub fn new() -> Self {
        Self { slots: Mutex::new((0..CONNECTIONS_MAX).map(|_| None).collect()), freed: Condvar::new() }
    }

    pub fn query(
        &self,
        endpoint: &Endpoint,
        sql: &'static str,
        parameters: Parameters,
    ) -> Result<Vec<Row>, StoreError> {
        let slot = {
            let mut slots = self.slots.lock();
            self.freed.wait_while(&mut slots, |slots| slots.is_empty());
            slots.pop().flatten()
        };
        let (slot, outcome) = match read(slot, endpoint, sql, parameters) {
            Ok((connection, rows)) => (Some(connection), Ok(rows)),
            Err(error) => (None, Err(error)),
        };
        self.slots.lock().push(slot);
        self.freed.notify_one();
        outcome
    }
}

fn read(
    idle: Option<Connection>,
    endpoint: &Endpoint,
    sql: &'static str,
    parameters: Parameters,
) -> Result<(Connection, Vec<Row>), StoreError> {
    if let Some(mut connection) = idle {
        match connection.query(sql, parameters) {
            Ok(rows) => return Ok((connection, rows)),
            Err(error @ CallError::Silent(_)) => return Err(endpoint.unavailable(&error)),
            // The database may have restarted since the connection was last used.
            Err(CallError::Postgres(_)) => {}
        }
    }
    let mut connection = endpoint.connect()?;
    let rows = connection.query(sql, parameters).map_err(|error| endpoint.unavailable(&error))?;
    Ok((connection, rows))
}

//! Reads all spaces as they were at one instant, in one transaction on a connection of its own.

use std::sync::Arc;

use super::Database;
use super::connection::{CallError, Connection};
use crate::{Record, Snapshot, StoreError};

/// The query fixes the instant. An open transaction holds vacuum back, so a reader that has gone quiet is cut off.
const BEGIN: &str = "
    BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
    SET LOCAL idle_in_transaction_session_timeout = '5min';
    SELECT FROM queuebridge_format";

/// The records after a key, up to and including the one that reaches 1,024 records or 4 MiB.
const PAGE: &str = "
    SELECT space, key, value FROM (
        SELECT space, key, value, sum(octet_length(value)) OVER (ORDER BY space, key ROWS UNBOUNDED PRECEDING) AS bytes
        FROM queuebridge_records WHERE (space, key) > ($1, $2) ORDER BY space, key LIMIT 1024
    ) AS page WHERE bytes - octet_length(value) < 4194304 ORDER BY space, key";

struct Reader {
    connection: Connection,
    after: (i32, Vec<u8>),
    page: std::vec::IntoIter<Record>,
}

pub fn take(database: Arc<Database>) -> Result<Snapshot, StoreError> {
    let connection = database.endpoint.connect()?;
    connection.script(BEGIN).map_err(|error| database.endpoint.unavailable(&error))?;
    let mut reader = Reader { connection, after: (-1, Vec::new()), page: Vec::new().into_iter() };
    let next = move || reader.next().map_err(|error| database.endpoint.unavailable(&error)).transpose();
    Ok(Box::new(std::iter::from_fn(next)))
}

impl Reader {
    fn next(&mut self) -> Result<Option<Record>, CallError> {
        if self.page.len() == 0 {
            let rows = self.connection.query(PAGE, &[&self.after.0, &self.after.1])?;
            if let Some(last) = rows.last() {
                self.after = (last.get(0), last.get(1));
            }
            let page = rows.iter().map(|row| Record {
                space: row.get::<_, i32>(0) as u16,
                key: row.get(1),
                value: row.get::<_, Vec<u8>>(2).into(),
            });
            self.page = page.collect::<Vec<_>>().into_iter();
        }
        Ok(self.page.next())
    }
}

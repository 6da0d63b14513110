//! One owner's commits and reads on PostgreSQL.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio_postgres::Row;

use super::Database;
use super::connection::{Connection, Parameters};
use crate::{CommitError, Key, Space, StoreError, Write};

/// The database measures this many records at a time against a scan's byte limit.
const SCAN_PAGE_RECORDS: usize = 1024;

/// The fence is an `UPDATE`, so it waits for a takeover in progress and then fails, where a `SELECT` would let the
/// writes land after the new owner has loaded. The second column is the commit count before this statement.
const COMMIT: &str = "
    WITH fence AS (
        UPDATE queuebridge_spaces SET commits = commits + 1 WHERE space = $1 AND epoch = $2 AND commits = $3 RETURNING 1
    ), put AS (
        INSERT INTO queuebridge_records (space, key, value)
        SELECT $1, key, value FROM unnest($4::bytea[], $5::bytea[]) AS put (key, value) WHERE EXISTS (SELECT FROM fence)
        ON CONFLICT (space, key) DO UPDATE SET value = excluded.value
    ), deleted AS (
        DELETE FROM queuebridge_records WHERE space = $1 AND key = ANY ($6::bytea[]) AND EXISTS (SELECT FROM fence)
    )
    SELECT EXISTS (SELECT FROM fence), coalesce((SELECT commits FROM queuebridge_spaces WHERE space = $1), 0)";

const GET: &str = "
    SELECT (SELECT value FROM queuebridge_records WHERE space = $1 AND key = asked.key)
    FROM unnest($2::bytea[]) WITH ORDINALITY AS asked (key, position) ORDER BY position";

const SCAN: &str = "
    SELECT key, value FROM (
        SELECT key, value, sum(octet_length(value)) OVER (ORDER BY key ROWS UNBOUNDED PRECEDING) AS bytes
        FROM queuebridge_records WHERE space = $1 AND key >= $2 AND key < $3 ORDER BY key LIMIT $4
    ) AS page WHERE bytes - octet_length(value) < $5 ORDER BY key";

const SCAN_KEYS: &str =
    "SELECT key FROM queuebridge_records WHERE space = $1 AND key >= $2 AND key < $3 ORDER BY key LIMIT $4";

pub struct PostgresSpace {
    pub database: Arc<Database>,
    pub space: i32,
    /// `None` for a view, and once a commit's outcome is unknown, after which this owner must not write.
    pub writer: Mutex<Option<Writer>>,
}

pub struct Writer {
    pub connection: Connection,
    pub epoch: i64,
    pub commits: i64,
}

impl PostgresSpace {
    fn read(&self, sql: &'static str, parameters: Parameters) -> Result<Vec<Row>, StoreError> {
        self.database.readers.call(&self.database.endpoint, |connection| connection.query(sql, parameters))
    }
}

impl Drop for PostgresSpace {
    fn drop(&mut self) {
        if let Some(writer) = self.writer.get_mut().take() {
            *self.database.spare.lock() = Some(writer.connection);
        }
    }
}

impl Space for PostgresSpace {
    fn commit(&self, writes: Vec<Write>) -> Result<(), CommitError> {
        let (mut keys, mut values, mut deleted) = (Vec::new(), Vec::new(), Vec::new());
        for (key, value) in &writes {
            match value {
                Some(value) => {
                    keys.push(&key[..]);
                    values.push(&value[..]);
                }
                None => deleted.push(&key[..]),
            }
        }
        let endpoint = &self.database.endpoint;
        let mut slot = self.writer.lock();
        let Some(writer) = slot.as_mut() else {
            let reason = "the outcome of an earlier commit is unknown".into();
            return Err(CommitError::Unknown(StoreError::Unavailable { place: endpoint.place.clone(), reason }));
        };
        let parameters: Parameters = &[&self.space, &writer.epoch, &writer.commits, &keys, &values, &deleted];
        let (applied, found): (bool, i64) = match writer.connection.query(COMMIT, parameters) {
            Ok(rows) => (rows[0].get(0), rows[0].get(1)),
            Err(error) => {
                *slot = None;
                return Err(CommitError::Unknown(endpoint.unavailable(&error)));
            }
        };
        if applied {
            writer.commits += 1;
            self.database.acknowledge(self.space, writer.commits);
            Ok(())
        } else if found < writer.commits {
            Err(CommitError::Fatal(self.database.went_backwards()))
        } else {
            Err(CommitError::Fenced)
        }
    }

    fn get(&self, keys: &[Key]) -> Result<Vec<Option<Bytes>>, StoreError> {
        let rows = self.read(GET, &[&self.space, &keys])?;
        Ok(rows.iter().map(|row| row.get::<_, Option<Vec<u8>>>(0).map(Bytes::from)).collect())
    }

    fn scan(&self, range: Range<&[u8]>, max_records: usize, max_bytes: usize) -> Result<Vec<(Key, Bytes)>, StoreError> {
        let mut records: Vec<(Key, Bytes)> = Vec::new();
        let mut start = range.start.to_vec();
        let mut bytes_left = max_bytes.max(1);
        while records.len() < max_records && bytes_left > 0 {
            let page = SCAN_PAGE_RECORDS.min(max_records - records.len());
            let rows = self.read(SCAN, &[&self.space, &start, &range.end, &bigint(page), &bigint(bytes_left)])?;
            for row in &rows {
                let value: Vec<u8> = row.get(1);
                bytes_left = bytes_left.saturating_sub(value.len());
                records.push((row.get(0), value.into()));
            }
            match records.last() {
                Some((last, _)) if rows.len() == page => start = [last, &[0][..]].concat(),
                _ => break,
            }
        }
        Ok(records)
    }

    fn scan_keys(&self, range: Range<&[u8]>, max_records: usize) -> Result<Vec<Key>, StoreError> {
        let rows = self.read(SCAN_KEYS, &[&self.space, &range.start, &range.end, &bigint(max_records)])?;
        Ok(rows.iter().map(|row| row.get(0)).collect())
    }
}

fn bigint(limit: usize) -> i64 {
    limit.try_into().unwrap_or(i64::MAX)
}

//! The back end on PostgreSQL, which several nodes share.
//!
//! The [`Roster`] says who may take a space. Safety does not rest on it: each commit is fenced by its space's row.

mod connection;
mod hosts;
mod pool;
mod roster;
mod snapshot;
mod space;
mod tls;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

pub use self::connection::describe;
use self::connection::{CallError, Connection, Endpoint};
use self::pool::Pool;
pub use self::roster::{Census, LEASE, Member, NodeId, Roster};
use self::space::{PostgresSpace, Writer};
use crate::{Space, Store, StoreError, check_format};

/// Further reads wait for one of these to end.
const READERS_MAX: usize = 4;

/// A node that froze after the last byte of a commit's statement, and before the one that ends its transaction, holds
/// the row. No time-out of PostgreSQL's covers that moment. Its commit was never acknowledged, and is rolled back.
const END_STALLED_COMMIT: &str = "
    SELECT pg_terminate_backend(pid) FROM queuebridge_spaces AS spaces, pg_stat_activity
    WHERE space = $1 AND (owner = $2 OR NOT EXISTS (SELECT 1 FROM queuebridge_nodes WHERE id = owner))
        AND backend_xid = spaces.xmax AND wait_event = 'ClientRead' AND query_start < now() - interval '1 second'
        AND usename = current_user AND application_name = current_setting('application_name')";

const ADD_SPACE: &str = "INSERT INTO queuebridge_spaces (space) VALUES ($1) ON CONFLICT DO NOTHING";

/// The last column is the commit count before this statement.
const TAKE_SPACE: &str = "
    WITH taken AS (
        UPDATE queuebridge_spaces SET owner = $2, epoch = epoch + 1, commits = commits + 1
        WHERE space = $1 AND commits >= $3
            AND (owner = $2 OR NOT EXISTS (SELECT 1 FROM queuebridge_nodes WHERE id = owner))
        RETURNING epoch, commits
    )
    SELECT (SELECT epoch FROM taken), (SELECT commits FROM taken),
        coalesce((SELECT commits FROM queuebridge_spaces WHERE space = $1), 0)";

/// A node must never meet a record that it cannot read, so the format rises only once older nodes have gone.
const RAISE_FORMAT: &str = "
    UPDATE queuebridge_format SET version = greatest(version, $1)
    WHERE NOT EXISTS (SELECT 1 FROM queuebridge_nodes WHERE format < $1 AND expires > now())
    RETURNING version";

/// No session can turn it on for itself.
const FSYNC: &str = "SELECT current_setting('fsync')::boolean";

pub struct PostgresStore(Arc<Database>);

pub struct Database {
    endpoint: Endpoint,
    format_version: u32,
    node: NodeId,
    readers: Pool,
    /// The connection of a space that was let go. The right to edit definitions changes hands often.
    spare: Mutex<Option<Connection>>,
    /// For each space, the highest commit count that is known to be as durable as the database makes anything.
    acknowledged: Mutex<HashMap<i32, i64>>,
}

impl PostgresStore {
    pub fn open(url: &str, format_version: u32) -> Result<Self, StoreError> {
        let database = Database {
            endpoint: Endpoint::parse(url)?,
            format_version,
            node: NodeId(fastrand::i64(1..)),
            readers: Pool::new(READERS_MAX),
            spare: Mutex::default(),
            acknowledged: Mutex::default(),
        };
        let mut connection = database.endpoint.connect()?;
        database.create_schema(&mut connection)?;
        let raised = database.raise_format(&mut connection).map_err(|error| database.endpoint.unavailable(&error))?;
        database.check_raised(raised)?;
        if !connection.query(FSYNC, &[]).map_err(|error| database.endpoint.unavailable(&error))?[0].get::<_, bool>(0) {
            let place = &database.endpoint.place;
            tracing::warn!("{place} runs with fsync off: a crash of its machine can lose what was acknowledged");
        }
        *database.spare.lock() = Some(connection);
        Ok(Self(Arc::new(database)))
    }
}

impl Store for PostgresStore {
    fn acquire(&self, space: u16) -> Result<Arc<dyn Space>, StoreError> {
        let space = i32::from(space);
        let writer = Mutex::new(Some(self.0.take_space(space)?));
        Ok(Arc::new(PostgresSpace { database: self.0.clone(), space, writer }))
    }

    fn roster(&self) -> Option<Roster> {
        Some(Roster::new(self.0.clone()))
    }

    fn snapshot(&self) -> Result<crate::Snapshot, StoreError> {
        snapshot::take(self.0.clone())
    }
}

impl Database {
    /// The script is one transaction, so of nodes that start together one makes all of it, and the others find it made.
    fn create_schema(&self, connection: &mut Connection) -> Result<(), StoreError> {
        let exists = |connection: &mut Connection| {
            let rows = connection.query("SELECT to_regclass('queuebridge_format') IS NOT NULL", &[]);
            rows.map(|rows| rows[0].get::<_, bool>(0)).map_err(|error| self.endpoint.unavailable(&error))
        };
        if !exists(connection)?
            && let Err(error) = connection.script(include_str!("schema.sql"))
            && !exists(connection)?
        {
            return Err(self.endpoint.unavailable(&error));
        }
        Ok(())
    }

    /// Returns the store's format, or `None` if older nodes keep it down.
    fn raise_format(&self, connection: &mut Connection) -> Result<Option<i64>, CallError> {
        Ok(connection.query(RAISE_FORMAT, &[&i64::from(self.format_version)])?.pop().map(|row| row.get(0)))
    }

    fn check_raised(&self, format: Option<i64>) -> Result<(), StoreError> {
        let Some(format) = format else {
            let reason = "nodes that write an older format are running on it. Stop them all, then start this version";
            return Err(StoreError::Unusable { place: self.endpoint.place.clone(), reason: reason.into() });
        };
        let found = u32::try_from(format);
        let found = found.map_err(|_| self.damaged("the table queuebridge_format holds no version number"))?;
        check_format(&self.endpoint.place, found, self.format_version)
    }

    fn take_space(&self, space: i32) -> Result<Writer, StoreError> {
        let acknowledged = self.acknowledged.lock().get(&space).copied().unwrap_or(0);
        let spare = self.spare.lock().take();
        let (connection, rows) = self.endpoint.call(spare, |connection| {
            connection.query(END_STALLED_COMMIT, &[&space, &self.node.0])?;
            connection.query(ADD_SPACE, &[&space])?;
            connection.query(TAKE_SPACE, &[&space, &self.node.0, &acknowledged])
        })?;
        let Some((epoch, commits)) = rows[0].get::<_, Option<i64>>(0).zip(rows[0].get(1)) else {
            *self.spare.lock() = Some(connection);
            let is_behind = rows[0].get::<_, i64>(2) < acknowledged;
            let in_use = StoreError::InUse { place: self.endpoint.place.clone() };
            return Err(if is_behind { self.went_backwards() } else { in_use });
        };
        self.acknowledge(space, commits);
        Ok(Writer { connection, epoch, commits })
    }

    fn acknowledge(&self, space: i32, commits: i64) {
        let mut acknowledged = self.acknowledged.lock();
        let highest = acknowledged.entry(space).or_default();
        *highest = commits.max(*highest);
    }

    fn went_backwards(&self) -> StoreError {
        self.damaged(
            "it went backwards and lacks commits that it acknowledged, as after a restore or a failover to a lagging \
             standby. Restart the server to go on with what is left",
        )
    }

    fn damaged(&self, reason: &str) -> StoreError {
        StoreError::Damaged { place: self.endpoint.place.clone(), reason: reason.into() }
    }
}

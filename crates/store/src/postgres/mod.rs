//! The back end on PostgreSQL, for one server at a time.
//!
//! A session lock turns a second server away. Safety does not rest on it: each commit is fenced by its space's row.

mod connection;
mod pool;
mod space;
mod tls;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

pub use self::connection::describe;
use self::connection::{CallError, Connection, Endpoint};
use self::pool::ReadPool;
use self::space::{PostgresSpace, Writer};
use crate::{Space, Store, StoreError, check_format};

/// The key is "queuebrg" in ASCII. The wait lets the database notice that a killed server's connection has closed.
const LOCK: &str = "SET LOCAL lock_timeout = '2s'; SELECT pg_advisory_lock(x'7175657565627267'::bigint)";

const ADD_SPACE: &str = "INSERT INTO queuebridge_spaces (space) VALUES ($1) ON CONFLICT DO NOTHING";

const TAKE_SPACE: &str = "
    UPDATE queuebridge_spaces SET epoch = epoch + 1, commits = commits + 1 WHERE space = $1 AND commits >= $2
    RETURNING epoch, commits";

pub struct PostgresStore(Arc<Database>);

pub struct Database {
    endpoint: Endpoint,
    format_version: u32,
    /// The session that holds the lock, unless it has failed.
    session: Mutex<Option<Connection>>,
    readers: ReadPool,
    /// The highest commit count that the database confirmed for each space.
    acknowledged: Mutex<HashMap<i32, i64>>,
}

impl PostgresStore {
    pub fn open(url: &str, format_version: u32) -> Result<Self, StoreError> {
        let database = Database {
            endpoint: Endpoint::parse(url)?,
            format_version,
            session: Mutex::default(),
            readers: ReadPool::new(),
            acknowledged: Mutex::default(),
        };
        *database.session.lock() = Some(database.claim()?);
        Ok(Self(Arc::new(database)))
    }
}

impl Store for PostgresStore {
    fn acquire(&self, space: u16) -> Result<Arc<dyn Space>, StoreError> {
        let space = i32::from(space);
        let connection = self.0.endpoint.connect()?;
        let (epoch, commits) = self.0.take_space(space)?;
        let writer = Mutex::new(Some(Writer { connection, commits }));
        Ok(Arc::new(PostgresSpace { database: self.0.clone(), space, epoch, writer }))
    }
}

impl Database {
    /// Opens a session that holds the lock. The schema is made under it, so servers that start together cannot collide.
    fn claim(&self) -> Result<Connection, StoreError> {
        let unavailable = |error: CallError| self.endpoint.unavailable(&error);
        let mut session = self.endpoint.connect()?;
        match session.script(LOCK) {
            Err(error) if error.is_lock_timeout() => {
                return Err(StoreError::InUse { place: self.endpoint.place.clone() });
            }
            outcome => outcome.map_err(unavailable)?,
        }
        let is_new = session.query("SELECT to_regclass('queuebridge_format') IS NULL", &[]).map_err(unavailable)?;
        if is_new[0].get(0) {
            session.script(include_str!("schema.sql")).map_err(unavailable)?;
        }
        let raise = "UPDATE queuebridge_format SET version = greatest(version, $1) RETURNING version";
        let rows = session.query(raise, &[&i64::from(self.format_version)]).map_err(unavailable)?;
        let found = rows.first().and_then(|row| u32::try_from(row.get::<_, i64>(0)).ok());
        let found = found.ok_or_else(|| self.damaged("the table queuebridge_format holds no version number"))?;
        check_format(&self.endpoint.place, found, self.format_version)?;
        Ok(session)
    }

    /// Returns the new epoch and commit count. It runs on the locking session, so only the lock's holder can fence.
    fn take_space(&self, space: i32) -> Result<(i64, i64), StoreError> {
        let mut slot = self.session.lock();
        let mut session = match slot.take().filter(|session| session.script("SELECT").is_ok()) {
            Some(session) => session,
            None => self.claim()?,
        };
        let acknowledged = self.acknowledged.lock().get(&space).copied().unwrap_or(0);
        let rows = session
            .query(ADD_SPACE, &[&space])
            .and_then(|_| session.query(TAKE_SPACE, &[&space, &acknowledged]))
            .map_err(|error| self.endpoint.unavailable(&error))?;
        *slot = Some(session);
        let row = rows.first().ok_or_else(|| self.went_backwards())?;
        self.acknowledge(space, row.get(1));
        Ok((row.get(0), row.get(1)))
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

//! Which nodes are alive, and which owns each space. Only the database's clock decides when a lease has run out.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_postgres::Row;

use super::Database;
use super::connection::{CallError, Connection};
use super::pool::Pool;
use super::space::PostgresSpace;
use crate::{Space, StoreError};

/// How long after its last renewal a node may be struck off (ours).
pub const LEASE: Duration = Duration::from_secs(6);
/// Short enough for a second try within one lease.
const CALL_TIMEOUT: Duration = Duration::from_secs(3);
/// One for renewals, so that none waits for other calls.
const CONNECTIONS_MAX: usize = 2;

/// Returns no row to a node that has been struck off. A commit can be visible before a synchronous standby has it, but
/// one that a write has seen is there by the time that write returns. So only here are other nodes' counts believed.
const RENEW: &str = "
    WITH renewed AS (
        UPDATE queuebridge_nodes SET card = $2, expires = now() + $3::float8 * interval '1 second' WHERE id = $1
        RETURNING 1
    )
    SELECT space, commits FROM renewed LEFT JOIN queuebridge_spaces ON true";

/// Takes the lowest free number. Returns nothing if another node took it at the same moment.
const ENROL: &str = "
    INSERT INTO queuebridge_nodes (number, id, card, expires, seat, format)
    SELECT min(taken.number + 1), $1, $2, now() + $3::float8 * interval '1 second', $4, $5
    FROM (SELECT 0 AS number UNION ALL SELECT number FROM queuebridge_nodes) AS taken
    WHERE taken.number + 1 NOT IN (SELECT number FROM queuebridge_nodes)
    ON CONFLICT DO NOTHING RETURNING number";

const STRIKE_EXPIRED: &str = "DELETE FROM queuebridge_nodes WHERE expires < now()";
const STRIKE_SEAT: &str = "DELETE FROM queuebridge_nodes WHERE seat = $1";
const LEAVE: &str = "DELETE FROM queuebridge_nodes WHERE id = $1";
const TELL_TIME: &str = "UPDATE queuebridge_format SET server_time = greatest(server_time, $1) RETURNING server_time";
const EPOCH: &str = "SELECT max(epoch) FROM queuebridge_spaces WHERE space = $1";
/// The epoch voids one that timed out, and arrives after this node has taken the space again.
const HAND_OVER: &str = "UPDATE queuebridge_spaces SET owner = $3 WHERE space = $1 AND owner = $2 AND epoch = $4";
const MEMBERS: &str = "SELECT id, number, seat, card FROM queuebridge_nodes ORDER BY number";
const SPACES: &str = "SELECT space, owner, commits FROM queuebridge_spaces";

/// Names one run of one process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub i64);

#[derive(Clone, Debug)]
pub struct Member {
    pub id: NodeId,
    /// From 1. No other living node has it.
    pub number: u32,
    /// Where it runs. Two living nodes cannot have the same.
    pub seat: String,
    /// What it tells the others of itself.
    pub card: String,
}

#[derive(Clone, Debug)]
pub struct Census {
    pub members: Vec<Member>,
    /// The spaces that a member owns.
    pub owners: BTreeMap<u16, NodeId>,
}

/// One node's dealings with the list of nodes.
pub struct Roster {
    database: Arc<Database>,
    connections: Pool,
}

impl Roster {
    pub(super) fn new(database: Arc<Database>) -> Self {
        Self { database, connections: Pool::new(CONNECTIONS_MAX) }
    }

    pub fn own_id(&self) -> NodeId {
        self.database.node
    }

    fn call<T>(&self, call: impl Fn(&mut Connection) -> Result<T, CallError>) -> Result<T, StoreError> {
        self.connections.call(&self.database.endpoint, |connection| call(connection.with_timeout(CALL_TIMEOUT)))
    }

    /// Strikes off this seat's last holder, so that a node that crashed and is back need not wait for its own lease.
    pub fn vacate(&self, seat: &str) -> Result<(), StoreError> {
        self.call(|connection| connection.query(STRIKE_SEAT, &[&seat]).map(drop))
    }

    /// Puts this node on the list.
    pub fn enrol(&self, seat: &str, card: &str) -> Result<(), StoreError> {
        let (id, format) = (self.own_id().0, i64::from(self.database.format_version));
        let enrol =
            |connection: &mut Connection| connection.query(ENROL, &[&id, &card, &LEASE.as_secs_f64(), &seat, &format]);
        while self.call(enrol)?.is_empty() && !self.renew(card)? {}
        // It may have risen while this node was not on the list.
        self.database.check_raised(self.call(|connection| self.database.raise_format(connection))?)
    }

    /// Fails if the database takes no further connection from this node.
    pub fn try_connect(&self) -> Result<(), StoreError> {
        self.database.endpoint.connect().map(drop)
    }

    /// Extends the lease. Returns false if this node has been struck off.
    pub fn renew(&self, card: &str) -> Result<bool, StoreError> {
        let rows = self.call(|connection| connection.query(RENEW, &[&self.own_id().0, &card, &LEASE.as_secs_f64()]))?;
        for (space, commits) in rows.iter().filter_map(|row| row.get::<_, Option<i32>>(0).zip(row.get(1))) {
            self.database.acknowledge(space, commits);
        }
        Ok(!rows.is_empty())
    }

    /// Frees the spaces of nodes whose lease has run out.
    pub fn strike_expired(&self) -> Result<(), StoreError> {
        self.call(|connection| connection.query(STRIKE_EXPIRED, &[]).map(drop))
    }

    /// Frees this node's spaces.
    pub fn leave(&self) -> Result<(), StoreError> {
        self.call(|connection| connection.query(LEAVE, &[&self.own_id().0]).map(drop))
    }

    /// Records a time in milliseconds, and returns the latest that any node has recorded.
    pub fn tell_time(&self, time: i64) -> Result<i64, StoreError> {
        Ok(self.call(|connection| connection.query(TELL_TIME, &[&time]))?.first().map_or(time, |row| row.get(0)))
    }

    /// Gives a space that this node owns to another, or to whoever comes first.
    pub fn hand_over(&self, space: u16, heir: Option<NodeId>) -> Result<(), StoreError> {
        let (space, heir) = (i32::from(space), heir.map(|heir| heir.0));
        self.call(|connection| {
            let epoch: Option<i64> = connection.query(EPOCH, &[&space])?[0].get(0);
            connection.query(HAND_OVER, &[&space, &self.own_id().0, &heir, &epoch]).map(drop)
        })
    }

    /// Fails as damage if the database lacks a commit that this node has made, or has seen at a renewal.
    pub fn census(&self) -> Result<Census, StoreError> {
        let acknowledged = self.database.acknowledged.lock().clone();
        let (spaces, members) =
            self.call(|connection| Ok((connection.query(SPACES, &[])?, connection.query(MEMBERS, &[])?)))?;
        let commits: HashMap<i32, i64> = spaces.iter().map(|row| (row.get(0), row.get(2))).collect();
        if acknowledged.iter().any(|(space, seen)| commits.get(space).is_none_or(|found| found < seen)) {
            return Err(self.database.went_backwards());
        }
        let members: Vec<_> = members.iter().map(member).collect();
        let owners = spaces.iter().filter_map(|row| {
            let owner = NodeId(row.get::<_, Option<i64>>(1)?);
            members.iter().any(|member| member.id == owner).then_some((row.get::<_, i32>(0).try_into().ok()?, owner))
        });
        Ok(Census { owners: owners.collect(), members })
    }

    /// The error for a caller that finds less in a view than it has read there before.
    pub fn went_backwards(&self) -> StoreError {
        self.database.went_backwards()
    }

    /// Reads a space that another node may own. It takes no commit.
    pub fn view(&self, space: u16) -> Arc<dyn Space> {
        Arc::new(PostgresSpace { database: self.database.clone(), space: space.into(), writer: Mutex::default() })
    }
}

fn member(row: &Row) -> Member {
    Member { id: NodeId(row.get(0)), number: row.get::<_, i64>(1) as u32, seat: row.get(2), card: row.get(3) }
}

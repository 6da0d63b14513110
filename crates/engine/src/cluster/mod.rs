//! Several nodes on one PostgreSQL database. The database decides who is alive and who owns what; nodes talk to each
//! other only to pass on commands and questions.
//!
//! A node serves only under a [`lease`], which it renews at each [`heartbeat`] after catching up with the catalog. Every
//! node derives the same plan from the [`census`], and [`steering`] loads or hands over each shard to meet it.

mod census;
mod frames;
mod heartbeat;
mod host;
mod joining;
mod lease;
mod link;
mod questions;
mod steering;
mod tls;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use shard::{ShardId, Timestamp};
use store::{NodeId, Roster, StoreError};
use tokio::sync::{Notify, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use self::census::space_of;
pub use self::census::{Card, Census, Node, Stage};
pub use self::frames::PEER_MARK;
pub(crate) use self::frames::{Request, Response};
use self::heartbeat::Beat;
use self::lease::Lease;
use self::link::Dialer;
pub(crate) use self::link::{Link, Ticket};
pub use self::questions::Answers;
pub(crate) use self::questions::Question;
pub(crate) use self::steering::steer;
use self::tls::Tls;

/// How soon a node that has not confirmed a change is told again.
const SPREAD_PAUSE: Duration = Duration::from_millis(100);

pub struct Cluster {
    pub(crate) roster: Roster,
    /// The store, for messages.
    place: String,
    seat: String,
    card: Mutex<Card>,
    tls: Tls,
    lease: Lease,
    /// The last heartbeat that was answered.
    beats: watch::Sender<Beat>,
    /// The census of the last heartbeat that extended the lease.
    census: watch::Sender<Arc<Census>>,
    is_answered: AtomicBool,
    /// A shard or the catalog could not be read, and no connection has been opened since.
    is_doubted: AtomicBool,
    /// Set once every shard has been served since this node started.
    has_settled: watch::Sender<bool>,
    poke: Notify,
    heartbeats: Mutex<Option<JoinHandle<()>>>,
    left: CancellationToken,
    /// Other nodes' links to this one.
    visits: TaskTracker,
    dialers: Mutex<HashMap<NodeId, Arc<Dialer>>>,
    traffic: Arc<Traffic>,
}

/// What a node's links share.
#[derive(Default)]
struct Traffic {
    /// Goes with each request, whose receiver first catches up with it.
    catalog_version: AtomicU64,
    /// Counts requests that can start work on another node. The test clock waits until it stands still.
    work_sent: AtomicU64,
}

impl Cluster {
    pub fn own_id(&self) -> NodeId {
        self.roster.own_id()
    }

    /// From 1. No other living node has it.
    pub(crate) fn own_number(&self) -> u32 {
        self.census.borrow().node(self.own_id()).map_or(0, |own| own.number)
    }

    /// The nodes and their shards, as of a moment ago.
    pub fn census(&self) -> Arc<Census> {
        self.census.borrow().clone()
    }

    /// Waits until any node that takes a census from now on sees that this one answers.
    pub(crate) async fn await_known(&self) {
        let is_known = |census: &Arc<Census>| census.serving().any(|node| node.id == self.own_id());
        _ = self.census.subscribe().wait_for(is_known).await;
    }

    /// Whether this node holds its lease, and so knows every change that has been acknowledged.
    pub(crate) fn is_current(&self) -> bool {
        self.lease.is_valid()
    }

    /// Whether the database answers too.
    pub(crate) fn is_in_touch(&self) -> bool {
        self.is_answered.load(Ordering::SeqCst) && self.is_current()
    }

    /// Has the next heartbeat find out whether this node can still open connections.
    fn doubt(&self) {
        self.is_doubted.store(true, Ordering::SeqCst);
    }

    pub(crate) fn has_settled(&self) -> bool {
        *self.has_settled.borrow()
    }

    /// Changes each time that the lease has run out.
    pub(crate) fn term(&self) -> u64 {
        self.lease.term()
    }

    pub(crate) fn note_catalog_version(&self, version: u64) {
        self.traffic.catalog_version.store(version, Ordering::SeqCst);
    }

    pub(crate) fn work_sent(&self) -> u64 {
        self.traffic.work_sent.load(Ordering::SeqCst)
    }

    /// Brings the next heartbeat forward.
    pub(crate) fn look_again(&self) {
        self.poke.notify_one();
    }

    pub(crate) fn enter(&self, stage: Stage) {
        self.card.lock().stage = stage;
        self.look_again();
    }

    async fn call_roster<T: Send + 'static>(
        self: &Arc<Self>,
        call: impl FnOnce(&Self) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let cluster = self.clone();
        tokio::task::spawn_blocking(move || call(&cluster)).await.expect("the roster does not panic")
    }

    pub(crate) async fn census_now(self: &Arc<Self>) -> Result<Census, StoreError> {
        self.call_roster(|cluster| cluster.roster.census().map(Census::from)).await
    }

    pub(crate) async fn hand_over_space(self: &Arc<Self>, space: u16, heir: Option<NodeId>) -> Result<(), StoreError> {
        self.call_roster(move |cluster| cluster.roster.hand_over(space, heir)).await
    }

    /// For nodes that start later. If this fails, the next heartbeat does it.
    pub(crate) async fn record_time(self: &Arc<Self>, time: Timestamp) {
        _ = self.call_roster(move |cluster| cluster.roster.tell_time(time.0)).await;
    }

    /// `None` if the shard is this node's, nobody's, or that of a node that cannot be reached.
    pub(crate) async fn link_to_owner(&self, shard: ShardId) -> Option<Arc<Link>> {
        let census = self.census();
        self.link_to(census.owner(shard).filter(|owner| owner.id != self.own_id())?).await
    }

    async fn link_to(&self, node: &Node) -> Option<Arc<Link>> {
        let dialer = self.dialers.lock().entry(node.id).or_default().clone();
        dialer.link(node, &self.tls, &self.traffic).await
    }

    /// Waits until no node can serve without this node's version of the catalog: it has confirmed it, has left, or its
    /// lease has run out. A node that is still starting, or renews its lease, catches up by itself.
    pub(crate) async fn spread_catalog(self: &Arc<Self>) {
        let spread = async {
            let mut told = vec![self.own_id()];
            loop {
                if let Ok(census) = self.census_now().await {
                    let untold: Vec<_> = census.serving().filter(|node| !told.contains(&node.id)).collect();
                    let confirmations = untold.iter().map(|node| self.tell(node, Request::CatchUp));
                    let confirmed = futures_util::future::join_all(confirmations).await;
                    told.extend(untold.iter().zip(&confirmed).filter(|(_, done)| **done).map(|(node, _)| node.id));
                    if confirmed.iter().all(|done| *done) {
                        return;
                    }
                }
                tokio::time::sleep(SPREAD_PAUSE).await;
            }
        };
        _ = tokio::time::timeout(store::LEASE, spread).await;
    }

    async fn tell(&self, node: &Node, request: Request<&'static shard::Command>) -> bool {
        let Some(link) = self.link_to(node).await else { return false };
        matches!(link.send(request).response().await, Response::Done)
    }

    /// Has every node, this one too, take a new census at once.
    async fn stir(self: Arc<Self>) {
        self.look_again();
        let census = self.census();
        let others = census.serving_beside(self.own_id());
        futures_util::future::join_all(others.map(|node| self.tell(node, Request::LookAgain))).await;
    }
}

//! How a node enters the cluster and leaves it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use shard::{ShardId, Timestamp};
use store::{LEASE, Roster, StoreError};
use tokio::sync::watch;

use super::heartbeat::Beat;
use super::lease::Lease;
use super::tls::Tls;
use super::{Card, Census, Cluster, Node, Stage};
use crate::clock::Clock;
use crate::driver::RECONNECT_PAUSE;
use crate::engine::{Halt, StartError};
use crate::settings::Settings;

/// Bounded by the bits that a node's number has in the ids of archived events.
const NODES_MAX: u32 = 255;
/// How long a node that is leaving waits for the others to act on that (ours).
const FAREWELL_MAX: Duration = Duration::from_secs(2);

impl Cluster {
    /// Enrols this node and starts its heartbeat. Blocks.
    pub(crate) fn join(
        roster: Roster,
        settings: &Settings,
        clock: &Clock,
        halt: &Halt,
    ) -> Result<Arc<Self>, StartError> {
        let (tls, host) = (Tls::generate(), hostname::get().unwrap_or_default().to_string_lossy().into_owned());
        let card = Card {
            address: settings.node.address.clone(),
            public_key: tls.public_key.clone(),
            stage: Stage::Starting,
            takes_shards: settings.node.takes_shards,
            version: env!("CARGO_PKG_VERSION").into(),
            host,
        };
        let cluster = Arc::new(Self {
            seat: seat(&settings.endpoint_url, &card),
            place: settings.store.to_string(),
            card: card.into(),
            lease: Lease::new(),
            beats: watch::Sender::new(Beat { sent_at: Instant::now(), census: Arc::default() }),
            census: watch::Sender::default(),
            is_answered: true.into(),
            is_doubted: false.into(),
            has_settled: watch::Sender::default(),
            poke: Default::default(),
            heartbeats: Default::default(),
            left: Default::default(),
            visits: Default::default(),
            dialers: Default::default(),
            traffic: Arc::default(),
            roster,
            tls,
        });
        // This process has the port, so the seat's last holder has ended.
        cluster.roster.vacate(&cluster.seat)?;
        cluster.wait_for_welcome()?;
        // An idle shard's time is old, so only this tells how long the whole cluster was away.
        if let time @ 1.. = cluster.roster.tell_time(0)? {
            clock.resume_from(Timestamp(time));
        }
        cluster.roster.enrol(&cluster.seat, &cluster.card_text())?;
        // Once more, for a node that enrolled at the same moment.
        let census = Census::from(cluster.roster.census()?);
        if let Err(refusal) = cluster.check_welcome(&census) {
            cluster.roster.leave()?;
            return Err(refusal.into());
        }
        cluster.census.send_replace(census.into());
        *cluster.heartbeats.lock() = Some(tokio::spawn(cluster.clone().beat(clock.clone(), halt.clone())));
        Ok(cluster)
    }

    /// A node that stands in the way may have crashed, so it is given the time of a lease to be struck off.
    fn wait_for_welcome(&self) -> Result<(), StoreError> {
        let deadline = Instant::now() + LEASE + RECONNECT_PAUSE;
        loop {
            self.roster.strike_expired()?;
            match self.check_welcome(&self.roster.census()?.into()) {
                Err(_) if Instant::now() < deadline => std::thread::sleep(RECONNECT_PAUSE),
                outcome => return outcome,
            }
        }
    }

    /// Fails if this node and another could not work together.
    pub(super) fn check_welcome(&self, census: &Census) -> Result<(), StoreError> {
        let own = self.card.lock().clone();
        let others = || census.nodes.iter().filter(|node| node.id != self.own_id());
        let is_full = others().count() >= NODES_MAX as usize;
        let reason = others().find_map(|other| obstacle(&own, &self.seat, other));
        match reason.or_else(|| is_full.then(|| format!("a cluster has at most {NODES_MAX} nodes"))) {
            Some(reason) => Err(StoreError::Unusable { place: self.place.clone(), reason }),
            None => Ok(()),
        }
    }

    /// Starts to serve, and waits a while until the shards do too.
    pub(crate) async fn open(&self) {
        self.enter(Stage::Serving);
        let (mut settled, mut censuses) = (self.has_settled.subscribe(), self.census.subscribe());
        let takes_shards = self.card.lock().takes_shards;
        let ready = async {
            // Without shards of its own, it might wait for a node that is waiting to hear from it.
            if takes_shards { _ = settled.wait_for(|settled| *settled).await } else { _ = censuses.changed().await }
        };
        _ = tokio::time::timeout(LEASE, ready).await;
    }

    /// Waits a while for the other nodes to take this one's shards, if any takes shards.
    pub(crate) async fn hand_over_all(&self, shards: usize) {
        let is_relieved = |census: &Arc<Census>| {
            let is_own = |shard| census.owner(ShardId(shard)).is_some_and(|owner| owner.id == self.own_id());
            !self.is_in_touch() || census.plan(shards).is_empty() || !(0..shards as u16).any(is_own)
        };
        if self.is_in_touch() {
            _ = tokio::time::timeout(FAREWELL_MAX, self.census.subscribe().wait_for(is_relieved)).await;
        }
    }

    /// Frees all that this node owns. If the database is away, its lease runs out instead.
    pub(crate) async fn leave(self: &Arc<Self>) {
        self.left.cancel();
        self.look_again();
        let heartbeats = self.heartbeats.lock().take();
        if let Some(heartbeats) = heartbeats {
            // One that is under way would enrol the node again.
            _ = heartbeats.await;
        }
        if self.call_roster(|cluster| cluster.roster.leave()).await.is_ok() {
            // Were this node to hang up first, the others could not tell whether their last commands were taken.
            self.visits.close();
            _ = tokio::time::timeout(FAREWELL_MAX, async { tokio::join!(self.clone().stir(), self.visits.wait()) })
                .await;
        }
    }
}

/// Machines may share a host name and listen on every address, and then differ only in what they advertise.
fn seat(url: &str, card: &Card) -> String {
    let advertised = card.address.as_ref().filter(|address| !url.ends_with(*address));
    format!("{url} on {}{}", card.host, advertised.map(|address| format!(" as {address}")).unwrap_or_default())
}

fn obstacle(own: &Card, seat: &str, other: &Node) -> Option<String> {
    let is_loopback = |address: &String| address.parse::<SocketAddr>().is_ok_and(|address| address.ip().is_loopback());
    let problem = match (&own.address, &other.card.address) {
        _ if other.seat == seat => return Some(format!("another server has taken this one's place as {seat}")),
        (None, _) => "this one listens on every address, so the other would not know where to reach it",
        (_, None) => "that one listens on every address, so this one would not know where to reach it",
        (Some(ours), Some(theirs)) if ours == theirs => "both give the same address",
        (Some(ours), Some(theirs)) if own.host != other.card.host && (is_loopback(ours) || is_loopback(theirs)) => {
            "one of them gives a loopback address, which no other machine can reach"
        }
        _ => return None,
    };
    Some(format!(
        "it is in use by another server, {}, and they cannot form a cluster: {problem}. Give each node an address of \
         its own with --listen or --advertise",
        other.seat
    ))
}

#[test]
fn nodes_that_could_not_reach_each_other_do_not_join() {
    let card = |host: &str, address: &str| Card {
        host: host.into(),
        address: Some(address.to_owned()).filter(|address| !address.is_empty()),
        ..Card::default()
    };
    let may_join = |own: Card, card: Card| {
        obstacle(&own, "own", &Node { id: store::NodeId(1), number: 1, seat: "other".into(), card }).is_none()
    };
    assert!(may_join(card("a", "127.0.0.1:1"), card("a", "127.0.0.1:2")));
    assert!(may_join(card("a", "192.0.2.1:1"), card("b", "b.example:1")));
    assert!(!may_join(card("a", "127.0.0.1:1"), card("b", "192.0.2.2:1")));
    assert!(!may_join(card("a", "192.0.2.1:1"), card("b", "[::1]:1")));
    assert!(!may_join(card("a", "queues.example:1"), card("b", "queues.example:1")));
    assert!(!may_join(card("a", ""), card("b", "192.0.2.2:1")));
    assert!(!may_join(card("a", "192.0.2.1:1"), card("b", "")));
}

#[test]
fn machines_of_one_name_do_not_take_each_others_seat() {
    let seat_of = |address: &str| seat("http://0.0.0.0:1", &Card { address: Some(address.into()), ..Card::default() });
    assert_ne!(seat_of("192.0.2.1:1"), seat_of("192.0.2.2:1"));
}

//! Renews this node's lease, and learns of the others.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use shard::ShardId;
use store::StoreError;

use super::{Census, Cluster, Node, Stage};
use crate::clock::Clock;
use crate::driver::RECONNECT_PAUSE;
use crate::engine::{Engine, Halt};

const INTERVAL: Duration = Duration::from_secs(1);
/// The least time between two heartbeats, however often one is asked for.
const SPACING: Duration = Duration::from_millis(50);
/// After an outage every lease has run out. A node gives the others this long to renew theirs before it strikes them off.
const OUTAGE_GRACE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Beat {
    pub sent_at: Instant,
    pub census: Arc<Census>,
}

impl Cluster {
    /// Runs until the node leaves. It waits for nothing but the database, so a slow start costs no lease.
    pub(super) async fn beat(self: Arc<Self>, clock: Clock, halt: Halt) {
        let mut strikes_from = Instant::now();
        while !self.left.is_cancelled() {
            let (sent_at, now) = (Instant::now(), clock.now());
            if sent_at > self.beats.borrow().sent_at + store::LEASE {
                strikes_from = sent_at + OUTAGE_GRACE;
            }
            let outcome = self.call_roster(move |cluster| cluster.renew(sent_at >= strikes_from, now.0)).await;
            let was_answered = self.is_answered.swap(outcome.is_ok(), Ordering::SeqCst);
            let pause = match outcome {
                Ok(census) => {
                    if !was_answered {
                        tracing::info!("the database is back");
                    }
                    self.beats.send_replace(Beat { sent_at, census: census.into() });
                    INTERVAL
                }
                Err(error @ StoreError::Unavailable { .. }) => {
                    if was_answered {
                        tracing::error!("{error}; requests are refused until it is back");
                    }
                    RECONNECT_PAUSE
                }
                Err(error) => return halt.fail(error),
            };
            tokio::time::sleep_until((sent_at + SPACING).into()).await;
            _ = tokio::time::timeout_at((sent_at + pause).into(), self.poke.notified()).await;
        }
    }

    fn renew(&self, strikes: bool, time: i64) -> Result<Census, StoreError> {
        self.check_fitness()?;
        let card = self.card_text();
        if !self.roster.renew(&card)? {
            self.check_welcome(&self.roster.census()?.into())?;
            tracing::warn!("this node was out of touch for too long, and joins the cluster again");
            self.roster.enrol(&self.seat, &card)?;
        }
        if strikes {
            self.roster.strike_expired()?;
        }
        self.roster.tell_time(time)?;
        self.roster.census().map(Census::from)
    }

    /// A node that has its heartbeat's connection and can open no other would keep its shards unserved. So while
    /// another could take them, it lets its lease run out.
    fn check_fitness(&self) -> Result<(), StoreError> {
        if !self.is_doubted.load(Ordering::SeqCst)
            || !Census::from(self.roster.census()?).serving_beside(self.own_id()).any(Node::is_taker)
        {
            return Ok(());
        }
        if let Err(error) = self.roster.try_connect() {
            // The others may be doing the same, and then one of them must find itself the last.
            return self.roster.strike_expired().and(Err(error));
        }
        self.is_doubted.store(false, Ordering::SeqCst);
        Ok(())
    }

    pub(super) fn card_text(&self) -> String {
        serde_json::to_string(&*self.card.lock()).expect("a card has string keys")
    }

    /// Extends the lease after each heartbeat, once the catalog is as new as that. Runs until the node leaves.
    pub(crate) async fn follow(self: Arc<Self>, engine: Arc<Engine>) {
        let mut beats = self.beats.subscribe();
        let forget = || engine.shards().iter().for_each(|shard| shard.abandon());
        let follow = async {
            loop {
                let mut renewal = std::pin::pin!(async {
                    _ = beats.changed().await;
                    let Beat { sent_at, census } = beats.borrow_and_update().clone();
                    // Until the others know that this node answers, they tell it of no change.
                    let is_known = census.node(self.own_id()).is_some_and(|own| own.card.stage != Stage::Starting);
                    if is_known && engine.follow_catalog().await.inspect_err(|_| self.doubt()).is_ok() {
                        self.lease.extend(sent_at, forget);
                        self.adopt(&engine, census);
                    }
                });
                if tokio::time::timeout_at(self.lease.end().into(), &mut renewal).await.is_err() {
                    forget();
                    renewal.await;
                }
            }
        };
        self.left.run_until_cancelled(follow).await;
    }

    fn adopt(self: &Arc<Self>, engine: &Engine, census: Arc<Census>) {
        let before = self.census.send_replace(census.clone());
        self.dialers.lock().retain(|id, _| census.node(*id).is_some());
        let stage = |census: &Census| census.node(self.own_id()).map(|own| own.card.stage);
        if stage(&before) != stage(&census) {
            tokio::spawn(self.clone().stir());
        }
        for node in before.nodes.iter().filter(|node| census.node(node.id).is_none()) {
            tracing::info!("node {} ({}) has left the cluster", node.number, node.seat);
        }
        let is_served =
            |id: ShardId| census.owner(id).is_some_and(|owner| owner.id != self.own_id() || engine.shard(id).is_here());
        if engine.shards().iter().all(|shard| is_served(shard.id())) {
            self.has_settled.send_replace(true);
        }
    }
}

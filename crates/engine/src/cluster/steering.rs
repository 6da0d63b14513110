//! Loads a shard while the plan gives it to this node, and hands it over when the plan names another.

use std::sync::Arc;
use std::time::Duration;

use store::NodeId;

use super::census::space_of;
use super::{Census, Cluster};
use crate::driver::{Committer, Fault, Loaded};

/// How long a move waits for the shard's running batches and deliveries (ours), within the time that shutdown has.
/// Clients are served meanwhile. What is cut short is done again by the next owner.
const WIND_DOWN_MAX: Duration = Duration::from_secs(20);

struct Steering {
    cluster: Arc<Cluster>,
    committer: Committer,
}

/// Runs until the engine closes.
pub(crate) async fn steer(cluster: Arc<Cluster>, committer: Committer) {
    let (mut censuses, closing) = (cluster.census.subscribe(), committer.engine.halt.closing.clone());
    let steering = Steering { cluster, committer };
    while closing.run_until_cancelled(censuses.changed()).await.is_some() {
        let census = censuses.borrow_and_update().clone();
        steering.follow(&census).await;
    }
}

impl Steering {
    /// The node that should have the shard.
    fn heir(&self, census: &Census) -> Option<NodeId> {
        census.plan(self.committer.engine.shards().len()).get(usize::from(self.committer.driver.id().0)).copied()
    }

    async fn follow(&self, census: &Census) {
        let (own, shard) = (Some(self.cluster.own_id()), self.committer.driver.id());
        let (owner, heir) = (census.owner(shard).map(|owner| owner.id), self.heir(census));
        if !self.cluster.is_current() || self.committer.engine.halt.has_failed() {
            return;
        }
        // With no heir, the last node goes on serving until it closes.
        let is_wanted = if owner == own { heir == own || heir.is_none() } else { owner.is_none() && heir == own };
        if is_wanted {
            match self.committer.try_load().await {
                Some(loaded) => self.hold(loaded).await,
                None => self.cluster.doubt(),
            }
        } else if owner == own {
            self.hand_over(heir).await;
        }
    }

    async fn hold(&self, loaded: Loaded) {
        let Committer { engine, driver, .. } = &self.committer;
        let (shard, tenure) = (driver.id().0, loaded.tenure.clone());
        loaded.stored_time.into_iter().for_each(|time| engine.clock.raise_to(time));
        tracing::info!(shard, "this node has the shard");
        let mut serving = std::pin::pin!(self.committer.start(loaded));
        tokio::spawn(self.cluster.clone().stir());

        let wind_down = async {
            let is_other = |heir| heir != self.cluster.own_id();
            _ = self.cluster.census.subscribe().wait_for(|census| self.heir(census).is_some_and(is_other)).await;
            tenure.ending.cancel();
            tenure.work.close();
            _ = tokio::time::timeout(WIND_DOWN_MAX, tenure.work.wait()).await;
        };
        let ended = tokio::select! {
            ended = &mut serving => ended,
            _ = engine.halt.closing.run_until_cancelled(wind_down) => self.committer.leave(serving).await,
        };
        match ended {
            Ok(()) => self.hand_over(self.heir(&self.cluster.census())).await,
            Err(Fault::Fatal(reason)) => engine.halt.fail(reason),
            Err(Fault::Reload(reason)) => {
                tracing::error!(shard, "this node has dropped the shard: {reason}");
                self.cluster.look_again();
            }
        }
    }

    /// If this fails, the next census shows the shard as this node's still.
    async fn hand_over(&self, heir: Option<NodeId>) {
        let shard = self.committer.driver.id();
        if self.cluster.hand_over_space(space_of(shard), heir).await.is_ok() {
            tracing::debug!(shard = shard.0, "this node has handed over the shard");
            tokio::spawn(self.cluster.clone().stir());
        }
    }
}

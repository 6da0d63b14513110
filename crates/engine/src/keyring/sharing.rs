//! Gives every node of a cluster the same key for secrets and sessions. It travels between nodes, never through the
//! database, so a copy of that still opens nothing.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use super::key::MATERIAL_BYTES;
use super::{Keyring, SECRETS_KEY_VARIABLE};
use crate::cluster::{Cluster, Question};
use crate::engine::Engine;

/// How soon a node that has not answered is asked again.
const ASK_PAUSE: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub(crate) struct OwnKey;

impl Question for OwnKey {
    const NAME: &'static str = "own-key";
    type Answer = Option<[u8; MATERIAL_BYTES]>;

    async fn answer(&self, engine: &Engine) -> Self::Answer {
        engine.keyring.secrets.material()
    }
}

impl Keyring {
    /// Takes the key that the other nodes have. Fails if this node has a different one. Blocks.
    pub(crate) fn agree_with(&self, cluster: &Cluster) -> Result<(), String> {
        self.agree(Handle::current().block_on(cluster.ask_others(&OwnKey)))
    }

    fn agree(&self, answers: Vec<Option<<OwnKey as Question>::Answer>>) -> Result<(), String> {
        for theirs in answers.into_iter().flatten().flatten() {
            self.secrets.adopt(&theirs).map_err(|source| {
                format!(
                    "the key for connection secrets in {source} is not the one that the cluster's other nodes have. \
                     Remove it, or give theirs in {SECRETS_KEY_VARIABLE}"
                )
            })?;
        }
        Ok(())
    }
}

impl Engine {
    /// Nodes that start together cannot ask each other before they serve, so each asks again until all have answered.
    /// Of any two, the later sees the earlier.
    pub(crate) async fn confirm_own_key(self: Arc<Self>, cluster: Arc<Cluster>) {
        let confirm = async {
            cluster.await_known().await;
            while self.keyring.own_key().is_some() {
                let answers = cluster.ask_others(&OwnKey).await;
                let is_complete = answers.iter().all(Option::is_some);
                self.keyring.agree(answers).unwrap_or_else(|reason| self.halt.fail(reason));
                if is_complete {
                    return;
                }
                tokio::time::sleep(ASK_PAUSE).await;
            }
        };
        self.stopping().run_until_cancelled(confirm).await;
    }

    /// Returns whether this node lacked the key, and has it now. Blocks.
    pub(crate) fn adopt_own_key(&self) -> bool {
        let Some(cluster) = self.cluster.as_ref().filter(|_| self.keyring.own_key().is_none()) else { return false };
        self.keyring.agree_with(cluster).unwrap_or_else(|reason| self.halt.fail(reason));
        self.keyring.own_key().is_some()
    }
}

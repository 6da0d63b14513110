//! Takes in the changes that other nodes have made, in their order. The catalog never shows an earlier version again.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::stored::{self, unreadable};
use crate::driver::Unavailable;
use crate::engine::{Engine, StartError};

const KEY_POLL: Duration = Duration::from_secs(1);

impl Engine {
    /// Publishes all that is stored and not yet shown. Blocks.
    pub(crate) fn catch_up(self: &Arc<Self>) -> Result<(), StartError> {
        let catalog = &self.catalog;
        let _alone = catalog.publishing.lock();
        let (shown, stored) = (catalog.latest.lock().version, stored::counters(&*catalog.view)?);
        if let Some(cluster) = catalog.cluster.as_ref().filter(|_| stored.version < shown) {
            // The next change would take a version that this node has passed, and so never reach it.
            return Err(cluster.roster.went_backwards().into());
        }
        if stored.version <= shown {
            return Ok(());
        }
        // What was sealed with it has been locked until now.
        let has_new_key = stored.has_own_key && self.adopt_own_key();
        match stored::log(&*catalog.view, shown, stored.version)?.filter(|_| !has_new_key) {
            Some(entries) => catalog.show(stored, || entries.into_iter().flatten().try_for_each(|it| self.replay(it))),
            None => self.read_again(),
        }
    }

    /// The caller holds back other changes. Blocks.
    fn read_again(self: &Arc<Self>) -> Result<(), StartError> {
        let catalog = &self.catalog;
        let (counters, image) = stored::image(&*catalog.view)?.ok_or(Unavailable)?;
        catalog.show(counters, || catalog.kinds.iter().try_for_each(|kind| (kind.align)(self, &image)))
    }

    /// Asks for the cluster's own key for as long as this node lacks it, since the nodes that have it may be away when
    /// this one starts or learns of it.
    pub(crate) async fn seek_own_key(self: Arc<Self>) {
        let mut is_sought = false;
        while is_sought || self.keyring.own_key().is_none() {
            is_sought = self.catalog.latest.lock().has_own_key;
            let engine = self.clone();
            let unlock = move || {
                engine.adopt_own_key();
                engine.keyring.own_key().is_some() && engine.catalog.unchanged_during(|| engine.read_again()).is_ok()
            };
            if is_sought && tokio::task::spawn_blocking(unlock).await.expect("reading does not panic") {
                return;
            }
            if self.stopping().run_until_cancelled(tokio::time::sleep(KEY_POLL)).await.is_none() {
                return;
            }
        }
    }

    /// Like [`catch_up`](Self::catch_up). A failure that will not pass stops the engine.
    pub(crate) async fn follow_catalog(self: &Arc<Self>) -> Result<(), Unavailable> {
        let engine = self.clone();
        let outcome = tokio::task::spawn_blocking(move || engine.catch_up()).await.expect("reading does not panic");
        outcome.map_err(|error| self.halt.unless_passing(error))
    }

    fn replay(self: &Arc<Self>, (key, value): (String, Option<Bytes>)) -> Result<(), StartError> {
        let kind = self.catalog.kinds.iter().find(|kind| key.split('/').next() == Some(kind.name));
        (kind.ok_or_else(|| unreadable(&key, "its kind is unknown"))?.apply)(self, &key, value.as_deref())
    }
}

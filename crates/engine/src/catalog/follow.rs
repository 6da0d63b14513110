//! Takes in the changes that other nodes have made, in their order. The catalog never shows an earlier version again.

use std::sync::Arc;

use bytes::Bytes;

use super::stored::{self, unreadable};
use crate::driver::Unavailable;
use crate::engine::{Engine, StartError};

impl Engine {
    /// Publishes all that is stored and not yet shown. Blocks.
    pub(crate) fn catch_up(self: &Arc<Self>) -> Result<(), StartError> {
        let catalog = &self.catalog;
        let _alone = catalog.publishing.lock();
        let (shown, stored) = (catalog.latest.lock().version, stored::counters(&*catalog.view)?);
        if stored.version <= shown {
            return Ok(());
        }
        // What was sealed with it has been locked until now.
        let has_new_key = stored.has_own_key && self.adopt_own_key();
        match stored::log(&*catalog.view, shown, stored.version)?.filter(|_| !has_new_key) {
            Some(entries) => catalog.show(stored, || entries.into_iter().flatten().try_for_each(|it| self.replay(it))),
            None => {
                let (counters, image) = stored::image(&*catalog.view)?.ok_or(Unavailable)?;
                catalog.show(counters, || catalog.kinds.iter().try_for_each(|kind| (kind.align)(self, &image)))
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

//! Changes of the catalog. One node has the right to make them, and gives it up when another asks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use store::{CommitError, Key, NodeId, Space};
use tokio::runtime::Handle;
use tokio::sync::OwnedMutexGuard;

use super::stored::{self, COUNTERS_KEY, Counters, Entry, LOG_ENTRIES, SPACE, encode, key, log_key};
use super::{BLOB_PIECE_BYTES, Blob, Definition, kinds};
use crate::cluster::{Cluster, Question};
use crate::driver::Unavailable;
use crate::engine::{Engine, StartError};
use crate::keyring::KeyError;

/// How long a change waits for another node to give up the right (ours). It outlasts the lease of one that has died.
const RIGHT_PATIENCE: Duration = Duration::from_secs(10);
const RIGHT_POLL: Duration = Duration::from_millis(50);

/// The catalog's space, owned.
pub(super) struct Right {
    pub space: Arc<dyn Space>,
    /// The lease under which it was acquired.
    pub term: u64,
}

type Publish = Box<dyn FnOnce(&Arc<Engine>) + Send>;

/// The right to change the catalog. What is read while it is held stays true until it is committed or dropped.
/// Reads do not show its own changes.
pub struct Edit {
    engine: Arc<Engine>,
    right: OwnedMutexGuard<Option<Right>>,
    counters: Counters,
    entry: Entry,
    blobs: BTreeMap<Key, Option<Bytes>>,
    changes: Vec<Publish>,
    /// Why a definition could not be sealed. Nothing is committed then.
    unsealed: Option<KeyError>,
}

impl Engine {
    pub async fn edit(self: &Arc<Self>) -> Result<Edit, Unavailable> {
        let deadline = tokio::time::Instant::now() + RIGHT_PATIENCE;
        let mut is_spread = false;
        loop {
            let right = self.catalog.right.clone().lock_owned().await;
            if self.cluster.as_ref().is_some_and(|cluster| !cluster.is_in_touch()) {
                return Err(Unavailable);
            }
            let term = self.cluster.as_ref().map_or(0, |cluster| cluster.term());
            if right.as_ref().is_some_and(|right| right.term == term) {
                return Ok(Edit::new(self, right));
            }
            let engine = self.clone();
            let acquired = self.machine.spawn_blocking(async move { engine.acquire_right(right, term, is_spread) });
            match (acquired.await.expect("acquiring does not panic"), &self.cluster) {
                (Ok(right), _) => return Ok(Edit::new(self, right)),
                (Err(StartError::Store(store::StoreError::InUse { .. })), Some(cluster)) => {
                    is_spread =
                        tokio::time::timeout_at(deadline, ask_for_right(cluster)).await.map_err(|_| Unavailable)?;
                }
                (Err(error), _) => return Err(self.halt.unless_passing(error)),
            }
        }
    }

    /// Under a new epoch, what is stored tells for good whether a commit that was in doubt has landed.
    fn acquire_right(
        self: &Arc<Self>,
        mut right: OwnedMutexGuard<Option<Right>>,
        term: u64,
        is_spread: bool,
    ) -> Result<OwnedMutexGuard<Option<Right>>, StartError> {
        *right = None;
        let space = self.catalog.store.acquire(SPACE)?;
        self.catch_up()?;
        if let Some(cluster) = self.cluster.as_ref().filter(|_| !is_spread) {
            // A client that repeats such a change finds it made, and is answered without another commit.
            Handle::current().block_on(cluster.spread_catalog());
        }
        *right = Some(Right { space, term });
        Ok(right)
    }
}

/// Returns whether every node is known to have the last change.
async fn ask_for_right(cluster: &Arc<Cluster>) -> bool {
    let census = cluster.census_now().await.ok();
    let asked =
        async { cluster.ask(census.as_ref()?.owner_of_space(SPACE)?, &Yield { heir: cluster.own_id().0 }).await };
    let answer = asked.await;
    if answer.is_none() {
        tokio::time::sleep(RIGHT_POLL).await;
    }
    answer == Some(true)
}

/// Asks a node to hand over the right, once the changes that wait there are made.
#[derive(Serialize, Deserialize)]
pub(crate) struct Yield {
    heir: i64,
}

impl Question for Yield {
    const NAME: &'static str = "yield";
    /// Whether it had the right, which it keeps only after a change that it has spread.
    type Answer = bool;

    async fn answer(&self, engine: &Engine) -> bool {
        let mut right = engine.catalog.right.lock().await;
        let had_right = right.take().is_some();
        if let Some(cluster) = &engine.cluster {
            // If this fails, the heir asks again.
            _ = cluster.hand_over_space(SPACE, Some(NodeId(self.heir))).await;
        }
        had_right
    }
}

impl Edit {
    fn new(engine: &Arc<Engine>, right: OwnedMutexGuard<Option<Right>>) -> Self {
        let (engine, counters) = (engine.clone(), *engine.catalog.latest.lock());
        Self { engine, right, counters, entry: Vec::new(), blobs: BTreeMap::new(), changes: Vec::new(), unsealed: None }
    }

    /// A number that no other call has returned and committed.
    pub fn next_id(&mut self) -> u64 {
        self.counters.last_id += 1;
        self.counters.last_id
    }

    pub fn put<T: Definition>(&mut self, definition: T) -> Arc<T> {
        let definition = Arc::new(definition);
        self.change(definition.name().to_owned(), Some(definition.clone()));
        definition
    }

    pub fn remove<T: Definition>(&mut self, name: &str) {
        self.change::<T>(name.to_owned(), None);
    }

    pub(crate) fn put_blob(&mut self, content: &Bytes) -> Blob {
        let blob = Blob { id: self.next_id(), size: content.len() };
        self.blobs
            .extend(blob.keys().zip(content.chunks(BLOB_PIECE_BYTES).map(|piece| Some(content.slice_ref(piece)))));
        blob
    }

    pub(crate) fn remove_blob(&mut self, blob: Blob) {
        self.blobs.extend(blob.keys().map(|key| (key, None)));
    }

    fn change<T: Definition>(&mut self, name: String, new: Option<Arc<T>>) {
        match new.as_deref().map(|definition| self.stored_form(definition)).transpose() {
            Ok(value) => self.entry.push((key(T::KIND, &name), value)),
            Err(error) => self.unsealed = Some(error),
        }
        self.changes.push(Box::new(move |engine| engine.catalog.publish(engine, name, new)));
    }

    fn stored_form(&self, definition: &impl Definition) -> Result<Bytes, KeyError> {
        Ok(match definition.sealing() {
            Some((protection, stand_in)) => {
                self.engine.key_for(protection)?.seal(&encode(&stand_in), &encode(definition))
            }
            None => encode(definition),
        })
    }

    /// Reads one kind again, and swaps definitions and stand-ins where the keys have changed. Blocks.
    pub(crate) fn relock<T: Definition>(&self) -> Result<(), StartError> {
        let catalog = &self.engine.catalog;
        catalog.unchanged_during(|| kinds::align::<T>(&self.engine, &stored::scan(&*catalog.view, Some(T::KIND))?))
    }

    /// Goes through to its end even if the caller stops waiting. Once it returns, the change holds on every node.
    pub async fn commit(mut self) -> Result<(), Unavailable> {
        if let Some(error) = &self.unsealed {
            tracing::error!("a change of definitions was refused: {error}");
            return Err(Unavailable);
        }
        let (engine, awaited) = (self.engine.clone(), self.engine.tasks.token());
        let commit = async move {
            let _awaited = awaited;
            self.store_and_publish()?;
            // The right is kept meanwhile, so that a request that finds this change made need not wait for it too.
            self.engine.cluster.iter().for_each(|cluster| Handle::current().block_on(cluster.spread_catalog()));
            Ok(())
        };
        engine.machine.spawn_blocking(commit).await.unwrap_or(Err(Unavailable))
    }

    fn store_and_publish(&mut self) -> Result<(), Unavailable> {
        let (engine, catalog) = (self.engine.clone(), &self.engine.catalog);
        let version = self.counters.version + 1;
        let has_own_key = self.counters.has_own_key || engine.keyring.own_key().is_some();
        let counters = Counters { version, has_own_key, ..self.counters };
        let mut writes = std::mem::take(&mut self.blobs);
        writes.insert(COUNTERS_KEY.to_vec(), Some(encode(&counters)));
        writes.extend(version.checked_sub(LOG_ENTRIES).map(|oldest| (log_key(oldest), None)));
        writes.extend(engine.cluster.is_some().then(|| (log_key(version), Some(shard::encode(&self.entry)))));
        writes.extend(self.entry.drain(..).map(|(key, value)| (key.into_bytes(), value)));

        let _alone = catalog.publishing.lock();
        let right = self.right.take().expect("an edit has the right");
        match right.space.commit(writes.into_iter().collect()) {
            Ok(()) => *self.right = Some(right),
            Err(CommitError::Fatal(error)) => {
                engine.halt.fail(error);
                return Err(Unavailable);
            }
            Err(error) => {
                tracing::error!("a change of definitions may not have been stored: {error}");
                return Err(Unavailable);
            }
        }
        catalog.show(counters, || self.changes.drain(..).for_each(|publish| publish(&engine)));
        Ok(())
    }
}

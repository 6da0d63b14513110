//! Definitions: queues, rules, pipes and the like. All are in memory on every node, and each change is one numbered
//! commit.
//!
//! A change is durable before anyone sees it, and holds for every request that starts after it was acknowledged.

mod edit;
mod follow;
mod identity;
mod kinds;
pub(crate) mod stored;

use std::any::{Any, TypeId};
use std::collections::{BTreeMap, HashMap};
use std::hash::BuildHasher;
use std::ops::Bound;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use store::{Key, Space, Store, StoreError};

pub use self::edit::Edit;
use self::edit::Right;
pub(crate) use self::edit::Yield;
pub(crate) use self::identity::Identity;
pub(crate) use self::kinds::Kind;
use self::stored::{Counters, SPACE, key};
use crate::cluster::Cluster;
use crate::engine::{Engine, StartError};
use crate::keyring::{KeyError, Keyring, Protection};
use crate::settings::Settings;
use crate::watched::Watched;

/// Part of the stored format.
const BLOB_PIECE_BYTES: usize = 1 << 20;
/// Names share this many signals (ours), so a change wakes few of the thousands of pipes that may be waiting.
const SIGNALS: usize = 1024;

/// Stored as JSON, so a later version can add members that have defaults.
pub trait Definition: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Starts the stored key, and never changes.
    const KIND: &'static str;

    /// Unique within the kind; usually the ARN.
    fn name(&self) -> &str;

    /// Keeps derived state true. Called on every node: for each stored definition at start, and for each change once
    /// it is durable, just before readers of the catalog see it. A node that was away may skip changes. It must not block.
    fn changed(_engine: &Arc<Engine>, _old: Option<&Arc<Self>>, _new: Option<&Arc<Self>>) {}

    /// For one that is stored sealed: its protection, and the stand-in that is stored in clear beside it.
    fn sealing(&self) -> Option<(&Protection, Self)> {
        None
    }

    /// Marks a stand-in with the reason why it is all there is.
    fn locked(self, _error: KeyError) -> Self {
        self
    }
}

type Table<T> = BTreeMap<String, Arc<T>>;

/// A large value that is committed with the definition that names it, but is not kept in memory.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Blob {
    id: u64,
    size: usize,
}

impl Blob {
    pub fn size(self) -> usize {
        self.size
    }

    fn keys(self) -> impl Iterator<Item = Key> {
        (0..self.size.div_ceil(BLOB_PIECE_BYTES)).map(move |piece| key("", &format!("blob/{}/{piece}", self.id)).into())
    }
}

pub struct Catalog {
    store: Arc<dyn Store>,
    /// For reading only.
    view: Arc<dyn Space>,
    cluster: Option<Arc<Cluster>>,
    keyring: Arc<Keyring>,
    kinds: Vec<Kind>,
    tables: RwLock<HashMap<TypeId, Box<dyn Any + Send + Sync>, foldhash::fast::RandomState>>,
    /// `None` while another node has it, and after a commit that failed.
    right: Arc<tokio::sync::Mutex<Option<Right>>>,
    /// Held from learning of a change until it has been published.
    publishing: Mutex<()>,
    /// Those of the version that is shown.
    latest: Mutex<Counters>,
    signals: Vec<Watched<()>>,
}

impl Catalog {
    /// Reads every definition, and tells none of them yet. Blocks.
    pub(crate) fn open(
        store: Arc<dyn Store>,
        cluster: Option<Arc<Cluster>>,
        keyring: Arc<Keyring>,
        kinds: Vec<Kind>,
        settings: &Settings,
    ) -> Result<(Self, Identity), StartError> {
        let view = cluster.as_ref().map_or_else(|| store.acquire(SPACE), |cluster| Ok(cluster.roster.view(SPACE)))?;
        if view.get(&[stored::RESTORING_KEY.to_vec()])?.pop().flatten().is_some() {
            return Err(StartError::Settings(format!(
                "the restore into {} has not finished. If it is no longer running, restore into an empty store again",
                settings.store
            )));
        }
        let identity = Identity::establish(&*store, &*view, cluster.as_deref(), settings)?;
        let (counters, mut image) = loop {
            if let Some(read) = stored::image(&*view)? {
                break read;
            }
        };
        let catalog = Self {
            right: Arc::new(cluster.is_none().then(|| Right { space: view.clone(), term: 0 }).into()),
            tables: RwLock::default(),
            publishing: Mutex::default(),
            latest: Mutex::default(),
            signals: (0..SIGNALS).map(|_| Watched::default()).collect(),
            store,
            view,
            cluster,
            keyring,
            kinds,
        };
        catalog.show(counters, || catalog.kinds.iter().try_for_each(|kind| (kind.load)(&catalog, &mut image)))?;
        Ok((catalog, identity))
    }

    /// Moves on to a version, whose changes `publish` makes.
    fn show<R>(&self, counters: Counters, publish: impl FnOnce() -> R) -> R {
        // First, because whatever follows from a change may be sent to a node that must know of it too.
        self.cluster.iter().for_each(|cluster| cluster.note_catalog_version(counters.version));
        let outcome = publish();
        *self.latest.lock() = counters;
        outcome
    }

    /// Holds back every change meanwhile. Blocks.
    pub(crate) fn unchanged_during<R>(&self, work: impl FnOnce() -> R) -> R {
        let _alone = self.publishing.lock();
        work()
    }

    fn set_table<T: Definition>(&self, table: Table<T>) {
        self.tables.write().insert(TypeId::of::<T>(), Box::new(table));
    }

    fn with_table<T: Definition, R>(&self, read: impl FnOnce(&Table<T>) -> R) -> R {
        let tables = self.tables.read();
        read(
            tables
                .get(&TypeId::of::<T>())
                .and_then(|table| table.downcast_ref())
                .expect("each kind is loaded at start"),
        )
    }

    pub fn get<T: Definition>(&self, name: &str) -> Option<Arc<T>> {
        self.with_table(|table| table.get(name).cloned())
    }

    /// Visits the definitions whose names start with `prefix`, in order, from after the name `after`.
    /// `read` must not use the catalog.
    pub fn scan<T: Definition, R>(
        &self,
        prefix: &str,
        after: Option<&str>,
        read: impl FnOnce(&mut dyn Iterator<Item = &Arc<T>>) -> R,
    ) -> R {
        let start = after.filter(|after| *after >= prefix).map_or(Bound::Included(prefix), Bound::Excluded);
        self.with_table(|table| {
            let range = table.range::<str, _>((start, Bound::Unbounded));
            read(&mut range.take_while(|(name, _)| name.starts_with(prefix)).map(|(_, definition)| definition))
        })
    }

    pub fn list<T: Definition>(&self, prefix: &str) -> Vec<Arc<T>> {
        self.scan(prefix, None, |all| all.cloned().collect())
    }

    /// `None` once it has been removed.
    pub(crate) async fn read_blob(&self, blob: Blob) -> Result<Option<Vec<u8>>, StoreError> {
        let space = self.view.clone();
        let read = move || {
            let mut content = Vec::with_capacity(blob.size);
            for key in blob.keys() {
                let Some(piece) = space.get(&[key])?.pop().flatten() else { return Ok(None) };
                content.extend_from_slice(&piece);
            }
            Ok(Some(content))
        };
        tokio::task::spawn_blocking(read).await.expect("reading does not panic")
    }

    /// Asks `holds` now, and again after each change of a definition called `name`.
    pub async fn wait_until(&self, name: &str, holds: impl Fn() -> bool) {
        self.signal(name).wait_for(|()| holds().then_some(())).await
    }

    fn signal(&self, name: &str) -> &Watched<()> {
        // A fixed hash, so that a simulation repeats.
        &self.signals[foldhash::quality::FixedState::default().hash_one(name) as usize % SIGNALS]
    }

    pub(crate) fn version(&self) -> u64 {
        self.latest.lock().version
    }

    fn publish<T: Definition>(&self, engine: &Arc<Engine>, name: String, new: Option<Arc<T>>) {
        let old = self.get::<T>(&name);
        if old.is_some() || new.is_some() {
            T::changed(engine, old.as_ref(), new.as_ref());
        }
        let (signal, mut tables) = (self.signal(&name), self.tables.write());
        let table = tables.get_mut(&TypeId::of::<T>()).and_then(|table| table.downcast_mut::<Table<T>>());
        let table = table.expect("each kind is loaded at start");
        match new {
            Some(new) => table.insert(name, new),
            None => table.remove(&name),
        };
        engine.access.outdate_verdicts();
        drop(tables);
        signal.replace(());
    }
}

impl Engine {
    /// Tells each definition of one kind that it is there.
    pub(crate) fn announce<T: Definition>(self: &Arc<Self>) {
        self.catalog.list::<T>("").iter().for_each(|definition| T::changed(self, None, Some(definition)));
    }

    pub(crate) fn announce_all(self: &Arc<Self>) {
        self.catalog.kinds.iter().for_each(|kind| (kind.announce)(self));
    }
}

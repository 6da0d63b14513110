//! Definitions: queues, rules, pipes and the like. All are in memory, and each change is one numbered commit.
//!
//! A change is durable before anyone sees it, and holds for every request that starts after it was acknowledged.

use std::any::{Any, TypeId};
use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use parking_lot::RwLock;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use store::{CommitError, Key, Space, Store, StoreError};
use tokio::sync::{Mutex, OwnedMutexGuard, oneshot, watch};

use crate::driver::{RECONNECT_PAUSE, Unavailable};
use crate::engine::{Engine, StartError};
use crate::keyring::{KeyError, Keyring, Protection, Sealed, is_sealed};

/// Shards take the spaces after it.
const SPACE: u16 = 0;
const PAGE_RECORDS: usize = 4096;
/// Part of the stored format.
const BLOB_PIECE_BYTES: usize = 1 << 20;
/// No kind of definition is empty, so this key is free.
const COUNTERS_KEY: &[u8] = b"/";

/// Stored as JSON, so a later version can add members that have defaults.
pub trait Definition: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Starts the stored key, and never changes.
    const KIND: &'static str;

    /// Unique within the kind; usually the ARN.
    fn name(&self) -> &str;

    /// Keeps derived state true. Called for each stored definition at start, and for each change once it is durable,
    /// just before readers of the catalog see it. It must not block.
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

    /// They follow [`COUNTERS_KEY`], so no kind of definition has them.
    fn keys(self) -> impl Iterator<Item = Key> {
        (0..self.size.div_ceil(BLOB_PIECE_BYTES)).map(move |piece| key("", &format!("blob/{}/{piece}", self.id)))
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Counters {
    version: u64,
    last_id: u64,
}

struct Writer {
    space: Arc<dyn Space>,
    counters: Counters,
}

pub struct Catalog {
    store: Arc<dyn Store>,
    keyring: Arc<Keyring>,
    tables: RwLock<HashMap<TypeId, Box<dyn Any + Send + Sync>, foldhash::fast::RandomState>>,
    writer: Arc<Mutex<Writer>>,
    version: watch::Sender<u64>,
    in_doubt: AtomicBool,
}

fn key(kind: &str, name: &str) -> Key {
    format!("{kind}/{name}").into_bytes()
}

fn encode(value: &impl Serialize) -> Bytes {
    shard::encode(&serde_json::to_string(value).expect("definitions have string keys"))
}

fn lock_of(definition: &impl Definition) -> Option<KeyError> {
    definition.sealing()?.0.locked.clone()
}

fn unreadable(key: &[u8], reason: impl ToString) -> StartError {
    StartError::Definition { name: String::from_utf8_lossy(key).into(), reason: reason.to_string() }
}

fn decode<T: DeserializeOwned>(key: &[u8], value: &[u8]) -> Result<T, StartError> {
    let json = shard::decode(value).map_err(|error| unreadable(key, error))?;
    serde_json::from_str(json).map_err(|error| unreadable(key, error))
}

impl Writer {
    fn acquire(store: &dyn Store) -> Result<Self, StartError> {
        let space = store.acquire(SPACE)?;
        let stored = space.get(&[COUNTERS_KEY.to_vec()])?.pop().flatten();
        let counters = stored.map(|value| decode(COUNTERS_KEY, &value)).transpose()?.unwrap_or_default();
        Ok(Self { space, counters })
    }
}

impl Catalog {
    pub(crate) fn open(store: Arc<dyn Store>, keyring: Arc<Keyring>) -> Result<Self, StartError> {
        let writer = Writer::acquire(&*store)?;
        let version = watch::Sender::new(writer.counters.version);
        Ok(Self {
            store,
            keyring,
            tables: RwLock::default(),
            writer: Arc::new(writer.into()),
            version,
            in_doubt: false.into(),
        })
    }

    /// Reads one kind from the store. Blocks.
    pub(crate) fn load<T: Definition>(&self) -> Result<Vec<Arc<T>>, StartError> {
        let space = self.writer.blocking_lock().space.clone();
        let table = self.read::<T>(&*space)?;
        let definitions = table.values().cloned().collect();
        self.tables.write().insert(TypeId::of::<T>(), Box::new(table));
        Ok(definitions)
    }

    fn read<T: Definition>(&self, space: &dyn Space) -> Result<Table<T>, StartError> {
        // `0` follows `/`.
        let (mut from, to) = (key(T::KIND, ""), format!("{}0", T::KIND).into_bytes());
        let (mut table, mut locked) = (Table::<T>::new(), BTreeMap::<_, usize>::new());
        while let Some(records) = Some(space.scan(&from..&to, PAGE_RECORDS, usize::MAX)?).filter(|all| !all.is_empty())
        {
            for (key, value) in records {
                let definition: T = if is_sealed(&value) { self.unseal(&key, &value)? } else { decode(&key, &value)? };
                if let Some(error) = lock_of(&definition) {
                    *locked.entry(error.to_string()).or_default() += 1;
                }
                table.insert(definition.name().to_owned(), Arc::new(definition));
                from = [key, vec![0]].concat();
            }
        }
        for (reason, count) in locked {
            tracing::error!("{count} {}(s) are kept, but locked. {reason}", T::KIND);
        }
        Ok(table)
    }

    /// The definition, or its stand-in if the key that sealed it, or the one that it names, cannot be used.
    fn unseal<T: Definition>(&self, key: &[u8], value: &[u8]) -> Result<T, StartError> {
        let sealed = Sealed::read(value).map_err(|error| unreadable(key, error))?;
        let stand_in: T = decode(key, sealed.label())?;
        let named =
            stand_in.sealing().and_then(|(protection, _)| protection.key.as_deref()).map(|name| self.keyring.key(name));
        match named.transpose().and_then(|_| self.keyring.open_sealed(&sealed)) {
            Ok((clear, _)) => decode(key, &clear),
            Err(error) => Ok(stand_in.locked(error)),
        }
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
        let space = self.writer.lock().await.space.clone();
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

    /// Changes after each commit.
    pub fn watch(&self) -> watch::Receiver<u64> {
        self.version.subscribe()
    }

    pub(crate) fn is_available(&self) -> bool {
        !self.in_doubt.load(Ordering::SeqCst)
    }

    fn publish<T: Definition>(&self, engine: &Arc<Engine>, name: String, new: Option<Arc<T>>) {
        let old = self.get::<T>(&name);
        if old.is_some() || new.is_some() {
            T::changed(engine, old.as_ref(), new.as_ref());
        }
        let mut tables = self.tables.write();
        let table = tables.get_mut(&TypeId::of::<T>()).and_then(|table| table.downcast_mut::<Table<T>>());
        let table = table.expect("each kind is loaded at start");
        match new {
            Some(new) => table.insert(name, new),
            None => table.remove(&name),
        };
        engine.access.outdate_verdicts();
    }
}

type Publish = Box<dyn FnOnce(&Arc<Engine>) + Send>;

/// The right to change the catalog. What is read while it is held stays true until it is committed or dropped.
/// Reads do not show its own changes.
pub struct Edit {
    engine: Arc<Engine>,
    writer: OwnedMutexGuard<Writer>,
    writes: BTreeMap<Key, Option<Bytes>>,
    changes: Vec<Publish>,
    /// Why a definition could not be sealed. Nothing is committed then.
    unsealed: Option<KeyError>,
}

impl Engine {
    pub async fn edit(self: &Arc<Self>) -> Result<Edit, Unavailable> {
        let mut versions = self.catalog.watch();
        let mut lock = std::pin::pin!(self.catalog.writer.clone().lock_owned());
        while self.catalog.is_available() {
            tokio::select! {
                writer = &mut lock => {
                    return Ok(Edit { engine: self.clone(), writer, writes: BTreeMap::new(), changes: Vec::new(), unsealed: None });
                }
                _ = versions.changed() => {}
            }
        }
        Err(Unavailable)
    }
}

impl Edit {
    /// A number that no other call has returned and committed.
    pub fn next_id(&mut self) -> u64 {
        self.writer.counters.last_id += 1;
        self.writer.counters.last_id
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
        self.writes
            .extend(blob.keys().zip(content.chunks(BLOB_PIECE_BYTES).map(|piece| Some(content.slice_ref(piece)))));
        blob
    }

    pub(crate) fn remove_blob(&mut self, blob: Blob) {
        self.writes.extend(blob.keys().map(|key| (key, None)));
    }

    fn change<T: Definition>(&mut self, name: String, new: Option<Arc<T>>) {
        match new.as_deref().map(|definition| self.stored_form(definition)).transpose() {
            Ok(value) => _ = self.writes.insert(key(T::KIND, &name), value),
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
        for (name, stored) in catalog.read::<T>(&*self.writer.space)? {
            if catalog.get::<T>(&name).is_some_and(|current| lock_of(&*current) != lock_of(&*stored)) {
                catalog.publish(&self.engine, name, Some(stored));
            }
        }
        Ok(())
    }

    /// Goes through to its end even if the caller stops waiting.
    pub async fn commit(self) -> Result<(), Unavailable> {
        if let Some(error) = &self.unsealed {
            tracing::error!("a change of definitions was refused: {error}");
            return Err(Unavailable);
        }
        let (done, outcome) = oneshot::channel();
        self.engine.clone().tasks.spawn_blocking(move || self.commit_blocking(done));
        outcome.await.map_err(|_| Unavailable)
    }

    fn commit_blocking(mut self, done: oneshot::Sender<()>) {
        let (engine, mut done) = (self.engine.clone(), Some(done));
        let counters = Counters { version: self.writer.counters.version + 1, ..self.writer.counters };
        self.writes.insert(COUNTERS_KEY.to_vec(), Some(encode(&counters)));
        match self.writer.space.commit(std::mem::take(&mut self.writes).into_iter().collect()) {
            Ok(()) => self.writer.counters = counters,
            Err(CommitError::Unknown(error)) => {
                tracing::error!("a change of definitions may not have been stored: {error}");
                engine.catalog.in_doubt.store(true, Ordering::SeqCst);
                // Those who wait for their turn are refused too.
                engine.catalog.version.send_modify(|_| {});
                done = None;
                self.reacquire();
            }
            Err(error) => return engine.halt.fail(error),
        }
        if self.writer.counters.version == counters.version {
            self.changes.drain(..).for_each(|publish| publish(&engine));
        }
        engine.catalog.in_doubt.store(false, Ordering::SeqCst);
        engine.catalog.version.send_replace(self.writer.counters.version);
        done.map(|done| done.send(()));
    }

    /// Under a new epoch, the stored version tells for good whether the commit landed.
    fn reacquire(&mut self) {
        while !self.engine.halt.stopping.is_cancelled() {
            match Writer::acquire(&*self.engine.catalog.store) {
                Ok(writer) => return *self.writer = writer,
                Err(StartError::Store(StoreError::Unavailable { .. })) => std::thread::sleep(RECONNECT_PAUSE),
                Err(error) => return self.engine.halt.fail(error),
            }
        }
    }
}

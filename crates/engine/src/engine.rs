//! Starts and stops the engine, and holds what its parts share.

use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

use outbound::client::Client;
use outbound::remote::Remotes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use shard::{Corrupt, Effect, ShardId};
use store::{Location, Store, StoreError};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::access::{Access, DeletedRole, ManagedPolicy, Role};
use crate::archives::{self, Archive, Archives, Discarded};
use crate::buses::{Bus, Router, Rule};
use crate::catalog::{Catalog, Definition};
use crate::clock::Clock;
use crate::delivery::{Deliveries, undelivered};
use crate::destinations::{ApiDestination, Connection};
use crate::driver::{Committer, Driver, Effects, Unavailable};
use crate::functions::{Function, Functions};
use crate::keyring::Keyring;
use crate::lanes;
use crate::metrics::{self, Metrics};
use crate::pipes::{Drivers, Mapping, Pipe};
use crate::queues::{DeletedQueue, Queue, Receipts, moves};
use crate::schedules::{self, Schedules};
use crate::settings::Settings;
use crate::trace::Recent;

/// One shard makes the most of group commit. PostgreSQL can run several commits side by side.
const POSTGRES_SHARDS: u8 = 4;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Corrupt(#[from] Corrupt),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    #[error("the stored definition {name} cannot be read: {reason}")]
    Definition { name: String, reason: String },
    #[error("{0}")]
    Settings(String),
    #[error("cannot start a thread: {0}")]
    Thread(std::io::Error),
}

/// Tells every part to stop, and remembers the fault that caused it, if one did.
#[derive(Clone, Default)]
pub(crate) struct Halt {
    pub stopping: CancellationToken,
    fault: Arc<OnceLock<String>>,
}

impl Halt {
    pub fn fail(&self, reason: impl ToString) {
        self.fault.get_or_init(|| reason.to_string());
        self.stopping.cancel();
    }
}

/// What is chosen once for a store.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Identity {
    shards: u8,
    receipt_key: [u8; 16],
}

impl Definition for Identity {
    const KIND: &'static str = "identity";

    fn name(&self) -> &str {
        ""
    }
}

pub struct Engine {
    pub settings: Settings,
    pub access: Arc<Access>,
    pub clock: Clock,
    pub catalog: Catalog,
    pub keyring: Arc<Keyring>,
    pub receipts: Receipts,
    pub client: Client,
    pub remotes: Remotes,
    pub functions: Functions,
    pub router: Router,
    pub metrics: Metrics,
    pub(crate) archives: Archives,
    pub drivers: Drivers,
    pub(crate) deliveries: Deliveries,
    pub(crate) schedules: Schedules,
    pub(crate) trails: Arc<Recent>,
    shards: Vec<Arc<Driver>>,
    committers: Mutex<Vec<JoinHandle<()>>>,
    pub(crate) halt: Halt,
    pub(crate) tasks: TaskTracker,
}

impl Engine {
    /// Opens the store and resumes all stored work.
    pub async fn start(settings: Settings) -> Result<Arc<Self>, StartError> {
        tokio::task::spawn_blocking(|| Self::start_blocking(settings)).await.expect("starting does not panic")
    }

    fn start_blocking(mut settings: Settings) -> Result<Arc<Self>, StartError> {
        let client = Client::trusting(settings.addresses, settings.private_roots.clone());
        let remotes = Remotes::new(settings.remotes.clone(), &client);
        let remotes = remotes.map_err(|error| StartError::Settings(error.to_string()))?;
        let functions = Functions::new(&settings, &client)?;
        let store = store::open(&settings.store, shard::FORMAT_VERSION)?;
        let keyring = Arc::new(Keyring::new(&settings.encryption, &settings.store).map_err(StartError::Settings)?);
        let catalog = Catalog::open(store.clone(), keyring.clone())?;
        let stored = catalog.load::<Identity>()?.pop();
        let identity = Identity::choose(stored.as_deref(), &settings);

        let (clock, halt) = (Clock::new(), Halt::default());
        let shards = (0..identity.shards).map(|id| Driver::new(ShardId(id.into()), clock.clone(), halt.clone()));
        let engine = Arc::new(Self {
            shards: shards.collect(),
            receipts: Receipts::new(identity.receipt_key),
            access: Access::new(std::mem::take(&mut settings.keys)).into(),
            committers: Mutex::default(),
            tasks: TaskTracker::new(),
            router: Router::default(),
            metrics: Metrics::new(clock.now()),
            archives: Archives::default(),
            drivers: Drivers::new(&settings.limits),
            deliveries: Deliveries::new(&settings.limits),
            schedules: Schedules::default(),
            trails: Recent::new(settings.limits.trace_memory_bytes, clock.now()),
            settings,
            clock,
            catalog,
            keyring,
            client,
            remotes,
            functions,
            halt,
        });
        if stored.as_deref() != Some(&identity) {
            Handle::current().block_on(async {
                let mut edit = engine.edit().await?;
                edit.put(identity);
                edit.commit().await
            })?;
        }
        engine.resume(&store)?;
        Ok(engine)
    }

    fn resume(self: &Arc<Self>, store: &Arc<dyn Store>) -> Result<(), StartError> {
        self.catalog.load::<Role>()?;
        self.catalog.load::<DeletedRole>()?;
        self.catalog.load::<ManagedPolicy>()?;
        self.catalog.load::<Function>()?;
        // Queues first: a shard deletes those that it has not been told of when it loads.
        self.load::<Queue>()?();
        self.load::<DeletedQueue>()?();
        self.catalog.load::<schedules::Schedule>()?;
        self.catalog.load::<schedules::RuleTimer>()?;
        let (due, announced) = mpsc::unbounded_channel();
        let limits = shard::Limits::default().divided_by(self.shards.len());
        let committer = |driver| Committer {
            driver,
            store: store.clone(),
            limits,
            due: due.clone(),
            trails: self.trails.clone(),
            runtime: Handle::current(),
        };
        let committers = self.shards.iter().cloned().map(committer).collect();
        *self.committers.lock() = Committer::start_all(committers, &self.clock)?;
        // Every kind is loaded before any hears of its definitions, because they refer to each other.
        let kinds: Vec<Box<dyn FnOnce()>> = vec![
            self.load::<Connection>()?,
            self.load::<ApiDestination>()?,
            self.load::<Bus>()?,
            self.load::<Rule>()?,
            self.load::<Archive>()?,
            self.load::<Discarded>()?,
            self.load::<schedules::Rearming>()?,
            self.load::<schedules::Group>()?,
            self.load::<Pipe>()?,
            self.load::<Mapping>()?,
        ];
        kinds.into_iter().for_each(|announce| announce());
        let engine = self.clone();
        self.spawn(async move { _ = moves::forget_orphans(&engine).await });
        self.spawn(undelivered::expire(self.clone()));
        self.spawn(archives::run_retention(self.clone()));
        self.spawn(metrics::run(self.clone()));
        self.spawn(lanes::dispatch(self.clone(), announced));
        Ok(())
    }

    /// Loads one kind of definition, and returns the step that starts what they define.
    fn load<T: Definition>(self: &Arc<Self>) -> Result<Box<dyn FnOnce()>, StartError> {
        let (engine, all) = (self.clone(), self.catalog.load::<T>()?);
        Ok(Box::new(move || all.iter().for_each(|definition| T::changed(&engine, None, Some(definition)))))
    }

    pub fn shard(&self, id: ShardId) -> &Arc<Driver> {
        &self.shards[usize::from(id.0)]
    }

    pub(crate) fn shards(&self) -> &[Arc<Driver>] {
        &self.shards
    }

    /// The shard for what must be found again without having been recorded.
    pub fn home_shard(&self) -> &Arc<Driver> {
        &self.shards[0]
    }

    /// Spreads new queues and work over the shards. The answer changes when shards are added, so record it if it matters.
    pub fn shard_for(&self, name: &str) -> ShardId {
        let hash = foldhash::quality::FixedState::default().hash_one(name);
        ShardId((hash % self.shards.len() as u64) as u16)
    }

    /// Makes new work happen, all or none.
    pub async fn apply(&self, effects: Effects) -> Result<(), Unavailable> {
        match effects.iter().find(|(_, effect)| !matches!(effect, Effect::Remark(_))).or(effects.first()) {
            Some((shard, _)) => self.shard(*shard).apply(effects).await,
            None => Ok(()),
        }
    }

    /// Runs background work that shutdown waits for. It should start nothing new once [`stopping`](Self::stopping).
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(work);
    }

    /// Cancelled when the engine is told to stop, or cannot go on.
    pub fn stopping(&self) -> &CancellationToken {
        &self.halt.stopping
    }

    pub fn is_healthy(&self) -> bool {
        !self.stopping().is_cancelled()
            && self.catalog.is_available()
            && self.shards.iter().all(|shard| shard.is_available())
    }

    /// Moves time forward, stopping at each timer on the way until the work that it starts is done.
    pub async fn advance_clock(&self, span: Duration) {
        let end = self.clock.now() + span;
        loop {
            self.shards.iter().for_each(|shard| shard.nudge());
            // A committer that has failed never takes up its nudge.
            self.stopping().run_until_cancelled(self.clock.idle()).await;
            let now = self.clock.now();
            let timers = self.shards.iter().filter_map(|shard| shard.deadline()).chain(self.clock.next_alarm());
            let next = timers.filter(|due| *due <= end).min();
            self.stopping().run_until_cancelled(metrics::close_minute(self, next.unwrap_or(end))).await;
            match next {
                _ if self.stopping().is_cancelled() => return,
                Some(due) => self.clock.raise_to(due),
                None if now < end => self.clock.raise_to(end),
                None => return,
            }
        }
    }

    /// Answers waiting polls, and waits for background work to end. Requests are still served.
    pub async fn drain(&self) {
        self.stopping().cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Makes the last commits. Returns the fault that stopped the engine, if one did.
    pub async fn close(&self) -> Result<(), String> {
        self.stopping().cancel();
        metrics::save_last(self).await;
        self.shards.iter().for_each(|shard| shard.close());
        let committers = std::mem::take(&mut *self.committers.lock());
        _ = tokio::task::spawn_blocking(|| committers.into_iter().try_for_each(JoinHandle::join)).await;
        self.halt.fault.get().cloned().map_or(Ok(()), Err)
    }
}

impl Identity {
    fn choose(stored: Option<&Self>, settings: &Settings) -> Self {
        let default = if matches!(settings.store, Location::Postgres(_)) { POSTGRES_SHARDS } else { 1 };
        let shards = settings.shards.map_or(default, u8::from);
        match stored {
            Some(stored) => Self { shards: shards.max(stored.shards), ..*stored },
            None => Self { shards, receipt_key: uuid::Uuid::new_v4().into_bytes() },
        }
    }
}

//! Starts and stops the engine, and holds what its parts share.

use std::sync::{Arc, OnceLock};

use outbound::client::Client;
use outbound::remote::Remotes;
use shard::{Corrupt, Effect, ShardId};
use siphasher::sip::SipHasher13;
use store::{Store, StoreError};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::access::{Access, DeletedRole, ManagedPolicy, Role, SignIn};
use crate::archives::{Archive, Archives, Discarded};
use crate::buses::{Bus, Intake, Router, Rule};
use crate::catalog::{Catalog, Kind};
use crate::clock::Clock;
use crate::cluster::{self, Cluster, Stage};
use crate::delivery::Deliveries;
use crate::destinations::{ApiDestination, Connection};
use crate::driver::{Committer, Driver, Effects, Unavailable};
use crate::duties::Duties;
use crate::functions::{Function, Functions};
use crate::keyring::Keyring;
use crate::lanes;
use crate::machine::{Machine, Simulation};
use crate::metrics::{self, Metrics};
use crate::pipes::{Drivers, Mapping, Pipe};
use crate::queues::{DeletedQueue, Queue, Receipts};
use crate::schedules::{self, Schedules};
use crate::settings::Settings;
use crate::stacks::{Stack, StackEntry};
use crate::trace::Recent;

/// Every kind of definition. One that refers to another comes after it.
fn kinds() -> Vec<Kind> {
    vec![
        Kind::of::<Role>(),
        Kind::of::<DeletedRole>(),
        Kind::of::<ManagedPolicy>(),
        Kind::of::<SignIn>(),
        Kind::of::<Function>(),
        Kind::of::<Stack>(),
        Kind::of::<StackEntry>(),
        Kind::of::<Queue>(),
        Kind::of::<DeletedQueue>(),
        Kind::of::<Connection>(),
        Kind::of::<ApiDestination>(),
        Kind::of::<Bus>(),
        Kind::of::<Rule>(),
        Kind::of::<Archive>(),
        Kind::of::<Discarded>(),
        Kind::of::<schedules::Schedule>(),
        Kind::of::<schedules::Completed>(),
        Kind::of::<schedules::RuleTimer>(),
        Kind::of::<schedules::Rearming>(),
        Kind::of::<schedules::Group>(),
        Kind::of::<Pipe>(),
        Kind::of::<Mapping>(),
    ]
}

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
}

impl StartError {
    /// Whether to try again later.
    pub(crate) fn may_pass(&self) -> bool {
        matches!(self, Self::Unavailable(_) | Self::Store(StoreError::Unavailable { .. } | StoreError::InUse { .. }))
    }
}

/// Tells every part to stop, and remembers the fault that caused it, if one did.
#[derive(Clone, Default)]
pub(crate) struct Halt {
    /// Start nothing new.
    pub stopping: CancellationToken,
    /// Make the last commits.
    pub closing: CancellationToken,
    fault: Arc<OnceLock<String>>,
}

impl Halt {
    pub fn fail(&self, reason: impl ToString) {
        self.fault.get_or_init(|| reason.to_string());
        self.stopping.cancel();
    }

    pub fn has_failed(&self) -> bool {
        self.fault.get().is_some()
    }

    /// Fails, unless the error may pass.
    pub fn unless_passing(&self, error: StartError) -> Unavailable {
        if !error.may_pass() {
            self.fail(error);
        }
        Unavailable
    }
}

pub struct Engine {
    pub settings: Settings,
    pub access: Arc<Access>,
    pub clock: Clock,
    pub(crate) machine: Machine,
    pub catalog: Catalog,
    pub(crate) store: Arc<dyn Store>,
    pub keyring: Arc<Keyring>,
    pub receipts: Receipts,
    pub client: Client,
    pub remotes: Remotes,
    pub functions: Functions,
    pub router: Router,
    pub intake: Intake,
    pub metrics: Metrics,
    pub(crate) archives: Archives,
    pub(crate) drivers: Drivers,
    pub(crate) deliveries: Deliveries,
    pub(crate) schedules: Schedules,
    /// `None` on a store that only one node can use.
    pub cluster: Option<Arc<Cluster>>,
    pub(crate) duties: Duties,
    pub(crate) deleted_queues_swept_at: parking_lot::Mutex<shard::Timestamp>,
    pub(crate) trails: Arc<Recent>,
    shards: Vec<Arc<Driver>>,
    committers: TaskTracker,
    pub(crate) halt: Halt,
    pub(crate) tasks: TaskTracker,
}

impl Engine {
    /// Opens the store and resumes all stored work.
    pub async fn start(settings: Settings) -> Result<Arc<Self>, StartError> {
        let started = tokio::task::spawn_blocking(|| {
            let store = store::open(&settings.store, shard::FORMAT_VERSION)?;
            Self::start_blocking(settings, store, Machine::default())
        });
        let engine = started.await.expect("starting does not panic")?;
        if let Some(cluster) = &engine.cluster {
            engine.stopping().run_until_cancelled(cluster.open()).await;
        }
        Ok(engine)
    }

    /// Like [`start`](Self::start), within a runtime of one thread whose clock is paused.
    pub fn simulate(settings: Settings, simulation: Arc<dyn Simulation>) -> Result<Arc<Self>, StartError> {
        Self::start_blocking(settings, simulation.store(), Machine { simulation: Some(simulation) })
    }

    fn start_blocking(settings: Settings, store: Arc<dyn Store>, machine: Machine) -> Result<Arc<Self>, StartError> {
        let (clock, halt) = (Clock::new(&machine), Halt::default());
        let cluster = store.roster().map(|roster| Cluster::join(roster, &settings, &clock, &halt)).transpose()?;
        let engine = Self::assemble(settings, &store, cluster.clone(), machine, clock, halt);
        let engine = engine.and_then(|engine| engine.resume().map(|()| engine));
        if let (Err(_), Some(cluster)) = (&engine, cluster) {
            Handle::current().block_on(cluster.leave());
        }
        engine
    }

    fn assemble(
        mut settings: Settings,
        store: &Arc<dyn Store>,
        cluster: Option<Arc<Cluster>>,
        machine: Machine,
        clock: Clock,
        halt: Halt,
    ) -> Result<Arc<Self>, StartError> {
        let client = Client::trusting(settings.addresses, settings.private_roots.clone());
        let remotes = Remotes::new(settings.remotes.clone(), &client);
        let remotes = remotes.map_err(|error| StartError::Settings(error.to_string()))?;
        let functions = Functions::new(&settings, &client)?;
        let keyring = Arc::new(Keyring::new(&settings.encryption, &settings.store).map_err(StartError::Settings)?);
        cluster.iter().try_for_each(|cluster| keyring.agree_with(cluster)).map_err(StartError::Settings)?;
        let (catalog, identity) = Catalog::open(store.clone(), cluster.clone(), keyring.clone(), kinds(), &settings)?;
        let driver = |id: u8| Driver::new(ShardId(id.into()), &machine, clock.clone(), halt.clone(), cluster.clone());
        Ok(Arc::new(Self {
            shards: (0..identity.shards).map(driver).collect(),
            receipts: Receipts::new(identity.receipt_key),
            access: Access::new(std::mem::take(&mut settings.keys)).into(),
            committers: TaskTracker::new(),
            tasks: TaskTracker::new(),
            router: Router::default(),
            intake: Intake::default(),
            store: store.clone(),
            metrics: Metrics::default(),
            archives: Archives::default(),
            drivers: Drivers::new(&settings.limits),
            deliveries: Deliveries::new(&settings.limits),
            schedules: Schedules::default(),
            duties: Duties::default(),
            deleted_queues_swept_at: Default::default(),
            trails: Recent::new(settings.limits.trace_memory_bytes, clock.now()),
            settings,
            machine,
            clock,
            catalog,
            cluster,
            keyring,
            client,
            remotes,
            functions,
            halt,
        }))
    }

    fn resume(self: &Arc<Self>) -> Result<(), StartError> {
        // First: a shard deletes the queues that it has not been told of when it loads.
        self.announce_all();
        let (due, announced) = mpsc::unbounded_channel();
        let deduplication_ids = self.settings.limits.deduplication_ids.get();
        let committers = self.shards.iter().map(|driver| Committer {
            engine: self.clone(),
            driver: driver.clone(),
            limits: shard::Limits { deduplication_ids, ..self.machine.shard_limits().divided_by(self.shards.len()) },
            due: due.clone(),
            runtime: Handle::current(),
        });
        if let Some(cluster) = &self.cluster {
            committers.for_each(|committer| _ = self.committers.spawn(cluster::steer(cluster.clone(), committer)));
            tokio::spawn(cluster.clone().follow(self.clone()));
            self.spawn(self.clone().seek_own_key());
            self.spawn(self.clone().confirm_own_key(cluster.clone()));
        } else {
            let loaded = committers.map(|it| Ok((it.load()?, it))).collect::<Result<Vec<_>, StartError>>()?;
            // An idle shard's time is old, so only the latest tells how long the server was away.
            if let Some(stored) = loaded.iter().filter_map(|(loaded, _)| loaded.stored_time).max() {
                self.clock.resume_from(stored);
                self.trails.start_at(self.clock.now());
            }
            loaded.into_iter().for_each(|(loaded, committer)| _ = self.committers.spawn(committer.keep(loaded)));
        }
        metrics::start(self);
        self.spawn(lanes::dispatch(self.clone(), announced));
        Ok(())
    }

    pub fn shard(&self, id: ShardId) -> &Arc<Driver> {
        &self.shards[usize::from(id.0)]
    }

    pub fn shards(&self) -> &[Arc<Driver>] {
        &self.shards
    }

    /// The shard for what must be found again without having been recorded.
    pub fn home_shard(&self) -> &Arc<Driver> {
        &self.shards[0]
    }

    /// Spreads new queues and work over the shards. The answer changes when shards are added, so record it if it matters.
    pub fn shard_for(&self, name: &str) -> ShardId {
        // The same on every machine and in every version, since nodes must agree on where a pipe runs.
        let hash = SipHasher13::new().hash(name.as_bytes());
        ShardId((hash % self.shards.len() as u64) as u16)
    }

    /// Makes new work happen, all or none.
    pub async fn apply(&self, effects: Effects) -> Result<(), Unavailable> {
        let is_fleeting =
            |(_, effect): &(_, Effect)| matches!(effect, Effect::Remark(remark) if remark.filing.is_none());
        if effects.iter().all(is_fleeting) {
            self.trails.add_remarks(self.clock.now(), effects);
            return Ok(());
        }
        let (shard, _) = effects.iter().find(|(_, effect)| !matches!(effect, Effect::Remark(_))).unwrap_or(&effects[0]);
        self.shard(*shard).apply(effects).await
    }

    /// Runs background work that shutdown waits for. It should start nothing new once [`stopping`](Self::stopping).
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(work);
    }

    /// Cancelled when the engine is told to stop, or cannot go on.
    pub fn stopping(&self) -> &CancellationToken {
        &self.halt.stopping
    }

    /// Whether requests may be answered from this node's definitions. False only for a node whose lease has run out.
    pub fn is_current(&self) -> bool {
        self.cluster.as_ref().is_none_or(|cluster| cluster.is_current())
    }

    /// A node stays healthy while another's shards move, or a balancer would drop them all for one failure.
    pub fn is_healthy(&self) -> bool {
        !self.stopping().is_cancelled()
            && match &self.cluster {
                Some(cluster) => cluster.is_in_touch() && cluster.has_settled(),
                None => self.shards.iter().all(|shard| shard.is_here()),
            }
    }

    /// Answers waiting polls, starts to hand over shards, and waits for background work to end. Requests are still served.
    pub async fn drain(&self) {
        self.stopping().cancel();
        self.cluster.iter().for_each(|cluster| cluster.enter(Stage::Leaving));
        self.tasks.close();
        self.tasks.wait().await;
        if let Some(cluster) = &self.cluster {
            cluster.hand_over_all(self.shards.len()).await;
        }
    }

    /// Makes the last commits. Returns the fault that stopped the engine, if one did.
    pub async fn close(&self) -> Result<(), String> {
        self.stopping().cancel();
        metrics::save_last(self).await;
        self.halt.closing.cancel();
        self.committers.close();
        self.committers.wait().await;
        if let Some(cluster) = &self.cluster {
            cluster.leave().await;
        }
        self.halt.fault.get().cloned().map_or(Ok(()), Err)
    }
}

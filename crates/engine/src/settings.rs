//! What the operator chooses when the server starts.

use std::collections::BTreeMap;
use std::num::{NonZeroU8, NonZeroU32, NonZeroUsize};

use outbound::client::AddressPolicy;
use outbound::client::tls::PrivateRoots;
use outbound::destination::TIMEOUT_DEFAULT;
use outbound::remote::RemoteConfig;
use serde::Deserialize;
use store::Location;

use crate::access::Keys;
use crate::functions::FunctionConfig;
use crate::keyring::EncryptionConfig;

#[derive(Debug)]
pub struct Settings {
    pub store: Location,
    /// `None` takes the store's default. A store never goes back to fewer than it has had.
    pub shards: Option<NonZeroU8>,
    pub node: NodeSettings,
    /// The URL at which the server listens.
    pub endpoint_url: String,
    /// Where the processes of functions reach the server. It needs no certificate.
    pub callback_url: String,
    /// With one, queue URLs have the host `sqs.REGION.DOMAIN` instead of the host that the caller used.
    pub queue_url_domain: Option<String>,
    /// Moved into [`Engine::access`](crate::Engine::access) at start, where they can be replaced.
    pub keys: Keys,
    pub policies: Policies,
    pub addresses: AddressPolicy,
    pub private_roots: PrivateRoots,
    pub limits: Limits,
    pub functions: BTreeMap<String, FunctionConfig>,
    /// Whether `CreateFunction` may bring code to run.
    pub allow_function_uploads: bool,
    pub remotes: Vec<RemoteConfig>,
    pub encryption: EncryptionConfig,
}

impl Settings {
    /// One node that nobody can reach, with no keys, functions or remotes.
    pub fn for_tests(store: Location) -> Self {
        Self {
            store,
            shards: None,
            node: NodeSettings { address: None, takes_shards: true },
            endpoint_url: String::new(),
            callback_url: String::new(),
            queue_url_domain: None,
            policies: Policies::Enforce,
            keys: Keys::default(),
            addresses: AddressPolicy::default(),
            private_roots: PrivateRoots::default(),
            limits: Limits::default(),
            functions: BTreeMap::new(),
            allow_function_uploads: false,
            remotes: Vec::new(),
            encryption: EncryptionConfig::default(),
        }
    }
}

/// This server's part in a cluster.
#[derive(Debug)]
pub struct NodeSettings {
    /// `HOST:PORT`, where other nodes reach it. Without one it can only run alone.
    pub address: Option<String>,
    /// Otherwise it forwards every command.
    pub takes_shards: bool,
}

/// What happens when a resource's policy does not admit a service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policies {
    Enforce,
    /// Log what AWS would have denied, and deliver.
    Warn,
}

/// The `[limits]` table. The defaults are AWS's unless marked.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Open client connections (ours). The limit on open files may allow fewer.
    pub connections: NonZeroU32,
    /// How long a connection may go unused (ours): longer than SDKs and load balancers keep theirs, 600 s at most.
    pub idle_connection_seconds: NonZeroU32,
    /// A request's body (ours): above 6 MB for an invocation, and 1 MiB in a batch that takes six times that as JSON.
    pub request_bytes: NonZeroUsize,
    /// The same for a request that brings a function's code (ours): a 50 MB zip in base64.
    pub upload_bytes: NonZeroUsize,
    /// All request bodies that are in memory at once (ours).
    pub request_memory_bytes: NonZeroUsize,
    /// All answers that clients have yet to read (ours).
    pub answer_memory_bytes: NonZeroUsize,
    /// A request's line and headers (ours).
    pub request_head_bytes: NonZeroUsize,
    /// The number of a request's headers (ours).
    pub request_headers: NonZeroU8,
    /// The time for a TLS handshake, for the first request to start, and for each head to be complete (ours).
    pub request_head_seconds: NonZeroU32,
    /// How long a body or an answer may stand still, or how far it may fall behind the lowest rate (ours).
    pub transfer_stall_seconds: NonZeroU32,
    /// The lowest rate at which a client may send a body or read an answer (ours).
    pub transfer_bytes_per_second: NonZeroU32,
    /// How long a deleted queue's name stays taken.
    pub queue_name_reuse_seconds: u32,
    /// The time between two purges of a queue.
    pub purge_interval_seconds: u32,
    /// The longest `DelaySeconds`.
    pub delay_seconds: u32,
    /// The longest `MessageRetentionPeriod`.
    pub retention_seconds: u32,
    /// What the FIFO queues of one shard remember of recent sends (ours).
    pub deduplication_ids: NonZeroUsize,
    /// Custom event buses of an account in a region (ours).
    pub event_buses: usize,
    /// Rules of one bus (ours).
    pub rules_per_bus: usize,
    pub targets_per_rule: usize,
    pub event_bus_policy_chars: usize,
    /// EventBridge connections of an account in a region (ours).
    pub event_connections: usize,
    /// API destinations of an account in a region (ours).
    pub api_destinations: usize,
    /// Archives of an account in a region (ours).
    pub archives: usize,
    /// Replays of an account in a region that are starting or running.
    pub active_replays: usize,
    /// How long a replay stays `STARTING`, so that one started by mistake can be cancelled (ours; AWS takes minutes).
    pub replay_start_seconds: u32,
    /// Pipes in one account and region (ours).
    pub pipes: usize,
    /// Event source mappings in one account and region (ours).
    pub mappings: usize,
    /// The zips of all functions in one account and region.
    pub function_code_bytes: u64,
    /// The batches that a pipe or mapping may run at once before it has ramped up.
    pub pipe_batches_at_start: NonZeroU32,
    /// How fast that number grows while there is a backlog.
    pub pipe_batches_per_minute: u32,
    /// What it grows to for a pipe.
    pub pipe_batches: NonZeroU32,
    /// What it grows to for a mapping.
    pub mapping_batches: NonZeroU32,
    /// Bytes of messages that all pipes and mappings hold in memory (ours).
    pub pipe_memory_bytes: usize,
    /// How long an API destination, or its token endpoint, has to answer.
    pub destination_timeout_seconds: NonZeroU32,
    /// Calls that rules may have under way to one target (ours).
    pub calls_per_target: NonZeroUsize,
    /// The same for all targets together (ours). Each may always have an equal part of half of them.
    pub calls: NonZeroUsize,
    /// The record of recent successes that `trace` and `tail` read (ours).
    pub trace_memory_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: const { NonZeroU32::new(100_000).unwrap() },
            idle_connection_seconds: const { NonZeroU32::new(620).unwrap() },
            request_bytes: const { NonZeroUsize::new(8 << 20).unwrap() },
            upload_bytes: const { NonZeroUsize::new(70 << 20).unwrap() },
            request_memory_bytes: const { NonZeroUsize::new(512 << 20).unwrap() },
            answer_memory_bytes: const { NonZeroUsize::new(256 << 20).unwrap() },
            request_head_bytes: const { NonZeroUsize::new(64 << 10).unwrap() },
            request_headers: const { NonZeroU8::new(100).unwrap() },
            request_head_seconds: const { NonZeroU32::new(30).unwrap() },
            transfer_stall_seconds: const { NonZeroU32::new(30).unwrap() },
            transfer_bytes_per_second: const { NonZeroU32::new(1024).unwrap() },
            queue_name_reuse_seconds: 60,
            purge_interval_seconds: 60,
            delay_seconds: 900,
            retention_seconds: 14 * 24 * 3600,
            deduplication_ids: shard::Limits::default().deduplication_ids.try_into().expect("it is not zero"),
            event_buses: 10_000,
            rules_per_bus: 100_000,
            targets_per_rule: 5,
            event_bus_policy_chars: 10_240,
            event_connections: 10_000,
            api_destinations: 10_000,
            archives: 10_000,
            active_replays: 10,
            replay_start_seconds: 3,
            pipes: 10_000,
            mappings: 10_000,
            function_code_bytes: 75 << 30,
            pipe_batches_at_start: const { NonZeroU32::new(5).unwrap() },
            pipe_batches_per_minute: 300,
            pipe_batches: const { NonZeroU32::new(1000).unwrap() },
            mapping_batches: const { NonZeroU32::new(1250).unwrap() },
            pipe_memory_bytes: 256 << 20,
            destination_timeout_seconds: const { NonZeroU32::new(TIMEOUT_DEFAULT.as_secs() as u32).unwrap() },
            calls_per_target: const { NonZeroUsize::new(128).unwrap() },
            calls: const { NonZeroUsize::new(512).unwrap() },
            trace_memory_bytes: 32 << 20,
        }
    }
}

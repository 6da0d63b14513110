//! What the operator chooses when the server starts.

use std::collections::BTreeMap;
use std::num::{NonZeroU8, NonZeroU32, NonZeroUsize};

use outbound::client::AddressPolicy;
use outbound::destination::TIMEOUT_DEFAULT;
use outbound::remote::RemoteConfig;
use serde::Deserialize;
use store::Location;

use crate::functions::FunctionConfig;

#[derive(Debug)]
pub struct Settings {
    pub store: Location,
    /// `None` takes the store's default. A store never goes back to fewer than it has had.
    pub shards: Option<NonZeroU8>,
    /// The URL at which processes on this machine reach the server.
    pub endpoint_url: String,
    /// With one, queue URLs have the host `sqs.REGION.DOMAIN` instead of the host that the caller used.
    pub queue_url_domain: Option<String>,
    pub policies: Policies,
    pub addresses: AddressPolicy,
    pub limits: Limits,
    pub functions: BTreeMap<String, FunctionConfig>,
    /// Whether `CreateFunction` may bring code to run.
    pub allow_function_uploads: bool,
    pub remotes: Vec<RemoteConfig>,
}

#[cfg(test)]
impl Settings {
    pub(crate) fn for_tests(store: Location) -> Self {
        Self {
            store,
            shards: None,
            endpoint_url: String::new(),
            queue_url_domain: None,
            policies: Policies::Enforce,
            addresses: AddressPolicy::default(),
            limits: Limits::default(),
            functions: BTreeMap::new(),
            allow_function_uploads: false,
            remotes: Vec::new(),
        }
    }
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
    /// How long a deleted queue's name stays taken.
    pub queue_name_reuse_seconds: u32,
    /// The time between two purges of a queue.
    pub purge_interval_seconds: u32,
    /// The longest `DelaySeconds`.
    pub delay_seconds: u32,
    /// The longest `MessageRetentionPeriod`.
    pub retention_seconds: u32,
    /// Custom event buses of an account in a region (ours).
    pub event_buses: usize,
    /// Rules of one bus (ours).
    pub rules_per_bus: usize,
    pub targets_per_rule: usize,
    pub event_bus_policy_chars: usize,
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
    /// The same for all targets together (ours). Each target may always have one.
    pub calls: NonZeroUsize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            queue_name_reuse_seconds: 60,
            purge_interval_seconds: 60,
            delay_seconds: 900,
            retention_seconds: 14 * 24 * 3600,
            event_buses: 10_000,
            rules_per_bus: 100_000,
            targets_per_rule: 5,
            event_bus_policy_chars: 10_240,
            archives: 10_000,
            active_replays: 10,
            replay_start_seconds: 3,
            pipes: 10_000,
            mappings: 10_000,
            pipe_batches_at_start: const { NonZeroU32::new(5).unwrap() },
            pipe_batches_per_minute: 300,
            pipe_batches: const { NonZeroU32::new(1000).unwrap() },
            mapping_batches: const { NonZeroU32::new(1250).unwrap() },
            pipe_memory_bytes: 256 << 20,
            destination_timeout_seconds: const { NonZeroU32::new(TIMEOUT_DEFAULT.as_secs() as u32).unwrap() },
            calls_per_target: const { NonZeroUsize::new(128).unwrap() },
            calls: const { NonZeroUsize::new(512).unwrap() },
        }
    }
}

//! An event source mapping as the catalog defines it: a pipe from a queue to a function, in Lambda's dialect.

use std::collections::BTreeMap;
use std::sync::Arc;

use outbound::failure::Failure;
use pattern::Pattern;
use serde::{Deserialize, Serialize};
use shard::Timestamp;

use super::pipe::Change;
use super::plan::{Dialect, POLL_MESSAGES, Plan, Reading, Stage};
use super::runners::{self, Runnable, Runners};
use super::scaling::Scaling;
use super::source;
use crate::access::Grant;
use crate::catalog::Definition;
use crate::engine::Engine;
use crate::targets::{Actor, Service, TargetConfig};

/// The most filters that AWS's quota can be raised to.
const FILTERS_MAX: usize = 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mapping {
    pub arn: String,
    pub source_arn: String,
    pub function_arn: String,
    /// The function's role, or the account's root for a function at a remote.
    pub role_arn: String,
    pub grant: Grant,
    pub is_enabled: bool,
    pub batch_size: usize,
    pub window_seconds: u32,
    pub filters: Vec<String>,
    pub reports_failures: bool,
    pub maximum_concurrency: Option<u32>,
    /// Whether `MetricsConfig` asks for the event counts. They are published for every mapping.
    pub asks_for_metrics: bool,
    pub tags: BTreeMap<String, String>,
    pub modified_at: Timestamp,
    pub last_change: Change,
    /// Raised by each change that the driver must follow.
    pub revision: u64,
}

impl Definition for Mapping {
    const KIND: &'static str = "mapping";

    fn name(&self) -> &str {
        &self.arn
    }

    fn changed(engine: &Arc<Engine>, old: Option<&Arc<Self>>, new: Option<&Arc<Self>>) {
        runners::follow(engine, old, new);
    }
}

impl Runnable for Mapping {
    fn runners(engine: &Engine) -> &Runners<Self> {
        &engine.drivers.mappings
    }

    fn revision(&self) -> (Timestamp, u64) {
        // No later mapping has its ARN.
        (Timestamp::MIN, self.revision)
    }

    fn source_arn(&self) -> &str {
        &self.source_arn
    }

    fn plan_if_enabled(&self, engine: &Engine) -> Option<Result<Plan, String>> {
        self.is_enabled.then(|| self.plan(engine))
    }
}

impl Mapping {
    pub const BATCH_SIZE_DEFAULT: usize = POLL_MESSAGES;

    pub fn uuid(&self) -> &str {
        self.arn.rsplit(':').next().unwrap_or_default()
    }

    /// Says why the mapping cannot run on this server, if it cannot.
    pub fn check(&self, engine: &Engine) -> Result<(), String> {
        self.plan(engine).map(drop)
    }

    /// Says why its role may not read the queue, if it may not.
    pub fn check_source(&self, engine: &Engine) -> Result<(), Failure> {
        source::check_reader(engine, &self.actor(), &self.source_arn)
    }

    fn actor(&self) -> Actor {
        let (source_arn, role_arn) = (self.arn.clone(), Some(self.role_arn.clone()));
        Actor { service: Service::Lambda, source_arn, role_arn, grant: self.grant.clone() }
    }

    fn plan(&self, engine: &Engine) -> Result<Plan, String> {
        if self.filters.len() > FILTERS_MAX {
            return Err(format!("An event source mapping can have at most {FILTERS_MAX} filters."));
        }
        let patterns = self.filters.iter().map(|text| Pattern::parse(text)).collect::<Result<_, _>>();
        let patterns = patterns.map_err(|_| "Invalid filter pattern definition.")?;
        let actor = self.actor();
        let config = TargetConfig { synchronous: true, ..TargetConfig::new(&self.function_arn, actor.clone()) };
        let limits = &engine.settings.limits;
        let ceiling = limits.mapping_batches.get().min(self.maximum_concurrency.unwrap_or(u32::MAX));
        Ok(Plan {
            key: None,
            source: Reading::new(&self.source_arn, self.batch_size, self.window_seconds, patterns)?,
            enrichment: None,
            target: Stage::new(engine, config, None)?,
            dialect: Dialect::Mapping { reports_failures: self.reports_failures },
            scaling: Scaling::new(limits, ceiling),
            logging: None,
            actor,
        })
    }
}

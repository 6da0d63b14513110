//! A pipe as the catalog defines it. Its parameters are kept as they were given.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use pattern::Pattern;
use serde::{Deserialize, Serialize};
use shard::Timestamp;
use wire::pipes::{
    PipeEnrichmentParameters, PipeLogConfigurationParameters, PipeSourceParameters, PipeTargetParameters,
};

use super::journal::{Level, Logging};
use super::plan::{Dialect, POLL_MESSAGES, Plan, Reading, Stage};
use super::runners::{self, Runnable, Runners};
use super::scaling::Scaling;
use crate::access::Grant;
use crate::catalog::Definition;
use crate::engine::Engine;
use crate::keyring::{KeyError, Protection};
use crate::queues::Queue;
use crate::targets::{Actor, Kind, Parameters, Service, TargetConfig};

/// AWS advises a visibility timeout of this many times a batch's run time.
const ADVISED_TIMEOUT_FACTOR: u32 = 6;
/// The lowest `maxReceiveCount` that AWS advises.
const ADVISED_RECEIVES: u32 = 5;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pipe {
    pub arn: String,
    pub description: Option<String>,
    pub role_arn: String,
    pub grant: Grant,
    pub desired_state: DesiredState,
    pub source: String,
    pub source_parameters: Option<PipeSourceParameters>,
    pub enrichment: Option<String>,
    pub enrichment_parameters: Option<PipeEnrichmentParameters>,
    pub target: String,
    pub target_parameters: Option<PipeTargetParameters>,
    pub log_configuration: Option<PipeLogConfigurationParameters>,
    pub tags: BTreeMap<String, String>,
    pub created_at: Timestamp,
    pub modified_at: Timestamp,
    pub last_change: Change,
    /// Raised by each change that the driver must follow.
    pub revision: u64,
    pub protection: Protection,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DesiredState {
    Running,
    Stopped,
}

/// The call that last changed a pipe or a mapping, which names its passing state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    Create,
    Update,
    Start,
    Stop,
}

impl Definition for Pipe {
    const KIND: &'static str = "pipe";

    fn name(&self) -> &str {
        &self.arn
    }

    fn sealing(&self) -> Option<(&Protection, Self)> {
        self.protection.key.as_ref()?;
        // No stored pipe has revision 0, so the driver follows each change between a pipe and its stand-in.
        let stand_in = Self {
            source_parameters: None,
            enrichment_parameters: None,
            target_parameters: None,
            revision: 0,
            ..self.clone()
        };
        Some((&self.protection, stand_in))
    }

    fn locked(self, error: KeyError) -> Self {
        Self { protection: self.protection.lock(error), ..self }
    }

    fn changed(engine: &Arc<Engine>, old: Option<&Arc<Self>>, new: Option<&Arc<Self>>) {
        runners::follow(engine, old, new);
    }
}

impl Runnable for Pipe {
    fn runners(engine: &Engine) -> &Runners<Self> {
        &engine.drivers.pipes
    }

    fn revision(&self) -> (Timestamp, u64) {
        (self.created_at, self.revision)
    }

    fn source_arn(&self) -> &str {
        &self.source
    }

    fn plan_if_enabled(&self, engine: &Engine) -> Option<Result<Plan, String>> {
        (self.desired_state == DesiredState::Running).then(|| self.plan(engine))
    }
}

/// The name in a pipe's ARN.
pub(super) fn name_in(arn: &str) -> &str {
    arn.rsplit('/').next().unwrap_or_default()
}

impl Pipe {
    pub fn short_name(&self) -> &str {
        name_in(&self.arn)
    }

    /// What `BatchSize` is unless it is given: one poll's worth, or less if the enrichment or the target takes less.
    pub fn default_batch_size(&self) -> usize {
        let kinds = self.enrichment.iter().chain([&self.target]).filter_map(|arn| Kind::parse(arn).ok());
        kinds.map(|(_, kind)| kind.batch_limits().records).fold(POLL_MESSAGES, usize::min)
    }

    /// Says why the pipe cannot run on this server, if it cannot.
    pub fn check(&self, engine: &Engine) -> Result<(), String> {
        self.plan(engine).map(drop)
    }

    /// Where the source queue departs from what AWS advises.
    pub fn advice(&self, engine: &Engine) -> Vec<String> {
        let Some(queue) = engine.catalog.get::<Queue>(&self.source) else { return Vec::new() };
        let functions = self.enrichment.iter().chain([&self.target]).filter_map(|arn| engine.function(arn));
        let advised = functions.map(|function| function.timeout()).sum::<Duration>() * ADVISED_TIMEOUT_FACTOR;
        let timeout = (queue.visibility_timeout() < advised).then(|| {
            format!(
                "the source queue's VisibilityTimeout is {} s; AWS advises {ADVISED_TIMEOUT_FACTOR} times a batch's \
                 run time, which is {} s at the functions' time limits",
                queue.visibility_timeout().as_secs(),
                advised.as_secs()
            )
        });
        let receives = match queue.attributes.redrive_policy.as_ref().map(|policy| policy.max_receive_count) {
            None => {
                Some("the source queue has no RedrivePolicy, so a failing message is retried until it expires".into())
            }
            Some(count) => (count < ADVISED_RECEIVES).then(|| {
                format!("the source queue's maxReceiveCount is {count}; AWS advises at least {ADVISED_RECEIVES}")
            }),
        };
        timeout.into_iter().chain(receives).collect()
    }

    fn plan(&self, engine: &Engine) -> Result<Plan, String> {
        let key = self.protection.named_key(engine).map_err(|error| error.to_string())?;
        let (source_arn, role_arn) = (self.arn.clone(), Some(self.role_arn.clone()));
        let actor = Actor { service: Service::Pipes, source_arn, role_arn, grant: self.grant.clone() };
        let enrichment = self.enrichment.as_ref().map(|arn| self.enrichment_stage(engine, arn, &actor)).transpose()?;
        let target = self.target_stage(engine, &actor)?;
        let limits = &engine.settings.limits;
        Ok(Plan {
            source: self.reading(enrichment.as_ref().into_iter().chain([&target]))?,
            // As on AWS, logs are not written with the role.
            logging: self.logging(engine, &Actor { role_arn: None, ..actor.clone() })?,
            scaling: Scaling::new(limits, limits.pipe_batches.get()),
            dialect: Dialect::Pipe,
            key,
            actor,
            enrichment,
            target,
        })
    }

    fn reading<'a>(&self, stages: impl Iterator<Item = &'a Stage>) -> Result<Reading, String> {
        let given = self.source_parameters.clone().unwrap_or_default();
        let queue = given.sqs_queue_parameters.unwrap_or_default();
        let narrowest = stages.min_by_key(|stage| stage.records_max()).expect("there is a target");
        let limit = narrowest.records_max();
        let batch_size = queue.batch_size.map_or_else(|| self.default_batch_size(), |size| size as usize);
        if batch_size > limit {
            return Err(format!("BatchSize is {batch_size}, but {} takes at most {limit} at once.", narrowest.arn()));
        }
        let filters = given.filter_criteria.and_then(|criteria| criteria.filters).unwrap_or_default();
        let patterns = filters.iter().map(|filter| Pattern::parse(filter.pattern.as_deref().unwrap_or_default()));
        let patterns =
            patterns.collect::<Result<_, _>>().map_err(|error| format!("Invalid filter pattern: {error}"))?;
        Reading::new(&self.source, batch_size, queue.maximum_batching_window_in_seconds.unwrap_or(0) as u32, patterns)
    }

    fn enrichment_stage(&self, engine: &Engine, arn: &str, actor: &Actor) -> Result<Stage, String> {
        if !matches!(Kind::parse(arn), Ok((_, Kind::Function | Kind::ApiDestination | Kind::StateMachine))) {
            return Err(format!(
                "queuebridge does not support {arn} as an enrichment. It calls functions and API destinations, and \
                 Express state machines through a remote."
            ));
        }
        let given = self.enrichment_parameters.clone().unwrap_or_default();
        let http = given.http_parameters.unwrap_or_default();
        let parameters =
            http_parameters(http.path_parameter_values, http.header_parameters, http.query_string_parameters);
        let config = TargetConfig { parameters, synchronous: true, ..TargetConfig::new(arn, actor.clone()) };
        Stage::new(engine, config, given.input_template.as_deref())
    }

    fn target_stage(&self, engine: &Engine, actor: &Actor) -> Result<Stage, String> {
        let given = self.target_parameters.clone().unwrap_or_default();
        let (http, queue) = (given.http_parameters.unwrap_or_default(), given.sqs_queue_parameters.unwrap_or_default());
        let bus = given.event_bridge_event_bus_parameters.unwrap_or_default();
        let log = given.cloud_watch_logs_parameters.unwrap_or_default();
        let kind = Kind::served(engine, &self.target).map_err(|error| error.0)?;
        if bus.endpoint_id.is_some() {
            return Err("queuebridge does not support EndpointId: it has no global endpoints.".into());
        }
        if kind == Kind::KinesisStream && given.kinesis_stream_parameters.is_none() {
            return Err("A Kinesis stream as a target needs KinesisStreamParameters.PartitionKey.".into());
        }
        let parameters = Parameters {
            message_group_id: queue.message_group_id,
            message_deduplication_id: queue.message_deduplication_id,
            partition_key: given.kinesis_stream_parameters.map(|stream| stream.partition_key),
            source: (kind == Kind::Bus).then(|| bus.source.unwrap_or_else(|| format!("Pipe {}", self.short_name()))),
            detail_type: (kind == Kind::Bus).then(|| bus.detail_type.unwrap_or_else(|| "Event from aws:sqs".into())),
            resources: bus.resources.unwrap_or_default(),
            time: bus.time.or(log.timestamp),
            log_stream_name: log.log_stream_name,
            ..http_parameters(http.path_parameter_values, http.header_parameters, http.query_string_parameters)
        };
        let function = given.lambda_function_parameters.and_then(|function| function.invocation_type);
        let machine = given.step_function_state_machine_parameters.and_then(|machine| machine.invocation_type);
        let synchronous = function.or(machine).is_none_or(|invocation| invocation == "REQUEST_RESPONSE");
        let config = TargetConfig { parameters, synchronous, ..TargetConfig::new(&self.target, actor.clone()) };
        Stage::new(engine, config, given.input_template.as_deref())
    }

    fn logging(&self, engine: &Engine, actor: &Actor) -> Result<Option<Logging>, String> {
        let Some(given) = &self.log_configuration else { return Ok(None) };
        if given.s3_log_destination.is_some() {
            return Err("queuebridge does not support S3LogDestination. Use CloudwatchLogsLogDestination.".into());
        }
        let group = given.cloudwatch_logs_log_destination.iter().map(|to| (&to.log_group_arn, Kind::LogGroup));
        let stream = given.firehose_log_destination.iter().map(|to| (&to.delivery_stream_arn, Kind::FirehoseStream));
        let destinations = group.chain(stream).map(|(arn, kind)| {
            let target = Stage::new(engine, TargetConfig::new(arn, actor.clone()), None)?.target;
            if target.kind() == kind { Ok(target) } else { Err(format!("{arn} is not a {kind}.")) }
        });
        let destinations = destinations.collect::<Result<Vec<_>, String>>()?;
        let Some(level) = Level::named(&given.level) else { return Ok(None) };
        if destinations.is_empty() {
            return Err(format!("A LogConfiguration with the level {} needs a destination.", given.level));
        }
        let includes_data = given.include_execution_data.as_ref().is_some_and(|options| !options.is_empty());
        Ok(Some(Logging { level, includes_data, destinations }))
    }
}

fn http_parameters(
    path_values: Option<Vec<String>>,
    headers: Option<BTreeMap<String, String>>,
    query: Option<BTreeMap<String, String>>,
) -> Parameters {
    let [headers, query] = [headers, query].map(|pairs| pairs.into_iter().flatten().collect());
    Parameters { path_values: path_values.unwrap_or_default(), headers, query, ..Parameters::default() }
}

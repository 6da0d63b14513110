//! Event source mappings for SQS queues.

use std::sync::Arc;

use engine::Edit;
use engine::access::{Grant, Resource};
use engine::functions::{Function, INVOKE_ACTION, split_qualifier};
use engine::pipes::{Change, Mapping, Progress, Statuses};
use engine::queues::Queue;
use engine::targets::Service;
use serde::Serialize;
use serde_json::Value;
use uuid::Uuid;
use wire::lambda::error::{ACCESS_DENIED, INVALID_PARAMETER_VALUE, RESOURCE_CONFLICT, RESOURCE_NOT_FOUND};
use wire::lambda::{
    CreateEventSourceMappingRequest, DeleteEventSourceMappingRequest, EventSourceMappingConfiguration,
    EventSourceMappingMetricsConfig, Filter, FilterCriteria, GetEventSourceMappingRequest,
    ListEventSourceMappingsRequest, ListEventSourceMappingsResponse, ScalingConfig, UpdateEventSourceMappingRequest,
};
use wire::{Error, Timestamp};

use super::{existing, function_arn, invalid, unavailable};
use crate::api::tags::{self, Tags};
use crate::api::{Caller, grants, paging};

/// AWS's limit.
const PAGE_MAPPINGS_MAX: usize = 100;
const REPORTS_FAILURES: &str = "ReportBatchItemFailures";
const EVENT_COUNT: &str = "EventCount";
/// The members of a request that we act on.
const SUPPORTED: [&str; 11] = [
    "BatchSize",
    "Enabled",
    "EventSourceArn",
    "FilterCriteria",
    "FunctionName",
    "FunctionResponseTypes",
    "MaximumBatchingWindowInSeconds",
    "MetricsConfig",
    "ScalingConfig",
    "Tags",
    "UUID",
];

type Answer = Result<EventSourceMappingConfiguration, Error>;

/// What creating and updating both may set.
struct Settings {
    enabled: Option<bool>,
    batch_size: Option<i32>,
    window_seconds: Option<i32>,
    filter_criteria: Option<FilterCriteria>,
    response_types: Option<Vec<String>>,
    scaling: Option<ScalingConfig>,
    metrics: Option<Vec<String>>,
}

macro_rules! settings_of {
    ($request:ident) => {
        Settings {
            enabled: $request.enabled,
            batch_size: $request.batch_size,
            window_seconds: $request.maximum_batching_window_in_seconds,
            filter_criteria: $request.filter_criteria,
            response_types: $request.function_response_types,
            scaling: $request.scaling_config,
            metrics: $request.metrics_config.map(|config| config.metrics.unwrap_or_default()),
        }
    };
}

impl Settings {
    fn applied_to(self, old: Mapping) -> Result<Mapping, Error> {
        if let Some(other) = self.metrics.iter().flatten().find(|name| *name != EVENT_COUNT) {
            return Err(invalid(format!("A mapping for an SQS queue has the metrics {EVENT_COUNT}, and not {other}.")));
        }
        let patterns = |criteria: FilterCriteria| {
            criteria.filters.into_iter().flatten().map(|filter| filter.pattern.unwrap_or_default()).collect()
        };
        let concurrency = |scaling: ScalingConfig| scaling.maximum_concurrency.map(|count| count as u32);
        Ok(Mapping {
            is_enabled: self.enabled.unwrap_or(old.is_enabled),
            batch_size: self.batch_size.map_or(old.batch_size, |size| size as usize),
            window_seconds: self.window_seconds.map_or(old.window_seconds, |seconds| seconds as u32),
            filters: self.filter_criteria.map_or(old.filters, patterns),
            reports_failures: self.response_types.map_or(old.reports_failures, |types| !types.is_empty()),
            maximum_concurrency: self.scaling.map_or(old.maximum_concurrency, concurrency),
            asks_for_metrics: self.metrics.map_or(old.asks_for_metrics, |names| !names.is_empty()),
            ..old
        })
    }
}

/// Tools send empty values for what they leave unset.
fn refuse_other_members(request: &impl Serialize) -> Result<(), Error> {
    fn is_blank(value: &Value) -> bool {
        match value {
            Value::Object(members) => members.values().all(is_blank),
            Value::Array(items) => items.is_empty(),
            _ => *value == "",
        }
    }
    let request = serde_json::to_value(request).unwrap_or_default();
    let mut members = request.as_object().into_iter().flatten();
    match members.find(|(name, value)| !SUPPORTED.contains(&name.as_str()) && !is_blank(value)) {
        Some((name, _)) => Err(invalid(format!("queuebridge does not support {name}. A mapping reads an SQS queue."))),
        None => Ok(()),
    }
}

fn mapping_arn(caller: &Caller, uuid: &str) -> String {
    caller.arn("lambda", &format!("event-source-mapping:{uuid}"))
}

fn not_found() -> Error {
    RESOURCE_NOT_FOUND.with("The resource you requested does not exist.")
}

pub fn find(caller: &Caller, uuid: &str) -> Result<Arc<Mapping>, Error> {
    caller.engine.catalog.get(&mapping_arn(caller, uuid)).ok_or_else(not_found)
}

/// The ARN of a function of the caller's, here or at a remote, and the role that reads the queue for it.
fn resolve_function(caller: &Caller, name: &str) -> Result<(String, String), Error> {
    let arn = function_arn(caller, name, None)?;
    if !arn.starts_with(&caller.arn("lambda", "")) {
        return Err(ACCESS_DENIED.with(format!("User: {} is not authorized to manage {arn}", caller.identity.arn())));
    }
    let role = match existing(caller, &arn) {
        Ok(function) => function.role.clone(),
        Err(_) if caller.engine.remotes.serving(&arn).is_some() => None,
        Err(_) => return Err(invalid(format!("Function does not exist: {arn}"))),
    };
    Ok((arn, role.unwrap_or_else(|| format!("arn:{}:iam::{}:root", wire::partition(caller.region), caller.account))))
}

/// The role needs no right to invoke its function, so the caller must have it.
fn grant(caller: &Caller, mapping: &Mapping) -> Result<Grant, Error> {
    let function = caller.engine.function(&mapping.function_arn);
    let arn = function.as_ref().map_or(&*mapping.function_arn, |function| &function.arn);
    grants::require(caller, INVOKE_ACTION, Resource::with_policy(arn, function.as_deref()))?;
    grants::of(caller, Service::Lambda, Some(&mapping.role_arn))
}

/// A function's mappings read with its role, whichever that is by now.
pub fn follow_role(caller: &Caller, edit: &mut Edit, function: &Function) {
    let Some(role_arn) = &function.role else { return };
    for mapping in caller.engine.catalog.list::<Mapping>(&mapping_arn(caller, "")) {
        if split_qualifier(&mapping.function_arn).0 == &*function.arn && mapping.role_arn != *role_arn {
            let (role_arn, grant, revision) = (role_arn.clone(), function.grant.clone(), mapping.revision + 1);
            edit.put(Mapping { role_arn, grant, revision, ..Mapping::clone(&mapping) });
        }
    }
}

fn check_queue(caller: &Caller, mapping: &Mapping) -> Result<(), Error> {
    if caller.engine.remotes.serving(&mapping.source_arn).is_some() {
        return Ok(());
    }
    let queue = caller.engine.catalog.get::<Queue>(&mapping.source_arn).ok_or_else(|| {
        invalid(
            "Error occurred while ReceiveMessage. SQS Error Code: AWS.SimpleQueueService.NonExistentQueue. SQS Error \
             Message: The specified queue does not exist.",
        )
    })?;
    match caller.engine.function(&mapping.function_arn) {
        Some(function) if !function.is_configured() && function.timeout() > queue.visibility_timeout() => {
            Err(invalid(format!(
                "Queue visibility timeout: {} seconds is less than Function timeout: {} seconds",
                queue.visibility_timeout().as_secs(),
                function.timeout().as_secs()
            )))
        }
        _ => Ok(()),
    }
}

async fn store(caller: &Caller<'_>, mut edit: Edit, mut mapping: Mapping, last_change: Change) -> Answer {
    mapping.grant = grant(caller, &mapping)?;
    let Mapping { arn, source_arn, function_arn, .. } = &mapping;
    mapping.check(caller.engine).map_err(invalid)?;
    // A mapping whose queue has gone can still be switched off.
    if last_change == Change::Create || mapping.is_enabled {
        check_queue(caller, &mapping)?;
        let refusal = "The function execution role does not have permissions to call ReceiveMessage on SQS";
        mapping.check_source(caller.engine).map_err(|failure| invalid(format!("{refusal}. {failure}")))?;
    }
    let all = caller.engine.catalog.list::<Mapping>(&mapping_arn(caller, ""));
    let is_twin = |other: &&Arc<Mapping>| {
        other.arn != *arn && (&other.source_arn, &other.function_arn) == (source_arn, function_arn)
    };
    if let Some(twin) = all.iter().find(is_twin) {
        return Err(RESOURCE_CONFLICT.with(format!(
            "An event source mapping with SQS arn (\" {source_arn} \") and function (\" {} \") already exists. Please \
             update or delete the existing mapping with UUID {}",
            split_qualifier(function_arn).0.rsplit(':').next().unwrap_or_default(),
            twin.uuid()
        )));
    }
    let quota = caller.engine.settings.limits.mappings;
    if last_change == Change::Create && all.len() >= quota {
        return Err(invalid(format!("An account can have {quota} event source mappings in a region.")));
    }
    let modified_at = caller.engine.clock.now();
    let mapping = edit.put(Mapping { last_change, modified_at, revision: mapping.revision + 1, ..mapping });
    edit.commit().await.map_err(unavailable)?;
    Ok(configuration(&mapping, passing_state(&mapping)))
}

pub async fn create(caller: &Caller<'_>, request: CreateEventSourceMappingRequest) -> Answer {
    refuse_other_members(&request)?;
    let edit = caller.engine.edit().await.map_err(unavailable)?;
    let (function_arn, role_arn) = resolve_function(caller, &request.function_name)?;
    let defaults = Mapping {
        arn: mapping_arn(caller, &Uuid::new_v4().to_string()),
        source_arn: request.event_source_arn.ok_or_else(|| invalid("EventSourceArn must name an SQS queue."))?,
        function_arn,
        role_arn,
        grant: Grant::default(),
        is_enabled: true,
        batch_size: Mapping::BATCH_SIZE_DEFAULT,
        window_seconds: 0,
        filters: Vec::new(),
        reports_failures: false,
        maximum_concurrency: None,
        asks_for_metrics: false,
        tags: tags::with(&Tags::new(), request.tags.into_iter().flatten(), INVALID_PARAMETER_VALUE)?,
        modified_at: caller.engine.clock.now(),
        last_change: Change::Create,
        revision: 0,
    };
    store(caller, edit, settings_of!(request).applied_to(defaults)?, Change::Create).await
}

pub async fn update(caller: &Caller<'_>, request: UpdateEventSourceMappingRequest) -> Answer {
    refuse_other_members(&request)?;
    let edit = caller.engine.edit().await.map_err(unavailable)?;
    let old = find(caller, &request.uuid)?;
    let mut mapping = settings_of!(request).applied_to(Mapping::clone(&old))?;
    if let Some(name) = &request.function_name {
        (mapping.function_arn, mapping.role_arn) = resolve_function(caller, name)?;
    }
    let change = match (old.is_enabled, mapping.is_enabled) {
        (false, true) => Change::Start,
        (true, false) => Change::Stop,
        _ => Change::Update,
    };
    store(caller, edit, mapping, change).await
}

pub async fn delete(caller: &Caller<'_>, request: DeleteEventSourceMappingRequest) -> Answer {
    let mut edit = caller.engine.edit().await.map_err(unavailable)?;
    let mapping = find(caller, &request.uuid)?;
    edit.remove::<Mapping>(&mapping.arn);
    edit.commit().await.map_err(unavailable)?;
    Ok(configuration(&mapping, "Deleting"))
}

/// A deleted mapping is shown until its last batch has ended.
pub async fn get(caller: &Caller<'_>, request: GetEventSourceMappingRequest) -> Answer {
    let (found, arn) = (find(caller, &request.uuid), mapping_arn(caller, &request.uuid));
    let statuses = caller.engine.statuses(&arn).await;
    found
        .map(|mapping| current(&statuses, &mapping))
        .or_else(|error| statuses.leaving(&arn).map(|mapping| configuration(&mapping, "Deleting")).ok_or(error))
}

pub async fn list(
    caller: &Caller<'_>,
    request: ListEventSourceMappingsRequest,
) -> Result<ListEventSourceMappingsResponse, Error> {
    let function = request.function_name.map(|name| function_arn(caller, &name, None)).transpose()?;
    let keep = |mapping: &Mapping| {
        request.event_source_arn.as_ref().is_none_or(|arn| *arn == mapping.source_arn)
            && function.as_ref().is_none_or(|arn| *arn == mapping.function_arn)
    };
    let limit = request.max_items.map_or(PAGE_MAPPINGS_MAX, |count| PAGE_MAPPINGS_MAX.min(count as usize));
    let page = paging::page(&caller.engine.catalog, &mapping_arn(caller, ""), request.marker.as_deref(), limit, keep);
    let page = page.map_err(|_| invalid("The Marker is not valid for this listing."))?;
    let statuses = caller.engine.statuses(&mapping_arn(caller, "")).await;
    let mappings = page.items.iter().map(|mapping| current(&statuses, mapping)).collect();
    Ok(ListEventSourceMappingsResponse { event_source_mappings: Some(mappings), next_marker: page.next_token })
}

/// `None` unless `arn` has the form of one of the caller's mappings.
pub fn uuid_in<'a>(caller: &Caller, arn: &'a str) -> Option<&'a str> {
    arn.strip_prefix(&mapping_arn(caller, ""))
}

pub async fn retag(
    caller: &Caller<'_>,
    uuid: &str,
    new: impl FnOnce(&Tags) -> Result<Tags, Error>,
) -> Result<(), Error> {
    let mut edit = caller.engine.edit().await.map_err(unavailable)?;
    let mapping = find(caller, uuid)?;
    edit.put(Mapping { tags: new(&mapping.tags)?, ..Mapping::clone(&mapping) });
    edit.commit().await.map_err(unavailable)
}

fn passing_state(mapping: &Mapping) -> &'static str {
    match mapping.last_change {
        Change::Create if !mapping.is_enabled => "Disabled",
        Change::Create => "Creating",
        Change::Update => "Updating",
        Change::Start => "Enabling",
        Change::Stop => "Disabling",
    }
}

fn current(statuses: &Statuses, mapping: &Mapping) -> EventSourceMappingConfiguration {
    let status = statuses.of(&mapping.arn);
    let state = match status.progress {
        Progress::Pending => passing_state(mapping),
        Progress::Done | Progress::Denied if mapping.is_enabled => "Enabled",
        Progress::Done | Progress::Denied | Progress::Failed => "Disabled",
    };
    let last_processing_result = status.problem.map(|problem| format!("PROBLEM: {problem}"));
    EventSourceMappingConfiguration { last_processing_result, ..configuration(mapping, state) }
}

fn configuration(mapping: &Mapping, state: &str) -> EventSourceMappingConfiguration {
    let filters = mapping.filters.iter().map(|pattern| Filter { pattern: Some(pattern.clone()) });
    EventSourceMappingConfiguration {
        uuid: Some(mapping.uuid().into()),
        event_source_mapping_arn: Some(mapping.arn.clone()),
        event_source_arn: Some(mapping.source_arn.clone()),
        function_arn: Some(mapping.function_arn.clone()),
        batch_size: Some(mapping.batch_size as i32),
        maximum_batching_window_in_seconds: Some(mapping.window_seconds as i32),
        filter_criteria: (!mapping.filters.is_empty()).then(|| FilterCriteria { filters: Some(filters.collect()) }),
        function_response_types: Some(mapping.reports_failures.then(|| REPORTS_FAILURES.into()).into_iter().collect()),
        scaling_config: mapping
            .maximum_concurrency
            .map(|count| ScalingConfig { maximum_concurrency: Some(count as i32) }),
        metrics_config: mapping
            .asks_for_metrics
            .then(|| EventSourceMappingMetricsConfig { metrics: Some(vec![EVENT_COUNT.into()]) }),
        last_modified: Some(Timestamp::from_millis(mapping.modified_at.0)),
        state: Some(state.into()),
        state_transition_reason: Some("USER_INITIATED".into()),
        ..EventSourceMappingConfiguration::default()
    }
}

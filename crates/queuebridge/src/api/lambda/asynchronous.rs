//! The settings for asynchronous calls: their limits, their destinations, and the dead-letter target.

use engine::functions::{EventInvokeConfig, Function, LATEST, split_qualifier};
use engine::targets::Kind;
use wire::lambda::error::RESOURCE_NOT_FOUND;
use wire::lambda::{
    DeleteFunctionEventInvokeConfigRequest, DestinationConfig, FunctionEventInvokeConfig,
    GetFunctionEventInvokeConfigRequest, ListFunctionEventInvokeConfigsRequest, ListFunctionEventInvokeConfigsResponse,
    OnFailure, OnSuccess, PutFunctionEventInvokeConfigRequest, UpdateFunctionEventInvokeConfigRequest,
};
use wire::{Error, Timestamp};

use super::{Caller, Change, invalid, named, vouch};

pub async fn put(
    caller: &Caller<'_>,
    request: PutFunctionEventInvokeConfigRequest,
) -> Result<FunctionEventInvokeConfig, Error> {
    let change = Change::begin(caller, &request.function_name, request.qualifier.as_deref()).await?;
    let limits = [request.maximum_retry_attempts, request.maximum_event_age_in_seconds];
    configure(caller, change, EventInvokeConfig::default(), limits, request.destination_config).await
}

pub async fn update(
    caller: &Caller<'_>,
    request: UpdateFunctionEventInvokeConfigRequest,
) -> Result<FunctionEventInvokeConfig, Error> {
    let change = Change::begin(caller, &request.function_name, request.qualifier.as_deref()).await?;
    let old = change.old.event_invoke_config.clone().ok_or_else(|| not_configured(&change.old))?;
    let limits = [request.maximum_retry_attempts, request.maximum_event_age_in_seconds];
    configure(caller, change, old, limits, request.destination_config).await
}

/// Sets what is given on top of `config`.
async fn configure(
    caller: &Caller<'_>,
    mut change: Change,
    mut config: EventInvokeConfig,
    [retry_attempts, event_age_seconds]: [Option<i32>; 2],
    destinations: Option<DestinationConfig>,
) -> Result<FunctionEventInvokeConfig, Error> {
    if retry_attempts.or(event_age_seconds).is_none() && destinations.is_none() {
        return Err(invalid("You must specify at least one of error handling or destination setting."));
    }
    config.maximum_retry_attempts = retry_attempts.map(i32::unsigned_abs).or(config.maximum_retry_attempts);
    config.maximum_event_age_seconds = event_age_seconds.map(i32::unsigned_abs).or(config.maximum_event_age_seconds);
    let DestinationConfig { on_success, on_failure } = destinations.unwrap_or_default();
    if let Some(OnSuccess { destination }) = on_success {
        config.on_success = check_destination(caller, &change.old, destination)?;
    }
    if let Some(OnFailure { destination }) = on_failure {
        config.on_failure = check_destination(caller, &change.old, destination)?;
    }
    config.modified_at = caller.engine.clock.now();
    change.new.event_invoke_config = Some(config);
    vouch(caller, &mut change.new)?;
    describe(&*change.commit().await?)
}

pub async fn get(
    caller: &Caller<'_>,
    request: GetFunctionEventInvokeConfigRequest,
) -> Result<FunctionEventInvokeConfig, Error> {
    describe(&*named(caller, &request.function_name, request.qualifier.as_deref())?)
}

pub async fn list(
    caller: &Caller<'_>,
    request: ListFunctionEventInvokeConfigsRequest,
) -> Result<ListFunctionEventInvokeConfigsResponse, Error> {
    let configs = describe(&*named(caller, &request.function_name, None)?).into_iter().collect();
    Ok(ListFunctionEventInvokeConfigsResponse { function_event_invoke_configs: Some(configs), next_marker: None })
}

pub async fn delete(caller: &Caller<'_>, request: DeleteFunctionEventInvokeConfigRequest) -> Result<(), Error> {
    let mut change = Change::begin(caller, &request.function_name, request.qualifier.as_deref()).await?;
    change.new.event_invoke_config.take().ok_or_else(|| not_configured(&change.old))?;
    change.commit().await.map(drop)
}

fn describe(function: &Function) -> Result<FunctionEventInvokeConfig, Error> {
    let config = function.event_invoke_config.clone().ok_or_else(|| not_configured(function))?;
    Ok(FunctionEventInvokeConfig {
        last_modified: Some(Timestamp::from_millis(config.modified_at.0)),
        function_arn: Some(format!("{}:{LATEST}", function.arn)),
        maximum_retry_attempts: config.maximum_retry_attempts.map(u32::cast_signed),
        maximum_event_age_in_seconds: config.maximum_event_age_seconds.map(u32::cast_signed),
        destination_config: Some(DestinationConfig {
            on_success: Some(OnSuccess { destination: config.on_success }),
            on_failure: Some(OnFailure { destination: config.on_failure }),
        }),
    })
}

fn not_configured(function: &Function) -> Error {
    RESOURCE_NOT_FOUND.with(format!("The function {}:{LATEST} doesn't have an EventInvokeConfig", function.arn))
}

fn check_destination(caller: &Caller, function: &Function, arn: Option<String>) -> Result<Option<String>, Error> {
    if arn.as_ref().is_some_and(|arn| split_qualifier(arn).0 == &*function.arn) {
        return Err(invalid("You can't specify the function as a destination for itself."));
    }
    let kinds = [Kind::Queue, Kind::Topic, Kind::Function, Kind::Bus];
    check_target(caller, arn, &kinds, "a standard queue or topic, a function or an event bus")
}

pub fn check_dead_letter_target(caller: &Caller, arn: Option<String>) -> Result<Option<String>, Error> {
    check_target(caller, arn, &[Kind::Queue, Kind::Topic], "a standard queue or topic")
}

/// An empty ARN removes the target.
fn check_target(caller: &Caller, arn: Option<String>, kinds: &[Kind], wanted: &str) -> Result<Option<String>, Error> {
    let Some(arn) = arn.filter(|arn| !arn.is_empty()) else { return Ok(None) };
    let kind = Kind::served(caller.engine, &arn).map_err(|error| invalid(error.0))?;
    if !kinds.contains(&kind) || arn.ends_with(".fifo") {
        return Err(invalid(format!("The destination ARN {arn} is invalid. It must be that of {wanted}.")));
    }
    Ok(Some(arn))
}

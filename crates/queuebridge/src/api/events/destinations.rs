//! API destinations.

use std::num::NonZeroU32;
use std::sync::Arc;

use engine::Definition;
use engine::destinations::ApiDestination;
use uuid::Uuid;
use wire::Error;
use wire::events::error::{RESOURCE_ALREADY_EXISTS, RESOURCE_NOT_FOUND};
use wire::events::{
    self, CreateApiDestinationRequest, CreateApiDestinationResponse, DeleteApiDestinationRequest,
    DeleteApiDestinationResponse, DescribeApiDestinationRequest, DescribeApiDestinationResponse,
    ListApiDestinationsRequest, ListApiDestinationsResponse, UpdateApiDestinationRequest, UpdateApiDestinationResponse,
};

use super::scope::{self, invalid, non_empty, time};
use crate::api::{Caller, paging};

/// AWS's default `InvocationRateLimitPerSecond`.
const RATE_DEFAULT: NonZeroU32 = NonZeroU32::new(300).unwrap();

pub fn arn_without_id(caller: &Caller, name: &str) -> String {
    caller.arn("events", &format!("api-destination/{name}"))
}

fn find(caller: &Caller, name: &str, verb: &str) -> Result<Arc<ApiDestination>, Error> {
    caller.engine.api_destination(&arn_without_id(caller, name)).ok_or_else(|| {
        let message = format!("Failed to {verb} the api-destination(s). An api-destination '{name}' does not exist.");
        RESOURCE_NOT_FOUND.with(message)
    })
}

fn rate(given: Option<i32>) -> Option<NonZeroU32> {
    NonZeroU32::new(given?.unsigned_abs())
}

/// Another account's connection is not found, or its secrets could be sent anywhere.
fn own_connection(caller: &Caller, arn: String) -> Result<String, Error> {
    if arn.starts_with(&caller.arn("events", "")) && caller.engine.connection(&arn).is_some() {
        return Ok(arn);
    }
    Err(RESOURCE_NOT_FOUND.with(format!("Connection '{arn}' does not exist.")))
}

fn endpoint(url: String) -> Result<String, Error> {
    outbound::destination::Destination::check_endpoint(&url)
        .map(|()| url)
        .map_err(|failure| invalid("InvocationEndpoint", failure.message))
}

pub async fn create(
    caller: &Caller<'_>,
    request: CreateApiDestinationRequest,
) -> Result<CreateApiDestinationResponse, Error> {
    let mut edit = caller.engine.edit().await?;
    let (arn, now) = (arn_without_id(caller, &request.name), caller.engine.clock.now());
    if caller.engine.api_destination(&arn).is_some() {
        return Err(RESOURCE_ALREADY_EXISTS.with(format!("An api-destination '{}' already exists.", request.name)));
    }
    let limit = caller.engine.settings.limits.api_destinations;
    scope::check_quota::<ApiDestination>(caller, &arn_without_id(caller, ""), limit)?;
    let destination = edit.put(ApiDestination {
        arn: format!("{arn}/{}", Uuid::new_v4()),
        name: request.name,
        description: non_empty(request.description),
        endpoint: endpoint(request.invocation_endpoint)?,
        connection_arn: own_connection(caller, request.connection_arn)?,
        method: request.http_method,
        rate_per_second: rate(request.invocation_rate_limit_per_second).unwrap_or(RATE_DEFAULT),
        created_at: now,
        modified_at: now,
        limiter: Arc::default(),
    });
    edit.commit().await?;
    let events::ApiDestination {
        api_destination_arn, api_destination_state, creation_time, last_modified_time, ..
    } = summary(caller, &destination);
    Ok(CreateApiDestinationResponse { api_destination_arn, api_destination_state, creation_time, last_modified_time })
}

/// What the request leaves out stays as it is.
pub async fn update(
    caller: &Caller<'_>,
    request: UpdateApiDestinationRequest,
) -> Result<UpdateApiDestinationResponse, Error> {
    let mut edit = caller.engine.edit().await?;
    let old = ApiDestination::clone(&*find(caller, &request.name, "update")?);
    let destination = edit.put(ApiDestination {
        description: non_empty(request.description.or(old.description)),
        endpoint: request.invocation_endpoint.map_or(Ok(old.endpoint), endpoint)?,
        connection_arn: request.connection_arn.map_or(Ok(old.connection_arn), |arn| own_connection(caller, arn))?,
        method: request.http_method.unwrap_or(old.method),
        rate_per_second: rate(request.invocation_rate_limit_per_second).unwrap_or(old.rate_per_second),
        modified_at: caller.engine.clock.now(),
        ..old
    });
    edit.commit().await?;
    let shown = summary(caller, &destination);
    Ok(UpdateApiDestinationResponse {
        api_destination_arn: shown.api_destination_arn,
        api_destination_state: shown.api_destination_state,
        creation_time: shown.creation_time,
        last_modified_time: shown.last_modified_time,
    })
}

pub async fn delete(
    caller: &Caller<'_>,
    request: DeleteApiDestinationRequest,
) -> Result<DeleteApiDestinationResponse, Error> {
    let mut edit = caller.engine.edit().await?;
    edit.remove::<ApiDestination>(find(caller, &request.name, "delete")?.name());
    edit.commit().await?;
    Ok(DeleteApiDestinationResponse {})
}

pub async fn describe(
    caller: &Caller<'_>,
    request: DescribeApiDestinationRequest,
) -> Result<DescribeApiDestinationResponse, Error> {
    let destination = find(caller, &request.name, "describe")?;
    let shown = summary(caller, &destination);
    Ok(DescribeApiDestinationResponse {
        api_destination_arn: shown.api_destination_arn,
        name: shown.name,
        description: destination.description.clone(),
        api_destination_state: shown.api_destination_state,
        connection_arn: shown.connection_arn,
        invocation_endpoint: shown.invocation_endpoint,
        http_method: shown.http_method,
        invocation_rate_limit_per_second: shown.invocation_rate_limit_per_second,
        creation_time: shown.creation_time,
        last_modified_time: shown.last_modified_time,
    })
}

pub async fn list(
    caller: &Caller<'_>,
    request: ListApiDestinationsRequest,
) -> Result<ListApiDestinationsResponse, Error> {
    let prefix = arn_without_id(caller, request.name_prefix.as_deref().unwrap_or_default());
    let keep = |one: &ApiDestination| request.connection_arn.as_ref().is_none_or(|arn| *arn == one.connection_arn);
    let (token, limit) = (request.next_token.as_deref(), scope::page_limit(request.limit));
    let page = paging::page(&caller.engine.catalog, &prefix, token, limit, keep).map_err(scope::invalid_token)?;
    let destinations = page.items.iter().map(|destination| summary(caller, destination)).collect();
    Ok(ListApiDestinationsResponse { api_destinations: Some(destinations), next_token: page.next_token })
}

fn summary(caller: &Caller, destination: &ApiDestination) -> events::ApiDestination {
    events::ApiDestination {
        api_destination_arn: Some(destination.arn.clone()),
        name: Some(destination.name.clone()),
        api_destination_state: Some(if destination.is_active(caller.engine) { "ACTIVE" } else { "INACTIVE" }.into()),
        connection_arn: Some(destination.connection_arn.clone()),
        invocation_endpoint: Some(destination.endpoint.clone()),
        http_method: Some(destination.method.clone()),
        invocation_rate_limit_per_second: destination.rate_per_second.get().try_into().ok(),
        creation_time: Some(time(destination.created_at)),
        last_modified_time: Some(time(destination.modified_at)),
    }
}

//! Event buses.

use std::sync::Arc;

use engine::buses::{Bus, DEFAULT_BUS, Rule};
use wire::Error;
use wire::error::common::VALIDATION;
use wire::events::error::RESOURCE_ALREADY_EXISTS;
use wire::events::{
    CreateEventBusRequest, CreateEventBusResponse, DeadLetterConfig, DeleteEventBusRequest, DescribeEventBusRequest,
    DescribeEventBusResponse, EventBus, ListEventBusesRequest, ListEventBusesResponse, LogConfig,
    UpdateEventBusRequest, UpdateEventBusResponse,
};

use super::scope::{self, invalid, non_empty, time};
use super::{tagging, targets};
use crate::api::tags::Tags;
use crate::api::{Caller, paging};

pub async fn create(caller: &Caller<'_>, request: CreateEventBusRequest) -> Result<CreateEventBusResponse, Error> {
    if request.event_source_name.is_some() || request.name.contains('/') {
        let reason = "A name with a slash is a partner's, and queuebridge does not support partner event sources.";
        return Err(invalid(if request.event_source_name.is_some() { "EventSourceName" } else { "Name" }, reason));
    }

    let (engine, now) = (caller.engine, Some(caller.engine.clock.now()));
    let bus = Bus {
        arn: scope::bus_arn(caller, Some(&request.name))?,
        description: non_empty(request.description),
        policy: None,
        key: scope::key(caller, request.kms_key_identifier)?,
        dead_letter_arn: dead_letter_arn(caller, request.dead_letter_config.as_ref())?,
        log_config: request.log_config.map(check_log_config).transpose()?,
        created_at: now,
        modified_at: now,
        tags: tagging::with(&Tags::new(), request.tags.unwrap_or_default())?,
    };
    let mut edit = engine.edit().await?;
    if Bus::find(engine, &bus.arn).is_some() {
        return Err(RESOURCE_ALREADY_EXISTS.with(format!("Event bus {} already exists.", request.name)));
    }
    let is_custom = |bus: &&Arc<Bus>| bus.short_name() != DEFAULT_BUS;
    let count = engine.catalog.scan(&caller.arn("events", "event-bus/"), None, |all| all.filter(is_custom).count());
    if count >= engine.settings.limits.event_buses {
        return Err(scope::limit_exceeded());
    }
    let bus = edit.put(bus);
    edit.commit().await?;
    Ok(CreateEventBusResponse {
        event_bus_arn: Some(bus.arn.clone()),
        description: bus.description.clone(),
        kms_key_identifier: bus.key.clone(),
        dead_letter_config: dead_letter_config(&bus),
        log_config: bus.log_config.clone(),
    })
}

/// What the request leaves out stays as it is.
pub async fn update(caller: &Caller<'_>, request: UpdateEventBusRequest) -> Result<UpdateEventBusResponse, Error> {
    let bus = change(caller, request.name.as_deref(), |bus| {
        if request.description.is_some() {
            bus.description = non_empty(request.description);
        }
        if let Some(config) = &request.dead_letter_config {
            bus.dead_letter_arn = dead_letter_arn(caller, Some(config))?;
        }
        if request.kms_key_identifier.is_some() {
            bus.key = scope::key(caller, request.kms_key_identifier)?;
        }
        if let Some(config) = request.log_config {
            bus.log_config = Some(check_log_config(config)?);
        }
        Ok(())
    })
    .await?;
    Ok(UpdateEventBusResponse {
        arn: Some(bus.arn.clone()),
        name: Some(bus.short_name().to_owned()),
        kms_key_identifier: bus.key.clone(),
        description: bus.description.clone(),
        dead_letter_config: dead_letter_config(&bus),
        log_config: bus.log_config.clone(),
    })
}

pub async fn change(
    caller: &Caller<'_>,
    name_or_arn: Option<&str>,
    apply: impl FnOnce(&mut Bus) -> Result<(), Error>,
) -> Result<Arc<Bus>, Error> {
    let mut edit = caller.engine.edit().await?;
    let mut bus = Arc::unwrap_or_clone(scope::bus(caller, name_or_arn)?);
    let old_key = bus.key.clone();
    apply(&mut bus)?;
    if bus.key != old_key {
        bus.rekey(caller.engine, &mut edit).map_err(scope::locked)?;
    }
    bus.modified_at = Some(caller.engine.clock.now());
    bus.created_at = bus.created_at.or(bus.modified_at);
    let bus = edit.put(bus);
    edit.commit().await?;
    Ok(bus)
}

pub async fn delete(caller: &Caller<'_>, request: DeleteEventBusRequest) -> Result<(), Error> {
    if request.name == DEFAULT_BUS {
        return Err(VALIDATION.with("Cannot delete event bus default."));
    }
    let arn = scope::bus_arn(caller, Some(&request.name))?;
    let mut edit = caller.engine.edit().await?;
    if let Some(rule) = caller.engine.catalog.scan::<Rule, _>(&Rule::key(&arn, ""), None, |all| all.next().cloned()) {
        let rule = rule.short_name();
        return Err(VALIDATION.with(format!("Event bus can't be deleted since it has rules, such as {rule}.")));
    }
    edit.remove::<Bus>(&arn);
    Ok(edit.commit().await?)
}

pub async fn describe(
    caller: &Caller<'_>,
    request: DescribeEventBusRequest,
) -> Result<DescribeEventBusResponse, Error> {
    let bus = scope::bus(caller, request.name.as_deref())?;
    let EventBus { name, arn, description, policy, creation_time, last_modified_time, managed_by } = summary(&bus);
    Ok(DescribeEventBusResponse {
        kms_key_identifier: bus.key.clone(),
        dead_letter_config: dead_letter_config(&bus),
        log_config: bus.log_config.clone(),
        name,
        arn,
        description,
        policy,
        creation_time,
        last_modified_time,
        managed_by,
    })
}

pub async fn list(caller: &Caller<'_>, request: ListEventBusesRequest) -> Result<ListEventBusesResponse, Error> {
    let prefix = caller.arn("events", &format!("event-bus/{}", request.name_prefix.unwrap_or_default()));
    let (mut buses, default) = (caller.engine.catalog.list::<Bus>(&prefix), scope::bus(caller, None)?);
    if let Err(place) = buses.binary_search_by(|bus| bus.arn.cmp(&default.arn))
        && default.arn.starts_with(&prefix)
    {
        buses.insert(place, default);
    }
    let (token, limit) = (request.next_token.as_deref(), scope::page_limit(request.limit));
    let (buses, next_token) =
        paging::slice(&buses, |bus| &bus.arn, &prefix, token, limit).map_err(scope::invalid_token)?;
    Ok(ListEventBusesResponse { event_buses: Some(buses.iter().map(|bus| summary(bus)).collect()), next_token })
}

fn summary(bus: &Bus) -> EventBus {
    EventBus {
        name: Some(bus.short_name().to_owned()),
        arn: Some(bus.arn.clone()),
        description: bus.description.clone(),
        policy: bus.policy.as_ref().map(|policy| policy.text().to_owned()),
        creation_time: bus.created_at.map(time),
        last_modified_time: bus.modified_at.map(time),
        managed_by: None,
    }
}

/// The bus writes to it as a service, which must not take the caller further than it could go itself.
fn dead_letter_arn(caller: &Caller, config: Option<&DeadLetterConfig>) -> Result<Option<String>, Error> {
    let arn = targets::dead_letter_arn(caller, config)?;
    arn.iter().try_for_each(|arn| crate::api::grants::require_sending(caller, arn))?;
    Ok(arn)
}

fn dead_letter_config(bus: &Bus) -> Option<DeadLetterConfig> {
    bus.dead_letter_arn.clone().map(|arn| DeadLetterConfig { arn: Some(arn) })
}

fn check_log_config(config: LogConfig) -> Result<LogConfig, Error> {
    match config.level.as_deref() {
        None | Some("OFF") => Ok(config),
        Some(_) => Err(invalid("LogConfig", "queuebridge does not support event bus logs, so Level must be OFF.")),
    }
}

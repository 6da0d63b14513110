//! Finds the bus or rule that a request names, and words what the handlers share.

use engine::keyring::KeyError;
use std::sync::Arc;

use engine::Definition;
use engine::buses::{Bus, BusArn, DEFAULT_BUS, EventPattern, Rule};
use wire::Error;
use wire::error::common::VALIDATION;
use wire::events::error::{INVALID_EVENT_PATTERN, LIMIT_EXCEEDED, MANAGED_RULE, RESOURCE_NOT_FOUND};

use crate::api::Caller;
use crate::api::paging::InvalidToken;

/// The length of a page when a request gives no `Limit` (AWS's largest).
const PAGE_DEFAULT: usize = 100;

pub fn page_limit(limit: Option<i32>) -> usize {
    limit.map_or(PAGE_DEFAULT, |limit| limit.unsigned_abs() as usize)
}

pub fn invalid_token(_: InvalidToken) -> Error {
    VALIDATION.with("Parameter NextToken is not valid.")
}

pub fn invalid(parameter: &str, reason: impl std::fmt::Display) -> Error {
    VALIDATION.with(format!("Parameter {parameter} is not valid. Reason: {reason}"))
}

pub fn limit_exceeded() -> Error {
    LIMIT_EXCEEDED.with("The requested resource exceeds the maximum number allowed.")
}

/// Refuses one more definition whose name starts with `prefix` if there are `limit` already.
pub fn check_quota<T: Definition>(caller: &Caller, prefix: &str, limit: usize) -> Result<(), Error> {
    let count = caller.engine.catalog.scan::<T, _>(prefix, None, |all| all.count());
    (count < limit).then_some(()).ok_or_else(limit_exceeded)
}

/// An empty text stands for none, as tools send it to clear a setting.
pub fn non_empty(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

pub fn time(time: shard::Timestamp) -> wire::Timestamp {
    wire::Timestamp::from_millis(time.0)
}

pub fn pattern(text: Option<String>) -> Result<Option<EventPattern>, Error> {
    non_empty(text).map(EventPattern::try_from).transpose().map_err(invalid_pattern)
}

pub fn invalid_pattern(error: pattern::PatternError) -> Error {
    INVALID_EVENT_PATTERN.with(error.to_string())
}

/// A `KmsKeyIdentifier` that can be used now.
pub fn key(caller: &Caller, name: Option<String>) -> Result<Option<String>, Error> {
    let name = non_empty(name);
    let key = name.as_deref().map(|name| caller.engine.keyring.key(name)).transpose();
    key.map(|_| name).map_err(|error| invalid("KmsKeyIdentifier", error))
}

pub fn locked(error: KeyError) -> Error {
    VALIDATION.with(error.to_string())
}

/// The ARN that an `EventBusName` stands for. It may be another account's.
pub fn any_bus_arn(caller: &Caller, name_or_arn: Option<&str>) -> String {
    match name_or_arn.unwrap_or(DEFAULT_BUS) {
        arn if arn.starts_with("arn:") => arn.to_owned(),
        name => caller.arn("events", &format!("event-bus/{name}")),
    }
}

/// The ARN of one of the caller's own buses, whether or not it exists.
pub fn bus_arn(caller: &Caller, name_or_arn: Option<&str>) -> Result<String, Error> {
    let arn = any_bus_arn(caller, name_or_arn);
    if BusArn::parse(&arn).is_none() || !arn.starts_with(&caller.arn("events", "")) {
        let reason = "queuebridge does not support managing an event bus of another account or region.";
        return Err(invalid("EventBusName", reason));
    }
    Ok(arn)
}

pub fn bus(caller: &Caller, name_or_arn: Option<&str>) -> Result<Arc<Bus>, Error> {
    bus_at(caller, &bus_arn(caller, name_or_arn)?)
}

/// The bus that a parameter gives by its ARN. Those of other accounts and regions are not found.
pub fn bus_at(caller: &Caller, arn: &str) -> Result<Arc<Bus>, Error> {
    Bus::find(caller.engine, arn).filter(|_| arn.starts_with(&caller.arn("events", ""))).ok_or_else(|| {
        let name = BusArn::parse(arn).map_or(arn, |bus| bus.name);
        RESOURCE_NOT_FOUND.with(format!("Event bus {name} does not exist."))
    })
}

pub fn rule(caller: &Caller, bus_name_or_arn: Option<&str>, name: &str) -> Result<Arc<Rule>, Error> {
    let bus = bus(caller, bus_name_or_arn)?;
    let missing = || RESOURCE_NOT_FOUND.with(format!("Rule {name} does not exist on EventBus {}.", bus.short_name()));
    let rule = caller.engine.catalog.get::<Rule>(&Rule::key(&bus.arn, name)).ok_or_else(missing)?;
    rule.protection.check().map_err(locked)?;
    Ok(rule)
}

pub fn refuse_managed(rule: &Rule) -> Result<(), Error> {
    match rule.archive {
        None => Ok(()),
        Some(_) => Err(MANAGED_RULE.with(format!(
            "Rule {} is managed by EventBridge for an archive. Change or delete the archive instead.",
            rule.short_name()
        ))),
    }
}

//! The resources on which EventBridge's operations are authorized. Only `PutEvents` reaches another account.

use engine::access::{Context, Resource};
use engine::buses::{Bus, Rule};
use wire::Error;
use wire::events::{CreateArchiveRequest, PutEventsRequestEntry, StartReplayRequest, UpdateApiDestinationRequest};

use super::tagging::{self, Tagged};
use super::{destinations, scope};
use crate::api::{Caller, resources};
use crate::auth::{Demand, Permit};

pub fn bus(caller: &Caller, demand: Demand, name_or_arn: Option<&str>) -> Result<Permit, Error> {
    resources::given(caller, demand, &scope::bus_arn(caller, name_or_arn)?)
}

pub fn rule(caller: &Caller, demand: Demand, bus: Option<&str>, name: &str) -> Result<Permit, Error> {
    resources::given(caller, demand, &Rule::arn(&scope::bus_arn(caller, bus)?, name))
}

/// A resource's ARN can be written in several ways, and policies must see the usual one.
pub fn tagged(caller: &Caller, demand: Demand, arn: &str) -> Result<Permit, Error> {
    match tagging::resource(caller, arn)? {
        Tagged::Bus(name) => bus(caller, demand, Some(name)),
        Tagged::Rule { bus, name } => rule(caller, demand, bus, name),
    }
}

/// A destination is sent its connection's secrets, so naming a connection takes a right to it.
pub fn destination(caller: &Caller, demand: Demand, name: &str, connection_arn: Option<&str>) -> Result<Permit, Error> {
    let permit = resources::own(caller, demand, "api-destination/", name)?;
    if let Some(arn) = connection_arn {
        let without_id = arn.match_indices('/').nth(1).map_or(arn, |(at, _)| &arn[..at]);
        resources::given(caller, demand, without_id)?;
    }
    Ok(permit)
}

/// A new endpoint is sent the secrets of the connection that the destination already has.
pub fn changed_destination(
    caller: &Caller,
    demand: Demand,
    request: &UpdateApiDestinationRequest,
) -> Result<Permit, Error> {
    let old = caller.engine.api_destination(&destinations::arn_without_id(caller, &request.name));
    let kept = old.as_ref().filter(|_| request.invocation_endpoint.is_some()).map(|old| &*old.connection_arn);
    destination(caller, demand, &request.name, request.connection_arn.as_deref().or(kept))
}

pub fn new_archive(caller: &Caller, demand: Demand, request: &CreateArchiveRequest) -> Result<Permit, Error> {
    resources::given(caller, demand, &request.event_source_arn)?;
    resources::own(caller, demand, "archive/", &request.archive_name)
}

pub fn new_replay(caller: &Caller, demand: Demand, request: &StartReplayRequest) -> Result<Permit, Error> {
    resources::given(caller, demand, &request.event_source_arn)?;
    resources::given(caller, demand, &request.destination.arn)?;
    resources::own(caller, demand, "replay/", &request.replay_name)
}

/// One entry that the caller may not send refuses the whole call, as on AWS. Each bus then has its say on each event,
/// which fails only that entry.
pub fn entries(caller: &Caller, demand: Demand, entries: &[PutEventsRequestEntry]) -> Result<Permit, Error> {
    for entry in entries.iter().filter(|_| !demand.identity.is_unrestricted()) {
        let arn = scope::any_bus_arn(caller, entry.event_bus_name.as_deref());
        let keys = [
            ("events:source", entry.source.as_deref().unwrap_or_default()),
            ("events:detail-type", entry.detail_type.as_deref().unwrap_or_default()),
            ("events:eventBusInvocation", "false"),
        ];
        let demand = Demand { context: Context { keys: &keys, ..demand.context }, ..demand };
        match caller.engine.catalog.get::<Bus>(&arn).filter(|_| demand.owns(&arn)) {
            Some(bus) => demand.shared(Resource::with_policy(&arn, bus.policy.as_ref()))?,
            None => demand.own_side(&arn)?,
        };
    }
    demand.anyone()
}

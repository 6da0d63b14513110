//! The ways of naming an operation's resource that the services share. These resources have no policies of their own.

use engine::access::Resource;
use wire::Error;

use super::Caller;
use crate::auth::{Demand, Permit};

/// One in the caller's account and region, of the action's service. `kind` is the start of its name, such as `pipe/`.
pub fn own(caller: &Caller, demand: Demand, kind: &str, name: &str) -> Result<Permit, Error> {
    let service = demand.action.split(':').next().unwrap_or_default();
    demand.private(Resource::new(&caller.arn(service, &[kind, name].concat())))
}

/// One that the request gives by its ARN. Without keys, where accounts keep no secrets, the handler explains what is
/// wrong with another account's.
pub fn given(caller: &Caller, demand: Demand, arn: &str) -> Result<Permit, Error> {
    if caller.engine.access.has_keys() { demand.private(Resource::new(arn)) } else { demand.own_side(arn) }
}

/// For an operation that a policy can allow only with `"Resource": "*"`.
pub fn all(_: &Caller, demand: Demand) -> Result<Permit, Error> {
    demand.private(Resource::new("*"))
}

/// For an operation that needs no permission.
pub fn none(_: &Caller, demand: Demand) -> Result<Permit, Error> {
    demand.anyone()
}

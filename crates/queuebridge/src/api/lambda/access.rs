//! The resources on which Lambda's operations are authorized. Another account can at most invoke a function.
//!
//! A local function has one version, so policies see its ARN without a qualifier.

use engine::access::{DEFAULT_ACCOUNT, Resource};
use engine::functions::split_qualifier;
use wire::Error;
use wire::lambda::InvocationRequest;

use super::{function_arn, mappings};
use crate::api::{Caller, resources};
use crate::auth::{Demand, Permit};

pub fn function(caller: &Caller, demand: Demand, name: &str) -> Result<Permit, Error> {
    let arn = function_arn(caller, name, None)?;
    let (arn, _) = split_qualifier(&arn);
    demand.private(Resource::with_policy(arn, caller.engine.function(arn).as_deref()))
}

pub fn mapping(caller: &Caller, demand: Demand, uuid: &str) -> Result<Permit, Error> {
    resources::own(caller, demand, "event-source-mapping:", uuid)
}

pub fn tagged(caller: &Caller, demand: Demand, arn: &str) -> Result<Permit, Error> {
    match mappings::uuid_in(caller, arn) {
        Some(uuid) => mapping(caller, demand, uuid),
        None => function(caller, demand, arn),
    }
}

pub fn invocation(caller: &Caller, demand: Demand, request: &InvocationRequest) -> Result<Permit, Error> {
    let (engine, qualified) =
        (caller.engine, function_arn(caller, &request.function_name, request.qualifier.as_deref())?);
    if let Some(function) = engine.function(&qualified) {
        return demand.shared(Resource::with_policy(&function.arn, Some(&*function)));
    }
    match engine.remotes.serving(&qualified) {
        // The operator's credentials for it are lent to the administrator's account, and to the function's.
        Some(_) if caller.account == DEFAULT_ACCOUNT => demand.own_side(&qualified),
        Some(_) => resources::given(caller, demand, &qualified),
        None => resources::given(caller, demand, split_qualifier(&qualified).0),
    }
}

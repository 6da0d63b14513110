//! The resources on which IAM's operations are authorized. None reaches another account.

use engine::access::{ManagedPolicy, Resource};
use wire::Error;

use super::{arn, roles};
use crate::api::{Caller, resources};
use crate::auth::{Demand, Permit};

/// Policies know a role by its ARN, whose path and case a request does not give.
pub fn role(caller: &Caller, demand: Demand, name: &str) -> Result<Permit, Error> {
    let arn = roles::find(caller, name).map_or_else(|_| arn(caller, "role", None, name), |role| role.arn.clone());
    demand.private(Resource::new(&arn))
}

pub fn policy(caller: &Caller, demand: Demand, arn: &str) -> Result<Permit, Error> {
    if ManagedPolicy::is_provided(arn) { demand.own_side(arn) } else { resources::given(caller, demand, arn) }
}

pub fn new(caller: &Caller, demand: Demand, kind: &str, path: &Option<String>, name: &str) -> Result<Permit, Error> {
    demand.private(Resource::new(&arn(caller, kind, path.as_deref(), name)))
}

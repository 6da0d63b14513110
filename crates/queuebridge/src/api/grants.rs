//! What a caller needs, beyond the operation itself, to set up something that acts later. Nobody gains a right by it.

use engine::access::{Grant, Resource};
use engine::queues::{Queue, SEND_ACTION};
use engine::targets::Service;
use wire::Error;

use super::Caller;

/// For what `service` will run, as `role_arn` or as itself.
pub fn of(caller: &Caller, service: Service, role_arn: Option<&str>) -> Result<Grant, Error> {
    caller.engine.grant(caller.identity, service, role_arn, &caller.context).map_err(Error::from)
}

/// For what is done later in the caller's own account with no role. A caller without a policy could grant itself
/// anything there, so it is not asked.
pub fn require(caller: &Caller, action: &str, resource: Resource) -> Result<(), Error> {
    if caller.identity.is_unrestricted() {
        return Ok(());
    }
    caller.identity.check(action, resource, &caller.context).map_err(Error::from)
}

pub fn require_sending(caller: &Caller, queue_arn: &str) -> Result<(), Error> {
    let queue = caller.engine.catalog.get::<Queue>(queue_arn);
    let policy = queue.as_ref().and_then(|queue| queue.attributes.policy.as_ref());
    require(caller, SEND_ACTION, Resource::with_policy(queue_arn, policy))
}

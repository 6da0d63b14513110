//! Queue URLs, and who may do what with the queue that one names.

use std::sync::Arc;

use engine::queues::{Queue, QueueUrl, no_such_queue};
use http::header::HOST;
use wire::Error;
use wire::policy::{Decision, Principal, Request, secure_transport};
use wire::sqs::error::ACCESS_DENIED;

use crate::api::Caller;

/// What a policy can grant to another account. Each covers its batch form.
pub const SHAREABLE: [&str; 8] = [
    "sqs:ChangeMessageVisibility",
    "sqs:DeleteMessage",
    "sqs:GetQueueAttributes",
    "sqs:GetQueueUrl",
    "sqs:ListDeadLetterSourceQueues",
    "sqs:PurgeQueue",
    "sqs:ReceiveMessage",
    "sqs:SendMessage",
];

/// What a policy cannot deny to the queue's own account, which could otherwise never mend it.
const REPAIRS: [&str; 2] = ["sqs:GetQueueAttributes", "sqs:SetQueueAttributes"];

pub fn url(caller: &Caller, Queue { account, region, name, .. }: &Queue) -> String {
    let (settings, scheme) = (&caller.engine.settings, caller.transport.scheme());
    match (&settings.queue_url_domain, caller.parts.headers.get(HOST).and_then(|host| host.to_str().ok())) {
        (Some(domain), _) => format!("{scheme}://sqs.{region}.{domain}/{account}/{name}"),
        (None, Some(host)) => format!("{scheme}://{host}/{account}/{name}"),
        (None, None) => format!("{}/{account}/{name}", settings.endpoint_url),
    }
}

pub fn queue(caller: &Caller, url: &str, action: &str) -> Result<Arc<Queue>, Error> {
    let QueueUrl { region, account, name } =
        QueueUrl::parse(&caller.engine.settings, url, caller.region, caller.account);
    let queue = named(caller, region, account, name)?;
    authorize(caller, &queue, action)?;
    Ok(queue)
}

pub fn named(caller: &Caller, region: &str, account: &str, name: &str) -> Result<Arc<Queue>, Error> {
    let arn = ["arn", wire::partition(region), "sqs", region, account, name].join(":");
    caller.engine.catalog.get(&arn).ok_or_else(no_such_queue)
}

pub fn authorize(caller: &Caller, queue: &Queue, action: &str) -> Result<(), Error> {
    let decision = queue.attributes.policy.as_ref().map_or(Decision::Silent, |policy| {
        let principal = Principal::Aws { account: caller.account, arn: &caller.principal_arn() };
        let context = [secure_transport(caller.transport.is_secure())];
        policy.evaluate(&Request { principal, action, resource: &queue.arn, context: &context })
    });
    let is_owner = caller.account == queue.account;
    let reason = match decision {
        Decision::Deny if !(is_owner && REPAIRS.contains(&action)) => {
            "with an explicit deny in a resource-based policy".into()
        }
        _ if is_owner => return Ok(()),
        Decision::Allow | Decision::Delegated if SHAREABLE.contains(&action) => return Ok(()),
        _ => format!("because no resource-based policy allows the {action} action"),
    };
    let (user, resource) = (caller.principal_arn(), &queue.arn);
    Err(ACCESS_DENIED
        .with(format!("User: {user} is not authorized to perform: {action} on resource: {resource} {reason}")))
}

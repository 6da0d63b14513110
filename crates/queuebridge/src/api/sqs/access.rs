//! Queue URLs, and who may do what with the queue that one names.

use std::sync::Arc;

use engine::access::Resource;
use engine::queues::{Queue, QueueUrl, no_such_queue};
use http::header::HOST;
use wire::Error;
use wire::sqs::GetQueueUrlRequest;

use crate::api::Caller;
use crate::auth::{Demand, Permit};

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

/// What a policy cannot deny to an unrestricted key of the queue's own account, which could otherwise never mend it.
const REPAIRS: [&str; 2] = ["sqs:GetQueueAttributes", "sqs:SetQueueAttributes"];

pub fn url(caller: &Caller, Queue { account, region, name, .. }: &Queue) -> String {
    let origin = caller.parts.headers.get(HOST).and_then(|host| Some((caller.transport.scheme(), host.to_str().ok()?)));
    QueueUrl { region, account, name }.text(&caller.engine.settings, origin)
}

/// For an operation on the queue that a URL names.
pub fn at_url(caller: &Caller, demand: Demand, url: &str) -> Result<Permit, Error> {
    decide(caller, demand, &url_arn(caller, url), no_such_queue)
}

/// For `GetQueueUrl`, which does not tell a queue that refuses the caller from one that is not there.
pub fn by_name(caller: &Caller, demand: Demand, request: &GetQueueUrlRequest) -> Result<Permit, Error> {
    let arn = named_arn(caller, request);
    decide(caller, demand, &arn, no_such_queue).or_else(|_| demand.own_side(&arn).and(Err(no_such_queue())))
}

/// As on AWS, a caller whose own policies allow the action learns that the queue is `missing`, in any account.
pub fn decide(caller: &Caller, demand: Demand, arn: &str, missing: impl FnOnce() -> Error) -> Result<Permit, Error> {
    let Some(queue) = caller.engine.catalog.get::<Queue>(arn) else {
        let permit = demand.own_side(arn)?;
        // The handler may find a queue that was created meanwhile, so it must be the caller's own.
        return if demand.owns(arn) { Ok(permit) } else { Err(missing()) };
    };
    let is_repair = demand.identity.is_unrestricted() && REPAIRS.contains(&demand.action);
    let policy = queue.attributes.policy.as_ref().filter(|_| !(is_repair && demand.owns(arn)));
    let resource = Resource::with_policy(arn, policy);
    if SHAREABLE.contains(&demand.action) { demand.shared(resource) } else { demand.private(resource) }
}

pub fn queue(caller: &Caller, url: &str) -> Result<Arc<Queue>, Error> {
    caller.engine.catalog.get(&url_arn(caller, url)).ok_or_else(no_such_queue)
}

pub fn named_arn(caller: &Caller, request: &GetQueueUrlRequest) -> String {
    let account = request.queue_owner_aws_account_id.as_deref().unwrap_or(caller.account);
    arn(QueueUrl { region: caller.region, account, name: &request.queue_name })
}

fn url_arn(caller: &Caller, url: &str) -> String {
    arn(QueueUrl::parse(&caller.engine.settings, url, caller.region, caller.account))
}

fn arn(QueueUrl { region, account, name }: QueueUrl) -> String {
    ["arn", wire::partition(region), "sqs", region, account, name].join(":")
}

//! Amazon SQS, over JSON and Query alike.

mod access;
mod attributes;
mod batch;
mod moves;
mod permissions;
mod queues;
mod receive;
mod send;
mod settle;

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use engine::queues::invalid_value;
use wire::Error;

pub use self::permissions::edit_statements;
use super::{operations, resources};

operations! {
    "sqs", |request|
    "AddPermission" on access::at_url(&request.queue_url) => permissions::add,
    "CancelMessageMoveTask" on moves::by_handle(&request.task_handle) => moves::cancel,
    "ChangeMessageVisibility" on access::at_url(&request.queue_url) => settle::change_visibility,
    "ChangeMessageVisibilityBatch" as "ChangeMessageVisibility" on access::at_url(&request.queue_url)
        => settle::change_visibility_batch,
    "CreateQueue" on resources::own("", &request.queue_name) => queues::create,
    "DeleteMessage" on access::at_url(&request.queue_url) => settle::delete,
    "DeleteMessageBatch" as "DeleteMessage" on access::at_url(&request.queue_url) => settle::delete_batch,
    "DeleteQueue" on access::at_url(&request.queue_url) => queues::delete,
    "GetQueueAttributes" on access::at_url(&request.queue_url) => queues::get_attributes,
    "GetQueueUrl" on access::by_name(request) => queues::get_url,
    "ListDeadLetterSourceQueues" on access::at_url(&request.queue_url) => queues::list_dead_letter_sources,
    "ListMessageMoveTasks" on moves::source(&request.source_arn) => moves::list,
    "ListQueueTags" on access::at_url(&request.queue_url) => queues::list_tags,
    "ListQueues" on resources::own("", "") => queues::list,
    "PurgeQueue" on access::at_url(&request.queue_url) => queues::purge,
    "ReceiveMessage" on access::at_url(&request.queue_url) => receive::receive,
    "RemovePermission" on access::at_url(&request.queue_url) => permissions::remove,
    "SendMessage" on access::at_url(&request.queue_url) => send::send,
    "SendMessageBatch" as "SendMessage" on access::at_url(&request.queue_url) => send::send_batch,
    "SetQueueAttributes" on access::at_url(&request.queue_url) => queues::set_attributes,
    "StartMessageMoveTask" on moves::both_ends(request) => moves::start,
    "TagQueue" on access::at_url(&request.queue_url) => queues::tag,
    "UntagQueue" on access::at_url(&request.queue_url) => queues::untag,
}

/// The longest queue name, batch entry id or permission label (AWS's limit).
const NAME_CHARS_MAX: usize = 80;
const VISIBILITY_SECONDS_MAX: u32 = 12 * 3600;
const WAIT_SECONDS_MAX: u32 = 20;

fn is_name(text: &str) -> bool {
    (1..=NAME_CHARS_MAX).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
}

fn within(parameter: &str, value: i32, range: RangeInclusive<u32>, reason: impl Display) -> Result<u32, Error> {
    let accepted = u32::try_from(value).ok().filter(|value| range.contains(value));
    accepted.ok_or_else(|| invalid_value(parameter, value, reason))
}

fn count(parameter: &str, value: i32, max: u32) -> Result<u32, Error> {
    within(parameter, value, 1..=max, format_args!("Must be between 1 and {max}, if provided."))
}

fn seconds(parameter: &str, value: i32, max: u32) -> Result<Duration, Error> {
    let seconds = within(parameter, value, 0..=max, format_args!("Must be >= 0 and <= {max}, if provided."))?;
    Ok(Duration::from_secs(seconds.into()))
}

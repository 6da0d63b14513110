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

use super::operations;

operations! {
    "AddPermission" => permissions::add,
    "CancelMessageMoveTask" => moves::cancel,
    "ChangeMessageVisibility" => settle::change_visibility,
    "ChangeMessageVisibilityBatch" => settle::change_visibility_batch,
    "CreateQueue" => queues::create,
    "DeleteMessage" => settle::delete,
    "DeleteMessageBatch" => settle::delete_batch,
    "DeleteQueue" => queues::delete,
    "GetQueueAttributes" => queues::get_attributes,
    "GetQueueUrl" => queues::get_url,
    "ListDeadLetterSourceQueues" => queues::list_dead_letter_sources,
    "ListMessageMoveTasks" => moves::list,
    "ListQueueTags" => queues::list_tags,
    "ListQueues" => queues::list,
    "PurgeQueue" => queues::purge,
    "ReceiveMessage" => receive::receive,
    "RemovePermission" => permissions::remove,
    "SendMessage" => send::send,
    "SendMessageBatch" => send::send_batch,
    "SetQueueAttributes" => queues::set_attributes,
    "StartMessageMoveTask" => moves::start,
    "TagQueue" => queues::tag,
    "UntagQueue" => queues::untag,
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

//! A queue's attributes, from and to the strings of the API.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;

use engine::queues::{
    Attributes, KEY_REUSE_SECONDS_DEFAULT, MESSAGE_BYTES_MAX, Queue, RedriveAllowPolicy, RedrivePermission,
    RedrivePolicy, invalid_value,
};
use engine::{Limits, PolicyDocument};
use serde::Deserialize;
use serde_json::{Value, json};
use shard::Depth;
use wire::Error;
use wire::sqs::error::{INVALID_ATTRIBUTE_NAME, INVALID_ATTRIBUTE_VALUE, OVER_LIMIT};

use super::{VISIBILITY_SECONDS_MAX, WAIT_SECONDS_MAX};

use crate::api::{Caller, grants};

/// Ours: it bounds what AWS's limits leave out, such as the white space of a policy.
const VALUE_BYTES_MAX: usize = 64 << 10;

// AWS's limits.
const MESSAGE_BYTES_MIN: u32 = 1024;
const RETENTION_SECONDS_MIN: u32 = 60;
const KEY_REUSE_SECONDS: RangeInclusive<u32> = 60..=86_400;
const KEY_ID_BYTES_MAX: usize = 2048;
const RECEIVE_COUNTS: RangeInclusive<u32> = 1..=1000;
const SOURCE_QUEUES_MAX: usize = 10;
const POLICY_BYTES_MAX: usize = 8192;
const POLICY_STATEMENTS_MAX: usize = 20;
const POLICY_PRINCIPALS_MAX: usize = 50;
const POLICY_CONDITIONS_MAX: usize = 10;

pub type Texts = BTreeMap<String, String>;

pub fn unknown(name: &str) -> Error {
    INVALID_ATTRIBUTE_NAME.with(format!("Unknown Attribute {name}."))
}

fn invalid(name: &str) -> Error {
    INVALID_ATTRIBUTE_VALUE.with(format!("Invalid value for the parameter {name}."))
}

fn invalid_because(name: &str, reason: impl Display) -> Error {
    INVALID_ATTRIBUTE_VALUE.with(format!("Invalid value for the parameter {name}. Reason: {reason}"))
}

/// Each attribute of the queue by name, with its value if it is set.
pub fn read(queue: &Queue, depth: Depth) -> [(&'static str, Option<String>); 21] {
    fn text(value: impl Display) -> Option<String> {
        Some(value.to_string())
    }
    let set = &queue.attributes;
    let of_fifo = |value: &dyn Display| set.fifo.then(|| value.to_string());
    let redrive = set.redrive_policy.as_ref().map(|RedrivePolicy { dead_letter_arn, max_receive_count }| {
        json!({ "deadLetterTargetArn": dead_letter_arn, "maxReceiveCount": max_receive_count })
    });
    let key_reuse = Some(set.kms_key_reuse_seconds)
        .filter(|seconds| set.kms_key_id.is_some() || *seconds != KEY_REUSE_SECONDS_DEFAULT);
    [
        ("ApproximateNumberOfMessages", text(depth.visible)),
        ("ApproximateNumberOfMessagesDelayed", text(depth.delayed)),
        ("ApproximateNumberOfMessagesNotVisible", text(depth.in_flight)),
        ("ContentBasedDeduplication", of_fifo(&set.content_based_deduplication)),
        ("CreatedTimestamp", text(queue.created_at.0 / 1000)),
        ("DeduplicationScope", of_fifo(&if set.deduplicates_by_group { "messageGroup" } else { "queue" })),
        ("DelaySeconds", text(set.delay_seconds)),
        ("FifoQueue", of_fifo(&true)),
        ("FifoThroughputLimit", of_fifo(&if set.throughput_by_group { "perMessageGroupId" } else { "perQueue" })),
        ("KmsDataKeyReusePeriodSeconds", key_reuse.and_then(text)),
        ("KmsMasterKeyId", set.kms_key_id.clone()),
        ("LastModifiedTimestamp", text(queue.modified_at.0 / 1000)),
        ("MaximumMessageSize", text(set.maximum_message_size)),
        ("MessageRetentionPeriod", text(set.retention_seconds)),
        ("Policy", set.policy.as_ref().and_then(|policy| text(policy.text()))),
        ("QueueArn", text(&queue.arn)),
        ("ReceiveMessageWaitTimeSeconds", text(set.receive_wait_seconds)),
        ("RedriveAllowPolicy", set.redrive_allow_policy.as_ref().and_then(|policy| text(json!(policy)))),
        ("RedrivePolicy", redrive.and_then(text)),
        ("SqsManagedSseEnabled", text(set.managed_encryption)),
        ("VisibilityTimeout", text(set.visibility_timeout_seconds)),
    ]
}

/// The queue with the `given` attributes. The caller holds the right to edit, so the dead-letter queue stays as seen.
pub fn changed(caller: &Caller, queue: &Queue, given: &Texts) -> Result<Queue, Error> {
    let engine = caller.engine;
    let mut queue = queue.clone();
    let attributes = &mut queue.attributes;
    for (name, value) in given {
        set(attributes, name, value, &engine.settings.limits)?;
    }
    if attributes.managed_encryption {
        if given.get("KmsMasterKeyId").is_some_and(|key| !key.is_empty()) {
            return Err(INVALID_ATTRIBUTE_NAME.with(
                "You can use one type of server-side encryption (SSE) at one time. You can either enable KMS SSE or SQS SSE.",
            ));
        }
        attributes.kms_key_id = None;
    }
    if attributes.throughput_by_group && !attributes.deduplicates_by_group {
        let reason = "To set it to perMessageGroupId, the DeduplicationScope must be messageGroup.";
        return Err(invalid_because("FifoThroughputLimit", reason));
    }
    if let Some((text, policy)) = given.get("RedrivePolicy").zip(queue.attributes.redrive_policy.as_ref()) {
        queue.check_dead_letter_queue(engine, policy).map_err(|reason| invalid_value("RedrivePolicy", text, reason))?;
        grants::require_sending(caller, &policy.dead_letter_arn)?;
    }
    Ok(queue)
}

/// In the order of their names, `KmsMasterKeyId` is set before `SqsManagedSseEnabled`.
fn set(attributes: &mut Attributes, name: &str, value: &str, limits: &Limits) -> Result<(), Error> {
    let number = |range: RangeInclusive<u32>| {
        value.parse().ok().filter(|number| range.contains(number)).ok_or_else(|| invalid(name))
    };
    let flag = || value.to_ascii_lowercase().parse::<bool>().map_err(|_| invalid(name));
    let choice = |no, yes| if value == no || value == yes { Ok(value == yes) } else { Err(invalid(name)) };
    let present = Some(value).filter(|value| !value.is_empty());
    match name {
        _ if value.len() > VALUE_BYTES_MAX => {
            return Err(invalid_because(name, format_args!("It has more than {VALUE_BYTES_MAX} bytes.")));
        }
        "DelaySeconds" => attributes.delay_seconds = number(0..=limits.delay_seconds)?,
        "MaximumMessageSize" => attributes.maximum_message_size = number(MESSAGE_BYTES_MIN..=MESSAGE_BYTES_MAX)?,
        "MessageRetentionPeriod" => {
            attributes.retention_seconds = number(RETENTION_SECONDS_MIN..=limits.retention_seconds)?
        }
        "ReceiveMessageWaitTimeSeconds" => attributes.receive_wait_seconds = number(0..=WAIT_SECONDS_MAX)?,
        "VisibilityTimeout" => attributes.visibility_timeout_seconds = number(0..=VISIBILITY_SECONDS_MAX)?,
        "Policy" => attributes.policy = present.map(policy).transpose()?,
        "RedrivePolicy" => attributes.redrive_policy = present.map(redrive_policy).transpose()?,
        "RedriveAllowPolicy" => attributes.redrive_allow_policy = present.map(redrive_allow_policy).transpose()?,
        "KmsDataKeyReusePeriodSeconds" => attributes.kms_key_reuse_seconds = number(KEY_REUSE_SECONDS)?,
        "KmsMasterKeyId" if value.len() > KEY_ID_BYTES_MAX => return Err(invalid(name)),
        "KmsMasterKeyId" => {
            attributes.kms_key_id = present.map(String::from);
            attributes.managed_encryption &= present.is_none();
        }
        "SqsManagedSseEnabled" => attributes.managed_encryption = flag()?,
        "DeduplicationScope" | "FifoThroughputLimit" if !attributes.fifo => {
            return Err(
                INVALID_ATTRIBUTE_NAME.with(format!("You can specify the {name} only when FifoQueue is set to true."))
            );
        }
        "DeduplicationScope" => attributes.deduplicates_by_group = choice("queue", "messageGroup")?,
        "FifoThroughputLimit" => attributes.throughput_by_group = choice("perQueue", "perMessageGroupId")?,
        "ContentBasedDeduplication" if attributes.fifo => attributes.content_based_deduplication = flag()?,
        "FifoQueue" if attributes.fifo => {
            flag()?.then_some(()).ok_or_else(|| invalid_because(name, "Modifying queue type is not supported."))?;
        }
        _ => return Err(unknown(name)),
    }
    Ok(())
}

fn redrive_policy(text: &str) -> Result<RedrivePolicy, Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase", deny_unknown_fields)]
    struct Given {
        dead_letter_target_arn: String,
        max_receive_count: Value,
    }
    let refuse = |reason: String| invalid_value("RedrivePolicy", text, reason);
    let given: Given = serde_json::from_str(text).map_err(|error| refuse(format!("{error}.")))?;
    let count = given.max_receive_count;
    let count = count.as_str().map_or_else(|| count.to_string(), String::from);
    let max_receive_count = count.parse().ok().filter(|count| RECEIVE_COUNTS.contains(count)).ok_or_else(|| {
        let (min, max) = RECEIVE_COUNTS.into_inner();
        refuse(format!(
            "Invalid value for maxReceiveCount: {count}, valid values are from {min} to {max} both inclusive."
        ))
    })?;
    Ok(RedrivePolicy { dead_letter_arn: given.dead_letter_target_arn, max_receive_count })
}

fn redrive_allow_policy(text: &str) -> Result<RedriveAllowPolicy, Error> {
    let refuse = |reason: String| invalid_value("RedriveAllowPolicy", text, reason);
    let policy: RedriveAllowPolicy = serde_json::from_str(text).map_err(|error| refuse(format!("{error}.")))?;
    let sources = policy.source_queue_arns.as_deref().unwrap_or_default();
    let counts = if policy.redrive_permission == RedrivePermission::ByQueue { 1..=SOURCE_QUEUES_MAX } else { 0..=0 };
    if !counts.contains(&sources.len()) || sources.iter().any(|arn| arn.parse::<wire::Arn>().is_err()) {
        return Err(refuse(format!(
            "Only byQueue takes sourceQueueArns, and it needs 1 to {SOURCE_QUEUES_MAX} queue ARNs."
        )));
    }
    Ok(policy)
}

/// A member of a policy that may be one value or a list.
pub fn listed(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(values) => values,
        one => std::slice::from_ref(one),
    }
}

pub fn policy(text: &str) -> Result<PolicyDocument, Error> {
    let at_most = |count: usize, max: usize, what: &str| {
        let refusal = || OVER_LIMIT.with(format!("The policy has {count} {what}, and the maximum allowed is {max}."));
        (count <= max).then_some(()).ok_or_else(refusal)
    };
    let document: Value = serde_json::from_str(text).map_err(|_| invalid("Policy"))?;
    // AWS stores a policy without its white space.
    at_most(document.to_string().len(), POLICY_BYTES_MAX, "bytes")?;
    let policy = PolicyDocument::try_from(text.to_owned()).map_err(|reason| invalid_because("Policy", reason))?;
    let statements = listed(&document["Statement"]);
    let members = |element: &'static str| {
        statements.iter().filter_map(move |one| one[element].as_object()).flat_map(|map| map.values())
    };
    let principals = members("Principal").chain(members("NotPrincipal")).map(|names| listed(names).len());
    let conditions = members("Condition").filter_map(Value::as_object).map(|keys| keys.len());
    at_most(statements.len(), POLICY_STATEMENTS_MAX, "statements")?;
    at_most(principals.sum(), POLICY_PRINCIPALS_MAX, "principals")?;
    at_most(conditions.sum(), POLICY_CONDITIONS_MAX, "conditions")?;
    Ok(policy)
}

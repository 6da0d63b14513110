//! SendMessage and its batch form.

use std::collections::BTreeMap;
use std::time::Duration;

use engine::metrics::Stat;
use engine::queues::{
    Draft, MESSAGE_BYTES_MAX, Prepared, Queue, WRONG_QUEUE_TYPE, attributes_md5, bodies_md5, check_attribute,
    delivered_value, hex, invalid_value, sequence_number,
};
use shard::{Attribute, Sent};
use wire::Error;
use wire::sqs::error::{BATCH_REQUEST_TOO_LONG, INVALID_PARAMETER_VALUE, UNSUPPORTED_OPERATION};
use wire::sqs::{
    MessageAttributeValue, MessageSystemAttributeValue, SendMessageBatchRequest, SendMessageBatchRequestEntry as Entry,
    SendMessageBatchResult, SendMessageBatchResultEntry as Accepted, SendMessageRequest, SendMessageResult,
};

use super::batch::{self, Results};
use super::{access, within};
use crate::api::Caller;

/// AWS's limit for one message.
const ATTRIBUTES_MAX: usize = 10;
const TRACE_ATTRIBUTE: &str = "AWSTraceHeader";
/// Ours: the trace header does not count towards a message's size, so it needs a bound of its own.
const TRACE_BYTES_MAX: usize = 8192;

pub async fn send(caller: &Caller<'_>, request: SendMessageRequest) -> Result<SendMessageResult, Error> {
    let queue = access::queue(caller, &request.queue_url)?;
    let entry = Entry {
        id: String::new(),
        message_body: request.message_body,
        delay_seconds: request.delay_seconds,
        message_attributes: request.message_attributes,
        message_system_attributes: request.message_system_attributes,
        message_deduplication_id: request.message_deduplication_id,
        message_group_id: request.message_group_id,
    };
    let accepted = batch::only(send_all(caller, &queue, vec![draft(caller, &queue, &entry)]).await?)?;
    Ok(SendMessageResult {
        md5_of_message_body: Some(accepted.md5_of_message_body),
        md5_of_message_attributes: accepted.md5_of_message_attributes,
        md5_of_message_system_attributes: accepted.md5_of_message_system_attributes,
        message_id: Some(accepted.message_id),
        sequence_number: accepted.sequence_number,
    })
}

pub async fn send_batch(
    caller: &Caller<'_>,
    mut request: SendMessageBatchRequest,
) -> Result<SendMessageBatchResult, Error> {
    let queue = access::queue(caller, &request.queue_url)?;
    let ids = batch::ids("SendMessageBatch", &mut request.entries, |entry| &mut entry.id)?;
    let drafts: Results<_> = request.entries.iter().map(|entry| draft(caller, &queue, entry)).collect();
    let mut size = 0;
    for (draft, _) in drafts.iter().flatten() {
        queue.require_fifo_ids(draft).map_err(|error| INVALID_PARAMETER_VALUE.with(error.message().to_owned()))?;
        size += draft.size();
    }
    if size > MESSAGE_BYTES_MAX as usize {
        let message =
            format!("Batch requests cannot be longer than {MESSAGE_BYTES_MAX} bytes. You have sent {size} bytes.");
        return Err(BATCH_REQUEST_TOO_LONG.with(message));
    }
    let results = send_all(caller, &queue, drafts).await?;
    let (successful, failed) = batch::split(ids, results, |id, accepted| Accepted { id, ..accepted });
    Ok(SendMessageBatchResult { successful, failed })
}

async fn send_all(
    caller: &Caller<'_>,
    queue: &Queue,
    drafts: Results<(Draft<'_>, Accepted)>,
) -> Result<Results<Accepted>, Error> {
    caller.engine.check_room()?;
    let (now, mut messages) = (caller.engine.clock.now(), Vec::with_capacity(drafts.len()));
    let mut digests = bodies_md5(drafts.iter().flatten().map(|(draft, _)| draft.body)).into_iter();
    let mut prepare = |(draft, accepted): (Draft, Accepted)| {
        let body_md5 = digests.next().expect("each draft was hashed");
        // Only now, because SDKs compare the answer's digest with the attributes as they sent them.
        let values: Vec<_> = draft.attributes.iter().map(delivered_value).collect();
        let attributes = draft.attributes.iter().zip(&values).map(|(one, value)| Attribute { value, ..*one }).collect();
        let size = draft.size() as u64;
        let draft = Draft { attributes, body_md5: Some(body_md5), ..draft };
        let Prepared { message, id } = queue.prepare(caller.engine, draft, now)?;
        let key = message.deduplication;
        messages.push(message);
        Ok((id, key, size, Accepted { md5_of_message_body: hex(&body_md5), ..accepted }))
    };
    let prepared = drafts.into_iter().map(|draft| draft.and_then(&mut prepare)).collect();
    let sent = caller.engine.shard(queue.address.shard).send(queue.address.id, messages).await?;
    let meter = queue.meter(caller.engine);
    Ok(batch::merge(prepared, sent, |(id, key, size, accepted), sent: Sent| {
        if sent.duplicate {
            meter.count(Stat::Deduplicated)
        } else {
            meter.observe(Stat::Sent, size)
        };
        let id = key.filter(|_| sent.duplicate).map_or(id, |key| queue.original_id(key, sent));
        let sequence_number = queue.attributes.fifo.then(|| sequence_number(sent.seq));
        Ok(Accepted { message_id: id.to_string(), sequence_number, ..accepted })
    }))
}

/// The message, and the part of its answer that is known already.
fn draft<'a>(caller: &Caller<'a>, queue: &Queue, entry: &'a Entry) -> Result<(Draft<'a>, Accepted), Error> {
    let given = entry.message_attributes.as_ref();
    if let Some(count) = given.map(BTreeMap::len).filter(|count| *count > ATTRIBUTES_MAX) {
        let message = format!("Number of message attributes [{count}] exceeds the allowed maximum [{ATTRIBUTES_MAX}].");
        return Err(INVALID_PARAMETER_VALUE.with(message));
    }
    let attributes: Vec<_> = given.into_iter().flatten().map(attribute).collect::<Result<_, _>>()?;
    let system =
        entry.message_system_attributes.iter().flatten().map(trace_header).collect::<Result<Vec<_>, _>>()?.pop();
    let signed = system.map(|text| Attribute { name: TRACE_ATTRIBUTE, data_type: "String", value: text.as_bytes() });
    let accepted = Accepted {
        md5_of_message_attributes: attributes_md5(&attributes),
        md5_of_message_system_attributes: attributes_md5(signed.as_slice()),
        ..Accepted::default()
    };
    let propagated = || caller.parts.headers.get("x-amzn-trace-id")?.to_str().ok().filter(|text| is_trace_header(text));
    let draft = Draft {
        given_up: None,
        body: &entry.message_body,
        body_md5: None,
        attributes,
        sender: caller.account,
        group: entry.message_group_id.as_deref(),
        deduplication_id: entry.message_deduplication_id.as_deref(),
        trace_header: system.or_else(propagated),
        delay: entry.delay_seconds.map(|seconds| delay(caller, queue, seconds)).transpose()?,
        origin: None,
    };
    Ok((draft, accepted))
}

fn delay(caller: &Caller, queue: &Queue, seconds: i32) -> Result<Duration, Error> {
    if queue.attributes.fifo && seconds != 0 {
        return Err(invalid_value("DelaySeconds", seconds, WRONG_QUEUE_TYPE));
    }
    let max = caller.engine.settings.limits.delay_seconds;
    let seconds = within("DelaySeconds", seconds, 0..=max, format_args!("DelaySeconds must be >= 0 and <= {max}."))?;
    Ok(Duration::from_secs(seconds.into()))
}

fn attribute<'a>((name, given): (&'a String, &'a MessageAttributeValue)) -> Result<Attribute<'a>, Error> {
    if given.string_list_values.iter().flatten().count() + given.binary_list_values.iter().flatten().count() > 0 {
        return Err(
            UNSUPPORTED_OPERATION.with("Message attribute list values in SendMessage operation are not supported.")
        );
    }
    let (text, binary) =
        (given.string_value.as_ref().map(String::as_bytes), given.binary_value.as_ref().map(|blob| &*blob.0));
    let (value, other) = if given.data_type.starts_with("Binary") { (binary, text) } else { (text, binary) };
    let attribute = Attribute { name, data_type: &given.data_type, value: value.unwrap_or_default() };
    check_attribute(&attribute)?;
    if other.is_some_and(|other| !other.is_empty()) {
        return Err(INVALID_PARAMETER_VALUE.with(format!("Message attribute '{name}' has multiple values.")));
    }
    Ok(attribute)
}

fn trace_header<'a>((name, given): (&String, &'a MessageSystemAttributeValue)) -> Result<&'a str, Error> {
    if name != TRACE_ATTRIBUTE {
        return Err(INVALID_PARAMETER_VALUE.with(format!("Message system attribute name '{name}' is invalid.")));
    }
    given.string_value.as_deref().filter(|text| given.data_type == "String" && is_trace_header(text)).ok_or_else(|| {
        INVALID_PARAMETER_VALUE.with(format!(
            "Message system attribute '{name}' must be a String of 1 to {TRACE_BYTES_MAX} printable ASCII characters."
        ))
    })
}

fn is_trace_header(text: &str) -> bool {
    (1..=TRACE_BYTES_MAX).contains(&text.len()) && text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
}

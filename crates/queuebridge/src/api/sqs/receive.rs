//! ReceiveMessage.

use std::collections::BTreeMap;
use std::time::Duration;

use engine::CallError;
use engine::queues::{Queue, attributes_md5, body_md5, check_id, complete_md5};
use shard::{Attribute, DeduplicationKey, Hide, Receive, Received, Refusal};
use uuid::Uuid;
use wire::sqs::{Message, MessageAttributeValue, ReceiveMessageRequest, ReceiveMessageResult};
use wire::{Blob, Error};

use super::batch::ENTRIES_MAX;
use super::{VISIBILITY_SECONDS_MAX, WAIT_SECONDS_MAX, access, count, seconds};
use crate::api::Caller;

pub async fn receive(caller: &Caller<'_>, request: ReceiveMessageRequest) -> Result<ReceiveMessageResult, Error> {
    let (engine, queue) = (caller.engine, access::queue(caller, &request.queue_url)?);
    let max = count("MaxNumberOfMessages", request.max_number_of_messages.unwrap_or(1), ENTRIES_MAX as u32)?;
    let wait = match request.wait_time_seconds {
        Some(wait) => seconds("WaitTimeSeconds", wait, WAIT_SECONDS_MAX)?,
        None => Duration::from_secs(queue.attributes.receive_wait_seconds.into()),
    };
    let timeout = match request.visibility_timeout {
        Some(timeout) => seconds("VisibilityTimeout", timeout, VISIBILITY_SECONDS_MAX)?,
        None => queue.visibility_timeout(),
    };
    let attempt = request.receive_request_attempt_id.as_deref().filter(|_| queue.attributes.fifo);
    attempt.map(|id| check_id("ReceiveRequestAttemptId", id)).transpose()?;
    let hide = Hide::For { timeout, attempt: attempt.map(|id| DeduplicationKey::of("", id)) };

    let receive = Receive { hide, ..queue.receive(engine, max as usize) };
    let received = queue.read(engine, receive, wait, |bytes| caller.answer.make_room(bytes)).await?;
    let mut stored = Vec::with_capacity(received.len());
    for one in &received {
        stored.push(shard::Message::decode(&one.stored).map_err(|_| CallError::Refused(Refusal::Corrupt))?);
    }
    complete_md5(stored.iter_mut().map(|message| &mut message.content));
    let described = received.iter().zip(stored).map(|(one, stored)| describe(caller, &queue, one, stored, &request));
    let messages: Vec<_> = described.collect();
    Ok(ReceiveMessageResult { messages: (!messages.is_empty()).then_some(messages) })
}

fn describe(
    caller: &Caller,
    queue: &Queue,
    received: &Received,
    shard::Message { envelope, mut content }: shard::Message,
    request: &ReceiveMessageRequest,
) -> Message {
    let asked = || request.attribute_names.iter().chain(&request.message_system_attribute_names).flatten();
    let system = asked().next().map(|_| {
        let all = queue.system_attributes(received, &envelope);
        let wanted = all.filter(|(name, _)| asked().any(|asked| asked == "All" || asked == name));
        wanted.map(|(name, value)| (name.into(), value)).collect::<BTreeMap<_, _>>()
    });
    let filters = request.message_attribute_names.as_deref().unwrap_or_default();
    content.attributes.retain(|attribute| filters.iter().any(|filter| selects(filter, attribute.name)));
    Message {
        message_id: Some(Uuid::from_bytes(envelope.id).into()),
        receipt_handle: Some(caller.engine.receipts.handle(queue.address.id, received.receipt)),
        md5_of_body: Some(body_md5(&content)),
        body: Some(content.body.into()),
        attributes: system.filter(|system| !system.is_empty()),
        md5_of_message_attributes: attributes_md5(&content.attributes),
        message_attributes: (!content.attributes.is_empty())
            .then(|| content.attributes.iter().map(attribute).collect()),
    }
}

/// As on AWS, the period of `.*` is not part of the prefix.
fn selects(filter: &str, name: &str) -> bool {
    matches!(filter, "All" | "*") || filter.strip_suffix(".*").map_or(filter == name, |prefix| name.starts_with(prefix))
}

fn attribute(&Attribute { name, data_type, value }: &Attribute) -> (String, MessageAttributeValue) {
    let mut described = MessageAttributeValue { data_type: data_type.into(), ..MessageAttributeValue::default() };
    if data_type.starts_with("Binary") {
        described.binary_value = Some(Blob(value.to_vec().into()));
    } else {
        described.string_value = Some(String::from_utf8_lossy(value).into());
    }
    (name.into(), described)
}

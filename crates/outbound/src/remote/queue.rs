//! An SQS queue as a source and as a target.
//!
//! A queue's URL is looked up once and only ever sent as a parameter: every request goes to the remote's endpoint.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::batch::{BatchApi, IdentifiedResult, Outcome, by_id, send_all};
use super::transport::{CALL_TIMEOUT, Call, JSON_1_0, Operation};
use super::{Arn, Entry, Remote, RemoteFailure, Service};
use crate::failure::ErrorCode;

const GET_QUEUE_URL: Operation = Operation("AmazonSQS.GetQueueUrl", JSON_1_0);
const GET_QUEUE_ATTRIBUTES: Operation = Operation("AmazonSQS.GetQueueAttributes", JSON_1_0);
const RECEIVE_MESSAGE: Operation = Operation("AmazonSQS.ReceiveMessage", JSON_1_0);
const SEND_MESSAGE_BATCH: Operation = Operation("AmazonSQS.SendMessageBatch", JSON_1_0);
const DELETE_MESSAGE_BATCH: Operation = Operation("AmazonSQS.DeleteMessageBatch", JSON_1_0);
const CHANGE_VISIBILITY_BATCH: Operation = Operation("AmazonSQS.ChangeMessageVisibilityBatch", JSON_1_0);

/// In one request, of any kind (AWS).
const MESSAGES_MAX: usize = 10;
/// The longest poll (AWS).
const WAIT_MAX: Duration = Duration::from_secs(20);

/// What to ask of one ReceiveMessage.
#[derive(Clone, Copy, Debug)]
pub struct Receive {
    /// Brought within 1 to 10.
    pub messages_max: usize,
    /// Rounded up to whole seconds, and at most 20.
    pub wait: Duration,
    /// Rounded up to whole seconds. By default, the queue's.
    pub visibility_timeout: Option<Duration>,
}

/// A received message, with all of its attributes.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Message {
    pub message_id: String,
    pub receipt_handle: String,
    pub body: String,
    #[serde(rename = "MD5OfBody")]
    pub md5_of_body: String,
    #[serde(default)]
    pub attributes: BTreeMap<String, String>,
    #[serde(default)]
    pub message_attributes: BTreeMap<String, MessageAttribute>,
    #[serde(rename = "MD5OfMessageAttributes")]
    pub md5_of_message_attributes: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct MessageAttribute {
    pub data_type: String,
    pub string_value: Option<String>,
    /// In base64.
    pub binary_value: Option<String>,
}

/// The members that we read from any SQS reply. SQS leaves out those that are empty.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Output {
    messages: Vec<Message>,
    attributes: BTreeMap<String, String>,
    successful: Vec<IdentifiedResult>,
    failed: Vec<IdentifiedResult>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Found {
    queue_url: String,
}

impl Remote {
    pub async fn receive_messages(&self, queue_arn: &str, receive: Receive) -> Result<Vec<Message>, RemoteFailure> {
        let input = without_nulls(json!({
            "MaxNumberOfMessages": receive.messages_max.clamp(1, MESSAGES_MAX),
            "WaitTimeSeconds": whole_seconds(receive.wait.min(WAIT_MAX)),
            "VisibilityTimeout": receive.visibility_timeout.map(whole_seconds),
            "MessageSystemAttributeNames": ["All"],
            "MessageAttributeNames": ["All"],
        }));
        Ok(self.call_queue(Arn::parse(queue_arn)?, RECEIVE_MESSAGE, input).await?.messages)
    }

    /// All of the queue's attributes.
    pub async fn queue_attributes(&self, queue_arn: &str) -> Result<BTreeMap<String, String>, RemoteFailure> {
        let input = json!({"AttributeNames": ["All"]});
        Ok(self.call_queue(Arn::parse(queue_arn)?, GET_QUEUE_ATTRIBUTES, input).await?.attributes)
    }

    /// Takes any number of receipt handles, and gives their results in order.
    pub async fn delete_messages(&self, queue_arn: &str, receipts: &[&str]) -> Vec<Result<(), RemoteFailure>> {
        send_all(&ReceiptBatch { remote: self, queue_arn, operation: DELETE_MESSAGE_BATCH, timeout: None }, receipts)
            .await
    }

    /// Hides any number of messages for `timeout` from now, rounded up to whole seconds.
    pub async fn change_visibility(
        &self,
        queue_arn: &str,
        receipts: &[&str],
        timeout: Duration,
    ) -> Vec<Result<(), RemoteFailure>> {
        let api = ReceiptBatch { remote: self, queue_arn, operation: CHANGE_VISIBILITY_BATCH, timeout: Some(timeout) };
        send_all(&api, receipts).await
    }

    async fn call_queue(&self, arn: Arn<'_>, operation: Operation, mut input: Value) -> Result<Output, RemoteFailure> {
        let wait = Duration::from_secs(input["WaitTimeSeconds"].as_u64().unwrap_or(0));
        input["QueueUrl"] = self.queue_url(arn).await?.into();
        let call = Call { timeout: CALL_TIMEOUT + wait, ..Call::json(operation, &input) };
        self.send_json(arn, call).await.inspect_err(|refusal| {
            // The queue may come back under another URL.
            if refusal.failure.code == ErrorCode::NoResource {
                self.queue_urls.lock().remove(arn.text);
            }
        })
    }

    async fn call_queue_batch(
        &self,
        arn: Arn<'_>,
        operation: Operation,
        mut entries: Vec<Value>,
    ) -> Result<Vec<Outcome>, RemoteFailure> {
        for (position, entry) in entries.iter_mut().enumerate() {
            entry["Id"] = position.to_string().into();
        }
        let count = entries.len();
        let output = self.call_queue(arn, operation, Value::from_iter([("Entries", entries)])).await?;
        Ok(by_id(count, &output.successful, &output.failed))
    }

    async fn queue_url(&self, arn: Arn<'_>) -> Result<String, RemoteFailure> {
        if arn.service != Service::Sqs {
            return Err(RemoteFailure::invalid(format!("{} is not a queue", arn.text)));
        }
        if let Some(url) = self.queue_urls.lock().get(arn.text) {
            return Ok(url.clone());
        }
        let call = Call::json(GET_QUEUE_URL, &json!({"QueueName": arn.name, "QueueOwnerAWSAccountId": arn.account}));
        let Found { queue_url } = self.send_json(arn, call).await?;
        self.queue_urls.lock().insert(arn.text.to_owned(), queue_url.clone());
        Ok(queue_url)
    }
}

struct ReceiptBatch<'a> {
    remote: &'a Remote,
    queue_arn: &'a str,
    operation: Operation,
    timeout: Option<Duration>,
}

impl<'r> BatchApi<&'r str> for ReceiptBatch<'_> {
    const ENTRIES_MAX: usize = MESSAGES_MAX;
    const BYTES_MAX: usize = usize::MAX;

    fn bytes(&self, receipt: &&'r str) -> usize {
        receipt.len()
    }

    async fn request(&self, receipts: &[&&'r str]) -> Result<Vec<Outcome>, RemoteFailure> {
        let timeout = self.timeout.map(whole_seconds);
        let entries = receipts
            .iter()
            .map(|receipt| without_nulls(json!({"ReceiptHandle": receipt, "VisibilityTimeout": timeout})))
            .collect();
        self.remote.call_queue_batch(Arn::parse(self.queue_arn)?, self.operation, entries).await
    }
}

pub(super) struct SendMessageBatch<'a>(pub &'a Remote, pub Arn<'a>);

impl BatchApi<Entry> for SendMessageBatch<'_> {
    const ENTRIES_MAX: usize = MESSAGES_MAX;
    const BYTES_MAX: usize = 1 << 20;

    fn bytes(&self, entry: &Entry) -> usize {
        entry.message_bytes()
    }

    fn group<'i>(&self, entry: &'i Entry) -> Option<&'i str> {
        entry.message_group_id.as_deref().filter(|_| self.1.is_fifo())
    }

    async fn request(&self, entries: &[&Entry]) -> Result<Vec<Outcome>, RemoteFailure> {
        let Self(remote, arn) = *self;
        remote.call_queue_batch(arn, SEND_MESSAGE_BATCH, entries.iter().map(|entry| outgoing(entry)).collect()).await
    }
}

fn outgoing(entry: &Entry) -> Value {
    let typed = |[name, data_type, value]: [_; 3]| (name, json!({"DataType": data_type, "StringValue": value}));
    let attributes: BTreeMap<_, _> = entry.typed_attributes().map(typed).collect();
    without_nulls(json!({
        "MessageBody": entry.payload,
        "MessageGroupId": entry.message_group_id,
        "MessageDeduplicationId": entry.message_deduplication_id,
        "MessageAttributes": (!attributes.is_empty()).then_some(attributes),
    }))
}

/// The SDKs leave out what is not set, so compatible servers may not expect `null`.
fn without_nulls(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    object
}

fn whole_seconds(span: Duration) -> u64 {
    span.as_secs().saturating_add((span.subsec_nanos() > 0).into())
}

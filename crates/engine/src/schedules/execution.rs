//! One firing of a schedule as its delivery knows it: the context attributes, and the form of its dead letter.

use std::borrow::Cow;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use outbound::failure::ErrorCode;
use serde::{Deserialize, Serialize};
use serde_json::json;
use shard::Timestamp;

use super::timer::to_text;
use crate::delivery::Exhausted;
use crate::targets::{CallFailure, Entry, Kind, Target};

const CONTEXT_PREFIX: &str = "<aws.scheduler.";

/// Stored with a waiting delivery, in a format that knows members by position.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Execution {
    pub(super) schedule_arn: String,
    /// As the schedule has it, which for a universal target is not the resource's.
    pub(super) target_arn: String,
    pub(super) scheduled_time: Timestamp,
    /// Random. Each attempt's id is derived from it.
    pub(super) seed: u64,
    /// Whether it is a `RequestResponse` invocation, which Lambda does not repeat when the function fails.
    pub(crate) is_awaited: bool,
}

impl Execution {
    /// Attempts count from 1.
    pub(super) fn id(&self, attempt: u32) -> String {
        format!("{:016x}", self.seed.wrapping_add(attempt.into()))
    }

    /// Replaces the context attributes in `text`. No value has a character that JSON would escape.
    pub(crate) fn fill<'a>(&self, text: &'a str, attempt: u32) -> Cow<'a, str> {
        if !text.contains(CONTEXT_PREFIX) {
            return text.into();
        }
        let values = [
            ("scheduled-time", to_text(self.scheduled_time)),
            ("execution-id", self.id(attempt)),
            ("attempt-number", attempt.to_string()),
            ("schedule-arn", self.schedule_arn.clone()),
        ];
        let replace =
            |text: String, (name, value): &(_, String)| text.replace(&format!("{CONTEXT_PREFIX}{name}>"), value);
        values.iter().fold(text.to_owned(), replace).into()
    }

    /// The body is the request of the last attempt.
    pub(crate) fn dead_letter(
        &self,
        target: &Target,
        text: &str,
        last: &CallFailure,
        retries: u32,
        exhausted: Option<Exhausted>,
    ) -> Entry<'static> {
        let code = last.service_code.as_deref().unwrap_or(service_code(target.kind(), last.failure.code));
        let mut attributes = vec![
            ("ERROR_CODE", code.to_owned()),
            ("ERROR_MESSAGE", last.failure.message.clone()),
            ("EXECUTION_ID", self.id(retries + 1)),
        ];
        attributes.extend(exhausted.map(|limit| ("EXHAUSTED_RETRY_CONDITION", limit.as_str().into())));
        attributes.extend([
            // One that is too large for its queue is kept whole in the undelivered list.
            ("IS_PAYLOAD_TRUNCATED", "false".into()),
            ("RETRY_ATTEMPTS", retries.to_string()),
            ("SCHEDULED_TIME", to_text(self.scheduled_time)),
            ("SCHEDULE_ARN", self.schedule_arn.clone()),
            ("TARGET_ARN", self.target_arn.clone()),
        ]);
        Entry { payload: self.request(target, &self.fill(text, retries + 1)).into(), attributes, ..Entry::default() }
    }

    /// As the `Input` of a universal target would have it.
    pub(super) fn request(&self, target: &Target, payload: &str) -> String {
        let (arn, parts, parameters) = (&target.config().arn, target.arn(), &target.config().parameters);
        let stream = parts.resource.rsplit('/').next();
        let mut request = match target.kind() {
            Kind::Queue => json!({
                "QueueUrl": format!("https://sqs.{}.amazonaws.com/{}/{}", parts.region, parts.account, parts.resource),
                "MessageBody": payload,
                "MessageGroupId": parameters.message_group_id,
                "MessageDeduplicationId": parameters.message_deduplication_id,
            }),
            Kind::Function => {
                let invocation_type = if self.is_awaited { "RequestResponse" } else { "Event" };
                json!({"FunctionName": arn, "InvocationType": invocation_type, "Payload": payload})
            }
            Kind::Bus => json!({"Entries": [{
                "EventBusName": arn,
                "Source": parameters.source,
                "DetailType": parameters.detail_type,
                "Resources": parameters.resources,
                "Detail": payload,
            }]}),
            Kind::Topic => json!({"TopicArn": arn, "Message": payload}),
            Kind::StateMachine => json!({"StateMachineArn": arn, "Input": payload}),
            Kind::KinesisStream => {
                let data = BASE64_STANDARD.encode(payload);
                json!({"StreamName": stream, "PartitionKey": parameters.partition_key, "Data": data})
            }
            Kind::FirehoseStream => {
                json!({"DeliveryStreamName": stream, "Record": {"Data": BASE64_STANDARD.encode(payload)}})
            }
            Kind::ApiDestination | Kind::LogGroup => return payload.to_owned(),
        };
        if let Some(members) = request.as_object_mut() {
            members.retain(|_, value| !value.is_null());
        }
        request.to_string()
    }
}

/// What the target's own service calls a failure that happened here.
fn service_code(kind: Kind, code: ErrorCode) -> &'static str {
    match (kind, code) {
        (Kind::Queue, ErrorCode::NoResource) => "AWS.SimpleQueueService.NonExistentQueue",
        (Kind::Queue, ErrorCode::NoPermissions) => "AccessDenied",
        (Kind::Queue, ErrorCode::InvalidParameter) => "InvalidParameterValue",
        (Kind::Function, ErrorCode::Throttling) => "TooManyRequestsException",
        (Kind::Function, ErrorCode::ErrorFromTarget) => "ServiceException",
        (_, ErrorCode::NoResource) => "ResourceNotFoundException",
        (_, ErrorCode::NoPermissions) => "AccessDeniedException",
        (_, ErrorCode::InvalidParameter) => "ValidationException",
        (_, code) => code.as_str(),
    }
}

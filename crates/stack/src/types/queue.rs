//! Queues and their policies.

use serde_json::{Value, json};
use wire::client::{Request, whole};
use wire::sqs::{
    CreateQueueRequest, DeleteQueueRequest, GetQueueAttributesRequest, SetQueueAttributesRequest, TagQueueRequest,
    UntagQueueRequest,
};

use super::{Type, call};
use crate::draft::Draft;
use crate::mistake::{At, Result, wrong};
use crate::part::{Address, Kind, Seen, Tagging};
use crate::value::{document, flag, has_word, overlaid, texts};

const NAME_CHARS_MAX: usize = 80;
const FIFO_ENDING: &str = ".fifo";
/// The API takes these as text, so its model does not know them for numbers.
const COUNTS: &str = "DelaySeconds KmsDataKeyReusePeriodSeconds MaximumMessageSize MessageRetentionPeriod \
                      ReceiveMessageWaitTimeSeconds VisibilityTimeout";

pub const QUEUE_TYPE: Type = Type::new(
    "AWS::SQS::Queue",
    "ContentBasedDeduplication DeduplicationScope DelaySeconds FifoQueue FifoThroughputLimit \
     KmsDataKeyReusePeriodSeconds KmsMasterKeyId MaximumMessageSize MessageRetentionPeriod QueueName \
     ReceiveMessageWaitTimeSeconds RedriveAllowPolicy RedrivePolicy SqsManagedSseEnabled Tags VisibilityTimeout",
    queue,
);
pub const POLICY_TYPE: Type =
    Type::new("AWS::SQS::QueuePolicy", "PolicyDocument Queues", |draft| policy(draft, "Queues"));
pub const INLINE_POLICY_TYPE: Type =
    Type::new("AWS::SQS::QueueInlinePolicy", "PolicyDocument Queue", |draft| policy(draft, "Queue"));

pub static QUEUE: Kind = Kind {
    stamp: |seen| seen.text("/Attributes/CreatedTimestamp"),
    update,
    tagging: Some(Tagging {
        add: |seen, tags| call!(TagQueueRequest, {"QueueUrl": seen.name(0), "Tags": tags}),
        remove: |seen, keys| call!(UntagQueueRequest, {"QueueUrl": seen.name(0), "TagKeys": keys}),
    }),
    contents: &[
        "/Attributes/ApproximateNumberOfMessages",
        "/Attributes/ApproximateNumberOfMessagesDelayed",
        "/Attributes/ApproximateNumberOfMessagesNotVisible",
    ],
    ..Kind::new("queue", read, |seen| vec![call!(DeleteQueueRequest, {"QueueUrl": seen.name(0)})])
};

pub static POLICY: Kind = Kind {
    parent: Some((&QUEUE, 1)),
    stamp: |seen| seen.text("/Attributes/Policy").and((QUEUE.stamp)(seen)),
    ..Kind::new("queue policy", read, |seen| {
        vec![call!(SetQueueAttributesRequest, {"QueueUrl": seen.name(0), "Attributes": {"Policy": ""}})]
    })
};

/// A bare name serves as a queue's URL, and stays true when the server's address changes.
fn read(address: &Address) -> Request {
    call!(GetQueueAttributesRequest, {"QueueUrl": address.name(0), "AttributeNames": ["All"]})
}

fn update(seen: &Seen, create: &Request) -> Vec<Request> {
    let given = &create.input["Attributes"];
    let mut defaults = json!({
        "DelaySeconds": "0",
        "KmsDataKeyReusePeriodSeconds": "300",
        "KmsMasterKeyId": "",
        "MaximumMessageSize": "1048576",
        "MessageRetentionPeriod": "345600",
        "ReceiveMessageWaitTimeSeconds": "0",
        "RedriveAllowPolicy": "",
        "RedrivePolicy": "",
        "SqsManagedSseEnabled": given["KmsMasterKeyId"].as_str().is_none_or(str::is_empty).to_string(),
        "VisibilityTimeout": "30",
    });
    if given.get("FifoQueue").is_some() {
        let of_fifo = json!({
            "ContentBasedDeduplication": "false",
            "DeduplicationScope": "queue",
            "FifoThroughputLimit": "perQueue",
        });
        defaults = overlaid(defaults, of_fifo);
    }
    vec![call!(SetQueueAttributesRequest, {"QueueUrl": seen.name(0), "Attributes": defaults} under create)]
}

fn queue(draft: &mut Draft) -> Result<()> {
    // SQS refuses these on a standard queue even when they are false, as templates often have them.
    for name in ["FifoQueue", "ContentBasedDeduplication"] {
        if flag(&draft.take(name)).at(name)? {
            draft.properties.insert(name.into(), true.into());
        }
    }
    if let Some(given) = draft.properties.get_mut("SqsManagedSseEnabled").filter(|given| !given.is_null()) {
        *given = flag(given).at("SqsManagedSseEnabled")?.into();
    }
    if let Some(given) = draft.properties.get_mut("RedrivePolicy").filter(|given| !given.is_null() && *given != "") {
        *given = redrive_policy(given.take()).at("RedrivePolicy")?;
    }
    for (_, given) in draft.properties.iter_mut().filter(|(name, _)| has_word(COUNTS, name)) {
        *given = whole(given).map_or_else(|| given.take(), Value::from);
    }
    let ending = if draft.get("FifoQueue").is_null() { "" } else { FIFO_ENDING };
    let name = draft.text_or("QueueName", &(draft.generated_name(NAME_CHARS_MAX - ending.len(), &[]) + ending))?;
    if name.ends_with(FIFO_ENDING) == ending.is_empty() {
        return wrong("must end with .fifo if FifoQueue is true, and only then").at("QueueName");
    }
    if name.contains('/') {
        return wrong("cannot have a slash").at("QueueName");
    }
    let tags = draft.tags()?;
    draft.properties.retain(|name, value| name != "QueueName" && !value.is_null());
    let input = json!({"QueueName": name, "Attributes": draft.rest(Value::Null)});
    let part = draft.add::<CreateQueueRequest>(&QUEUE, &[&name], input).map_err(|mut mistake| {
        mistake.path.retain(|step| step != "Attributes");
        mistake
    })?;
    part.tags = tags;
    let (url, arn) = (format!("{}{name}", draft.site.queue_url_prefix), draft.site.arn("sqs", &name));
    draft.expose([("Ref", &url), ("Arn", &arn), ("QueueName", &name), ("QueueUrl", &url)]);
    Ok(())
}

/// A count in quotes or with a point is the same count, and no reason to update.
fn redrive_policy(given: Value) -> Result<Value> {
    let mut policy = document(given)?;
    if let Some(count) = policy.get("maxReceiveCount").and_then(whole) {
        policy.insert("maxReceiveCount".into(), count.into());
    }
    Ok(policy.into())
}

fn policy(draft: &mut Draft, property: &str) -> Result<()> {
    let policy = document(draft.take("PolicyDocument")).at("PolicyDocument")?;
    let urls = texts(draft.take(property)).at(property)?;
    if urls.is_empty() || policy.is_empty() {
        return wrong("is required").at(if urls.is_empty() { property } else { "PolicyDocument" });
    }
    for url in &urls {
        let mut segments = url.rsplit('/');
        let queue = match (segments.next().unwrap_or_default(), segments.next()) {
            (name, Some(account)) if account != draft.site.account => format!("{account}/{name}"),
            (name, _) => name.into(),
        };
        let input = json!({"QueueUrl": queue, "Attributes": {"Policy": policy}});
        draft.add::<SetQueueAttributesRequest>(&POLICY, &[&queue], input)?;
    }
    let id = draft.generated_name(NAME_CHARS_MAX, &[]);
    draft.expose([("Ref", &id), ("Id", &id)]);
    Ok(())
}

use std::time::Duration;

use queuebridge_outbound::failure::ErrorCode::{
    ErrorFromTarget, EventsInBatchRequestRejected, InvalidParameter, NoResource,
};
use queuebridge_outbound::failure::Retry::{Backoff, Never};
use queuebridge_outbound::remote::{Entry, Receive};
use serde_json::{Value, json};

use super::mock::{Answer, Mock, Seen, ok, refuse};
use super::{arn, entries, failures};

/// Takes every entry, apart from those whose body or receipt is `bad`.
fn reject_bad(seen: &Seen) -> Answer {
    let is_bad = |entry: &&Value| entry["MessageBody"] == "bad" || entry["ReceiptHandle"] == "bad";
    let (bad, good): (Vec<_>, Vec<_>) = seen.list("Entries").iter().rev().partition(is_bad);
    let failed: Vec<_> =
        bad.iter().map(|entry| json!({"Id": entry["Id"], "Code": "Bad", "SenderFault": true})).collect();
    let successful: Vec<_> = good.iter().map(|entry| json!({"Id": entry["Id"]})).collect();
    ok(json!({"Successful": successful, "Failed": failed}))
}

#[tokio::test]
async fn receives_with_all_attributes() {
    let message = json!({
        "MessageId": "m", "ReceiptHandle": "r", "Body": "hello", "MD5OfBody": "5d41",
        "Attributes": {"ApproximateReceiveCount": "2"},
        "MessageAttributes": {"blob": {"DataType": "Binary", "BinaryValue": "AAE="}},
    });
    let mut answers = [json!({"Messages": [message]}), json!({})].into_iter();
    let mock = Mock::queue(move |_| ok(answers.next().unwrap())).await;
    let (queue, wait) = (arn("sqs", "q"), Duration::from_secs(60));
    let receive = Receive { messages_max: 500, wait, visibility_timeout: Some(Duration::from_millis(1500)) };

    let messages = mock.remote.receive_messages(&queue, receive).await.unwrap();
    assert_eq!(messages[0].body, "hello");
    assert_eq!(messages[0].attributes["ApproximateReceiveCount"], "2");
    assert_eq!(messages[0].message_attributes["blob"].binary_value.as_deref(), Some("AAE="));
    assert_eq!(mock.remote.receive_messages(&queue, receive).await, Ok(Vec::new()));
    let expected = json!({
        "QueueUrl": "https://queue.invalid/q", "MaxNumberOfMessages": 10, "WaitTimeSeconds": 20, "VisibilityTimeout": 2,
        "MessageSystemAttributeNames": ["All"], "MessageAttributeNames": ["All"],
    });
    assert_eq!(mock.seen("ReceiveMessage")[0].json, expected);
}

#[tokio::test]
async fn the_url_is_kept_until_the_queue_goes_missing() {
    let found = ok(json!({"Attributes": {"VisibilityTimeout": "30"}}));
    let mut answers = [found.clone(), refuse(400, "QueueDoesNotExist"), found].into_iter();
    let mock = Mock::queue(move |_| answers.next().unwrap()).await;
    let queue = arn("sqs", "q");
    assert_eq!(mock.remote.queue_attributes(&queue).await.unwrap()["VisibilityTimeout"], "30");
    assert_eq!(mock.remote.queue_attributes(&queue).await.unwrap_err().failure.code, NoResource);
    assert_eq!(mock.seen("GetQueueUrl").len(), 1);
    mock.remote.queue_attributes(&queue).await.unwrap();
    assert_eq!(mock.seen("GetQueueUrl")[1].json, json!({"QueueName": "q", "QueueOwnerAWSAccountId": "111122223333"}));
}

#[tokio::test]
async fn settles_any_number_of_receipts() {
    let (mock, queue) = (Mock::queue(reject_bad).await, arn("sqs", "q"));
    let mut receipts = ["good"; 23];
    receipts[12] = "bad";
    let expected = [(12, EventsInBatchRequestRejected, Never)];
    assert_eq!(failures(&mock.remote.delete_messages(&queue, &receipts).await), expected);
    assert_eq!(mock.batch_sizes("DeleteMessageBatch", "Entries"), [10, 10, 3]);
    assert_eq!(failures(&mock.remote.change_visibility(&queue, &receipts, Duration::ZERO).await), expected);
    let first = json!({"Id": "0", "ReceiptHandle": "good", "VisibilityTimeout": 0});
    assert_eq!(mock.seen("ChangeMessageVisibilityBatch")[0].list("Entries")[0], first);
}

#[tokio::test]
async fn sends_within_the_size_limit_attributes_included() {
    let mock = Mock::queue(reject_bad).await;
    let mut batch = [entries(4, 512 << 10), entries(1, (1 << 20) + 1), entries(1, 1)].concat();
    batch[2].message_attributes.insert("a".into(), "b".into());
    assert_eq!(failures(&mock.remote.deliver(&arn("sqs", "q"), &batch).await), [(4, InvalidParameter, Never)]);
    assert_eq!(mock.batch_sizes("SendMessageBatch", "Entries"), [2, 1, 1, 1]);
    let attributes = json!({"a": {"DataType": "String", "StringValue": "b"}});
    assert_eq!(mock.seen("SendMessageBatch")[1].list("Entries")[0]["MessageAttributes"], attributes);
}

#[tokio::test]
async fn a_failure_holds_back_the_rest_of_its_fifo_group() {
    let mock = Mock::queue(reject_bad).await;
    let batch = [("a", "a1"), ("a", "bad"), ("b", "b1"), ("a", "a3"), ("b", "b2"), ("b", "b3")]
        .map(|(group, body)| Entry { message_group_id: Some(group.into()), ..Entry::new(body) });
    let results = mock.remote.deliver(&arn("sqs", "q.fifo"), &batch).await;
    assert_eq!(
        failures(&results),
        [(1, EventsInBatchRequestRejected, Never), (3, EventsInBatchRequestRejected, Backoff)]
    );
    let bodies = |seen: &Seen| seen.list("Entries").iter().map(|entry| entry["MessageBody"].clone()).collect::<Value>();
    let sent: Value = mock.seen("SendMessageBatch").iter().map(bodies).collect();
    assert_eq!(sent, json!([["a1", "b1"], ["bad", "b2"], ["b3"]]));

    // On a standard queue a group is only a tenant.
    assert_eq!(failures(&mock.remote.deliver(&arn("sqs", "q"), &batch).await).len(), 1);
}

#[tokio::test]
async fn an_entry_that_the_reply_omits_has_not_succeeded() {
    let mock = Mock::queue(|_| ok(json!({"Successful": [{"Id": "1"}]}))).await;
    assert_eq!(failures(&mock.remote.deliver(&arn("sqs", "q"), &entries(2, 1)).await), [(0, ErrorFromTarget, Backoff)]);
}

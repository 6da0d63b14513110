use queuebridge_wire::{Timestamp, sqs, sts};
use serde_json::json;

use crate::{Request, text};

const NAMESPACE: &str = r#"xmlns="http://queue.amazonaws.com/doc/2012-11-05/""#;

#[test]
fn decodes_flattened_lists_and_maps_in_index_order() {
    let form = "Action=SendMessageBatch&QueueUrl=q&E.99999999999999999999999.Id=c&E.99999999999999999999999.MessageBody=\
        &E.10.Id=b&E.10.MessageBody=x&E.10.DelaySeconds=5&E.2.Id=a&E.2.MessageBody=1+%2B%C3%A9\
        &E.2.MessageAttribute.1.Name=n&E.2.MessageAttribute.1.Value.DataType=Binary\
        &E.2.MessageAttribute.1.Value.BinaryValue=AP8%3D";
    let request = Request::form(&form.replace("&E.", "&SendMessageBatchRequestEntry."));
    let batch: sqs::SendMessageBatchRequest = request.call().decode().unwrap();
    let expected = json!([
        {"Id": "a", "MessageBody": "1 +é", "MessageAttributes": {"n": {"DataType": "Binary", "BinaryValue": "AP8="}}},
        {"Id": "b", "MessageBody": "x", "DelaySeconds": 5},
        {"Id": "c", "MessageBody": ""},
    ]);
    assert_eq!(json!(batch.entries), expected);
}

#[test]
fn a_lone_element_needs_no_index() {
    let request =
        Request::form("Action=CreateQueue&QueueName=q&Attribute.Name=a&Attribute.Value=1&Tag.1.Key=k&Tag.1.Value=v");
    let create: sqs::CreateQueueRequest = request.call().decode().unwrap();
    assert_eq!(json!(create), json!({"QueueName": "q", "Attributes": {"a": "1"}, "tags": {"k": "v"}}));
}

#[test]
fn tags_have_a_singular_name() {
    let request = Request::form("Action=TagQueue&QueueUrl=q&Tag.1.Key=k&Tag.1.Value=v");
    assert_eq!(json!(request.call().decode::<sqs::TagQueueRequest>().unwrap().tags), json!({"k": "v"}));
}

#[test]
fn an_absent_batch_is_empty() {
    let batch: sqs::DeleteMessageBatchRequest =
        Request::form("Action=DeleteMessageBatch&QueueUrl=q").call().decode().unwrap();
    assert!(batch.entries.is_empty());
}

#[test]
fn the_path_names_the_queue_unless_a_parameter_does() {
    for (query, expected) in [("", "http://here:1/000000000000/q"), ("&QueueUrl=other", "other")] {
        let request = Request::new(&format!("GET /000000000000/q?Action=PurgeQueue{query}"), &[("host", "here:1")], "");
        assert_eq!(request.call().decode::<sqs::PurgeQueueRequest>().unwrap().queue_url, expected);
    }
}

#[test]
fn bad_parameters_are_named() {
    for (form, expected) in [
        ("", "The request must contain the parameter MessageBody."),
        (
            "MessageBody=x&DelaySeconds=soon",
            "Value for parameter DelaySeconds is invalid. Reason: Must be a 32-bit integer.",
        ),
        (
            "MessageBody=x&MessageAttribute.1.Name=n",
            "Value for parameter MessageAttribute.n is invalid. Reason: Must be an object.",
        ),
    ] {
        let request = Request::form(&format!("Action=SendMessage&QueueUrl=q&{form}"));
        assert_eq!(request.call().decode::<sqs::SendMessageRequest>().unwrap_err().message(), expected);
    }
    assert!(
        text(&Request::form("Action=SendMessage&MessageBody=%FF").refusal())
            .contains("MessageBody is not valid UTF-8.")
    );
    assert!(text(&Request::form(&"a=1&".repeat(10_001)).refusal()).contains("more than 10000 parameters"));
}

fn received() -> sqs::ReceiveMessageResult {
    let message = sqs::Message {
        body: Some("<\"&\r\n".into()),
        attributes: Some([("a".into(), "1".into())].into()),
        ..Default::default()
    };
    sqs::ReceiveMessageResult { messages: Some(vec![message]) }
}

#[test]
fn results_are_flattened_and_escaped() {
    let request = Request::form("Action=ReceiveMessage");
    let expected = format!(
        "<?xml version=\"1.0\"?><ReceiveMessageResponse {NAMESPACE}><ReceiveMessageResult><Message>\
         <Body>&lt;&quot;&amp;&#xD;\n</Body><Attribute><Name>a</Name><Value>1</Value></Attribute></Message>\
         </ReceiveMessageResult><ResponseMetadata><RequestId>ID</RequestId></ResponseMetadata></ReceiveMessageResponse>"
    );
    assert_eq!(text(&request.call().respond(Ok(received()))), expected);
    assert!(
        text(&request.call().respond(Ok(sqs::ReceiveMessageResult::default()))).contains("<ReceiveMessageResult/>")
    );
}

#[test]
fn errors_use_the_query_code_and_wording() {
    let error = sqs::error::QUEUE_DOES_NOT_EXIST.with("The specified queue does not exist.");
    let expected = format!(
        "<?xml version=\"1.0\"?><ErrorResponse {NAMESPACE}><Error><Type>Sender</Type>\
         <Code>AWS.SimpleQueueService.NonExistentQueue</Code>\
         <Message>The specified queue does not exist for this wsdl version.</Message><Detail/></Error>\
         <RequestId>ID</RequestId></ErrorResponse>"
    );
    assert_eq!(text(&Request::form("Action=PurgeQueue").call().fail(&error)), expected);
}

#[test]
fn a_caller_may_ask_for_json() {
    let get = |line| Request::new(line, &[("accept", "application/json")], "");
    let response = get("GET /?Action=ReceiveMessage").call().respond(Ok(received()));
    let body: serde_json::Value = serde_json::from_str(&text(&response)).unwrap();
    let message = &body["ReceiveMessageResponse"]["ReceiveMessageResult"]["messages"][0];
    assert_eq!(message["Attributes"], json!([{"Name": "a", "Value": "1"}]));
    assert_eq!(
        text(&get("GET /000000000000/q?Action=ListQueues").refusal()),
        r#"{"Error":{"Code":"InvalidAction","Message":"The action ListQueues is not valid for this endpoint.","Type":"Sender"},"RequestId":"ID"}"#
    );
}

#[test]
fn sts_has_member_lists_and_iso_times() {
    let request = Request::form(
        "Action=AssumeRole&Version=2011-06-15&RoleArn=arn:aws:iam::000000000000:role/r&RoleSessionName=me\
         &Tags.member.1.Key=k&Tags.member.1.Value=v",
    );
    let assume: sts::AssumeRoleRequest = request.call().decode().unwrap();
    assert_eq!(json!(assume.tags), json!([{"Key": "k", "Value": "v"}]));
    let credentials = sts::Credentials { expiration: Timestamp::from_millis(1_700_000_000_000), ..Default::default() };
    let response =
        request.call().respond(Ok(sts::AssumeRoleResponse { credentials: Some(credentials), ..Default::default() }));
    assert!(text(&response).contains("<Expiration>2023-11-14T22:13:20Z</Expiration></Credentials></AssumeRoleResult>"));
}

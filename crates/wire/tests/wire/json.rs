use queuebridge_wire::{Blob, Timestamp, events, from_json, sqs};

use crate::{Request, text};

#[test]
fn decodes_blobs_and_skips_nulls_and_unknown_members() {
    let body = r#"{"QueueUrl":"q","MessageBody":"hi","DelaySeconds":null,"New":[{}],
        "MessageAttributes":{"a":{"DataType":"Binary","BinaryValue":"AP8="}}}"#;
    let request: sqs::SendMessageRequest = Request::json("AmazonSQS.SendMessage", body).call().decode().unwrap();
    assert_eq!((request.message_body.as_str(), request.delay_seconds), ("hi", None));
    assert_eq!(request.message_attributes.unwrap()["a"].binary_value, Some(Blob(vec![0, 255].into())));
}

#[test]
fn times_are_epoch_seconds() {
    let json = r#"{"Entries":[{"Time":1700000000},{"Time":1700000000.123}]}"#;
    let request: events::PutEventsRequest = from_json(json.as_bytes()).unwrap();
    assert_eq!(request.entries[1].time, Some(Timestamp::from_millis(1_700_000_000_123)));
    assert_eq!(serde_json::to_string(&request).unwrap(), json);
}

#[test]
fn responses_leave_out_what_is_absent() {
    let request = Request::json("AmazonSQS.DeleteMessageBatch", "");
    let successful = vec![sqs::DeleteMessageBatchResultEntry { id: "a".into() }];
    let response = request.call().respond(Ok(sqs::DeleteMessageBatchResult { successful, failed: vec![] }));
    assert_eq!(text(&response), r#"{"Successful":[{"Id":"a"}]}"#);
    assert_eq!(response.headers()["content-type"], "application/x-amz-json-1.0");
    assert_eq!(text(&Request::json("AmazonSQS.PurgeQueue", "").call().respond(Ok(()))), "{}");
    let rules = events::ListRulesResponse { rules: Some(vec![]), next_token: None };
    assert_eq!(text(&Request::json("AWSEvents.ListRules", "").call().respond(Ok(rules))), r#"{"Rules":[]}"#);
}

#[test]
fn sqs_errors_carry_the_shape_and_the_query_code() {
    let response =
        Request::json("AmazonSQS.PurgeQueue", "").call().fail(&sqs::error::PURGE_QUEUE_IN_PROGRESS.with("Wait."));
    assert_eq!(response.status(), 403);
    assert_eq!(response.headers()["x-amzn-query-error"], "AWS.SimpleQueueService.PurgeQueueInProgress;Sender");
    assert_eq!(text(&response), r#"{"__type":"com.amazonaws.sqs#PurgeQueueInProgress","message":"Wait."}"#);
}

#[test]
fn eventbridge_says_not_found_with_status_400() {
    let response =
        Request::json("AWSEvents.DescribeRule", "").call().fail(&events::error::RESOURCE_NOT_FOUND.with("No."));
    assert_eq!(response.status(), 400);
    assert_eq!(text(&response), r#"{"__type":"ResourceNotFoundException","message":"No."}"#);
}

#[test]
fn malformed_requests_name_the_field() {
    for (json, expected) in [
        (r#"{"Entries":[{},{"Source":5}]}"#, "Value at 'entries.2.member.source' must be a string."),
        (r#"{"Entries":[null]}"#, "Value at 'entries.1.member' must be an object."),
        (
            r#"{"Entries":[{"Time":1e300}]}"#,
            "Value at 'entries.1.member.time' must be a time in seconds since the epoch.",
        ),
        ("[[],null]", "The request body must be a JSON object."),
        ("{", "The request body is not valid JSON: EOF while parsing an object at line 1 column 1."),
    ] {
        let error = from_json::<events::PutEventsRequest>(json.as_bytes()).unwrap_err();
        assert_eq!((error.kind().shape, error.message()), ("SerializationException", expected));
    }
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    let json = format!(r#"{{"Unknown":{}"#, "[".repeat(1_000_000));
    assert_eq!(
        from_json::<events::PutEventsRequest>(json.as_bytes()).unwrap_err().kind().shape,
        "SerializationException"
    );
}

#[test]
fn debug_hides_secrets() {
    let key = events::CreateConnectionApiKeyAuthRequestParameters {
        api_key_name: "k".into(),
        api_key_value: "secret".into(),
    };
    assert_eq!(
        format!("{key:?}"),
        r#"CreateConnectionApiKeyAuthRequestParameters { ApiKeyName: "k", ApiKeyValue: <sensitive> }"#
    );
}

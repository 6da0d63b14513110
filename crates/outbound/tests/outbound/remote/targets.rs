use std::time::{Duration, UNIX_EPOCH};

use queuebridge_outbound::failure::ErrorCode::{
    EventsInBatchRequestRejected, InvalidParameter, NoPermissions, NoResource, Throttling,
};
use queuebridge_outbound::failure::Retry::{Backoff, Never};
use queuebridge_outbound::remote::{Entry, Invocation, Response};
use serde_json::{Value, json};

use super::mock::{Mock, Seen, answer, ok, refuse, with_header};
use super::{arn, entries, failures};

const WAIT: Invocation = Invocation::RequestResponse { timeout: Duration::from_secs(60) };

#[tokio::test]
async fn bus_entries_fail_one_by_one() {
    let rejected = [
        "InternalFailure",
        "MalformedDetail",
        "ThrottlingException",
        "NotAuthorizedForSourceException",
        "RedactionFailure",
    ];
    let results = [vec![json!({"EventId": "e"})], rejected.map(|code| json!({"ErrorCode": code})).to_vec()].concat();
    let mock = Mock::start(move |_| ok(json!({"Entries": results}))).await;
    let entry = Entry {
        source: Some("shop".into()),
        detail_type: Some("sale".into()),
        resources: vec!["r".into()],
        time: Some(UNIX_EPOCH + Duration::from_secs(7)),
        ..Entry::new("{}")
    };
    let bus = arn("events", "event-bus/b");
    let expected = [
        (1, EventsInBatchRequestRejected, Backoff),
        (2, EventsInBatchRequestRejected, Never),
        (3, Throttling, Backoff),
        (4, NoPermissions, Never),
        (5, EventsInBatchRequestRejected, Never),
    ];
    assert_eq!(failures(&mock.remote.deliver(&bus, &vec![entry; 6]).await), expected);
    let sent = json!({"EventBusName": bus, "Source": "shop", "DetailType": "sale", "Detail": "{}", "Resources": ["r"], "Time": 7});
    assert_eq!(mock.seen("PutEvents")[0].list("Entries")[0], sent);
}

#[tokio::test]
async fn a_topic_gets_a_form_and_answers_in_xml() {
    let mock = Mock::start(|_| {
        ok("<PublishBatchResponse><PublishBatchResult><Successful><member><Id>1</Id></member></Successful>\
            <Failed><member><Id>0</Id><Code>Odd</Code><SenderFault>false</SenderFault></member></Failed>\
            </PublishBatchResult></PublishBatchResponse>")
    })
    .await;
    let results = mock.remote.deliver(&arn("sns", "t"), &[Entry::new("a&Action=b +"), Entry::new("c")]).await;
    assert_eq!(failures(&results), [(0, EventsInBatchRequestRejected, Backoff)]);
    let body = String::from_utf8_lossy(&mock.seen("")[0].body).into_owned();
    assert!(body.contains("&PublishBatchRequestEntries.member.1.Message=a%26Action%3Db+%2B&"), "{body}");
}

#[tokio::test]
async fn a_topic_is_offered_a_large_message_alone() {
    let mock = Mock::start(|_| {
        ok("<R><PublishBatchResult><Successful><member><Id>0</Id></member></Successful></PublishBatchResult></R>")
    })
    .await;
    let batch = [entries(1, 1), entries(1, 1 << 20), entries(1, 1), entries(1, (1 << 20) + 1)].concat();
    assert_eq!(failures(&mock.remote.deliver(&arn("sns", "t"), &batch).await), [(3, InvalidParameter, Never)]);
    assert_eq!(mock.seen("").len(), 3);
}

#[tokio::test]
async fn a_record_too_large_for_firehose_fails_without_a_request() {
    let mock = Mock::start(|seen| ok(json!({"RequestResponses": vec![json!({}); seen.list("Records").len()]}))).await;
    let batch = [entries(2, 1), entries(1, (1000 << 10) + 1), entries(3, 1)].concat();
    let results = mock.remote.deliver(&arn("firehose", "deliverystream/s"), &batch).await;
    assert_eq!(failures(&results), [(2, InvalidParameter, Never)]);
    assert_eq!(mock.batch_sizes("PutRecordBatch", "Records"), [2, 3]);
}

#[tokio::test]
async fn streams_take_500_records_a_request() {
    let mock = Mock::start(|seen| {
        let member = if seen.operation == "PutRecords" { "Records" } else { "RequestResponses" };
        ok(json!({member: vec![json!({}); seen.list("Records").len()]}))
    })
    .await;
    let mut batch = entries(502, 1);
    batch[501].partition_key = None;
    let results = mock.remote.deliver(&arn("kinesis", "stream/s"), &batch).await;
    assert_eq!(failures(&results), [(501, InvalidParameter, Never)]);
    assert_eq!(mock.batch_sizes("PutRecords", "Records"), [500, 1]);
    assert_eq!(mock.seen("PutRecords")[1].list("Records"), [json!({"Data": "eA==", "PartitionKey": "k"})]);

    batch.extend(entries(5, 1000 << 10));
    assert_eq!(failures(&mock.remote.deliver(&arn("firehose", "deliverystream/s"), &batch).await), []);
    assert_eq!(mock.batch_sizes("PutRecordBatch", "Records"), [500, 6, 1]);
}

#[tokio::test]
async fn log_events_are_sorted_and_split_by_stream_and_span() {
    let rejected = json!({"rejectedLogEventsInfo": {"tooOldLogEventEndIndex": 1, "tooNewLogEventStartIndex": 2}});
    let mut answers = [rejected, json!({}), json!({})].into_iter();
    let mock = Mock::start(move |_| ok(answers.next().unwrap())).await;
    let batch = [("b", 1), ("a", 30), ("a", 3), ("a", 1), ("a", 2)].map(|(stream, hour)| Entry {
        log_stream_name: Some(stream.into()),
        time: Some(UNIX_EPOCH + Duration::from_hours(hour)),
        ..Entry::new(format!("{stream}{hour}"))
    });
    let results = mock.remote.deliver(&arn("logs", "log-group:/g:*"), &batch).await;
    assert_eq!(
        failures(&results),
        [(2, EventsInBatchRequestRejected, Never), (3, EventsInBatchRequestRejected, Never)]
    );
    let messages = |seen: &Seen| seen.list("logEvents").iter().map(|event| event["message"].clone()).collect::<Value>();
    let seen = mock.seen("PutLogEvents");
    assert_eq!(seen.iter().map(messages).collect::<Value>(), json!([["a1", "a2", "a3"], ["a30"], ["b1"]]));
    let last =
        json!({"logGroupName": "/g", "logStreamName": "b", "logEvents": [{"timestamp": 3_600_000, "message": "b1"}]});
    assert_eq!(seen[2].json, last);
}

#[tokio::test]
async fn a_missing_log_stream_is_created() {
    let missing = || refuse(400, "ResourceNotFoundException");
    for (created, expected) in [
        (ok(""), vec![]),
        (refuse(400, "ResourceAlreadyExistsException"), vec![]),
        (missing(), vec![(0, NoResource, Never)]),
    ] {
        let mut answers = [missing(), created, ok("{}")].into_iter();
        let mock = Mock::start(move |_| answers.next().unwrap()).await;
        assert_eq!(failures(&mock.remote.deliver(&arn("logs", "log-group:g"), &entries(1, 1)).await), expected);
        assert_eq!(mock.seen("CreateLogStream")[0].json, json!({"logGroupName": "g", "logStreamName": "queuebridge"}));
    }
}

#[tokio::test]
async fn a_function_answers_fails_or_is_queued() {
    let mut answers =
        [ok("42"), with_header(ok("oops"), "x-amz-function-error", "Unhandled"), answer(202, "")].into_iter();
    let mock = Mock::start(move |_| answers.next().unwrap()).await;
    let function = arn("lambda", "function:f/../?:$LATEST");
    let invoke = || mock.remote.invoke(&function, "[]".into(), WAIT);
    assert_eq!(invoke().await, Ok(Response { payload: "42".into(), error: None }));
    assert_eq!(invoke().await, Ok(Response { payload: "oops".into(), error: Some("Unhandled".into()) }));
    assert_eq!(mock.remote.deliver(&function, &entries(1, 1)).await, [Ok(())]);

    let seen = mock.seen("");
    let types: Vec<_> = seen.iter().map(|seen| seen.header("x-amz-invocation-type")).collect();
    assert_eq!(types, ["RequestResponse", "RequestResponse", "Event"]);
    let name = "arn%3Aaws%3Alambda%3Aeu-west-1%3A111122223333%3Afunction%3Af%2F..%2F%3F%3A%24LATEST";
    assert_eq!(seen[0].path, format!("/2015-03-31/functions/{name}/invocations"));
}

#[tokio::test]
async fn an_express_execution_gives_its_output_or_its_error() {
    for (execution, payload, error) in [
        (json!({"status": "SUCCEEDED", "output": "[1]"}), "[1]", None),
        (json!({"status": "FAILED", "error": "Oops", "cause": "why"}), "why", Some("Oops")),
        (json!({"status": "TIMED_OUT"}), "", Some("TIMED_OUT")),
    ] {
        let mock = Mock::start(move |_| ok(&execution)).await;
        let machine = arn("states", "stateMachine:m");
        let response = mock.remote.invoke(&machine, "[]".into(), WAIT).await;
        assert_eq!(response, Ok(Response { payload: payload.into(), error: error.map(Into::into) }));
        assert_eq!(mock.seen("StartSyncExecution")[0].json, json!({"stateMachineArn": machine, "input": "[]"}));
    }
}

#[tokio::test]
async fn a_delivery_can_run_as_a_task() {
    let remote = Mock::start(|_| ok("{}")).await.remote;
    let task = tokio::spawn(async move { remote.deliver("not an ARN", &entries(1, 1)).await });
    assert_eq!(failures(&task.await.unwrap()), [(0, InvalidParameter, Never)]);
}

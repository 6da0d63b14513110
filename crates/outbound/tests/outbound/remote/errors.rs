use std::time::{Duration, SystemTime};

use queuebridge_outbound::failure::ErrorCode::*;
use queuebridge_outbound::failure::Retry::{Backoff, Never};
use queuebridge_outbound::remote::{Invocation, RemoteFailure};
use serde_json::json;
use tokio::net::{TcpListener, TcpSocket};

use super::mock::{Answer, Mock, answer, ok, refuse, remote_with_keys, with_header};
use super::{arn, entries, failures};

async fn failure_from(answer: Answer) -> RemoteFailure {
    let mock = Mock::start(move |_| answer.clone()).await;
    mock.remote.deliver(&arn("events", "event-bus/b"), &entries(1, 1)).await.remove(0).unwrap_err()
}

#[tokio::test]
async fn refusals_are_classified_and_keep_their_code() {
    for (status, code, class, retry) in [
        (400, "AccessDeniedException", NoPermissions, Never),
        (400, "UnrecognizedClientException", NoPermissions, Never),
        (403, "ExpiredToken", TransientAssumeRole, Backoff),
        (400, "QueueDoesNotExist", NoResource, Never),
        (400, "ValidationException", InvalidParameter, Never),
        (413, "RequestTooLargeException", InvalidParameter, Never),
        (403, "RequestThrottled", Throttling, Backoff),
        (400, "ProvisionedThroughputExceededException", Throttling, Backoff),
        (502, "EC2ThrottledException", Throttling, Backoff),
        (502, "KMSNotFoundException", ErrorFromTarget, Backoff),
        (400, "ExecutionAlreadyExists", ResourceAlreadyExists, Never),
        (400, "ExecutionLimitExceeded", ResourceLimitExceeded, Backoff),
        (409, "ResourceConflictException", ResourceModificationCollision, Backoff),
        (400, "RequestTimeoutException", Timeout, Backoff),
        (400, "PriorRequestNotComplete", ResourceModificationCollision, Backoff),
        (400, "SlowDown", Throttling, Backoff),
        (403, "RequestTimeTooSkewed", NoPermissions, Backoff),
        (400, "KmsDisabled", NoPermissions, Never),
        (400, "KMSThrottlingException", Throttling, Backoff),
        (400, "KMS.KMSInternalException", ErrorFromTarget, Backoff),
        (400, "KMS.KeyUnavailableException", ErrorFromTarget, Backoff),
        (400, "KMS.DependencyTimeoutException", ErrorFromTarget, Backoff),
        (400, "KMS.LimitExceededException", ResourceLimitExceeded, Backoff),
        (302, "Moved", Unknown, Backoff),
    ] {
        let RemoteFailure { failure, service_code } = failure_from(refuse(status, code)).await;
        assert_eq!((failure.code, failure.retry, failure.status), (class, retry, Some(status)), "{code}");
        assert_eq!((service_code.as_deref(), failure.message), (Some(code), format!("{code}: no")));
    }
}

#[tokio::test]
async fn a_refused_signature_is_retried_only_if_the_clocks_differ() {
    let (now, skew) = (SystemTime::now(), Duration::from_mins(20));
    for (date, retry) in [(now, Never), (now - skew, Backoff), (now + skew, Backoff)] {
        for refusal in [refuse(400, "InvalidSignatureException"), refuse(403, "SignatureDoesNotMatch")] {
            let failure = failure_from(with_header(refusal, "date", &httpdate::fmt_http_date(date))).await.failure;
            assert_eq!((failure.retry, failure.message.contains("clock")), (retry, retry == Backoff), "{failure}");
        }
    }
}

#[tokio::test]
async fn errors_are_read_in_every_protocol() {
    let xml = "<ErrorResponse><Error><Code>NotFound</Code><Message>a &amp; b</Message></Error></ErrorResponse>";
    let rest =
        with_header(answer(429, json!({"Message": "slow"})), "x-amzn-errortype", "TooManyRequestsException:http://a");
    for (answer, expected) in [
        (answer(404, xml), "NO_RESOURCE: NotFound: a & b"),
        (answer(400, json!({"__type": "Throttling", "message": "a", "Message": "a"})), "THROTTLING: Throttling: a"),
        (rest, "THROTTLING: TooManyRequestsException: slow"),
        (answer(503, "<html>down"), "ERROR_FROM_TARGET: the remote answered with HTTP status 503"),
        (ok(json!({"Entries": []})), "ERROR_FROM_TARGET: the remote's reply cannot be read: 0 results for 1 entries"),
    ] {
        assert_eq!(failure_from(answer).await.to_string(), expected);
    }
}

#[tokio::test]
async fn a_throttled_request_ends_the_delivery() {
    let mut answers = [ok(json!({"Entries": vec![json!({}); 10]})), refuse(400, "ThrottlingException")].into_iter();
    let mock = Mock::start(move |_| answers.next().unwrap()).await;
    let results = mock.remote.deliver(&arn("events", "event-bus/b"), &entries(35, 1)).await;
    assert_eq!(failures(&results), (10..35).map(|index| (index, Throttling, Backoff)).collect::<Vec<_>>());
    assert_eq!(mock.batch_sizes("PutEvents", "Entries"), [10, 10]);
}

#[tokio::test]
async fn one_invalid_entry_does_not_fail_its_neighbours() {
    let mock = Mock::start(|seen| match seen.list("Entries") {
        entries if entries.iter().any(|entry| entry["Detail"] == "") => refuse(400, "ValidationException"),
        entries => ok(json!({"Entries": vec![json!({}); entries.len()]})),
    })
    .await;
    let (bus, mut batch) = (arn("events", "event-bus/b"), entries(10, 1));
    batch[6].payload.clear();
    assert_eq!(failures(&mock.remote.deliver(&bus, &batch).await), [(6, InvalidParameter, Never)]);

    // When all are invalid, the search gives up after 32 splits.
    let before = mock.seen("PutEvents").len();
    assert_eq!(failures(&mock.remote.deliver(&bus, &entries(200, 0)).await).len(), 200);
    assert_eq!(mock.seen("PutEvents").len() - before, 20 + 2 * 32);
}

#[tokio::test]
async fn an_absent_or_silent_remote_is_retriable() {
    let function = arn("lambda", "function:f");
    let not_listening = TcpSocket::new_v4().unwrap();
    not_listening.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let absent = remote_with_keys(&format!("http://{}", not_listening.local_addr().unwrap()));
    assert_eq!(failures(&absent.deliver(&function, &entries(1, 1)).await), [(0, ConnectionFailure, Backoff)]);

    let never_accepts = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let silent = remote_with_keys(&format!("http://{}", never_accepts.local_addr().unwrap()));
    let invocation = Invocation::RequestResponse { timeout: Duration::from_millis(200) };
    let failure = silent.invoke(&function, "{}".into(), invocation).await.unwrap_err().failure;
    assert_eq!(failure.retry, Backoff);
    assert!(failure.message.ends_with("within 200ms"), "{failure}");
}

use queuebridge_outbound::failure::{ErrorCode, Failure, Retry};
use queuebridge_outbound::function::{NotReached, RESULT_BYTES_MAX};
use serde_json::json;

use super::*;
use crate::endpoint::{Endpoint, IMPATIENCE, client, closed_port, listen, response};

async fn call(url: &str) -> Result<Response, NotReached> {
    Function::url(client(), url, PATIENCE).unwrap().invoke("[1]".into(), Context::new(ARN, WhenBusy::Wait)).await
}

#[tokio::test]
async fn the_event_is_posted_and_the_body_is_the_result() {
    let endpoint = Endpoint::always(response(201, &[], r#"{"errorMessage":"only data"}"#)).await;
    assert_eq!(result(&call(&endpoint.url).await.unwrap()), json!({ "errorMessage": "only data" }));
    let request = &endpoint.requests()[0];
    assert!(request.method() == "POST" && request.body() == "[1]" && request.headers()["content-length"] == "3");
}

#[tokio::test]
async fn a_header_or_a_status_makes_a_function_error() {
    let error = r#"{"errorType":"Oops","errorMessage":"bad"}"#;
    for (answer, kind, ending) in [
        (response(200, &[("x-amz-function-error", "Handled")], error), "Oops", "bad"),
        (response(500, &[], error), "Oops", "bad"),
        (response(404, &[], "<html>"), "Function.HttpError", "status 404 with payload: <html>"),
        (response(200, &[], vec![0; RESULT_BYTES_MAX + 1]), "Function.ResponseSizeTooLarge", "(6291556 bytes)."),
    ] {
        let response = call(&Endpoint::always(answer).await.url).await.unwrap();
        assert_error(&response, kind, ending);
        assert!(response.into_result().unwrap_err().message.starts_with(kind));
    }
}

#[tokio::test]
async fn silence_is_a_function_error() {
    let (_silent, url) = listen().await;
    let function = Function::url(client(), &url, IMPATIENCE).unwrap();
    assert_error(&invoke(&function, json!({})).await, "Sandbox.Timedout", "after 0.50 seconds");
}

#[tokio::test]
async fn no_connection_a_throttle_or_a_gateway_error_is_not_reached() {
    for status in [429, 502, 503, 504] {
        let error = call(&Endpoint::always(response(status, &[], "")).await.url).await.unwrap_err();
        assert_eq!(matches!(error, NotReached::Throttled(_)), status == 429);
        assert_eq!(Failure::from(error).retry, Retry::Backoff);
    }
    let (_closed, url) = closed_port();
    assert_eq!(Failure::from(call(&url).await.unwrap_err()).code, ErrorCode::ConnectionFailure);
}

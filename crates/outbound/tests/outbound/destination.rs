use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use http::Method;
use queuebridge_outbound::destination::{
    Answer, Authorization, Connection, Destination, HttpParameters, OAuth, Parameter, RESPONSE_BYTES_MAX,
    TargetParameters,
};
use queuebridge_outbound::failure::{ErrorCode, Failure, Retry};
use serde_json::json;
use tokio::task::JoinSet;

use crate::endpoint::{Endpoint, IMPATIENCE, PATIENCE, client, closed_port, listen, response};

fn secret(key: &str, value: &str) -> Vec<Parameter> {
    vec![Parameter { key: key.into(), value: value.into(), secret: true }]
}

fn pairs(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
}

fn basic(parameters: HttpParameters) -> Arc<Connection> {
    let authorization = Authorization::Basic { username: "user".into(), password: "hunter2".into() };
    Arc::new(Connection::new(authorization, parameters).unwrap())
}

fn oauth(issuer: &Endpoint, method: Method, parameters: HttpParameters) -> Arc<Connection> {
    let oauth = OAuth {
        endpoint: issuer.url.clone(),
        method,
        client_id: "id".into(),
        client_secret: "hunter2".into(),
        parameters,
    };
    Arc::new(Connection::new(Authorization::OAuth(oauth), HttpParameters::default()).unwrap())
}

/// Issues `token-0`, `token-1` and so on.
async fn issuer(expires_in: u32) -> Endpoint {
    Endpoint::start(move |n| {
        response(200, &[], json!({ "access_token": format!("token-{n}"), "expires_in": expires_in }).to_string())
    })
    .await
}

fn post(url: &str, connection: Arc<Connection>) -> Destination {
    Destination::new(url, Method::POST, connection, PATIENCE).unwrap()
}

fn plain(url: &str) -> Destination {
    post(url, basic(HttpParameters::default()))
}

async fn call(destination: &Destination) -> Result<Answer, Failure> {
    destination.invoke(&client(), "{}".into(), &TargetParameters::default()).await
}

fn authorizations(endpoint: &Endpoint) -> Vec<String> {
    endpoint.requests().iter().map(|request| request.headers()["authorization"].to_str().unwrap().into()).collect()
}

#[tokio::test]
async fn the_connections_parameters_win_over_the_targets() {
    let endpoint = Endpoint::always(response(200, &[], "done")).await;
    let connection =
        basic(HttpParameters { headers: secret("X-Env", "a"), query: secret("v", "1"), body: secret("k", "\"") });
    let target = TargetParameters {
        path_values: vec!["a/b".into()],
        headers: pairs(&[
            ("x-env", "b"),
            ("X-Own", "é"),
            ("Host", "b"),
            ("User-Agent", "b"),
            ("Via", "b"),
            ("Authorization", "b"),
        ]),
        query: pairs(&[("v", "2"), ("own", "c&d")]),
    };
    let destination = post(&format!("{}/items/*?v=3&fixed", endpoint.url), connection);
    let answer = destination.invoke(&client(), r#"{"k":1,"n":1.10}"#.into(), &target).await.unwrap();
    assert_eq!(answer.body().unwrap(), "done");

    let request = &endpoint.requests()[0];
    assert_eq!(request.uri(), "/items/a%2Fb?fixed&own=c%26d&v=1");
    assert_eq!(request.body(), r#"{"k":"\"","n":1.10}"#);
    let mut headers: Vec<_> = request
        .headers()
        .iter()
        .map(|(name, value)| (name.as_str(), str::from_utf8(value.as_bytes()).unwrap()))
        .collect();
    headers.sort_unstable();
    let expected = [
        ("accept-encoding", "gzip,deflate"),
        ("authorization", "Basic dXNlcjpodW50ZXIy"),
        ("content-length", "19"),
        ("content-type", "application/json; charset=utf-8"),
        ("host", endpoint.url.trim_start_matches("http://")),
        ("range", "bytes=0-1048575"),
        ("user-agent", "Amazon/EventBridge/ApiDestinations"),
        ("x-env", "a"),
        ("x-own", "é"),
    ];
    assert_eq!(headers, expected);
}

#[tokio::test]
async fn a_get_carries_the_api_key_and_no_body() {
    let endpoint = Endpoint::always(response(204, &[], "")).await;
    let with_key = |name: &str| {
        Connection::new(Authorization::ApiKey { name: name.into(), value: "key".into() }, HttpParameters::default())
    };
    call(&Destination::new(&endpoint.url, Method::GET, Arc::new(with_key("X-Key").unwrap()), PATIENCE).unwrap())
        .await
        .unwrap();
    let request = &endpoint.requests()[0];
    assert_eq!(request.headers()["x-key"], "key");
    assert!(request.method() == Method::GET && request.body().is_empty());
    assert_eq!(with_key("Host").unwrap_err().code, ErrorCode::InvalidParameter);
}

#[tokio::test]
async fn input_that_cannot_be_sent_fails_for_good_without_a_call() {
    let endpoint = Endpoint::always(response(200, &[], "")).await;
    let destination = post(&endpoint.url, basic(HttpParameters { body: secret("k", "v"), ..Default::default() }));
    for (body, header, code) in [
        ("{}", ("X-A", "a\r\nX-B: b"), ErrorCode::InvalidParameter),
        ("{}", ("X A", "a"), ErrorCode::InvalidParameter),
        ("[]", ("X-A", "a"), ErrorCode::InvalidJson),
    ] {
        let target = TargetParameters { headers: pairs(&[header]), ..Default::default() };
        let failure = destination.invoke(&client(), body.into(), &target).await.unwrap_err();
        assert_eq!((failure.code, failure.retry), (code, Retry::Never));
    }
    assert!(endpoint.requests().is_empty());
}

#[tokio::test]
async fn each_status_has_its_code_and_retry() {
    let later = Retry::NotBefore(Duration::from_secs(7));
    for (status, code, retry) in [
        (301, ErrorCode::InvalidParameter, Retry::Never),
        (400, ErrorCode::InvalidParameter, Retry::Never),
        (401, ErrorCode::NoPermissions, later),
        (403, ErrorCode::NoPermissions, Retry::Never),
        (404, ErrorCode::NoResource, Retry::Never),
        (407, ErrorCode::NoPermissions, later),
        (409, ErrorCode::ResourceModificationCollision, later),
        (429, ErrorCode::Throttling, later),
        (503, ErrorCode::Unknown, later),
    ] {
        let endpoint = Endpoint::always(response(status, &[("retry-after", "7")], "no")).await;
        let message = format!("ApiDestination returned HTTP status {status} with payload: no");
        assert_eq!(
            call(&plain(&endpoint.url)).await.unwrap_err(),
            Failure { code, message, retry, status: Some(status) }
        );
    }
}

#[tokio::test]
async fn no_answer_is_retried() {
    let ((_closed, closed), (_silent, silent)) = (closed_port(), listen().await);
    for (url, code) in [(closed, ErrorCode::SdkClientError), (silent, ErrorCode::Unknown)] {
        let destination = Destination::new(&url, Method::POST, basic(HttpParameters::default()), IMPATIENCE).unwrap();
        let failure = call(&destination).await.unwrap_err();
        assert_eq!((failure.code, failure.retry), (code, Retry::Backoff));
        assert!(failure.message.starts_with("Unable to invoke ApiDestination endpoint: "));
    }
}

#[tokio::test]
async fn a_body_is_decompressed_and_an_oversized_one_still_means_delivered() {
    for size in [RESPONSE_BYTES_MAX, RESPONSE_BYTES_MAX + 1] {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(&vec![b'x'; size]).unwrap();
        for answer in [
            response(200, &[("content-encoding", "gzip")], gzip.finish().unwrap()),
            response(200, &[], vec![b'x'; size]),
        ] {
            let endpoint = Endpoint::always(answer).await;
            let body = call(&plain(&endpoint.url)).await.unwrap().body();
            assert_eq!(body.ok().map(|body| body.len()), (size == RESPONSE_BYTES_MAX).then_some(size));
        }
    }
}

#[tokio::test]
async fn secrets_show_nowhere_even_when_echoed() {
    let endpoint = Endpoint::always(response(400, &[], "hunter2, dXNlcjpodW50ZXIy, hunter2%263")).await;
    let connection = basic(HttpParameters { query: secret("key", "hunter2&3"), ..Default::default() });
    let destination = post(&format!("{}/hunter2", endpoint.url), connection);
    assert!(call(&destination).await.unwrap_err().message.ends_with("payload: *, *, *"));
    assert!(!format!("{destination:?}").contains("hunter2"));
}

#[tokio::test]
async fn concurrent_calls_share_one_token() {
    let (issuer, endpoint) = (issuer(3600).await, Endpoint::always(response(200, &[], "")).await);
    let connection =
        oauth(&issuer, Method::POST, HttpParameters { body: secret("scope", "a b"), ..Default::default() });
    let destination = Arc::new(post(&endpoint.url, connection));
    let calls = std::iter::repeat_n(destination.clone(), 20)
        .map(|destination| async move { call(&destination).await.unwrap() });
    calls.collect::<JoinSet<_>>().join_all().await;
    call(&destination).await.unwrap();
    assert_eq!(authorizations(&endpoint), ["Bearer token-0"; 21]);
    assert_eq!(authorizations(&issuer), ["Basic aWQ6aHVudGVyMg=="]);
    assert_eq!(issuer.requests()[0].body(), "grant_type=client_credentials&scope=a+b");
}

#[tokio::test]
async fn a_token_is_renewed_when_rejected_or_about_to_expire() {
    for (expires_in, status, second) in [(3600, 401, 1), (3600, 407, 1), (60, 200, 1), (3600, 403, 0)] {
        let (issuer, endpoint) = (issuer(expires_in).await, Endpoint::always(response(status, &[], "")).await);
        let destination = post(&endpoint.url, oauth(&issuer, Method::POST, HttpParameters::default()));
        for _ in 0..2 {
            assert_eq!(call(&destination).await.is_ok(), status == 200);
        }
        assert_eq!(authorizations(&endpoint), ["Bearer token-0".to_owned(), format!("Bearer token-{second}")]);
    }
}

#[tokio::test]
async fn a_token_request_can_be_a_get_or_json() {
    let issuer = issuer(3600).await;
    let as_json = HttpParameters { headers: secret("Content-Type", "application/json"), ..Default::default() };
    for connection in [oauth(&issuer, Method::GET, HttpParameters::default()), oauth(&issuer, Method::PUT, as_json)] {
        connection.authorize(&client(), PATIENCE).await.unwrap();
    }
    let requests = issuer.requests();
    assert_eq!(requests[0].uri(), "/?grant_type=client_credentials");
    assert_eq!(requests[1].body(), r#"{"grant_type":"client_credentials"}"#);
}

#[tokio::test]
async fn a_failed_fetch_is_shared_by_its_waiters_and_then_tried_again() {
    for answer in [response(400, &[], "bad secret hunter2"), response(200, &[], "hunter2")] {
        let issuer = Endpoint::always(answer).await;
        let (client, connection) = (client(), oauth(&issuer, Method::POST, HttpParameters::default()));
        let (first, second) =
            tokio::join!(connection.authorize(&client, PATIENCE), connection.authorize(&client, PATIENCE));
        assert_eq!((&first, issuer.requests().len()), (&second, 1));
        let failure = connection.authorize(&client, PATIENCE).await.unwrap_err();
        assert_eq!(
            (failure.code, failure.retry, issuer.requests().len()),
            (ErrorCode::NoPermissions, Retry::Backoff, 2)
        );
        assert!(!failure.message.contains("hunter2"));
    }
}

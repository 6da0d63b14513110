use std::sync::Arc;

use queuebridge_outbound::remote::Service::{Sns, Sqs};
use queuebridge_outbound::remote::{RemoteConfig, Remotes};
use serde_json::json;

use super::arn;
use super::mock::remotes;

const OURS: &str = "111122223333";
const OTHER: &str = "444455556666";

#[test]
fn the_most_specific_remote_wins() {
    let remotes = remotes(json!([
        {"service": "sqs"},
        {"region": "eu-west-1"},
        {"account": OURS},
        {"region": "eu-west-1", "service": "sqs"},
    ]))
    .unwrap();
    let find = |(service, region, account)| remotes.find(service, region, account).map(Arc::as_ptr);
    let by_service = find((Sqs, "us-east-1", OTHER)).unwrap();
    let by_region = find((Sns, "eu-west-1", OTHER)).unwrap();
    let by_account = find((Sns, "us-east-1", OURS)).unwrap();
    let by_two = find((Sqs, "eu-west-1", OTHER)).unwrap();
    assert!(![by_service, by_region, by_account].contains(&by_two));
    assert_eq!(find((Sqs, "eu-west-1", OURS)), Some(by_two));
    assert_eq!(find((Sns, "eu-west-1", OURS)), Some(by_account));
    assert_eq!(find((Sqs, "us-east-1", OURS)), Some(by_account));
    assert_eq!(find((Sns, "us-east-1", OTHER)), None);
}

#[test]
fn only_configured_and_callable_resources_are_served() {
    assert!(Remotes::default().serving(&arn("sqs", "q")).is_none());
    let remotes = remotes(json!([{"account": OURS}])).unwrap();
    assert!(remotes.serving(&arn("events", "event-bus/b")).is_some());
    for other in [arn("events", "api-destination/d/1"), arn("ecs", "cluster/c"), arn("sqs", ""), "q".into()] {
        assert!(remotes.serving(&other).is_none(), "{other}");
    }
}

#[test]
fn mistakes_are_named() {
    for (config, reason) in [
        (json!({}), "name the account"),
        (json!({"account": "12"}), "12 digits"),
        (json!({"region": "a.b"}), "the region"),
        (json!({"service": "sns"}), "an earlier remote"),
        (json!({"service": "sqs", "endpoint": "localhost"}), "http://"),
        (json!({"service": "sqs", "endpoint": "http://localhost/?a"}), "query"),
        (json!({"service": "sqs", "access_key_id": "a"}), "secret_access_key"),
        (json!({"service": "sqs", "access_key_id": "a", "secret_access_key": "b", "profile": "c"}), "or a profile"),
    ] {
        let error = remotes(json!([{"service": "sns"}, config])).unwrap_err().to_string();
        assert!(error.starts_with("remote 2: ") && error.contains(reason), "{error}");
    }
    for unknown in [json!({"service": "sqs", "url": "http://localhost"}), json!({"service": "s3"})] {
        assert!(serde_json::from_value::<RemoteConfig>(unknown).is_err());
    }
}

#[test]
fn secrets_are_not_printed() {
    let config = json!({"service": "sqs", "access_key_id": "a", "secret_access_key": "hush", "session_token": "hush"});
    let parsed: RemoteConfig = serde_json::from_value(config.clone()).unwrap();
    assert!(!format!("{parsed:?} {:?}", remotes(json!([config]))).contains("hush"));
}

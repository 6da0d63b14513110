use std::time::Duration;

use queuebridge_outbound::failure::{ErrorCode, Retry};
use serde_json::json;
use tokio::process::Command;

use super::mock::{Mock, answer, ok, remote};
use super::{arn, entries, failures};

const CHILD_ENDPOINT: &str = "QUEUEBRIDGE_TEST_ENDPOINT";

const PROFILES: &str = "
[profile plain]
aws_access_key_id = FROMPROFILE
aws_secret_access_key = secret

[profile role]
source_profile = plain
role_arn = arn:aws:iam::111122223333:role/lasting

[profile stale]
source_profile = plain
role_arn = arn:aws:iam::111122223333:role/expiring

[profile once]
source_profile = plain
role_arn = arn:aws:iam::111122223333:role/once
";

#[tokio::test]
async fn requests_are_signed_for_the_arns_service_and_region() {
    let mock = Mock::start(|_| ok("{}")).await;
    let keys =
        |token| json!({"endpoint": mock.url, "access_key_id": "KEY", "secret_access_key": "s", "session_token": token});
    let machine = arn("states", "stateMachine:m");
    assert_eq!(remote(keys("token")).deliver(&machine, &entries(1, 1)).await, [Ok(())]);
    let seen = &mock.seen("StartExecution")[0];
    let expected = format!(
        "AWS4-HMAC-SHA256 Credential=KEY/{}/eu-west-1/states/aws4_request, \
         SignedHeaders=content-type;host;x-amz-date;x-amz-security-token;x-amz-target, Signature=",
        &seen.header("x-amz-date")[..8]
    );
    assert!(seen.header("authorization").starts_with(&expected), "{}", seen.header("authorization"));
    assert_eq!(seen.header("x-amz-security-token"), "token");

    let unsignable = remote(keys("line\nbreak")).deliver(&machine, &entries(1, 1)).await;
    assert_eq!(failures(&unsignable), [(0, ErrorCode::InternalError, Retry::Backoff)]);
}

/// The environment belongs to the whole process, so this test runs itself again in one of its own. There the chain
/// ends at the environment's keys, and STS is the mock.
#[tokio::test]
async fn credentials_come_from_the_environment_a_profile_or_a_role() {
    if let Ok(endpoint) = std::env::var(CHILD_ENDPOINT) {
        return call_twice_with_each_source(&endpoint).await;
    }
    let mut was_assumed = false;
    let mock = Mock::start(move |seen| {
        if String::from_utf8_lossy(&seen.body).contains("once") && std::mem::replace(&mut was_assumed, true) {
            return answer(403, "");
        }
        let year = if String::from_utf8_lossy(&seen.body).contains("expiring") { 2001 } else { 2999 };
        ok(format!(
            "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>UNTIL{year}</AccessKeyId>\
             <SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken>\
             <Expiration>{year}-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>"
        ))
    })
    .await;
    let home = tempfile::tempdir().unwrap();
    std::fs::write(home.path().join("config"), PROFILES).unwrap();
    let child = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "remote::credentials::credentials_come_from_the_environment_a_profile_or_a_role"])
        .env_clear()
        .env("HOME", home.path())
        .env("AWS_CONFIG_FILE", home.path().join("config"))
        .envs([("AWS_ACCESS_KEY_ID", "FROMENV"), ("AWS_SECRET_ACCESS_KEY", "s"), ("AWS_EC2_METADATA_DISABLED", "true")])
        .envs([(CHILD_ENDPOINT, &mock.url), ("AWS_ENDPOINT_URL_STS", &mock.url)])
        .output();
    let child = child.await.unwrap();
    assert!(child.status.success(), "{}", String::from_utf8_lossy(&child.stdout));

    let signers = |operation| {
        let key = |seen: &super::mock::Seen| seen.header("authorization").split(['=', '/']).nth(1).unwrap().to_owned();
        mock.seen(operation).iter().map(key).collect::<Vec<_>>()
    };
    assert_eq!(
        signers("StartExecution"),
        ["FROMENV", "FROMPROFILE", "UNTIL2999", "UNTIL2001", "UNTIL2999"].map(|key| [key; 2]).concat()
    );
    // The lasting role was assumed once, the expired one for each call, and the last was once refused.
    assert_eq!(signers(""), ["FROMPROFILE"; 5]);
}

async fn call_twice_with_each_source(endpoint: &str) {
    let machine = arn("states", "stateMachine:m");
    for profile in [None, Some("plain"), Some("role"), Some("stale")] {
        let remote = remote(json!({"endpoint": endpoint, "profile": profile}));
        assert_eq!(remote.deliver(&machine, &entries(2, 1)).await, [Ok(()), Ok(())], "{profile:?}");
    }
    let unrenewable = remote(json!({"endpoint": endpoint, "profile": "once"}));
    for _ in 0..2 {
        assert_eq!(unrenewable.deliver(&machine, &entries(1, 1)).await, [Ok(())], "they have not expired");
        tokio::time::pause();
        tokio::time::advance(Duration::from_mins(10)).await;
        tokio::time::resume();
    }
    let missing = remote(json!({"endpoint": endpoint, "profile": "absent"})).deliver(&machine, &entries(1, 1)).await;
    assert_eq!(failures(&missing), [(0, ErrorCode::TransientAssumeRole, Retry::Backoff)]);
}

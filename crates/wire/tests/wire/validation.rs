use queuebridge_wire::{Operation, events, from_json, lambda, scheduler, sqs};
use serde_json::{Value, json};

fn failure<T: Operation>(request: Value) -> String {
    from_json::<T>(request.to_string().as_bytes()).err().map(|error| error.message().to_owned()).unwrap_or_default()
}

#[test]
fn failures_are_listed_in_the_order_of_aws() {
    let name = "n ".repeat(33);
    let expected = format!(
        "4 validation errors detected: \
         Value '{name}' at 'name' failed to satisfy constraint: Member must satisfy regular expression pattern: [\\.\\-_A-Za-z0-9]+; \
         Value '{name}' at 'name' failed to satisfy constraint: Member must have length less than or equal to 64; \
         Value 'X' at 'authorizationType' failed to satisfy constraint: Member must satisfy enum value set: [BASIC, OAUTH_CLIENT_CREDENTIALS, API_KEY]; \
         Value null at 'authParameters' failed to satisfy constraint: Member must not be null"
    );
    assert_eq!(failure::<events::CreateConnectionRequest>(json!({"Name": name, "AuthorizationType": "X"})), expected);
}

#[test]
fn nested_members_are_named_by_path() {
    let targets =
        json!([{"Id": "a", "Arn": "a"}, {"Id": "b", "Arn": "b", "RetryPolicy": {"MaximumRetryAttempts": 186}}]);
    assert_eq!(
        failure::<events::PutTargetsRequest>(json!({"Rule": "r", "Targets": targets})),
        "1 validation error detected: Value '186' at 'targets.2.member.retryPolicy.maximumRetryAttempts' \
         failed to satisfy constraint: Member must have value less than or equal to 185"
    );
    assert_eq!(
        failure::<sqs::SendMessageBatchRequest>(json!({"QueueUrl": "q", "Entries": [{"Id": "a"}]})),
        "The request must contain the parameter SendMessageBatchRequestEntry.1.MessageBody."
    );
}

#[test]
fn collections_are_quoted_whole() {
    let entry = "PutEventsRequestEntry(time=null, source=s, resources=null, detailType=null, detail=null, \
                 eventBusName=null, traceHeader=null, kmsKeyIdentifier=null, internalMetadata=null)";
    let expected = format!(
        "1 validation error detected: Value '[{}]' at 'entries' failed to satisfy constraint: \
         Member must have length less than or equal to 10",
        [entry; 11].join(", ")
    );
    assert_eq!(failure::<events::PutEventsRequest>(json!({"Entries": vec![json!({"Source": "s"}); 11]})), expected);
    assert_eq!(
        failure::<events::RemoveTargetsRequest>(json!({"Rule": "r", "Ids": ["a", "!"]})),
        "1 validation error detected: Value '[a, !]' at 'ids' failed to satisfy constraint: Member must satisfy constraint: \
         [Member must have length less than or equal to 64, Member must have length greater than or equal to 1, \
         Member must satisfy regular expression pattern: [\\.\\-_A-Za-z0-9]+]"
    );
}

#[test]
fn secrets_are_not_quoted() {
    let variables = json!({"FunctionName": "f", "Environment": {"Variables": {"!": "secret"}}});
    let message = failure::<lambda::UpdateFunctionConfigurationRequest>(variables);
    assert!(message.starts_with("1 validation error detected: Value at 'environment.variables' failed"), "{message}");
}

#[test]
fn an_error_stays_small() {
    let entries = vec![json!({"EventBusName": "!".repeat(100)}); 10_000];
    let message = failure::<events::PutEventsRequest>(json!({"Entries": entries}));
    assert!(message.starts_with("32 validation errors") && message.len() < 32 * 1024);
}

#[test]
fn look_around_patterns_keep_their_meaning() {
    for (source, valid) in
        [("app", true), ("aws", true), ("awsome.x", true), ("$.a", true), ("aws.s3", false), ("!a", false)]
    {
        let target = json!({
            "Arn": "a",
            "RoleArn": "arn:aws:iam::000000000000:role/r",
            "EventBridgeParameters": {"DetailType": "d", "Source": source},
        });
        let request =
            json!({"Name": "s", "ScheduleExpression": "e", "FlexibleTimeWindow": {"Mode": "OFF"}, "Target": target});
        assert_eq!(failure::<scheduler::CreateScheduleInput>(request).is_empty(), valid, "{source}");
    }
}

use queuebridge_wire::policy::Decision::{self, Allow, Delegated, Deny, Silent};
use queuebridge_wire::policy::{Attachment, Policy, Principal, Request};
use serde_json::{Value, json};

const RULE: &str = "arn:aws:events:us-east-1:111:rule/r";
const DELIVERY: Request = Request {
    principal: Principal::Service("events.amazonaws.com"),
    action: "sqs:SendMessage",
    resource: "arn:aws:sqs:us-east-1:111:orders",
    context: &[
        ("aws:SourceArn", RULE),
        ("aws:SecureTransport", "false"),
        ("events:source", "a"),
        ("events:source", "b"),
    ],
};
const ROLE: Request =
    Request { principal: Principal::Aws { account: "222", arn: "arn:aws:iam::222:role/r" }, ..DELIVERY };

fn decide(statements: Value, request: &Request) -> Decision {
    Policy::parse(&json!({"Statement": statements}).to_string(), Attachment::Resource).unwrap().evaluate(request)
}

#[test]
fn deny_wins_and_the_default_is_silence() {
    let statement = |effect| json!({"Effect": effect, "Principal": "*", "Action": "*"});
    assert_eq!(decide(json!([statement("Allow"), statement("Deny"), statement("Allow")]), &DELIVERY), Deny);
    assert_eq!(decide(json!([]), &DELIVERY), Silent);
    assert_eq!(decide(json!({"Effect": "Allow", "Action": "*"}), &DELIVERY), Silent);
}

#[test]
fn principals() {
    for (principal, service, role) in [
        (json!({"AWS": "*"}), Allow, Allow),
        (json!({"Service": ["x", "events.amazonaws.com"]}), Allow, Silent),
        (json!({"AWS": "222"}), Silent, Delegated),
        (json!({"AWS": "arn:aws:iam::222:root"}), Silent, Delegated),
        (json!({"AWS": "arn:aws:iam::222:role/r"}), Silent, Allow),
        (json!({"AWS": ["111", "arn:aws:iam::222:role/other"]}), Silent, Silent),
    ] {
        let statement = json!({"Effect": "Allow", "Principal": principal, "Action": "*"});
        assert_eq!((decide(statement.clone(), &DELIVERY), decide(statement, &ROLE)), (service, role), "{principal}");
    }
}

#[test]
fn actions_and_resources() {
    for (mut statement, expected) in [
        (json!({"Action": "SQS:send*", "Resource": "arn:*:order?"}), Allow),
        (json!({"Action": "sqs:Send"}), Silent),
        (json!({"Action": "*", "Resource": "*:Orders"}), Silent),
        (json!({"NotAction": "sqs:Delete*", "NotResource": ["*:other"]}), Allow),
        (json!({"NotAction": ["x", "sqs:*"]}), Silent),
        (json!({"Action": "*", "NotResource": "*:${aws:username}"}), Silent),
    ] {
        statement["Effect"] = "Allow".into();
        statement["Principal"] = "*".into();
        assert_eq!(decide(statement.clone(), &DELIVERY), expected, "{statement}");
    }
}

#[test]
fn conditions() {
    let (holds, fails, unknown) = ((Allow, Deny), (Silent, Silent), (Silent, Deny));
    for (condition, expected) in [
        (json!({"ArnEquals": {"AWS:SOURCEARN": ["x", "arn:aws:events:*:111:rule/*"]}}), holds),
        (json!({"ArnLike": {"aws:SourceArn": "arn:aws:*:111:rule/r:*"}}), fails),
        (json!({"ArnNotLike": {"aws:SourceArn": ["x", RULE]}}), fails),
        (json!({"StringEquals": {"aws:SourceArn": "*"}}), fails),
        (json!({"StringLike": {"aws:SourceArn": "*"}, "Bool": {"aws:SecureTransport": true}}), fails),
        (json!({"Bool": {"aws:SecureTransport": false}}), holds),
        (json!({"StringEquals": {"aws:PrincipalOrgID": "o"}}), fails),
        (json!({"StringNotEquals": {"aws:PrincipalOrgID": "o"}}), holds),
        (json!({"StringEqualsIfExists": {"aws:PrincipalOrgID": "o"}}), holds),
        (json!({"Null": {"aws:SourceArn": "false"}}), holds),
        (json!({"ForAnyValue:StringEquals": {"events:source": "a"}}), holds),
        (json!({"ForAllValues:StringEquals": {"events:source": "a"}}), fails),
        (json!({"DateLessThan": {"aws:SourceArn": "1"}}), unknown),
        (json!({"StringNotEquals": {"aws:SourceVpc": "v"}}), unknown),
        (json!({"StringNotLike": {"aws:SourceArn": "${aws:userid}"}}), unknown),
    ] {
        let decide = |effect| {
            decide(json!({"Effect": effect, "Principal": "*", "Action": "*", "Condition": condition}), &DELIVERY)
        };
        assert_eq!((decide("Allow"), decide("Deny")), expected, "{condition}");
    }
}

#[test]
fn many_stars_do_not_blow_up() {
    let statement = json!({"Effect": "Allow", "Principal": "*", "Action": "*", "Resource": "*a".repeat(500) + "b"});
    assert_eq!(decide(statement, &Request { resource: &"a".repeat(2000), ..DELIVERY }), Silent);
}

#[test]
fn malformed_policies_say_why() {
    for (statement, expected) in [
        (json!({"Effect": "allow"}), "Effect must be Allow or Deny."),
        (json!({"Effect": "Allow", "Conditions": {}}), "A statement cannot have the element Conditions."),
        (json!({"Effect": "Allow", "Action": "*"}), "A statement has no Resource."),
        (json!({"Effect": "Allow", "Action": {}}), "Action must be a string or a list of strings."),
        (json!({"Effect": "Allow", "Principal": "*"}), "An identity's policy cannot name a Principal."),
    ] {
        let error = Policy::parse(&json!({"Statement": statement}).to_string(), Attachment::Identity).unwrap_err();
        assert_eq!(error.to_string(), expected);
    }
}

use queuebridge_wire::{Arn, Credential, InvalidArn, Service};

use crate::{Request, text};

fn signed(line: &str, scope: &str, body: &str) -> Request {
    let header =
        format!("AWS4-HMAC-SHA256 Credential=KEY/20260101/{scope}/aws4_request, SignedHeaders=host, Signature=0");
    Request::new(line, &[("authorization", &header)], body)
}

#[test]
fn every_rest_route_finds_its_own_operation() {
    for service in [Service::Lambda, Service::Pipes, Service::Scheduler] {
        // Two of Lambda's routes, for layers, differ only in a fixed query string.
        for route in service.routes().iter().filter(|route| !route.path.contains('?')) {
            let line = format!("{} {}", route.method, route.path.replace(['{', '}'], ""));
            let request = signed(&line, &format!("us-east-1/{}", service.name()), "");
            assert_eq!((request.call().service, request.call().operation), (service, route.operation));
        }
    }
}

#[test]
fn unsigned_requests_are_told_apart_by_content() {
    for (line, service) in [
        ("GET /tags/arn%3Aaws%3Ascheduler%3Aus-east-1%3A1%3Aschedule-group%2Fg", Service::Scheduler),
        ("GET /tags/arn%3Aaws%3Apipes%3Aus-east-1%3A1%3Apipe%2Fp", Service::Pipes),
        ("GET /?Action=GetCallerIdentity", Service::Sts),
        ("GET /?Action=ListQueues&Version=2011-10-01", Service::Sqs),
    ] {
        assert_eq!(Request::new(line, &[], "").call().service, service);
    }
}

#[test]
fn unknown_operations_are_refused_in_their_protocol() {
    for (request, status, expected) in [
        (Request::json("AmazonSQS.Nope", ""), 400, "com.amazonaws.sqs#UnknownOperationException"),
        (
            Request::form("Action=Foo%00"),
            400,
            "<Message>The action Foo\u{FFFD} is not valid for this endpoint.</Message>",
        ),
        (signed("POST /", "us-east-1/sns", "Action=AddPermission"), 400, "<Code>InvalidAction</Code>"),
        (Request::new("GET /000000000000/q", &[], ""), 404, "<UnknownOperationException/>"),
        (signed("PATCH /v1/pipes/p", "us-east-1/pipes", ""), 404, "No operation is at PATCH /v1/pipes/p."),
    ] {
        let response = request.refusal();
        assert_eq!(response.status(), status);
        assert!(text(&response).contains(expected), "{}", text(&response));
    }
    let error = Request::json("AWSEvents.CreateEndpoint", "").call().unsupported();
    assert_eq!(error.message(), "queuebridge does not implement events:CreateEndpoint.");
}

#[test]
fn credentials_come_from_the_header_or_a_presigned_url() {
    let expected =
        Some(Credential { access_key_id: "KEY".into(), region: "eu-west-1".into(), signing_name: "sqs".into() });
    assert_eq!(Credential::of(&signed("GET /", "eu-west-1/sqs", "").parts), expected);
    let presigned = Request::new("GET /?X-Amz-Credential=KEY%2F20260101%2Feu-west-1%2Fsqs%2Faws4_request", &[], "");
    assert_eq!(Credential::of(&presigned.parts), expected);
    assert_eq!(Credential::of(&signed("GET /", "a:b/sqs", "").parts), None);
}

#[test]
fn arns_round_trip() {
    let arn = Arn::new("lambda", "cn-north-1", "1", "function:f:2");
    assert_eq!(arn.to_string(), "arn:aws-cn:lambda:cn-north-1:1:function:f:2");
    assert_eq!(arn.to_string().parse(), Ok(arn));
    for text in ["", "arn:aws:sqs:us-east-1:1", "arn:aws:sqs:::", "urn:aws:sqs:r:1:q"] {
        assert_eq!(text.parse::<Arn>(), Err(InvalidArn));
    }
}

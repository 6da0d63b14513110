use queuebridge_wire::{Blob, lambda, pipes, scheduler};
use serde_json::json;

use crate::{Request, text};

#[test]
fn members_come_from_the_path_the_query_and_the_body() {
    let request =
        Request::new("PUT /v1/pipes/a%2Db", &[], r#"{"Name":"other","RoleArn":"arn:aws:iam::000000000000:role/r"}"#);
    let update: pipes::UpdatePipeRequest = request.call().decode().unwrap();
    assert_eq!(json!(update), json!({"Name": "a-b", "RoleArn": "arn:aws:iam::000000000000:role/r"}));

    let list: pipes::ListPipesRequest = Request::new("GET /v1/pipes/?Limit=7", &[], "").call().decode().unwrap();
    assert_eq!(list.limit, Some(7));

    let request = Request::new(
        "DELETE /tags/arn%3Aaws%3Apipes%3Aus-east-1%3A000000000000%3Apipe%2Fp?tagKeys=a+b&tagKeys=c",
        &[],
        "",
    );
    let untag: pipes::UntagResourceRequest = request.call().decode().unwrap();
    assert_eq!(
        json!(untag),
        json!({"resourceArn": "arn:aws:pipes:us-east-1:000000000000:pipe/p", "tagKeys": ["a b", "c"]})
    );
}

#[test]
fn invoke_carries_its_payload_untouched() {
    let request =
        Request::new("POST /2015-03-31/functions/f/invocations", &[("X-Amz-Invocation-Type", "Event")], "[1, ");
    let invoke: lambda::InvocationRequest = request.call().decode().unwrap();
    assert_eq!((invoke.invocation_type.as_deref(), invoke.payload), (Some("Event"), Some(Blob("[1, ".into()))));

    let response = request.call().respond(Ok(lambda::InvocationResponse {
        status_code: Some(202),
        function_error: Some("Unhandled".into()),
        payload: Some(Blob("out".into())),
        ..Default::default()
    }));
    assert_eq!((response.status().as_u16(), text(&response).as_str()), (202, "out"));
    assert_eq!(response.headers()["x-amz-function-error"], "Unhandled");
}

#[test]
fn success_has_the_status_of_its_route() {
    let response = Request::new("DELETE /2015-03-31/functions/f/policy/s", &[], "").call().respond(Ok(()));
    assert_eq!((response.status().as_u16(), response.body().len()), (204, 0));
}

#[test]
fn each_service_has_its_own_error_body() {
    for (line, error, status, body) in [
        (
            "POST /v1/pipes/p",
            pipes::error::CONFLICT.with("m").member("resourceId", "p"),
            409,
            r#"{"message":"m","resourceId":"p"}"#,
        ),
        ("GET /schedules/s", scheduler::error::RESOURCE_NOT_FOUND.with("m"), 404, r#"{"Message":"m"}"#),
        (
            "GET /2015-03-31/functions/f",
            lambda::error::RESOURCE_NOT_FOUND.with("m"),
            404,
            r#"{"Message":"m","Type":"User"}"#,
        ),
    ] {
        let response = Request::new(line, &[], "").call().fail(&error);
        assert_eq!((response.status().as_u16(), text(&response).as_str()), (status, body));
        assert_eq!(response.headers()["x-amzn-errortype"], error.kind().shape);
    }
}

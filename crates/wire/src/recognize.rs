//! Finds the service, protocol and operation of a request, since every API shares one port.

use bytes::Bytes;
use http::header::{ACCEPT, HOST};
use http::request::Parts;
use http::{Method, StatusCode};

use crate::call::{CBOR_PROTOCOL, Input, Responder, SMITHY_PROTOCOL};
use crate::codec::query::Parameters;
use crate::codec::{form, rest};
use crate::error::common::{INVALID_ACTION, UNKNOWN_OPERATION};
use crate::{Arn, Call, Credential, Error, Protocol, Response, Route, Service};

const REST_SERVICES: [Service; 3] = [Service::Lambda, Service::Pipes, Service::Scheduler];
const QUERY_SERVICES: [(Service, &str); 4] = [
    (Service::Sqs, "2012-11-05"),
    (Service::Sts, "2011-06-15"),
    (Service::Iam, "2010-05-08"),
    (Service::Cloudwatch, "2010-08-01"),
];
/// CloudWatch's name in a target header and in a CBOR request's path.
const CLOUDWATCH: &str = "GraniteServiceVersion20100801";

type Recognized = Result<(Responder, &'static Route, Input), Box<Response>>;

/// Recognizes a call to one of AWS's operations. Anything else gets the response that refuses it.
pub fn recognize(parts: &Parts, body: Bytes) -> Result<Call<'_>, Box<Response>> {
    let credential = Credential::of(parts);
    let signing_name = credential.as_ref().map(|credential| &*credential.signing_name);
    let (responder, route, input) = if let Some(target) = parts.headers.get("x-amz-target") {
        by_target(target.to_str().unwrap_or_default(), body)?
    } else if parts.headers.get(SMITHY_PROTOCOL).is_some_and(|protocol| protocol == CBOR_PROTOCOL) {
        by_rpc_path(parts, body)?
    } else if let Some((service, route)) = by_path(parts, signing_name) {
        (Responder::new(service, Protocol::RestJson), route, Input::Rest(body))
    } else if let Some(service) = REST_SERVICES.into_iter().find(|service| signing_name == Some(service.name())) {
        let error = UNKNOWN_OPERATION.with(format!("No operation is at {} {}.", parts.method, parts.uri.path()));
        let mut refusal = refuse(&Responder::new(service, Protocol::RestJson), &error);
        *refusal.status_mut() = StatusCode::NOT_FOUND;
        return Err(refusal);
    } else {
        by_action(parts, &body, signing_name)?
    };
    Ok(Call::new(parts, credential, responder, route, input))
}

/// Refuses a request whose body could not be read, in the protocol that its head points to.
pub fn refuse_unread(parts: &Parts, error: &Error) -> Response {
    let is_query = !parts.headers.contains_key("x-amz-target") && by_path(parts, None).is_none();
    match recognize(parts, Bytes::new()) {
        Ok(call) => call.fail(error),
        Err(_) => Responder::new(Service::Sqs, if is_query { Protocol::Query } else { Protocol::Json }).error(error),
    }
}

fn refuse(responder: &Responder, error: &Error) -> Box<Response> {
    Box::new(responder.error(error))
}

fn by_target(target: &str, body: Bytes) -> Recognized {
    let (service, route) = match target.split_once('.') {
        Some(("AmazonSQS", operation)) => (Service::Sqs, Service::Sqs.route(operation)),
        Some(("AWSEvents", operation)) => (Service::Events, Service::Events.route(operation)),
        Some((CLOUDWATCH, operation)) => (Service::Cloudwatch, Service::Cloudwatch.route(operation)),
        // EventBridge's errors have the plain form that any JSON client reads.
        _ => (Service::Events, None),
    };
    let responder = Responder::new(service, Protocol::Json);
    match route {
        Some(route) => Ok((responder, route, Input::Json(body))),
        None => Err(refuse(&responder, &UNKNOWN_OPERATION.with(format!("The operation {target} is not known.")))),
    }
}

/// The path ends with `/service/NAME/operation/NAME`, and the service's name may have a namespace.
fn by_rpc_path(parts: &Parts, body: Bytes) -> Recognized {
    let (responder, path) = (Responder::new(Service::Cloudwatch, Protocol::Cbor), parts.uri.path());
    let names = path.rsplit_once("/service/").and_then(|(_, names)| names.split_once("/operation/"));
    let known =
        names.filter(|(service, _)| parts.method == Method::POST && service.rsplit('.').next() == Some(CLOUDWATCH));
    match known.and_then(|(_, operation)| Service::Cloudwatch.route(operation)) {
        Some(route) => Ok((responder, route, Input::Cbor(body))),
        None => {
            Err(refuse(&responder, &UNKNOWN_OPERATION.with(format!("No operation is at {} {path}.", parts.method))))
        }
    }
}

fn by_path(parts: &Parts, signing_name: Option<&str>) -> Option<(Service, &'static Route)> {
    let path = parts.uri.path();
    if path == "/" {
        return None;
    }
    // Pipes and Scheduler share their tag routes.
    let resource = path.strip_prefix("/tags/").and_then(|label| form::decode_label(label.as_bytes()));
    let arn = resource.and_then(|resource| resource.parse::<Arn>().ok());
    let owner = signing_name.or(arn.as_ref().map(|arn| arn.service.as_str()));
    let mut services = REST_SERVICES;
    services.sort_by_key(|service| owner != Some(service.name()));
    services
        .into_iter()
        .find_map(|service| Some((service, service.routes().iter().find(|route| rest::matches(route, parts))?)))
}

fn by_action(parts: &Parts, body: &[u8], signing_name: Option<&str>) -> Recognized {
    let accepts_json = parts.headers.get(ACCEPT).is_some_and(|accept| accept == "application/json");
    let responder = |service| Responder::new(service, if accepts_json { Protocol::QueryJson } else { Protocol::Query });
    let form = if parts.method == Method::POST { body } else { &[] };
    let mut parameters = Parameters::parse(parts.uri.query().unwrap_or_default().as_bytes(), form)
        .map_err(|error| refuse(&responder(Service::Sqs), &error))?;
    let Some(action) = parameters.get("Action").filter(|_| matches!(parts.method, Method::GET | Method::POST)) else {
        let body = Bytes::from_static(b"<UnknownOperationException/>");
        return Err(Box::new(Responder::new(Service::Sqs, Protocol::Query).response(404, body)));
    };

    let queue_url = queue_url(parts);
    // Only SQS lives at a queue's URL, whatever service the signature names.
    let signing_name = if queue_url.is_some() { Some(Service::Sqs.name()) } else { signing_name };
    let named = QUERY_SERVICES.into_iter().find(|(service, version)| match (signing_name, parameters.get("Version")) {
        (Some(name), _) => name == service.signing_name(),
        (None, Some(named)) if named == *version => true,
        // SQS has had several versions, and hand-written clients name none.
        (None, _) => service.route(action).is_some(),
    });
    let needs_no_queue = matches!(action, "CreateQueue" | "ListQueues");
    let route = named.and_then(|(service, _)| service.route(action)).filter(|_| queue_url.is_none() || !needs_no_queue);
    let responder = responder(named.map_or(Service::Sqs, |(service, _)| service));
    let Some(route) = route else {
        let error = INVALID_ACTION.with(format!("The action {action} is not valid for this endpoint."));
        return Err(refuse(&responder, &error));
    };
    if let Some(queue_url) = queue_url {
        parameters.set_default("QueueUrl", queue_url);
    }
    Ok((responder, route, Input::Query(parameters)))
}

/// Stands for the caller's account in a queue's URL. Settings written for ElasticMQ have `/queue/NAME`.
pub const OWN_ACCOUNT_SEGMENT: &str = "queue";

/// The request's own URL, if its path ends with an account and a name.
fn queue_url(parts: &Parts) -> Option<String> {
    let path = parts.uri.path().trim_end_matches('/');
    let account = path.rsplit('/').nth(1)?;
    let host = parts.headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or("localhost");
    let is_number = account.len() == 12 && account.bytes().all(|byte| byte.is_ascii_digit());
    (is_number || account == OWN_ACCOUNT_SEGMENT).then(|| format!("http://{host}{path}"))
}

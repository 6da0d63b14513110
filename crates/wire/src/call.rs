//! A recognized request: decodes its input, and answers in the protocol that it came in.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderName, HeaderValue, StatusCode};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use crate::codec::query::{self, Parameters};
use crate::codec::{cbor, json, rest, xml};
use crate::data::Data;
use crate::error::common::UNSUPPORTED_OPERATION;
use crate::shape::{Location, Shape};
use crate::{Credential, Error, Operation, Protocol, Route, Service, Structure, sqs};

pub type Response = http::Response<Bytes>;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-amzn-requestid");
const ERROR_TYPE: HeaderName = HeaderName::from_static("x-amzn-errortype");
const QUERY_ERROR: HeaderName = HeaderName::from_static("x-amzn-query-error");
pub(crate) const SMITHY_PROTOCOL: HeaderName = HeaderName::from_static("smithy-protocol");
pub(crate) const CBOR_PROTOCOL: &str = "rpc-v2-cbor";

/// A call to a known operation, made by [`recognize`](crate::recognize).
pub struct Call<'a> {
    pub service: Service,
    pub operation: &'static str,
    /// What the caller claims, unverified. Absent from an unsigned request.
    pub credential: Option<Credential<'a>>,
    parts: &'a Parts,
    route: &'static Route,
    input: Input,
    responder: Responder,
}

pub(crate) enum Input {
    Cbor(Bytes),
    Json(Bytes),
    Query(Parameters),
    Rest(Bytes),
}

impl<'a> Call<'a> {
    pub(crate) fn new(
        parts: &'a Parts,
        credential: Option<Credential<'a>>,
        responder: Responder,
        route: &'static Route,
        input: Input,
    ) -> Self {
        Self { service: responder.service, operation: route.operation, credential, parts, route, input, responder }
    }

    pub fn protocol(&self) -> Protocol {
        self.responder.protocol
    }

    /// The id that the response will carry.
    pub fn request_id(&self) -> Uuid {
        self.responder.request_id
    }

    /// Decodes and validates the request. `T` must be the request of this call's operation.
    pub fn decode<T: Operation>(&self) -> Result<T, Error> {
        debug_assert_eq!((T::SERVICE, T::NAME), (self.service, self.operation));
        match &self.input {
            Input::Cbor(body) => json::from_members(cbor::members(body)?),
            Input::Json(body) => json::from_json(body),
            Input::Query(parameters) => json::from_members(parameters.structure(T::shape(), "")),
            Input::Rest(body) => {
                let mut request: T = json::from_members(rest::gather(T::shape(), self.route, self.parts, body)?)?;
                request.set_payload(body.clone());
                Ok(request)
            }
        }
    }

    /// Encodes what a handler returned.
    pub fn respond<T: Structure>(&self, result: Result<T, Error>) -> Response {
        match result {
            Ok(output) => self.succeed(T::shape(), &output, &|| json::encode(&output)),
            Err(error) => self.fail(&error),
        }
    }

    pub fn fail(&self, error: &Error) -> Response {
        self.responder.error(error)
    }

    /// The error for an operation that AWS has and this server does not.
    pub fn unsupported(&self) -> Error {
        UNSUPPORTED_OPERATION.with(format!(
            "queuebridge does not implement {}:{}.",
            self.service.name(),
            self.operation
        ))
    }

    fn succeed(&self, shape: &Shape, output: &dyn Data, to_json: &dyn Fn() -> Vec<u8>) -> Response {
        let Self { operation, responder, route, .. } = self;
        let body = match responder.protocol {
            Protocol::RestJson if shape.has_member(|at| at != Location::Body) => {
                let mut response = responder.response(route.status, Bytes::new());
                return rest::scatter(shape, output, &mut response)
                    .map_or_else(|error| self.fail(&error), |()| response);
            }
            Protocol::RestJson if route.status == StatusCode::NO_CONTENT => Bytes::new(),
            Protocol::Cbor => cbor::encode(shape, output).into(),
            Protocol::Json | Protocol::RestJson => to_json().into(),
            Protocol::Query => {
                xml::result(self.service, operation, shape, output, &responder.request_id.to_string()).into()
            }
            Protocol::QueryJson => {
                let mut content = json!({ "ResponseMetadata": { "RequestId": responder.request_id } });
                if !shape.members().is_empty() {
                    content[format!("{operation}Result")] = query::to_json(shape, output);
                }
                json!({ format!("{operation}Response"): content }).to_string().into()
            }
        };
        responder.response(route.status, body)
    }
}

/// All that is needed to answer a request, even one whose operation is unknown.
pub(crate) struct Responder {
    service: Service,
    protocol: Protocol,
    request_id: Uuid,
}

impl Responder {
    pub fn new(service: Service, protocol: Protocol) -> Self {
        Self { service, protocol, request_id: Uuid::new_v4() }
    }

    pub fn response(&self, status: u16, body: Bytes) -> Response {
        let content_type = match (self.protocol, self.service) {
            (Protocol::Cbor, _) => "application/cbor",
            (Protocol::Json, Service::Sqs | Service::Cloudwatch) => "application/x-amz-json-1.0",
            (Protocol::Json, _) => "application/x-amz-json-1.1",
            (Protocol::Query, _) => "text/xml",
            (Protocol::QueryJson | Protocol::RestJson, _) => "application/json",
        };
        let mut response = Response::new(body);
        *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        set_header(&mut response, REQUEST_ID, self.request_id.hyphenated().encode_lower(&mut Uuid::encode_buffer()));
        if self.protocol == Protocol::Cbor {
            set_header(&mut response, SMITHY_PROTOCOL, CBOR_PROTOCOL);
        }
        response
    }

    pub fn error(&self, error: &Error) -> Response {
        let kind = error.kind();
        let fault = if kind.is_sender_fault() { "Sender" } else { "Receiver" };
        let body = match self.protocol {
            Protocol::Cbor => cbor::encode_texts(&self.json_error(error)),
            Protocol::Json | Protocol::RestJson => Value::from(self.json_error(error)).to_string().into(),
            Protocol::Query => xml::error(self.service, &in_query(error), fault, &self.request_id.to_string()).into(),
            Protocol::QueryJson => {
                let error = json!({ "Code": kind.query_code, "Message": in_query(error).message(), "Type": fault });
                json!({ "Error": error, "RequestId": self.request_id }).to_string().into()
            }
        };
        // EventBridge refuses a caller with the same status as a bad request.
        let status = if (self.service, kind.status) == (Service::Events, 403) { 400 } else { kind.status };
        let mut response = self.response(status, body.into());
        match (self.protocol, self.service) {
            // SDKs choose the exception class from the shape, and show this code.
            (Protocol::Json | Protocol::Cbor, Service::Sqs | Service::Cloudwatch) => {
                set_header(&mut response, QUERY_ERROR, &format!("{};{fault}", kind.query_code))
            }
            (Protocol::RestJson, _) => set_header(&mut response, ERROR_TYPE, kind.shape),
            _ => {}
        }
        response
    }

    fn json_error(&self, error: &Error) -> Map<String, Value> {
        let kind = error.kind();
        let mut body: Map<_, _> =
            error.members().iter().map(|(name, value)| ((*name).into(), value.as_str().into())).collect();
        let message_member = if self.service == Service::Scheduler { "Message" } else { kind.message_member };
        body.insert(message_member.into(), error.message().into());
        let classifier = match self.service {
            Service::Sqs | Service::Cloudwatch => {
                Some(("__type", format!("com.amazonaws.{}#{}", self.service.name(), kind.shape)))
            }
            Service::Events => Some(("__type", kind.shape.into())),
            Service::Lambda => Some(("Type", if kind.is_sender_fault() { "User" } else { "Service" }.into())),
            Service::Iam | Service::Pipes | Service::Scheduler | Service::Sts => None,
        };
        body.extend(classifier.map(|(name, value)| (name.into(), value.into())));
        body
    }
}

/// SQS words one error differently in the Query protocol.
fn in_query(error: &Error) -> Error {
    match error.kind() {
        kind @ sqs::error::QUEUE_DOES_NOT_EXIST => {
            kind.with("The specified queue does not exist for this wsdl version.")
        }
        _ => error.clone(),
    }
}

fn set_header(response: &mut Response, name: HeaderName, value: &str) {
    response.headers_mut().insert(name, HeaderValue::from_str(value).expect("ids and error codes are ASCII"));
}

//! The AWS APIs: one module a service. A handler checks a typed request, asks the engine, and words the answer.

mod events;
mod lambda;
mod paging;
mod pipes;
mod scheduler;
mod sqs;
mod sts;
mod tags;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::Response;
use engine::Engine;
use http::request::Parts;
use wire::{Arn, Call, ErrorKind, Service};

use crate::server::Server;

const DEFAULT_ACCOUNT: &str = "000000000000";
const DEFAULT_REGION: &str = "us-east-1";

/// Above the largest request of each kind, however it is escaped: 6 MB for an invocation, 1 MiB in a batch that takes
/// up to six times that as JSON, and a 50 MB zip in base64.
const REQUEST_BYTES_MAX: usize = 8 << 20;
const UPLOAD_BYTES_MAX: usize = 70 << 20;
const REQUEST_TOO_LARGE: ErrorKind = ErrorKind::new("RequestEntityTooLarge", 413);

/// Who is calling, and what they may reach.
pub struct Caller<'a> {
    pub engine: &'a Arc<Engine>,
    pub account: &'a str,
    pub region: &'a str,
    pub parts: &'a Parts,
    /// The id that the response will carry.
    pub request_id: uuid::Uuid,
}

impl<'a> Caller<'a> {
    fn new(server: &'a Server, call: &'a Call, parts: &'a Parts) -> Self {
        let key = call.credential.as_ref().map(|credential| &*credential.access_key_id);
        let account = key.filter(|key| key.len() == 12 && key.bytes().all(|byte| byte.is_ascii_digit()));
        let region = call.credential.as_ref().map_or(DEFAULT_REGION, |credential| &credential.region);
        Self {
            engine: &server.engine,
            account: account.unwrap_or(DEFAULT_ACCOUNT),
            region,
            parts,
            request_id: call.request_id(),
        }
    }

    /// The ARN of a resource in the caller's account and region.
    pub fn arn(&self, service: &str, resource: &str) -> String {
        format!("arn:{}:{service}:{}:{}:{resource}", wire::partition(self.region), self.region, self.account)
    }

    /// The ARN by which policies know the caller.
    pub fn principal_arn(&self) -> String {
        Arn { region: String::new(), ..Arn::new("iam", self.region, self.account, "root") }.to_string()
    }
}

/// Routes a call to the handler of its operation: `async fn(&Caller, Request) -> Result<Response, wire::Error>`.
macro_rules! operations {
    ($($operation:literal => $handler:path,)*) => {
        pub async fn handle(caller: &$crate::api::Caller<'_>, call: &wire::Call<'_>) -> wire::Response {
            match call.operation {
                $($operation => match call.decode() {
                    // Boxed, or every request would carry the state of the largest handler.
                    Ok(request) => call.respond(Box::pin($handler(caller, request)).await),
                    Err(error) => call.fail(&error),
                },)*
                _ => call.fail(&call.unsupported()),
            }
        }
    };
}
use operations;

pub async fn handle(State(server): State<Arc<Server>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    answer(&server, &parts, body).await.map(Body::from)
}

async fn answer(server: &Server, parts: &Parts, body: Body) -> wire::Response {
    let path = parts.uri.path().trim_end_matches('/');
    let is_upload =
        path.strip_prefix("/2015-03-31/functions").is_some_and(|rest| rest.is_empty() || rest.ends_with("/code"));
    let limit = if is_upload { UPLOAD_BYTES_MAX } else { REQUEST_BYTES_MAX };
    let Ok(body) = axum::body::to_bytes(body, limit).await else {
        let error = REQUEST_TOO_LARGE.with(format!("The request must arrive whole, and have at most {limit} bytes."));
        return wire::refuse_unread(parts, &error);
    };
    let call = match wire::recognize(parts, body) {
        Ok(call) => call,
        Err(refusal) => return *refusal,
    };
    let caller = Caller::new(server, &call, parts);
    match call.service {
        Service::Events => events::handle(&caller, &call).await,
        Service::Scheduler => scheduler::handle(&caller, &call).await,
        Service::Pipes => pipes::handle(&caller, &call).await,
        Service::Sqs => sqs::handle(&caller, &call).await,
        Service::Lambda => lambda::handle(&caller, &call).await,
        Service::Sts => sts::handle(&caller, &call).await,
    }
}

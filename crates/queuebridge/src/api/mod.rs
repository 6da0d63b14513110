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

use bytes::Bytes;
use engine::Engine;
use engine::access::{Context, Identity};
use http::request::Parts;
use wire::{Arn, Call, ErrorKind, Service};

use crate::server::{Server, Transport};

const DEFAULT_REGION: &str = "us-east-1";

const INVALID_TOKEN: ErrorKind = ErrorKind::new("InvalidClientTokenId", 403);

/// Who is calling, and what they may reach.
pub struct Caller<'a> {
    pub engine: &'a Arc<Engine>,
    pub identity: &'a Identity,
    /// What conditions can test of the request.
    pub context: Context<'a>,
    pub account: &'a str,
    pub region: &'a str,
    pub parts: &'a Parts,
    pub transport: Transport,
    /// The id that the response will carry.
    pub request_id: uuid::Uuid,
}

impl<'a> Caller<'a> {
    fn new(server: &'a Server, transport: Transport, call: &'a Call, parts: &'a Parts, identity: &'a Identity) -> Self {
        Self {
            engine: &server.engine,
            identity,
            context: Context { is_secure: transport.is_secure(), ..Context::INTERNAL },
            account: identity.account(),
            region: region(call),
            parts,
            transport,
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

fn region<'a>(call: &'a Call) -> &'a str {
    call.credential.as_ref().map_or(DEFAULT_REGION, |credential| &credential.region)
}

/// Routes a call to the handler of its operation: `async fn(&Caller, Request) -> Result<Response, wire::Error>`.
macro_rules! operations {
    ($($operation:literal => $handler:path,)*) => {
        pub async fn handle(caller: &$crate::api::Caller<'_>, call: &wire::Call<'_>) -> wire::Response {
            match call.operation {
                // Boxed, or every request would carry the state of the largest handler.
                $($operation => match call.decode().map(|request| Box::pin($handler(caller, request))) {
                    Ok(handling) => call.respond(handling.await),
                    Err(error) => call.fail(&error),
                },)*
                _ => call.fail(&call.unsupported()),
            }
        }
    };
}
use operations;

/// Whether the request may bring a function's code, and so be larger than others.
pub fn is_upload(parts: &Parts) -> bool {
    let path = parts.uri.path().trim_end_matches('/');
    path.strip_prefix("/2015-03-31/functions").is_some_and(|rest| rest.is_empty() || rest.ends_with("/code"))
}

pub async fn answer(server: &Server, transport: Transport, parts: &Parts, body: Bytes) -> wire::Response {
    let call = match wire::recognize(parts, body) {
        Ok(call) => call,
        Err(refusal) => return *refusal,
    };
    let key = call.credential.as_ref().map(|credential| &*credential.access_key_id);
    let token = parts.headers.get("x-amz-security-token").and_then(|token| token.to_str().ok());
    let Ok(credential) = server.engine.identify(key, token, region(&call)) else {
        return call.fail(&INVALID_TOKEN.with("The security token included in the request is invalid."));
    };
    let caller = Caller::new(server, transport, &call, parts, &credential.identity);
    match call.service {
        Service::Events => events::handle(&caller, &call).await,
        Service::Scheduler => scheduler::handle(&caller, &call).await,
        Service::Pipes => pipes::handle(&caller, &call).await,
        Service::Sqs => sqs::handle(&caller, &call).await,
        Service::Lambda => lambda::handle(&caller, &call).await,
        Service::Sts => sts::handle(&caller, &call).await,
    }
}

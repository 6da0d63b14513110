//! The AWS APIs: one module a service. A handler checks a typed request, asks the engine, and words the answer.

mod cloudwatch;
mod events;
mod grants;
mod iam;
mod lambda;
mod paging;
mod pipes;
mod resources;
mod scheduler;
mod sqs;
mod sts;
mod tags;

use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use engine::Engine;
use engine::access::{Context, Identity};
use http::request::Parts;
use wire::{Arn, Call, Error, Operation, Service};

pub use self::sqs::edit_statements;
use crate::auth::{Demand, Permit, Visitor};
use crate::server::{AnswerRoom, Server, Transport};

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
    pub answer: &'a AnswerRoom<'a>,
}

impl Caller<'_> {
    /// The ARN of a resource in the caller's account and region.
    pub fn arn(&self, service: &str, resource: &str) -> String {
        format!("arn:{}:{service}:{}:{}:{resource}", wire::partition(self.region), self.region, self.account)
    }

    pub fn deletes_only_if_empty(&self) -> bool {
        self.parts.headers.contains_key(wire::client::IF_EMPTY)
    }

    /// The ARN by which policies know the caller.
    pub fn principal_arn(&self) -> String {
        Arn { region: String::new(), ..Arn::new("iam", self.region, self.account, "root") }.to_string()
    }
}

/// A service's table of operations. Each line reads `"Operation" [as "Action"] on resource(arguments) => handler`.
///
/// - The action is the operation's name unless it is given.
/// - The resource is a `fn(&Caller, Demand, arguments) -> Result<Permit, Error>`, which puts the action to the policies.
/// - The handler is an `async fn(&Caller, Request) -> Result<Response, Error>`, and runs only with that permit.
macro_rules! operations {
    ($service:literal, |$request:ident| $(
        $operation:literal $(as $action:literal)? on $($resource:ident)::+($($argument:expr),*) => $handler:path,
    )*) => {
        /// Each operation, with its action.
        pub const OPERATIONS: &[(&str, &str)] =
            &[$(($operation, $crate::api::operations!(@action $service, $($action,)? $operation)),)*];

        pub async fn handle(caller: &$crate::api::Caller<'_>, call: &wire::Call<'_>) -> wire::Response {
            match call.operation {
                $($operation => {
                    let action = $crate::api::operations!(@action $service, $($action,)? $operation);
                    match $crate::api::begin(caller, call, action, $handler, |demand, #[allow(unused_variables)] $request| {
                        $($resource)::+(caller, demand, $($argument),*)
                    }) {
                        Ok(handling) => call.respond(handling.await),
                        Err(error) => call.fail(&error),
                    }
                })*
                _ => call.fail(&call.unsupported()),
            }
        }
    };
    (@action $service:literal, $action:literal $(, $operation:literal)?) => {
        concat!($service, ":", $action)
    };
}
use operations;

/// Decodes and authorizes a call. Its handler is boxed, or every request would carry the state of the largest.
fn begin<'a, T: Operation, F>(
    caller: &'a Caller<'a>,
    call: &Call,
    action: &str,
    handler: impl FnOnce(&'a Caller<'a>, T) -> F,
    authorize: impl FnOnce(Demand, &T) -> Result<Permit, Error>,
) -> Result<Pin<Box<F>>, Error> {
    let request = call.decode()?;
    authorize(Demand { identity: caller.identity, context: caller.context, action }, &request)?;
    Ok(Box::pin(handler(caller, request)))
}

/// The operations that a service has here, each with its action.
pub fn served(service: Service) -> &'static [(&'static str, &'static str)] {
    match service {
        Service::Cloudwatch => cloudwatch::OPERATIONS,
        Service::Events => events::OPERATIONS,
        Service::Iam => iam::OPERATIONS,
        Service::Lambda => lambda::OPERATIONS,
        Service::Pipes => pipes::OPERATIONS,
        Service::Scheduler => scheduler::OPERATIONS,
        Service::Sqs => sqs::OPERATIONS,
        Service::Sts => sts::OPERATIONS,
    }
}

/// Whether the request may bring a function's code, and so be larger than others.
pub fn is_upload(parts: &Parts) -> bool {
    let path = parts.uri.path().trim_end_matches('/');
    path.strip_prefix("/2015-03-31/functions").is_some_and(|rest| rest.is_empty() || rest.ends_with("/code"))
}

pub async fn answer(
    server: &Server,
    transport: Transport,
    visitor: &Visitor<'_>,
    parts: &Parts,
    body: Bytes,
) -> wire::Response {
    let call = match wire::recognize(parts, body) {
        Ok(call) => call,
        Err(refusal) => return *refusal,
    };
    let identity = match visitor.identity_for(call.service.signing_name()) {
        Ok(identity) => identity,
        Err(error) => return call.fail(&error),
    };
    let room = server.answers.room();
    let caller = Caller {
        engine: &server.engine,
        identity,
        context: transport.context(),
        account: identity.account(),
        region: visitor.region(),
        parts,
        transport,
        request_id: call.request_id(),
        answer: &room,
    };
    let (head, body) = match call.service {
        Service::Cloudwatch => cloudwatch::handle(&caller, &call).await,
        Service::Events => events::handle(&caller, &call).await,
        Service::Scheduler => scheduler::handle(&caller, &call).await,
        Service::Pipes => pipes::handle(&caller, &call).await,
        Service::Sqs => sqs::handle(&caller, &call).await,
        Service::Lambda => lambda::handle(&caller, &call).await,
        Service::Iam => iam::handle(&caller, &call).await,
        Service::Sts => sts::handle(&caller, &call).await,
    }
    .into_parts();
    room.hold(body).map_or_else(|error| call.fail(&error), |body| wire::Response::from_parts(head, body))
}

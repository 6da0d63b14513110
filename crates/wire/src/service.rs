//! The services, their protocols and their operations.

use bytes::Bytes;

use crate::{Structure, cloudwatch, events, iam, lambda, pipes, scheduler, sqs, sts};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Service {
    Cloudwatch,
    Events,
    Iam,
    Lambda,
    Pipes,
    Scheduler,
    Sqs,
    Sts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// Smithy's RPC v2 CBOR.
    Cbor,
    /// AWS JSON: 1.0 for SQS and CloudWatch, 1.1 for EventBridge.
    Json,
    /// A form in, XML out.
    Query,
    /// A form in, JSON out, for a Query caller that sent `Accept: application/json`.
    QueryJson,
    RestJson,
}

/// An operation's place in HTTP. Outside the REST services it is always `POST /`.
#[derive(Debug)]
pub struct Route {
    pub operation: &'static str,
    pub method: &'static str,
    /// A template such as `/v1/pipes/{Name}`.
    pub path: &'static str,
    /// The status of a success.
    pub status: u16,
}

/// Implemented by the request of each operation that has types.
pub trait Operation: Structure + Sized {
    const SERVICE: Service;
    const NAME: &'static str;
    type Output: Structure;

    /// Not generic, so that each parser is compiled here, once, and not in every crate that decodes.
    #[doc(hidden)]
    fn parse(json: &[u8]) -> serde_json::Result<Self>;

    #[doc(hidden)]
    fn set_payload(&mut self, _payload: Bytes) {}
}

impl Service {
    pub const ALL: [Self; 8] =
        [Self::Cloudwatch, Self::Events, Self::Iam, Self::Lambda, Self::Pipes, Self::Scheduler, Self::Sqs, Self::Sts];

    /// The service's name in ARNs and policy actions.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Cloudwatch => "cloudwatch",
            Self::Events => "events",
            Self::Iam => "iam",
            Self::Lambda => "lambda",
            Self::Pipes => "pipes",
            Self::Scheduler => "scheduler",
            Self::Sqs => "sqs",
            Self::Sts => "sts",
        }
    }

    pub const fn signing_name(self) -> &'static str {
        if matches!(self, Self::Cloudwatch) { "monitoring" } else { self.name() }
    }

    /// Every operation that AWS has, with or without types here, sorted by name.
    pub fn routes(self) -> &'static [Route] {
        match self {
            Self::Cloudwatch => cloudwatch::ROUTES,
            Self::Events => events::ROUTES,
            Self::Iam => iam::ROUTES,
            Self::Lambda => lambda::ROUTES,
            Self::Pipes => pipes::ROUTES,
            Self::Scheduler => scheduler::ROUTES,
            Self::Sqs => sqs::ROUTES,
            Self::Sts => sts::ROUTES,
        }
    }

    pub fn route(self, operation: &str) -> Option<&'static Route> {
        let routes = self.routes();
        routes.binary_search_by_key(&operation, |route| route.operation).ok().map(|index| &routes[index])
    }
}

//! The caller of a route that shows or moves messages. It needs what the same AWS calls would, in its own account.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::response::{IntoResponse, Response};
use axum::{Extension, RequestPartsExt};
use engine::Engine;
use engine::access::{Identity, Resource};
use engine::queues::{Queue, QueueUrl};
use http::request::Parts;
use wire::Error;
use wire::sqs::error::QUEUE_DOES_NOT_EXIST;

use crate::auth::Demand;
use crate::server::{Server, Transport};

pub const DEFAULT_REGION: &str = "us-east-1";

pub struct Operator {
    pub engine: Arc<Engine>,
    pub identity: Arc<Identity>,
    transport: Transport,
}

/// One of AWS's errors, as the answer of such a route.
pub struct Refused(Error);

pub type Outcome<T> = Result<axum::Json<T>, Refused>;

impl<E: Into<Error>> From<E> for Refused {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        super::refusal(&self.0)
    }
}

impl FromRequestParts<Arc<Server>> for Operator {
    type Rejection = axum::extract::rejection::ExtensionRejection;

    async fn from_request_parts(parts: &mut Parts, server: &Arc<Server>) -> Result<Self, Self::Rejection> {
        let (Extension(identity), Extension(transport)) = (parts.extract().await?, parts.extract().await?);
        Ok(Self { engine: server.engine.clone(), identity, transport })
    }
}

impl Operator {
    pub fn require(&self, action: &str, resource: Resource) -> Result<(), Error> {
        Demand { identity: &self.identity, context: self.transport.context(), action }.private(resource).map(drop)
    }

    pub fn require_on(&self, action: &str, queue: &Queue) -> Result<(), Error> {
        self.require(action, Resource::with_policy(&queue.arn, queue.attributes.policy.as_ref()))
    }

    /// The queue that a name, a URL or an ARN means, if the caller may do all of `actions` with it.
    pub fn queue(&self, given: &str, region: Option<&str>, actions: &[&str]) -> Result<Arc<Queue>, Error> {
        let (region, account) = (region.unwrap_or(DEFAULT_REGION), self.identity.account());
        let QueueUrl { region, account, name } = QueueUrl::parse(&self.engine.settings, given, region, account);
        let named = || wire::Arn::new("sqs", region, account, name).to_string();
        let arn = if given.starts_with("arn:") { given.to_owned() } else { named() };
        let queue = self.engine.catalog.get::<Queue>(&arn);
        let policy = queue.as_ref().and_then(|queue| queue.attributes.policy.as_ref());
        actions.iter().try_for_each(|action| self.require(action, Resource::with_policy(&arn, policy)))?;
        queue.ok_or_else(|| {
            QUEUE_DOES_NOT_EXIST
                .with(format!("There is no queue {arn}. `queuebridge status` lists those of a region; see --region."))
        })
    }
}

//! Connections and API destinations as the catalog defines them.
//!
//! Both are found by name, and their ARNs end in an id, so an ARN never reaches a later namesake.

mod connection;
mod limiter;

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use outbound::destination::Destination;
use outbound::failure::{ErrorCode, Failure};
use serde::{Deserialize, Serialize};
use shard::Timestamp;

pub use self::connection::{Connection, ConnectionState, Credentials};
pub use self::limiter::RateLimiter;
use crate::catalog::Definition;
use crate::engine::Engine;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApiDestination {
    pub arn: String,
    pub name: String,
    pub description: Option<String>,
    pub connection_arn: String,
    pub endpoint: String,
    pub method: String,
    pub rate_per_second: NonZeroU32,
    pub created_at: Timestamp,
    pub modified_at: Timestamp,
    /// Shared by the versions of one destination.
    #[serde(skip)]
    pub limiter: Arc<RateLimiter>,
}

/// The catalog's name for a connection or a destination.
fn without_id(arn: &str) -> &str {
    arn.match_indices('/').nth(1).map_or(arn, |(end, _)| &arn[..end])
}

impl Definition for ApiDestination {
    const KIND: &'static str = "api-destination";

    fn name(&self) -> &str {
        without_id(&self.arn)
    }
}

impl ApiDestination {
    pub fn is_active(&self, engine: &Engine) -> bool {
        engine.connection(&self.connection_arn).is_some_and(|found| found.state == ConnectionState::Authorized)
    }

    pub(crate) fn open(&self, engine: &Engine) -> Result<Destination, Failure> {
        let connection = engine.connection(&self.connection_arn).ok_or_else(|| {
            Failure::permanent(ErrorCode::NoResource, format!("The connection {} does not exist.", self.connection_arn))
        })?;
        Destination::new(&self.endpoint, method(&self.method)?, connection.open()?, timeout(engine))
    }
}

fn method(name: &str) -> Result<http::Method, Failure> {
    name.parse().map_err(|_| Failure::permanent(ErrorCode::InvalidParameter, format!("{name} is not an HTTP method.")))
}

fn timeout(engine: &Engine) -> Duration {
    Duration::from_secs(engine.settings.limits.destination_timeout_seconds.get().into())
}

impl Engine {
    /// `arn` may leave the id out.
    pub fn api_destination(&self, arn: &str) -> Option<Arc<ApiDestination>> {
        self.catalog.get::<ApiDestination>(without_id(arn)).filter(|found| found.arn == arn || found.name() == arn)
    }

    /// `arn` may leave the id out.
    pub fn connection(&self, arn: &str) -> Option<Arc<Connection>> {
        self.catalog.get::<Connection>(without_id(arn)).filter(|found| found.arn == arn || found.name() == arn)
    }
}

//! Real AWS, or any compatible server, as a source or a target.
//!
//! [`Remotes`] holds what the operator configured. Building it does no I/O: no endpoint is called and no credential
//! source is read until a [`Remote`] is used. Everything is addressed by ARN.

mod arn;
mod batch;
mod bus;
mod config;
mod credentials;
mod deliver;
mod error;
mod invoke;
mod logs;
mod queue;
mod signer;
mod stream;
mod topic;
mod transport;

use std::collections::HashMap;
use std::sync::Arc;

use http::Uri;
use parking_lot::Mutex;

pub use self::arn::Service;
pub use self::config::{ConfigError, RemoteConfig};
pub use self::deliver::Entry;
pub use self::error::RemoteFailure;
pub use self::invoke::{Invocation, Response};
pub use self::queue::{Message, MessageAttribute, Receive};
pub use self::signer::StandardSigner;
use self::{arn::Arn, config::Scope, credentials::CredentialCache};
use crate::client::Client;

/// The configured remotes.
#[derive(Debug, Default)]
pub struct Remotes {
    most_specific_first: Vec<Arc<Remote>>,
}

/// One endpoint, or AWS's own, with the credentials to call it.
#[derive(Debug)]
pub struct Remote {
    scope: Scope,
    endpoint: Option<Uri>,
    credentials: CredentialCache,
    client: Client,
    /// By queue ARN.
    queue_urls: Mutex<HashMap<String, String>>,
}

impl Remotes {
    pub fn new(configs: Vec<RemoteConfig>, client: &Client) -> Result<Self, ConfigError> {
        let mut remotes: Vec<Arc<Remote>> = Vec::new();
        for (config, position) in configs.into_iter().zip(1..) {
            let refuse = |reason| ConfigError { position, reason };
            let (scope, endpoint, source) = config.check().map_err(refuse)?;
            if remotes.iter().any(|earlier| earlier.scope == scope) {
                return Err(refuse("an earlier remote has the same account, region and service".into()));
            }
            let credentials = CredentialCache::new(source);
            let queue_urls = Mutex::default();
            remotes.push(Arc::new(Remote { scope, endpoint, credentials, client: client.clone(), queue_urls }));
        }
        remotes.sort_by_key(|remote| std::cmp::Reverse(remote.scope.specificity()));
        Ok(Self { most_specific_first: remotes })
    }

    /// The matching remote that names the most of the three. In a tie, account outranks region, and region service.
    pub fn find(&self, service: Service, region: &str, account: &str) -> Option<&Arc<Remote>> {
        self.most_specific_first.iter().find(|remote| remote.scope.covers(service, region, account))
    }

    /// [`find`](Self::find) for the service, region and account of an ARN.
    pub fn serving(&self, arn: &str) -> Option<&Arc<Remote>> {
        let arn = Arn::parse(arn).ok()?;
        self.find(arn.service, arn.region, arn.account)
    }
}

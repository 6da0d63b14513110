//! One remote as the config file describes it, and the checks on it.

use std::fmt;

use aws_credential_types::Credentials;
use http::Uri;
use serde::Deserialize;

use super::arn::{Service, is_region};
use super::credentials::Source;
use crate::client::parse_url;

/// At least one of `account`, `region` and `service` is required. Credentials are a key pair, a profile, or by
/// default the standard chain.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RemoteConfig {
    account: Option<String>,
    region: Option<String>,
    service: Option<Service>,
    /// By default, AWS's endpoint for each service and region.
    endpoint: Option<String>,
    access_key_id: Option<String>,
    secret_access_key: Option<Secret>,
    session_token: Option<Secret>,
    /// A profile in the shared AWS config and credentials files.
    profile: Option<String>,
}

#[derive(Clone, Deserialize)]
#[serde(transparent)]
struct Secret(String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

/// A remote that cannot be used as written.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("remote {position}: {reason}")]
pub struct ConfigError {
    /// Counted from 1.
    pub position: usize,
    pub reason: String,
}

/// The resources that a remote serves. `None` matches anything.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Scope {
    account: Option<String>,
    region: Option<String>,
    service: Option<Service>,
}

impl Scope {
    pub fn covers(&self, service: Service, region: &str, account: &str) -> bool {
        self.service.is_none_or(|own| own == service)
            && self.region.as_ref().is_none_or(|own| own == region)
            && self.account.as_ref().is_none_or(|own| own == account)
    }

    pub fn specificity(&self) -> (usize, [bool; 3]) {
        let named = [self.account.is_some(), self.region.is_some(), self.service.is_some()];
        (named.into_iter().filter(|&is_named| is_named).count(), named)
    }

    fn check(&self) -> Result<(), &'static str> {
        let is_account = |text: &str| text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit());
        if self.specificity().0 == 0 {
            Err("name the account, region or service that it serves")
        } else if !self.account.as_deref().is_none_or(is_account) {
            Err("the account must be 12 digits")
        } else if !self.region.as_deref().is_none_or(is_region) {
            Err("the region must be letters, digits and hyphens")
        } else {
            Ok(())
        }
    }
}

impl RemoteConfig {
    pub(super) fn check(self) -> Result<(Scope, Option<Uri>, Source), String> {
        let scope = Scope { account: self.account, region: self.region, service: self.service };
        scope.check()?;
        let endpoint = self.endpoint.as_deref().map(parse_url).transpose().map_err(|error| error.to_string())?;
        if endpoint.as_ref().is_some_and(|url| url.query().is_some()) {
            return Err("the endpoint cannot have a query".into());
        }
        let source = match (self.access_key_id, self.secret_access_key, self.session_token, self.profile) {
            (None, None, None, None) => Source::StandardChain,
            (None, None, None, Some(profile)) => Source::Profile(profile),
            (Some(id), Some(secret), token, None) => {
                Source::Keys(Credentials::new(id, secret.0, token.map(|token| token.0), None, "config"))
            }
            _ => return Err("give access_key_id with secret_access_key, or a profile, or neither".into()),
        };
        Ok((scope, endpoint, source))
    }
}

//! A connection: the credentials and parameters that all its destinations share.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderMap, HeaderName};

use super::invalid;
use super::oauth::{OAuth, Token, TokenSource};
use super::parameters::{HttpParameters, header_map};
use crate::client::Client;
use crate::failure::Failure;

/// How a connection proves who is calling.
#[derive(Clone)]
pub enum Authorization {
    Basic { username: String, password: String },
    ApiKey { name: String, value: String },
    OAuth(OAuth),
}

impl fmt::Debug for Authorization {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Basic { .. } => "BASIC",
            Self::ApiKey { .. } => "API_KEY",
            Self::OAuth(_) => "OAUTH_CLIENT_CREDENTIALS",
        })
    }
}

/// Holds the cached OAuth token, so keep one for each stored connection and replace it when that changes.
pub struct Connection {
    parameters: HttpParameters,
    /// The header parameters, with the credentials on top unless they are a token.
    headers: HeaderMap,
    /// Why no call can be made.
    fault: Option<Failure>,
    tokens: Option<TokenSource>,
    secrets: Vec<String>,
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("parameters", &self.parameters).finish_non_exhaustive()
    }
}

impl Connection {
    /// Fails with `INVALID_PARAMETER` if a header or the authorization endpoint could never be sent. AWS takes an API
    /// key's name that is no header name, so that fails each call instead.
    pub fn new(authorization: Authorization, parameters: HttpParameters) -> Result<Self, Failure> {
        let mut headers = parameters.header_map()?;
        let mut secrets: Vec<_> = parameters.secrets().map(String::from).collect();
        let (mut tokens, mut fault) = (None, None);
        match authorization {
            Authorization::Basic { username, password } => {
                let encoded = BASE64_STANDARD.encode(format!("{username}:{password}"));
                headers.extend(header_map([("Authorization", format!("Basic {encoded}").as_str())])?);
                secrets.extend([encoded, password]);
            }
            Authorization::ApiKey { name, .. } if HeaderName::try_from(name.trim()).is_err() => {
                fault = Some(invalid(format!("the connection's ApiKeyName {name:?} is not a valid header name")));
            }
            Authorization::ApiKey { name, value } => {
                let key = header_map([(name.trim(), value.as_str())])?;
                if key.is_empty() {
                    return Err(invalid(format!("{name} is a reserved header, so it cannot carry an API key")));
                }
                headers.extend(key);
                secrets.push(value);
            }
            Authorization::OAuth(oauth) => tokens = Some(TokenSource::new(&oauth)?),
        }
        Ok(Self { parameters, headers, fault, tokens, secrets })
    }

    /// Obtains a token, which later calls use. Only an OAuth connection has anything to do.
    pub async fn authorize(&self, client: &Client, timeout: Duration) -> Result<(), Failure> {
        self.token(client, timeout).await.map(drop)
    }

    pub(super) async fn token(&self, client: &Client, timeout: Duration) -> Result<Option<Arc<Token>>, Failure> {
        match &self.tokens {
            Some(tokens) => tokens.get(client, timeout).await.map(Some),
            None => Ok(None),
        }
    }

    pub(super) fn parameters(&self) -> &HttpParameters {
        &self.parameters
    }

    pub(super) fn headers(&self) -> Result<&HeaderMap, Failure> {
        self.fault.clone().map_or(Ok(&self.headers), Err)
    }

    /// The secrets that a destination is sent, apart from the token.
    pub(super) fn secrets(&self) -> impl Iterator<Item = &str> {
        self.secrets.iter().map(String::as_str)
    }
}

//! API destinations: one HTTP call for one event, authorised by a [`Connection`].
//!
//! What comes from an event stays text: it is encoded, or the call is refused. No secret of the connection
//! shows in `Debug` output or in a failure's message, even if the endpoint echoes it.

mod answer;
mod connection;
mod oauth;
mod parameters;
pub(crate) mod url;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_TYPE, RANGE};
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};

pub use self::answer::{Answer, RESPONSE_BYTES_MAX};
pub use self::connection::{Authorization, Connection};
pub use self::oauth::OAuth;
pub use self::parameters::{HttpParameters, Parameter, TargetParameters};
use self::url::Endpoint;
use crate::client::{Client, Limits};
use crate::failure::{ErrorCode, Failure};

/// How long AWS waits for a destination's answer.
pub const TIMEOUT_DEFAULT: Duration = Duration::from_secs(5);

/// An endpoint with its method and connection.
#[derive(Debug)]
pub struct Destination {
    endpoint: Endpoint,
    method: Method,
    connection: Arc<Connection>,
    timeout: Duration,
}

impl Destination {
    /// Each `*` in `endpoint` takes one path value. `timeout` bounds the call, and separately a token's fetch.
    pub fn new(
        endpoint: &str,
        method: Method,
        connection: Arc<Connection>,
        timeout: Duration,
    ) -> Result<Self, Failure> {
        Ok(Self { endpoint: Endpoint::parse(endpoint)?, method, connection, timeout })
    }

    /// Fails as [`new`](Self::new) would.
    pub fn check_endpoint(endpoint: &str) -> Result<(), Failure> {
        Endpoint::parse(endpoint).map(drop)
    }

    /// Makes one attempt. `GET` and `HEAD` send no body.
    pub async fn invoke(&self, client: &Client, body: Bytes, target: &TargetParameters) -> Result<Answer, Failure> {
        let mut request = self.request(body, target)?;
        let token = self.connection.token(client, self.timeout).await?;
        if let Some(token) = &token {
            request.headers_mut().insert(AUTHORIZATION, token.header());
        }
        let limits = Limits { timeout: self.timeout, body_bytes_max: RESPONSE_BYTES_MAX };
        let reply = client.send(request, limits).await.map_err(|error| answer::unanswered("endpoint", &error))?;
        if reply.status.is_success() {
            return Ok(Answer::new(reply));
        }
        if let (Some(token), StatusCode::UNAUTHORIZED | StatusCode::PROXY_AUTHENTICATION_REQUIRED) =
            (&token, reply.status)
        {
            token.reject();
        }
        let secrets = self.connection.secrets().chain(token.as_deref().map(oauth::Token::secret));
        Err(answer::refusal("ApiDestination", &reply, secrets))
    }

    fn request(&self, body: Bytes, target: &TargetParameters) -> Result<Request<Bytes>, Failure> {
        let shared = self.connection.parameters();
        let own_query = target.query.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let url = self.endpoint.fill(&target.path_values, [own_query.collect(), shared.query().collect()])?;

        let mut headers = HeaderMap::from_iter([
            (CONTENT_TYPE, HeaderValue::from_static("application/json; charset=utf-8")),
            (ACCEPT_ENCODING, HeaderValue::from_static("gzip,deflate")),
            (RANGE, HeaderValue::from_static("bytes=0-1048575")),
        ]);
        headers
            .extend(parameters::header_map(target.headers.iter().map(|(key, value)| (key.as_str(), value.as_str())))?);
        headers.extend(self.connection.headers()?.clone());

        let body = match self.method {
            Method::GET | Method::HEAD => None,
            _ => Some(parameters::join_body(body, shared.body())?),
        };
        Ok(parameters::request(self.method.clone(), url, headers, body))
    }
}

fn invalid(message: impl AsRef<str>) -> Failure {
    Failure::permanent(ErrorCode::InvalidParameter, message)
}

//! OAuth client credentials (RFC 6749, section 4.4). One fetch runs at a time, and only when a call needs it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, Request};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::answer;
use super::parameters::{self, HttpParameters, header_value};
use super::url::{Endpoint, encode};
use crate::client::{Client, Limits};
use crate::failure::{ErrorCode, Failure, Retry};

/// AWS renews a token that expires within this.
const RENEW_BEFORE: Duration = Duration::from_secs(60);

/// The largest token response (ours). A longer one is a failure.
const RESPONSE_BYTES_MAX: usize = 256 * 1024;

/// A connection's `OAuthParameters`.
#[derive(Clone)]
pub struct OAuth {
    pub endpoint: String,
    pub method: Method,
    pub client_id: String,
    pub client_secret: String,
    /// The body is a form, unless a `Content-Type` header here asks for JSON. With `GET` it joins the query.
    pub parameters: HttpParameters,
}

pub(super) struct Token {
    secret: String,
    header: HeaderValue,
    lifetime: Option<Duration>,
    rejected: AtomicBool,
}

impl Token {
    fn parse(body: &[u8]) -> Option<Self> {
        let response: Value = serde_json::from_slice(body).ok()?;
        let secret = response["access_token"].as_str().filter(|token| !token.is_empty())?;
        // Some providers send the number as a string.
        let seconds = response["expires_in"].as_f64().or_else(|| response["expires_in"].as_str()?.parse().ok());
        Some(Self {
            secret: secret.to_owned(),
            header: header_value("Authorization", &format!("Bearer {secret}")).ok()?,
            lifetime: seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
            rejected: AtomicBool::new(false),
        })
    }

    pub(super) fn secret(&self) -> &str {
        &self.secret
    }

    pub(super) fn header(&self) -> HeaderValue {
        self.header.clone()
    }

    /// Marks this token, not the cache, so that a late 401 does not discard its successor.
    pub(super) fn reject(&self) {
        self.rejected.store(true, Ordering::Relaxed);
    }

    fn is_good_at(&self, age: Duration) -> bool {
        !self.rejected.load(Ordering::Relaxed) && self.lifetime.is_none_or(|lifetime| age + RENEW_BEFORE < lifetime)
    }
}

struct Fetch {
    ended: Instant,
    outcome: Result<Arc<Token>, Failure>,
}

pub(super) struct TokenSource {
    request: Request<Bytes>,
    secrets: Vec<String>,
    last: Mutex<Option<Fetch>>,
}

impl TokenSource {
    pub(super) fn new(oauth: &OAuth) -> Result<Self, Failure> {
        let basic = BASE64_STANDARD.encode(format!("{}:{}", encode(&oauth.client_id), encode(&oauth.client_secret)));
        let request = token_request(oauth, &basic)?;
        let secrets = oauth.parameters.secrets().chain([oauth.client_secret.as_str(), &basic]);
        Ok(Self { request, secrets: secrets.map(String::from).collect(), last: Mutex::new(None) })
    }

    pub(super) async fn get(&self, client: &Client, timeout: Duration) -> Result<Arc<Token>, Failure> {
        let asked = Instant::now();
        let mut last = self.last.lock().await;
        if let Some(Fetch { ended, outcome }) = &*last {
            // Those who waited for a fetch share even its failure, or each would sit out a time-out in turn.
            if *ended > asked || outcome.as_ref().is_ok_and(|token| token.is_good_at(ended.elapsed())) {
                return outcome.clone();
            }
        }
        let outcome = self.fetch(client, timeout).await;
        *last = Some(Fetch { ended: Instant::now(), outcome: outcome.clone() });
        outcome
    }

    async fn fetch(&self, client: &Client, timeout: Duration) -> Result<Arc<Token>, Failure> {
        let limits = Limits { timeout, body_bytes_max: RESPONSE_BYTES_MAX };
        let sent = client.send(self.request.clone(), limits).await;
        let reply = sent.map_err(|error| answer::unanswered("authorization endpoint", &error))?;
        if !reply.status.is_success() {
            let failure =
                answer::refusal("The authorization endpoint", &reply, self.secrets.iter().map(String::as_str));
            // The event is not at fault, and can still be delivered once the connection is mended.
            return Err(match failure.retry {
                Retry::Never => Failure { code: ErrorCode::NoPermissions, retry: Retry::Backoff, ..failure },
                _ => failure,
            });
        }
        Token::parse(&reply.body).map(Arc::new).ok_or_else(|| {
            Failure::transient(
                ErrorCode::NoPermissions,
                "The authorization endpoint's answer has no usable access_token",
            )
        })
    }
}

fn token_request(oauth: &OAuth, basic: &str) -> Result<Request<Bytes>, Failure> {
    let mut headers = HeaderMap::from_iter([
        (ACCEPT, HeaderValue::from_static("application/json")),
        (AUTHORIZATION, header_value("Authorization", &format!("Basic {basic}"))?),
        (CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded")),
    ]);
    headers.extend(oauth.parameters.header_map()?);

    let query: Vec<_> = oauth.parameters.query().collect();
    let mut fields: Vec<_> = oauth.parameters.body().collect();
    if !fields.iter().chain(&query).any(|(key, _)| *key == "grant_type") {
        fields.insert(0, ("grant_type", "client_credentials"));
    }
    let body = if oauth.method == Method::GET {
        None
    } else if headers[CONTENT_TYPE].as_bytes().starts_with(b"application/json") {
        Some(parameters::join_body(Bytes::new(), fields.drain(..))?)
    } else {
        Some(form_urlencoded::Serializer::new(String::new()).extend_pairs(fields.drain(..)).finish().into())
    };
    let url = Endpoint::parse(&oauth.endpoint)?.fill(&[], [fields, query])?;
    Ok(parameters::request(oauth.method.clone(), url, headers, body))
}

//! `/metrics`. It shows every account, so it is for the administrator, or for whoever has the token made for it.

use std::str::FromStr;
use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use engine::access::Identity;
use engine::metrics::scrape::{CONTENT_TYPE, scrape};
use http::header::{self, AUTHORIZATION, WWW_AUTHENTICATE};
use http::{HeaderMap, StatusCode};
use sha2::{Digest, Sha256};

use super::{Server, Transport};
use crate::auth::Demand;
use crate::control;

pub const PATH: &str = "/metrics";
/// Long enough not to be guessed (ours).
const TOKEN_CHARS_MIN: usize = 16;

/// A bearer token. Digests are compared, so the time that takes tells nothing about it.
#[derive(Clone, PartialEq)]
pub struct MetricsToken([u8; 32]);

impl FromStr for MetricsToken {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_valid = text.len() >= TOKEN_CHARS_MIN && text.bytes().all(|byte| byte.is_ascii_graphic());
        is_valid.then(|| Self(Sha256::digest(text).into())).ok_or_else(|| {
            format!("the metrics token needs at least {TOKEN_CHARS_MIN} printable ASCII characters, without spaces")
        })
    }
}

/// The credentials of a request that offers a bearer token. It is then judged by that alone.
pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("Bearer").then_some(token)
}

pub async fn serve(
    State(server): State<Arc<Server>>,
    identity: Option<Extension<Arc<Identity>>>,
    Extension(transport): Extension<Transport>,
    headers: HeaderMap,
) -> Response {
    // Without keys an identity proves nothing, so a token that is set must be shown.
    let identity = identity.filter(|_| server.metrics_token.is_none() || server.engine.access.has_keys());
    if let Some(Extension(identity)) = identity {
        let demand = Demand { identity: &identity, context: transport.context(), action: "queuebridge:GetMetrics" };
        if let Err(error) = demand.administrator() {
            return control::refusal(&error);
        }
    } else if server.metrics_token.is_none() || bearer(&headers).and_then(|it| it.parse().ok()) != server.metrics_token
    {
        let message = "send the value of the server's QUEUEBRIDGE_METRICS_TOKEN as a bearer token";
        return (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], message).into_response();
    }
    ([(header::CONTENT_TYPE, CONTENT_TYPE)], scrape(&server.engine).await).into_response()
}

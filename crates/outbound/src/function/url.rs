//! A function that is an HTTP endpoint: the event is the request's body and the result is the response's.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::{Method, Request, Uri};
use serde_json::Value;

use super::{Context, NotReached, RESULT_BYTES_MAX, Response};
use crate::client::{Client, InvalidUrl, Limits, Reply, SendError, parse_url};
use crate::failure::{ErrorCode, Failure};

pub(super) struct UrlFunction {
    client: Client,
    url: Uri,
    timeout: Duration,
}

/// The path and query may hold a secret.
impl fmt::Debug for UrlFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UrlFunction").field("host", &self.url.authority()).finish_non_exhaustive()
    }
}

impl UrlFunction {
    pub(super) fn new(client: Client, url: &str, timeout: Duration) -> Result<Self, InvalidUrl> {
        Ok(Self { client, url: parse_url(url)?, timeout })
    }

    pub(super) async fn invoke(&self, event: Bytes, context: &Context) -> Result<Response, NotReached> {
        let mut headers = context.headers(self.timeout);
        headers.insert(CONTENT_LENGTH, event.len().into());
        let mut request = Request::new(event);
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.url.clone();
        *request.headers_mut() = headers;
        match self.client.send(request, Limits { timeout: self.timeout, body_bytes_max: RESULT_BYTES_MAX }).await {
            Ok(reply) => interpret(reply),
            Err(SendError::TimedOut(limit)) => Ok(Response::timed_out(context, limit)),
            // A broken connection too: a port forwarder accepts and hangs up while its container is down.
            Err(error) => Err(NotReached::Unavailable(error.into())),
        }
    }
}

fn interpret(reply: Reply) -> Result<Response, NotReached> {
    let status = reply.status.as_u16();
    let describe =
        || format!("The function returned HTTP status {status} with payload: {}", String::from_utf8_lossy(&reply.body));
    let failure = |code| Failure::transient(code, describe()).with_status(status);
    let flagged = reply.headers.contains_key("x-amz-function-error");
    match status {
        429 => Err(NotReached::Throttled(failure(ErrorCode::Throttling))),
        502..=504 => Err(NotReached::Unavailable(failure(ErrorCode::ErrorFromTarget))),
        _ if reply.truncated => Ok(Response::too_large()),
        200..=299 => Ok(Response::posted(reply.body, flagged)),
        _ if flagged || is_error_object(&reply.body) => Ok(Response::posted(reply.body, true)),
        // Callers expect an error object, not a framework's error page.
        _ => Ok(Response::error("Function.HttpError", &failure(ErrorCode::ErrorFromTarget).message)),
    }
}

fn is_error_object(body: &[u8]) -> bool {
    serde_json::from_slice::<Value>(body).is_ok_and(|error| error["errorMessage"].is_string())
}

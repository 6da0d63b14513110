//! Lambda functions, served by an HTTP endpoint or by a pool of local processes.
//!
//! A function that ran and failed is a [`Response`] with `failed` set, as on AWS. [`NotReached`] is for an event
//! that the caller should offer again.

mod folder;
mod launch;
mod output;
mod pool;
mod process;
mod runtime_api;
mod unpack;
mod url;

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Value, json};
use uuid::Uuid;

pub use self::folder::CodeFolder;
pub use self::launch::{CredentialSource, Credentials, Folder, ProcessSettings, Program, RESERVED_VARIABLES};
pub use self::pool::Concurrency;
use self::pool::Pool;
pub use self::unpack::UnpackError;
use self::url::UrlFunction;
use crate::client::{Client, InvalidUrl};
use crate::failure::{ErrorCode, Failure};

/// The largest result (AWS). A longer one is a function error.
pub const RESULT_BYTES_MAX: usize = 6_291_556;

/// The time limit of a function that is a URL, unless configured (ours).
pub const URL_TIMEOUT_DEFAULT: Duration = Duration::from_secs(300);

/// A function that can be called. Dropping it ends its processes, once the calls under way are over.
#[derive(Debug)]
pub struct Function(Kind);

#[derive(Debug)]
enum Kind {
    Url(Box<UrlFunction>),
    Processes(Arc<Pool>),
}

impl Function {
    /// A function that receives each event as a POST to `url`.
    pub fn url(client: Client, url: &str, timeout: Duration) -> Result<Self, InvalidUrl> {
        Ok(Self(Kind::Url(Box::new(UrlFunction::new(client, url, timeout)?))))
    }

    /// A function served through the Lambda Runtime API. Processes start when events need them.
    pub fn processes(settings: ProcessSettings) -> Self {
        Self(Kind::Processes(Arc::new(Pool::new(settings))))
    }

    /// Calls the function once. A process that has the event finishes it, even if this future is dropped.
    pub async fn invoke(&self, event: Bytes, context: Context) -> Result<Response, NotReached> {
        match &self.0 {
            Kind::Url(function) => function.invoke(event, &context).await,
            Kind::Processes(pool) => pool.invoke(event, context).await,
        }
    }
}

/// What to do when all of a function's processes are busy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenBusy {
    /// Wait in line for one. A function whose concurrency is 0 still throttles.
    Wait,
    /// Fail with [`NotReached::Throttled`].
    Throttle,
}

/// What a call brings besides its event.
#[derive(Clone, Debug)]
pub struct Context {
    pub request_id: Uuid,
    /// The ARN as it was called, with any qualifier.
    pub function_arn: String,
    /// The JSON inside `X-Amz-Client-Context`.
    pub client_context: Option<String>,
    /// The X-Ray header. One is made up if there is none.
    pub trace_id: Option<String>,
    pub when_busy: WhenBusy,
}

impl Context {
    /// A context with a new request id.
    pub fn new(function_arn: impl Into<String>, when_busy: WhenBusy) -> Self {
        Self {
            request_id: Uuid::new_v4(),
            function_arn: function_arn.into(),
            client_context: None,
            trace_id: None,
            when_busy,
        }
    }

    /// The headers of an event that is handed over now.
    fn headers(&self, timeout: Duration) -> HeaderMap {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let trace_id = self.trace_id.clone().unwrap_or_else(|| {
            let (root, parent) = (fastrand::u128(..1 << 96), fastrand::u64(..));
            format!("Root=1-{:08x}-{root:024x};Parent={parent:016x};Sampled=0", now.as_secs())
        });
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        let mut add = |name, text: &str| {
            // JSON has control characters only as white space, so this keeps a client context's meaning.
            let value = HeaderValue::from_bytes(text.replace(|c: char| c.is_ascii_control(), " ").as_bytes());
            headers.insert(HeaderName::from_static(name), value.expect("only control characters are invalid"));
        };
        add("lambda-runtime-aws-request-id", &self.request_id.to_string());
        add("lambda-runtime-deadline-ms", &now.saturating_add(timeout).as_millis().to_string());
        add("lambda-runtime-invoked-function-arn", &self.function_arn);
        add("lambda-runtime-trace-id", &trace_id);
        if let Some(client_context) = &self.client_context {
            add("lambda-runtime-client-context", client_context);
        }
        headers
    }
}

/// The outcome of a function that was reached.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Response {
    /// The result, or the error object if `failed`.
    pub payload: Bytes,
    /// A function error, which `Invoke` reports as `X-Amz-Function-Error: Unhandled`.
    pub failed: bool,
    /// The last 4 KB that the process wrote during this call. Empty for a URL.
    pub log_tail: String,
}

impl Response {
    /// The result, or the function error as an `ERROR_FROM_TARGET` to retry.
    pub fn into_result(self) -> Result<Bytes, Failure> {
        if !self.failed {
            return Ok(self.payload);
        }
        let error: Value = serde_json::from_slice(&self.payload).unwrap_or_default();
        let message = match (error["errorType"].as_str(), error["errorMessage"].as_str()) {
            (Some(kind), Some(message)) => format!("{kind}: {message}"),
            _ => String::from_utf8_lossy(&self.payload).into_owned(),
        };
        Err(Failure::transient(ErrorCode::ErrorFromTarget, message))
    }

    fn posted(payload: Bytes, failed: bool) -> Self {
        Self { payload, failed, log_tail: String::new() }
    }

    fn error(kind: &str, message: &str) -> Self {
        Self::posted(error_object(kind, message), true)
    }

    fn platform_error(kind: &str, context: &Context, cause: &str) -> Self {
        Self::error(kind, &format!("RequestId: {} Error: {cause}", context.request_id))
    }

    fn timed_out(context: &Context, limit: Duration) -> Self {
        Self::platform_error(
            "Sandbox.Timedout",
            context,
            &format!("Task timed out after {:.2} seconds", limit.as_secs_f64()),
        )
    }

    fn too_large() -> Self {
        let message =
            format!("Response payload size exceeded maximum allowed payload size ({RESULT_BYTES_MAX} bytes).");
        Self::error("Function.ResponseSizeTooLarge", &message)
    }
}

fn error_object(kind: &str, message: &str) -> Bytes {
    json!({ "errorType": kind, "errorMessage": message }).to_string().into()
}

/// The function gave no verdict on the event.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotReached {
    /// Every process is busy, or the endpoint answered 429.
    #[error(transparent)]
    Throttled(Failure),
    /// No connection, an answer of 502, 503 or 504, or no resources to start a process.
    #[error(transparent)]
    Unavailable(Failure),
}

impl From<NotReached> for Failure {
    fn from(error: NotReached) -> Self {
        let (NotReached::Throttled(failure) | NotReached::Unavailable(failure)) = error;
        failure
    }
}

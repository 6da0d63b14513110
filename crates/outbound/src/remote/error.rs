//! Reads the errors of AWS services and classifies them.

use std::time::{Duration, SystemTime};

use http::header::DATE;
use serde::Deserialize;

use crate::client::{Reply, SendError};
use crate::failure::{ErrorCode, Failure, Retry};

/// A longer error code is cut to this many characters (ours).
const SERVICE_CODE_CHARS_MAX: usize = 128;
/// AWS refuses a signature that is five minutes off. Like the SDKs, we suspect the clock from four.
const SKEW_MAX: Duration = Duration::from_secs(4 * 60);

/// A [`Failure`], with the remote's own name for it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{failure}")]
pub struct RemoteFailure {
    pub failure: Failure,
    /// Such as `QueueDoesNotExist`, if the remote gave one. The failure's message starts with it too.
    pub service_code: Option<String>,
}

impl From<Failure> for RemoteFailure {
    fn from(failure: Failure) -> Self {
        Self { failure, service_code: None }
    }
}

impl From<SendError> for RemoteFailure {
    fn from(error: SendError) -> Self {
        Failure::from(error).into()
    }
}

impl From<RemoteFailure> for Failure {
    fn from(remote: RemoteFailure) -> Self {
        remote.failure
    }
}

/// An error in any of the protocols. These are separate fields, not aliases, because a reply may hold both spellings.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ErrorBody {
    #[serde(rename = "__type")]
    type_name: Option<String>,
    code: Option<String>,
    #[serde(rename = "message")]
    lowercase_message: Option<String>,
    message: Option<String>,
}

/// XML nests the error.
#[derive(Deserialize)]
struct ErrorResponse {
    #[serde(rename = "Error")]
    error: ErrorBody,
}

impl RemoteFailure {
    /// The request cannot be made, or would be refused.
    pub(super) fn invalid(message: impl AsRef<str>) -> Self {
        Failure::permanent(ErrorCode::InvalidParameter, message).into()
    }

    /// The remote claimed success in a reply that makes no sense, so what it did is unknown.
    pub(super) fn garbled(reason: impl std::fmt::Display) -> Self {
        Failure::transient(ErrorCode::ErrorFromTarget, format!("the remote's reply cannot be read: {reason}")).into()
    }

    /// The remote refused a whole request.
    pub(super) fn from_reply(reply: &Reply) -> Self {
        let body: ErrorBody = serde_json::from_slice(&reply.body)
            .or_else(|_| quick_xml::de::from_reader(&*reply.body).map(|ErrorResponse { error }| error))
            .unwrap_or_default();
        let header = reply.headers.get("x-amzn-errortype").and_then(|value| value.to_str().ok());
        // In full it is `namespace#Code:url`.
        let full_code = header.or(body.type_name.as_deref()).or(body.code.as_deref());
        let code = full_code.and_then(|full| full.split(':').next()?.rsplit('#').next());
        let status = reply.status.as_u16();
        let message = body.message.or(body.lowercase_message);
        let message = message.unwrap_or_else(|| format!("the remote answered with HTTP status {status}"));
        let mut refusal = match skew(reply).filter(|_| code.is_some_and(|code| code.contains("Signature"))) {
            Some(skew) => {
                let message = format!("this machine's clock is {} s from the remote's: {message}", skew.as_secs());
                Self::named((ErrorCode::NoPermissions, Retry::Backoff), code, &message)
            }
            None => Self::named(classify(code.unwrap_or_default(), Some(status)), code, &message),
        };
        refusal.failure.status = Some(status);
        refusal
    }

    /// The remote rejected one entry of a batch. Only SQS and SNS say whose fault that was.
    pub(super) fn from_entry(code: &str, message: Option<&str>, sender_fault: Option<bool>) -> Self {
        let class = match classify(code, None) {
            class @ (ErrorCode::Throttling | ErrorCode::NoPermissions | ErrorCode::NoResource, _) => class,
            (_, by_code) => {
                let retry = sender_fault.map_or(by_code, |fault| if fault { Retry::Never } else { Retry::Backoff });
                (ErrorCode::EventsInBatchRequestRejected, retry)
            }
        };
        Self::named(class, Some(code), message.unwrap_or("the entry was rejected"))
    }

    fn named((class, retry): (ErrorCode, Retry), code: Option<&str>, message: &str) -> Self {
        let code = code.map(|code| code.chars().filter(char::is_ascii_graphic).take(SERVICE_CODE_CHARS_MAX).collect());
        let service_code = code.filter(|code: &String| !code.is_empty());
        let message = service_code.as_ref().map_or(message.to_owned(), |code| format!("{code}: {message}"));
        Self { failure: Failure::new(class, message, retry), service_code }
    }
}

/// How far the clocks differ, if that is enough to spoil a signature. The code is then the same as for a wrong key.
fn skew(reply: &Reply) -> Option<Duration> {
    let date = httpdate::parse_http_date(reply.headers.get(DATE)?.to_str().ok()?).ok()?;
    Some(SystemTime::now().duration_since(date).unwrap_or_else(|ahead| ahead.duration())).filter(|by| *by > SKEW_MAX)
}

/// The code is asked first, as most services answer 400 to everything. They spell one idea in many ways
/// (`RequestThrottled`, `KMSThrottlingException`), so parts of it are matched.
fn classify(code: &str, status: Option<u16>) -> (ErrorCode, Retry) {
    use ErrorCode::*;
    use Retry::{Backoff, Never};
    let has = |parts: &[&str]| parts.iter().any(|part| code.contains(part));
    match status {
        _ if has(&["Throttl", "TooManyRequests", "ThroughputExceeded", "RequestLimitExceeded", "SlowDown"]) => {
            (Throttling, Backoff)
        }
        Some(429) => (Throttling, Backoff),
        Some(500..) => (ErrorFromTarget, Backoff),
        _ if has(&["ExpiredToken", "RequestExpired"]) => (TransientAssumeRole, Backoff),
        _ if has(&["RequestTimeTooSkewed", "RequestInTheFuture"]) => (NoPermissions, Backoff),
        _ if has(&["RequestTimeout"]) => (Timeout, Backoff),
        _ if has(&["AccessDenied", "Authoriz", "Signature", "InvalidClientTokenId", "UnrecognizedClient"]) => {
            (NoPermissions, Never)
        }
        _ if has(&["NotFound", "DoesNotExist", "NonExistent", "StateMachineDeleting"]) => (NoResource, Never),
        _ if has(&["AlreadyExists"]) => (ResourceAlreadyExists, Never),
        _ if has(&["LimitExceeded", "OverLimit", "QuotaExceeded"]) => (ResourceLimitExceeded, Backoff),
        _ if has(&["ConcurrentModification", "OperationAborted", "PriorRequestNotComplete"]) => {
            (ResourceModificationCollision, Backoff)
        }
        _ if has(&["Internal", "ServiceUnavailable", "KeyUnavailable", "DependencyTimeout"]) => {
            (ErrorFromTarget, Backoff)
        }
        // The state of a key is no entry's fault, so halving the request would not help.
        _ if has(&["KMS", "Kms"]) => (NoPermissions, Never),
        Some(401 | 403) => (NoPermissions, Never),
        Some(404) => (NoResource, Never),
        Some(408) => (Timeout, Backoff),
        Some(409) => (ResourceModificationCollision, Backoff),
        Some(400..) => (InvalidParameter, Never),
        _ if has(&["Invalid", "Malformed", "Validation", "RedactionFailure"]) => (InvalidParameter, Never),
        _ => (Unknown, Backoff),
    }
}

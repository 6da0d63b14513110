//! The one classification of a failed call, shared by rules, schedules, pipes and mappings.
//!
//! A [`Failure`] says what went wrong in EventBridge's words and whether trying again can help. Its message
//! can always be used as the value of an SQS message attribute.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The longest `ERROR_MESSAGE`, in characters (ours). The rest is cut off.
pub const MESSAGE_CHARS_MAX: usize = 1024;

/// Declares each code beside its spelling, so that serde and `as_str` cannot disagree.
macro_rules! error_codes {
    ($($variant:ident = $spelling:literal,)*) => {
        /// The `ERROR_CODE` of a dead letter. Compact formats store the position, so new codes go last.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum ErrorCode {
            $(#[doc = concat!("`", $spelling, "`")] #[serde(rename = $spelling)] $variant,)*
        }

        impl ErrorCode {
            /// The code as AWS spells it.
            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $spelling,)*
                }
            }
        }
    };
}

error_codes! {
    ConnectionFailure = "CONNECTION_FAILURE",
    CrossAccountIngestionFailed = "CROSS_ACCOUNT_INGESTION_FAILED",
    CrossRegionIngestionFailed = "CROSS_REGION_INGESTION_FAILED",
    ErrorFromTarget = "ERROR_FROM_TARGET",
    EventsInBatchRequestRejected = "EVENTS_IN_BATCH_REQUEST_REJECTED",
    FailedToAssumeRole = "FAILED_TO_ASSUME_ROLE",
    InternalError = "INTERNAL_ERROR",
    InvalidJson = "INVALID_JSON",
    InvalidParameter = "INVALID_PARAMETER",
    NoPermissions = "NO_PERMISSIONS",
    NoResource = "NO_RESOURCE",
    ResourceAlreadyExists = "RESOURCE_ALREADY_EXISTS",
    ResourceLimitExceeded = "RESOURCE_LIMIT_EXCEEDED",
    ResourceModificationCollision = "RESOURCE_MODIFICATION_COLLISION",
    SdkClientError = "SDK_CLIENT_ERROR",
    ThirdAccountHopDetected = "THIRD_ACCOUNT_HOP_DETECTED",
    ThirdRegionHopDetected = "THIRD_REGION_HOP_DETECTED",
    Throttling = "THROTTLING",
    Timeout = "TIMEOUT",
    TransientAssumeRole = "TRANSIENT_ASSUME_ROLE",
    Unknown = "UNKNOWN",
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Whether, and how soon, the same call is worth making again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Retry {
    /// The error is permanent.
    Never,
    /// After the caller's usual delay.
    Backoff,
    /// After the longer of this and the caller's usual delay.
    NotBefore(Duration),
}

/// A call that did not succeed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{code}: {message}")]
pub struct Failure {
    pub code: ErrorCode,
    /// Never empty, at most [`MESSAGE_CHARS_MAX`] characters, all of which SQS allows.
    pub message: String,
    pub retry: Retry,
    /// The HTTP status, if the other side answered.
    pub status: Option<u16>,
}

impl Failure {
    /// Cleans `message` as that field promises.
    pub fn new(code: ErrorCode, message: impl AsRef<str>, retry: Retry) -> Self {
        let message = match message.as_ref() {
            "" => code.as_str().to_owned(),
            text => text.chars().take(MESSAGE_CHARS_MAX).map(allowed_in_sqs).collect(),
        };
        Self { code, message, retry, status: None }
    }

    /// A failure that no retry can mend.
    pub fn permanent(code: ErrorCode, message: impl AsRef<str>) -> Self {
        Self::new(code, message, Retry::Never)
    }

    /// A failure to retry after the usual delay.
    pub fn transient(code: ErrorCode, message: impl AsRef<str>) -> Self {
        Self::new(code, message, Retry::Backoff)
    }

    /// Records the HTTP status of the answer.
    #[must_use]
    pub fn with_status(self, status: u16) -> Self {
        Self { status: Some(status), ..self }
    }
}

/// The data type of a dead letter's message attribute. Only Lambda's status code is a number.
pub fn attribute_type(name: &str) -> &'static str {
    if name == "ErrorCode" { "Number" } else { "String" }
}

/// Whether a message's body or attributes may have it.
pub fn is_allowed_in_sqs(character: char) -> bool {
    matches!(character, '\t' | '\n' | '\r' | ' '..='\u{FFFD}' | '\u{10000}'..)
}

fn allowed_in_sqs(character: char) -> char {
    if is_allowed_in_sqs(character) { character } else { char::REPLACEMENT_CHARACTER }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_fit_a_message_attribute() {
        let message = |text: &str| Failure::permanent(ErrorCode::Unknown, text).message;
        assert_eq!(message(""), "UNKNOWN");
        assert_eq!(message("a\0b\u{FFFF}\n😀"), "a\u{FFFD}b\u{FFFD}\n😀");
        assert_eq!(message(&"é".repeat(5000)), "é".repeat(1024));
    }

    #[test]
    fn codes_are_spelled_as_aws_does() {
        assert_eq!(serde_json::to_string(&ErrorCode::SdkClientError).unwrap(), r#""SDK_CLIENT_ERROR""#);
        assert_eq!(serde_json::from_str::<ErrorCode>(r#""INVALID_JSON""#).unwrap().to_string(), "INVALID_JSON");
    }
}

//! The one error that handlers return.
//!
//! Each service's `error` module, such as [`sqs::error`](crate::sqs::error), lists its kinds.

use std::borrow::Cow;

/// What AWS calls an error, and the status that it answers with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ErrorKind {
    /// The name from which SDKs choose an exception class.
    pub shape: &'static str,
    /// The code in the Query protocol, and in a failed entry of an SQS batch.
    pub query_code: &'static str,
    pub status: u16,
    /// Lambda spells this member with a capital in some errors and without in others.
    pub(crate) message_member: &'static str,
}

impl ErrorKind {
    pub const fn new(shape: &'static str, status: u16) -> Self {
        Self { shape, query_code: shape, status, message_member: "message" }
    }

    pub const fn in_query(self, query_code: &'static str) -> Self {
        Self { query_code, ..self }
    }

    pub(crate) const fn capitalized(self) -> Self {
        Self { message_member: "Message", ..self }
    }

    pub const fn is_sender_fault(&self) -> bool {
        self.status < 500
    }

    pub fn with(self, message: impl Into<Cow<'static, str>>) -> Error {
        Error(Box::new(Details { kind: self, message: message.into(), members: Vec::new() }))
    }
}

/// A failed call, in any protocol. One pointer wide, to keep results small.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {}", .0.kind.shape, .0.message)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    message: Cow<'static, str>,
    members: Vec<(&'static str, String)>,
}

impl Error {
    /// SQS's error for a required parameter that was not sent.
    pub fn missing_parameter(name: &str) -> Self {
        common::MISSING_PARAMETER.with(format!("The request must contain the parameter {name}."))
    }

    /// Adds a member such as `resourceId` to the body of a JSON error.
    pub fn member(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.0.members.push((name, value.into()));
        self
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub(crate) fn members(&self) -> &[(&'static str, String)] {
        &self.0.members
    }
}

/// Errors that AWS's front ends raise, which the models leave out. A service's own error of the same name wins.
pub mod common {
    use super::ErrorKind;

    pub const ACCESS_DENIED: ErrorKind = ErrorKind::new("AccessDeniedException", 403).in_query("AccessDenied");
    pub const EXPIRED_TOKEN: ErrorKind = ErrorKind::new("ExpiredTokenException", 403).in_query("ExpiredToken");
    pub const INCOMPLETE_SIGNATURE: ErrorKind =
        ErrorKind::new("IncompleteSignatureException", 400).in_query("IncompleteSignature");
    pub const INTERNAL_FAILURE: ErrorKind = ErrorKind::new("InternalFailure", 500);
    pub const INVALID_ACTION: ErrorKind = ErrorKind::new("InvalidAction", 400);
    pub const INVALID_PARAMETER_VALUE: ErrorKind =
        ErrorKind::new("InvalidParameterValueException", 400).in_query("InvalidParameterValue");
    pub const INVALID_SIGNATURE: ErrorKind =
        ErrorKind::new("InvalidSignatureException", 403).in_query("SignatureDoesNotMatch");
    pub const MALFORMED_QUERY_STRING: ErrorKind = ErrorKind::new("MalformedQueryString", 400);
    pub const MISSING_AUTHENTICATION_TOKEN: ErrorKind =
        ErrorKind::new("MissingAuthenticationTokenException", 403).in_query("MissingAuthenticationToken");
    pub const MISSING_PARAMETER: ErrorKind =
        ErrorKind::new("MissingRequiredParameterException", 400).in_query("MissingParameter");
    pub const SERIALIZATION: ErrorKind = ErrorKind::new("SerializationException", 400).in_query("MalformedInput");
    pub const SERVICE_UNAVAILABLE: ErrorKind = ErrorKind::new("ServiceUnavailable", 503);
    pub const UNKNOWN_OPERATION: ErrorKind = ErrorKind::new("UnknownOperationException", 400);
    pub const UNRECOGNIZED_CLIENT: ErrorKind =
        ErrorKind::new("UnrecognizedClientException", 403).in_query("InvalidClientTokenId");
    pub const UNSUPPORTED_OPERATION: ErrorKind = ErrorKind::new("UnsupportedOperation", 400);
    pub const VALIDATION: ErrorKind = ErrorKind::new("ValidationException", 400).in_query("ValidationError");
}

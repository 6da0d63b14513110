//! One signed request to a remote.

use std::time::Duration;

use aws_credential_types::Credentials;
use aws_smithy_runtime_api::box_error::BoxError;
use bytes::Bytes;
use http::Request;
use http::header::CONTENT_TYPE;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Arn, Remote, RemoteFailure, signer};
use crate::client::{Limits, Reply};
use crate::failure::{ErrorCode, Failure};

/// For a call that does not wait on purpose (ours).
pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// The largest reply is ten messages of 1 MiB, each byte of which JSON may spell with six.
const REPLY_BYTES_MAX: usize = 64 << 20;

/// The `X-Amz-Target` of an operation in AWS's JSON protocol, and that protocol's media type.
#[derive(Clone, Copy)]
pub(super) struct Operation(pub &'static str, pub &'static str);

pub(super) const JSON_1_0: &str = "application/x-amz-json-1.0";
pub(super) const JSON_1_1: &str = "application/x-amz-json-1.1";

/// A POST, before it is addressed and signed.
pub(super) struct Call {
    /// Applies to AWS's own endpoints only.
    pub host_prefix: &'static str,
    pub path: String,
    pub headers: Vec<(&'static str, &'static str)>,
    pub body: Bytes,
    pub timeout: Duration,
}

impl Call {
    pub fn new(media_type: &'static str, body: impl Into<Bytes>) -> Self {
        let headers = vec![(CONTENT_TYPE.as_str(), media_type)];
        Self { host_prefix: "", path: "/".into(), headers, body: body.into(), timeout: CALL_TIMEOUT }
    }

    pub fn json(Operation(target, media_type): Operation, input: &impl Serialize) -> Self {
        let mut call = Self::new(media_type, serde_json::to_vec(input).expect("requests have only string keys"));
        call.headers.push(("x-amz-target", target));
        call
    }
}

impl Remote {
    /// Any status but a success is a failure.
    pub(super) async fn send(&self, arn: Arn<'_>, call: Call) -> Result<Reply, RemoteFailure> {
        let endpoint = self.endpoint.as_ref().map(ToString::to_string).or_else(|| arn.aws_endpoint(call.host_prefix));
        let endpoint = endpoint.ok_or_else(|| {
            RemoteFailure::invalid(format!("{} is not an AWS region, so its remote needs an endpoint", arn.region))
        })?;
        let url = format!("{}{}", endpoint.trim_end_matches('/'), call.path);
        let limits = Limits { timeout: call.timeout, body_bytes_max: REPLY_BYTES_MAX };
        let request = signed(&url, call, arn, self.credentials.get(arn.sts_region()).await?).map_err(|error| {
            Failure::transient(ErrorCode::InternalError, format!("cannot sign the request: {error}"))
        })?;
        let reply = self.client.send(request, limits).await?;
        if !reply.status.is_success() {
            Err(RemoteFailure::from_reply(&reply))
        } else if reply.truncated {
            Err(RemoteFailure::garbled(format_args!("it is longer than {REPLY_BYTES_MAX} bytes")))
        } else {
            Ok(reply)
        }
    }

    pub(super) async fn send_json<T: DeserializeOwned>(&self, arn: Arn<'_>, call: Call) -> Result<T, RemoteFailure> {
        serde_json::from_slice(&self.send(arn, call).await?.body).map_err(RemoteFailure::garbled)
    }
}

fn signed(url: &str, call: Call, arn: Arn<'_>, credentials: Credentials) -> Result<Request<Bytes>, BoxError> {
    let request =
        call.headers.into_iter().fold(Request::post(url), |request, (name, value)| request.header(name, value));
    signer::sign(request.body(call.body)?, arn.service.name(), arn.region, credentials)
}

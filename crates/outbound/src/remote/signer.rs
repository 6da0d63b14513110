//! Signs requests with SigV4.

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{self, SignableBody, SignableRequest, SigningSettings};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_runtime_api::box_error::BoxError;
use bytes::Bytes;
use http::{HeaderValue, Request};

use super::credentials::{CredentialCache, Source};

/// Signs with the credentials that an AWS SDK would find. It looks for them at first use.
#[derive(Debug)]
pub struct StandardSigner(CredentialCache);

impl Default for StandardSigner {
    fn default() -> Self {
        Self(CredentialCache::new(Source::StandardChain))
    }
}

impl StandardSigner {
    pub async fn sign(&self, request: Request<Bytes>, service: &str, region: &str) -> Result<Request<Bytes>, BoxError> {
        sign(request, service, region, self.0.get(region).await.map_err(|failure| failure.message)?)
    }
}

pub(super) fn sign(
    mut request: Request<Bytes>,
    service: &str,
    region: &str,
    credentials: Credentials,
) -> Result<Request<Bytes>, BoxError> {
    // The signer panics on credentials or a region that do not fit in a header.
    for text in [credentials.access_key_id(), credentials.session_token().unwrap_or_default(), region] {
        HeaderValue::from_str(text)?;
    }
    let identity = credentials.into();
    let params = SigningParams::builder()
        .identity(&identity)
        .region(region)
        .name(service)
        .time(SystemTime::now())
        .settings(SigningSettings::default())
        .build()?;
    let headers = request.headers().iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let (url, body) = (request.uri().to_string(), SignableBody::Bytes(request.body()));
    let signable = SignableRequest::new(request.method().as_str(), url, headers, body)?;
    let (instructions, _) = http_request::sign(signable, &params.into())?.into_parts();
    instructions.apply_to_request_http1x(&mut request);
    Ok(request)
}

//! Header, query and body parameters, and how headers and bodies enter a request.

use std::collections::BTreeMap;
use std::fmt;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Uri};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::invalid;
use crate::failure::{ErrorCode, Failure};

/// Headers whose values from users EventBridge drops.
const DROPPED_HEADERS: &str = "a-im accept-charset accept-datetime accept-encoding cache-control connection \
    content-encoding content-length content-md5 date expect forwarded from host http2-settings if-match \
    if-modified-since if-none-match if-range if-unmodified-since max-forwards origin pragma proxy-authorization \
    range referer te trailer transfer-encoding upgrade user-agent via warning";

/// A parameter of a connection.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parameter {
    pub key: String,
    pub value: String,
    /// `IsValueSecret`: the value is masked in failure messages.
    pub secret: bool,
}

impl fmt::Debug for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Parameter").field("key", &self.key).finish_non_exhaustive()
    }
}

/// A connection's `InvocationHttpParameters` or `OAuthHttpParameters`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HttpParameters {
    pub headers: Vec<Parameter>,
    pub query: Vec<Parameter>,
    pub body: Vec<Parameter>,
}

impl HttpParameters {
    pub(super) fn header_map(&self) -> Result<HeaderMap, Failure> {
        header_map(pairs(&self.headers))
    }

    pub(super) fn query(&self) -> impl Iterator<Item = (&str, &str)> {
        pairs(&self.query)
    }

    pub(super) fn body(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        pairs(&self.body)
    }

    pub(super) fn secrets(&self) -> impl Iterator<Item = &str> {
        let all = self.headers.iter().chain(&self.query).chain(&self.body);
        all.filter(|parameter| parameter.secret).map(|parameter| parameter.value.as_str())
    }
}

fn pairs(parameters: &[Parameter]) -> impl ExactSizeIterator<Item = (&str, &str)> {
    parameters.iter().map(|parameter| (parameter.key.as_str(), parameter.value.as_str()))
}

/// A target's `HttpParameters`, with dynamic values resolved. The connection's parameters win over these.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TargetParameters {
    pub path_values: Vec<String>,
    pub headers: Vec<(String, String)>,
    pub query: Vec<(String, String)>,
}

/// Checks users' headers, and leaves out those that they cannot set.
pub(super) fn header_map<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<HeaderMap, Failure> {
    let mut headers = HeaderMap::new();
    for (key, value) in pairs {
        let name = HeaderName::try_from(key).map_err(|_| invalid(format!("{key:?} is not a valid header name")))?;
        if !DROPPED_HEADERS.split(' ').any(|dropped| dropped == name) {
            headers.try_append(name, header_value(key, value)?).map_err(|_| invalid("there are too many headers"))?;
        }
    }
    Ok(headers)
}

/// The value is marked as sensitive, which hides it from `Debug`.
pub(super) fn header_value(name: &str, value: &str) -> Result<HeaderValue, Failure> {
    let mut value = HeaderValue::from_bytes(value.as_bytes())
        .map_err(|_| invalid(format!("the value of header {name} holds a line break or another control character")))?;
    value.set_sensitive(true);
    Ok(value)
}

/// Adds parameters to the top level of a JSON object. Its other values are copied byte for byte.
pub(super) fn join_body<'a>(
    body: Bytes,
    parameters: impl ExactSizeIterator<Item = (&'a str, &'a str)>,
) -> Result<Bytes, Failure> {
    #[derive(Serialize)]
    #[serde(untagged)]
    enum Member<'a> {
        Kept(&'a RawValue),
        Added(&'a str),
    }

    if parameters.len() == 0 {
        return Ok(body);
    }
    let kept: BTreeMap<String, &RawValue> = serde_json::from_slice(if body.is_empty() { b"{}" } else { &body })
        .map_err(|_| {
            Failure::permanent(
                ErrorCode::InvalidJson,
                "the connection has body parameters, so the input must be a JSON object",
            )
        })?;
    let mut members: BTreeMap<_, _> = kept.iter().map(|(key, value)| (key.as_str(), Member::Kept(value))).collect();
    members.extend(parameters.map(|(key, value)| (key, Member::Added(value))));
    Ok(serde_json::to_vec(&members).expect("a map with string keys serialises").into())
}

/// Assembles a request under EventBridge's `User-Agent`.
pub(super) fn request(method: Method, url: Uri, mut headers: HeaderMap, body: Option<Bytes>) -> Request<Bytes> {
    headers.insert(USER_AGENT, HeaderValue::from_static("Amazon/EventBridge/ApiDestinations"));
    if let Some(body) = &body {
        // The client leaves this out for an empty body, and some servers then answer 411.
        headers.insert(CONTENT_LENGTH, body.len().into());
    }
    let mut request = Request::new(body.unwrap_or_default());
    *request.method_mut() = method;
    *request.uri_mut() = url;
    *request.headers_mut() = headers;
    request
}

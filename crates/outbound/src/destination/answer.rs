//! Reads a destination's answer: its body, or the failure that its status stands for.

use std::cmp::Reverse;
use std::io::Read;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http::header::{CONTENT_ENCODING, RETRY_AFTER};

use super::url::encode;
use crate::client::{Reply, SendError};
use crate::failure::{ErrorCode, Failure, Retry};

/// The largest response that a pipe takes (AWS), before and after decompression.
pub const RESPONSE_BYTES_MAX: usize = 6 * 1024 * 1024;

/// How much of a refusal's body is searched for secrets (ours): far more than its message keeps.
const QUOTED_BYTES_MAX: usize = 64 * 1024;

/// A longer `Retry-After` is cut to this (ours), so that adding it to a time cannot overflow.
const RETRY_AFTER_MAX: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// A 2xx answer. The event was delivered, whether or not the body can be read.
#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    reply: Reply,
}

impl Answer {
    pub(super) fn new(reply: Reply) -> Self {
        Self { status: reply.status.as_u16(), reply }
    }

    /// The decompressed body. Fails if it is damaged or over [`RESPONSE_BYTES_MAX`].
    pub fn body(&self) -> Result<Bytes, Failure> {
        let problem = match decode(&self.reply, RESPONSE_BYTES_MAX + 1) {
            Ok(body) if !self.reply.truncated && body.len() <= RESPONSE_BYTES_MAX => return Ok(body),
            Err(error) if !self.reply.truncated => format!("cannot be decompressed: {error}"),
            _ => format!("is larger than {RESPONSE_BYTES_MAX} bytes"),
        };
        let message = format!("The ApiDestination's response {problem}");
        Err(Failure::transient(ErrorCode::Unknown, message).with_status(self.status))
    }
}

/// At most `bytes_max` of the body, decompressed.
fn decode(reply: &Reply, bytes_max: usize) -> std::io::Result<Bytes> {
    let encoding = reply.headers.get(CONTENT_ENCODING).filter(|_| !reply.body.is_empty());
    let decoder: Box<dyn Read> = match encoding.map(|name| name.as_bytes().to_ascii_lowercase()).as_deref() {
        Some(b"gzip" | b"x-gzip") => Box::new(MultiGzDecoder::new(&*reply.body)),
        Some(b"deflate") => Box::new(ZlibDecoder::new(&*reply.body)),
        _ => return Ok(reply.body.slice(..reply.body.len().min(bytes_max))),
    };
    let mut body = Vec::new();
    decoder.take(bytes_max as u64).read_to_end(&mut body)?;
    Ok(body.into())
}

pub(super) fn unanswered(endpoint: &str, error: &SendError) -> Failure {
    let (code, retry) = match error {
        SendError::Refused(_) => (ErrorCode::SdkClientError, Retry::Never),
        SendError::Connect(_) | SendError::Broken(_) => (ErrorCode::SdkClientError, Retry::Backoff),
        SendError::TimedOut(_) => (ErrorCode::Unknown, Retry::Backoff),
    };
    Failure::new(code, format!("Unable to invoke ApiDestination {endpoint}: {error}"), retry)
}

/// The failure for an answer other than 2xx.
pub(super) fn refusal<'a>(who: &str, reply: &Reply, secrets: impl Iterator<Item = &'a str>) -> Failure {
    let status = reply.status.as_u16();
    let (code, retried) = match status {
        401 | 407 => (ErrorCode::NoPermissions, true),
        403 => (ErrorCode::NoPermissions, false),
        404 => (ErrorCode::NoResource, false),
        409 => (ErrorCode::ResourceModificationCollision, true),
        429 => (ErrorCode::Throttling, true),
        500..=599 => (ErrorCode::Unknown, true),
        _ => (ErrorCode::InvalidParameter, false),
    };
    let retry = match reply.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()) {
        _ if !retried => Retry::Never,
        Some(value) => retry_after(value, SystemTime::now()),
        None => Retry::Backoff,
    };
    let payload = mask(&decode(reply, QUOTED_BYTES_MAX).unwrap_or_default(), secrets);
    Failure::new(code, format!("{who} returned HTTP status {status} with payload: {payload}"), retry)
        .with_status(status)
}

/// Hides each secret as it is, and as it would be echoed from a URL or inside JSON.
fn mask<'a>(body: &[u8], secrets: impl Iterator<Item = &'a str>) -> String {
    let in_json = |secret: &str| {
        let quoted = serde_json::Value::from(secret).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    let mut spellings: Vec<_> = secrets
        .filter(|secret| !secret.is_empty())
        .flat_map(|secret| [secret.to_owned(), encode(secret).to_string(), in_json(secret)])
        .collect();
    // Longest first, as one secret may hold another.
    spellings.sort_by_key(|spelling| Reverse(spelling.len()));
    // A mask of one character cannot make the text grow.
    spellings.iter().fold(String::from_utf8_lossy(body).into_owned(), |text, spelling| text.replace(spelling, "*"))
}

fn retry_after(value: &str, now: SystemTime) -> Retry {
    let seconds = value.parse::<f64>().ok().filter(|seconds| seconds.is_finite());
    let wait = match seconds {
        Some(seconds) if seconds < 0.0 => return Retry::Never,
        Some(seconds) => Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
        None => httpdate::parse_http_date(value).ok().and_then(|date| date.duration_since(now).ok()),
    };
    wait.map_or(Retry::Backoff, |wait| Retry::NotBefore(wait.min(RETRY_AFTER_MAX)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_takes_seconds_and_dates() {
        let now = httpdate::parse_http_date("Sun, 06 Nov 1994 08:49:00 GMT").unwrap();
        for (value, expected) in [
            ("120", Retry::NotBefore(Duration::from_secs(120))),
            ("Sun, 06 Nov 1994 08:49:37 GMT", Retry::NotBefore(Duration::from_secs(37))),
            ("99999999999999999999999", Retry::NotBefore(RETRY_AFTER_MAX)),
            ("-1", Retry::Never),
            ("Sat, 05 Nov 1994 08:49:37 GMT", Retry::Backoff),
            ("soon", Retry::Backoff),
            ("NaN", Retry::Backoff),
        ] {
            assert_eq!(retry_after(value, now), expected, "{value}");
        }
    }
}

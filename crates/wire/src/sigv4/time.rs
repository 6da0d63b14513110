//! When a signature may be used.

use std::borrow::Cow;

use jiff::civil::DateTime;
use jiff::fmt::rfc2822::DateTimeParser;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use super::claims::Claims;
use crate::Error;
use crate::error::common::{INCOMPLETE_SIGNATURE, INVALID_SIGNATURE};

const FORMAT: &str = "%Y%m%dT%H%M%SZ";
/// How far a client's clock may be from ours (SQS's limit; some services allow only 5 minutes).
const SKEW_MAX: SignedDuration = SignedDuration::from_mins(15);
/// The longest life of a presigned URL (AWS's limit).
const EXPIRES_SECONDS_MAX: u32 = 7 * 24 * 3600;

pub fn check(claims: &Claims, scope: &str, now: Timestamp) -> Result<(), Error> {
    let stamp = &*claims.timestamp;
    let signed_at = parse(stamp).ok_or_else(|| {
        INCOMPLETE_SIGNATURE.with("Date must be in ISO-8601 'basic format', such as 20150830T123600Z.")
    })?;
    if scope.split('/').next() != stamp.get(..8) {
        let message = "Date in Credential scope does not match YYYYMMDD from ISO-8601 version of date from HTTP.";
        return Err(INVALID_SIGNATURE.with(message));
    }
    let life = claims.expires.as_deref().map_or(Ok(SKEW_MAX), life)?;
    // SDKs know these two messages, and correct their clocks by them.
    let (age, shown) = (now.duration_since(signed_at), |time: Timestamp| time.strftime(FORMAT));
    let message = if age > life {
        format!("Signature expired: {stamp} is now earlier than {} ({} - {life:#})", shown(now - life), shown(now))
    } else if -age > SKEW_MAX {
        let (latest, now) = (shown(now + SKEW_MAX), shown(now));
        format!("Signature not yet current: {stamp} is still later than {latest} ({now} + {SKEW_MAX:#})")
    } else {
        return Ok(());
    };
    Err(INVALID_SIGNATURE.with(message))
}

/// A `Date` header may be in HTTP's format, but is signed in the basic one.
pub fn from_date_header(date: &str) -> Cow<'_, str> {
    DateTimeParser::new().parse_timestamp(date).map_or(date.into(), |time| time.strftime(FORMAT).to_string().into())
}

fn life(expires: &str) -> Result<SignedDuration, Error> {
    let seconds = expires.parse::<u32>().ok().filter(|seconds| *seconds <= EXPIRES_SECONDS_MAX);
    seconds.map(|seconds| SignedDuration::from_secs(seconds.into())).ok_or_else(|| {
        INCOMPLETE_SIGNATURE.with(format!("X-Amz-Expires must be a number of seconds up to {EXPIRES_SECONDS_MAX}."))
    })
}

fn parse(stamp: &str) -> Option<Timestamp> {
    let time: DateTime =
        stamp.strip_suffix('Z').filter(|time| time.find('T') == Some(8) && time.len() == 15)?.parse().ok()?;
    Offset::UTC.to_timestamp(time).ok()
}

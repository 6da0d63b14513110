//! Verifies Signature Version 4, in headers and in presigned URLs.
//!
//! [`Signature::of`] refuses what the head alone shows to be wrong, and [`Signature::verify`] checks the rest. A request
//! that passes both has the method, path, query, host, `x-amz-*` headers and body that its sender signed.

mod canonical;
mod claims;
mod keys;
mod time;

use std::borrow::Cow;

use http::request::Parts;
use ring::digest::{SHA256, digest};

use self::claims::Claims;
pub use self::claims::session_token;
use crate::credential::ALGORITHM;
use crate::error::common::{INCOMPLETE_SIGNATURE, INVALID_SIGNATURE};
use crate::{Credential, Error};

const CONTENT_HASH: &str = "x-amz-content-sha256";

/// The `x-amz-*` headers that may be left unsigned: they select nothing, or the signature depends on them anyway.
const MAY_BE_UNSIGNED: [&str; 5] =
    ["x-amz-cf-id", CONTENT_HASH, claims::DATE, claims::SECURITY_TOKEN, "x-amz-user-agent"];

/// Room for what SDKs sign, so that the buffer need not grow.
const CANONICAL_BYTES_USUAL: usize = 512;

/// A well-formed and current signature that is yet to be verified.
pub struct Signature<'a> {
    pub credential: Credential<'a>,
    claims: Claims<'a>,
    parts: &'a Parts,
}

impl<'a> Signature<'a> {
    pub fn of(parts: &'a Parts, now: jiff::Timestamp) -> Result<Self, Error> {
        let claims = Claims::of(parts)?;
        let credential = match &claims.credential {
            Cow::Borrowed(text) => Credential::parse(text, Cow::Borrowed),
            Cow::Owned(text) => Credential::parse(text, |field| field.to_owned().into()),
        };
        let credential = credential.ok_or_else(|| {
            INCOMPLETE_SIGNATURE.with("Credential must have the form KEY/DATE/REGION/SERVICE/aws4_request.")
        })?;
        let signature = Self { credential, claims, parts };
        time::check(&signature.claims, signature.scope(), now)?;
        signature.check_coverage()?;
        Ok(signature)
    }

    /// The body is always hashed: AWS takes an unsigned payload in none of these services.
    pub fn verify(&self, secret: &str, body: &[u8]) -> Result<(), Error> {
        let mut text = Vec::with_capacity(CANONICAL_BYTES_USUAL);
        canonical::write_head(self.parts, &self.claims, &mut text)?;
        write_hex(digest(&SHA256, body).as_ref(), &mut text);
        let request_hash = digest(&SHA256, &text);

        text.clear();
        for line in [ALGORITHM, &self.claims.timestamp, self.scope()] {
            text.extend_from_slice(line.as_bytes());
            text.push(b'\n');
        }
        write_hex(request_hash.as_ref(), &mut text);
        let is_genuine = read_hex(&self.claims.signature)
            .is_some_and(|tag| keys::is_genuine(&self.claims.credential, self.scope(), secret, &text, &tag));
        if is_genuine { Ok(()) } else { Err(self.mismatch()) }
    }

    /// `DATE/REGION/SERVICE/aws4_request`.
    fn scope(&self) -> &str {
        &self.claims.credential[self.credential.access_key_id.len() + 1..]
    }

    /// Otherwise whoever saw one request could send it again as another operation.
    fn check_coverage(&self) -> Result<(), Error> {
        let mut names = self.claims.header_names();
        // Each name once, or a short request could ask for a long header to be hashed many times.
        if !self.claims.header_names().is_sorted_by(|a, b| a < b) {
            return Err(INCOMPLETE_SIGNATURE.with("SignedHeaders must be in order, and name each header once."));
        }
        if !names.any(|name| name == "host") {
            return Err(INCOMPLETE_SIGNATURE.with("'Host' must be a 'SignedHeader' in the AWS Authorization."));
        }
        let mut required = self.parts.headers.keys().map(|name| name.as_str());
        let is_required = |name: &str| name.starts_with("x-amz-") && !MAY_BE_UNSIGNED.contains(&name);
        match required.find(|&name| is_required(name) && !self.claims.header_names().any(|signed| signed == name)) {
            None => Ok(()),
            Some(name) => {
                Err(INCOMPLETE_SIGNATURE.with(format!("'{name}' must be a 'SignedHeader' in the AWS Authorization.")))
            }
        }
    }

    fn mismatch(&self) -> Error {
        let claimed_hash = self.parts.headers.get(CONTENT_HASH).and_then(|value| value.to_str().ok());
        let advice = if claimed_hash.is_some_and(|hash| hash.contains("PAYLOAD")) {
            "This service takes no unsigned or streamed payload: sign the hash of the body."
        } else {
            "Check your AWS Secret Access Key and signing method, and that no proxy changes the Host header."
        };
        INVALID_SIGNATURE
            .with(format!("The request signature we calculated does not match the signature you provided. {advice}"))
    }
}

/// Keeps a signature that was made for one service from being used on another.
pub fn check_signing_name(given: &str, expected: &str) -> Result<(), Error> {
    if given == expected {
        return Ok(());
    }
    Err(INVALID_SIGNATURE.with(format!("Credential should be scoped to correct service: '{expected}'.")))
}

fn write_hex(bytes: &[u8], text: &mut Vec<u8>) {
    let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
    text.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
}

fn read_hex(text: &str) -> Option<[u8; 32]> {
    let digits: &[u8; 64] = text.as_bytes().try_into().ok()?;
    let mut bytes = [0; 32];
    for (byte, &[high, low]) in bytes.iter_mut().zip(digits.as_chunks().0) {
        *byte = (char::from(high).to_digit(16)? << 4 | char::from(low).to_digit(16)?) as u8;
    }
    Some(bytes)
}

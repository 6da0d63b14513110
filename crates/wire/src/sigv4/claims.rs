//! Finds the parts of a signature, in the headers or in the query string.

use std::borrow::Cow;

use http::header::AUTHORIZATION;
use http::request::Parts;

use super::time;
use crate::Error;
use crate::codec::form;
use crate::credential::{self, ALGORITHM};
use crate::error::common::{INCOMPLETE_SIGNATURE, MISSING_AUTHENTICATION_TOKEN};

pub const DATE: &str = "x-amz-date";
pub const SECURITY_TOKEN: &str = "x-amz-security-token";
pub const SIGNATURE_PARAMETER: &str = "X-Amz-Signature";

pub struct Claims<'a> {
    /// `KEY/DATE/REGION/SERVICE/aws4_request`.
    pub credential: Cow<'a, str>,
    pub signed_headers: Cow<'a, str>,
    pub signature: Cow<'a, str>,
    pub timestamp: Cow<'a, str>,
    pub expires: Option<Cow<'a, str>>,
    pub is_presigned: bool,
}

impl<'a> Claims<'a> {
    pub fn of(parts: &'a Parts) -> Result<Self, Error> {
        if parts.headers.contains_key(AUTHORIZATION) { Self::in_headers(parts) } else { Self::in_query(parts) }
    }

    pub fn header_names(&self) -> impl Iterator<Item = &str> {
        self.signed_headers.split(';')
    }

    fn in_headers(parts: &'a Parts) -> Result<Self, Error> {
        let header = |name| parts.headers.get(name).and_then(|value| value.to_str().ok());
        let fields = header(AUTHORIZATION.as_str()).and_then(credential::fields).ok_or_else(unsupported_algorithm)?;
        let mut found = [("Credential", None), ("SignedHeaders", None), ("Signature", None)];
        for (given, value) in fields.filter_map(|field| field.split_once('=')) {
            if let Some((_, slot)) = found.iter_mut().find(|(name, _)| *name == given) {
                slot.get_or_insert(value);
            }
        }
        let [credential, signed_headers, signature] = found.map(|(name, value)| {
            value.ok_or_else(|| INCOMPLETE_SIGNATURE.with(format!("Authorization header requires '{name}' parameter.")))
        });
        let timestamp = header(DATE).map(Cow::Borrowed).or_else(|| header("date").map(time::from_date_header));
        Ok(Self {
            credential: credential?.into(),
            signed_headers: signed_headers?.into(),
            signature: signature?.into(),
            timestamp: timestamp.ok_or_else(|| {
                INCOMPLETE_SIGNATURE
                    .with("Authorization header requires existence of either a 'X-Amz-Date' or a 'Date' header.")
            })?,
            expires: None,
            is_presigned: false,
        })
    }

    fn in_query(parts: &'a Parts) -> Result<Self, Error> {
        let pairs: Vec<_> = form::pairs(parts.uri.query().unwrap_or_default().as_bytes()).collect::<Result<_, _>>()?;
        let optional = |name: &str| pairs.iter().find(|(given, _)| given == name).map(|(_, value)| value.clone());
        let required = |name: &str| {
            optional(name)
                .ok_or_else(|| INCOMPLETE_SIGNATURE.with(format!("AWS query-string parameters must include '{name}'.")))
        };
        match optional("X-Amz-Algorithm").as_deref() {
            None => return Err(MISSING_AUTHENTICATION_TOKEN.with("Request is missing Authentication Token")),
            Some(ALGORITHM) => {}
            Some(_) => return Err(unsupported_algorithm()),
        }
        Ok(Self {
            credential: required("X-Amz-Credential")?,
            signed_headers: required("X-Amz-SignedHeaders")?,
            signature: required(SIGNATURE_PARAMETER)?,
            timestamp: required("X-Amz-Date")?,
            expires: optional("X-Amz-Expires"),
            is_presigned: true,
        })
    }
}

/// The token of temporary credentials, from the headers or else from a presigned URL.
pub fn session_token(parts: &Parts) -> Option<Cow<'_, str>> {
    if let Some(token) = parts.headers.get(SECURITY_TOKEN) {
        return Some(String::from_utf8_lossy(token.as_bytes()));
    }
    let mut pairs = form::pairs(parts.uri.query()?.as_bytes()).map_while(Result::ok);
    pairs.find(|(name, _)| name == "X-Amz-Security-Token").map(|(_, token)| token)
}

fn unsupported_algorithm() -> Error {
    INCOMPLETE_SIGNATURE.with(format!("Unsupported AWS 'algorithm': only {ALGORITHM} is accepted."))
}

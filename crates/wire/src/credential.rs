//! Who a request says that it is from. Nothing here verifies a signature.

use std::borrow::Cow;

use http::header::AUTHORIZATION;
use http::request::Parts;

use crate::codec::form;

/// The access key and scope that a SigV4 signature names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Credential<'a> {
    pub access_key_id: Cow<'a, str>,
    pub region: Cow<'a, str>,
    pub signing_name: Cow<'a, str>,
}

impl<'a> Credential<'a> {
    /// Reads the `Authorization` header, or else a presigned URL. A malformed credential counts as none.
    pub fn of(parts: &'a Parts) -> Option<Self> {
        if let Some(header) = parts.headers.get(AUTHORIZATION) {
            let scope = fields(header.to_str().ok()?)?.find_map(|field| field.strip_prefix("Credential="))?;
            return Self::parse(scope, Cow::Borrowed);
        }
        let mut parameters = form::pairs(parts.uri.query()?.as_bytes()).map_while(Result::ok);
        let (_, scope) = parameters.find(|(name, _)| name == "X-Amz-Credential")?;
        Self::parse(&scope, |field| field.to_owned().into())
    }

    /// Parses `KEY/DATE/REGION/SERVICE/aws4_request`.
    pub(crate) fn parse<'s>(scope: &'s str, keep: impl Fn(&'s str) -> Cow<'a, str>) -> Option<Self> {
        let mut fields = scope.strip_suffix("/aws4_request")?.rsplitn(4, '/');
        let (signing_name, region, _date, key) = (fields.next()?, fields.next()?, fields.next()?, fields.next()?);
        // The region goes into ARNs and stored keys, so it must be a host label, as SDKs require too.
        let is_label = region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        (is_label && (1..=MAX_LABEL_BYTES).contains(&region.len())).then(|| Self {
            access_key_id: keep(key),
            region: keep(region),
            signing_name: keep(signing_name),
        })
    }
}

pub(crate) const ALGORITHM: &str = "AWS4-HMAC-SHA256";

/// The `NAME=VALUE` fields of an `Authorization` header, if it is SigV4's.
pub(crate) fn fields(header: &str) -> Option<impl Iterator<Item = &str>> {
    Some(header.strip_prefix(ALGORITHM)?.strip_prefix(' ')?.split(',').flat_map(str::split_ascii_whitespace))
}

/// DNS's limit.
const MAX_LABEL_BYTES: usize = 63;

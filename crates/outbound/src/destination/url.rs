//! Builds a call's URL. A value can never change the host, or add or remove a segment or a query parameter.

use std::fmt;

use http::Uri;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, percent_decode_str, utf8_percent_encode};

use super::invalid;
use crate::client::parse_url;
use crate::failure::Failure;

/// Everything but RFC 3986's unreserved characters.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(crate) fn encode(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, ENCODED)
}

/// A URL whose path and query may hold `*`.
pub(super) struct Endpoint {
    origin: String,
    path: String,
    query: String,
}

/// Webhook URLs often carry their secret in the path or query.
impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.origin)
    }
}

impl Endpoint {
    pub(super) fn parse(text: &str) -> Result<Self, Failure> {
        let url = parse_url(text).map_err(|error| invalid(error.to_string()))?;
        let authority = url.authority().map_or("", |authority| authority.as_str());
        if authority.contains('*') {
            return Err(invalid("the endpoint's host cannot hold a *"));
        }
        Ok(Self {
            origin: format!("{}://{authority}", url.scheme_str().unwrap_or_default()),
            path: url.path().to_owned(),
            query: url.query().unwrap_or_default().to_owned(),
        })
    }

    /// Fills each `*` in order, then adds the layers of query parameters. A later layer replaces an earlier one's key.
    pub(super) fn fill(&self, values: &[String], layers: [Vec<(&str, &str)>; 2]) -> Result<Uri, Failure> {
        // One in the query may be meant literally, as in `?fields=*`, and stays if the values run out.
        let (needed, given) = (self.path.matches('*').count(), values.len());
        if !(needed..=needed + self.query.matches('*').count()).contains(&given) {
            return Err(invalid(format!(
                "the endpoint's path has {needed} * but there are {given} PathParameterValues"
            )));
        }
        let mut values = values.iter();
        let mut url = self.origin.clone();
        for segment in self.path.split('/').skip(1) {
            let filled = fill_wildcards(segment, &mut values);
            // Encoding does not help here: servers decode dots before they resolve them.
            if segment.contains('*') && matches!(&*percent_decode_str(&filled).decode_utf8_lossy(), "" | "." | "..") {
                return Err(invalid(r#"a path parameter cannot be empty, "." or "..""#));
            }
            url.extend(["/", &filled]);
        }
        let query = merge_query(&fill_wildcards(&self.query, &mut values), layers);
        if !query.is_empty() {
            url.extend(["?", &query]);
        }
        url.parse().map_err(|error| invalid(format!("the parameters do not make a valid URL: {error}")))
    }
}

fn fill_wildcards<'a>(template: &str, values: &mut impl Iterator<Item = &'a String>) -> String {
    let mut literals = template.split('*');
    let mut filled = literals.next().unwrap_or_default().to_owned();
    for literal in literals {
        match values.next() {
            Some(value) => filled.extend(encode(value)),
            None => filled.push('*'),
        }
        filled.push_str(literal);
    }
    filled
}

fn merge_query(own: &str, layers: [Vec<(&str, &str)>; 2]) -> String {
    let mut pairs: Vec<String> = own.split('&').filter(|pair| !pair.is_empty()).map(String::from).collect();
    for layer in layers {
        let replaced = |key: &str| layer.iter().any(|(winner, _)| *winner == key);
        pairs.retain(|pair| !form_urlencoded::parse(pair.as_bytes()).any(|(key, _)| replaced(&key)));
        pairs.extend(layer.iter().map(|(key, value)| format!("{}={}", encode(key), encode(value))));
    }
    pairs.join("&")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(endpoint: &str, values: &[&str]) -> Result<String, Failure> {
        let values: Vec<_> = values.iter().map(|&value| value.to_owned()).collect();
        Ok(Endpoint::parse(endpoint)?.fill(&values, Default::default())?.to_string())
    }

    #[test]
    fn values_stay_text() {
        assert_eq!(
            fill("http://a.test/*/v*?q=*", &["../b?c#d", "* é%2F", "1&admin=1"]).unwrap(),
            "http://a.test/..%2Fb%3Fc%23d/v%2A%20%C3%A9%252F?q=1%26admin%3D1"
        );
        assert_eq!(fill("http://a.test?fields=*", &[]).unwrap(), "http://a.test/?fields=*");
    }

    #[test]
    fn values_that_would_name_another_resource_are_refused() {
        for (path, values) in [("*", &[".."][..]), ("*", &["."]), ("*", &[""]), ("%2e*", &["."]), ("**", &[".", "."])] {
            assert!(fill(&format!("http://a.test/b/{path}"), values).is_err(), "{path} {values:?}");
        }
        assert!(fill("http://*.test/", &["a"]).is_err());
        assert!(fill("http://a.test/*/*", &["a"]).is_err());
        assert!(fill("http://a.test/*", &["a", "b"]).is_err());
        assert!(fill("http://a.test/*", &[&"a".repeat(70_000)]).is_err());
    }
}

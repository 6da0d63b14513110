//! Keeps web pages away from a server without keys.
//!
//! A page can make its visitor's browser call loopback, and by pointing its own name at loopback (DNS rebinding) it
//! can read the answers and set `Authorization` too. So only headers that a page cannot choose are believed.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use http::header::{AUTHORIZATION, HOST, ORIGIN, USER_AGENT};
use http::request::Parts;
use serde::Deserialize;
use wire::Error;
use wire::error::common::ACCESS_DENIED;

/// A host name, or `*.NAME` for every name under it.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct HostPattern(String);

impl HostPattern {
    /// A domain, which may have a port, and every name under it.
    pub fn domain(authority: &str) -> [Self; 2] {
        let name = host_name(authority);
        [Self(name.into()), Self(format!("*.{name}"))]
    }
}

impl FromStr for HostPattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        let is_name = text.strip_prefix("*.").unwrap_or(text).split('.').all(is_label);
        is_name.then(|| Self(text.into())).ok_or("expected NAME or *.NAME, without a scheme or a port")
    }
}

impl TryFrom<String> for HostPattern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

pub fn check(parts: &Parts, allowed: &[HostPattern], is_api: bool) -> Result<(), Error> {
    // Every browser names the host.
    let Some(host) = parts.headers.get(HOST) else { return Ok(()) };
    let host = String::from_utf8_lossy(host.as_bytes());
    let name = host_name(&host);
    if !is_trusted(name, allowed) {
        return Err(ACCESS_DENIED.with(format!(
            "A server without keys does not answer to the name {name}, which a web page could have pointed at it. If \
             the name is yours, start the server with --allow-host {name}, add it to allowed_hosts in the config \
             file, or set keys."
        )));
    }
    if may_be_foreign_page(parts, &host, is_api) {
        return Err(ACCESS_DENIED.with(
            "A server without keys takes no browser request from another origin. Use an SDK, the AWS CLI or curl, or \
             set keys.",
        ));
    }
    Ok(())
}

fn host_name(authority: &str) -> &str {
    let without_port = authority.rsplit_once(':').filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()));
    without_port.map_or(authority, |(name, _)| name).trim_end_matches('.')
}

/// An address cannot be rebound, and browsers resolve localhost by themselves.
fn is_trusted(name: &str, allowed: &[HostPattern]) -> bool {
    let matches = |pattern: &str| match pattern.strip_prefix('*') {
        Some(suffix) => {
            name.get(name.len().saturating_sub(suffix.len())..).is_some_and(|end| end.eq_ignore_ascii_case(suffix))
        }
        None => name.eq_ignore_ascii_case(pattern),
    };
    let bracketed = name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    name.parse::<Ipv4Addr>().is_ok()
        || bracketed.is_some_and(|address| address.parse::<Ipv6Addr>().is_ok())
        || ["localhost", "*.localhost"].into_iter().chain(allowed.iter().map(|pattern| &*pattern.0)).any(matches)
}

fn may_be_foreign_page(parts: &Parts, host: &str, is_api: bool) -> bool {
    let header = |name| parts.headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let is_own = |origin: &str| origin.split_once("://").is_some_and(|(_, given)| given.eq_ignore_ascii_case(host));
    match (header(ORIGIN.as_str()), header("sec-fetch-site")) {
        (Some(origin), _) if !is_own(origin) => true,
        (_, Some("same-origin")) | (Some(_), None) => false,
        // An address that the user opened, or wherever that redirected to. An AWS call can act through a GET.
        (_, Some("none")) => is_api,
        (_, Some(_)) => true,
        // An image or a link sends neither header to a plain address that is not loopback's, such as 0.0.0.0. It
        // cannot carry a signature's header, or hide the browser.
        (None, None) => {
            is_api
                && !header(AUTHORIZATION.as_str()).is_some_and(|value| value.starts_with("AWS"))
                && header(USER_AGENT.as_str()).is_some_and(|agent| agent.starts_with("Mozilla/"))
        }
    }
}

#[test]
fn only_addresses_localhost_and_allowed_names_are_trusted() {
    let allowed = ["queues".parse().unwrap(), "*.dev.example".parse().unwrap()];
    let trusts = |host| is_trusted(host_name(host), &allowed);
    for host in
        ["127.0.0.1:1", "192.0.2.1", "[::1]", "[::1]:1", "LocalHost.:1", "a.b.localhost", "Queues:1", "a.dev.example"]
    {
        assert!(trusts(host), "{host}");
    }
    for host in
        ["", "127.0.0.1.example", "localhost.example:1", "notlocalhost", "a.queues", "dev.example", "adev.example", "é"]
    {
        assert!(!trusts(host), "{host}");
    }
    for pattern in ["", "*", "*.", "a:1", "http://a", "a.*.b"] {
        assert!(pattern.parse::<HostPattern>().is_err(), "{pattern}");
    }
}

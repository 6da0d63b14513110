//! REST-JSON: members spread over the path, the query string, the headers and the body.

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderName, HeaderValue, StatusCode};
use serde_json::{Map, Value};

use super::{form, json, scalar};
use crate::data::{Data, View, members};
use crate::error::common::INTERNAL_FAILURE;
use crate::shape::{Kind, Location, Shape};
use crate::{Error, Response, Route};

/// Older SDKs end the path of a collection with a slash.
fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.strip_suffix('/').unwrap_or(path).split('/')
}

pub fn matches(route: &Route, parts: &Parts) -> bool {
    let mut actual = segments(parts.uri.path());
    route.method == parts.method
        && segments(route.path).all(|expected| {
            actual.next().is_some_and(
                |segment| if expected.starts_with('{') { !segment.is_empty() } else { segment == expected },
            )
        })
        && actual.next().is_none()
}

/// Gathers a request's members, apart from a payload, into one JSON object.
pub fn gather(shape: &Shape, route: &Route, parts: &Parts, body: &[u8]) -> Result<Map<String, Value>, Error> {
    let has_payload = shape.has_member(|at| at == Location::Payload);
    let mut request = if body.is_empty() || has_payload { Map::new() } else { json::parse_object(body)? };
    let query: Vec<_> = form::pairs(parts.uri.query().unwrap_or_default().as_bytes()).collect::<Result<_, _>>()?;
    for member in shape.members() {
        let not_utf8 = || form::not_utf8(member.wire_name);
        let value = match member.location {
            Location::Body | Location::Payload | Location::StatusCode => continue,
            Location::Uri => {
                let label = format!("{{{}}}", member.wire_name);
                let mut path = segments(route.path).zip(segments(parts.uri.path()));
                let (_, encoded) = path.find(|(expected, _)| *expected == label).unwrap_or_default();
                Some(scalar(member.shape, &form::decode_label(encoded.as_bytes()).ok_or_else(not_utf8)?))
            }
            Location::Header => {
                let header = parts.headers.get(member.wire_name).map(|value| str::from_utf8(value.as_bytes()));
                header.transpose().map_err(|_| not_utf8())?.map(|text| scalar(member.shape, text))
            }
            Location::Querystring => {
                let mut texts =
                    query.iter().filter(|(name, _)| name == member.wire_name).map(|(_, text)| text).peekable();
                match member.shape.kind {
                    Kind::List { item, .. } if texts.peek().is_some() => {
                        Some(texts.map(|text| scalar(item, text)).collect())
                    }
                    _ => texts.next().map(|text| scalar(member.shape, text)),
                }
            }
        };
        // The body never stands in for a member that belongs elsewhere.
        match value {
            Some(value) => request.insert(member.name.into(), value),
            None => request.remove(member.name),
        };
    }
    Ok(request)
}

/// Spreads an output that is not a JSON body over the response's status, headers and body.
pub fn scatter(shape: &Shape, output: &dyn Data, response: &mut Response) -> Result<(), Error> {
    for (member, value) in members(shape, output) {
        let invalid = || INTERNAL_FAILURE.with(format!("The response has an invalid {}.", member.name));
        match (member.location, value.view()) {
            (_, View::Absent) => {}
            (Location::Payload, View::Blob(bytes)) => *response.body_mut() = Bytes::clone(bytes),
            (Location::StatusCode, view) => {
                *response.status_mut() = view.to_string().parse::<StatusCode>().map_err(|_| invalid())?
            }
            (_, view) => {
                let name = HeaderName::try_from(member.wire_name).map_err(|_| invalid())?;
                response.headers_mut().insert(name, HeaderValue::try_from(view.to_string()).map_err(|_| invalid())?);
            }
        }
    }
    Ok(())
}

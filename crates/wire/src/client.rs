//! The caller's side of the protocols, for input that people write: it is fitted to the operation's model, sent as the
//! service expects it, and answered with plain JSON.

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, StatusCode};
use serde_json::{Map, Value};

use crate::shape::{Kind, Location, Shape};
use crate::{Error, Operation, Service, percent_encode, validate};

/// Our own header. With it, a queue, an archive or a schedule group is deleted only if nothing would go with it.
pub const IF_EMPTY: &str = "x-queuebridge-if-empty";

#[derive(Clone)]
pub struct Request {
    pub service: Service,
    pub operation: &'static str,
    /// An object, under the model's member names.
    pub input: Value,
    /// See [`IF_EMPTY`].
    pub is_only_if_empty: bool,
    shape: &'static Shape,
}

/// A value that the model has no place for. The reason never quotes it.
#[derive(Debug, PartialEq, Eq)]
pub struct Misfit {
    /// Member names, and positions counted from 0.
    pub path: Vec<String>,
    pub reason: String,
}

/// An error that a service answered with.
#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub code: String,
    pub message: String,
}

impl Request {
    /// Takes those members of `input` that the operation has.
    pub fn new<T: Operation>(mut input: Value) -> Self {
        let shape = T::shape();
        if let Some(members) = input.as_object_mut() {
            members.retain(|name, value| !value.is_null() && shape.members().iter().any(|member| member.name == name));
        }
        Self { service: T::SERVICE, operation: T::NAME, input, is_only_if_empty: false, shape }
    }

    /// Gives each value the model's type: `"5"` becomes a number, `5` text, and a policy or pattern compact JSON.
    pub fn fitted<T: Operation>(mut input: Value) -> Result<Self, Misfit> {
        fit(T::shape(), "", &mut input).map(|()| Self::new::<T>(input))
    }

    /// The model's constraints, as the server checks them.
    pub fn validate(&self) -> Result<(), Error> {
        validate::check(self.service, self.shape, &self.input)
    }

    /// The unsigned request to the server at `endpoint`.
    pub fn encode(&self, endpoint: &str) -> Result<http::Request<Bytes>, http::Error> {
        let mut request = self.encode_input(endpoint)?;
        if self.is_only_if_empty {
            request.headers_mut().insert(IF_EMPTY, HeaderValue::from_static("true"));
        }
        Ok(request)
    }

    fn encode_input(&self, endpoint: &str) -> Result<http::Request<Bytes>, http::Error> {
        let Self { operation, input, .. } = self;
        let post = http::Request::post(format!("{endpoint}/"));
        let json = |post: http::request::Builder, prefix: &str, media_type: &str| {
            let post = post.header("x-amz-target", format!("{prefix}.{operation}"));
            post.header(CONTENT_TYPE, media_type).body(input.to_string().into())
        };
        let form = |post: http::request::Builder, version: &str| {
            let mut pairs = vec![format!("Action={operation}&Version={version}")];
            flatten("", input, &mut pairs);
            let post = post.header(CONTENT_TYPE, "application/x-www-form-urlencoded");
            post.header(ACCEPT, "application/json").body(pairs.join("&").into())
        };
        match self.service {
            Service::Sqs => json(post, "AmazonSQS", "application/x-amz-json-1.0"),
            Service::Events => json(post, "AWSEvents", "application/x-amz-json-1.1"),
            Service::Cloudwatch => json(post, "GraniteServiceVersion20100801", "application/x-amz-json-1.0"),
            Service::Iam => form(post, "2010-05-08"),
            Service::Sts => form(post, "2011-06-15"),
            Service::Lambda | Service::Pipes | Service::Scheduler => self.encode_rest(endpoint),
        }
    }

    fn encode_rest(&self, endpoint: &str) -> Result<http::Request<Bytes>, http::Error> {
        let route = self.service.route(self.operation).expect("each operation has a route");
        let (mut path, mut query, mut body) = (route.path.to_owned(), Vec::new(), Map::new());
        for (member, value) in self.shape.members().iter().filter_map(|one| Some((one, self.input.get(one.name)?))) {
            match member.location {
                Location::Uri => path = path.replace(&format!("{{{}}}", member.wire_name), &escaped(value)),
                Location::Querystring => {
                    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                    query.extend(values.iter().map(|value| format!("{}={}", member.wire_name, escaped(value))));
                }
                _ => _ = body.insert(member.name.into(), value.clone()),
            }
        }
        let url = format!("{endpoint}{path}{}{}", if query.is_empty() { "" } else { "?" }, query.join("&"));
        let body = if body.is_empty() { Bytes::new() } else { Value::Object(body).to_string().into() };
        http::Request::builder().method(route.method).uri(url).header(CONTENT_TYPE, "application/json").body(body)
    }

    /// Reads the answer to [`encode`](Self::encode).
    pub fn decode(&self, status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Result<Value, Refusal> {
        let mut answer: Value = serde_json::from_slice(body).unwrap_or_default();
        if status.is_success() {
            let wrapped = answer.pointer_mut(&format!("/{0}Response/{0}Result", self.operation)).map(Value::take);
            return Ok(wrapped.unwrap_or(answer));
        }
        let first = |pointers: &[&str]| pointers.iter().find_map(|pointer| answer.pointer(pointer)?.as_str());
        let code = headers.get("x-amzn-errortype").and_then(|code| code.to_str().ok());
        let code = code.or_else(|| first(&["/__type", "/Error/Code"])).and_then(|code| code.rsplit('#').next());
        let message = first(&["/message", "/Message", "/Error/Message"]);
        Err(Refusal {
            status,
            code: code.unwrap_or_default().into(),
            message: message.map_or_else(|| format!("{} was answered with {status}", self.operation), String::from),
        })
    }
}

fn escaped(value: &Value) -> String {
    percent_encode(&value.as_str().map_or_else(|| value.to_string(), String::from)).to_string()
}

/// IAM's and STS's form of a value.
fn flatten(name: &str, value: &Value, pairs: &mut Vec<String>) {
    match value {
        Value::Object(members) => {
            let dot = if name.is_empty() { "" } else { "." };
            members.iter().for_each(|(member, value)| flatten(&format!("{name}{dot}{member}"), value, pairs));
        }
        Value::Array(items) => {
            (1..).zip(items).for_each(|(position, item)| flatten(&format!("{name}.member.{position}"), item, pairs));
        }
        scalar => pairs.push(format!("{name}={}", escaped(scalar))),
    }
}

/// A truth value, in any of the spellings of YAML 1.1.
pub fn flag(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| match &*value.as_str()?.to_ascii_lowercase() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    })
}

/// A whole number, also in quotes or as `5.0`.
pub fn whole(value: &Value) -> Option<i64> {
    let text = value.as_str().map_or_else(|| value.to_string(), String::from);
    let (units, fraction) = text.split_once('.').unwrap_or((&text, ""));
    units.parse().ok().filter(|_| fraction.bytes().all(|digit| digit == b'0'))
}

fn misfit(reason: impl Into<String>) -> Misfit {
    Misfit { path: Vec::new(), reason: reason.into() }
}

fn within(step: impl ToString, outcome: Result<(), Misfit>) -> Result<(), Misfit> {
    outcome.map_err(|Misfit { path, reason }| Misfit { path: [vec![step.to_string()], path].concat(), reason })
}

fn fit(shape: &Shape, name: &str, value: &mut Value) -> Result<(), Misfit> {
    match (&shape.kind, value) {
        (Kind::Structure { members, .. }, Value::Object(given)) => {
            given.retain(|_, value| !value.is_null());
            for (name, value) in given.iter_mut() {
                let unknown = || {
                    let names: Vec<_> = members.iter().map(|member| member.name).collect();
                    misfit(format!("is not a known property; those here are {}", names.join(", ")))
                };
                let member = members.iter().find(|member| member.name == name).ok_or_else(unknown);
                within(name, member.and_then(|member| fit(member.shape, name, value)))?;
            }
            let missing = members.iter().find(|member| member.required && !given.contains_key(member.name));
            missing.map_or(Ok(()), |member| within(member.name, Err(misfit("is required"))))
        }
        (Kind::Map { value: entry, .. }, Value::Object(given)) => given.iter_mut().try_for_each(|(key, value)| {
            // A queue's attributes are named by AWS. The keys of other maps are the user's, and say nothing.
            within(key, fit(entry.shape, if name == "Attributes" { key } else { "" }, value))
        }),
        (Kind::List { item, .. }, Value::Array(items)) => {
            items.iter_mut().enumerate().try_for_each(|(index, value)| within(index, fit(item, "", value)))
        }
        (Kind::Structure { .. } | Kind::Map { .. }, _) => Err(misfit("must be a mapping")),
        (Kind::List { .. }, _) => Err(misfit("must be a list")),
        (kind, value) => scalar(kind, name, value.take()).map(|fitted| *value = fitted),
    }
}

fn scalar(kind: &Kind, name: &str, value: Value) -> Result<Value, Misfit> {
    let is_document = ["Pattern", "Policy", "Document"].iter().any(|ending| name.ends_with(ending));
    let text = match value {
        Value::String(text) if is_document => serde_json::from_str::<Value>(&text).map_or(text, |all| all.to_string()),
        Value::String(text) => text,
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        Value::Object(_) | Value::Array(_) if is_document || matches!(name, "Input" | "InputTemplate") => {
            value.to_string()
        }
        _ => return Err(misfit("must be a single value")),
    };
    let (fitted, expected) = match kind {
        Kind::Boolean => (flag(&text.into()).map(Value::from), "true or false"),
        Kind::Integer => {
            (whole(&text.into()).filter(|number| i32::try_from(*number).is_ok()).map(Value::from), "a whole number")
        }
        Kind::Long => (whole(&text.into()).map(Value::from), "a whole number"),
        Kind::Double => (text.parse().ok().map(Value::Number), "a number"),
        Kind::Timestamp => (seconds(&text).map(Value::from), "a time such as 2030-01-31T09:00:00Z"),
        _ => return Ok(text.into()),
    };
    fitted.ok_or_else(|| misfit(format!("must be {expected}")))
}

/// A time without an offset is in UTC.
fn seconds(text: &str) -> Option<i64> {
    let in_utc = || jiff::tz::Offset::UTC.to_timestamp(text.parse().ok()?).ok();
    text.parse::<jiff::Timestamp>().ok().or_else(in_utc).map(jiff::Timestamp::as_second)
}

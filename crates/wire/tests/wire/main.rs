//! The crate as a server uses it, against literal requests and responses.

mod json;
mod policy;
mod query;
mod recognize;
mod rest;
mod sigv4;
mod validation;

use bytes::Bytes;
use http::request::Parts;
use queuebridge_wire::{Call, Response};

struct Request {
    parts: Parts,
    body: Bytes,
}

impl Request {
    /// `line` is a method and a URI.
    fn new(line: &str, headers: &[(&str, &str)], body: &str) -> Self {
        let (method, uri) = line.split_once(' ').unwrap();
        let builder = http::Request::builder().method(method).uri(uri);
        let builder = headers.iter().fold(builder, |builder, (name, value)| builder.header(*name, *value));
        Self { parts: builder.body(()).unwrap().into_parts().0, body: body.to_owned().into() }
    }

    fn json(target: &str, body: &str) -> Self {
        Self::new("POST /", &[("x-amz-target", target)], body)
    }

    fn form(body: &str) -> Self {
        Self::new("POST /", &[], body)
    }

    fn call(&self) -> Call<'_> {
        queuebridge_wire::recognize(&self.parts, self.body.clone()).unwrap()
    }

    fn refusal(&self) -> Response {
        *queuebridge_wire::recognize(&self.parts, self.body.clone()).err().unwrap()
    }
}

/// The body, with `ID` in place of the request id.
fn text(response: &Response) -> String {
    str::from_utf8(response.body()).unwrap().replace(response.headers()["x-amzn-requestid"].to_str().unwrap(), "ID")
}

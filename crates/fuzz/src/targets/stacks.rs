//! CloudFormation and SAM templates, in YAML and JSON, from their text to the calls that would create them.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use http::StatusCode;
use serde_json::Value;
use stack::{Changes, Code, Deployment, Host, Options, Site, State, Template};
use wire::client::{Refusal, Request};

use super::{lines, texts};
use crate::Input;

pub fn samples() -> Vec<Input> {
    let yaml = [include_str!("../../samples/stack.yaml"), include_str!("../../../../examples/template/template.yaml")];
    lines(include_str!("../../samples/stack.tsv")).into_iter().chain(yaml.map(|text| vec![text.into()])).collect()
}

/// A server on which nothing exists, and every change succeeds.
struct Blank;

impl Host for Blank {
    async fn call(&self, request: &Request) -> Result<Result<Value, Refusal>, String> {
        _ = request.encode("http://localhost");
        let is_reading = matches!(&request.operation[..3], "Des" | "Get" | "Lis");
        let missing = Refusal { status: StatusCode::NOT_FOUND, code: "NoSuchEntity".into(), message: String::new() };
        Ok(if is_reading { Err(missing) } else { Ok(Value::Null) })
    }

    fn package(&self, _: &Code) -> Result<String, String> {
        Ok("UEsFBg==".into())
    }

    async fn save(&self, _: Changes) -> Result<(), String> {
        Ok(())
    }
}

/// What the plan accepts can be applied: a mistake is found before anything is changed.
pub fn stack(input: &[Vec<u8>]) -> bool {
    let [text] = texts(input);
    let Ok(template) = Template::parse("template", &text) else { return false };
    let site = Site {
        stack: "shop".into(),
        account: "000000000000".into(),
        region: "us-east-1".into(),
        queue_url_prefix: "http://localhost/000000000000/".into(),
        allows_uploads: true,
        ..Site::default()
    };
    let (state, options) = (&State { site, ..State::default() }, &Options::default());
    let deployment = Deployment { host: &Blank, template: &template, state, options };
    let deploy = async {
        let Ok(plan) = deployment.plan().await else { return false };
        assert_eq!(deployment.apply(&plan).await.1, Ok(()));
        true
    };
    pin!(deploy).poll(&mut Context::from_waker(Waker::noop())) == Poll::Ready(true)
}

//! Templates against a server that has nothing. What needs a real one is tested through the binary.

mod language;
mod limits;
mod mistakes;

use std::cell::RefCell;
use std::task::{Context, Poll, Waker};

use queuebridge_stack::{Changes, Code, Deployment, Host, Options, Plan, Site, State, Template};
use serde_json::Value;
use wire::client::{Refusal, Request};

/// Finds nothing, and accepts every change.
#[derive(Default)]
struct Empty {
    changes: RefCell<Vec<Request>>,
}

impl Host for Empty {
    async fn call(&self, request: &Request) -> Result<Result<Value, Refusal>, String> {
        if ["Describe", "Get", "List"].iter().any(|verb| request.operation.starts_with(verb)) {
            let status = 404.try_into().unwrap();
            return Ok(Err(Refusal { status, code: "ResourceNotFoundException".into(), message: String::new() }));
        }
        self.changes.borrow_mut().push(request.clone());
        Ok(Ok(Value::Null))
    }

    async fn save(&self, _: Changes) -> Result<(), String> {
        Ok(())
    }

    fn package(&self, _: &Code) -> Result<String, String> {
        Ok("UEs=".into())
    }
}

fn finished<T>(work: impl Future<Output = T>) -> T {
    match std::pin::pin!(work).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => outcome,
        Poll::Pending => unreachable!("the host never waits"),
    }
}

/// The plan, and the changes that applying it makes.
fn apply(text: &str, parameters: &[(&str, &str)]) -> Result<(Plan, Vec<Request>), String> {
    let [stack, account, region] = ["app", "111111111111", "eu-west-1"].map(String::from);
    let queue_url_prefix = "http://localhost/111111111111/".into();
    let site = Site { stack, account, region, queue_url_prefix, allows_uploads: true, ..Site::default() };
    let state = State { site, ..State::default() };
    let parameters = parameters.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let (host, template, options) =
        (Empty::default(), Template::parse("t.yaml", text)?, Options { parameters, ..Options::default() });
    let deployment = Deployment { host: &host, template: &template, state: &state, options: &options };
    let plan = finished(deployment.plan())?;
    assert!(host.changes.borrow().is_empty(), "planning only reads");
    finished(deployment.apply(&plan)).1?;
    Ok((plan, host.changes.take()))
}

fn error(text: &str) -> String {
    apply(text, &[]).err().expect("the template is refused")
}

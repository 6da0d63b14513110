//! A service that records its requests and answers from a closure.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use queuebridge_outbound::client::{AddressPolicy, Client};
use queuebridge_outbound::remote::{ConfigError, Remote, Remotes};
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub type Answer = Response<Full<Bytes>>;

#[derive(Clone)]
pub struct Seen {
    /// From `X-Amz-Target`, without the service.
    pub operation: String,
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub json: Value,
}

impl Seen {
    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    pub fn list(&self, member: &str) -> &[Value] {
        self.json[member].as_array().unwrap()
    }
}

pub struct Mock {
    pub url: String,
    /// Calls this mock with fixed keys.
    pub remote: Arc<Remote>,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Mock {
    pub async fn start(script: impl FnMut(&Seen) -> Answer + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (seen, script) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(script)));
        let log = seen.clone();
        let service = service_fn(move |request: Request<Incoming>| {
            let (log, script) = (log.clone(), script.clone());
            async move {
                let (head, body) = request.into_parts();
                let body = body.collect().await.unwrap().to_bytes();
                let target = head.headers.get("x-amz-target").map_or("", |value| value.to_str().unwrap());
                let operation = target.rsplit('.').next().unwrap().to_owned();
                let json = serde_json::from_slice(&body).unwrap_or_default();
                let request = Seen { operation, path: head.uri.to_string(), headers: head.headers, body, json };
                let answer = script.lock()(&request);
                log.lock().push(request);
                Ok::<_, Infallible>(answer)
            }
        });
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()));
            }
        });
        Self { remote: remote_with_keys(&url), url, seen }
    }

    /// Answers GetQueueUrl itself.
    pub async fn queue(mut script: impl FnMut(&Seen) -> Answer + Send + 'static) -> Self {
        Self::start(move |seen| match &*seen.operation {
            "GetQueueUrl" => ok(json!({"QueueUrl": "https://queue.invalid/q"})),
            _ => script(seen),
        })
        .await
    }

    pub fn seen(&self, operation: &str) -> Vec<Seen> {
        self.seen.lock().iter().filter(|seen| seen.operation == operation).cloned().collect()
    }

    /// The length of the list `member` in each request for `operation`.
    pub fn batch_sizes(&self, operation: &str, member: &str) -> Vec<usize> {
        self.seen(operation).iter().map(|seen| seen.list(member).len()).collect()
    }
}

pub fn remotes(configs: Value) -> Result<Remotes, ConfigError> {
    Remotes::new(serde_json::from_value(configs).unwrap(), &Client::new(AddressPolicy::Guarded))
}

/// `config` needs no scope.
pub fn remote(mut config: Value) -> Arc<Remote> {
    config["region"] = "eu-west-1".into();
    remotes(json!([config])).unwrap().serving(&super::arn("sqs", "q")).unwrap().clone()
}

pub fn remote_with_keys(url: &str) -> Arc<Remote> {
    remote(json!({"endpoint": url, "access_key_id": "KEY", "secret_access_key": "secret"}))
}

pub fn answer(status: u16, body: impl ToString) -> Answer {
    Response::builder().status(status).body(body.to_string().into()).unwrap()
}

pub fn ok(body: impl ToString) -> Answer {
    answer(200, body)
}

pub fn refuse(status: u16, code: &str) -> Answer {
    answer(status, json!({"__type": format!("com.amazonaws.service#{code}"), "message": "no"}))
}

pub fn with_header(mut answer: Answer, name: &'static str, value: &str) -> Answer {
    answer.headers_mut().insert(name, value.parse().unwrap());
    answer
}

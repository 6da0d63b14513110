//! A loopback HTTP endpoint that records requests and answers as each test says.

use std::convert::Infallible;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use queuebridge_outbound::client::{AddressPolicy, Client};
use tokio::net::{TcpListener, TcpSocket};

/// A time limit that no passing test reaches.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// A time limit for calls that never end.
pub const IMPATIENCE: Duration = Duration::from_millis(500);

pub struct Endpoint {
    pub url: String,
    requests: Arc<Mutex<Vec<Request<Bytes>>>>,
    connections: Arc<AtomicUsize>,
}

impl Endpoint {
    /// `answer` gets the number of earlier requests.
    pub async fn start(answer: impl Fn(usize) -> Response<Bytes> + Clone + Send + Sync + 'static) -> Self {
        let (listener, url) = listen().await;
        let endpoint = Self { url, requests: Arc::default(), connections: Arc::default() };
        let (requests, connections) = (endpoint.requests.clone(), endpoint.connections.clone());
        let service = service_fn(move |request: Request<Incoming>| {
            let (requests, answer) = (requests.clone(), answer.clone());
            async move {
                let (head, body) = request.into_parts();
                let request = Request::from_parts(head, body.collect().await.unwrap().to_bytes());
                let mut requests = requests.lock();
                requests.push(request);
                Ok::<_, Infallible>(answer(requests.len() - 1).map(Full::new))
            }
        });
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                connections.fetch_add(1, Ordering::Relaxed);
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()));
            }
        });
        endpoint
    }

    pub async fn always(response: Response<Bytes>) -> Self {
        Self::start(move |_| response.clone()).await
    }

    pub fn requests(&self) -> Vec<Request<Bytes>> {
        self.requests.lock().clone()
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::Relaxed)
    }
}

pub fn response(status: u16, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Response<Bytes> {
    let builder = headers.iter().fold(Response::builder(), |builder, (name, value)| builder.header(*name, *value));
    builder.status(status).body(body.into()).unwrap()
}

/// Left alone, the listener takes connections and never answers.
pub async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

/// A port that refuses connections, and that nobody else can take while the socket lives.
pub fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}

pub fn client() -> Client {
    Client::new(AddressPolicy::Guarded)
}

/// Runs the current test in a process of its own, which can be given another environment.
pub fn rerun() -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "--nocapture", std::thread::current().name().unwrap()]);
    command
}

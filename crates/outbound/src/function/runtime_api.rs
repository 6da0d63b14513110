//! The Lambda Runtime API of one process, on a loopback port of its own, as its requests name no function.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, HOST};
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use uuid::Uuid;

use super::{RESULT_BYTES_MAX, Response, error_object};
use crate::client::guard::RuntimeApiPort;
use crate::client::read_body;

/// Open connections of one process (ours). More wait to be accepted.
const CONNECTIONS_MAX: usize = 16;

type Reply = http::Response<Full<Bytes>>;

/// What the process has said.
pub(super) enum Signal {
    /// It waits for an event.
    Ready(oneshot::Sender<Event>),
    /// The outcome of its event, or the error that it met while loading.
    Finished(Response),
}

pub(super) struct Event {
    pub(super) request_id: Uuid,
    pub(super) headers: HeaderMap,
    pub(super) payload: Bytes,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Loading,
    Idle,
    Running(Uuid),
}

/// Serves until dropped.
pub(super) struct RuntimeApi {
    pub(super) address: SocketAddr,
    pub(super) signals: mpsc::Receiver<Signal>,
    // Released before the listener closes, after which the port may be another listener's.
    _reserved: RuntimeApiPort,
    _server: JoinSet<()>,
}

impl RuntimeApi {
    pub(super) async fn bind() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let reserved = RuntimeApiPort::reserve(address.port());
        let (sender, signals) = mpsc::channel(1);
        let mut server = JoinSet::new();
        server.spawn(serve(listener, Arc::new(Session { state: Mutex::new(State::Loading), signals: sender })));
        Ok(Self { address, signals, _reserved: reserved, _server: server })
    }
}

async fn serve(listener: TcpListener, session: Arc<Session>) {
    let mut connections = JoinSet::new();
    loop {
        if connections.len() == CONNECTIONS_MAX {
            connections.join_next().await;
        }
        let stream = match listener.accept().await.and_then(|(stream, _)| stream.set_nodelay(true).map(|()| stream)) {
            Ok(stream) => stream,
            Err(error) => {
                // Closing the port fails this process, and the next event starts another.
                tracing::warn!(%error, "a function's Runtime API cannot accept connections");
                return;
            }
        };
        let session = Arc::clone(&session);
        let service = service_fn(move |request| {
            let session = Arc::clone(&session);
            async move { Ok::<_, Infallible>(session.route(request).await) }
        });
        // Shell and C++ runtimes match header names by their usual spelling.
        connections
            .spawn(http1::Builder::new().title_case_headers(true).serve_connection(TokioIo::new(stream), service));
    }
}

struct Session {
    state: Mutex<State>,
    signals: mpsc::Sender<Signal>,
}

impl Session {
    async fn route(&self, request: Request<Incoming>) -> Reply {
        let (head, body) = request.into_parts();
        // A web page can reach loopback, and could take an event away from the process.
        let foreign_host = head.headers.get(HOST).is_some_and(|host| !is_loopback(host));
        if foreign_host || head.headers.contains_key("sec-fetch-site") {
            return refusal(StatusCode::FORBIDDEN, "Forbidden", "The Runtime API serves only its function");
        }
        let path = head.uri.path().strip_prefix("/2018-06-01/runtime/").unwrap_or_default();
        match (head.method, path.split('/').collect::<Vec<_>>().as_slice()) {
            (Method::GET, ["invocation", "next"]) => self.next().await,
            (Method::POST, ["init", "error"]) => self.finish(State::Loading, body, true).await,
            (Method::POST, ["invocation", id, kind @ ("response" | "error")]) => match id.parse() {
                Ok(id) => self.finish(State::Running(id), body, *kind == "error").await,
                Err(_) => unknown_request(),
            },
            _ => refusal(StatusCode::NOT_FOUND, "NotFound", "The Runtime API has no such route"),
        }
    }

    async fn next(&self) -> Reply {
        match &mut *self.state.lock() {
            State::Running(_) => return wrong_state(),
            state => *state = State::Idle,
        }
        let (sender, receiver) = oneshot::channel();
        self.signal(Signal::Ready(sender)).await;
        let Ok(event) = receiver.await else { return wrong_state() };
        *self.state.lock() = State::Running(event.request_id);
        let mut reply = Reply::new(event.payload.into());
        *reply.headers_mut() = event.headers;
        reply
    }

    async fn finish(&self, expected: State, mut body: Incoming, failed: bool) -> Reply {
        // The number of processes bounds these, so they wait for no room.
        let Ok((payload, too_large)) = read_body(&mut body, RESULT_BYTES_MAX, std::future::ready(())).await else {
            return refusal(StatusCode::BAD_REQUEST, "TruncatedResponse", "The request's body is incomplete");
        };
        // Clients read no answer until they have sent everything.
        while too_large && matches!(body.frame().await, Some(Ok(_))) {}
        match &mut *self.state.lock() {
            state if *state == expected => *state = State::Idle,
            _ if expected == State::Loading => return wrong_state(),
            _ => return unknown_request(),
        }
        if too_large {
            self.signal(Signal::Finished(Response::too_large())).await;
            return refusal(StatusCode::PAYLOAD_TOO_LARGE, "RequestEntityTooLarge", "The result is too large");
        }
        self.signal(Signal::Finished(Response::posted(payload, failed))).await;
        json_reply(StatusCode::ACCEPTED, Bytes::from_static(br#"{"status":"OK"}"#))
    }

    async fn signal(&self, signal: Signal) {
        // Nobody listens only when the process is being ended.
        let _ = self.signals.send(signal).await;
    }
}

fn is_loopback(host: &HeaderValue) -> bool {
    matches!(host.as_bytes().split(|&byte| byte == b':').next(), Some(b"127.0.0.1" | b"localhost"))
}

fn unknown_request() -> Reply {
    refusal(StatusCode::BAD_REQUEST, "InvalidRequestID", "No event with this request id is running")
}

fn wrong_state() -> Reply {
    refusal(StatusCode::FORBIDDEN, "InvalidStateTransition", "The request does not fit the runtime's state")
}

fn refusal(status: StatusCode, kind: &str, message: &str) -> Reply {
    json_reply(status, error_object(kind, message))
}

fn json_reply(status: StatusCode, body: Bytes) -> Reply {
    let mut reply = Reply::new(body.into());
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    reply
}

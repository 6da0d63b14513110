//! The HTTP client behind every outgoing call.
//!
//! It keeps connections alive, follows no redirect, uses no proxy, and connects only to addresses that the
//! guard allows. Every call is bounded in time and in memory.

mod connect;
pub(crate) mod guard;
mod room;
mod stream;
pub mod tls;

use std::error::Error;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::{HeaderMap, Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::{CaptureConnection, capture_connection};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tokio::time::Instant;

use self::connect::Connector;
pub use self::guard::{AddressPolicy, Refused};
use self::room::{Room, UNCOUNTED_BYTES};
use self::stream::Usage;
use self::tls::PrivateRoots;
use crate::failure::{ErrorCode, Failure};

/// Idle connections are closed after this (ours): sooner than the 60 s of common load balancers.
const IDLE_TIMEOUT: Duration = Duration::from_secs(50);

/// A peer that closed an idle connection says so within a round trip. One that hangs up later than this
/// (ours) had started on the request.
const STALE_WITHIN: Duration = Duration::from_millis(500);

/// A connection's read buffer, and so the largest head of a reply (ours). hyper would let each grow to 408 KiB.
const READ_BUFFER_BYTES: usize = 64 << 10;

/// The bounds of one call.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// For the whole call, from resolving the name to the last byte of the reply.
    pub timeout: Duration,
    /// Reading stops here, and the reply is marked as truncated.
    pub body_bytes_max: usize,
}

/// An answer of any status.
#[derive(Debug)]
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The body went on past [`Limits::body_bytes_max`], and only its start is here.
    pub truncated: bool,
}

/// Why there was no answer. The text never holds the request's path, query or headers.
#[derive(Debug, thiserror::Error)]
pub enum SendError {
    /// The guard forbids the address. Nothing was sent.
    #[error(transparent)]
    Refused(Refused),
    /// No connection could be made in time. Nothing was sent.
    #[error("{0}")]
    Connect(String),
    /// The connection broke. The peer may have acted on the request.
    #[error("{0}")]
    Broken(String),
    /// The time limit passed. The peer may have acted on the request.
    #[error("no answer within {0:?}")]
    TimedOut(Duration),
}

/// The classification for service targets and functions. API destinations have their own.
impl From<SendError> for Failure {
    fn from(error: SendError) -> Self {
        let message = error.to_string();
        match error {
            SendError::Refused(_) => Self::permanent(ErrorCode::NoPermissions, message),
            SendError::Connect(_) | SendError::Broken(_) => Self::transient(ErrorCode::ConnectionFailure, message),
            SendError::TimedOut(_) => Self::transient(ErrorCode::Timeout, message),
        }
    }
}

/// Text that cannot be called. It is not repeated, as it may hold a secret.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the endpoint must be an http:// or https:// URL with a host and without a user name or password")]
pub struct InvalidUrl;

/// Parses the URL of an endpoint.
pub fn parse_url(text: &str) -> Result<Uri, InvalidUrl> {
    let url: Uri = text.parse().map_err(|_| InvalidUrl)?;
    let authority = url.authority().ok_or(InvalidUrl)?;
    // `Uri` reads a port that is out of range as no port, and would drop a user name unseen.
    let after_host = authority.as_str().strip_prefix(authority.host()).ok_or(InvalidUrl)?;
    let sound = matches!(url.scheme_str(), Some("http" | "https"))
        && !authority.host().is_empty()
        && !after_host.contains('@')
        && (after_host.is_empty() || authority.port().is_some());
    if sound { Ok(url) } else { Err(InvalidUrl) }
}

/// A pool of connections. Clones share it.
#[derive(Clone, Debug)]
pub struct Client {
    pooled: legacy::Client<Connector, Full<Bytes>>,
    /// Always connects anew: when one pooled connection is stale, so are its neighbours.
    fresh: legacy::Client<Connector, Full<Bytes>>,
    room: Arc<Room>,
}

impl Client {
    /// Does no I/O: the system's root certificates are read at the first HTTPS call.
    pub fn new(policy: AddressPolicy) -> Self {
        Self::trusting(policy, PrivateRoots::default())
    }

    /// A client that also accepts the certificates of private authorities.
    pub fn trusting(policy: AddressPolicy, roots: PrivateRoots) -> Self {
        let connector = Connector::new(policy, roots);
        let mut builder = legacy::Client::builder(TokioExecutor::new());
        // Some endpoints look headers up by their usual spelling.
        builder.http1_title_case_headers(true).pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_TIMEOUT);
        let pooled = builder.http1_max_buf_size(READ_BUFFER_BYTES).build(connector.clone());
        Self { pooled, fresh: builder.pool_max_idle_per_host(0).build(connector), room: Arc::default() }
    }

    /// Sends a request with an absolute URL. `Host` is added, and `Content-Length` if there is a body.
    pub async fn send(&self, mut request: Request<Bytes>, limits: Limits) -> Result<Reply, SendError> {
        let (connection, host) = (capture_connection(&mut request), request.uri().authority().cloned());
        let call = async {
            let (head, body) = self.exchange_over(&connection, request).await?.into_parts();
            let bytes = body.size_hint().exact().map_or(usize::MAX, |bytes| bytes.try_into().unwrap_or(usize::MAX));
            let room = self.room.take(host.as_ref().map_or("", |host| host.as_str()), bytes.min(limits.body_bytes_max));
            let read = read_body(body, limits.body_bytes_max, room).await;
            let (body, truncated) = read.map_err(|error| SendError::Broken(describe(&error)))?;
            Ok(Reply { status: head.status, headers: head.headers, body, truncated })
        };
        tokio::time::timeout(limits.timeout, call).await.unwrap_or_else(|_| {
            Err(match *connection.connection_metadata() {
                Some(_) => SendError::TimedOut(limits.timeout),
                None => SendError::Connect(format!("no connection within {:?}", limits.timeout)),
            })
        })
    }

    /// Like [`send`](Self::send), with no limits: it returns once the head is there, and leaves the body to the caller.
    pub async fn exchange(&self, mut request: Request<Bytes>) -> Result<Response<Incoming>, SendError> {
        self.exchange_over(&capture_connection(&mut request), request).await
    }

    /// Keeps an interest in the request's connection, and leaves it with the response.
    async fn exchange_over(
        &self,
        connection: &CaptureConnection,
        request: Request<Bytes>,
    ) -> Result<Response<Incoming>, SendError> {
        let (mut asking, mut interest) = (pin!(self.ask(request)), None);
        let mut response = poll_fn(|cx| {
            let outcome = asking.as_mut().poll(cx);
            // Any poll may move the request to another connection.
            interest = connection.connection_metadata().as_ref().and_then(Usage::of).map(|usage| usage.interest());
            outcome
        })
        .await?;
        response.extensions_mut().insert(interest);
        Ok(response)
    }

    async fn ask(&self, request: Request<Bytes>) -> Result<Response<Incoming>, SendError> {
        let request = request.map(Full::new);
        let started = Instant::now();
        let response = match self.pooled.request(request.clone()).await {
            Err(error) if started.elapsed() < STALE_WITHIN && was_stale(&error) => self.fresh.request(request).await,
            outcome => outcome,
        };
        let response = response.map_err(|error| classify(&error))?;
        response.extensions().get().into_iter().for_each(Usage::note_answer);
        Ok(response)
    }
}

/// Whether a connection that had served before was closed in place of an answer.
fn was_stale(error: &legacy::Error) -> bool {
    let garbled = causes(error).filter_map(|cause| cause.downcast_ref::<hyper::Error>()).any(hyper::Error::is_parse);
    !garbled && error.connect_info().and_then(Usage::of).is_some_and(|usage| usage.has_answered())
}

fn classify(error: &legacy::Error) -> SendError {
    match causes(error).find_map(|cause| cause.downcast_ref::<Refused>()) {
        Some(refused) => SendError::Refused(*refused),
        // The outermost error only names the client's stage.
        None if error.is_connect() => SendError::Connect(describe(error.source().unwrap_or(error))),
        None => SendError::Broken(describe(error.source().unwrap_or(error))),
    }
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

fn describe(error: &(dyn Error + 'static)) -> String {
    causes(error).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// Reads up to `bytes_max` of a body, and tells whether there was more. A large one first waits for `room`, and keeps
/// what that gives until it is read.
pub(crate) async fn read_body(
    mut body: impl BodyExt<Data = Bytes, Error = hyper::Error> + Unpin,
    bytes_max: usize,
    room: impl Future,
) -> hyper::Result<(Bytes, bool)> {
    let (mut read, mut room, mut _granted) = (BytesMut::new(), Some(room), None);
    while let Some(frame) = body.frame().await {
        let Ok(data) = frame?.into_data() else { continue };
        if let Some(room) = room.take_if(|_| read.len() + data.len() > UNCOUNTED_BYTES) {
            _granted = Some(room.await);
        }
        let left = bytes_max - read.len();
        read.extend_from_slice(&data[..data.len().min(left)]);
        if data.len() > left {
            return Ok((read.freeze(), true));
        }
    }
    Ok((read.freeze(), false))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_http_urls_parse() {
        for good in ["http://a.test", "https://a.test:8443/b/*?c=d", "http://[::1]:80/"] {
            assert!(parse_url(good).is_ok(), "{good}");
        }
        for bad in
            ["", "a.test", "/b", "ftp://a.test", "http://u:p@a.test", "http://a@a", "http://a.test:70000", "http://:1"]
        {
            assert_eq!(parse_url(bad), Err(InvalidUrl), "{bad}");
        }
    }
}

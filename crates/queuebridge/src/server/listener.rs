//! Accepts connections and counts them. Accepting waits for no client: all else happens in the connection's own task.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use axum::Router;
use hyper::server::conn::http1;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::budget::Budget;
use super::connection::Session;
use super::{Server, Transport, routes};

/// Connections that may wait to be accepted. The system may allow fewer.
const BACKLOG: u32 = 4096;
/// Functions inherit the limit, and some programs do work in proportion to it (ours).
const OPEN_FILES_WANTED: u64 = 1 << 20;
/// Descriptors that clients cannot take from the store, functions and outgoing calls (ours): this, or half of all.
const OPEN_FILES_RESERVED: u64 = 4096;
/// Connections past the limit that are being told so (ours). Further ones are closed unanswered.
const TURNED_AWAY_MAX: usize = 128;
/// How long each of those may stay (ours).
const TURNED_AWAY_TIMEOUT: Duration = Duration::from_secs(5);
/// The pause after a failure to accept, which would repeat at once: usually, descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// The least time between two warnings of a listener.
const WARNING_INTERVAL: Duration = Duration::from_secs(60);
/// A connection's read buffer grows to this during a large request (ours), or to the largest head if that is more.
const READ_BUFFER_BYTES: usize = 128 << 10;

/// Every connection and every function's process takes descriptors, and the usual soft limit is only 1,024.
pub fn raise_open_file_limit() {
    if let Err(error) = rlimit::increase_nofile_limit(OPEN_FILES_WANTED) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}

fn connections_max(wanted: u32) -> u32 {
    let open_files = rlimit::Resource::NOFILE.get_soft().unwrap_or(OPEN_FILES_WANTED);
    let possible = open_files - OPEN_FILES_RESERVED.min(open_files / 2);
    wanted.min(possible.try_into().unwrap_or(u32::MAX))
}

/// What all connections share.
pub struct Front {
    pub server: Arc<Server>,
    pub own_routes: Router,
    pub http: http1::Builder,
    pub budget: Budget,
    pub connections_max: u32,
    places: Arc<Semaphore>,
    turned_away: Arc<Semaphore>,
    pub closing: CancellationToken,
    /// The state of `closing`, without the lock that asking it takes.
    is_closing: AtomicBool,
}

impl Front {
    pub fn new(server: Arc<Server>) -> Self {
        let limits = &server.engine.settings.limits;
        let mut http = http1::Builder::new();
        http.max_headers(limits.request_headers.get().into())
            .max_header_size(limits.request_head_bytes.get())
            .max_buf_size(READ_BUFFER_BYTES.max(limits.request_head_bytes.get()))
            // `Watched` sees to time limits, and to clients that hang up.
            .header_read_timeout(None)
            .half_close(true);
        let connections_max = connections_max(limits.connections.get());
        Self {
            own_routes: routes::own(server.clone()),
            http,
            budget: Budget::new(limits.request_memory_bytes.get()),
            connections_max,
            places: Arc::new(Semaphore::new(connections_max as usize)),
            turned_away: Arc::new(Semaphore::new(TURNED_AWAY_MAX)),
            closing: CancellationToken::new(),
            is_closing: AtomicBool::new(false),
            server,
        }
    }

    pub fn is_closing(&self) -> bool {
        self.is_closing.load(Ordering::SeqCst)
    }

    /// Closes each connection once it has no request under way, and waits for the last.
    pub async fn close(&self) {
        self.is_closing.store(true, Ordering::SeqCst);
        self.closing.cancel();
        _ = self.places.acquire_many(self.connections_max).await;
    }
}

pub struct Listener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    pub url: String,
}

impl Listener {
    pub fn bind(address: SocketAddr, tls: Option<TlsAcceptor>) -> io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, socket.local_addr()?);
        Ok(Self { socket: socket.listen(BACKLOG)?, tls, url })
    }

    /// `None` if it listens on every address.
    pub fn own_address(&self) -> Option<String> {
        self.socket.local_addr().ok().filter(|address| !address.ip().is_unspecified()).map(|it| it.to_string())
    }

    /// Runs until it is dropped.
    pub(super) async fn accept(self, front: Arc<Front>) {
        let mut warnings = Warnings::default();
        loop {
            let (socket, peer) = match self.socket.accept().await {
                Ok(accepted) => accepted,
                // The client left while it was waiting.
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => continue,
                Err(error) => {
                    warnings.warn(format_args!("cannot accept connections: {error}"));
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                    continue;
                }
            };
            _ = socket.set_nodelay(true);
            let transport = Transport { peer: peer.ip(), is_tls: self.tls.is_some() };
            if let Ok(place) = front.places.clone().try_acquire_owned() {
                tokio::spawn(Session::new(front.clone(), transport, true).serve(socket, self.tls.clone(), place));
                continue;
            }
            warnings.warn(format_args!(
                "refusing connections: {} are open, the most that limits.connections and `ulimit -n` allow",
                front.connections_max
            ));
            if let Ok(place) = front.turned_away.clone().try_acquire_owned() {
                let refusing = Session::new(front.clone(), transport, false).serve(socket, self.tls.clone(), place);
                tokio::spawn(tokio::time::timeout(TURNED_AWAY_TIMEOUT, refusing));
            }
        }
    }
}

/// Keeps a flood of connections from becoming a flood of log lines.
#[derive(Default)]
struct Warnings {
    last: Option<Instant>,
}

impl Warnings {
    fn warn(&mut self, message: std::fmt::Arguments) {
        if self.last.is_none_or(|last| last.elapsed() >= WARNING_INTERVAL) {
            self.last = Some(Instant::now());
            tracing::warn!("{message}");
        }
    }
}

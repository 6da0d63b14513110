//! The listener: one port for everything, and an orderly end.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::routing::get;
use axum::serve::ListenerExt;
use engine::Engine;
use http::StatusCode;
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot};

use crate::{api, control};

/// Connections that may wait to be accepted. The system may allow fewer.
const BACKLOG: u32 = 4096;
/// How long shutdown waits for running work, within Kubernetes' default grace of 30 s. What is cut short is done again
/// after the next start.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(25);
/// Functions inherit the limit, and some programs do work in proportion to it (ours).
const OPEN_FILES_WANTED: u64 = 1 << 20;

pub struct Server {
    pub engine: Arc<Engine>,
    pub test_clock: bool,
}

pub fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Every connection and every function's process takes descriptors, and the usual soft limit is only 1,024.
pub fn raise_open_file_limit() {
    if let Err(error) = rlimit::increase_nofile_limit(OPEN_FILES_WANTED) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}

/// Yields once for each SIGTERM or Ctrl-C.
pub fn interruption() -> std::io::Result<mpsc::Receiver<()>> {
    let (sender, receiver) = mpsc::channel(1);
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, sender) = (signal(kind)?, sender.clone());
        tokio::spawn(async move { while signals.recv().await.is_some() && sender.send(()).await.is_ok() {} });
    }
    Ok(receiver)
}

impl Server {
    pub async fn run(self, listener: TcpListener, mut interrupted: mpsc::Receiver<()>) -> anyhow::Result<()> {
        let engine = self.engine.clone();
        let routes = Router::new().route("/health", get(health)).nest(control::PREFIX, control::routes());
        let routes = routes.fallback(api::handle).with_state(Arc::new(self));
        let (stop_listening, stopped) = oneshot::channel();
        let listener = listener.tap_io(|connection| _ = connection.set_nodelay(true));
        let serving = axum::serve(listener, routes).with_graceful_shutdown(async { _ = stopped.await });
        let serving = tokio::spawn(serving.into_future());

        engine.stopping().run_until_cancelled(interrupted.recv()).await;
        tracing::info!("stopping");
        let finish = async {
            // The port stays open meanwhile, because a running handler may call back.
            engine.drain().await;
            _ = stop_listening.send(());
            serving.await
        };
        tokio::select! {
            _ = finish => {}
            _ = interrupted.recv() => tracing::warn!("interrupted again; unfinished work resumes at the next start"),
            () = tokio::time::sleep(SHUTDOWN_GRACE) => tracing::warn!("work is still running; it resumes at the next start"),
        }
        engine.close().await.map_err(anyhow::Error::msg)
    }
}

async fn health(State(server): State<Arc<Server>>) -> (StatusCode, &'static str) {
    if server.engine.is_healthy() {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "unavailable\n")
    }
}

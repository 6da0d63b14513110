//! The network side: one port for everything, the limits on what clients may take, and an orderly end.

mod answers;
mod body;
mod budget;
mod connection;
mod launch;
mod listener;
mod metrics;
mod patience;
mod routes;
mod stream;
pub mod tls;

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use engine::Engine;
use engine::access::Context;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;

pub use self::answers::{AnswerRoom, Answers};
pub use self::budget::check_limits;
pub use self::launch::Options;
use self::listener::Front;
pub use self::listener::{Listener, raise_open_file_limit};
pub use self::metrics::MetricsToken;
use crate::auth::Gate;

/// How long shutdown waits for running work, within Kubernetes' default grace of 30 s. What is cut short is done again
/// after the next start.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(25);

pub struct Server {
    pub engine: Arc<Engine>,
    pub gate: Gate,
    pub answers: Answers,
    pub test_clock: bool,
    pub metrics_token: Option<MetricsToken>,
    /// Set once the templates of `--apply` are applied.
    pub is_ready: AtomicBool,
    /// A permit for each backup that may start.
    pub backups: Arc<Semaphore>,
}

/// How a request came. The server's own routes find it among the request's extensions.
#[derive(Clone, Copy, Debug)]
pub struct Transport {
    pub peer: IpAddr,
    pub is_tls: bool,
}

impl Transport {
    /// The value of `aws:SecureTransport`. Loopback traffic cannot be overheard, so the common policy that insists on
    /// TLS locks nobody out there.
    pub fn is_secure(self) -> bool {
        self.is_tls || self.peer.to_canonical().is_loopback()
    }

    /// What a policy's conditions can test of it.
    pub fn context(self) -> Context<'static> {
        Context { is_secure: self.is_secure(), ..Context::INTERNAL }
    }

    pub fn scheme(self) -> &'static str {
        if self.is_tls { "https" } else { "http" }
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
    pub async fn run(
        self: Arc<Self>,
        listeners: Vec<Listener>,
        mut interrupted: mpsc::Receiver<()>,
    ) -> anyhow::Result<()> {
        let engine = self.engine.clone();
        let front = Arc::new(Front::new(self));
        let mut accepting: JoinSet<_> = listeners.into_iter().map(|listener| listener.accept(front.clone())).collect();

        engine.stopping().run_until_cancelled(interrupted.recv()).await;
        tracing::info!("stopping");
        let finish = async {
            // The port stays open meanwhile, because a running handler may call back.
            engine.drain().await;
            accepting.shutdown().await;
            front.close().await;
        };
        tokio::select! {
            () = finish => {}
            _ = interrupted.recv() => tracing::warn!("interrupted again; unfinished work resumes at the next start"),
            () = tokio::time::sleep(SHUTDOWN_GRACE) => tracing::warn!("work is still running; it resumes at the next start"),
        }
        engine.close().await.map_err(anyhow::Error::msg)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_tls_and_loopback_are_secure() {
        let is_secure = |peer: &str, is_tls| Transport { peer: peer.parse().unwrap(), is_tls }.is_secure();
        for loopback in ["127.0.0.1", "127.8.0.1", "::1", "::ffff:127.0.0.1"] {
            assert!(is_secure(loopback, false), "{loopback}");
        }
        for remote in ["192.0.2.1", "2001:db8::1", "::ffff:192.0.2.1"] {
            assert!(!is_secure(remote, false) && is_secure(remote, true), "{remote}");
        }
    }
}

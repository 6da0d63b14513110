//! Opens connections: resolves the host, asks the guard, connects to the very addresses it judged, adds TLS.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use http::uri::Scheme;
use http::{Extensions, Uri};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::dns::Name;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use tokio::net::{TcpStream, lookup_host};
use tokio::sync::OnceCell;
use tower_service::Service;

use super::guard::{AddressPolicy, Refused};
use super::tls::PrivateRoots;

/// Silence before the first TCP probe (ours). Probes keep a long call alive through NAT.
const TCP_KEEPALIVE: Duration = Duration::from_secs(30);

type BoxError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone, Debug)]
pub(super) struct Connector {
    policy: AddressPolicy,
    roots: PrivateRoots,
    tls: Arc<OnceCell<Arc<ClientConfig>>>,
}

impl Connector {
    pub(super) fn new(policy: AddressPolicy, roots: PrivateRoots) -> Self {
        Self { policy, roots, tls: Arc::default() }
    }

    async fn connect(self, url: Uri) -> Result<Stream, BoxError> {
        let secure = url.scheme() == Some(&Scheme::HTTPS);
        let port = url.port_u16().unwrap_or(if secure { 443 } else { 80 });
        let addresses = resolve(url.host().unwrap_or_default(), port).await?;
        let mut tcp = HttpConnector::new_with_resolver(Judged::new(addresses, self.policy)?);
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(TCP_KEEPALIVE));
        let io = if secure {
            let tls = self.tls.get_or_try_init(|| self.roots.client_config()).await?.clone();
            HttpsConnector::from((tcp, tls)).call(url).await?
        } else {
            MaybeHttpsStream::Http(tcp.call(url).await?)
        };
        Ok(Stream { io, has_answered: HasAnswered::default() })
    }
}

impl Service<Uri> for Connector {
    type Response = Stream;
    type Error = BoxError;
    type Future = Pin<Box<dyn Future<Output = Result<Stream, BoxError>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, url: Uri) -> Self::Future {
        Box::pin(self.clone().connect(url))
    }
}

/// Reads literals as `HttpConnector` does, which connects to them without asking its resolver.
async fn resolve(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    let host = host.trim_start_matches('[').trim_end_matches(']');
    match host.parse::<IpAddr>() {
        Ok(ip) => Ok(vec![SocketAddr::new(ip, port)]),
        Err(_) => Ok(lookup_host((host, port)).await?.collect()),
    }
}

/// Addresses that all passed the guard. It stands in for the resolver, so that DNS cannot answer twice.
#[derive(Clone)]
struct Judged(Vec<SocketAddr>);

impl Judged {
    fn new(addresses: Vec<SocketAddr>, policy: AddressPolicy) -> Result<Self, Refused> {
        addresses.iter().try_for_each(|&address| policy.check(address))?;
        Ok(Self(addresses))
    }
}

impl Service<Name> for Judged {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = io::Error;
    type Future = std::future::Ready<io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Name) -> Self::Future {
        std::future::ready(Ok(self.0.clone().into_iter()))
    }
}

/// Whether a connection has carried an answer, and so has since been idle in the pool.
#[derive(Clone, Default)]
pub(super) struct HasAnswered(Arc<AtomicBool>);

impl HasAnswered {
    pub(super) fn mark(response: &Extensions) {
        if let Some(Self(flag)) = response.get() {
            flag.store(true, Ordering::Relaxed);
        }
    }

    pub(super) fn is_marked(connection: &Connected) -> bool {
        let mut extras = Extensions::new();
        connection.get_extras(&mut extras);
        extras.get().is_some_and(|Self(flag)| flag.load(Ordering::Relaxed))
    }
}

/// A connection that attaches [`HasAnswered`] to its responses and errors.
pub(super) struct Stream {
    io: MaybeHttpsStream<TokioIo<TcpStream>>,
    has_answered: HasAnswered,
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new().extra(self.has_answered.clone())
    }
}

impl Read for Stream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: ReadBufCursor<'_>) -> Poll<io::Result<()>> {
        match Pin::new(&mut self.io).poll_read(cx, buffer) {
            // Many servers close without TLS's farewell. HTTP still notices a body shorter than announced.
            Poll::Ready(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => Poll::Ready(Ok(())),
            outcome => outcome,
        }
    }
}

impl Write for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// These hosts are numbers, so resolving them asks no name server, and nothing here connects.
    #[tokio::test]
    async fn every_spelling_of_a_literal_is_judged() {
        for host in ["169.254.0.1", "2851995649", "0xa9fe0001", "0251.0376.0.1", "169.254.1", "[::ffff:a9fe:1]"] {
            let addresses = resolve(host, 80).await.unwrap();
            assert!(Judged::new(addresses, AddressPolicy::Guarded).is_err(), "{host}");
        }
    }

    #[test]
    fn one_forbidden_address_refuses_the_host() {
        let addresses = ["203.0.113.7:80", "169.254.0.1:80"].map(|address| address.parse().unwrap());
        assert!(Judged::new(addresses.to_vec(), AddressPolicy::Guarded).is_err());
    }
}

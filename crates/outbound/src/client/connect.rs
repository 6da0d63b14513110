//! Opens connections: resolves the host, asks the guard, connects to the very addresses it judged, adds TLS.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use http::Uri;
use http::uri::Scheme;
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::dns::Name;
use rustls::ClientConfig;
use tokio::net::lookup_host;
use tokio::sync::OnceCell;
use tower_service::Service;

use super::guard::{AddressPolicy, Refused};
use super::stream::Stream;
use super::tls::PrivateRoots;

/// Silence before the first TCP probe (ours). Probes keep a long call alive through NAT.
const TCP_KEEPALIVE: Duration = Duration::from_secs(30);
/// For resolving, connecting and TLS together (ours). A call's own limit is not enough: if the call finds another
/// connection first, the pool goes on making this one in the background.
const OPEN_TIMEOUT: Duration = Duration::from_secs(30);
/// For each address of a host that has several (ours): time for a second SYN, and for another address within an API
/// destination's 5 s. Without it a silent address keeps the rest from their turn for two minutes.
const ADDRESS_TIMEOUT: Duration = Duration::from_secs(2);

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
        let mut tcp = Judged::new(addresses, self.policy)?.into_connector();
        let io = if secure {
            let tls = self.tls.get_or_try_init(|| self.roots.client_config()).await?.clone();
            HttpsConnector::from((tcp, tls)).call(url).await?
        } else {
            MaybeHttpsStream::Http(tcp.call(url).await?)
        };
        Ok(Stream::new(io))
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
        let opening = tokio::time::timeout(OPEN_TIMEOUT, self.clone().connect(url));
        Box::pin(async { opening.await.map_err(|_| format!("no connection within {OPEN_TIMEOUT:?}"))? })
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

    fn into_connector(self) -> HttpConnector<Self> {
        // IPv4 and IPv6 are tried side by side, and each divides the time among its addresses.
        let ipv4 = self.0.iter().filter(|address| address.is_ipv4()).count();
        let in_turn = ipv4.max(self.0.len() - ipv4) as u32;
        let mut tcp = HttpConnector::new_with_resolver(self);
        tcp.set_connect_timeout((in_turn > 1).then(|| ADDRESS_TIMEOUT * in_turn));
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(TCP_KEEPALIVE));
        tcp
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

    /// Linux ignores a SYN for a listener whose backlog is full.
    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn a_silent_address_does_not_keep_the_next_from_its_turn() {
        let listeners = [0, 1].map(|backlog| {
            let socket = tokio::net::TcpSocket::new_v4().unwrap();
            socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
            socket.listen(backlog).unwrap()
        });
        let [silent, live] = listeners.each_ref().map(|listener| listener.local_addr().unwrap());
        let _in_backlog = tokio::net::TcpStream::connect(silent).await.unwrap();
        let connecting = Judged(vec![silent, live]).into_connector().call(Uri::from_static("http://both.test/"));
        let stream = tokio::time::timeout(OPEN_TIMEOUT, connecting).await.unwrap().unwrap();
        assert_eq!(stream.inner().peer_addr().unwrap(), live);
    }

    #[test]
    fn one_forbidden_address_refuses_the_host() {
        let addresses = ["203.0.113.7:80", "169.254.0.1:80"].map(|address| address.parse().unwrap());
        assert!(Judged::new(addresses.to_vec(), AddressPolicy::Guarded).is_err());
    }
}

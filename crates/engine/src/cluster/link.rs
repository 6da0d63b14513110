//! This node's one connection to another. Requests are taken there in the order in which they were sent.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use shard::Command;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};

use super::frames::{self, Call, PEER_MARK, Request, Response};
use super::tls::{Stream, Tls};
use super::{Node, Traffic};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A node that could not be reached is left alone for this long.
const REDIAL_PAUSE: Duration = Duration::from_millis(100);

/// `None` once the connection has ended.
type Waiting = Mutex<Option<HashMap<u64, oneshot::Sender<Response>, foldhash::fast::RandomState>>>;

pub(crate) struct Link {
    /// Bounded by its senders: each waits for its response, within the limits on requests and uncommitted bytes.
    outgoing: mpsc::UnboundedSender<Bytes>,
    waiting: Arc<Waiting>,
    last_id: AtomicU64,
    traffic: Arc<Traffic>,
}

/// A request that is on its way.
pub(crate) struct Ticket {
    link: Arc<Link>,
    id: u64,
    response: oneshot::Receiver<Response>,
}

impl Link {
    async fn connect(node: &Node, tls: &Tls, traffic: &Arc<Traffic>) -> io::Result<Arc<Self>> {
        let mut socket = TcpStream::connect(node.card.address.as_deref().unwrap_or_default()).await?;
        socket.set_nodelay(true)?;
        socket.write_u8(PEER_MARK).await?;
        let mut stream = tls.connect(socket, &node.card.public_key).await?;
        // Only now is it known that requests would be read, so that a refusal leaves none in doubt.
        frames::read::<(u64, Response)>(&mut stream).await?;
        let (outgoing, to_write) = mpsc::unbounded_channel();
        let waiting = Arc::new(Mutex::new(Some(HashMap::default())));
        tokio::spawn(converse(stream, to_write, waiting.clone()));
        Ok(Arc::new(Self { outgoing, waiting, last_id: 0.into(), traffic: traffic.clone() }))
    }

    fn is_open(&self) -> bool {
        self.waiting.lock().is_some()
    }

    pub fn send(self: &Arc<Self>, request: Request<&Command>) -> Ticket {
        if matches!(
            request,
            Request::CatchUp | Request::Command { command: Command::Transfer(_) | Command::Accept { .. }, .. }
        ) {
            self.traffic.work_sent.fetch_add(1, Ordering::SeqCst);
        }
        let (id, (sender, response)) = (self.last_id.fetch_add(1, Ordering::Relaxed) + 1, oneshot::channel());
        match self.waiting.lock().as_mut() {
            Some(waiting) => _ = waiting.insert(id, sender),
            None => _ = sender.send(Response::NotHere),
        }
        self.post(id, request);
        Ticket { link: self.clone(), id, response }
    }

    fn post(&self, id: u64, request: Request<&Command>) {
        let catalog_version = self.traffic.catalog_version.load(Ordering::SeqCst);
        _ = self.outgoing.send(shard::encode(&Call { id, catalog_version, request }));
    }
}

async fn converse(stream: Stream, outgoing: mpsc::UnboundedReceiver<Bytes>, waiting: Arc<Waiting>) {
    let (mut reader, writer) = frames::split(stream);
    let read_all = async {
        loop {
            let (id, response) = frames::read::<(u64, Response)>(&mut reader).await?;
            if let Some(sender) = waiting.lock().as_mut().and_then(|waiting| waiting.remove(&id)) {
                _ = sender.send(response);
            }
        }
    };
    let ended: io::Result<()> = tokio::select! {
        ended = read_all => ended,
        ended = frames::write_all(writer, outgoing) => ended,
    };
    tracing::debug!("a connection to another node has ended: {ended:?}");
    *waiting.lock() = None;
}

impl Ticket {
    pub fn link(&self) -> &Arc<Link> {
        &self.link
    }

    pub async fn response(&mut self) -> Response {
        (&mut self.response).await.unwrap_or(Response::Lost)
    }

    pub fn withdraw(&self) {
        self.link.post(0, Request::Withdraw(self.id));
    }
}

/// Keeps a link to one node, and lets one caller at a time make a new one.
#[derive(Default)]
pub(super) struct Dialer {
    link: Mutex<Option<Arc<Link>>>,
    failed_at: tokio::sync::Mutex<Option<Instant>>,
}

impl Dialer {
    pub async fn link(&self, node: &Node, tls: &Tls, traffic: &Arc<Traffic>) -> Option<Arc<Link>> {
        let open = || self.link.lock().clone().filter(|link| link.is_open());
        if let Some(link) = open() {
            return Some(link);
        }
        let mut failed_at = self.failed_at.lock().await;
        if open().is_none() && failed_at.is_none_or(|at| at.elapsed() >= REDIAL_PAUSE) {
            let connected = tokio::time::timeout(CONNECT_TIMEOUT, Box::pin(Link::connect(node, tls, traffic))).await;
            match connected.map_err(io::Error::from).flatten() {
                Ok(link) => (*self.link.lock(), *failed_at) = (Some(link), None),
                Err(error) if failed_at.replace(Instant::now()).is_none() => {
                    let address = node.card.address.as_deref().unwrap_or_default();
                    tracing::warn!("cannot reach node {} at {address}: {error}", node.number);
                }
                Err(_) => {}
            }
        }
        open()
    }
}

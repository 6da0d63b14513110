//! One connection, from the handshake to the close. Dropping it drops its request, which withdraws a waiting poll.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use engine::Limits;
use engine::cluster::PEER_MARK;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::listener::Front;
use super::patience::{Activity, Awaited, Patience, seconds};
use super::stream::{Stream, Watched};
use super::{Transport, routes};

/// How long the rest of a refused request is read and dropped: in all, and without a byte. These are nginx's times.
const LINGER_MAX: Duration = Duration::from_secs(30);
const LINGER_SILENCE_MAX: Duration = Duration::from_secs(5);
const LINGER_BUFFER_BYTES: usize = 16 << 10;

/// The first byte of every TLS connection.
const TLS_HANDSHAKE_RECORD: u8 = 22;

/// What a connection's requests share.
pub struct Session {
    pub front: Arc<Front>,
    pub transport: Transport,
    /// False past the limit on connections.
    pub is_admitted: bool,
    pub activity: Activity,
}

enum Ending {
    Close,
    /// A refusal has been sent, and the client may still be sending.
    Linger,
    /// The request did not arrive in time.
    TimedOut,
}

impl Session {
    pub fn new(front: Arc<Front>, transport: Transport, is_admitted: bool) -> Arc<Self> {
        Arc::new(Self { front, transport, is_admitted, activity: Activity::default() })
    }

    pub fn limits(&self) -> &Limits {
        &self.front.server.engine.settings.limits
    }

    /// The rare steps are boxed, because a waiting connection takes as much memory as its largest step.
    pub async fn serve(self: Arc<Self>, socket: TcpStream, tls: Option<TlsAcceptor>, _place: OwnedSemaphorePermit) {
        let socket = match self.front.server.engine.cluster {
            Some(_) => Box::pin(self.unless_peer(socket)).await,
            None => Some(socket),
        };
        let Some(socket) = socket else { return };
        let stream = match tls {
            Some(acceptor) => Box::pin(self.shake_hands(socket, acceptor)).await,
            None => Some(Box::new(socket) as Stream),
        };
        let Some(stream) = stream else { return };
        let (stream, ending) = self.converse(stream).await;
        let last_words = match ending {
            Ending::Close => return,
            Ending::Linger => String::new(),
            Ending::TimedOut => plain_refusal("408 Request Timeout", "The request did not arrive in time.\n"),
        };
        Box::pin(self.linger(stream, last_words)).await;
    }

    /// Gives another node's connection to the engine, and any other back.
    async fn unless_peer(&self, mut socket: TcpStream) -> Option<TcpStream> {
        let mut first = [0];
        let peek = timeout(seconds(self.limits().request_head_seconds), socket.peek(&mut first));
        self.front.closing.run_until_cancelled(peek).await?.ok()?.ok()?;
        if first != [PEER_MARK] {
            return Some(socket);
        }
        socket.read_u8().await.ok()?;
        self.front.server.engine.receive_peer(socket).await;
        None
    }

    async fn shake_hands(&self, socket: TcpStream, acceptor: TlsAcceptor) -> Option<Stream> {
        let handshake = async {
            let mut first = [0];
            if socket.peek(&mut first).await? == 1 && first != [TLS_HANDSHAKE_RECORD] {
                let refusal = plain_refusal("400 Bad Request", "This port speaks TLS: use an https:// URL.\n");
                self.linger(Box::new(socket), refusal).await;
                return Err(std::io::Error::other("the client does not speak TLS"));
            }
            acceptor.accept(socket).await
        };
        let handshake = timeout(seconds(self.limits().request_head_seconds), handshake);
        match self.front.closing.run_until_cancelled(handshake).await?.ok()? {
            Ok(stream) => Some(Box::new(stream)),
            Err(error) => {
                tracing::debug!("the TLS handshake with {} failed: {error}", self.transport.peer);
                None
            }
        }
    }

    /// Serves requests until either side has had enough.
    async fn converse(self: &Arc<Self>, stream: Stream) -> (Stream, Ending) {
        let session = self.clone();
        let service = service_fn(move |request| routes::respond(session.clone(), request));
        let mut http = self.front.http.serve_connection(TokioIo::new(Watched::new(stream, self.clone())), service);
        let alarm = pin!(tokio::time::sleep(seconds(self.limits().request_head_seconds)));
        let mut patience = Patience::new(self.limits(), alarm);
        // Polled only once, to have this task woken: each poll takes a lock that all connections share.
        let mut closing = pin!(self.front.closing.cancelled());
        poll_fn(|cx| Poll::Ready(_ = closing.as_mut().poll(cx))).await;

        let ending = poll_fn(|cx| {
            let is_closing = self.front.is_closing();
            if is_closing {
                Pin::new(&mut http).graceful_shutdown();
            }
            if let Poll::Ready(outcome) = Pin::new(&mut http).poll(cx) {
                let has_refused =
                    outcome.map_or_else(|error| error.is_parse(), |()| self.activity.has_refused_unread());
                return Poll::Ready(if has_refused { Ending::Linger } else { Ending::Close });
            }
            match patience.poll_run_out(&self.activity, cx) {
                Poll::Ready(Awaited::Head | Awaited::Body) => Poll::Ready(Ending::TimedOut),
                Poll::Pending if !(is_closing && self.activity.awaited() == Awaited::Head) => Poll::Pending,
                _ => Poll::Ready(Ending::Close),
            }
        })
        .await;
        (http.into_parts().io.into_inner().stream, ending)
    }

    /// Closing with bytes unread resets the connection. Most SDKs send the whole request before they read, and would
    /// report that reset in place of the refusal.
    async fn linger(&self, mut stream: Stream, last_words: String) {
        let discard = async {
            if !last_words.is_empty() {
                stream.write_all(last_words.as_bytes()).await?;
                stream.shutdown().await?;
            }
            let mut buffer = vec![0; LINGER_BUFFER_BYTES];
            while timeout(LINGER_SILENCE_MAX, stream.read(&mut buffer)).await?? > 0 {}
            std::io::Result::Ok(())
        };
        self.front.closing.run_until_cancelled(timeout(LINGER_MAX, discard)).await;
    }
}

fn plain_refusal(status: &str, text: &str) -> String {
    let length = text.len();
    format!(
        "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-type: text/plain\r\ncontent-length: {length}\r\n\r\n{text}"
    )
}

//! An open connection, and what the calls that use it know of it.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http::Extensions;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::MaybeHttpsStream;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::Sleep;

/// How often a write that is blocked asks whether any call still wants it (ours).
const BLOCKED_WRITE_POLL: Duration = Duration::from_secs(1);

/// What a connection attaches to its responses and errors.
#[derive(Clone, Default)]
pub(super) struct Usage(Arc<Shared>);

#[derive(Default)]
struct Shared {
    has_answered: AtomicBool,
    interest: Interest,
}

/// A call holds one for as long as it wants its request written.
#[derive(Clone, Default)]
pub(super) struct Interest(Arc<()>);

impl Usage {
    pub(super) fn of(connection: &Connected) -> Option<Self> {
        let mut extras = Extensions::new();
        connection.get_extras(&mut extras);
        extras.remove()
    }

    pub(super) fn note_answer(&self) {
        self.0.has_answered.store(true, Ordering::Relaxed);
    }

    /// If so, it has since been idle in the pool.
    pub(super) fn has_answered(&self) -> bool {
        self.0.has_answered.load(Ordering::Relaxed)
    }

    pub(super) fn interest(&self) -> Interest {
        self.0.interest.clone()
    }

    fn is_wanted(&self) -> bool {
        Arc::strong_count(&self.0.interest.0) > 1
    }
}

type Io = MaybeHttpsStream<TokioIo<TcpStream>>;

pub(super) struct Stream {
    io: Io,
    usage: Usage,
    blocked: Option<Pin<Box<Sleep>>>,
}

impl Stream {
    pub(super) fn new(io: Io) -> Self {
        Self { io, usage: Usage::default(), blocked: None }
    }

    /// hyper writes a request to its end before it closes, even after the call was dropped or answered. A peer that
    /// does not read would so keep the descriptor and the body for good.
    fn write_while_wanted<T>(
        &mut self,
        cx: &mut Context<'_>,
        write: impl FnOnce(Pin<&mut Io>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if let outcome @ Poll::Ready(_) = write(Pin::new(&mut self.io), cx) {
            self.blocked = None;
            return outcome;
        }
        loop {
            let timer = self.blocked.get_or_insert_with(|| Box::pin(tokio::time::sleep(BLOCKED_WRITE_POLL)));
            ready!(timer.as_mut().poll(cx));
            if !self.usage.is_wanted() {
                return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
            }
            self.blocked = None;
        }
    }
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new().extra(self.usage.clone())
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
        self.write_while_wanted(cx, |io, cx| io.poll_write(cx, bytes))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.write_while_wanted(cx, Write::poll_flush)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.write_while_wanted(cx, Write::poll_shutdown)
    }
}

//! The stream under HTTP. It reports each read and write, and notices a client that hangs up while it is being served.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::connection::Session;
use super::patience::Awaited;

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// Boxed, so that a plain connection does not carry the size of TLS's state.
pub type Stream = Box<dyn Duplex>;

pub struct Watched {
    pub stream: Stream,
    session: Arc<Session>,
    /// The start of a request that was sent before the last was answered.
    early_byte: Option<u8>,
}

impl Watched {
    pub fn new(stream: Stream, session: Arc<Session>) -> Self {
        Self { stream, session, early_byte: None }
    }

    /// hyper can do this itself, but takes a second 8 KiB buffer for it, since the request still holds the first.
    fn check_presence(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        let mut byte = [0];
        let mut buffer = ReadBuf::new(&mut byte);
        if self.early_byte.is_none() && Pin::new(&mut self.stream).poll_read(cx, &mut buffer)?.is_ready() {
            self.early_byte = Some(*buffer.filled().first().ok_or(io::ErrorKind::UnexpectedEof)?);
        }
        Ok(())
    }
}

impl AsyncRead for Watched {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        match self.early_byte.take_if(|_| buffer.remaining() > 0) {
            Some(byte) => buffer.put_slice(&[byte]),
            None => ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?,
        }
        self.session.activity.received(buffer.filled().len() - before);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Watched {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let outcome = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        self.session.activity.wrote(outcome)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// hyper flushes each time that it is polled.
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.session.activity.stage() == Awaited::Handler {
            self.check_presence(cx)?;
        }
        let outcome = Pin::new(&mut self.stream).poll_flush(cx);
        self.session.activity.wrote(outcome.map_ok(|()| 0)).map_ok(drop)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let outcome = Pin::new(&mut self.stream).poll_shutdown(cx);
        self.session.activity.wrote(outcome.map_ok(|()| 0)).map_ok(drop)
    }
}

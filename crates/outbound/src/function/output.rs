//! A process's standard output and error: each line goes to the log, and the latest are kept for `Log-Type: Tail`.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::net::unix::pipe;

/// How much of a call's log AWS returns.
const TAIL_BYTES: usize = 4096;

/// A longer line is logged in pieces (ours).
const LINE_BYTES_MAX: usize = 16 * 1024;

/// The size of one read.
const READ_BYTES: usize = 8 * 1024;

/// The most that a pipe holds on Linux, so catching up ends even if the process never stops writing.
const PIPE_BYTES_MAX: usize = 1024 * 1024;

pub(super) struct Output(Arc<Mutex<Reader>>);

impl Output {
    /// Returns the end that the process writes to. Logging goes on until every copy of that is closed.
    pub(super) fn open(function: &str) -> io::Result<(Self, OwnedFd)> {
        let (sender, receiver) = pipe::pipe()?;
        let reader = Arc::new(Mutex::new(Reader {
            pipe: receiver.as_fd().try_clone_to_owned()?.into(),
            function: function.to_owned(),
            line: Vec::new(),
            tail: VecDeque::new(),
        }));
        let writer = sender.into_blocking_fd()?;
        tokio::spawn(follow(receiver, Arc::clone(&reader)));
        Ok((Self(reader), writer))
    }

    /// Starts a new tail with `heading`.
    pub(super) fn begin(&self, heading: &str) {
        let mut reader = self.0.lock();
        reader.catch_up();
        reader.tail.clear();
        reader.keep(heading.as_bytes());
    }

    /// The tail, with all that the process has written so far and then `footing`.
    pub(super) fn end(&self, footing: &str) -> String {
        let mut reader = self.0.lock();
        reader.catch_up();
        reader.keep(footing.as_bytes());
        // The cut may have fallen inside a character.
        reader.tail.make_contiguous().utf8_chunks().map(|chunk| chunk.valid()).collect()
    }
}

async fn follow(pipe: pipe::Receiver, reader: Arc<Mutex<Reader>>) {
    while pipe.readable().await.is_ok() {
        match pipe.try_io(|| reader.lock().read()) {
            Ok(1..) => tokio::task::yield_now().await,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Ok(0) | Err(_) => break,
        }
    }
    reader.lock().log_line();
}

struct Reader {
    /// A second handle that does not block, for reading without waiting for the reactor to notice.
    pipe: File,
    function: String,
    line: Vec<u8>,
    tail: VecDeque<u8>,
}

impl Reader {
    fn catch_up(&mut self) {
        for _ in 0..PIPE_BYTES_MAX / READ_BYTES {
            if !matches!(self.read(), Ok(1..)) {
                break;
            }
        }
        self.log_line();
    }

    fn read(&mut self) -> io::Result<usize> {
        let mut buffer = [0; READ_BYTES];
        let count = self.pipe.read(&mut buffer)?;
        self.keep(&buffer[..count]);
        for &byte in &buffer[..count] {
            if byte == b'\n' || self.line.len() == LINE_BYTES_MAX {
                self.log_line();
            }
            if byte != b'\n' {
                self.line.push(byte);
            }
        }
        Ok(count)
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.tail.extend(bytes);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
    }

    fn log_line(&mut self) {
        if !self.line.is_empty() {
            // Events get printed, and their control characters must not drive the operator's terminal.
            let line = String::from_utf8_lossy(&self.line).replace(|c: char| c.is_control() && c != '\t', " ");
            tracing::info!(target: "function", function = self.function, "{line}");
            self.line.clear();
        }
    }
}

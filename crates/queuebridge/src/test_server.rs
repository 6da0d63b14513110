//! The server inside another program's tests. Each has a thread and a runtime of its own, and once it has stopped,
//! its port and its folder are free.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{fmt, thread};

use anyhow::{Context, anyhow};
use engine::Policies;
use store::Location;
use tokio::runtime::{self, Handle};
use tokio::sync::mpsc;

use crate::config::Config;
use crate::server::{Options, Server};

/// Few, because tests run side by side, each with a server.
const WORKER_THREADS: usize = 2;
/// As with Ctrl-C, the first interruption lets running work finish and the second cuts it short.
const INTERRUPTIONS_MAX: usize = 2;

/// Why a server did not start, or could not go on, in the words that `queuebridge serve` would print.
pub struct Error(anyhow::Error);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", self.0)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// Chooses how a [`TestServer`] differs from one in memory with the default settings.
#[derive(Clone, Default)]
#[must_use]
pub struct Builder {
    folder: Option<PathBuf>,
    config: String,
    test_clock: bool,
}

impl Builder {
    /// Keeps the data in this folder, where a later server finds it. The folder is created if it is missing.
    pub fn folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    /// Takes the text of a config file: functions, keys, limits and so on. Its paths start at the working directory.
    pub fn config(self, toml: impl Into<String>) -> Self {
        Self { config: toml.into(), ..self }
    }

    /// Allows [`TestServer::advance_clock`].
    pub fn test_clock(self) -> Self {
        Self { test_clock: true, ..self }
    }

    /// Returns once the server takes requests.
    pub fn start(self) -> Result<TestServer, Error> {
        self.options().and_then(TestServer::spawn).map_err(Error)
    }

    fn options(self) -> anyhow::Result<Options> {
        Ok(Options {
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            store: self.folder.map_or(Location::Memory, Location::Folder),
            config: Config::parse(Path::new("the config"), &self.config)?,
            advertise: None,
            takes_shards: true,
            policies: Policies::Enforce,
            test_clock: self.test_clock,
            metrics_token: None,
            is_ready: true,
        })
    }
}

/// A running server. Dropping it stops it without waiting for running work, which a folder keeps for the next start.
#[must_use = "the server stops when this is dropped"]
pub struct TestServer {
    running: Running,
    interrupt: mpsc::Sender<()>,
    thread: Option<thread::JoinHandle<anyhow::Result<()>>>,
}

/// What the server's thread hands back once it has started.
struct Running {
    endpoint: String,
    server: Weak<Server>,
    runtime: Handle,
}

impl TestServer {
    /// Starts a server in memory with the default settings.
    pub fn start() -> Result<Self, Error> {
        Self::builder().start()
    }

    /// Prepares a server with other settings.
    pub fn builder() -> Builder {
        Builder::default()
    }

    fn spawn(options: Options) -> anyhow::Result<Self> {
        let (interrupt, interrupted) = mpsc::channel(INTERRUPTIONS_MAX);
        let (started, running) = std::sync::mpsc::channel();
        let thread = thread::Builder::new().name("queuebridge".into()).spawn(move || {
            let runtime = runtime::Builder::new_multi_thread().worker_threads(WORKER_THREADS).enable_all().build()?;
            runtime.block_on(async {
                let (server, listeners) = Server::launch(options).await?;
                let endpoint = server.engine.settings.endpoint_url.clone();
                _ = started.send(Running { endpoint, server: Arc::downgrade(&server), runtime: Handle::current() });
                server.run(listeners, interrupted).await
            })
        })?;
        match running.recv() {
            Ok(running) => Ok(Self { running, interrupt, thread: Some(thread) }),
            Err(_) => Err(join(thread).expect_err("only a failure ends the thread before it has started")),
        }
    }

    /// The URL of every API, such as `http://127.0.0.1:41207`. The console is under `/console`.
    pub fn endpoint(&self) -> &str {
        &self.running.endpoint
    }

    /// Moves the server's time forward, and returns when each timeout, retry and schedule on the way has been dealt
    /// with. It needs [`Builder::test_clock`], and works on any executor.
    pub async fn advance_clock(&self, span: Duration) -> Result<(), Error> {
        let server = self.running.server.clone();
        let advanced = self.running.runtime.spawn(async move {
            let server = server.upgrade().context("the server has stopped")?;
            server.advance_clock(span).await.map_err(|(_, reason)| anyhow!(reason))
        });
        advanced.await.context("the server has stopped").flatten().map_err(Error)
    }

    /// [`advance_clock`](Self::advance_clock) for a test that is not `async`.
    ///
    /// # Panics
    ///
    /// Within a Tokio runtime.
    pub fn blocking_advance_clock(&self, span: Duration) -> Result<(), Error> {
        self.running.runtime.block_on(self.advance_clock(span))
    }

    /// Stops as on SIGTERM: it answers waiting polls, and blocks for up to 25 seconds while running work finishes.
    /// The error is the fault that had already stopped the server, if one had.
    pub fn stop(mut self) -> Result<(), Error> {
        self.end(1).map_err(Error)
    }

    fn end(&mut self, interruptions: usize) -> anyhow::Result<()> {
        (0..interruptions).for_each(|_| _ = self.interrupt.try_send(()));
        self.thread.take().map_or(Ok(()), join)
    }
}

impl Drop for TestServer {
    fn drop(&mut self) {
        _ = self.end(INTERRUPTIONS_MAX);
    }
}

impl fmt::Debug for TestServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestServer").field("endpoint", &self.endpoint()).finish_non_exhaustive()
    }
}

fn join(thread: thread::JoinHandle<anyhow::Result<()>>) -> anyhow::Result<()> {
    thread.join().unwrap_or_else(|_| Err(anyhow!("the server panicked")))
}

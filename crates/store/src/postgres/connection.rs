//! Blocking connections to PostgreSQL. Each runs on its caller's thread, and each call ends within a time limit.
//!
//! A failure on one connection may mean that the primary has changed, so it casts doubt on all that are open. They are
//! not used for another read, which a deposed primary would answer from stale rows, and are not waited for long.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::types::ToSql;
use tokio_postgres::{AsyncMessage, Client, Config, Row, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::hosts;
use super::roster::LEASE;
use super::tls::TlsOptions;
use crate::StoreError;

/// For each host.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than the statement time-out in `session.sql`, so it only ends calls to a server that has gone silent.
const CALL_TIMEOUT: Duration = Duration::from_secs(35);
/// How often a call that is waiting looks at its time limit.
const TIMEOUT_POLL: Duration = Duration::from_millis(250);
/// If a commit's wait for a synchronous standby is cancelled, it succeeds with only a warning from this function of
/// PostgreSQL. The warning has no code of its own, and its text is translated.
const STANDBY_WAIT_ROUTINE: &str = "SyncRepWaitForLSN";

pub type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

/// The URL without its password and options.
pub fn describe(url: &str) -> String {
    let Ok(config) = TlsOptions::take_from(url).0.parse::<Config>() else { return "postgres://...".into() };
    let user = config.get_user().map(|user| format!("{user}@")).unwrap_or_default();
    let host = match config.get_hosts().first() {
        // The rest of a password with an unescaped `@` is parsed as the start of the host.
        Some(Host::Tcp(host)) => host.rsplit('@').next().unwrap_or_default().to_owned(),
        Some(Host::Unix(folder)) => folder.display().to_string(),
        None => String::new(),
    };
    let port = config.get_ports().first().map(|port| format!(":{port}")).unwrap_or_default();
    format!("postgres://{user}{host}{port}/{}", config.get_dbname().unwrap_or_default())
}

/// How to reach the database, and what to call it in messages.
pub struct Endpoint {
    /// One for each host of the URL.
    hosts: Vec<Config>,
    /// The host that was reached last, which is tried first.
    preferred: AtomicUsize,
    connect_timeout: Duration,
    tls: MakeRustlsConnect,
    pub place: String,
    /// Rises when a connection that was not in doubt fails.
    generation: Arc<AtomicU64>,
}

impl Endpoint {
    pub fn parse(url: &str) -> Result<Self, StoreError> {
        let place = describe(url);
        let unusable = |reason| StoreError::Unusable { place: place.clone(), reason };
        let (url, options) = TlsOptions::take_from(url);
        let mut config = url.parse::<Config>().map_err(|error| unusable(one_line(&error)))?;
        let (mode, tls) = options.resolve().map_err(unusable)?;
        // PostgreSQL has no TLS on Unix sockets, where libpq ignores `sslmode`.
        let is_local =
            config.get_hostaddrs().is_empty() && config.get_hosts().iter().all(|host| matches!(host, Host::Unix(_)));
        config.ssl_mode(if is_local { SslMode::Disable } else { mode });
        if config.get_application_name().is_none() {
            config.application_name("queuebridge");
        }
        let connect_timeout = config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        let (hosts, preferred, generation) = (hosts::split(&config), AtomicUsize::default(), Arc::default());
        Ok(Self { hosts, preferred, connect_timeout, tls, place, generation })
    }

    /// To the first host that takes writes. If none does, the error is that of the preferred one.
    pub fn connect(&self) -> Result<Connection, StoreError> {
        let preferred = self.preferred.load(SeqCst);
        self.connect_to(preferred).or_else(|error| {
            let mut others = (0..self.hosts.len()).filter(|host| *host != preferred);
            others.find_map(|host| self.connect_to(host).ok()).ok_or(error)
        })
    }

    fn connect_to(&self, host: usize) -> Result<Connection, StoreError> {
        let runtime = Builder::new_current_thread().enable_all().build().map_err(|error| self.unavailable(&error))?;
        let generation = self.generation.clone();
        let driver = Driver { runtime: Some(runtime), opened_in: generation.load(SeqCst), generation };
        let (config, is_unreplicated) = (&self.hosts[host], Arc::new(AtomicBool::default()));
        let connect = async {
            let (client, mut connection) = match config.connect(self.tls.clone()).await {
                // As in libpq, `prefer` does without TLS when the handshake fails or the server admits only plain sessions.
                Err(first) if config.get_ssl_mode() == SslMode::Prefer => {
                    let plain = config.clone().ssl_mode(SslMode::Disable).connect(self.tls.clone()).await;
                    plain.map_err(|second| if first.as_db_error().is_some() { first } else { second })?
                }
                outcome => outcome?,
            };
            let is_unreplicated = is_unreplicated.clone();
            tokio::spawn(async move {
                while let Some(Ok(message)) = std::future::poll_fn(|cx| connection.poll_message(cx)).await {
                    if matches!(message, AsyncMessage::Notice(it) if it.routine() == Some(STANDBY_WAIT_ROUTINE)) {
                        is_unreplicated.store(true, SeqCst);
                    }
                }
            });
            client.batch_execute(include_str!("session.sql")).await?;
            Ok(client)
        };
        let client = driver.run(self.connect_timeout, connect).map_err(|error| self.unavailable(&error))?;
        self.preferred.store(host, SeqCst);
        Ok(Connection { client, statements: HashMap::new(), timeout: CALL_TIMEOUT, is_unreplicated, driver })
    }

    /// Makes a call on an idle connection, or on a new one if that is closed or in doubt. `call` must be safe to repeat.
    pub fn call<T>(
        &self,
        idle: Option<Connection>,
        call: impl Fn(&mut Connection) -> Result<T, CallError>,
    ) -> Result<(Connection, T), StoreError> {
        if let Some(mut connection) = idle.filter(|idle| !idle.driver.is_in_doubt()) {
            match call(&mut connection) {
                Ok(answer) => return Ok((connection, answer)),
                // The database may have restarted since the connection was last used.
                Err(CallError::Postgres(_)) => {}
                Err(error) => return Err(self.unavailable(&error)),
            }
        }
        let mut connection = self.connect()?;
        let answer = call(&mut connection).map_err(|error| self.unavailable(&error))?;
        Ok((connection, answer))
    }

    pub fn unavailable(&self, error: &dyn Error) -> StoreError {
        StoreError::Unavailable { place: self.place.clone(), reason: one_line(error) }
    }
}

/// The error with its causes: tokio-postgres keeps what the server said in the source.
fn one_line(error: &dyn Error) -> String {
    let mut line = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| Error::source(*cause)) {
        line = format!("{line}: {cause}");
    }
    line.replace('\n', " ")
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error(transparent)]
    Postgres(#[from] tokio_postgres::Error),
    #[error("no answer within {0:.1?}")]
    Silent(Duration),
    #[error("a commit's wait for the synchronous standby was cancelled")]
    Unreplicated,
}

/// Drop a connection after an error: a call that timed out may still be running on it.
pub struct Connection {
    client: Client,
    statements: HashMap<&'static str, Statement>,
    timeout: Duration,
    is_unreplicated: Arc<AtomicBool>,
    driver: Driver,
}

impl Connection {
    pub fn with_timeout(&mut self, timeout: Duration) -> &mut Self {
        self.timeout = timeout;
        self
    }

    /// Runs one statement as a transaction, in one round trip after its first use.
    pub fn query(&mut self, sql: &'static str, parameters: Parameters) -> Result<Vec<Row>, CallError> {
        let outcome = self.driver.run(self.timeout, async {
            let statement = match self.statements.get(sql) {
                Some(statement) => statement,
                None => self.statements.entry(sql).or_insert(self.client.prepare(sql).await?),
            };
            self.client.query(statement, parameters).await
        });
        self.judge(outcome)
    }

    /// Runs several statements as one transaction.
    pub fn script(&self, sql: &str) -> Result<(), CallError> {
        self.judge(self.driver.run(self.timeout, self.client.batch_execute(sql)))
    }

    fn judge<T>(&self, outcome: Result<T, CallError>) -> Result<T, CallError> {
        let outcome = if self.is_unreplicated.swap(false, SeqCst) { Err(CallError::Unreplicated) } else { outcome };
        outcome.inspect_err(|_| _ = self.driver.generation.fetch_max(self.driver.opened_in + 1, SeqCst))
    }
}

/// A runtime that, unlike a bare one, may be dropped inside another.
struct Driver {
    runtime: Option<Runtime>,
    generation: Arc<AtomicU64>,
    opened_in: u64,
}

impl Driver {
    fn is_in_doubt(&self) -> bool {
        self.generation.load(SeqCst) != self.opened_in
    }

    fn run<T>(
        &self,
        limit: Duration,
        call: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, CallError> {
        let (runtime, started) = (self.runtime.as_ref().expect("the runtime is taken only on drop"), Instant::now());
        runtime.block_on(async {
            let mut call = std::pin::pin!(call);
            loop {
                if let Ok(outcome) = tokio::time::timeout(TIMEOUT_POLL, &mut call).await {
                    return Ok(outcome?);
                }
                if started.elapsed() >= if self.is_in_doubt() { limit.min(LEASE) } else { limit } {
                    return Err(CallError::Silent(started.elapsed()));
                }
            }
        })
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

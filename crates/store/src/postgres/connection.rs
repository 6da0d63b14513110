//! Blocking connections to PostgreSQL. Each runs on its caller's thread, and each call ends within a time limit.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Config, Row, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::roster::LEASE;
use super::tls::TlsOptions;
use crate::StoreError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than the statement time-out in `session.sql`, so it only ends calls to a server that has gone silent.
const CALL_TIMEOUT: Duration = Duration::from_secs(35);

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
    config: Config,
    tls: MakeRustlsConnect,
    pub place: String,
    /// When a renewal of this node's lease was last answered.
    answered: Arc<Mutex<Option<Instant>>>,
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
        Ok(Self { config, tls, place, answered: Arc::default() })
    }

    pub fn connect(&self) -> Result<Connection, StoreError> {
        let runtime = Builder::new_current_thread().enable_all().build().map_err(|error| self.unavailable(&error))?;
        let driver = Driver { runtime: Some(runtime), answered: self.answered.clone() };
        let limit = self.config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        let connect = async {
            let (client, connection) = match self.config.connect(self.tls.clone()).await {
                // As in libpq, `prefer` does without TLS when the handshake fails or the server admits only plain sessions.
                Err(first) if self.config.get_ssl_mode() == SslMode::Prefer => {
                    let plain = self.config.clone().ssl_mode(SslMode::Disable).connect(self.tls.clone()).await;
                    plain.map_err(|second| if first.as_db_error().is_some() { first } else { second })?
                }
                outcome => outcome?,
            };
            tokio::spawn(connection);
            client.batch_execute(include_str!("session.sql")).await?;
            Ok(client)
        };
        let client = driver.run(limit, connect).map_err(|error| self.unavailable(&error))?;
        Ok(Connection { client, statements: HashMap::new(), timeout: CALL_TIMEOUT, driver })
    }

    /// Makes a call on an idle connection, or on a new one if that has closed. `call` must be safe to repeat.
    pub fn call<T>(
        &self,
        idle: Option<Connection>,
        call: impl Fn(&mut Connection) -> Result<T, CallError>,
    ) -> Result<(Connection, T), StoreError> {
        if let Some(mut connection) = idle {
            match call(&mut connection) {
                Ok(answer) => return Ok((connection, answer)),
                Err(error @ CallError::Silent(_)) => return Err(self.unavailable(&error)),
                // The database may have restarted since the connection was last used.
                Err(CallError::Postgres(_)) => {}
            }
        }
        let mut connection = self.connect()?;
        let answer = call(&mut connection).map_err(|error| self.unavailable(&error))?;
        Ok((connection, answer))
    }

    pub fn note_answer(&self) {
        *self.answered.lock() = Some(Instant::now());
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
}

/// Drop a connection after an error: a call that timed out may still be running on it.
pub struct Connection {
    client: Client,
    statements: HashMap<&'static str, Statement>,
    timeout: Duration,
    driver: Driver,
}

impl Connection {
    pub fn with_timeout(&mut self, timeout: Duration) -> &mut Self {
        self.timeout = timeout;
        self
    }

    /// Runs one statement as a transaction, in one round trip after its first use.
    pub fn query(&mut self, sql: &'static str, parameters: Parameters) -> Result<Vec<Row>, CallError> {
        self.driver.run(self.timeout, async {
            let statement = match self.statements.get(sql) {
                Some(statement) => statement,
                None => self.statements.entry(sql).or_insert(self.client.prepare(sql).await?),
            };
            self.client.query(statement, parameters).await
        })
    }

    /// Runs several statements as one transaction.
    pub fn script(&self, sql: &str) -> Result<(), CallError> {
        self.driver.run(self.timeout, self.client.batch_execute(sql))
    }
}

/// A runtime that, unlike a bare one, may be dropped inside another.
struct Driver {
    runtime: Option<Runtime>,
    answered: Arc<Mutex<Option<Instant>>>,
}

impl Driver {
    fn run<T>(
        &self,
        limit: Duration,
        call: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, CallError> {
        let (runtime, started) = (self.runtime.as_ref().expect("the runtime is taken only on drop"), Instant::now());
        runtime.block_on(async {
            let mut call = std::pin::pin!(call);
            loop {
                // Once the lease has run out too, nobody is served by waiting longer.
                let lapse = self.answered.lock().map(|answered| answered.max(started) + LEASE);
                let end = lapse.map_or(started + limit, |lapse| lapse.min(started + limit));
                if end <= Instant::now() {
                    return Err(CallError::Silent(started.elapsed()));
                }
                if let Ok(outcome) = tokio::time::timeout_at(end.into(), &mut call).await {
                    return Ok(outcome?);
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

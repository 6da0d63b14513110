//! Blocking connections to PostgreSQL. Each runs on its caller's thread, and each call ends within a time limit.

use std::collections::HashMap;
use std::error::Error;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Config, Row, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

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
        Ok(Self { config, tls, place })
    }

    pub fn connect(&self) -> Result<Connection, StoreError> {
        let runtime = Builder::new_current_thread().enable_all().build().map_err(|error| self.unavailable(&error))?;
        let driver = Driver(Some(runtime));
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
        Ok(Connection { client, statements: HashMap::new(), driver })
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
    #[error("no answer within {0:?}")]
    Silent(Duration),
}

impl CallError {
    pub fn is_lock_timeout(&self) -> bool {
        matches!(self, Self::Postgres(error) if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE))
    }
}

/// Drop a connection after an error: a call that timed out may still be running on it.
pub struct Connection {
    client: Client,
    statements: HashMap<&'static str, Statement>,
    driver: Driver,
}

impl Connection {
    /// Runs one statement as a transaction, in one round trip after its first use.
    pub fn query(&mut self, sql: &'static str, parameters: Parameters) -> Result<Vec<Row>, CallError> {
        self.driver.run(CALL_TIMEOUT, async {
            let statement = match self.statements.get(sql) {
                Some(statement) => statement,
                None => self.statements.entry(sql).or_insert(self.client.prepare(sql).await?),
            };
            self.client.query(statement, parameters).await
        })
    }

    /// Runs several statements as one transaction.
    pub fn script(&self, sql: &str) -> Result<(), CallError> {
        self.driver.run(CALL_TIMEOUT, self.client.batch_execute(sql))
    }
}

/// A runtime that, unlike a bare one, may be dropped inside another.
struct Driver(Option<Runtime>);

impl Driver {
    fn run<T>(
        &self,
        limit: Duration,
        call: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, CallError> {
        let runtime = self.0.as_ref().expect("the runtime is taken only on drop");
        let outcome = runtime.block_on(async { tokio::time::timeout(limit, call).await });
        Ok(outcome.map_err(|_| CallError::Silent(limit))??)
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

//! A connection: credentials, and how far they have been shown to work.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use outbound::destination::{self, Authorization, HttpParameters, OAuth};
use outbound::failure::{ErrorCode, Failure, Retry};
use serde::{Deserialize, Serialize};
use shard::Timestamp;

use super::{method, timeout, without_id};
use crate::catalog::Definition;
use crate::engine::Engine;
use crate::keyring::{KeyError, Protection};

/// The first and the longest pause between tries at a token endpoint that cannot be reached (ours).
const AUTHORIZE_PAUSE_MIN: Duration = Duration::from_secs(1);
const AUTHORIZE_PAUSE_MAX: Duration = Duration::from_secs(600);

/// It has no `Debug`, as it holds secrets.
#[derive(Clone, Serialize, Deserialize)]
pub struct Connection {
    pub arn: String,
    pub name: String,
    pub description: Option<String>,
    /// Names the credentials in replies.
    pub secret_arn: String,
    pub authorization_type: String,
    /// Deauthorizing erases them.
    pub credentials: Option<Credentials>,
    pub parameters: Option<HttpParameters>,
    pub state: ConnectionState,
    pub state_reason: Option<String>,
    pub created_at: Timestamp,
    pub modified_at: Timestamp,
    pub authorized_at: Timestamp,
    /// It is sealed even if it names no key.
    pub protection: Protection,
    /// Holds the OAuth token. Start it afresh when the credentials or the parameters change.
    #[serde(skip)]
    pub session: OnceLock<Result<Arc<destination::Connection>, Failure>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Credentials {
    Basic { username: String, password: String },
    ApiKey { name: String, value: String },
    OAuth { endpoint: String, method: String, client_id: String, secret: String, parameters: Option<HttpParameters> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConnectionState {
    /// The token endpoint has not answered yet. Deliveries are tried all the same.
    Authorizing,
    /// The token endpoint gave no verdict. It is asked again, and deliveries are tried all the same.
    Unreachable,
    Authorized,
    Deauthorized,
}

impl Definition for Connection {
    const KIND: &'static str = "connection";

    fn name(&self) -> &str {
        without_id(&self.arn)
    }

    fn sealing(&self) -> Option<(&Protection, Self)> {
        let session = OnceLock::new();
        Some((
            &self.protection,
            Self { credentials: None, parameters: None, state_reason: None, session, ..self.clone() },
        ))
    }

    fn locked(self, error: KeyError) -> Self {
        let (state, state_reason) = (ConnectionState::Deauthorized, Some(error.to_string()));
        Self { state, state_reason, protection: self.protection.lock(error), ..self }
    }

    fn changed(engine: &Arc<Engine>, _old: Option<&Arc<Self>>, new: Option<&Arc<Self>>) {
        let is_undecided = |state| matches!(state, ConnectionState::Authorizing | ConnectionState::Unreachable);
        if let Some(new) = new.filter(|new| is_undecided(new.state)) {
            engine.spawn_duty(authorize(engine.clone(), new.clone()));
        }
    }
}

impl Connection {
    /// Fails if the connection is deauthorized, or could never be used.
    pub fn open(&self) -> Result<Arc<destination::Connection>, Failure> {
        // The key may be back before the retries end.
        self.protection
            .check()
            .map_err(|error| Failure::transient(Failure::from(error.clone()).code, error.to_string()))?;
        let Some(credentials) = self.credentials.as_ref().filter(|_| self.state != ConnectionState::Deauthorized)
        else {
            let reason = self.state_reason.as_deref().unwrap_or_default();
            let message = format!("The connection {} is deauthorized. {reason}", self.name);
            return Err(Failure::permanent(ErrorCode::NoPermissions, message.trim_end()));
        };
        let open = || {
            let parameters = self.parameters.clone().unwrap_or_default();
            destination::Connection::new(credentials.clone().authorization()?, parameters).map(Arc::new)
        };
        self.session.get_or_init(open).clone()
    }
}

impl Credentials {
    fn authorization(self) -> Result<Authorization, Failure> {
        Ok(match self {
            Self::Basic { username, password } => Authorization::Basic { username, password },
            Self::ApiKey { name, value } => Authorization::ApiKey { name, value },
            Self::OAuth { endpoint, method: name, client_id, secret, parameters } => Authorization::OAuth(OAuth {
                endpoint,
                method: method(&name)?,
                client_id,
                client_secret: secret,
                parameters: parameters.unwrap_or_default(),
            }),
        })
    }
}

/// Asks for a first token until the endpoint gives a verdict, and records each new state, unless the connection has changed.
async fn authorize(engine: Arc<Engine>, connection: Arc<Connection>) {
    let mut pause = if connection.state == ConnectionState::Unreachable { AUTHORIZE_PAUSE_MIN } else { Duration::ZERO };
    loop {
        engine.clock.sleep_until(engine.clock.now() + pause).await;
        let verdict = async { connection.open()?.authorize(&engine.client, timeout(&engine)).await }.await;
        if let Ok(mut edit) = engine.edit().await {
            if !engine.connection(&connection.arn).is_some_and(|current| Arc::ptr_eq(&current, &connection)) {
                return;
            }
            let judged = judge(&connection, verdict, engine.clock.now());
            // AWS still shows a new connection as authorizing when its endpoint has failed at once.
            if let Some(judged) = judged.filter(|it| it.state != ConnectionState::Unreachable || !pause.is_zero()) {
                edit.put(judged);
                if edit.commit().await.is_ok() {
                    return;
                }
            }
        }
        pause = (pause * 2).clamp(AUTHORIZE_PAUSE_MIN, AUTHORIZE_PAUSE_MAX);
    }
}

fn judge(connection: &Connection, verdict: Result<(), Failure>, now: Timestamp) -> Option<Connection> {
    let connection = connection.clone();
    match verdict {
        Ok(()) => Some(Connection {
            state: ConnectionState::Authorized,
            state_reason: None,
            authorized_at: now,
            ..connection
        }),
        Err(failure) if failure.retry == Retry::Never || failure.code == ErrorCode::NoPermissions => {
            tracing::warn!("connection {} is deauthorized: {:?}", connection.arn, failure.message);
            Some(Connection { state: ConnectionState::Deauthorized, state_reason: Some(failure.message), ..connection })
        }
        Err(failure) => {
            tracing::warn!("connection {} has no token yet: {:?}", connection.arn, failure.message);
            let (state, state_reason) = (ConnectionState::Unreachable, Some(failure.message));
            (connection.state != state).then_some(Connection { state, state_reason, ..connection })
        }
    }
}

//! The records of stacks, within the caller's account. Resources are changed through the AWS APIs, never here.

use std::sync::Arc;

use axum::extract::State;
use axum::{Extension, Json};
use engine::Engine;
use engine::access::{Identity, Resource};
use engine::keyring::Protection;
use engine::queues::QueueUrl;
use engine::stacks::{Stack, StackEntry, StackError};
use http::header::HOST;
use http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::json;
use stack::{Changes, Entry, Links, Site};
use uuid::Uuid;

use super::Answer;
use crate::auth::Demand;
use crate::server::{Server, Transport};

/// AWS's limit.
const NAME_CHARS_MAX: usize = 128;
/// Lets a key become the keeper of a stack that another keeps.
const TAKE_OVER: &str = "queuebridge:TakeOverStack";

type Refusal = (StatusCode, String);

/// One apply of one stack.
#[derive(Clone, Serialize, Deserialize)]
pub struct Session {
    pub region: String,
    pub stack: String,
    /// Who holds the lease. A dry run takes none.
    pub holder: Option<Uuid>,
    /// Consent to acting on a record that another keeper wrote.
    #[serde(default)]
    pub takes_over: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Save {
    pub session: Session,
    pub changes: Changes,
}

#[derive(Serialize, Deserialize)]
pub struct Close {
    pub session: Session,
    pub is_destroyed: bool,
}

impl Session {
    fn key(&self, account: &str) -> Result<String, Refusal> {
        let Self { region, stack, .. } = self;
        for (what, name) in [("a region", region), ("a stack's name", stack)] {
            let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
            if !is_plain || !(1..=NAME_CHARS_MAX).contains(&name.len()) {
                return Err((
                    StatusCode::BAD_REQUEST,
                    format!("{what} is 1 to {NAME_CHARS_MAX} letters, digits and hyphens"),
                ));
            }
        }
        Ok(format!("{account}/{region}/{stack}"))
    }

    /// `None` while another apply holds the lease. `origin` is the scheme and host by which the caller came.
    pub async fn open(
        &self,
        engine: &Arc<Engine>,
        caller: &Identity,
        origin: Option<(&str, &str)>,
    ) -> Result<Option<stack::State>, Refusal> {
        let (account, Self { region, stack, holder, takes_over }) = (caller.account(), self);
        let (key, keeper) = (self.key(account)?, (!caller.is_unrestricted()).then(|| caller.principal_arn().into()));
        if let Some(holder) = holder {
            if !Stack::acquire(engine, &key, *holder, keeper, *takes_over).await.map_err(refusal)? {
                return Ok(None);
            }
        } else if !takes_over {
            // Reading is not for others either: guesses of a secret can be tested against its digest.
            Stack::check_keeper(engine, &key, &keeper).map_err(refusal)?;
        }
        let site = Site {
            stack: stack.clone(),
            account: account.into(),
            region: region.clone(),
            queue_url_prefix: QueueUrl { region, account, name: "" }.text(&engine.settings, origin),
            functions: engine.settings.functions.keys().cloned().collect(),
            allows_uploads: engine.settings.allow_function_uploads,
        };
        let mut state = stack::State { site, ..stack::State::default() };
        let siblings = format!("{account}/{region}/");
        for other in engine.catalog.list::<Stack>(&siblings) {
            let links: Option<Links> =
                other.links.clone().map(serde_json::from_value).transpose().map_err(unreadable)?;
            if other.key == key {
                state.links = links;
            } else {
                state.others.insert(other.key[siblings.len()..].into(), links.unwrap_or_default());
            }
        }
        for stored in engine.catalog.list::<StackEntry>(&format!("{key}/")) {
            let mut entry = Entry::deserialize(&stored.summary).map_err(unreadable)?;
            entry.digest.clone_from(&stored.digest);
            state.entries.insert(stored.key[key.len() + 1..].into(), entry);
        }
        Ok(Some(state))
    }

    pub async fn save(&self, engine: &Arc<Engine>, account: &str, changes: Changes) -> Result<(), Refusal> {
        let stack = self.key(account)?;
        let stored = |(key, entry): (String, Option<Entry>)| {
            let key = format!("{stack}/{key}");
            let entry = entry.map(|mut entry| StackEntry {
                key: key.clone(),
                digest: entry.digest.take(),
                protection: entry.is_confidential.then(Protection::default),
                summary: json!(entry),
            });
            (key, entry)
        };
        let (entries, links) =
            (changes.entries.into_iter().map(stored).collect(), changes.links.map(|links| json!(links)));
        Stack::save(engine, &stack, self.holder.unwrap_or_default(), entries, links).await.map_err(refusal)
    }

    pub async fn close(&self, engine: &Arc<Engine>, account: &str, is_destroyed: bool) -> Result<(), Refusal> {
        Stack::release(engine, &self.key(account)?, self.holder.unwrap_or_default(), is_destroyed)
            .await
            .map_err(refusal)
    }
}

fn refusal(error: StackError) -> Refusal {
    let status = match error {
        StackError::Superseded | StackError::Kept(_) => StatusCode::CONFLICT,
        StackError::Limit(..) => StatusCode::BAD_REQUEST,
        StackError::Key(_) | StackError::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
    };
    (status, error.to_string())
}

fn unreadable(error: serde_json::Error) -> Refusal {
    (StatusCode::INTERNAL_SERVER_ERROR, format!("the record of a stack cannot be read: {error}"))
}

pub async fn open(
    State(server): State<Arc<Server>>,
    Extension(caller): Extension<Arc<Identity>>,
    Extension(transport): Extension<Transport>,
    headers: HeaderMap,
    Json(session): Json<Session>,
) -> Answer<Option<stack::State>> {
    if session.takes_over {
        let stacks = format!("arn:aws:queuebridge::{}:stacks", caller.account());
        let demand = Demand { identity: &caller, context: transport.context(), action: TAKE_OVER };
        demand.private(Resource::new(&stacks)).map_err(|error| (StatusCode::FORBIDDEN, error.message().to_owned()))?;
    }
    let origin = headers.get(HOST).and_then(|host| Some((transport.scheme(), host.to_str().ok()?)));
    session.open(&server.engine, &caller, origin).await.map(Json)
}

pub async fn save(
    State(server): State<Arc<Server>>,
    Extension(caller): Extension<Arc<Identity>>,
    Json(Save { session, changes }): Json<Save>,
) -> Answer<()> {
    session.save(&server.engine, caller.account(), changes).await.map(Json)
}

pub async fn close(
    State(server): State<Arc<Server>>,
    Extension(caller): Extension<Arc<Identity>>,
    Json(Close { session, is_destroyed }): Json<Close>,
) -> Answer<()> {
    session.close(&server.engine, caller.account(), is_destroyed).await.map(Json)
}

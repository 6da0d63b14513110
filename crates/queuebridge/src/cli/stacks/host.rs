//! How a deployment reaches its server: over the network with the caller's key, or in process as the operator.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use engine::access::{DEFAULT_ACCOUNT, Identity};
use engine::stacks::LEASE;
use http::header::AUTHORIZATION;
use serde_json::Value;
use stack::{Changes, Code, Host, State};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;
use wire::client::{Refusal, Request};
use wire::sqs::error::QUEUE_DELETED_RECENTLY;

use super::files;
use crate::api;
use crate::auth::Visitor;
use crate::cli::client::{Connection, read};
use crate::control::stacks::{Close, Save, Session};
use crate::server::{Server, Transport};

const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// A little more than the time for which SQS keeps a deleted queue's name taken.
const NAME_WAIT: Duration = Duration::from_secs(65);

pub enum Link {
    Remote(Box<Connection>),
    Local(Arc<Server>),
}

impl Link {
    async fn open(&self, session: &Session) -> anyhow::Result<Option<State>> {
        match self {
            Self::Remote(connection) => connection.call("stacks/open", session).await,
            Self::Local(server) => {
                session.open(&server.engine, &Identity::root("aws", DEFAULT_ACCOUNT), None).await.map_err(plain)
            }
        }
    }

    async fn save(&self, session: &Session, changes: Changes) -> anyhow::Result<()> {
        match self {
            Self::Remote(connection) => {
                connection.call("stacks/save", &Save { session: session.clone(), changes }).await
            }
            Self::Local(server) => session.save(&server.engine, DEFAULT_ACCOUNT, changes).await.map_err(plain),
        }
    }

    async fn close(&self, session: Session, is_destroyed: bool) -> anyhow::Result<()> {
        match self {
            Self::Remote(connection) => connection.call("stacks/close", &Close { session, is_destroyed }).await,
            Self::Local(server) => session.close(&server.engine, DEFAULT_ACCOUNT, is_destroyed).await.map_err(plain),
        }
    }

    async fn call(&self, request: &Request, region: &str) -> anyhow::Result<Result<Value, Refusal>> {
        let endpoint = match self {
            Self::Remote(connection) => connection.endpoint(),
            Self::Local(server) => &server.engine.settings.endpoint_url,
        };
        let (mut encoded, service) = (request.encode(endpoint)?, request.service.name());
        // A request tells its region only in its credential, also where no signature replaces this one.
        let scope = format!("AWS4-HMAC-SHA256 Credential=none/19700101/{region}/{service}/aws4_request");
        encoded.headers_mut().insert(AUTHORIZATION, scope.try_into()?);
        match self {
            Self::Remote(connection) => {
                let (head, body) = connection.send(encoded, service).await?.into_parts();
                Ok(request.decode(head.status, &head.headers, &read(body).await?))
            }
            Self::Local(server) => {
                let ((parts, body), transport) =
                    (encoded.into_parts(), Transport { peer: Ipv4Addr::LOCALHOST.into(), is_tls: false });
                let response = api::answer(server, transport, &Visitor::operator(&parts), &parts, body).await;
                Ok(request.decode(response.status(), response.headers(), response.body()))
            }
        }
    }
}

fn plain((_, reason): (http::StatusCode, String)) -> anyhow::Error {
    anyhow!(reason)
}

pub struct Applier {
    link: Arc<Link>,
    session: Session,
    /// The template's.
    folder: PathBuf,
    /// What was planned is what is applied, and functions often share their code.
    zips: RefCell<BTreeMap<Code, String>>,
    renewal: Option<AbortOnDropHandle<()>>,
}

impl Applier {
    /// Waits for the stack's lease, and keeps it until [`close`](Self::close).
    pub async fn open(link: Link, session: Session, folder: PathBuf) -> anyhow::Result<(Self, State)> {
        let (link, mut is_waiting) = (Arc::new(link), false);
        let state = loop {
            if let Some(state) = link.open(&session).await? {
                break state;
            }
            if !std::mem::replace(&mut is_waiting, true) {
                eprintln!("Waiting for another apply of the stack {} to end.", session.stack);
            }
            sleep(RETRY_PAUSE).await;
        };
        let renewal =
            session.holder.map(|_| AbortOnDropHandle::new(tokio::spawn(renew(link.clone(), session.clone()))));
        Ok((Self { link, session, folder, zips: RefCell::default(), renewal }, state))
    }

    pub async fn close(self, is_destroyed: bool) -> anyhow::Result<()> {
        let Some(renewal) = self.renewal else { return Ok(()) };
        drop(renewal);
        self.link.close(self.session, is_destroyed).await
    }
}

/// A lost lease is noticed by the save that comes before each change.
async fn renew(link: Arc<Link>, session: Session) {
    loop {
        sleep(LEASE / 4).await;
        _ = link.save(&session, Changes::default()).await;
    }
}

impl Host for Applier {
    async fn call(&self, request: &Request) -> Result<Result<Value, Refusal>, String> {
        let mut deadline = None;
        loop {
            match self.link.call(request, &self.session.region).await.map_err(|error| format!("{error:#}"))? {
                Err(refusal)
                    if refusal.code == QUEUE_DELETED_RECENTLY.shape
                        && deadline.is_none_or(|end| Instant::now() < end) =>
                {
                    deadline.get_or_insert_with(|| {
                        eprintln!("Waiting for a deleted queue's name to be free. {}", refusal.message);
                        Instant::now() + NAME_WAIT
                    });
                    sleep(RETRY_PAUSE).await;
                    self.save(Changes::default()).await?;
                }
                answer => return Ok(answer),
            }
        }
    }

    async fn save(&self, changes: Changes) -> Result<(), String> {
        self.link.save(&self.session, changes).await.map_err(|error| format!("{error:#}"))
    }

    fn package(&self, code: &Code) -> Result<String, String> {
        let mut zips = self.zips.borrow_mut();
        if !zips.contains_key(code) {
            let zip = files::zip(&self.folder, code).map_err(|error| format!("{error:#}"))?;
            zips.insert(code.clone(), BASE64_STANDARD.encode(zip));
        }
        Ok(zips[code].clone())
    }
}

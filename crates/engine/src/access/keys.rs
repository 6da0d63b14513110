//! The operator's keys, and who is behind an access key id.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use parking_lot::RwLock;
use tokio::sync::Notify;
use tokio::sync::futures::Notified;

use super::session::SessionKey;
use super::{DEFAULT_ACCOUNT, Identity, is_account};
use crate::engine::Engine;
use crate::policy::IdentityPolicy;

pub struct Key {
    pub id: String,
    pub secret: String,
    pub account: String,
    /// Without one, the key may do anything in its account.
    pub policy: Option<IdentityPolicy>,
    /// The administrator is its account's root, and may also act on the server as a whole. It has no policy.
    pub is_administrator: bool,
}

#[derive(Clone)]
pub struct Credential {
    pub identity: Arc<Identity>,
    /// What the request's signature must be verified against. `None` only while the server has no keys.
    pub secret: Option<Arc<str>>,
}

/// With none, every caller is the root of the account that it names.
#[derive(Clone, Default)]
pub struct Keys(HashMap<String, Credential>);

impl Keys {
    /// The error names a key's id, never its secret.
    pub fn new(keys: impl IntoIterator<Item = Key>) -> Result<Self, String> {
        let mut table = HashMap::default();
        for key in keys {
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"+=.@_-".contains(&byte);
            let fault = match &key {
                Key { id, .. } if id.is_empty() || !id.bytes().all(is_plain) => "an id is letters, digits and +=.@_-",
                Key { id, .. } if table.contains_key(id) => "another key has this id",
                Key { secret, .. } if secret.is_empty() => "the secret is empty",
                Key { account, .. } if !is_account(account) => "an account is 12 digits",
                Key { policy: Some(_), is_administrator: true, .. } => "the administrator cannot have a policy",
                Key { id, secret, .. } => {
                    let credential =
                        Credential { identity: Identity::of_key(&key).into(), secret: Some(secret.as_str().into()) };
                    table.insert(id.clone(), credential);
                    continue;
                }
            };
            return Err(format!("key {}: {fault}", key.id));
        }
        Ok(Self(table))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl std::fmt::Debug for Keys {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_set().entries(self.0.keys()).finish()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unidentified {
    /// The server has keys, and the request names none.
    Missing,
    UnknownKey,
    /// The session token was not issued here for this key id, is from before there were keys, or its role or key
    /// is gone.
    InvalidToken,
    ExpiredToken,
}

pub struct Access {
    keys: RwLock<Keys>,
    /// Signs the sessions of functions' processes, which end with this server. It is never stored.
    pub(super) process_key: SessionKey,
    /// Nearly every caller of a server without keys.
    default_root: Arc<Identity>,
    generation: AtomicU64,
    outdated: Notify,
}

/// Remembers that something was allowed, until keys or definitions next change.
#[derive(Debug, Default)]
pub(crate) struct Admission(AtomicU64);

impl Admission {
    /// `generation` was read before anything that `ask` looks at.
    pub fn check<E>(&self, generation: u64, ask: impl FnOnce() -> Result<(), E>) -> Result<(), E> {
        if self.0.load(Ordering::Relaxed) != generation {
            ask()?;
            self.0.store(generation, Ordering::Relaxed);
        }
        Ok(())
    }
}

impl Access {
    pub(crate) fn new(keys: Keys) -> Self {
        let default_root = Identity::root("aws", DEFAULT_ACCOUNT).administrator().unverified().into();
        Self {
            keys: keys.into(),
            process_key: SessionKey::random(),
            default_root,
            generation: 1.into(),
            outdated: Notify::new(),
        }
    }

    pub fn has_keys(&self) -> bool {
        !self.keys.read().is_empty()
    }

    /// Holds for every request and background call that starts afterwards.
    pub fn replace_keys(&self, keys: Keys) {
        *self.keys.write() = keys;
        self.outdate_verdicts();
    }

    pub(super) fn key(&self, id: &str) -> Option<Credential> {
        self.keys.read().0.get(id).cloned()
    }

    /// The key that `caller` is, or has signed in with.
    pub(super) fn key_id_of(&self, caller: &Identity) -> Option<String> {
        self.keys.read().0.iter().find(|(_, key)| key.identity.arn() == caller.arn()).map(|(id, _)| id.clone())
    }

    /// Never zero. A verdict reached after reading it holds for as long as it stays the same.
    pub(crate) fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    /// Called once a change of keys or definitions is visible.
    pub(crate) fn outdate_verdicts(&self) {
        self.generation.fetch_add(1, Ordering::Release);
        self.outdated.notify_waiters();
    }

    /// Ends when the generation next changes after this call.
    pub(crate) fn changed(&self) -> Notified<'_> {
        self.outdated.notified()
    }
}

impl Engine {
    /// Who a request claims to be. The claim is true once its signature agrees with the credential's secret.
    pub fn identify(
        &self,
        access_key_id: Option<&str>,
        session_token: Option<&str>,
        region: &str,
    ) -> Result<Credential, Unidentified> {
        if !self.access.has_keys() {
            return Ok(Credential {
                identity: self.identify_unverified(access_key_id, session_token, region)?,
                secret: None,
            });
        }
        match (access_key_id, session_token) {
            (None, _) => Err(Unidentified::Missing),
            (Some(id), None) => self.access.key(id).map_or_else(|| self.resume_sign_in(id), Ok),
            (Some(id), Some(token)) => {
                let opened = self.open_session(id, token).filter(|(session, _)| !session.is_unverified);
                self.resume_session(opened.ok_or(Unidentified::InvalidToken)?)
            }
        }
    }

    /// A token that was not issued here is passed over, as any key is taken.
    fn identify_unverified(
        &self,
        id: Option<&str>,
        token: Option<&str>,
        region: &str,
    ) -> Result<Arc<Identity>, Unidentified> {
        if let Some(opened) = id.zip(token).and_then(|(id, token)| self.open_session(id, token)) {
            return Ok(Arc::unwrap_or_clone(self.resume_session(opened)?.identity).unverified().into());
        }
        Ok(match (wire::partition(region), id.filter(|id| is_account(id)).unwrap_or(DEFAULT_ACCOUNT)) {
            ("aws", DEFAULT_ACCOUNT) => self.access.default_root.clone(),
            (partition, account) => Identity::root(partition, account).administrator().unverified().into(),
        })
    }
}

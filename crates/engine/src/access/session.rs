//! Sessions of roles. Nothing is stored for one: its token says what it is, under a signature, and its secret is
//! derived from that. It carries no rights, so it follows its role's policies and ends with the role.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::hmac;
use ring::rand::{SystemRandom, generate};
use serde::{Deserialize, Serialize};
use shard::Timestamp;

use super::grant::ASSUME_ROLE;
use super::identity::RoleSession;
use super::{
    Access, Author, Context, Credential, Denied, Grant, Identity, Reason, Resource, Role, Unidentified, account_of,
    unique_id,
};
use crate::clock::Clock;
use crate::driver::Unavailable;
use crate::engine::Engine;
use crate::functions::Function;
use crate::keyring::{Key, KeyError, Protection};
use crate::targets::Service;

/// A session's length, and a role's longest, unless they are given (AWS).
pub const SESSION_SECONDS_DEFAULT: u32 = 3600;
/// The longest session (AWS).
const FUNCTION_SESSION: Duration = Duration::from_secs(12 * 3600);
/// Makes a secret of 40 characters, as AWS's are.
const SECRET_BYTES: usize = 30;

/// Signs tokens. None is in the store, so a copy of the store cannot make them.
pub(super) struct SessionKey([u8; 32]);

#[derive(Debug, thiserror::Error)]
pub enum NoSession {
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error(transparent)]
    Key(#[from] KeyError),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Session {
    access_key_id: String,
    role_arn: String,
    name: String,
    grant: Grant,
    /// Set for a function's process, which lives by the machine's time and not by a test clock.
    function_arn: Option<String>,
    /// The console's session that it stems from, and ends with.
    sign_in: Option<String>,
    /// Anyone could have asked for it, so it holds only while the server has no keys.
    #[serde(default)]
    pub is_unverified: bool,
    expires_at: Timestamp,
}

pub struct SessionCredentials {
    pub access_key_id: String,
    pub secret_access_key: String,
    pub token: String,
    pub expires_at: Timestamp,
    pub arn: String,
    pub user_id: String,
}

/// What a function's processes act as.
pub(crate) struct FunctionRole {
    arn: String,
    role_arn: String,
    grant: Grant,
}

impl FunctionRole {
    pub fn of(function: &Function) -> Self {
        let arn = function.arn.to_string();
        let own = || Grant::new(Author::Function { arn: arn.clone() }, None);
        let grant = if function.is_configured() { own() } else { function.grant.clone() };
        Self { role_arn: function.role.clone().unwrap_or_default(), arn, grant }
    }
}

impl Session {
    fn arn(&self) -> String {
        let partition = self.role_arn.split(':').nth(1).unwrap_or_default();
        let (account, role) = (account_of(&self.role_arn), Role::name_in(&self.role_arn));
        format!("arn:{partition}:sts::{account}:assumed-role/{role}/{}", self.name)
    }

    fn user_id(&self) -> String {
        format!("{}:{}", self.grant.role_id.as_deref().unwrap_or(account_of(&self.role_arn)), self.name)
    }
}

impl SessionKey {
    pub fn random() -> Self {
        Self(generate(&SystemRandom::new()).expect("the system provides random bytes").expose())
    }

    /// Follows from the server's own key, so that sessions outlive a restart and hold wherever that key is.
    fn derived_from(own_key: &Key) -> Self {
        Self(own_key.blind(b"sessions of roles"))
    }

    /// Each purpose has a key of its own, so that a token tells nothing of its secret.
    fn key_for(&self, purpose: &str) -> hmac::Key {
        let derived = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.0), purpose.as_bytes());
        hmac::Key::new(hmac::HMAC_SHA256, derived.as_ref())
    }

    fn secret(&self, claims: &[u8]) -> String {
        BASE64.encode(&hmac::sign(&self.key_for("secret"), claims).as_ref()[..SECRET_BYTES])
    }

    fn issue(&self, session: Session) -> SessionCredentials {
        let claims = serde_json::to_vec(&session).expect("a session has string keys");
        let signature = hmac::sign(&self.key_for("token"), &claims);
        SessionCredentials {
            secret_access_key: self.secret(&claims),
            token: format!("{}.{}", BASE64.encode(&claims), BASE64.encode(signature)),
            expires_at: session.expires_at,
            arn: session.arn(),
            user_id: session.user_id(),
            access_key_id: session.access_key_id,
        }
    }

    /// The session and its secret. Nothing of a token is parsed before its signature is verified.
    fn open(&self, access_key_id: &str, token: &str) -> Option<(Session, String)> {
        let (claims, signature) = token.split_once('.')?;
        let claims = BASE64.decode(claims).ok()?;
        hmac::verify(&self.key_for("token"), &claims, &BASE64.decode(signature).ok()?).ok()?;
        let session = serde_json::from_slice::<Session>(&claims).ok()?;
        (session.access_key_id == access_key_id).then(|| (session, self.secret(&claims)))
    }
}

impl Access {
    /// Credentials for one process of a function, and how long they last.
    pub(crate) fn function_session(&self, function: &FunctionRole) -> (SessionCredentials, Duration) {
        let session = Session {
            access_key_id: unique_id("ASIA"),
            role_arn: function.role_arn.clone(),
            name: function.arn.rsplit(':').next().unwrap_or_default().into(),
            grant: function.grant.clone(),
            function_arn: Some(function.arn.clone()),
            sign_in: None,
            is_unverified: false,
            expires_at: Clock::wall() + FUNCTION_SESSION,
        };
        (self.process_key.issue(session), FUNCTION_SESSION)
    }
}

impl Engine {
    /// A role that was never created lends the caller its name and no rights.
    pub async fn assume_role(
        self: &Arc<Self>,
        caller: &Identity,
        role_arn: &str,
        name: &str,
        duration: Duration,
        context: &Context<'_>,
    ) -> Result<SessionCredentials, NoSession> {
        let role = self.role(role_arn);
        match &role {
            Some(role) => {
                caller.check_trusted(ASSUME_ROLE, Resource::with_policy(role_arn, Some(&role.trust)), context)?
            }
            None if self.role_was_deleted(role_arn) => {
                return Err(caller.denied(ASSUME_ROLE, role_arn, Reason::ResourceIsSilent).into());
            }
            None if self.access.has_keys() => caller.check(ASSUME_ROLE, Resource::new(role_arn), context)?,
            None => caller.check_own_policies(ASSUME_ROLE, role_arn, context)?,
        }
        let sign_in = caller.session.as_ref().and_then(|parent| parent.sign_in.clone());
        // With no role to delete, nothing could end a session that keeps renewing itself, not even a new secret.
        let parent = caller.session.as_ref().filter(|_| role.is_none() || sign_in.is_some());
        let duration = parent.map_or(duration, |parent| duration.min(parent.time_left));
        let own_key = match self.keyring.own_key() {
            Some(key) => key,
            None => {
                // Under an edit, no reload of keys can hide that stored secrets wait for another key. Its commit
                // brings the key to the other nodes.
                let edit = self.edit().await?;
                let key = self.key_for(&Protection::default())?;
                edit.commit().await.map(|()| key)?
            }
        };
        Ok(SessionKey::derived_from(&own_key).issue(Session {
            access_key_id: unique_id("ASIA"),
            role_arn: role_arn.into(),
            name: name.into(),
            grant: Grant::new(caller.author.clone(), role.as_deref()),
            function_arn: None,
            sign_in,
            is_unverified: caller.is_unverified,
            expires_at: self.clock.now() + duration,
        }))
    }

    pub(super) fn open_session(&self, access_key_id: &str, token: &str) -> Option<(Session, String)> {
        let of_role = || SessionKey::derived_from(&*self.keyring.own_key()?).open(access_key_id, token);
        self.access.process_key.open(access_key_id, token).or_else(of_role)
    }

    pub(super) fn resume_session(&self, (session, secret): (Session, String)) -> Result<Credential, Unidentified> {
        let Session { role_arn, grant, function_arn, .. } = &session;
        let now = function_arn.as_ref().map_or_else(|| self.clock.now(), |_| Clock::wall());
        let time_left = session.expires_at.since(now);
        if time_left.is_zero() {
            return Err(Unidentified::ExpiredToken);
        }
        if session.sign_in.as_ref().is_some_and(|id| self.resume_sign_in(id).is_err()) {
            return Err(Unidentified::InvalidToken);
        }
        let identity = match (function_arn, self.role(role_arn)) {
            (Some(arn), _) => self.assume(Service::Lambda, arn, role_arn, grant).ok(),
            (None, Some(role)) => (grant.role_id.as_ref() == Some(&role.id)).then(|| self.identity_of(role).into()),
            (None, None) if self.role_was_deleted(role_arn) => None,
            (None, None) => self.author(&grant.author, role_arn).ok(),
        };
        let identity = Arc::unwrap_or_clone(identity.ok_or(Unidentified::InvalidToken)?);
        let session =
            RoleSession { arn: session.arn(), user_id: session.user_id(), time_left, sign_in: session.sign_in };
        Ok(Credential { identity: identity.in_session(session).into(), secret: Some(secret.into()) })
    }
}

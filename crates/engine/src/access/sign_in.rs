//! Sessions of the console. One has exactly the rights of its key, and ends with sign-out, with time, or when the key
//! is removed or given a new secret. Sign-out also ends the sessions of roles that stem from it.
//!
//! Its secret follows from its id and the key's secret. The page and the server each derive it, so neither secret is
//! ever sent, and the store holds none.

use std::sync::Arc;
use std::time::Duration;

use ring::hmac;
use serde::{Deserialize, Serialize};
use shard::Timestamp;

use super::identity::RoleSession;
use super::{Credential, Identity, Unidentified, unique_id};
use crate::catalog::Definition;
use crate::driver::Unavailable;
use crate::engine::Engine;
use crate::queues::hex;

/// AWS's console signs its users out after as long.
const LIFE: Duration = Duration::from_secs(12 * 3600);
/// Sessions of one key (ours). One more ends the oldest.
const SESSIONS_MAX: usize = 100;

#[derive(Serialize, Deserialize)]
pub struct SignIn {
    /// The access key id that the session signs with.
    pub id: String,
    key_id: String,
    expires_at: Timestamp,
}

impl Definition for SignIn {
    const KIND: &'static str = "sign-in";

    fn name(&self) -> &str {
        &self.id
    }
}

impl Engine {
    /// `None` unless the caller signed with one of the operator's keys, so no session can prolong itself.
    pub async fn sign_in(self: &Arc<Self>, caller: &Identity) -> Result<Option<Arc<SignIn>>, Unavailable> {
        let Some(key_id) = self.access.key_id_of(caller).filter(|_| !caller.is_session()) else { return Ok(None) };
        let (mut edit, now) = (self.edit().await?, self.clock.now());
        let (expired, mut live): (Vec<_>, Vec<_>) =
            self.catalog.list::<SignIn>("").into_iter().partition(|session| session.expires_at <= now);
        live.retain(|session| session.key_id == key_id);
        live.sort_by_key(|session| std::cmp::Reverse(session.expires_at));
        for session in expired.iter().chain(live.iter().skip(SESSIONS_MAX - 1)) {
            edit.remove::<SignIn>(&session.id);
        }
        let session = edit.put(SignIn { id: unique_id("ASIA"), key_id, expires_at: now + LIFE });
        edit.commit().await?;
        Ok(Some(session))
    }

    /// Does nothing unless the session is one of the caller's key.
    pub async fn sign_out(self: &Arc<Self>, caller: &Identity, id: &str) -> Result<(), Unavailable> {
        let (mut edit, key_id) = (self.edit().await?, self.access.key_id_of(caller));
        if self.catalog.get::<SignIn>(id).is_none_or(|session| Some(&session.key_id) != key_id.as_ref()) {
            return Ok(());
        }
        edit.remove::<SignIn>(id);
        edit.commit().await
    }

    pub(super) fn resume_sign_in(&self, id: &str) -> Result<Credential, Unidentified> {
        let session = self.catalog.get::<SignIn>(id).ok_or(Unidentified::UnknownKey)?;
        let Some(Credential { identity, secret: Some(secret) }) = self.access.key(&session.key_id) else {
            return Err(Unidentified::UnknownKey);
        };
        let time_left = session.expires_at.since(self.clock.now());
        if time_left.is_zero() {
            return Err(Unidentified::ExpiredToken);
        }
        let secret = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), id.as_bytes());
        let (arn, user_id) = (identity.arn().into(), identity.user_id().into());
        let session = RoleSession { arn, user_id, time_left, sign_in: Some(id.into()) };
        Ok(Credential {
            identity: Identity::clone(&identity).in_session(session).into(),
            secret: Some(hex(secret.as_ref()).into()),
        })
    }
}

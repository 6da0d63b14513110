//! Encryption at rest: the keys, and the sealing of what is stored under them.
//!
//! What follows from something sealed is sealed too. [`Key::seal_effects`] is applied to all that a rule of an
//! encrypted bus or an encrypted pipe brings about, and by a claim to all that settles it once it was opened. So code
//! that adds an effect need not know of encryption, and code that reads a sealed record without opening it gets an
//! error. Definitions are sealed by the catalog, as their [`Protection`] says.

mod config;
pub(crate) mod dead_letters;
mod effects;
mod key;
mod message;
mod protection;
mod secrets;
mod sharing;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use outbound::failure::{ErrorCode, Failure};
use parking_lot::RwLock;
use store::Location;
use wire::sqs::error::{INTERNAL_FAILURE, KMS_DISABLED, KMS_NOT_FOUND};

pub use self::config::{EncryptionConfig, Material, SECRETS_KEY_VARIABLE};
pub use self::key::Key;
use self::key::Status;
pub(crate) use self::key::{Sealed, is_sealed};
pub use self::protection::Protection;
use self::secrets::SecretsKey;
pub(crate) use self::secrets::{FILE_IN_DATA_FOLDER, install_own_key};
pub(crate) use self::sharing::OwnKey;

/// Why a key cannot be used. Each says what the server needs.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyError {
    #[error("The key {0} is not configured on this server. Add it to [encryption.keys] in the config file.")]
    Missing(String),
    #[error("The key {0} is disabled. Enable it in the server's config file.")]
    Disabled(String),
    #[error("Version {1} of the key {0} is not configured on this server. Put it back in the config file.")]
    MissingVersion(String, u32),
    #[error("Version {1} of the key {0} is not the one that the data was encrypted with. Put the original back.")]
    Wrong(String, u32),
    #[error("{0}")]
    Secrets(String),
    #[error("An encrypted record is damaged.")]
    Damaged,
}

impl From<KeyError> for wire::Error {
    fn from(error: KeyError) -> Self {
        let kind = match error {
            KeyError::Disabled(_) => KMS_DISABLED,
            KeyError::Damaged => INTERNAL_FAILURE,
            _ => KMS_NOT_FOUND,
        };
        kind.with(error.to_string())
    }
}

impl From<KeyError> for Failure {
    fn from(error: KeyError) -> Self {
        let code = match error {
            KeyError::Disabled(_) => ErrorCode::NoPermissions,
            KeyError::Damaged => ErrorCode::InternalError,
            _ => ErrorCode::NoResource,
        };
        Self::permanent(code, error.to_string())
    }
}

pub struct Keyring {
    /// By id, and by each alias.
    keys: RwLock<HashMap<String, Arc<Key>, foldhash::fast::RandomState>>,
    secrets: SecretsKey,
}

/// The id or the alias in a key's name, which may be an ARN.
fn short_name(name: &str) -> &str {
    let resource = name.rsplit(':').next().unwrap_or(name);
    resource.strip_prefix("key/").unwrap_or(resource)
}

impl Keyring {
    pub(crate) fn new(config: &EncryptionConfig, store: &Location) -> Result<Self, String> {
        let keyring = Self { keys: RwLock::default(), secrets: SecretsKey::default() };
        keyring.configure(config, store).map(|()| keyring)
    }

    /// Changes nothing if any key cannot be read.
    fn configure(&self, config: &EncryptionConfig, store: &Location) -> Result<(), String> {
        let configured = config.read_keys()?;
        self.secrets.configure(config.secrets_key.as_ref(), store)?;
        let mut keys = self.keys.write();
        let old = std::mem::take(&mut *keys);
        for (name, key) in old.iter().filter(|(_, key)| !config.keys.contains_key(key.id())) {
            key.remove();
            keys.insert(name.clone(), key.clone());
        }
        for (id, given, versions) in configured {
            let key = old.get(id).cloned().unwrap_or_else(|| Arc::new(Key::new(id, versions.clone())));
            key.replace(versions, if given.disabled { Status::Disabled } else { Status::Enabled });
            keys.extend(given.aliases.iter().chain([id]).map(|name| (name.clone(), key.clone())));
        }
        Ok(())
    }

    /// The key of this id, ARN or alias, if it may be used.
    pub fn key(&self, name: &str) -> Result<Arc<Key>, KeyError> {
        self.data_key(name).and_then(|key| key.check().map(|()| key))
    }

    /// Also a key that is disabled, or has left the config file since the start. It seals, so that what cannot go on
    /// is kept, but it opens nothing.
    pub(crate) fn data_key(&self, name: &str) -> Result<Arc<Key>, KeyError> {
        self.keys.read().get(short_name(name)).cloned().ok_or_else(|| KeyError::Missing(name.into()))
    }

    /// The server's own key, if it has been given or made.
    pub(crate) fn own_key(&self) -> Option<Arc<Key>> {
        self.secrets.get()
    }

    pub(crate) fn self_made_key(&self) -> Option<String> {
        self.secrets.self_made()
    }

    /// A stored record in clear, and its key if it was sealed.
    pub(crate) fn open(&self, stored: &Bytes) -> Result<(Bytes, Option<Arc<Key>>), KeyError> {
        if !is_sealed(stored) {
            return Ok((stored.clone(), None));
        }
        self.open_sealed(&Sealed::read(stored)?).map(|(clear, key)| (clear, Some(key)))
    }

    pub(crate) fn open_sealed(&self, sealed: &Sealed) -> Result<(Bytes, Arc<Key>), KeyError> {
        if sealed.key_id() == secrets::ID {
            return self.secrets.open(sealed);
        }
        let key = self.data_key(sealed.key_id())?;
        Ok((key.open(sealed)?, key))
    }
}

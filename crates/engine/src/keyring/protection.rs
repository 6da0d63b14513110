//! Definitions that are stored sealed.
//!
//! Each is stored with a stand-in, which is in clear and lacks what is confidential. While the key is away, the catalog
//! holds the stand-in, marked as locked. It can be listed and deleted, but not changed.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{EncryptionConfig, Key, KeyError};
use crate::archives::Archive;
use crate::buses::Rule;
use crate::destinations::Connection;
use crate::engine::Engine;
use crate::pipes::Pipe;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Protection {
    /// The key's id, ARN or alias, as it was given.
    pub key: Option<String>,
    /// Why this is only the stand-in.
    #[serde(skip)]
    pub locked: Option<KeyError>,
}

impl Protection {
    pub fn by(key: Option<String>) -> Self {
        Self { key, locked: None }
    }

    /// Fails for a stand-in.
    pub fn check(&self) -> Result<(), KeyError> {
        self.locked.clone().map_or(Ok(()), Err)
    }

    /// The key that it names, if it names one. Fails if that cannot be used.
    pub fn named_key(&self, engine: &Engine) -> Result<Option<Arc<Key>>, KeyError> {
        self.key.as_ref().map(|_| engine.key_for(self)).transpose()
    }

    pub(crate) fn lock(self, error: KeyError) -> Self {
        Self { locked: Some(error), ..self }
    }
}

impl Engine {
    /// The key that seals a definition. One that names none gets the key for connection secrets.
    pub fn key_for(&self, protection: &Protection) -> Result<Arc<Key>, KeyError> {
        protection.check()?;
        if let Some(name) = &protection.key {
            return self.keyring.key(name);
        }
        self.catalog.scan::<Connection, _>("", None, |all| {
            all.filter(|one| one.protection.key.is_none()).try_for_each(|one| one.protection.check())
        })?;
        self.keyring.secrets.get_or_make()
    }

    /// Takes the keys of a changed config file, and locks or unlocks the definitions that they seal.
    pub async fn reload_keys(self: &Arc<Self>, config: EncryptionConfig) -> Result<(), String> {
        let edit = self.edit().await.map_err(|error| error.to_string())?;
        let engine = self.clone();
        let reload = move || {
            engine.keyring.configure(&config, &engine.settings.store)?;
            let steps =
                [edit.relock::<Connection>(), edit.relock::<Rule>(), edit.relock::<Archive>(), edit.relock::<Pipe>()];
            steps.into_iter().try_for_each(|step| step.map_err(|error| error.to_string()))
        };
        tokio::task::spawn_blocking(reload).await.expect("reloading does not panic")
    }
}

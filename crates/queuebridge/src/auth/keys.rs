//! The operator's keys: the administrator's from the environment, and the config file's, which change while the
//! server runs. A server that has keys never loses them all.

use std::env::{self, VarError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use engine::access::{DEFAULT_ACCOUNT, Key, Keys};
use engine::{Engine, IdentityPolicy};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use tokio::signal::unix::Signal;

use crate::config::Config;

pub const ID_VARIABLE: &str = "QUEUEBRIDGE_ACCESS_KEY_ID";
pub const SECRET_VARIABLE: &str = "QUEUEBRIDGE_SECRET_ACCESS_KEY";

/// How often the config file is read (ours). Reading, unlike watching, follows replaced links and mounted files.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

/// One `[[keys]]` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyConfig {
    id: String,
    #[serde(deserialize_with = "secret")]
    secret: String,
    account: Option<String>,
    #[serde(default, deserialize_with = "IdentityPolicy::from_setting")]
    policy: Option<IdentityPolicy>,
}

/// The usual error would quote the value.
fn secret<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    String::deserialize(deserializer).map_err(|_| D::Error::custom("a secret must be in quotes"))
}

/// Takes the administrator's key and those of the file out of `config`.
pub fn table(config: &mut Config) -> anyhow::Result<Keys> {
    let configured = config.keys.take().into_iter().flatten().map(|KeyConfig { id, secret, account, policy }| Key {
        id,
        secret,
        account: account.unwrap_or_else(|| DEFAULT_ACCOUNT.into()),
        policy,
        is_administrator: false,
    });
    Keys::new(config.administrator.take().into_iter().chain(configured)).map_err(anyhow::Error::msg)
}

/// An empty variable is an error, since it usually stands for a secret that failed to arrive.
pub fn administrator() -> anyhow::Result<Option<Key>> {
    match [ID_VARIABLE, SECRET_VARIABLE].map(env::var) {
        [Err(VarError::NotPresent), Err(VarError::NotPresent)] => Ok(None),
        [Ok(id), Ok(secret)] if !id.is_empty() && !secret.is_empty() => {
            Ok(Some(Key { id, secret, account: DEFAULT_ACCOUNT.into(), policy: None, is_administrator: true }))
        }
        _ => bail!("{ID_VARIABLE} and {SECRET_VARIABLE} must be set together, and neither may be empty"),
    }
}

/// Keeps the engine's keys those of the config file.
pub struct Rotation {
    path: PathBuf,
    /// The file as it was last acted on, or why it could not be read.
    handled: Result<String, String>,
    /// Whether the keys in force came from a file that lists any.
    lists_keys: bool,
}

impl Rotation {
    /// `text` is what the server's `config` was made from.
    pub fn new(path: &Path, text: String, config: &Config) -> Self {
        Self { path: path.into(), handled: Ok(text), lists_keys: lists_keys(config) }
    }

    pub fn start(mut self, engine: Arc<Engine>, mut hangups: Signal) {
        tokio::spawn(async move {
            let mut previous = self.handled.clone();
            loop {
                let is_asked = tokio::time::timeout(LOOK_INTERVAL, hangups.recv()).await.is_ok();
                let text = tokio::task::block_in_place(|| Config::text(&self.path)).map_err(|error| error.to_string());
                // A file that is half written may have a key without its policy, so it must first stand still.
                if is_asked || (text != self.handled && text == previous) {
                    self.handled = text.clone();
                    if let Err(reason) = self.apply(&engine).await {
                        tracing::error!("the keys stay as they were: {reason:#}");
                    }
                }
                previous = text;
            }
        });
    }

    async fn apply(&mut self, engine: &Arc<Engine>) -> anyhow::Result<()> {
        let path = self.path.display();
        let text = self.handled.as_ref().map_err(|error| anyhow!("cannot read {path}: {error}"))?;
        let mut config = Config::parse(&self.path, text)?.with_environment()?;
        ensure!(config.keys.is_some() || !self.lists_keys, "{path} has no keys; to remove them all, write `keys = []`");
        let (lists_keys, keys) = (lists_keys(&config), table(&mut config)?);
        ensure!(!keys.is_empty() || !engine.access.has_keys(), "with no key left, the server would be open to anyone");
        engine.access.replace_keys(keys);
        self.lists_keys = lists_keys;
        // A fault in these must not keep a revoked access key alive.
        if let Err(reason) = engine.reload_keys(config.encryption).await {
            tracing::error!("the encryption keys stay as they were: {reason}");
        }
        tracing::info!("read the keys of {path} again; its other settings take effect at the next start");
        Ok(())
    }
}

fn lists_keys(config: &Config) -> bool {
    config.keys.as_ref().is_some_and(|keys| !keys.is_empty())
}

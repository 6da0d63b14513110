//! The config file.

use std::collections::BTreeMap;
use std::num::NonZeroU8;
use std::path::Path;

use anyhow::{Context, anyhow};
use engine::Limits;
use engine::access::Key;
use engine::functions::FunctionConfig;
use engine::keyring::{EncryptionConfig, Material, SECRETS_KEY_VARIABLE};
use outbound::remote::RemoteConfig;
use serde::Deserialize;

use crate::auth::HostPattern;
use crate::auth::keys::{self, KeyConfig, Rotation};
use crate::server::tls::TlsConfig;

/// Ours.
const FILE_BYTES_MAX: usize = 16 << 20;
/// Unquoted values that are taken as text (ours). Each costs a reading of the file.
const UNQUOTED_MAX: usize = 256;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub shards: Option<NonZeroU8>,
    /// Lets API destinations and functions be link-local or cloud metadata addresses.
    pub allow_link_local: bool,
    /// Gives queue URLs the host `sqs.REGION.DOMAIN`. It includes the port.
    #[serde(deserialize_with = "host_and_port")]
    pub queue_url_domain: Option<String>,
    /// Lets callers upload code, which runs as the server's user.
    pub allow_function_uploads: bool,
    /// Names, besides localhost, by which a server without keys may be called.
    pub allowed_hosts: Vec<HostPattern>,
    /// `None` if the file does not mention them.
    pub keys: Option<Vec<KeyConfig>>,
    pub limits: Limits,
    pub tls: TlsConfig,
    pub functions: BTreeMap<String, FunctionConfig>,
    pub remotes: Vec<RemoteConfig>,
    pub encryption: EncryptionConfig,
    /// From the environment, never from the file.
    #[serde(skip)]
    pub administrator: Option<Key>,
}

fn host_and_port<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let text = String::deserialize(deserializer)?;
    text.parse::<http::uri::Authority>().map_err(|_| serde::de::Error::custom("expected HOST or HOST:PORT"))?;
    Ok(Some(text))
}

/// Where a setting is text, an unquoted number, date or truth value means what it spells: `account = 111111111111`,
/// `PORT = 8080`. An error comes with the text that its span is in.
fn from_toml(text: &str) -> Result<Config, (String, toml::de::Error)> {
    let (mut text, mut quoted) = (text.to_owned(), 0);
    loop {
        let error = match toml::from_str(&text) {
            Ok(config) => return Ok(config),
            Err(error) => error,
        };
        let is_bare = |value: &str| value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.:_".contains(&byte));
        let wants_text = error.message().ends_with("expected a string") && quoted < UNQUOTED_MAX;
        match error.span().filter(|span| wants_text && text.get(span.clone()).is_some_and(is_bare)) {
            Some(span) => text.replace_range(span.clone(), &format!("'{}'", &text[span])),
            None => return Err((text, error)),
        }
        quoted += 1;
    }
}

impl Config {
    /// Adds the administrator's key and the key for connection secrets, if their variables are set.
    pub fn with_environment(mut self) -> anyhow::Result<Self> {
        self.administrator = keys::administrator()?;
        if std::env::var_os(SECRETS_KEY_VARIABLE).is_some() {
            self.encryption.secrets_key = Some(Material::Variable { env: SECRETS_KEY_VARIABLE.into() });
        }
        Ok(self)
    }

    pub fn text(path: &Path) -> std::io::Result<String> {
        crate::text::read(path, FILE_BYTES_MAX)
    }

    pub fn read(path: &Path) -> anyhow::Result<(Self, Rotation)> {
        let text = Self::text(path).with_context(|| format!("cannot read {}", path.display()))?;
        let config = Self::parse(path, &text)?;
        let rotation = Rotation::new(path, text, &config);
        Ok((config, rotation))
    }

    pub fn parse(path: &Path, text: &str) -> anyhow::Result<Self> {
        // The parser's own report quotes the line, which may hold a secret.
        let mut config: Self = from_toml(text).map_err(|(text, error)| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            anyhow!("{}, line {}: {}", path.display(), before.matches('\n').count() + 1, error.message())
        })?;
        let folder = std::path::absolute(path)?.with_file_name("");
        config.functions.values_mut().for_each(|function| function.rebase(&folder));
        config.encryption.rebase(&folder);
        config.tls.rebase(&folder);
        crate::server::check_limits(&config.limits)?;
        Ok(config)
    }
}

//! The config file's `[encryption]` table. No error or `Debug` shows a key's material.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;

use super::key::{MATERIAL_BYTES, Version, Versions};

/// Holds the key for connection secrets, in place of the config file's `secrets_key`.
pub const SECRETS_KEY_VARIABLE: &str = "QUEUEBRIDGE_SECRETS_KEY";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EncryptionConfig {
    /// By id.
    pub(super) keys: BTreeMap<String, KeyConfig>,
    /// For the secrets of connections that name no key.
    pub secrets_key: Option<Material>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct KeyConfig {
    #[serde(default)]
    pub aliases: Vec<String>,
    #[serde(default)]
    pub disabled: bool,
    /// By number. The highest encrypts.
    versions: BTreeMap<String, Material>,
}

/// Where 32 bytes are, in base64.
#[derive(Clone, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = r#"expected "BASE64", { file = "PATH" } or { env = "NAME" }"#)]
pub enum Material {
    Inline(String),
    File { file: PathBuf },
    Variable { env: String },
}

impl fmt::Debug for Material {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inline(_) => f.write_str("the value in the config file"),
            Self::File { file } => write!(f, "the file {}", file.display()),
            Self::Variable { env } => write!(f, "the variable {env}"),
        }
    }
}

impl Material {
    pub(super) fn read(&self) -> Result<Version, String> {
        let text = match self {
            Self::Inline(text) => text.clone().into_bytes(),
            Self::File { file } => std::fs::read(file).map_err(|error| format!("cannot read {self:?}: {error}"))?,
            Self::Variable { env } => {
                std::env::var_os(env).ok_or_else(|| format!("{self:?} is not set"))?.into_encoded_bytes()
            }
        };
        let material = BASE64_STANDARD.decode(text.trim_ascii()).ok().and_then(|bytes| bytes.try_into().ok());
        material.as_ref().map(Version::new).ok_or_else(|| {
            format!(
                "{self:?} must be {MATERIAL_BYTES} bytes in base64, as from `openssl rand -base64 {MATERIAL_BYTES}`"
            )
        })
    }
}

fn is_name(text: &str, signs: &str) -> bool {
    !text.is_empty() && text.chars().all(|character| character.is_ascii_alphanumeric() || signs.contains(character))
}

impl EncryptionConfig {
    /// Makes the paths of key files count from `folder`.
    pub fn rebase(&mut self, folder: &Path) {
        for material in self.keys.values_mut().flat_map(|key| key.versions.values_mut()).chain(&mut self.secrets_key) {
            if let Material::File { file } = material {
                *file = folder.join(&file);
            }
        }
    }

    pub(super) fn read_keys(&self) -> Result<Vec<(&String, &KeyConfig, Versions)>, String> {
        let mut aliases = HashSet::new();
        if let Some(alias) = self.keys.values().flat_map(|key| &key.aliases).find(|alias| !aliases.insert(*alias)) {
            return Err(format!("the encryption alias {alias} is given twice"));
        }
        let keys = self.keys.iter().map(|(id, key)| match key.read(id) {
            Ok(versions) => Ok((id, key, versions)),
            Err(reason) => Err(format!("the encryption key {id}: {reason}")),
        });
        keys.collect()
    }
}

impl KeyConfig {
    fn read(&self, id: &str) -> Result<Versions, String> {
        let is_alias = |alias: &str| {
            alias.strip_prefix("alias/").is_some_and(|name| is_name(name, "-_/") && !name.starts_with("aws/"))
        };
        if !is_name(id, "-_") {
            return Err("an id has only letters, digits, hyphens and underscores".into());
        }
        if let Some(alias) = self.aliases.iter().find(|alias| !is_alias(alias)) {
            return Err(format!("{alias} must have the form alias/NAME, and must not start with alias/aws/"));
        }
        if self.versions.is_empty() {
            return Err("it needs a version".into());
        }
        let versions = self.versions.iter().map(|(name, material)| {
            let number = name.parse::<u32>().ok().filter(|number| number.to_string() == *name);
            let number = number.ok_or("its versions must be named by plain numbers")?;
            Ok((number, material.read().map_err(|reason| format!("version {number}: {reason}"))?))
        });
        versions.collect()
    }
}

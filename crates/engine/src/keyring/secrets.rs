//! The server's own key, for the secrets of connections that name none and for sessions. It is made on first need.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use parking_lot::Mutex;
use store::Location;

use super::key::{MATERIAL_BYTES, Version, random};
use super::{Key, KeyError, Material, SECRETS_KEY_VARIABLE, Sealed};

/// No configured key has a space in its id.
pub(super) const ID: &str = "connection secrets";

pub(crate) const FILE_IN_DATA_FOLDER: &str = "secrets.key";
/// A database has no folder, so its key is in the server's working directory.
const FILE_FOR_POSTGRES: &str = "queuebridge-secrets.key";

#[derive(Default)]
pub(super) struct SecretsKey(Mutex<State>);

#[derive(Default)]
struct State {
    /// `None` for a store in memory, whose key is never written.
    source: Option<Material>,
    is_given: bool,
    key: Option<Arc<Key>>,
    material: Option<[u8; MATERIAL_BYTES]>,
}

impl State {
    fn set(&mut self, version: Version) -> Arc<Key> {
        self.material = Some(version.material);
        self.key.insert(Arc::new(Key::new(ID, [(1, version)].into()))).clone()
    }
}

/// Where a server that is given no key keeps the one that it makes.
fn usual_file(store: &Location) -> Option<PathBuf> {
    let file = match store {
        Location::Memory => return None,
        Location::Folder(folder) => folder.join(FILE_IN_DATA_FOLDER),
        Location::Postgres(_) => FILE_FOR_POSTGRES.into(),
    };
    Some(std::path::absolute(&file).unwrap_or(file))
}

/// Copies a key's file to where a server on `store` looks for it, unless another key is there. Returns that place.
pub(crate) fn install_own_key(from: PathBuf, store: &Location) -> Result<PathBuf, String> {
    let material = Material::File { file: from }.read()?.material;
    let file = usual_file(store).ok_or("a store in memory keeps no key")?;
    let installed = Material::File { file: file.clone() };
    make_file(&file, &material).map_err(|error| format!("cannot write {installed:?}: {error}"))?;
    if installed.read()?.material != material {
        return Err(format!("{installed:?} holds another store's key. Run this in another folder"));
    }
    Ok(file)
}

impl SecretsKey {
    pub fn configure(&self, given: Option<&Material>, store: &Location) -> Result<(), String> {
        let file = usual_file(store).map(|file| Material::File { file });
        self.0.lock().is_given = given.is_some();
        let Some(source) = given.cloned().or(file) else { return Ok(()) };
        let is_unmade = matches!(&source, Material::File { file } if !file.exists());
        let version = (!is_unmade).then(|| source.read()).transpose();
        let version = version.map_err(|reason| format!("the key for connection secrets: {reason}"))?;
        let mut state = self.0.lock();
        // One that another node gave, and that could not be written down, is still the cluster's.
        state.source = Some(source);
        if let Some(version) = version {
            state.set(version);
        }
        Ok(())
    }

    pub fn material(&self) -> Option<[u8; MATERIAL_BYTES]> {
        self.0.lock().material
    }

    /// In base64. `None` if the operator gave it, and so has it.
    pub fn self_made(&self) -> Option<String> {
        let state = self.0.lock();
        state.material.filter(|_| !state.is_given).map(|material| BASE64_STANDARD.encode(material))
    }

    /// Takes another node's key. If this node has a different one, the error says where that is from.
    pub fn adopt(&self, material: &[u8; MATERIAL_BYTES]) -> Result<(), String> {
        let mut state = self.0.lock();
        match (state.material, &state.source) {
            (Some(own), _) if own == *material => return Ok(()),
            (Some(_), source) => return Err(source.iter().map(|source| format!("{source:?}")).collect()),
            (None, Some(source @ Material::File { file })) => {
                if let Err(error) = make_file(file, material) {
                    tracing::warn!("cannot write {source:?}, so only other nodes keep the key for secrets: {error}");
                }
            }
            (None, _) => {}
        }
        state.set(Version::new(material));
        Ok(())
    }

    pub fn open(&self, sealed: &Sealed) -> Result<(Bytes, Arc<Key>), KeyError> {
        let state = self.0.lock();
        let refuse = |fault: &str| {
            let source = state.source.as_ref().map_or("the key".into(), |source| format!("{source:?}"));
            KeyError::Secrets(format!(
                "The stored connection secrets are encrypted, and {source} {fault}. Put the original key there, or \
                 give the content of its file in {SECRETS_KEY_VARIABLE}."
            ))
        };
        let key = state.key.clone().ok_or_else(|| refuse("is missing"))?;
        match key.open(sealed) {
            Err(KeyError::Wrong(..)) => Err(refuse("holds a different key")),
            opened => Ok((opened?, key)),
        }
    }

    pub fn get(&self) -> Option<Arc<Key>> {
        self.0.lock().key.clone()
    }

    /// The caller has seen that no stored secret waits for another key.
    pub fn get_or_make(&self) -> Result<Arc<Key>, KeyError> {
        let mut state = self.0.lock();
        let version = match (&state.key, &state.source) {
            (Some(key), _) => return Ok(key.clone()),
            (None, Some(source @ Material::File { file })) => {
                let made = make_file(file, &random()).map_err(|error| format!("cannot write {source:?}: {error}"));
                made.and_then(|()| source.read()).map_err(|reason| {
                    KeyError::Secrets(format!("The server has no key for connection secrets and sessions: {reason}."))
                })?
            }
            (None, _) => Version::new(&random()),
        };
        Ok(state.set(version))
    }
}

/// The file appears whole, synced and owner-only. One that another server made meanwhile is left as it is.
fn make_file(path: &Path, material: &[u8; MATERIAL_BYTES]) -> io::Result<()> {
    let folder = path.parent().ok_or(ErrorKind::IsADirectory)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(file, "{}", BASE64_STANDARD.encode(material))?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Ok(_) => tracing::info!(
            "made {} for connection secrets and sessions; a copy of the store needs it too",
            path.display()
        ),
        Err(refusal) if refusal.error.kind() == ErrorKind::AlreadyExists => {}
        Err(refusal) => return Err(refusal.error),
    }
    File::open(folder)?.sync_all()
}

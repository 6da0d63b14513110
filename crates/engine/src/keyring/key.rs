//! One key with its versions, and the form of a record that is sealed under it.
//!
//! A record is a mark, a header, and AES-256-GCM's ciphertext and tag, which also covers the mark and the header. Each
//! record has a key of its own, derived by HKDF-SHA256 from the version's material and 192 random bits. So no nonce is
//! used twice, however many records there are.

use std::collections::BTreeMap;
use std::fmt;

use bytes::Bytes;
use parking_lot::RwLock;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce};
use ring::hkdf::{HKDF_SHA256, Prk, Salt};
use ring::hmac;
use ring::rand::{SecureRandom, SystemRandom};
use serde::{Deserialize, Serialize};

use super::KeyError;

/// Other records start with their format's version, which is never this.
const MARK: u8 = 0xFF;

pub(super) const MATERIAL_BYTES: usize = 32;

pub(super) type Versions = BTreeMap<u32, Version>;

pub(crate) fn is_sealed(stored: &[u8]) -> bool {
    stored.first() == Some(&MARK)
}

pub(super) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).expect("the system has random numbers");
    bytes
}

#[derive(Clone)]
pub(super) struct Version {
    pub material: [u8; MATERIAL_BYTES],
    root: Prk,
    /// Tells other material from a damaged record.
    fingerprint: [u8; 8],
}

impl Version {
    pub fn new(material: &[u8; MATERIAL_BYTES]) -> Self {
        let root = Salt::new(HKDF_SHA256, b"queuebridge").extract(material);
        Self { material: *material, fingerprint: digest(&root, b"fingerprint", &[]), root }
    }

    fn cipher(&self, salt: &[u8]) -> (LessSafeKey, Nonce) {
        let info = [b"record", salt];
        let key = self.root.expand(&info, &AES_256_GCM).expect("a key is short").into();
        (LessSafeKey::new(key), Nonce::assume_unique_for_key(Default::default()))
    }
}

fn digest<const N: usize>(root: &Prk, purpose: &[u8], data: &[u8]) -> [u8; N] {
    let key = root.expand(&[purpose], hmac::HMAC_SHA256).expect("a key is short").into();
    let tag = hmac::sign(&key, data);
    std::array::from_fn(|index| tag.as_ref()[index])
}

#[derive(Serialize, Deserialize)]
struct Header<'a> {
    key_id: &'a str,
    version: u32,
    fingerprint: [u8; 8],
    salt: [u8; 24],
    label: &'a [u8],
}

/// A sealed record, as far as it can be read without its key.
pub(crate) struct Sealed<'a> {
    header: Header<'a>,
    prefix: &'a [u8],
    ciphertext: &'a [u8],
}

impl<'a> Sealed<'a> {
    pub fn read(stored: &'a [u8]) -> Result<Self, KeyError> {
        let rest = stored.strip_prefix(&[MARK]).ok_or(KeyError::Damaged)?;
        let (header, ciphertext) = shard::decode_prefix(rest).map_err(|_| KeyError::Damaged)?;
        Ok(Self { header, prefix: &stored[..stored.len() - ciphertext.len()], ciphertext })
    }

    pub fn key_id(&self) -> &'a str {
        self.header.key_id
    }

    /// What the record's owner needs to know of it while the key is away.
    pub fn label(&self) -> &'a [u8] {
        self.header.label
    }
}

#[derive(Clone, Copy)]
pub(super) enum Status {
    Enabled,
    Disabled,
    Removed,
}

/// It follows the config file, so whoever holds it seals with the newest version.
pub struct Key {
    id: String,
    /// There is always a version.
    state: RwLock<(Versions, Status)>,
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Key").field(&self.id).finish()
    }
}

impl Key {
    pub(super) fn new(id: &str, versions: Versions) -> Self {
        Self { id: id.into(), state: RwLock::new((versions, Status::Enabled)) }
    }

    pub(super) fn replace(&self, versions: Versions, status: Status) {
        *self.state.write() = (versions, status);
    }

    pub(super) fn remove(&self) {
        self.state.write().1 = Status::Removed;
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn check(&self) -> Result<(), KeyError> {
        match self.state.read().1 {
            Status::Enabled => Ok(()),
            Status::Disabled => Err(KeyError::Disabled(self.id.clone())),
            Status::Removed => Err(KeyError::Missing(self.id.clone())),
        }
    }

    /// `label` stays readable, and cannot be changed.
    pub(crate) fn seal(&self, label: &[u8], clear: &[u8]) -> Bytes {
        let newest = self.state.read().0.last_key_value().map(|(number, version)| (*number, version.clone()));
        let (number, version) = newest.expect("a key has a version");
        let header =
            Header { key_id: &self.id, version: number, fingerprint: version.fingerprint, salt: random(), label };
        let (cipher, nonce) = version.cipher(&header.salt);
        let header = shard::encode(&header);
        let mut record = Vec::with_capacity(1 + header.len() + clear.len() + AES_256_GCM.tag_len());
        [&[MARK], &*header, clear].iter().for_each(|part| record.extend_from_slice(part));
        let (prefix, content) = record.split_at_mut(1 + header.len());
        let tag = cipher.seal_in_place_separate_tag(nonce, Aad::from(prefix), content);
        record.extend_from_slice(tag.expect("a record is far below the cipher's limit").as_ref());
        record.into()
    }

    pub(super) fn open(&self, Sealed { header, prefix, ciphertext }: &Sealed) -> Result<Bytes, KeyError> {
        self.check()?;
        let version = self.state.read().0.get(&header.version).cloned();
        let version = version.ok_or_else(|| KeyError::MissingVersion(self.id.clone(), header.version))?;
        if version.fingerprint != header.fingerprint {
            return Err(KeyError::Wrong(self.id.clone(), header.version));
        }
        let ((cipher, nonce), mut content) = (version.cipher(&header.salt), ciphertext.to_vec());
        let length = cipher.open_in_place(nonce, Aad::from(prefix), &mut content).map_err(|_| KeyError::Damaged)?.len();
        content.truncate(length);
        Ok(content.into())
    }

    /// A hash that nobody without the key can check a guess against. The oldest version makes it, so that it outlasts
    /// a rotation.
    pub(crate) fn blind<const N: usize>(&self, data: &[u8]) -> [u8; N] {
        digest(&self.state.read().0.values().next().expect("a key has a version").root, b"blind", data)
    }
}

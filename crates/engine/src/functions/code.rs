//! Uploaded code: checked before it is taken, kept in the store, and unpacked when it is first run.

use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use outbound::function::{CodeFolder, UnpackError};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::catalog::{Blob, Edit};
use crate::engine::Engine;

/// Zips that are unpacked at once (ours). Each may hold 50 MB of memory and write 250 MB.
static UNPACKING: Semaphore = Semaphore::const_new(4);

/// A zip in the store.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Zip {
    blob: Blob,
    /// In base64.
    pub sha256: String,
}

/// A zip that is known to unpack.
pub struct CheckedZip {
    content: Bytes,
    sha256: String,
}

async fn turn() -> SemaphorePermit<'static> {
    UNPACKING.acquire().await.expect("the semaphore is never closed")
}

/// The turn lasts as long as the work, even if the caller leaves.
async fn blocking<T: Send + 'static>(turn: SemaphorePermit<'static>, work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(move || (work(), turn)).await.expect("unpacking does not panic").0
}

impl CheckedZip {
    pub async fn new(content: Bytes) -> Result<Self, UnpackError> {
        blocking(turn().await, move || {
            CodeFolder::unpack(&content)?;
            Ok(Self { sha256: BASE64_STANDARD.encode(Sha256::digest(&content)), content })
        })
        .await
    }

    pub fn size(&self) -> usize {
        self.content.len()
    }

    pub fn store(self, edit: &mut Edit) -> Zip {
        Zip { blob: edit.put_blob(&self.content), sha256: self.sha256 }
    }
}

impl Zip {
    pub fn size(&self) -> usize {
        self.blob.size()
    }

    pub(super) fn remove(&self, edit: &mut Edit) {
        edit.remove_blob(self.blob);
    }

    /// `None` if the code has been replaced or deleted meanwhile.
    pub(super) async fn unpack(&self, engine: &Arc<Engine>) -> Result<Option<CodeFolder>, String> {
        let turn = turn().await;
        let content = engine.catalog.read_blob(self.blob).await.map_err(|error| error.to_string())?;
        let unpack = move || content.map(|zip| CodeFolder::unpack(&zip)).transpose();
        blocking(turn, unpack).await.map_err(|error| error.to_string())
    }
}

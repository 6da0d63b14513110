//! Knows a repeated request by its `ClientToken`.

use std::collections::VecDeque;
use std::sync::Mutex;

use serde::Serialize;
use sha2::{Digest, Sha256};
use wire::Error;
use wire::scheduler::error::RESOURCE_NOT_FOUND;

/// Deletions that are remembered (ours). An SDK retries within seconds.
const DELETIONS_MAX: usize = 16_384;

/// What has been deleted has no place to store a token, so the latest are kept here.
static DELETIONS: Mutex<VecDeque<u64>> = Mutex::new(VecDeque::new());

/// Equal for equal requests, also after a restart. A request without a token has none.
pub fn fingerprint(client_token: Option<&str>, request: &impl Serialize) -> Option<u64> {
    let digest = Sha256::digest(serde_json::to_vec(&(client_token?, request)).expect("requests have string keys"));
    digest.first_chunk().copied().map(u64::from_le_bytes)
}

/// Turns the outcome of deleting `arn` into a success if this same request has deleted it before.
pub fn deletion(arn: &str, client_token: Option<&str>, outcome: Result<(), Error>) -> Result<(), Error> {
    let Some(fingerprint) = fingerprint(client_token, &arn) else { return outcome };
    let mut deletions = DELETIONS.lock().expect("nothing panics while it is locked");
    match outcome {
        Ok(()) => {
            deletions.truncate(DELETIONS_MAX - 1);
            deletions.push_front(fingerprint);
            Ok(())
        }
        Err(error) if error.kind() == RESOURCE_NOT_FOUND && deletions.contains(&fingerprint) => Ok(()),
        Err(error) => Err(error),
    }
}

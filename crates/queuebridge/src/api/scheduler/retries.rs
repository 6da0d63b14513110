//! Knows a repeated request by its `ClientToken`.

use engine::Engine;
use engine::schedules::deletions;
use serde::Serialize;
use sha2::{Digest, Sha256};
use wire::Error;
use wire::scheduler::error::RESOURCE_NOT_FOUND;

/// Equal for equal requests, also after a restart. A request without a token has none.
pub fn fingerprint(client_token: Option<&str>, request: &impl Serialize) -> Option<u64> {
    let digest = Sha256::digest(serde_json::to_vec(&(client_token?, request)).expect("requests have string keys"));
    digest.first_chunk().copied().map(u64::from_le_bytes)
}

/// Turns the outcome of deleting `arn` into a success if this same request has deleted it before.
pub fn deletion(
    engine: &Engine,
    arn: &str,
    client_token: Option<&str>,
    outcome: Result<(), Error>,
) -> Result<(), Error> {
    let Some(fingerprint) = fingerprint(client_token, &arn) else { return outcome };
    match outcome {
        Ok(()) => {
            deletions(engine).add(arn, fingerprint);
            Ok(())
        }
        Err(error) if error.kind() == RESOURCE_NOT_FOUND && deletions(engine).contains(arn, fingerprint) => Ok(()),
        Err(error) => Err(error),
    }
}

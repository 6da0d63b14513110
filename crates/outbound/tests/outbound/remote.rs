//! Remotes, against a scripted service on loopback.

mod config;
mod credentials;
mod errors;
mod mock;
mod queues;
mod targets;

use queuebridge_outbound::failure::{ErrorCode, Retry};
use queuebridge_outbound::remote::{Entry, RemoteFailure};

fn arn(service: &str, resource: &str) -> String {
    format!("arn:aws:{service}:eu-west-1:111122223333:{resource}")
}

fn entries(count: usize, bytes: usize) -> Vec<Entry> {
    vec![Entry { partition_key: Some("k".into()), ..Entry::new("x".repeat(bytes)) }; count]
}

/// The position and class of each failure.
fn failures(results: &[Result<(), RemoteFailure>]) -> Vec<(usize, ErrorCode, Retry)> {
    let failed = results.iter().enumerate().filter_map(|(index, result)| Some((index, result.as_ref().err()?)));
    failed.map(|(index, remote)| (index, remote.failure.code, remote.failure.retry)).collect()
}

//! What the three batch operations share. A single call is a batch of one, whose entry's failure is the call's.

use wire::Error;
use wire::sqs::BatchResultErrorEntry;
use wire::sqs::error::{
    BATCH_ENTRY_IDS_NOT_DISTINCT, EMPTY_BATCH_REQUEST, INVALID_BATCH_ENTRY_ID, TOO_MANY_ENTRIES_IN_BATCH_REQUEST,
};

use super::{NAME_CHARS_MAX, is_name};

/// AWS's limit, for a batch and for a receive.
pub const ENTRIES_MAX: usize = 10;

/// One result for each entry, in order.
pub type Results<T> = Vec<Result<T, Error>>;

/// Takes the ids out of the entries, once they are known to make a batch.
pub fn ids<T>(operation: &str, entries: &mut [T], id: fn(&mut T) -> &mut String) -> Result<Vec<String>, Error> {
    if entries.is_empty() {
        return Err(
            EMPTY_BATCH_REQUEST.with(format!("There should be at least one {operation}RequestEntry in the request."))
        );
    }
    if entries.len() > ENTRIES_MAX {
        let message =
            format!("Maximum number of entries per request are {ENTRIES_MAX}. You have sent {}.", entries.len());
        return Err(TOO_MANY_ENTRIES_IN_BATCH_REQUEST.with(message));
    }
    let mut ids = Vec::with_capacity(entries.len());
    for id in entries.iter_mut().map(id).map(std::mem::take) {
        if !is_name(&id) {
            return Err(INVALID_BATCH_ENTRY_ID.with(format!(
                "A batch entry id can only contain alphanumeric characters, hyphens and underscores. It can be at most \
                 {NAME_CHARS_MAX} letters long."
            )));
        }
        if ids.contains(&id) {
            return Err(BATCH_ENTRY_IDS_NOT_DISTINCT.with(format!("Id {id} repeated.")));
        }
        ids.push(id);
    }
    Ok(ids)
}

/// Pairs the entries that passed their checks with the shard's answers for them.
pub fn merge<T, A, R>(checked: Results<T>, answers: Vec<A>, word: impl Fn(T, A) -> Result<R, Error>) -> Results<R> {
    let mut answers = answers.into_iter();
    checked.into_iter().map(|entry| word(entry?, answers.next().expect("the shard answers each entry"))).collect()
}

pub fn only<T>(mut results: Results<T>) -> Result<T, Error> {
    results.pop().expect("there was one entry")
}

/// The members `Successful` and `Failed`.
pub fn split<T, S>(
    ids: Vec<String>,
    results: Results<T>,
    success: impl Fn(String, T) -> S,
) -> (Vec<S>, Vec<BatchResultErrorEntry>) {
    let (mut successful, mut failed) = (Vec::with_capacity(ids.len()), Vec::new());
    for (id, result) in ids.into_iter().zip(results) {
        match result {
            Ok(value) => successful.push(success(id, value)),
            Err(error) => failed.push(BatchResultErrorEntry {
                id,
                sender_fault: error.kind().is_sender_fault(),
                code: error.kind().query_code.into(),
                // AWS words this differently for an entry.
                message: Some(error.message().replacen(
                    "parameters are invalid.",
                    "parameters cannot be validated.",
                    1,
                )),
            }),
        }
    }
    (successful, failed)
}

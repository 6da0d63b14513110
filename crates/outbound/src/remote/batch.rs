//! Sends any number of entries through a batch API, within its limits, and gives one result for each.
//!
//! Requests go one after another. A request holds at most one entry of a FIFO group, because a service that rejects an
//! entry still takes the ones behind it.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;

use super::RemoteFailure;
use crate::failure::{ErrorCode, Failure, Retry};

/// How often one call halves a refused request to find the entries at fault (ours). After that, entries share the
/// refusal of their request.
const SPLITS_MAX: usize = 32;

pub(super) type Outcome = Result<(), RemoteFailure>;

pub(super) trait BatchApi<Item: Sync>: Sync {
    /// AWS's limit on the entries of one request.
    const ENTRIES_MAX: usize;
    /// AWS's limit on their total size.
    const BYTES_MAX: usize;
    /// AWS's limit on one entry. One above [`BYTES_MAX`](Self::BYTES_MAX) is sent alone.
    const ENTRY_BYTES_MAX: usize = Self::BYTES_MAX;

    /// The size as this API counts it.
    fn bytes(&self, item: &Item) -> usize;

    /// The FIFO group, if order matters.
    fn group<'i>(&self, _item: &'i Item) -> Option<&'i str> {
        None
    }

    /// Whether `item` may go in the request that starts with `first`, limits apart.
    fn may_join(&self, _first: &Item, _item: &Item) -> bool {
        true
    }

    /// Makes one request of at least one item, and gives the outcomes in the order of `items`.
    fn request(&self, items: &[&Item]) -> impl Future<Output = Result<Vec<Outcome>, RemoteFailure>> + Send;
}

pub(super) async fn send_all<Item: Sync>(api: &impl BatchApi<Item>, items: &[Item]) -> Vec<Outcome> {
    let held_back =
        Failure::transient(ErrorCode::EventsInBatchRequestRejected, "not sent: an earlier message of its group failed");
    let mut outcomes = vec![Ok(()); items.len()];
    let mut failed_groups = HashSet::new();
    // Once the remote is down or throttling, more requests would only add to the wait and the load.
    let mut outage: Option<RemoteFailure> = None;
    let mut splits = 0;
    let mut pending = plan(api, items);
    pending.reverse();
    while let Some(mut indexes) = pending.pop() {
        for index in
            indexes.extract_if(.., |index| api.group(&items[*index]).is_some_and(|group| failed_groups.contains(group)))
        {
            outcomes[index] = Err(outage.clone().unwrap_or_else(|| held_back.clone().into()));
        }
        let reply = match &outage {
            Some(failure) => Err(failure.clone()),
            None => attempt(api, &indexes.iter().map(|&index| &items[index]).collect::<Vec<_>>()).await,
        };
        let results = match reply {
            Ok(results) => results,
            // Some services refuse a whole request for one bad entry, which must not take the others with it.
            Err(refusal)
                if refusal.failure.code == ErrorCode::InvalidParameter && indexes.len() > 1 && splits < SPLITS_MAX =>
            {
                splits += 1;
                pending.extend([indexes.split_off(indexes.len() / 2), indexes]);
                continue;
            }
            Err(refusal) => {
                outage = (refusal.failure.retry != Retry::Never).then(|| refusal.clone());
                vec![Err(refusal); indexes.len()]
            }
        };
        for (index, result) in indexes.into_iter().zip(results) {
            failed_groups.extend(api.group(&items[index]).filter(|_| result.is_err()));
            outcomes[index] = result;
        }
    }
    outcomes
}

/// The indexes of each request's items. An item that is too large is alone in its request.
fn plan<Item: Sync, Api: BatchApi<Item>>(api: &Api, items: &[Item]) -> Vec<Vec<usize>> {
    let mut group_lengths = HashMap::new();
    let mut place_in_group = |item| {
        api.group(item).map_or(1, |group| *group_lengths.entry(group).and_modify(|length| *length += 1).or_insert(1))
    };
    let mut order: Vec<(usize, usize)> = items.iter().map(&mut place_in_group).zip(0..).collect();
    order.sort_unstable();

    let mut requests: Vec<Vec<usize>> = Vec::new();
    let (mut open_place, mut open_bytes) = (0, 0);
    for (place, index) in order {
        let bytes = api.bytes(&items[index]);
        let bytes = if bytes > Api::ENTRY_BYTES_MAX { bytes.max(Api::BYTES_MAX.saturating_add(1)) } else { bytes };
        let has_room = |open: &[usize]| open.len() < Api::ENTRIES_MAX && open_bytes + bytes <= Api::BYTES_MAX;
        match requests.last_mut() {
            Some(open) if place == open_place && has_room(open) && api.may_join(&items[open[0]], &items[index]) => {
                open.push(index);
                open_bytes += bytes;
            }
            _ => {
                requests.push(vec![index]);
                (open_place, open_bytes) = (place, bytes);
            }
        }
    }
    requests
}

async fn attempt<Item: Sync, Api: BatchApi<Item>>(api: &Api, items: &[&Item]) -> Result<Vec<Outcome>, RemoteFailure> {
    match items {
        [] => return Ok(Vec::new()),
        [item] if api.bytes(item) > Api::ENTRY_BYTES_MAX => {
            let (bytes, limit) = (api.bytes(item), Api::ENTRY_BYTES_MAX);
            return Err(RemoteFailure::invalid(format!("the entry has {bytes} bytes, and the target takes {limit}")));
        }
        _ => {}
    }
    let outcomes = api.request(items).await?;
    if outcomes.len() != items.len() {
        return Err(RemoteFailure::garbled(format_args!("{} results for {} entries", outcomes.len(), items.len())));
    }
    Ok(outcomes)
}

/// An entry's result from an API that answers in the request's order.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct PositionalResult {
    error_code: Option<String>,
    error_message: Option<String>,
}

pub(super) fn by_position(results: Vec<PositionalResult>) -> Vec<Outcome> {
    let outcome = |result: PositionalResult| match result.error_code.filter(|code| !code.is_empty()) {
        Some(code) => Err(RemoteFailure::from_entry(&code, result.error_message.as_deref(), None)),
        None => Ok(()),
    };
    results.into_iter().map(outcome).collect()
}

/// An entry's result from an API that answers by id. Our ids are positions in the request.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct IdentifiedResult {
    id: String,
    #[serde(default)]
    code: String,
    message: Option<String>,
    sender_fault: Option<bool>,
}

/// An entry has succeeded only if the reply says so.
pub(super) fn by_id(count: usize, successful: &[IdentifiedResult], failed: &[IdentifiedResult]) -> Vec<Outcome> {
    let outcome = |position| {
        let is_this = |result: &&IdentifiedResult| result.id.parse() == Ok(position);
        match (failed.iter().find(is_this), successful.iter().find(is_this)) {
            (Some(result), _) => {
                Err(RemoteFailure::from_entry(&result.code, result.message.as_deref(), result.sender_fault))
            }
            (None, Some(_)) => Ok(()),
            (None, None) => Err(RemoteFailure::garbled("it has no result for the entry")),
        }
    };
    (0..count).map(outcome).collect()
}

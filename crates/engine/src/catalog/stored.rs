//! The catalog's records: definitions by kind and name, and under `/` what the catalog keeps for itself.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use store::{Key, Space, StoreError};

use super::Definition;
use crate::engine::StartError;

/// Shards take the spaces after it.
pub(crate) const SPACE: u16 = 0;
const PAGE_RECORDS: usize = 4096;
/// No kind of definition is empty, so this key, and all that start with it, are free.
pub(super) const COUNTERS_KEY: &[u8] = b"/";
/// It is there from the first commit of a restore until the last.
pub(crate) const RESTORING_KEY: &[u8] = b"/restoring";
/// Changes that a cluster's log keeps (ours). A node that has missed more reads the whole catalog again.
pub(super) const LOG_ENTRIES: u64 = 64;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Counters {
    pub version: u64,
    pub last_id: u64,
    /// Whether a node that made a change had the server's own key, which the others then need too.
    pub has_own_key: bool,
}

/// The stored definitions that one commit puts or removes, in the order in which they are published.
pub(super) type Entry = Vec<(String, Option<Bytes>)>;

/// Stored definitions by key.
pub(super) type Image = BTreeMap<String, Bytes>;

pub(super) fn key(kind: &str, name: &str) -> String {
    format!("{kind}/{name}")
}

pub(super) fn log_key(version: u64) -> Key {
    key("", &format!("log/{version}")).into()
}

pub(super) fn encode(value: &impl Serialize) -> Bytes {
    shard::encode(&serde_json::to_string(value).expect("definitions have string keys"))
}

pub(super) fn unreadable(key: &str, reason: impl ToString) -> StartError {
    StartError::Definition { name: key.into(), reason: reason.to_string() }
}

pub(super) fn decode<T: DeserializeOwned>(key: &str, value: &[u8]) -> Result<T, StartError> {
    let json = shard::decode(value).map_err(|error| unreadable(key, error))?;
    serde_json::from_str(json).map_err(|error| unreadable(key, error))
}

pub(super) fn get<T: DeserializeOwned>(space: &dyn Space, key: &[u8]) -> Result<Option<T>, StartError> {
    let stored = space.get(&[key.to_vec()])?.pop().flatten();
    stored.map(|value| decode(&String::from_utf8_lossy(key), &value)).transpose()
}

pub(super) fn counters(space: &dyn Space) -> Result<Counters, StartError> {
    Ok(get(space, COUNTERS_KEY)?.unwrap_or_default())
}

/// The commits after one version, up to another. `None` if the log does not reach back that far.
pub(super) fn log(space: &dyn Space, after: u64, last: u64) -> Result<Option<Vec<Entry>>, StartError> {
    if last.checked_sub(after).is_none_or(|count| count > LOG_ENTRIES) {
        return Ok(None);
    }
    let entries = space.get(&(after + 1..=last).map(log_key).collect::<Vec<_>>())?;
    Ok(entries
        .into_iter()
        .map(|entry| entry.map(|entry| shard::decode(&entry)).transpose())
        .collect::<Result<_, _>>()?)
}

pub(super) fn keys_of(kind: &str) -> Range<String> {
    // `0` follows `/`.
    key(kind, "")..format!("{kind}0")
}

/// The definitions of one kind, or of all. Pages may be of different versions.
pub(super) fn scan(space: &dyn Space, kind: Option<&str>) -> Result<Image, StoreError> {
    let (mut from, to) = match kind.map(keys_of) {
        Some(keys) => (keys.start.into_bytes(), keys.end.into_bytes()),
        None => (b"0".to_vec(), vec![u8::MAX]),
    };
    let mut image = Image::new();
    loop {
        let records = space.scan(&from..&to, PAGE_RECORDS, usize::MAX)?;
        let Some((last, _)) = records.last() else { return Ok(image) };
        from = [last, &[0][..]].concat();
        image.extend(records.into_iter().map(|(key, value)| (String::from_utf8_lossy(&key).into(), value)));
    }
}

/// All definitions as they were at one version, while other nodes go on changing them. `None` if they changed too fast.
pub(super) fn image(space: &dyn Space) -> Result<Option<(Counters, Image)>, StartError> {
    let before = counters(space)?;
    let mut image = scan(space, None)?;
    let after = counters(space)?;
    let Some(entries) = log(space, before.version, after.version)? else { return Ok(None) };
    for (key, value) in entries.into_iter().flatten() {
        match value {
            Some(value) => image.insert(key, value),
            None => image.remove(&key),
        };
    }
    Ok(Some((after, image)))
}

/// The definitions of a kind that is never sealed, read without an engine.
pub(crate) fn all<T: Definition>(space: &dyn Space) -> Result<Vec<T>, StartError> {
    scan(space, Some(T::KIND))?.iter().map(|(key, value)| decode(key, value)).collect()
}

/// The write after which no id up to `last_id` is given out.
pub(crate) fn skip_ids(space: &dyn Space, last_id: u64) -> Result<store::Write, StartError> {
    let counters = counters(space)?;
    Ok((COUNTERS_KEY.to_vec(), Some(encode(&Counters { last_id: last_id.max(counters.last_id), ..counters }))))
}

//! An EventBridge bus as a target.

use serde::{Deserialize, Serialize};

use super::batch::{BatchApi, Outcome, PositionalResult, by_position};
use super::transport::{Call, JSON_1_1, Operation};
use super::{Arn, Entry, Remote, RemoteFailure};

const PUT_EVENTS: Operation = Operation("AWSEvents.PutEvents", JSON_1_1);
/// What AWS counts for an entry's `Time`.
const TIME_BYTES: usize = 14;

pub(super) struct PutEvents<'a>(pub &'a Remote, pub Arn<'a>);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Entries<T> {
    entries: Vec<T>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Event<'a> {
    event_bus_name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail_type: Option<&'a str>,
    detail: &'a str,
    resources: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<u64>,
}

impl BatchApi<Entry> for PutEvents<'_> {
    const ENTRIES_MAX: usize = 10;
    /// AWS: less than 1 MB.
    const BYTES_MAX: usize = (1 << 20) - 1;

    fn bytes(&self, entry: &Entry) -> usize {
        let texts = [&entry.payload].into_iter().chain(&entry.source).chain(&entry.detail_type).chain(&entry.resources);
        texts.map(String::len).sum::<usize>() + entry.time.map_or(0, |_| TIME_BYTES)
    }

    async fn request(&self, entries: &[&Entry]) -> Result<Vec<Outcome>, RemoteFailure> {
        let Self(remote, arn) = *self;
        let events = entries.iter().map(|entry| Event {
            event_bus_name: arn.text,
            source: entry.source.as_deref(),
            detail_type: entry.detail_type.as_deref(),
            detail: &entry.payload,
            resources: &entry.resources,
            time: entry.time.map(|_| entry.epoch_millis() / 1000),
        });
        let call = Call::json(PUT_EVENTS, &Entries { entries: events.collect() });
        Ok(by_position(remote.send_json::<Entries<PositionalResult>>(arn, call).await?.entries))
    }
}

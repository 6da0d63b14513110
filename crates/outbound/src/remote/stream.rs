//! Kinesis and Firehose streams as targets. Neither API keeps the order of a batch.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::json;

use super::batch::{BatchApi, Outcome, PositionalResult, by_position};
use super::transport::{Call, JSON_1_1, Operation};
use super::{Arn, Entry, Remote, RemoteFailure};

const PUT_RECORDS: Operation = Operation("Kinesis_20131202.PutRecords", JSON_1_1);
const PUT_RECORD_BATCH: Operation = Operation("Firehose_20150804.PutRecordBatch", JSON_1_1);

#[derive(Deserialize)]
struct Results {
    #[serde(rename = "Records", alias = "RequestResponses")]
    records: Vec<PositionalResult>,
}

pub(super) struct PutRecords<'a>(pub &'a Remote, pub Arn<'a>);

impl BatchApi<Entry> for PutRecords<'_> {
    const ENTRIES_MAX: usize = 500;
    const BYTES_MAX: usize = 10 << 20;

    fn bytes(&self, entry: &Entry) -> usize {
        entry.payload.len() + entry.partition_key.as_ref().map_or(0, String::len)
    }

    async fn request(&self, entries: &[&Entry]) -> Result<Vec<Outcome>, RemoteFailure> {
        let Self(remote, arn) = *self;
        let record = |entry: &&Entry| {
            let key =
                entry.partition_key.as_ref().ok_or_else(|| RemoteFailure::invalid("Kinesis needs a partition key"));
            key.map(|key| json!({"Data": BASE64_STANDARD.encode(&entry.payload), "PartitionKey": key}))
        };
        let records = entries.iter().map(record).collect::<Result<Vec<_>, _>>()?;
        let call = Call::json(PUT_RECORDS, &json!({"StreamName": arn.name, "StreamARN": arn.text, "Records": records}));
        Ok(by_position(remote.send_json::<Results>(arn, call).await?.records))
    }
}

pub(super) struct PutRecordBatch<'a>(pub &'a Remote, pub Arn<'a>);

impl BatchApi<Entry> for PutRecordBatch<'_> {
    const ENTRIES_MAX: usize = 500;
    const BYTES_MAX: usize = 4 << 20;
    const ENTRY_BYTES_MAX: usize = 1000 << 10;

    fn bytes(&self, entry: &Entry) -> usize {
        entry.payload.len()
    }

    async fn request(&self, entries: &[&Entry]) -> Result<Vec<Outcome>, RemoteFailure> {
        let Self(remote, arn) = *self;
        let records: Vec<_> =
            entries.iter().map(|entry| json!({"Data": BASE64_STANDARD.encode(&entry.payload)})).collect();
        let call = Call::json(PUT_RECORD_BATCH, &json!({"DeliveryStreamName": arn.name, "Records": records}));
        Ok(by_position(remote.send_json::<Results>(arn, call).await?.records))
    }
}

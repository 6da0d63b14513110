//! The one entry point for every kind of remote target.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;

use super::batch::{BatchApi, Outcome, send_all};
use super::bus::PutEvents;
use super::queue::SendMessageBatch;
use super::stream::{PutRecordBatch, PutRecords};
use super::topic::PublishBatch;
use super::{Arn, Invocation, Remote, RemoteFailure, Service};
use crate::failure::attribute_type;

/// A payload with its resolved parameters. Each service reads those that name it.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub payload: String,
    /// SQS and SNS.
    pub message_group_id: Option<String>,
    /// SQS and SNS.
    pub message_deduplication_id: Option<String>,
    /// SQS and SNS: a dead letter's attributes.
    pub message_attributes: BTreeMap<String, String>,
    /// EventBridge, required.
    pub source: Option<String>,
    /// EventBridge, required.
    pub detail_type: Option<String>,
    /// EventBridge.
    pub resources: Vec<String>,
    /// EventBridge and CloudWatch Logs. By default, now.
    pub time: Option<SystemTime>,
    /// Kinesis, required.
    pub partition_key: Option<String>,
    /// CloudWatch Logs. By default, `queuebridge`.
    pub log_stream_name: Option<String>,
}

impl Entry {
    pub fn new(payload: impl Into<String>) -> Self {
        Self { payload: payload.into(), ..Self::default() }
    }

    /// Each attribute's name, data type and value.
    pub(super) fn typed_attributes(&self) -> impl Iterator<Item = [&str; 3]> {
        self.message_attributes.iter().map(|(name, value)| [name, attribute_type(name), value])
    }

    /// What SQS and SNS count.
    pub(super) fn message_bytes(&self) -> usize {
        self.payload.len() + self.typed_attributes().flatten().map(str::len).sum::<usize>()
    }

    pub(super) fn epoch_millis(&self) -> u64 {
        let since_epoch = self.time.unwrap_or_else(SystemTime::now).duration_since(UNIX_EPOCH).unwrap_or_default();
        since_epoch.as_millis().try_into().unwrap_or(u64::MAX)
    }
}

impl Remote {
    /// Delivers `entries` in as many requests as the target's limits call for, and gives their results in order.
    ///
    /// To a FIFO queue or topic, nothing is sent after a failed entry of the same group. A function or state machine
    /// is started once for each entry, without waiting for its result.
    pub async fn deliver(&self, arn: &str, entries: &[Entry]) -> Vec<Result<(), RemoteFailure>> {
        let arn = match Arn::parse(arn) {
            Ok(arn) => arn,
            Err(failure) => return vec![Err(failure); entries.len()],
        };
        match arn.service {
            Service::Events => send_all(&PutEvents(self, arn), entries).await,
            Service::Firehose => send_all(&PutRecordBatch(self, arn), entries).await,
            Service::Kinesis => send_all(&PutRecords(self, arn), entries).await,
            Service::Lambda | Service::States => send_all(&Start(self, arn), entries).await,
            Service::Logs => self.put_log_events(arn, entries).await,
            Service::Sns => send_all(&PublishBatch(self, arn), entries).await,
            Service::Sqs => send_all(&SendMessageBatch(self, arn), entries).await,
        }
    }
}

/// Asynchronous invocations, as batches of one.
struct Start<'a>(&'a Remote, Arn<'a>);

impl BatchApi<Entry> for Start<'_> {
    const ENTRIES_MAX: usize = 1;
    /// Lambda's limit. Step Functions enforces its lower one itself.
    const BYTES_MAX: usize = 1 << 20;

    fn bytes(&self, entry: &Entry) -> usize {
        entry.payload.len()
    }

    async fn request(&self, entries: &[&Entry]) -> Result<Vec<Outcome>, RemoteFailure> {
        let Self(remote, arn) = self;
        remote.invoke(arn.text, Bytes::from(entries[0].payload.clone()), Invocation::FireAndForget).await?;
        Ok(vec![Ok(())])
    }
}

//! Queues as the catalog defines them, and the rules for what they take.

mod draft;
mod receipts;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use shard::{Hide, QueueAddress, QueueSettings, Receive, Redrive, Timestamp};

pub use self::draft::{Draft, Prepared, attributes_md5, hex};
pub use self::receipts::Receipts;
use crate::catalog::Definition;
use crate::engine::Engine;
use crate::policy::PolicyDocument;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Queue {
    pub arn: Arc<str>,
    pub account: String,
    pub region: String,
    pub name: String,
    pub address: QueueAddress,
    pub created_at: Timestamp,
    pub modified_at: Timestamp,
    pub attributes: Attributes,
    pub tags: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attributes {
    pub fifo: bool,
    pub delay_seconds: u32,
    pub maximum_message_size: u32,
    pub retention_seconds: u32,
    pub receive_wait_seconds: u32,
    pub visibility_timeout_seconds: u32,
    pub policy: Option<PolicyDocument>,
    pub redrive_policy: Option<RedrivePolicy>,
    pub content_based_deduplication: bool,
    pub deduplicates_by_group: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RedrivePolicy {
    pub dead_letter_arn: String,
    pub max_receive_count: u32,
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}

impl Definition for Queue {
    const KIND: &'static str = "queue";

    fn name(&self) -> &str {
        &self.arn
    }

    fn changed(engine: &Arc<Engine>, old: Option<&Arc<Self>>, new: Option<&Arc<Self>>) {
        if let Some(QueueAddress { shard, id }) = new.or(old).map(|queue| queue.address) {
            engine.shard(shard).configure(id, new.map(|queue| queue.settings()));
        }
    }
}

impl Queue {
    fn settings(&self) -> QueueSettings {
        let Attributes { fifo, delay_seconds, retention_seconds, .. } = self.attributes;
        QueueSettings { fifo, delay: seconds(delay_seconds), retention: seconds(retention_seconds) }
    }

    pub fn visibility_timeout(&self) -> Duration {
        seconds(self.attributes.visibility_timeout_seconds)
    }

    /// A receive under the queue's own timeout and redrive policy. While the dead-letter queue is missing, messages
    /// stay where they are.
    pub fn receive(&self, engine: &Engine, max_messages: usize) -> Receive {
        let redrive = self.attributes.redrive_policy.as_ref().and_then(|policy| {
            let dead_letter_queue = engine.catalog.get::<Self>(&policy.dead_letter_arn)?.address;
            Some(Redrive {
                max_receive_count: policy.max_receive_count,
                dead_letter_queue,
                source_arn: self.arn.clone(),
            })
        });
        let hide = Hide::For { timeout: self.visibility_timeout(), attempt: None };
        Receive { max_messages, max_bytes: usize::MAX, hide, wait: false, redrive }
    }
}

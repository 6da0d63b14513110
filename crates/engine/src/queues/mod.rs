//! Queues as the catalog defines them, and the rules for what they take.

pub mod browse;
mod closing;
mod deleted;
mod digests;
mod draft;
mod errors;
mod message_attributes;
pub mod moves;
mod reading;
mod receipts;
#[cfg(test)]
pub(crate) mod tests;
mod url;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use shard::{Envelope, Hide, QueueAddress, QueueSettings, Receive, Received, Redrive, Seq, Timestamp};

pub(crate) use self::deleted::DeletedQueue;
pub use self::digests::{attributes_md5, bodies_md5, body_md5, complete_md5, hex};
pub use self::draft::{Draft, Prepared, check_id};
pub use self::errors::{WRONG_QUEUE_TYPE, invalid_value, no_such_queue};
pub use self::message_attributes::{check_attribute, delivered_value};
pub use self::receipts::Receipts;
pub use self::url::QueueUrl;
use crate::catalog::Definition;
use crate::engine::Engine;
use crate::keyring::{Key, KeyError, dead_letters};
use crate::metrics::{LazyMeter, Meter};
use crate::policy::PolicyDocument;
use crate::settings::Limits;

/// What a pipe, a mapping or a move task needs on its source queue (AWS).
pub const CONSUMER_ACTIONS: [&str; 3] = ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"];
pub const SEND_ACTION: &str = "sqs:SendMessage";

/// The largest message, and the largest batch (AWS's limit).
pub const MESSAGE_BYTES_MAX: u32 = 1 << 20;
pub const KEY_REUSE_SECONDS_DEFAULT: u32 = 300;
/// The key that every account has. It stands for SQS's own encryption.
const MANAGED_KEY_ALIAS: &str = "alias/aws/sqs";

const RETENTION_SECONDS_DEFAULT: u32 = 4 * 24 * 3600;
const VISIBILITY_SECONDS_DEFAULT: u32 = 30;
/// Sequence numbers start in the range of AWS's, so a program that reads them into 64 bits fails here too.
const SEQUENCE_NUMBER_BASE: u128 = 18_849_496_460_467_696_128;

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
    /// It is to be deleted if it is empty.
    pub is_closing: bool,
    #[serde(skip)]
    pub meter: LazyMeter,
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
    /// It lifts a quota that this server does not have.
    pub throughput_by_group: bool,
    pub redrive_allow_policy: Option<RedriveAllowPolicy>,
    pub managed_encryption: bool,
    pub kms_key_id: Option<String>,
    pub kms_key_reuse_seconds: u32,
}

impl Attributes {
    pub fn new(fifo: bool, limits: &Limits) -> Self {
        Self {
            fifo,
            delay_seconds: 0,
            maximum_message_size: MESSAGE_BYTES_MAX,
            retention_seconds: RETENTION_SECONDS_DEFAULT.min(limits.retention_seconds),
            receive_wait_seconds: 0,
            visibility_timeout_seconds: VISIBILITY_SECONDS_DEFAULT,
            policy: None,
            redrive_policy: None,
            content_based_deduplication: false,
            deduplicates_by_group: false,
            throughput_by_group: false,
            redrive_allow_policy: None,
            managed_encryption: true,
            kms_key_id: None,
            kms_key_reuse_seconds: KEY_REUSE_SECONDS_DEFAULT,
        }
    }
}

/// Which queues may name this one as their dead-letter queue. It is stored in the API's own form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RedriveAllowPolicy {
    pub redrive_permission: RedrivePermission,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_queue_arns: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RedrivePermission {
    AllowAll,
    DenyAll,
    ByQueue,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RedrivePolicy {
    pub dead_letter_arn: String,
    pub max_receive_count: u32,
}

pub fn sequence_number(seq: Seq) -> String {
    (SEQUENCE_NUMBER_BASE + u128::from(seq.0)).to_string()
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
        // A node that was away may see a queue give way to another of its name in one step.
        if let Some(deleted) = old.filter(|old| new.is_none_or(|new| new.address != old.address)) {
            engine.shard(deleted.address.shard).configure(deleted.address.id, None);
            engine.spawn_duty(deleted.clone().forget_moves(engine.clone()));
        }
        if let Some(queue) = new {
            engine.shard(queue.address.shard).configure(queue.address.id, Some(queue.settings()));
            queue.see_closing_through(engine);
        }
    }
}

impl Queue {
    pub(crate) fn settings(&self) -> QueueSettings {
        let Attributes { fifo, delay_seconds, retention_seconds, .. } = self.attributes;
        QueueSettings {
            fifo,
            delay: seconds(delay_seconds),
            retention: seconds(retention_seconds),
            is_closing: self.is_closing,
        }
    }

    /// Its customer managed key. The alias of SQS's own may be given as an ARN.
    pub(crate) fn key_name(&self) -> Option<&str> {
        self.attributes.kms_key_id.as_deref().filter(|key| key.rsplit(':').next() != Some(MANAGED_KEY_ALIAS))
    }

    /// Fails if it has a key that cannot be used.
    pub(crate) fn key(&self, engine: &Engine) -> Result<Option<Arc<Key>>, KeyError> {
        self.key_name().map(|name| engine.keyring.key(name)).transpose()
    }

    pub fn meter(&self, engine: &Engine) -> &Meter {
        self.meter.get(&engine.metrics, &self.arn)
    }

    pub fn visibility_timeout(&self) -> Duration {
        seconds(self.attributes.visibility_timeout_seconds)
    }

    /// What the ARNs of all queues in its account and region start with.
    pub fn arn_prefix(&self) -> &str {
        &self.arn[..self.arn.len() - self.name.len()]
    }

    pub fn redrives_to(&self, other: &Self) -> bool {
        self.attributes.redrive_policy.as_ref().is_some_and(|policy| *policy.dead_letter_arn == *other.arn)
    }

    /// Gives the reason if this queue may not have the policy.
    pub fn check_dead_letter_queue(&self, engine: &Engine, policy: &RedrivePolicy) -> Result<(), &'static str> {
        if !policy.dead_letter_arn.starts_with(self.arn_prefix()) {
            return Err("Dead-letter target must be a queue in the same account and region as the source.");
        }
        let target = engine.catalog.get::<Self>(&policy.dead_letter_arn).ok_or("Dead letter target does not exist.")?;
        let is_allowed = target.attributes.redrive_allow_policy.as_ref().is_none_or(|allowed| {
            allowed.redrive_permission == RedrivePermission::AllowAll
                || allowed.source_queue_arns.iter().flatten().any(|arn| **arn == *self.arn)
        });
        if target.attributes.fifo != self.attributes.fifo {
            Err("Dead-letter queue must be same type of queue as the source.")
        } else if !is_allowed {
            Err("The RedriveAllowPolicy of the dead-letter queue does not allow this source queue.")
        } else {
            Ok(())
        }
    }

    /// The system attributes that a received message has, under AWS's names.
    pub fn system_attributes(
        &self,
        received: &Received,
        envelope: &Envelope,
    ) -> impl Iterator<Item = (&'static str, String)> + use<> {
        let all = [
            ("ApproximateReceiveCount", Some(received.receipt.receive_count.to_string())),
            ("AWSTraceHeader", envelope.trace_header.map(String::from)),
            ("SentTimestamp", Some(received.sent_at.0.to_string())),
            ("SequenceNumber", self.attributes.fifo.then(|| sequence_number(received.receipt.seq))),
            ("MessageGroupId", envelope.group.map(String::from)),
            ("SenderId", Some(envelope.sender.into())),
            ("MessageDeduplicationId", envelope.deduplication_id.map(String::from)),
            ("ApproximateFirstReceiveTimestamp", Some(received.first_received_at.0.to_string())),
            ("DeadLetterQueueSourceArn", envelope.dead_letter_source.map(String::from)),
        ];
        all.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }

    /// A receive under the queue's own timeout and redrive policy. While the dead-letter queue or its key is missing,
    /// messages stay where they are.
    pub fn receive(&self, engine: &Engine, max_messages: usize) -> Receive {
        let redrive = self.attributes.redrive_policy.as_ref().and_then(|policy| {
            let target = engine.catalog.get::<Self>(&policy.dead_letter_arn)?;
            let key = target.key_name().map(|name| engine.keyring.data_key(name)).transpose().ok()?;
            Some(Redrive {
                max_receive_count: policy.max_receive_count,
                dead_letter_queue: target.address,
                through: key.map(|_| dead_letters::lane(target.arn.clone())),
                source_arn: self.arn.clone(),
            })
        });
        let hide = Hide::For { timeout: self.visibility_timeout(), attempt: None };
        Receive { max_messages, max_bytes: usize::MAX, hide, wait: false, redrive }
    }
}

//! What the server keeps of a stack, and what it tells of itself. No property's value is kept, only a digest.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::part::Address;

/// Stands for the start of a queue's URL in an export.
const QUEUE_URL_PREFIX: &str = "${queuebridge:QueueUrlPrefix}";

/// Where a stack is applied.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Site {
    pub stack: String,
    pub account: String,
    pub region: String,
    /// A queue's URL without its name.
    pub queue_url_prefix: String,
    /// The operator's functions.
    pub functions: BTreeSet<String>,
    pub allows_uploads: bool,
}

impl Site {
    pub(crate) fn arn(&self, service: &str, resource: &str) -> String {
        let region = if service == "iam" { "" } else { &self.region };
        format!("arn:{}:{service}:{region}:{}:{resource}", wire::partition(&self.region), self.account)
    }

    /// An export as it is stored. A queue's URL depends on the node and on the host name by which it was reached,
    /// and an export that is imported must not change.
    pub(crate) fn exported(&self, value: &str) -> String {
        value.replace(&self.queue_url_prefix, QUEUE_URL_PREFIX)
    }

    pub(crate) fn imported(&self, stored: &str) -> String {
        stored.replace(QUEUE_URL_PREFIX, &self.queue_url_prefix)
    }

    /// The name in one of this site's ARNs. Anything else stays as it is.
    pub(crate) fn local_name(&self, service: &str, prefix: &str, given: &str) -> String {
        given.strip_prefix(&self.arn(service, prefix)).unwrap_or(given).into()
    }
}

/// A part that the stack created, or was about to.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub(crate) address: Address,
    /// The logical id of its resource.
    pub(crate) resource: String,
    /// Tells it from a later one of the same name. `None` until it is known to have been created.
    pub(crate) stamp: Option<String>,
    /// The digest of the properties that cannot change.
    pub(crate) fixed: String,
    pub(crate) tag_keys: BTreeSet<String>,
    pub(crate) is_retained: bool,
    /// The digest of all that was set. `None` while a change is under way.
    pub digest: Option<String>,
    /// A secret went into the digest, so that guesses could be tested against it.
    pub is_confidential: bool,
}

/// What ties a stack to others.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Links {
    pub exports: BTreeMap<String, String>,
    pub imports: BTreeSet<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct State {
    pub site: Site,
    pub entries: BTreeMap<String, Entry>,
    /// `None` if there is no such stack yet.
    pub links: Option<Links>,
    /// The other stacks of the account and region.
    pub others: BTreeMap<String, Links>,
}

/// One atomic change of the record.
#[derive(Default, Serialize, Deserialize)]
pub struct Changes {
    /// `None` removes an entry.
    pub entries: BTreeMap<String, Option<Entry>>,
    pub links: Option<Links>,
}

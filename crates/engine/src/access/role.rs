//! Roles that were created through IAM.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shard::Timestamp;

use super::identity::Rights;
use super::{Author, Identity, account_of};
use crate::buses::Bus;
use crate::catalog::{Catalog, Definition, Edit};
use crate::engine::Engine;
use crate::functions::Function;
use crate::policy::{IdentityPolicy, PolicyDocument};
use crate::queues::Queue;

#[derive(Clone, Serialize, Deserialize)]
pub struct Role {
    /// See [`Role::key`].
    pub key: String,
    pub arn: String,
    /// Tells it from an earlier role of the same name.
    pub id: String,
    pub description: Option<String>,
    pub trust: PolicyDocument,
    pub inline: BTreeMap<String, IdentityPolicy>,
    /// The ARNs of managed policies.
    pub attached: BTreeSet<String>,
    pub session_seconds_max: u32,
    pub tags: BTreeMap<String, String>,
    pub created_at: Timestamp,
}

impl Definition for Role {
    const KIND: &'static str = "role";

    fn name(&self) -> &str {
        &self.key
    }
}

/// Kept for good, so that deleting a role never turns it into one that was never created.
#[derive(Serialize, Deserialize)]
pub struct DeletedRole {
    arn: String,
}

impl Definition for DeletedRole {
    const KIND: &'static str = "deleted-role";

    fn name(&self) -> &str {
        &self.arn
    }
}

/// An id of AWS's form: four letters that tell its kind, and 17 random characters.
pub fn unique_id(prefix: &str) -> String {
    let random = uuid::Uuid::new_v4().simple().to_string().to_uppercase();
    format!("{prefix}{}", &random[15..])
}

impl Role {
    /// A name is unique in its account, whatever its case and its path.
    pub fn key(account: &str, name: &str) -> String {
        format!("{account}/{}", name.to_ascii_lowercase())
    }

    /// The last part of an ARN's path.
    pub fn name_in(arn: &str) -> &str {
        arn.rsplit('/').next().unwrap_or_default()
    }
}

impl Engine {
    pub fn role(&self, arn: &str) -> Option<Arc<Role>> {
        self.catalog.get::<Role>(&Role::key(account_of(arn), Role::name_in(arn))).filter(|role| role.arn == arn)
    }

    /// Whether a resource's policy, in any account, has `arn` as a principal. Whoever creates that role gets what the
    /// policy grants.
    pub fn is_named_by_a_policy(&self, arn: &str) -> bool {
        fn any<T: Definition>(catalog: &Catalog, arn: &str, policy: impl Fn(&T) -> Option<&PolicyDocument>) -> bool {
            catalog.scan("", None, |all| all.filter_map(|owner| policy(owner)).any(|policy| policy.names(arn)))
        }
        any::<Queue>(&self.catalog, arn, |queue| queue.attributes.policy.as_ref())
            || any::<Bus>(&self.catalog, arn, |bus| bus.policy.as_ref())
            || any::<Function>(&self.catalog, arn, |function| function.policy.as_ref())
            || any::<Role>(&self.catalog, arn, |role| Some(&role.trust))
    }

    pub(super) fn role_was_deleted(&self, arn: &str) -> bool {
        self.catalog.get::<DeletedRole>(arn).is_some()
    }

    /// An attached policy that is not known here grants nothing.
    pub(super) fn identity_of(&self, role: Arc<Role>) -> Identity {
        let attached = role.attached.iter().filter_map(|arn| self.managed_policy(arn)).collect();
        let author = Author::Role { arn: role.arn.clone(), id: role.id.clone() };
        Identity::new(role.arn.clone(), Rights::Role(role, attached), author)
    }
}

impl Edit {
    pub fn remove_role(&mut self, role: &Role) {
        // In this order, no reader finds neither.
        self.put(DeletedRole { arn: role.arn.clone() });
        self.remove::<Role>(&role.key);
    }
}

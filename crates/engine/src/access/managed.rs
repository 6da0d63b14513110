//! Managed policies: an account's own, and small equivalents of those that AWS provides.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};
use serde_json::json;
use shard::Timestamp;

use super::{Role, account_of};
use crate::catalog::Definition;
use crate::engine::Engine;
use crate::policy::IdentityPolicy;

/// Each allows its actions on every resource. Actions of services that are never called from here are left out.
const PROVIDED: [(&str, &[&str]); 15] = [
    ("AdministratorAccess", &["*"]),
    ("AmazonEventBridgeFullAccess", &["events:*", "pipes:*", "scheduler:*"]),
    ("AmazonEventBridgePipesFullAccess", &["pipes:*"]),
    ("AmazonEventBridgeReadOnlyAccess", &["events:Describe*", "events:List*", "events:TestEventPattern"]),
    ("AmazonEventBridgeSchedulerFullAccess", &["scheduler:*"]),
    ("AmazonKinesisFullAccess", &["kinesis:*"]),
    ("AmazonSNSFullAccess", &["sns:*"]),
    ("AmazonSQSFullAccess", &["sqs:*"]),
    ("AmazonSQSReadOnlyAccess", &["sqs:GetQueueAttributes", "sqs:GetQueueUrl", "sqs:List*"]),
    ("AWSLambda_FullAccess", &["lambda:*"]),
    ("AWSStepFunctionsFullAccess", &["states:*"]),
    ("CloudWatchLogsFullAccess", &["logs:*"]),
    ("service-role/AWSLambdaBasicExecutionRole", &["logs:CreateLogGroup", "logs:CreateLogStream", "logs:PutLogEvents"]),
    ("service-role/AWSLambdaRole", &["lambda:InvokeFunction"]),
    (
        "service-role/AWSLambdaSQSQueueExecutionRole",
        &[
            "sqs:ReceiveMessage",
            "sqs:DeleteMessage",
            "sqs:GetQueueAttributes",
            "logs:CreateLogGroup",
            "logs:CreateLogStream",
            "logs:PutLogEvents",
        ],
    ),
];

#[derive(Clone, Serialize, Deserialize)]
pub struct ManagedPolicy {
    /// Made like a [role's](Role::key).
    pub key: String,
    pub arn: String,
    pub id: String,
    pub description: Option<String>,
    pub versions: BTreeMap<u32, PolicyVersion>,
    /// Always one of the versions.
    pub default_version: u32,
    /// A deleted version's number is not used again.
    pub last_version: u32,
    pub tags: BTreeMap<String, String>,
    pub created_at: Timestamp,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PolicyVersion {
    pub document: IdentityPolicy,
    pub created_at: Timestamp,
}

impl Definition for ManagedPolicy {
    const KIND: &'static str = "managed-policy";

    fn name(&self) -> &str {
        &self.key
    }
}

impl ManagedPolicy {
    pub fn new(arn: String, id: String, document: IdentityPolicy, created_at: Timestamp) -> Self {
        Self {
            key: Role::key(account_of(&arn), Role::name_in(&arn)),
            arn,
            id,
            description: None,
            versions: [(1, PolicyVersion { document, created_at })].into(),
            default_version: 1,
            last_version: 1,
            tags: BTreeMap::new(),
            created_at,
        }
    }

    pub fn document(&self) -> &IdentityPolicy {
        &self.versions[&self.default_version].document
    }

    /// Whether the ARN is of the kind that AWS provides.
    pub fn is_provided(arn: &str) -> bool {
        account_of(arn) == "aws"
    }

    pub fn provided() -> &'static [Arc<Self>] {
        static ALL: LazyLock<Vec<Arc<ManagedPolicy>>> = LazyLock::new(|| {
            let build = |(index, (name, actions))| {
                let statement = json!({"Effect": "Allow", "Action": actions, "Resource": "*"});
                let document = json!({"Version": "2012-10-17", "Statement": [statement]}).to_string();
                let document = document.try_into().expect("the provided policies are valid");
                let arn = format!("arn:aws:iam::aws:policy/{name}");
                ManagedPolicy::new(arn, format!("ANPA{index:017}"), document, Timestamp::default()).into()
            };
            PROVIDED.into_iter().enumerate().map(build).collect()
        });
        &ALL
    }
}

impl Engine {
    pub fn managed_policy(&self, arn: &str) -> Option<Arc<ManagedPolicy>> {
        if ManagedPolicy::is_provided(arn) {
            // They are the same in every partition.
            let (_, name) = arn.split_once(":iam::")?;
            let is_it = |policy: &&Arc<ManagedPolicy>| policy.arn.strip_prefix("arn:aws:iam::") == Some(name);
            return ManagedPolicy::provided().iter().find(is_it).cloned();
        }
        let key = Role::key(account_of(arn), Role::name_in(arn));
        self.catalog.get::<ManagedPolicy>(&key).filter(|policy| policy.arn == arn)
    }
}

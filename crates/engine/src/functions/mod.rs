//! The local functions that rules, schedules, pipes and mappings can call: the operator's, and uploaded ones.
//!
//! [`Engine::function`] gives a function as it is now. Look it up for each call, so that changes take hold and replaced
//! code is let go.

mod code;
mod configured;
mod run;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use shard::Timestamp;
use uuid::Uuid;
use wire::lambda::{EphemeralStorage, LoggingConfig, VpcConfig};
use wire::policy::{Decision, Principal, Request};

pub use self::code::{CheckedZip, Zip};
pub use self::configured::{FunctionConfig, Functions, OPERATOR_ROLE_NAME};
pub use self::run::UPLOADS_ARE_OFF;
use self::run::Warm;
use crate::access::{Grant, account_of};
use crate::catalog::{Definition, Edit};
use crate::engine::Engine;
use crate::policy::{IdentityPolicy, PolicyDocument};
use crate::targets::{Actor, Service};

/// The only version there is.
pub const LATEST: &str = "$LATEST";
pub const INVOKE_ACTION: &str = "lambda:InvokeFunction";
/// The largest event of an asynchronous call (AWS).
pub const EVENT_BYTES_MAX: usize = 1 << 20;

/// The longest name (AWS).
const NAME_CHARS_MAX: usize = 64;
/// AWS's defaults for a function, and for its asynchronous calls. The last two can only be lowered.
const TIMEOUT_SECONDS_DEFAULT: u32 = 3;
const MEMORY_MB_DEFAULT: u32 = 128;
const RETRY_ATTEMPTS_MAX: u32 = 2;
const EVENT_AGE_SECONDS_MAX: u32 = 6 * 3600;

/// Only uploaded functions are stored. The operator's are made from the settings.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Function {
    /// Without a qualifier.
    pub arn: Arc<str>,
    pub launch: Launch,
    pub role: Option<String>,
    /// Given by whoever last changed its code, its configuration or its destinations.
    pub grant: Grant,
    /// What the operator lets its function's processes do.
    #[serde(skip)]
    pub rights: Option<Arc<IdentityPolicy>>,
    pub policy: Option<PolicyDocument>,
    pub reserved_concurrency: Option<u16>,
    /// The queue or topic for asynchronous events that fail for good.
    pub dead_letter_arn: Option<String>,
    pub event_invoke_config: Option<EventInvokeConfig>,
    pub description: String,
    pub infrastructure: Infrastructure,
    pub tags: BTreeMap<String, String>,
    pub revision_id: Uuid,
    pub modified_at: Timestamp,
    #[serde(skip)]
    pub warm: Warm,
}

/// What a function's processes are started with. A change retires them.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    /// The operator's functions have none.
    pub zip: Option<Zip>,
    pub runtime: Option<String>,
    pub handler: Option<String>,
    pub timeout_seconds: u32,
    pub memory_mb: u32,
    pub environment: BTreeMap<String, String>,
}

impl Default for Launch {
    fn default() -> Self {
        Self {
            zip: None,
            runtime: None,
            handler: None,
            timeout_seconds: TIMEOUT_SECONDS_DEFAULT,
            memory_mb: MEMORY_MB_DEFAULT,
            environment: BTreeMap::new(),
        }
    }
}

/// How asynchronous calls are retried, and who hears of their end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EventInvokeConfig {
    pub maximum_retry_attempts: Option<u32>,
    pub maximum_event_age_seconds: Option<u32>,
    pub on_success: Option<String>,
    pub on_failure: Option<String>,
    pub modified_at: Timestamp,
}

/// Settings that concern only AWS's own machines. They are given back as they came.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Infrastructure {
    pub architectures: Option<Vec<String>>,
    pub ephemeral_storage: Option<EphemeralStorage>,
    pub logging: Option<LoggingConfig>,
    pub tracing_mode: Option<String>,
    pub vpc: Option<VpcConfig>,
}

impl Definition for Function {
    const KIND: &'static str = "function";

    fn name(&self) -> &str {
        &self.arn
    }
}

pub fn is_function_name(name: &str) -> bool {
    (1..=NAME_CHARS_MAX).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

/// Splits a function's ARN into the unqualified ARN and the qualifier.
pub fn split_qualifier(arn: &str) -> (&str, Option<&str>) {
    arn.match_indices(':').nth(6).map_or((arn, None), |(at, _)| (&arn[..at], Some(&arn[at + 1..])))
}

impl Function {
    fn arn_field(&self, index: usize) -> &str {
        self.arn.split(':').nth(index).unwrap_or_default()
    }

    pub fn region(&self) -> &str {
        self.arn_field(3)
    }

    pub fn account(&self) -> &str {
        self.arn_field(4)
    }

    pub fn function_name(&self) -> &str {
        self.arn_field(6)
    }

    /// Whether the operator set it up. A mapping does not compare such a function's time-out with the queue's.
    pub fn is_configured(&self) -> bool {
        self.launch.zip.is_none()
    }

    /// Who sends its dead letters and records. `arn` is the function's as it was called.
    pub(crate) fn actor(&self, arn: &str) -> Actor {
        Actor {
            service: Service::Lambda,
            source_arn: arn.into(),
            role_arn: self.role.clone(),
            grant: self.grant.clone(),
        }
    }

    /// With no concurrency, its asynchronous events are given up at once.
    pub fn is_switched_off(&self) -> bool {
        self.reserved_concurrency == Some(0)
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.launch.timeout_seconds.into())
    }

    /// How often an asynchronous event is tried again after a function error.
    pub fn retry_attempts(&self) -> u32 {
        self.event_invoke_config.as_ref().and_then(|config| config.maximum_retry_attempts).unwrap_or(RETRY_ATTEMPTS_MAX)
    }

    /// How long an asynchronous event may wait.
    pub fn maximum_event_age(&self) -> Duration {
        let seconds = self.event_invoke_config.as_ref().and_then(|config| config.maximum_event_age_seconds);
        Duration::from_secs(seconds.unwrap_or(EVENT_AGE_SECONDS_MAX).into())
    }

    /// Where the record of an asynchronous event that failed for good is sent.
    pub fn on_failure(&self) -> Option<&str> {
        self.event_invoke_config.as_ref()?.on_failure.as_deref()
    }

    pub fn on_success(&self) -> Option<&str> {
        self.event_invoke_config.as_ref()?.on_success.as_deref()
    }

    /// What the function's resource policy says. One of the operator's allows services that act for its own account:
    /// `aws:SourceArn` in the request's context tells which account that is.
    pub fn evaluate(&self, request: &Request) -> Decision {
        if !self.is_configured() {
            return self.policy.as_ref().map(|policy| policy.evaluate(request)).unwrap_or_default();
        }
        let is_own_source = |(key, arn): &(&str, &str)| *key == "aws:SourceArn" && account_of(arn) == self.account();
        match request.principal {
            Principal::Service(_) if request.context.iter().any(is_own_source) => Decision::Allow,
            _ => Decision::Silent,
        }
    }
}

impl Engine {
    /// The local function that an ARN names. One of the operator's answers to any qualifier, and hides an uploaded
    /// function of the same name.
    pub fn function(&self, arn: &str) -> Option<Arc<Function>> {
        let (arn, qualifier) = split_qualifier(arn);
        let uploaded = || self.catalog.get(arn).filter(|_| qualifier.is_none_or(|qualifier| qualifier == LATEST));
        self.functions.get(arn, self).or_else(uploaded)
    }

    /// The functions whose ARNs are `prefix` and a name, in order.
    pub fn list_functions(&self, prefix: &str) -> Vec<Arc<Function>> {
        let configured = self.settings.functions.keys().filter_map(|name| self.function(&format!("{prefix}{name}")));
        let all = self.catalog.list::<Function>(prefix).into_iter().chain(configured);
        all.map(|function| (function.arn.clone(), function)).collect::<BTreeMap<_, _>>().into_values().collect()
    }
}

impl Edit {
    /// Replaces `old`, keeping the processes that still suit and freeing code that is no longer used.
    pub fn revise_function(&mut self, old: &Function, mut new: Function) -> Arc<Function> {
        new.warm = old.warm_for(&new);
        if let Some(zip) = old.launch.zip.as_ref().filter(|_| old.launch.zip != new.launch.zip) {
            zip.remove(self);
        }
        self.put(new)
    }

    pub fn remove_function(&mut self, function: &Function) {
        function.launch.zip.iter().for_each(|zip| zip.remove(self));
        self.remove::<Function>(&function.arn);
    }
}

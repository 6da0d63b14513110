//! Planning and applying, as their caller sees them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;
use wire::client::{Refusal, Request};

use crate::record::{Changes, State};
use crate::template::Template;
use crate::walk::Walk;

/// All that reaches outside. An error is text for the user.
#[expect(async_fn_in_trait, reason = "a deployment stays on its caller's task")]
pub trait Host {
    /// The outer error means that the call may or may not have been carried out.
    async fn call(&self, request: &Request) -> Result<Result<Value, Refusal>, String>;

    /// Durable once it returns.
    async fn save(&self, changes: Changes) -> Result<(), String>;

    /// A zip in base64, which is the same whenever the code is.
    fn package(&self, code: &Code) -> Result<String, String>;
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Code {
    Inline {
        file: &'static str,
        text: String,
    },
    /// A folder or a zip, relative to the template.
    Path(String),
}

#[derive(Clone, Default)]
pub struct Options {
    pub parameters: BTreeMap<String, String>,
    pub skip_unsupported: bool,
    /// Consent to removing a queue that holds messages, or an archive that holds events.
    pub delete_messages: bool,
    /// Consent to taking over what exists and is not the stack's.
    pub adopt: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    /// Create what the stack had and someone deleted.
    Restore,
    Update,
    Adopt,
    Delete,
    /// Leave it in place, no longer as the stack's.
    Keep,
}

#[derive(Debug, Serialize)]
pub struct Step {
    pub action: Action,
    /// The logical id.
    pub resource: String,
    /// Such as `queue orders`.
    pub part: String,
}

/// What would be done, or what was. Secrets are masked.
#[derive(Debug, Default, Serialize)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// What the template says and will have no effect.
    pub notes: Vec<String>,
    pub outputs: BTreeMap<String, String>,
    /// The keys of the entries that the template no longer has.
    #[serde(skip)]
    pub(crate) obsolete: BTreeSet<String>,
}

pub struct Deployment<'a, H> {
    pub host: &'a H,
    pub template: &'a Template,
    pub state: &'a State,
    pub options: &'a Options,
}

impl<H: Host> Deployment<'_, H> {
    /// Only reads. It finds every mistake but those that a service finds when it is called.
    pub async fn plan(&self) -> Result<Plan, String> {
        let (plan, outcome) = Walk::run(self, None).await;
        outcome.map(|()| plan)
    }

    /// Returns what was done, also after a failure. The caller holds the stack's lock, and did while it planned.
    pub async fn apply(&self, plan: &Plan) -> (Plan, Result<(), String>) {
        Walk::run(self, Some(plan)).await
    }
}

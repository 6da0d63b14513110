//! Resource policies as definitions hold them.

use serde::{Deserialize, Serialize};
use wire::policy::{Attachment, Decision, InvalidPolicy, Policy, Request};

/// A policy with the text that it was given as. Only the text is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PolicyDocument {
    text: String,
    policy: Policy,
}

impl PolicyDocument {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn evaluate(&self, request: &Request) -> Decision {
        self.policy.evaluate(request)
    }
}

impl TryFrom<String> for PolicyDocument {
    type Error = InvalidPolicy;

    fn try_from(text: String) -> Result<Self, InvalidPolicy> {
        Ok(Self { policy: Policy::parse(&text, Attachment::Resource)?, text })
    }
}

impl From<PolicyDocument> for String {
    fn from(document: PolicyDocument) -> Self {
        document.text
    }
}

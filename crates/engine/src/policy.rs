//! Policies as definitions hold them.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use wire::policy::{Attachment, Decision, InvalidPolicy, Policy, Request};

/// That of a queue, a bus or a function, or a role's trust.
pub type PolicyDocument = Document<false>;
/// That of a key or a role.
pub type IdentityPolicy = Document<true>;

/// A policy with the text that it was given as. Only the text is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Document<const OF_IDENTITY: bool> {
    text: String,
    policy: Policy,
}

impl<const OF_IDENTITY: bool> Document<OF_IDENTITY> {
    /// Reads an optional setting of the config file, which may be JSON text or a table.
    pub fn from_setting<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Self>, D::Error> {
        let json = match Value::deserialize(deserializer)? {
            Value::String(json) => json,
            table => table.to_string(),
        };
        json.try_into().map(Some).map_err(|reason| D::Error::custom(format_args!("invalid policy: {reason}")))
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn names(&self, principal_arn: &str) -> bool {
        self.policy.names(principal_arn)
    }

    pub fn evaluate(&self, request: &Request) -> Decision {
        self.policy.evaluate(request)
    }
}

impl<const OF_IDENTITY: bool> TryFrom<String> for Document<OF_IDENTITY> {
    type Error = InvalidPolicy;

    fn try_from(text: String) -> Result<Self, InvalidPolicy> {
        let attachment = if OF_IDENTITY { Attachment::Identity } else { Attachment::Resource };
        Ok(Self { policy: Policy::parse(&text, attachment)?, text })
    }
}

impl<const OF_IDENTITY: bool> From<Document<OF_IDENTITY>> for String {
    fn from(document: Document<OF_IDENTITY>) -> Self {
        document.text
    }
}

//! The one evaluator. A deny wins, nothing is allowed by default, and another account needs both sides to allow.

use std::fmt;

use smallvec::SmallVec;
use wire::policy::{Decision, Principal, Request};

use super::{Identity, account_of};
use crate::functions::Function;
use crate::policy::PolicyDocument;

pub trait ResourcePolicy: Sync {
    fn evaluate(&self, request: &Request) -> Decision;
}

impl ResourcePolicy for PolicyDocument {
    fn evaluate(&self, request: &Request) -> Decision {
        self.evaluate(request)
    }
}

impl ResourcePolicy for Function {
    fn evaluate(&self, request: &Request) -> Decision {
        self.evaluate(request)
    }
}

#[derive(Clone, Copy)]
pub struct Resource<'a> {
    /// One with no account, such as `*`, counts as the caller's own.
    pub arn: &'a str,
    pub policy: Option<&'a dyn ResourcePolicy>,
}

impl<'a> Resource<'a> {
    /// With no policy of its own.
    pub fn new(arn: &'a str) -> Self {
        Self { arn, policy: None }
    }

    pub fn with_policy(arn: &'a str, policy: Option<&'a impl ResourcePolicy>) -> Self {
        Self { arn, policy: policy.map(|policy| policy as _) }
    }

    fn evaluate(&self, request: &Request) -> Decision {
        self.policy.map_or(Decision::Silent, |policy| policy.evaluate(request))
    }

    /// A service has no policies of its own.
    pub(crate) fn admits_service(&self, service: &str, action: &str, context: &Context) -> bool {
        context.ask(Principal::Service(service), action, self.arn, |request| self.evaluate(request)) == Decision::Allow
    }
}

/// What conditions can test, besides the principal.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// `aws:SecureTransport`: whether the request cannot have been overheard.
    pub is_secure: bool,
    /// The resource on whose behalf a service acts: `aws:SourceArn` and `aws:SourceAccount`.
    pub source_arn: Option<&'a str>,
    /// Keys of one action, such as `events:source`.
    pub keys: &'a [(&'a str, &'a str)],
}

impl Context<'_> {
    /// A call that never leaves the server.
    pub const INTERNAL: Self = Self { is_secure: true, source_arn: None, keys: &[] };

    fn ask<T>(&self, principal: Principal, action: &str, resource: &str, ask: impl FnOnce(&Request) -> T) -> T {
        let mut context = SmallVec::<[_; 8]>::from_slice(self.keys);
        context.push(wire::policy::secure_transport(self.is_secure));
        if let Some(arn) = self.source_arn {
            let account = account_of(arn);
            context.extend([("aws:SourceArn", arn), ("aws:SourceAccount", account), ("aws:SourceOwner", account)]);
        }
        ask(&Request { principal, action, resource, context: &context })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    IdentityDenies,
    ResourceDenies,
    IdentityIsSilent,
    ResourceIsSilent,
}

/// Shown in AWS's words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Denied {
    pub principal: String,
    pub action: String,
    pub resource: String,
    pub reason: Reason,
}

impl std::error::Error for Denied {}

impl From<Denied> for wire::Error {
    fn from(denied: Denied) -> Self {
        wire::error::common::ACCESS_DENIED.with(denied.to_string())
    }
}

impl fmt::Display for Denied {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { principal, action, resource, reason } = self;
        write!(formatter, "User: {principal} is not authorized to perform: {action} on resource: {resource} ")?;
        match reason {
            Reason::IdentityDenies => write!(formatter, "with an explicit deny in an identity-based policy"),
            Reason::ResourceDenies => write!(formatter, "with an explicit deny in a resource-based policy"),
            Reason::IdentityIsSilent => {
                write!(formatter, "because no identity-based policy allows the {action} action")
            }
            Reason::ResourceIsSilent => {
                write!(formatter, "because no resource-based policy allows the {action} action")
            }
        }
    }
}

impl Identity {
    /// Allocates only to refuse.
    pub fn check(&self, action: &str, resource: Resource, context: &Context) -> Result<(), Denied> {
        let is_own = [self.account(), ""].contains(&account_of(resource.arn));
        self.decide(action, resource, context, is_own)
    }

    /// Asks only its own policies, whoever owns the resource.
    pub fn check_own_policies(&self, action: &str, arn: &str, context: &Context) -> Result<(), Denied> {
        self.decide(action, Resource::new(arn), context, true)
    }

    /// The resource's policy must allow it even within one account, as a role's trust policy must.
    pub(super) fn check_trusted(&self, action: &str, resource: Resource, context: &Context) -> Result<(), Denied> {
        self.check(action, resource, context)?;
        match self.ask(action, resource, context) {
            (_, Decision::Silent) => Err(self.denied(action, resource.arn, Reason::ResourceIsSilent)),
            _ => Ok(()),
        }
    }

    fn decide(&self, action: &str, resource: Resource, context: &Context, is_own: bool) -> Result<(), Denied> {
        if is_own && resource.policy.is_none() && self.is_unrestricted() {
            return Ok(());
        }
        let reason = match self.ask(action, resource, context) {
            (Decision::Deny, _) => Reason::IdentityDenies,
            (_, Decision::Deny) => Reason::ResourceDenies,
            (Decision::Allow, _) | (_, Decision::Allow) if is_own => return Ok(()),
            (Decision::Allow, Decision::Allow | Decision::Delegated) => return Ok(()),
            (Decision::Allow, _) => Reason::ResourceIsSilent,
            _ => Reason::IdentityIsSilent,
        };
        Err(self.denied(action, resource.arn, reason))
    }

    /// What its own policies say, and what the resource's says.
    fn ask(&self, action: &str, resource: Resource, context: &Context) -> (Decision, Decision) {
        let principal = Principal::Aws { account: self.account(), arn: self.principal_arn() };
        context
            .ask(principal, action, resource.arn, |request| (self.rights.evaluate(request), resource.evaluate(request)))
    }

    pub fn denied(&self, action: &str, resource: &str, reason: Reason) -> Denied {
        Denied { principal: self.arn().into(), action: action.into(), resource: resource.into(), reason }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::access::Key;

    const OWN: &str = "111111111111";
    const OTHER: &str = "222222222222";

    fn statement(effect: &str, principal: &str) -> String {
        format!(r#"{{"Statement": {{"Effect": "{effect}", {principal} "Action": "sqs:*", "Resource": "*"}}}}"#)
    }

    fn refusal(own_effect: Option<&str>, queue_account: &str, queue_says: Option<(&str, &str)>) -> Option<Reason> {
        let policy = own_effect.map_or(r#"{"Statement": []}"#.into(), |effect| statement(effect, ""));
        let policy = Some(policy.try_into().unwrap());
        let key = Key { id: "k".into(), secret: "s".into(), account: OWN.into(), policy, is_administrator: false };
        let policy: Option<PolicyDocument> = queue_says.map(|(effect, whom)| {
            statement(effect, &format!(r#""Principal": {{"AWS": "{whom}"}},"#)).try_into().unwrap()
        });
        let arn = format!("arn:aws:sqs:us-east-1:{queue_account}:q");
        let queue = Resource::with_policy(&arn, policy.as_ref());
        Identity::of_key(&key).check("sqs:SendMessage", queue, &Context::INTERNAL).err().map(|denied| denied.reason)
    }

    #[test]
    fn within_an_account_either_side_may_allow() {
        assert_eq!(refusal(Some("Allow"), OWN, None), None);
        assert_eq!(refusal(None, OWN, Some(("Allow", "arn:aws:iam::111111111111:user/k"))), None);
        assert_eq!(refusal(None, OWN, None), Some(Reason::IdentityIsSilent));
    }

    #[test]
    fn naming_the_account_leaves_the_decision_to_its_own_policies() {
        assert_eq!(refusal(None, OWN, Some(("Allow", OWN))), Some(Reason::IdentityIsSilent));
    }

    #[test]
    fn across_accounts_both_sides_must_allow() {
        assert_eq!(refusal(Some("Allow"), OTHER, Some(("Allow", OWN))), None);
        assert_eq!(refusal(Some("Allow"), OTHER, None), Some(Reason::ResourceIsSilent));
        assert_eq!(refusal(None, OTHER, Some(("Allow", "*"))), Some(Reason::IdentityIsSilent));
    }

    #[test]
    fn a_deny_on_either_side_wins() {
        assert_eq!(refusal(Some("Deny"), OWN, Some(("Allow", "*"))), Some(Reason::IdentityDenies));
        assert_eq!(refusal(Some("Allow"), OWN, Some(("Deny", OWN))), Some(Reason::ResourceDenies));
    }
}

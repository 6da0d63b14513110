//! IAM-style policies: parsed once, then evaluated without allocating.
//!
//! What cannot be evaluated (an unknown operator or key, a policy variable) never grants, and makes a `Deny` apply.

mod condition;
mod parse;
mod wildcard;

use condition::Condition;

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    statements: Vec<Statement>,
}

/// What a policy is attached to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attachment {
    /// A key or a role. Statements name resources and no principals.
    Identity,
    /// A queue, a bus or a function, or a role's trust. A statement applies only to the principals that it names.
    Resource,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidPolicy(String);

#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub principal: Principal<'a>,
    /// Such as `sqs:SendMessage`.
    pub action: &'a str,
    /// The resource's ARN.
    pub resource: &'a str,
    /// Condition keys such as `aws:SourceArn`, with their values. A key with several values is repeated.
    pub context: &'a [(&'a str, &'a str)],
}

#[derive(Clone, Copy, Debug)]
pub enum Principal<'a> {
    /// A user or a role. For a role's session, `arn` is the role's.
    Aws { account: &'a str, arn: &'a str },
    /// Such as `events.amazonaws.com`.
    Service(&'a str),
}

/// Ordered by precedence: several policies together decide the greatest of their decisions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Decision {
    /// No statement applies.
    #[default]
    Silent,
    /// A resource's policy allows the principal's whole account, which leaves it to the principal's own policies.
    Delegated,
    Allow,
    Deny,
}

impl Policy {
    pub fn parse(json: &str, attachment: Attachment) -> Result<Self, InvalidPolicy> {
        parse::statements(json, attachment).map(|statements| Self { statements }).map_err(InvalidPolicy)
    }

    /// Whether any statement has this very ARN among its principals.
    pub fn names(&self, arn: &str) -> bool {
        let mut grantees = self.statements.iter().flat_map(|statement| &statement.principals.items);
        grantees.any(|grantee| matches!(grantee, Grantee::Arn(named) if named == arn))
    }

    pub fn evaluate(&self, request: &Request) -> Decision {
        self.statements.iter().map(|statement| statement.decide(request)).max().unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Statement {
    effect: Decision,
    principals: Selector<Grantee>,
    actions: Selector<String>,
    resources: Selector<String>,
    conditions: Vec<Condition>,
}

impl Statement {
    fn decide(&self, request: &Request) -> Decision {
        let action = self.actions.selects(|action| wildcard::matches_ignoring_case(action, request.action).into());
        let principal = self.principals.selects(|grantee| grantee.includes(request.principal).into());
        if action.min(principal) == Truth::No {
            return Decision::Silent;
        }
        let resource =
            self.resources.selects(|resource| Truth::of(resource, |arn| wildcard::matches(arn, request.resource)));
        match self.conditions.iter().map(|condition| condition.holds(request)).fold(resource, Truth::min) {
            Truth::Yes if self.effect == Decision::Allow && self.names_only_account(request) => Decision::Delegated,
            Truth::Yes => self.effect,
            Truth::Unknown if self.effect == Decision::Deny => Decision::Deny,
            Truth::Unknown | Truth::No => Decision::Silent,
        }
    }

    fn names_only_account(&self, request: &Request) -> bool {
        let mut grantees = self.principals.items.iter().filter(|grantee| grantee.includes(request.principal));
        !self.principals.negated && grantees.all(|grantee| matches!(grantee, Grantee::Account(_)))
    }
}

/// Any of the items or, in the `Not` forms, none of them.
#[derive(Clone, Debug, PartialEq)]
struct Selector<T> {
    items: Vec<T>,
    negated: bool,
}

impl<T> Selector<T> {
    const EVERYTHING: Self = Self { items: Vec::new(), negated: true };
    const NOTHING: Self = Self { items: Vec::new(), negated: false };

    fn selects(&self, test: impl Fn(&T) -> Truth) -> Truth {
        match (self.items.iter().map(test).max().unwrap_or(Truth::No), self.negated) {
            (Truth::Yes, true) => Truth::No,
            (Truth::No, true) => Truth::Yes,
            (truth, _) => truth,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Grantee {
    Anyone,
    Account(String),
    Arn(String),
    Service(String),
}

impl Grantee {
    fn includes(&self, principal: Principal) -> bool {
        match (self, principal) {
            (Self::Anyone, _) => true,
            (Self::Account(named), Principal::Aws { account, .. }) => named == account,
            (Self::Arn(named), Principal::Aws { arn, .. }) => named == arn,
            (Self::Service(named), Principal::Service(service)) => named == service,
            _ => false,
        }
    }
}

/// Three-valued logic: `min` is "and", and `max` is "or".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Truth {
    No,
    Unknown,
    Yes,
}

impl Truth {
    /// Tests a text from the policy, unless it holds a policy variable.
    fn of(text: &str, test: impl FnOnce(&str) -> bool) -> Self {
        if text.contains("${") { Self::Unknown } else { test(text).into() }
    }
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }
}

/// The entry of a request's context that tells whether it could not be overheard on its way.
pub const fn secure_transport(is_secure: bool) -> (&'static str, &'static str) {
    ("aws:SecureTransport", if is_secure { "true" } else { "false" })
}

//! Who is delivering, and whether they may. Nothing is done for an author that it could not have done itself, except
//! as a role that it was allowed to pass.

use std::sync::Arc;

use outbound::failure::{ErrorCode, Failure};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Kind;
use crate::access::{
    Author, CannotAssume, Context, DEFAULT_ACCOUNT, Denied, Grant, Identity, Reason, Resource, account_of,
};
use crate::engine::Engine;
use crate::settings::Policies;

/// Stored by position, so new services go last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Service {
    Events,
    Pipes,
    Lambda,
    Scheduler,
}

impl Service {
    pub fn principal(self) -> &'static str {
        match self {
            Self::Events => "events.amazonaws.com",
            Self::Pipes => "pipes.amazonaws.com",
            Self::Lambda => "lambda.amazonaws.com",
            Self::Scheduler => "scheduler.amazonaws.com",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Actor {
    pub service: Service,
    /// The rule, pipe or function on whose behalf the service acts.
    pub source_arn: String,
    /// Without one the service acts as itself, and needs the resource's policy to allow it.
    pub role_arn: Option<String>,
    pub grant: Grant,
}

/// One thing that an actor is about to do.
#[derive(Clone, Copy)]
pub(crate) struct Deed<'a> {
    pub kind: Kind,
    pub action: &'a str,
    pub resource: Resource<'a>,
    /// Condition keys of the action.
    pub keys: &'a [(&'a str, &'a str)],
    /// It is done with the operator's credentials, and no resource policy can be asked here.
    pub is_remote: bool,
}

impl<'a> Deed<'a> {
    /// Delivery to a resource of this server.
    pub fn local(kind: Kind, resource: Resource<'a>) -> Self {
        Self { kind, action: kind.action(), resource, keys: &[], is_remote: false }
    }

    /// A bus takes events from accounts, never from services, and the others have no policy to name one in.
    fn can_admit_service(&self) -> bool {
        !self.is_remote && matches!(self.kind, Kind::Queue | Kind::Function)
    }

    fn check(&self, engine: &Engine, identity: &Identity, source_arn: Option<&str>) -> Result<(), Denied> {
        let (arn, context) = (self.resource.arn, Context { source_arn, keys: self.keys, ..Context::INTERNAL });
        // Remotes are lent to the administrator's account, and to the account that their ARNs name.
        let is_lent = self.is_remote && (identity.account() == DEFAULT_ACCOUNT || !engine.access.has_keys());
        // A local log group is only the server's log.
        if is_lent || (self.kind == Kind::LogGroup && !self.is_remote) {
            return identity.check_own_policies(self.action, arn, &context);
        }
        identity.check(self.action, self.resource, &context)
    }
}

impl From<CannotAssume> for Failure {
    fn from(error: CannotAssume) -> Self {
        Self::permanent(ErrorCode::FailedToAssumeRole, error.to_string())
    }
}

fn forbidden(denied: Denied) -> Failure {
    Failure::permanent(ErrorCode::NoPermissions, format!("{denied}."))
}

impl Actor {
    pub fn account(&self) -> &str {
        account_of(&self.source_arn)
    }

    pub fn region(&self) -> &str {
        self.source_arn.split(':').nth(3).unwrap_or_default()
    }

    pub(super) fn acting_account(&self) -> &str {
        account_of(self.role_arn.as_ref().unwrap_or(&self.source_arn))
    }

    /// What a queue reports as `SenderId`.
    pub(super) fn sender(&self) -> &str {
        self.role_arn.as_deref().map_or(self.service.principal(), account_of)
    }

    /// Under `--policies warn` a refusal is logged and passes, unless that would give the author a right that it lacks.
    pub(crate) fn check(&self, engine: &Engine, deed: &Deed) -> Result<(), Failure> {
        let Err(failure) = self.judge(engine, deed) else { return Ok(()) };
        let gains_nothing = || {
            self.grant.author == Author::Root
                || self.author(engine).is_ok_and(|author| deed.check(engine, &author, None).is_ok())
        };
        if engine.settings.policies == Policies::Enforce || !gains_nothing() {
            return Err(failure);
        }
        if engine.deliveries.is_first_of_kind(("warn", &failure.message), engine.clock.now()) {
            let remedy = self.remedy(deed, &failure);
            tracing::warn!("AWS would refuse this delivery: {} {remedy}", failure.message);
        }
        Ok(())
    }

    fn judge(&self, engine: &Engine, deed: &Deed) -> Result<(), Failure> {
        let identity = match &self.role_arn {
            Some(role_arn) => engine.assume(self.service, &self.source_arn, role_arn, &self.grant)?,
            None => self.author(engine)?,
        };
        let is_author = *identity.author() == self.grant.author;
        if self.role_arn.is_none() && deed.can_admit_service() {
            self.judge_service(deed)?;
        } else if is_author || !self.calls_own_function(deed) {
            deed.check(engine, &identity, Some(&self.source_arn)).map_err(forbidden)?;
        }
        if is_author { self.judge_author(engine, &identity, deed) } else { Ok(()) }
    }

    fn judge_service(&self, Deed { action, resource, .. }: &Deed) -> Result<(), Failure> {
        let (service, source_arn) = (self.service.principal(), &self.source_arn);
        if resource.admits_service(service, action, &Context { source_arn: Some(source_arn), ..Context::INTERNAL }) {
            return Ok(());
        }
        let message = format!("{service} is not allowed to perform {action} on {} for {source_arn}.", resource.arn);
        Err(Failure::permanent(ErrorCode::NoPermissions, message))
    }

    /// What a resource grants to a rule or a pipe is granted to their account, not to each key that can change them.
    pub(super) fn judge_author(&self, engine: &Engine, author: &Identity, deed: &Deed) -> Result<(), Failure> {
        let is_of_account = author.account() == self.account();
        if *author.author() == Author::Root || (is_of_account && author.is_unrestricted()) {
            return Ok(());
        }
        match deed.check(engine, author, None) {
            Err(Denied { reason: Reason::ResourceIsSilent, .. }) if is_of_account => Ok(()),
            verdict => verdict.map_err(forbidden),
        }
    }

    /// A mapping has its function's role, which needs no right to call that function.
    fn calls_own_function(&self, deed: &Deed) -> bool {
        deed.kind == Kind::Function && !deed.is_remote && self.source_arn.contains(":event-source-mapping:")
    }

    fn author(&self, engine: &Engine) -> Result<Arc<Identity>, CannotAssume> {
        let root_arn = format!("arn:{}:iam::{}:root", wire::partition(self.region()), self.account());
        engine.author(&self.grant.author, &root_arn)
    }

    /// Tells the resource's owner how to admit this actor.
    pub(crate) fn remedy(&self, deed: &Deed, failure: &Failure) -> String {
        if failure.code == ErrorCode::FailedToAssumeRole {
            return format!(
                "Set it up again with a key that may pass a role that trusts {}.",
                self.service.principal()
            );
        }
        let mut statement = json!({"Effect": "Allow", "Action": deed.action, "Resource": deed.resource.arn});
        let owner = if failure.message.contains("identity-based policy") {
            "policy of that role or key".to_owned()
        } else {
            statement["Principal"] = json!({"AWS": self.role_arn.as_deref().unwrap_or(self.account())});
            if self.role_arn.is_none() && deed.can_admit_service() {
                statement["Principal"] = json!({"Service": self.service.principal()});
                statement["Condition"] = json!({"ArnEquals": {"aws:SourceArn": self.source_arn}});
            }
            format!("{}'s policy", deed.kind)
        };
        format!("Add this statement to the {owner}, and remove any that denies it: {statement}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::PolicyDocument;

    const QUEUE: &str = "arn:aws:sqs:us-east-1:111111111111:q";

    fn rule(name: &str) -> Actor {
        let source_arn = format!("arn:aws:events:us-east-1:111111111111:rule/{name}");
        Actor { service: Service::Events, source_arn, role_arn: None, grant: Grant::default() }
    }

    #[test]
    fn the_remedy_admits_its_rule_and_no_other() {
        let refused = Deed::local(Kind::Queue, Resource::new(QUEUE));
        let remedy = rule("a").remedy(&refused, &rule("a").judge_service(&refused).unwrap_err());
        let policy = format!(r#"{{"Statement": [{}]}}"#, &remedy[remedy.find('{').unwrap()..]);
        let policy = PolicyDocument::try_from(policy).unwrap();
        let remedied = Deed::local(Kind::Queue, Resource::with_policy(QUEUE, Some(&policy)));
        assert!(rule("a").judge_service(&remedied).is_ok());
        assert!(rule("b").judge_service(&remedied).is_err());
    }
}

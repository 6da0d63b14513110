//! Who is delivering, and whether a resource admits them.

use outbound::failure::{ErrorCode, Failure};
use serde::{Deserialize, Serialize};
use serde_json::json;
use wire::policy::{Decision, Principal, Request};

use super::Kind;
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
    /// A role may do anything in its own account that a resource's policy does not deny. Without one the service acts
    /// as itself, and needs the resource's policy to allow it.
    pub role_arn: Option<String>,
}

fn field(arn: &str, position: usize) -> &str {
    arn.split(':').nth(position).unwrap_or_default()
}

fn account_of(arn: &str) -> &str {
    field(arn, 4)
}

impl Actor {
    pub fn account(&self) -> &str {
        account_of(&self.source_arn)
    }

    pub fn region(&self) -> &str {
        field(&self.source_arn, 3)
    }

    pub(super) fn acting_account(&self) -> &str {
        account_of(self.role_arn.as_ref().unwrap_or(&self.source_arn))
    }

    /// What a queue reports as `SenderId`.
    pub(super) fn sender(&self) -> &str {
        self.role_arn.as_deref().map_or(self.service.principal(), account_of)
    }

    /// A bus takes events from accounts, never from services, and an API destination has no policy to name one in.
    fn principal(&self, kind: Kind) -> Principal<'_> {
        match (&self.role_arn, kind) {
            (Some(arn), _) => Principal::Aws { account: account_of(arn), arn },
            (None, Kind::Bus | Kind::ApiDestination) => {
                Principal::Aws { account: self.account(), arn: &self.source_arn }
            }
            (None, _) => Principal::Service(self.service.principal()),
        }
    }

    /// Asks the policy of the resource `arn`. Under `--policies warn` a refusal is logged, and passes.
    pub(super) fn check(
        &self,
        engine: &Engine,
        kind: Kind,
        arn: &str,
        policy: impl FnOnce(&Request) -> Option<Decision>,
    ) -> Result<(), Failure> {
        self.check_action(engine, kind, kind.action(), arn, policy)
    }

    /// The same for something other than delivering.
    pub(crate) fn check_action(
        &self,
        engine: &Engine,
        kind: Kind,
        action: &str,
        arn: &str,
        policy: impl FnOnce(&Request) -> Option<Decision>,
    ) -> Result<(), Failure> {
        if self.is_allowed(kind, action, arn, policy) {
            return Ok(());
        }
        let who = self.role_arn.as_deref().unwrap_or(self.service.principal());
        let message = format!("{who} is not allowed to perform {action} on {arn} for {}.", self.source_arn);
        if engine.settings.policies == Policies::Enforce {
            return Err(Failure::permanent(ErrorCode::NoPermissions, message));
        }
        if engine.deliveries.is_first_of_kind(("warn", &message), engine.clock.now()) {
            tracing::warn!("AWS would refuse this delivery: {message} {}", self.remedy_for(kind, action, arn));
        }
        Ok(())
    }

    fn is_allowed(
        &self,
        kind: Kind,
        action: &str,
        arn: &str,
        policy: impl FnOnce(&Request) -> Option<Decision>,
    ) -> bool {
        let context = [
            ("aws:SourceArn", self.source_arn.as_str()),
            ("aws:SourceAccount", self.account()),
            wire::policy::secure_transport(true),
        ];
        let request = Request { principal: self.principal(kind), action, resource: arn, context: &context };
        request.is_allowed(Decision::Allow, policy(&request).unwrap_or_default(), account_of(arn))
    }

    /// Tells the owner of `arn` how to admit this actor.
    pub(crate) fn remedy(&self, kind: Kind, arn: &str) -> String {
        self.remedy_for(kind, kind.action(), arn)
    }

    fn remedy_for(&self, kind: Kind, action: &str, arn: &str) -> String {
        let mut statement = json!({"Effect": "Allow", "Action": action, "Resource": arn});
        match self.principal(kind) {
            Principal::Aws { account, .. } => {
                statement["Principal"] = json!({"AWS": self.role_arn.as_deref().unwrap_or(account)});
            }
            Principal::Service(service) => {
                statement["Principal"] = json!({"Service": service});
                statement["Condition"] = json!({"ArnEquals": {"aws:SourceArn": self.source_arn}});
            }
        }
        format!("Add this statement to the {kind}'s policy, and remove any that denies it: {statement}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::PolicyDocument;

    const QUEUE: &str = "arn:aws:sqs:us-east-1:111111111111:q";

    fn actor(rule: &str, role_account: Option<&str>) -> Actor {
        Actor {
            service: Service::Events,
            source_arn: format!("arn:aws:events:us-east-1:111111111111:rule/{rule}"),
            role_arn: role_account.map(|account| format!("arn:aws:iam::{account}:role/r")),
        }
    }

    fn remedied(actor: &Actor) -> PolicyDocument {
        let remedy = actor.remedy(Kind::Queue, QUEUE);
        format!(r#"{{"Statement": [{}]}}"#, &remedy[remedy.find('{').unwrap()..]).try_into().unwrap()
    }

    #[test]
    fn the_remedy_admits_its_actor_and_no_other() {
        for refused in [actor("a", None), actor("a", Some("222222222222"))] {
            assert!(!refused.is_allowed(Kind::Queue, Kind::Queue.action(), QUEUE, |_| None));
            assert!(refused.is_allowed(Kind::Queue, Kind::Queue.action(), QUEUE, |request| Some(
                remedied(&refused).evaluate(request)
            )));
            assert!(!actor("b", None).is_allowed(Kind::Queue, Kind::Queue.action(), QUEUE, |request| Some(
                remedied(&refused).evaluate(request)
            )));
        }
    }

    #[test]
    fn a_role_needs_no_policy_in_its_own_account() {
        assert!(actor("a", Some("111111111111")).is_allowed(Kind::Queue, Kind::Queue.action(), QUEUE, |_| None));
    }
}

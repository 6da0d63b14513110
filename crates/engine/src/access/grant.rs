//! The authority behind what runs later. It records who set a thing up, never their rights: those are looked up at
//! each call.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::identity::Rights;
use super::{Context, Denied, Identity, Reason, Resource, Role, account_of};
use crate::engine::Engine;
use crate::targets::Service;

pub(super) const ASSUME_ROLE: &str = "sts:AssumeRole";
const PASS_ROLE: &str = "iam:PassRole";

/// Stored by position, so new kinds go last.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Author {
    /// The operator: the administrator, whatever its key is by now, or any caller while there were no keys.
    #[default]
    Root,
    Key {
        id: String,
        account: String,
    },
    /// A session of a role that was created.
    Role {
        arn: String,
        id: String,
    },
    /// A process of one of the operator's functions.
    Function {
        arn: String,
    },
}

/// The default is the operator's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    pub author: Author,
    /// The role that the author was allowed to pass, if it had been created by then.
    pub(super) role_id: Option<String>,
    /// The author could send to the rule's dead-letter queue when it named it.
    dead_letters_are_cleared: bool,
}

impl Grant {
    pub(super) fn new(author: Author, role: Option<&Role>) -> Self {
        Self { author, role_id: role.map(|role| role.id.clone()), dead_letters_are_cleared: false }
    }

    /// Lets a rule write dead letters whatever becomes of the author, since its removal is one cause of them.
    pub fn clear_dead_letters(&mut self) {
        self.dead_letters_are_cleared = true;
    }

    /// What a rule writes dead letters under.
    pub(crate) fn for_dead_letters(&self) -> Self {
        if self.dead_letters_are_cleared { Self::default() } else { self.clone() }
    }
}

/// Says why, to the owner of what failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct CannotAssume(String);

impl Identity {
    fn check_passes(&self, role: &Role, service: Service, context: &Context) -> Result<(), Denied> {
        let keys = [("iam:PassedToService", service.principal())];
        self.check(PASS_ROLE, Resource::new(&role.arn), &Context { keys: &keys, ..*context })
    }
}

impl Engine {
    /// For when `caller` sets something up, or changes it, that `service` will run as `role_arn` or as itself.
    pub fn grant(
        &self,
        caller: &Identity,
        service: Service,
        role_arn: Option<&str>,
        context: &Context,
    ) -> Result<Grant, Denied> {
        let role = role_arn.and_then(|arn| self.role(arn));
        match (role_arn, &role) {
            // Without keys, anybody can be any account's root.
            _ if !self.access.has_keys() && caller.is_unrestricted() => {}
            (Some(arn), _) if account_of(arn) != caller.account() => {
                return Err(caller.denied(PASS_ROLE, arn, Reason::ResourceIsSilent));
            }
            (_, Some(role)) => caller.check_passes(role, service, context)?,
            (_, None) => {}
        }
        Ok(Grant::new(caller.author.clone(), role.as_deref()))
    }

    /// The author with the rights that it has now. The operator acts under the name `root_arn`, in that account.
    pub(crate) fn author(&self, author: &Author, root_arn: &str) -> Result<Arc<Identity>, CannotAssume> {
        let root = || Identity::new(root_arn.into(), Rights::Everything, Author::Root).into();
        match author {
            Author::Root => Ok(root()),
            Author::Key { .. } if !self.access.has_keys() => Ok(root()),
            Author::Key { id, .. } => {
                let identity = self.access.key(id).map(|key| key.identity).filter(|key| key.author == *author);
                identity.ok_or_else(|| CannotAssume(format!("The key {id}, which set this up, has been removed.")))
            }
            Author::Role { arn, id } => {
                let identity = self.role(arn).filter(|role| role.id == *id).map(|role| self.identity_of(role).into());
                identity.ok_or_else(|| CannotAssume(format!("The role {arn}, which set this up, has been deleted.")))
            }
            Author::Function { arn } => {
                let function = self.function(arn).filter(|function| function.is_configured());
                let function = function
                    .ok_or_else(|| CannotAssume(format!("The function {arn}, which set this up, has been removed.")))?;
                let rights = function.rights.clone().map_or(Rights::Nothing, Rights::Policy);
                Ok(Identity::new(function.role.clone().unwrap_or_default(), rights, author.clone()).into())
            }
        }
    }

    /// Who `service` is when it takes on a role for `source_arn`.
    pub(crate) fn assume(
        &self,
        service: Service,
        source_arn: &str,
        role_arn: &str,
        grant: &Grant,
    ) -> Result<Arc<Identity>, CannotAssume> {
        let Some(role) = self.role(role_arn) else {
            if self.role_was_deleted(role_arn) {
                return Err(CannotAssume(format!("The role {role_arn} has been deleted.")));
            }
            return self.author(&grant.author, role_arn);
        };
        // A role that was created after it was named has yet to be passed.
        if grant.role_id.as_ref() != Some(&role.id) {
            let passed = self.author(&grant.author, role_arn)?.check_passes(&role, service, &Context::INTERNAL);
            passed.map_err(|denied| CannotAssume(format!("The role was created after it was named. {denied}.")))?;
        }
        let (service, context) = (service.principal(), Context { source_arn: Some(source_arn), ..Context::INTERNAL });
        if !Resource::with_policy(role_arn, Some(&role.trust)).admits_service(service, ASSUME_ROLE, &context) {
            let reason =
                format!("The trust policy of {role_arn} does not allow {service} to assume it for {source_arn}.");
            return Err(CannotAssume(reason));
        }
        Ok(self.identity_of(role).into())
    }
}

//! Authorization: an action that a caller asks for, put to the policies for each resource that it touches.

use engine::access::{Context, Denied, Identity, Resource, account_of};
use wire::Error;
use wire::error::common::ACCESS_DENIED;

#[derive(Clone, Copy)]
pub struct Demand<'a> {
    pub identity: &'a Identity,
    pub context: Context<'a>,
    /// Such as `sqs:SendMessage`.
    pub action: &'a str,
}

/// Shows that a demand was decided. Only this module makes one.
pub struct Permit(());

impl Demand<'_> {
    /// For a resource that its policy may open to other accounts.
    pub fn shared(self, resource: Resource) -> Result<Permit, Error> {
        permit(self.identity.check(self.action, resource, &self.context))
    }

    /// For what no policy can grant to another account. The refusal is the same whether or not the resource exists.
    pub fn private(self, resource: Resource) -> Result<Permit, Error> {
        self.shared(if self.owns(resource.arn) { resource } else { Resource::new(resource.arn) })
    }

    /// Asks only the caller's own policies, for a resource whose side is decided elsewhere.
    pub fn own_side(self, arn: &str) -> Result<Permit, Error> {
        permit(self.identity.check_own_policies(self.action, arn, &self.context))
    }

    /// For the server as a whole, which belongs to no account.
    pub fn administrator(self) -> Result<Permit, Error> {
        if self.identity.is_administrator() {
            return Ok(Permit(()));
        }
        let (principal, action) = (self.identity.arn(), self.action);
        Err(ACCESS_DENIED.with(format!(
            "User: {principal} is not authorized to perform: {action} because only the administrator may"
        )))
    }

    /// For what needs no permission.
    pub fn anyone(self) -> Result<Permit, Error> {
        Ok(Permit(()))
    }

    pub fn owns(self, arn: &str) -> bool {
        account_of(arn) == self.identity.account()
    }
}

fn permit(verdict: Result<(), Denied>) -> Result<Permit, Error> {
    Ok(Permit(verdict?))
}

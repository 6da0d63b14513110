//! A principal with its own policies, as they were when it was looked up.

use std::sync::Arc;
use std::time::Duration;

use wire::policy::{Decision, Request};

use super::{Author, Key, ManagedPolicy, Role, account_of};
use crate::policy::IdentityPolicy;

#[derive(Clone)]
pub struct Identity {
    account: String,
    arn: String,
    pub(super) session: Option<RoleSession>,
    is_administrator: bool,
    /// It called while the server had no keys, so it has proved nothing.
    pub(super) is_unverified: bool,
    pub(super) rights: Rights,
    pub(super) author: Author,
}

#[derive(Clone)]
pub(super) struct RoleSession {
    pub arn: String,
    pub user_id: String,
    pub time_left: Duration,
    /// The console's session that this is, or that it stems from.
    pub sign_in: Option<String>,
}

#[derive(Clone)]
pub(super) enum Rights {
    Everything,
    Nothing,
    Policy(Arc<IdentityPolicy>),
    Role(Arc<Role>, Vec<Arc<ManagedPolicy>>),
}

impl Rights {
    pub fn evaluate(&self, request: &Request) -> Decision {
        match self {
            Self::Everything => Decision::Allow,
            Self::Nothing => Decision::Silent,
            Self::Policy(policy) => policy.evaluate(request),
            Self::Role(role, attached) => {
                let policies = role.inline.values().chain(attached.iter().map(|policy| policy.document()));
                policies.map(|policy| policy.evaluate(request)).max().unwrap_or_default()
            }
        }
    }
}

impl Identity {
    pub(super) fn new(arn: String, rights: Rights, author: Author) -> Self {
        let account = account_of(&arn).into();
        Self { account, arn, session: None, is_administrator: false, is_unverified: false, rights, author }
    }

    pub fn root(partition: &str, account: &str) -> Self {
        Self::new(format!("arn:{partition}:iam::{account}:root"), Rights::Everything, Author::Root)
    }

    pub(super) fn administrator(self) -> Self {
        Self { is_administrator: true, ..self }
    }

    pub(super) fn unverified(self) -> Self {
        Self { is_unverified: true, ..self }
    }

    pub(super) fn of_key(Key { id, account, policy, is_administrator, .. }: &Key) -> Self {
        if *is_administrator {
            return Self::root("aws", account).administrator();
        }
        let rights = policy.clone().map_or(Rights::Everything, |policy| Rights::Policy(policy.into()));
        Self::new(
            format!("arn:aws:iam::{account}:user/{id}"),
            rights,
            Author::Key { id: id.clone(), account: account.clone() },
        )
    }

    pub(super) fn in_session(self, session: RoleSession) -> Self {
        Self { session: Some(session), ..self }
    }

    pub fn account(&self) -> &str {
        &self.account
    }

    /// The ARN by which policies know it. For a session that is the role's.
    pub fn principal_arn(&self) -> &str {
        &self.arn
    }

    /// The ARN by which people know it, in errors and from `GetCallerIdentity`.
    pub fn arn(&self) -> &str {
        self.session.as_ref().map_or(&self.arn, |session| &session.arn)
    }

    pub fn user_id(&self) -> &str {
        match (&self.session, &self.author) {
            (Some(RoleSession { user_id: id, .. }), _) | (None, Author::Key { id, .. }) => id,
            (None, _) => &self.account,
        }
    }

    pub fn is_session(&self) -> bool {
        self.session.is_some()
    }

    /// Whether it may act on the server as a whole. Without keys, every caller but a session may.
    pub fn is_administrator(&self) -> bool {
        self.is_administrator
    }

    /// Whether no policy of its own limits it.
    pub fn is_unrestricted(&self) -> bool {
        matches!(self.rights, Rights::Everything)
    }

    /// What to record with something that it sets up.
    pub fn author(&self) -> &Author {
        &self.author
    }
}

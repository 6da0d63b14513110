//! Who is acting, and what they may do: keys, roles, sessions, and the one evaluator of their policies.
//!
//! [`Engine::identify`] finds the [`Identity`] behind a request's key, and [`Identity::check`] decides an action.
//! What runs later keeps a [`Grant`], which is turned into an identity again at each call.

mod evaluate;
mod grant;
mod identity;
mod keys;
mod managed;
mod role;
mod session;
mod sign_in;

pub use self::evaluate::{Context, Denied, Reason, Resource, ResourcePolicy};
pub use self::grant::{Author, CannotAssume, Grant};
pub use self::identity::Identity;
pub(crate) use self::keys::Admission;
pub use self::keys::{Access, Credential, Key, Keys, Unidentified};
pub use self::managed::{ManagedPolicy, PolicyVersion};
pub use self::role::{DeletedRole, Role, unique_id};
pub(crate) use self::session::FunctionRole;
pub use self::session::{NoSession, SESSION_SECONDS_DEFAULT, SessionCredentials};
pub use self::sign_in::SignIn;

/// The administrator's account, and that of a caller who names none.
pub const DEFAULT_ACCOUNT: &str = "000000000000";

pub fn is_account(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Empty for what is not an ARN, or has no account.
pub fn account_of(arn: &str) -> &str {
    arn.split(':').nth(4).unwrap_or_default()
}

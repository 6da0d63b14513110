//! CloudFormation, SAM and CDK templates, turned into calls to the public APIs. It does no I/O: a [`Host`] makes the
//! calls, keeps the record and reads code.
//!
//! A resource is made of **parts**, each of which one call creates and one call finds again: a rule is the rule and
//! each of its targets. A stack's **record** has an [`Entry`] for each part that it created. [`Deployment::plan`]
//! compares the template, the record and the server, and [`Deployment::apply`] takes the same walk and acts on it.
//! Destroying a stack is applying [`Template::default`].

mod conditions;
mod deployment;
mod document;
mod draft;
mod intrinsics;
mod loops;
mod mistake;
mod order;
mod parameters;
mod part;
mod record;
mod removal;
mod sam;
mod template;
mod types;
mod value;
mod walk;

pub use deployment::{Action, Code, Deployment, Host, Options, Plan, Step};
pub use document::TEMPLATE_BYTES_MAX;
pub use record::{Changes, Entry, Links, Site, State};
pub use template::Template;
pub use value::digest;

//! The resource types. Each module says how its properties become parts, and how each kind of part is handled.

mod archive;
mod bus;
mod destination;
mod function;
mod mapping;
mod nominal;
mod permission;
mod pipe;
mod policy;
mod queue;
mod role;
mod rule;
mod schedule;

use crate::draft::Draft;
use crate::mistake::Result;
use crate::part::Kind;

/// Stands in the plan for an id that the server has yet to choose.
const UNKNOWN_ID: &str = "00000000-0000-0000-0000-000000000000";

pub struct Type {
    name: &'static str,
    /// All that it takes, space-separated.
    pub properties: &'static str,
    pub build: fn(&mut Draft) -> Result<()>,
    /// It starts to work as soon as it exists.
    pub is_eager: bool,
    pub holds_secrets: bool,
}

impl Type {
    const fn new(name: &'static str, properties: &'static str, build: fn(&mut Draft) -> Result<()>) -> Self {
        Self { name, properties, build, is_eager: false, holds_secrets: false }
    }

    const fn eager(self) -> Self {
        Self { is_eager: true, ..self }
    }
}

static TYPES: &[Type] = &[
    archive::ARCHIVE_TYPE,
    bus::BUS_TYPE,
    bus::POLICY_TYPE,
    destination::CONNECTION_TYPE,
    destination::DESTINATION_TYPE,
    function::FUNCTION_TYPE,
    function::INVOKE_CONFIG_TYPE,
    mapping::MAPPING_TYPE,
    nominal::ALIAS_TYPE,
    nominal::CDK_METADATA_TYPE,
    nominal::LOG_GROUP_TYPE,
    nominal::VERSION_TYPE,
    permission::PERMISSION_TYPE,
    pipe::PIPE_TYPE,
    policy::MANAGED_TYPE,
    queue::INLINE_POLICY_TYPE,
    queue::POLICY_TYPE,
    queue::QUEUE_TYPE,
    role::POLICY_TYPE,
    role::ROLE_POLICY_TYPE,
    role::ROLE_TYPE,
    rule::RULE_TYPE,
    schedule::GROUP_TYPE,
    schedule::SCHEDULE_TYPE,
];

/// In the order of removal: what moves messages first, each part before its parent, and queues last.
pub static KINDS: &[&Kind] = &[
    &schedule::SCHEDULE,
    &rule::TARGET,
    &rule::RULE,
    &pipe::PIPE,
    &mapping::MAPPING,
    &archive::ARCHIVE,
    &destination::DESTINATION,
    &destination::CONNECTION,
    &permission::PERMISSION,
    &function::INVOKE_CONFIG,
    &function::CONCURRENCY,
    &function::FUNCTION,
    &role::ATTACHMENT,
    &role::INLINE_POLICY,
    &role::ROLE,
    &policy::MANAGED,
    &schedule::GROUP,
    &bus::STATEMENT,
    &bus::BUS,
    &queue::POLICY,
    &queue::QUEUE,
];

pub fn find(name: &str) -> Option<&'static Type> {
    TYPES.iter().find(|one| one.name == name)
}

/// `call!(Operation, {members})`, or with `base` under the members of `over`, of which the operation takes its own.
macro_rules! call {
    ($operation:ty, $base:tt under $over:expr) => {
        wire::client::Request::new::<$operation>($crate::value::overlaid(serde_json::json!($base), $over.input.clone()))
    };
    ($operation:ty, $input:tt) => {
        wire::client::Request::new::<$operation>(serde_json::json!($input))
    };
}
use call;

//! Pipes and event source mappings: both read a queue, filter its messages, and hand them on in batches.
//!
//! A definition compiles to a [`plan`], which one [`driver`] runs: [`intake`] receives within the [`budget`],
//! [`record`] filters and transforms, and an [`execution`] decides each message's fate. A stream source would bring a
//! driver of its own, since it checkpoints instead of settling each message.

mod batch;
mod budget;
mod counting;
mod driver;
mod execution;
mod intake;
mod journal;
mod mapping;
mod pipe;
mod plan;
mod record;
mod runners;
mod scaling;
mod source;
mod status;
mod verdict;

use std::sync::Arc;

use self::budget::Budget;
pub use self::mapping::Mapping;
pub use self::pipe::{Change, DesiredState, Pipe};
pub use self::record::POLLER_FIELDS;
pub(crate) use self::record::{MessageFilter, as_received};
use self::runners::Runners;
pub(crate) use self::status::Troubles;
pub use self::status::{Progress, Status, Statuses};
use crate::settings::Limits;

/// What is running on this node.
pub(crate) struct Drivers {
    pipes: Runners<Pipe>,
    mappings: Runners<Mapping>,
    budget: Arc<Budget>,
}

impl Drivers {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self { pipes: Runners::default(), mappings: Runners::default(), budget: Budget::new(limits.pipe_memory_bytes) }
    }
}

//! Everything between a checked request and the shards: the catalog of definitions, the drivers that commit, and the
//! background work that moves messages and events.

pub mod access;
pub mod archives;
pub mod backup;
pub mod buses;
mod catalog;
mod clock;
pub mod cluster;
mod copier;
pub mod delivery;
pub mod destinations;
mod driver;
mod duties;
mod engine;
pub mod functions;
pub mod keyring;
mod lanes;
mod machine;
pub mod metrics;
pub mod pipes;
mod policy;
pub mod queues;
mod room;
pub mod salvage;
pub mod schedules;
mod settings;
pub mod stacks;
pub mod targets;
mod time_travel;
pub mod trace;
mod transit;
mod watched;

pub use catalog::{Catalog, Definition, Edit};
pub use clock::Clock;
pub use driver::{CallError, Driver, Effects, Held, Settlement, Taken, Turn, Unavailable};
pub use engine::{Engine, StartError};
pub use machine::{Simulated, Simulation};
pub use policy::{Document, IdentityPolicy, PolicyDocument};
pub use room::DiskFull;
pub use settings::{Limits, NodeSettings, Policies, Settings};

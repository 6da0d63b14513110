//! The one stage that hands a payload to a target and classifies what happens, for rules, schedules and pipes.
//!
//! 1. When a target is configured, [`Kind::served`] refuses an ARN that nothing here can deliver to.
//! 2. [`Target::new`] compiles it once. Whether the resource exists, and admits the [`Actor`], is found on delivery.
//! 3. [`Target::entry`] resolves its parameters for one event or record.
//! 4. If it [`is_staged`](Target::is_staged), [`Target::stage`] appends effects to commit with the source, which makes
//!    the move happen exactly once. Otherwise [`Target::call`] makes one attempt. Retrying is the caller's job.

mod actor;
mod call;
mod kind;
mod parameters;
mod stage;

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use outbound::failure::{ErrorCode, Failure};
use outbound::remote::Remote;
use pattern::Value;
use serde::{Deserialize, Serialize};
use shard::GivenUp;
use wire::Arn;

pub(crate) use self::actor::Deed;
pub use self::actor::{Actor, Service};
pub use self::call::{CallFailure, REMOTE_RESULT_TIMEOUT, Reply};
pub use self::kind::{BatchLimits, InvalidTarget, Kind};
use self::parameters::Dynamic;
pub use self::parameters::Parameters;
use crate::access::{Admission, Identity, Resource};
use crate::buses::Bus;
use crate::delivery;
use crate::engine::Engine;
use crate::queues::Queue;
use crate::trace::Lineage;
use crate::trace::remarks::Hops;

/// Stored with waiting events, in a format that knows members by position.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TargetConfig {
    pub arn: String,
    pub actor: Actor,
    pub parameters: Parameters,
    /// Whether to wait for the result of a function or a state machine.
    pub synchronous: bool,
}

impl TargetConfig {
    /// Asynchronous, and with no parameters.
    pub fn new(arn: impl Into<String>, actor: Actor) -> Self {
        Self { arn: arn.into(), actor, parameters: Parameters::default(), synchronous: false }
    }
}

#[derive(Debug)]
pub struct Target {
    config: TargetConfig,
    arn: Arn,
    kind: Kind,
    remote: Option<Arc<Remote>>,
    parameters: Parameters<Dynamic>,
    admission: Admission,
    bounce_context: Bytes,
    pub(crate) remarks: Hops,
}

/// A payload with its resolved parameters. For a function or a state machine, a pipe's whole batch is one entry.
#[derive(Clone, Debug, Default)]
pub struct Entry<'a> {
    pub payload: Cow<'a, str>,
    pub parameters: Parameters,
    /// A dead letter's message attributes, sorted by name.
    pub attributes: Vec<(&'static str, String)>,
    pub given_up: Option<GivenUp<'a>>,
    pub trace_header: Option<&'a str>,
    /// The request id that a function sees. One is made up if there is none.
    pub request_id: Option<uuid::Uuid>,
    /// For traces, if it was made from one event or message.
    pub lineage: Option<Lineage>,
    /// An event that is made of it counts as redriven too.
    pub is_redriven: bool,
}

impl Target {
    /// Whether this fails does not depend on the server's settings, so what was accepted once compiles after a restart.
    pub fn new(engine: &Engine, config: TargetConfig) -> Result<Self, InvalidTarget> {
        let (arn, kind) = Kind::parse(&config.arn)?;
        config.parameters.check_counts()?;
        Ok(Self {
            remote: kind.remote(engine, &config.arn).cloned(),
            parameters: config.parameters.compile(),
            admission: Admission::default(),
            bounce_context: delivery::bounce_context(&config),
            remarks: Hops::new(&config.actor.source_arn, &config.arn),
            config,
            arn,
            kind,
        })
    }

    pub fn config(&self) -> &TargetConfig {
        &self.config
    }

    pub fn arn(&self) -> &Arn {
        &self.arn
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn is_remote(&self) -> bool {
        self.remote.is_some()
    }

    /// Whether delivery is a commit of this server's: a local queue or bus, or a local function that is not awaited.
    pub fn is_staged(&self) -> bool {
        match self.kind {
            _ if self.is_remote() => false,
            Kind::Queue | Kind::Bus => true,
            Kind::Function => !self.config.synchronous,
            _ => false,
        }
    }

    /// Whether a dynamic parameter can depend on the event's top-level member `name`.
    pub fn reads(&self, name: &str) -> bool {
        self.parameters.reads(name)
    }

    /// Dynamic parameters are read from `event`. Without one, every value is taken as it was written.
    pub fn entry<'a>(&self, payload: impl Into<Cow<'a, str>>, event: Option<Value<'_>>) -> Entry<'a> {
        Entry { payload: payload.into(), parameters: self.parameters.resolve(event), ..Entry::default() }
    }

    /// Asks once for each `generation`, which was read before anything that `deed` holds.
    fn admit(&self, engine: &Engine, generation: u64, deed: &Deed) -> Result<(), Failure> {
        self.admission.check(generation, || self.config.actor.check(engine, deed))
    }

    /// Whether `caller` gains no right by having something delivered here, whatever role the delivery has.
    pub(crate) fn check_open_to(&self, engine: &Engine, caller: &Identity) -> Result<(), Failure> {
        let arn = &self.config.arn;
        let (queue, bus) = (engine.catalog.get::<Queue>(arn), engine.catalog.get::<Bus>(arn));
        let function = engine.function(arn);
        let resource = match (&queue, &bus, &function) {
            (Some(queue), ..) => Resource::with_policy(arn, queue.attributes.policy.as_ref()),
            (_, Some(bus), _) => Resource::with_policy(arn, bus.policy.as_ref()),
            (.., function) => Resource::with_policy(arn, function.as_deref()),
        };
        let deed = Deed { is_remote: self.is_remote(), ..Deed::local(self.kind, resource) };
        self.config.actor.judge_author(engine, caller, &deed)
    }

    pub(crate) fn missing(&self) -> Failure {
        Failure::permanent(ErrorCode::NoResource, format!("The {} {} does not exist.", self.kind, self.config.arn))
    }
}

fn invalid(message: impl AsRef<str>) -> Failure {
    Failure::permanent(ErrorCode::InvalidParameter, message)
}

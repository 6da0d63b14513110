//! Event buses and their rules. Putting an event decides at once what follows from it, as [`Effects`] that the caller
//! commits.

mod bus;
mod event;
pub(crate) mod fan_out;
mod intake;
mod router;
mod rule;

use outbound::failure::Failure;
use shard::TraceId;

pub use self::bus::{Bus, BusArn, DEFAULT_BUS};
pub use self::event::{ENTRIES_BYTES_LIMIT, Entry, EntryError, Event, Stamped};
use self::fan_out::Audience;
pub use self::intake::{Intake, Routing};
pub(crate) use self::router::CompiledRule;
pub use self::router::Router;
pub use self::rule::{EventPattern, Rule};
use crate::access::{Context, Denied, Identity, Resource};
use crate::driver::Effects;
use crate::engine::Engine;
use crate::keyring::KeyError;
use crate::targets::{Actor, Deed, Kind};

/// How often rules may send one event from bus to bus (AWS's limit).
pub const HOPS_MAX: u8 = 1;

pub const PUT_EVENTS: &str = "events:PutEvents";

/// Who puts an event.
#[derive(Clone, Copy)]
pub enum Sender<'a> {
    Client(&'a Identity, Context<'a>),
    /// A rule, a pipe, a schedule or a function's destination.
    Service(&'a Actor),
}

/// Why a bus did not take an event. No effect was added.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PutError {
    #[error("Event bus {0} does not exist.")]
    NoSuchBus(String),
    #[error("{0}")]
    Denied(Denied),
    /// The same for a service, whose role may also be unusable.
    #[error("{}", .0.message)]
    Refused(Failure),
    #[error("The event has already been sent from one event bus to another, and cannot be sent on to a third.")]
    ThirdHop { changes_region: bool },
    #[error(transparent)]
    Key(#[from] KeyError),
}

/// Puts a new event on a bus, and adds to `effects` what the bus's rules make of it.
pub fn put(
    engine: &Engine,
    bus_arn: &str,
    event: &Event,
    sender: &Sender,
    effects: &mut Effects,
) -> Result<(), PutError> {
    put_beside(engine, bus_arn, event, sender, 0, effects)
}

/// Like [`put`], for a commit that also holds other effects, of the weight `held`.
pub(crate) fn put_beside(
    engine: &Engine,
    bus_arn: &str,
    event: &Event,
    sender: &Sender,
    held: usize,
    effects: &mut Effects,
) -> Result<(), PutError> {
    let bus = engine.catalog.get::<Bus>(bus_arn);
    admit(engine, bus_arn, bus.as_deref(), event, sender)?;
    let key = bus.as_ref().and_then(|bus| bus.key.as_deref());
    Ok(fan_out::route(engine, bus_arn, key, event, &Audience::ALL, held, effects)?)
}

/// Like [`put`], for a rule that sends on an event of its own bus. In another region the event gets a new id.
/// Returns the id that it has there.
pub fn forward(
    engine: &Engine,
    bus_arn: &str,
    event: &Event,
    rule: &Actor,
    effects: &mut Effects,
) -> Result<TraceId, PutError> {
    let changes_region = check_hop(bus_arn, event, rule)?;
    let mut hop = |mut event: Event| {
        event.hops += 1;
        put(engine, bus_arn, &event, &Sender::Service(rule), effects).map(|()| event.trace_id())
    };
    if changes_region { event.renewed(None, hop) } else { hop(event.clone()) }
}

/// Returns whether the hop changes the region.
fn check_hop(bus_arn: &str, event: &Event, rule: &Actor) -> Result<bool, PutError> {
    let changes_region = BusArn::parse(bus_arn).is_some_and(|bus| bus.region != rule.region());
    if event.hops >= HOPS_MAX { Err(PutError::ThirdHop { changes_region }) } else { Ok(changes_region) }
}

/// Whether the bus would admit a [`put`].
pub(crate) fn check_put(engine: &Engine, bus_arn: &str, event: &Event, sender: &Actor) -> Result<(), PutError> {
    admit(engine, bus_arn, engine.catalog.get::<Bus>(bus_arn).as_deref(), event, &Sender::Service(sender))
}

/// Whether the bus would admit a [`forward`].
pub(crate) fn check_forward(engine: &Engine, bus_arn: &str, event: &Event, rule: &Actor) -> Result<(), PutError> {
    check_hop(bus_arn, event, rule)?;
    let mut event = event.clone();
    event.hops += 1;
    check_put(engine, bus_arn, &event, rule)
}

fn admit(engine: &Engine, bus_arn: &str, bus: Option<&Bus>, event: &Event, sender: &Sender) -> Result<(), PutError> {
    let parts = BusArn::parse(bus_arn).ok_or_else(|| PutError::NoSuchBus(bus_arn.to_owned()))?;
    let resource = Resource::with_policy(bus_arn, bus.and_then(|bus| bus.policy.as_ref()));
    let missing = (bus.is_none() && parts.name != DEFAULT_BUS).then(|| PutError::NoSuchBus(parts.name.to_owned()));
    match (sender, missing) {
        (Sender::Service(_), Some(missing)) => Err(missing),
        (Sender::Service(actor), None) => {
            let check = |keys: &Keys| actor.check(engine, &Deed { keys, ..Deed::local(Kind::Bus, resource) });
            with_keys(event, check).map_err(PutError::Refused)
        }
        // The event is kept to be redriven, so it must be one that the client may put.
        // With keys, another account's bus refuses it whether or not it exists.
        (Sender::Client(identity, context), Some(missing)) => {
            let check = |keys: &Keys| match &(Context { keys, ..*context }) {
                context if engine.access.has_keys() => identity.check(PUT_EVENTS, resource, context),
                context => identity.check_own_policies(PUT_EVENTS, bus_arn, context),
            };
            Err(with_keys(event, check).map_or_else(PutError::Denied, |()| missing))
        }
        (Sender::Client(identity, context), None) => {
            // A condition on a key that is left out never grants, so the event is read only if that could matter.
            let check = |keys: &Keys| identity.check(PUT_EVENTS, resource, &Context { keys, ..*context });
            check(&[]).or_else(|_| with_keys(event, check)).map_err(PutError::Denied)
        }
    }
}

type Keys<'a> = [(&'a str, &'a str)];

/// Gives `check` what conditions can test of an event.
fn with_keys<T>(event: &Event, check: impl FnOnce(&Keys) -> T) -> T {
    let field = |name| event.root().get(name).and_then(pattern::Value::as_str).unwrap_or_default();
    check(&[
        ("events:source", &field("source")),
        ("events:detail-type", &field("detail-type")),
        ("events:eventBusInvocation", if event.hops > 0 { "true" } else { "false" }),
    ])
}

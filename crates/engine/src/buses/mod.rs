//! Event buses and their rules. Putting an event decides at once what follows from it, as [`Effects`] that the caller
//! commits.

mod bus;
mod event;
pub(crate) mod fan_out;
mod router;
mod rule;

use wire::policy::{Decision, Principal, Request};

pub use self::bus::{Bus, BusArn, DEFAULT_BUS};
pub use self::event::{ENTRIES_BYTES_LIMIT, Entry, EntryError, Event, Stamped};
use self::fan_out::Audience;
pub(crate) use self::router::CompiledRule;
pub use self::router::Router;
pub use self::rule::{EventPattern, Rule};
use crate::driver::Effects;
use crate::engine::Engine;
use crate::settings::Policies;

/// How often rules may send one event from bus to bus (AWS's limit).
pub const HOPS_MAX: u8 = 1;

/// Who puts an event.
#[derive(Clone, Copy, Debug)]
pub struct Sender<'a> {
    pub account: &'a str,
    pub region: &'a str,
    /// The user or role that the bus's policy judges. `None` is the account itself.
    pub principal_arn: Option<&'a str>,
    /// The rule, pipe or schedule that sends. `None` is a client.
    pub source_arn: Option<&'a str>,
    /// The value of `aws:SecureTransport`. What the server itself sends crosses no network.
    pub is_secure: bool,
}

/// Why a bus did not take an event. No effect was added.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PutError {
    #[error("Event bus {0} does not exist.")]
    NoSuchBus(String),
    #[error(
        "User: {principal} is not authorized to perform: events:PutEvents on resource: {bus} because no \
         resource-based policy allows the events:PutEvents action"
    )]
    Denied { principal: String, bus: String },
    #[error("The event has already been sent from one event bus to another, and cannot be sent on to a third.")]
    ThirdHop { changes_region: bool },
}

/// Puts a new event on a bus, and adds to `effects` what the bus's rules make of it.
pub fn put(
    engine: &Engine,
    bus_arn: &str,
    event: &Event,
    sender: &Sender,
    effects: &mut Effects,
) -> Result<(), PutError> {
    admit(engine, bus_arn, event, sender)?;
    fan_out::route(engine, bus_arn, event, &Audience::ALL, effects);
    Ok(())
}

/// Like [`put`], for a rule that sends on an event of its own bus. In another region the event gets a new id.
pub fn forward(
    engine: &Engine,
    bus_arn: &str,
    event: &Event,
    sender: &Sender,
    effects: &mut Effects,
) -> Result<(), PutError> {
    let changes_region = BusArn::parse(bus_arn).is_some_and(|bus| bus.region != sender.region);
    if event.hops >= HOPS_MAX {
        return Err(PutError::ThirdHop { changes_region });
    }
    let mut hop = |mut event: Event| {
        event.hops += 1;
        put(engine, bus_arn, &event, sender, effects)
    };
    if changes_region { event.renewed(None, hop) } else { hop(event.clone()) }
}

fn admit(engine: &Engine, bus_arn: &str, event: &Event, sender: &Sender) -> Result<(), PutError> {
    let parts = BusArn::parse(bus_arn).ok_or_else(|| PutError::NoSuchBus(bus_arn.to_owned()))?;
    let bus = engine.catalog.get::<Bus>(bus_arn);
    if bus.is_none() && parts.name != DEFAULT_BUS {
        return Err(PutError::NoSuchBus(parts.name.to_owned()));
    }
    let policy = bus.as_ref().and_then(|bus| bus.policy.as_ref());
    if policy.is_none() && sender.account == parts.account {
        return Ok(());
    }
    let root = format!("arn:{}:iam::{}:root", wire::partition(sender.region), sender.account);
    let principal = sender.principal_arn.unwrap_or(&root);
    let field = |name| event.root().get(name).and_then(pattern::Value::as_str).unwrap_or_default();
    let (source, detail_type) = (field("source"), field("detail-type"));
    let mut context = vec![
        ("events:source", &*source),
        ("events:detail-type", &*detail_type),
        ("events:eventBusInvocation", if event.hops > 0 { "true" } else { "false" }),
        ("aws:PrincipalAccount", sender.account),
        ("aws:PrincipalArn", principal),
        wire::policy::secure_transport(sender.is_secure),
    ];
    if let Some(source_arn) = sender.source_arn {
        context.extend([("aws:SourceArn", source_arn), ("aws:SourceAccount", sender.account)]);
    }
    let request = Request {
        principal: Principal::Aws { account: sender.account, arn: principal },
        action: "events:PutEvents",
        resource: bus_arn,
        context: &context,
    };
    let decision = policy.map_or(Decision::Silent, |policy| policy.evaluate(&request));
    if request.is_allowed(Decision::Allow, decision, parts.account) {
        return Ok(());
    }
    let denied = PutError::Denied { principal: principal.to_owned(), bus: bus_arn.to_owned() };
    if sender.source_arn.is_some() && engine.settings.policies == Policies::Warn {
        if engine.deliveries.is_first_of_kind(("warn", principal, bus_arn), engine.clock.now()) {
            tracing::warn!("AWS would refuse this delivery: {denied}. Admit the account with PutPermission.");
        }
        return Ok(());
    }
    Err(denied)
}

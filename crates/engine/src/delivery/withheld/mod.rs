//! Events that cannot go on because a key is disabled or missing.
//!
//! Each becomes an `Encrypted Events` letter, which holds the sealed task. The letter is given up like any event: it
//! goes to the dead-letter queue of the bus or the target, or else to the undelivered list.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use outbound::failure::Failure;
use serde::{Deserialize, Serialize};
use shard::{Lane, TraceId};

use super::job::{self, Job, Parcel};
use super::route::{Input, Route, RouteConfig};
use super::undelivered::{self, present_route};
use crate::buses::{Bus, Entry, Rule, fan_out};
use crate::driver::Effects;
use crate::engine::Engine;
use crate::keyring::{KeyError, Sealed};
use crate::targets::{Actor, Parameters, Service, TargetConfig};
use crate::trace::remarks::{Hop, Stock};

const SOURCE: &str = "aws.events";
const DETAIL_TYPE: &str = "Encrypted Events";

/// What stays readable of a sealed task. A route has its ARNs, and neither its input nor its parameters.
#[derive(Serialize, Deserialize)]
pub(super) enum Label {
    /// An event that rules of this bus have yet to see.
    Bus {
        arn: String,
        id: TraceId,
    },
    Delivery {
        route: RouteConfig,
        id: TraceId,
    },
    Undelivered {
        id: String,
        route: Option<RouteConfig>,
    },
}

impl Label {
    pub fn of(stored: &[u8]) -> Option<Self> {
        shard::decode(Sealed::read(stored).ok()?.label()).ok()
    }
}

pub(super) fn bare_route(stored: &[u8]) -> Option<RouteConfig> {
    let route = RouteConfig::decode(stored).ok()?;
    let target = TargetConfig { parameters: Parameters::default(), ..route.target };
    Some(RouteConfig { target, input: Input::Whole, ..route })
}

/// Empty for a task that only waits while its key is away.
pub(crate) fn label(lane: &Lane, payload: &[u8]) -> Bytes {
    let label = match lane {
        Lane::Work { kind, name } if **kind == *fan_out::LANE_KIND => {
            fan_out::parcel(payload).ok().map(|event| Label::Bus { arn: name.to_string(), id: event.trace_id() })
        }
        Lane::Work { kind, .. } if **kind == *job::LANE_KIND => Job::decode(payload)
            .ok()
            .and_then(|job| Some(Label::Delivery { route: bare_route(job.route)?, id: job.parcel.trace_id() })),
        _ if *lane == undelivered::lane() => undelivered::label(payload),
        _ => None,
    };
    label.as_ref().map(shard::encode).unwrap_or_default()
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Detail {
    #[serde(skip_serializing_if = "Option::is_none")]
    event_bus_arn: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rule_arn: Option<String>,
    kms_key_arn: String,
    encrypted_payload: String,
}

#[derive(Deserialize)]
struct Letter {
    detail: Detail,
}

/// A bus gives up its own letters, so it is both the source and the target of their route.
fn bus_route(engine: &Engine, arn: String) -> RouteConfig {
    let dead_letter_arn = Bus::find(engine, &arn).and_then(|bus| bus.dead_letter_arn.clone());
    let actor = Actor { service: Service::Events, source_arn: arn.clone(), role_arn: None, grant: Default::default() };
    RouteConfig { dead_letter_arn, ..RouteConfig::new(TargetConfig::new(arn, actor)) }
}

/// What becomes of a sealed task that `error` keeps shut. `None` if it can only wait. `rule_arn` names the one rule of
/// a bus that it is for.
pub(crate) fn give_up(engine: &Engine, task: &[u8], rule_arn: Option<&str>, error: KeyError) -> Option<Effects> {
    let (id, event_bus_arn, rule_arn, config) = match Label::of(task)? {
        Label::Bus { arn, id } => (id, Some(arn.clone()), rule_arn.map(String::from), bus_route(engine, arn)),
        Label::Delivery { route, id } => {
            let source_arn = &route.target.actor.source_arn;
            let bus_arn = Rule::locate(source_arn).map(|(bus_arn, _)| bus_arn);
            (id, bus_arn.clone(), bus_arn.map(|_| source_arn.clone()), route)
        }
        Label::Undelivered { .. } => return None,
    };
    let route = Route::new(engine, config).ok()?;
    let (account, region) = (route.actor().account(), route.actor().region());
    let key = wire::Arn::new("kms", region, account, format!("key/{}", Sealed::read(task).ok()?.key_id()));
    let detail = Detail { event_bus_arn, rule_arn, kms_key_arn: key.to_string(), encrypted_payload: String::new() };
    let detail = serde_json::to_string(&detail).expect("its members are strings");
    let (source, detail_type) = (Some(SOURCE), Some(DETAIL_TYPE));
    let stamped = Entry { account, region, source, detail_type, detail: Some(&detail), ..Entry::default() };
    let stamped = stamped.stamp(engine.clock.now());
    let event = stamped.service_event().ok()?;
    // The payload is the last member of the last member. It goes in afterwards, as it may be too large for an entry.
    let text = format!(r#"{}{}"}}}}"#, event.json().strip_suffix(r#""}}"#)?, BASE64_STANDARD.encode(task));
    let mut job = route.job(Parcel { is_withheld: true, ..Parcel::new(stamped.id(), &text, event.arrived) });
    job.progress.last_failure = Some(Failure::from(error).into());
    let withheld = Stock::new(Hop::Withheld, &route.actor().source_arn, &route.target.config().arn);
    let mut effects = vec![withheld.filed(id, Some(job.parcel.trace_id()))];
    route.give_up(engine, job, None, &mut effects);
    Some(effects)
}

#[derive(Debug, thiserror::Error)]
pub enum LetterError {
    #[error("It is not an Encrypted Events letter of queuebridge's.")]
    NoLetter,
    #[error(transparent)]
    Key(#[from] KeyError),
}

fn sealed_task(letter: &str) -> Result<(Label, Bytes), LetterError> {
    let read = || {
        let letter: Letter = serde_json::from_str(letter).ok()?;
        let task = BASE64_STANDARD.decode(letter.detail.encrypted_payload).ok()?;
        Some((Label::of(&task)?, task.into()))
    };
    read().ok_or(LetterError::NoLetter)
}

/// The event in a letter.
pub fn decrypt(engine: &Engine, letter: &str) -> Result<String, LetterError> {
    let (label, task) = sealed_task(letter)?;
    let (task, _) = engine.keyring.open(&task)?;
    let parcel = match label {
        Label::Bus { .. } => fan_out::parcel(&task).ok(),
        Label::Delivery { .. } => Job::decode(&task).ok().map(|job| job.parcel),
        Label::Undelivered { .. } => None,
    };
    parcel.map(|parcel| parcel.text.to_owned()).ok_or(LetterError::NoLetter)
}

/// Sends a letter's event on from where it stopped: to the rules that had yet to see it, or to its one target.
pub(crate) fn resend(engine: &Engine, letter: &str) -> Result<Effects, LetterError> {
    let (label, task) = sealed_task(letter)?;
    let ((task, key), now) = (engine.keyring.open(&task)?, engine.clock.now());
    let mut effects = Effects::new();
    match label {
        Label::Bus { .. } => effects = fan_out::resume(engine, &task, Some(now))?,
        Label::Delivery { .. } => {
            let job = Job::decode(&task).map_err(|_| KeyError::Damaged)?;
            let route = present_route(engine, job.route).map_err(|_| KeyError::Damaged)?;
            route.send(engine, job.parcel.redriven(now), &mut effects);
            route.seal_as_its_rule(engine, &mut effects);
        }
        Label::Undelivered { .. } => return Err(LetterError::NoLetter),
    }
    key.inspect(|key| key.seal_effects(&mut effects));
    Ok(effects)
}

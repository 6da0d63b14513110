//! Gives an event to the rules that match it.
//!
//! One commit holds a bounded amount. If an event's rules ask for more, the event is stored once, with the rules still
//! to serve, and later commits work through those. Each rule still gets it exactly once.

use std::ops::RangeInclusive;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use shard::{Effect, Lane, Timestamp};

use super::{Bus, Event, Rule};
use crate::delivery::{self, Parcel, withheld};
use crate::driver::{DueLane, Effects};
use crate::engine::Engine;
use crate::keyring::{Key, KeyError};
use crate::trace::remarks;

pub(crate) const LANE_KIND: &str = "fan-out";

/// No further rule is served in a commit whose effects hold this much (ours).
pub(crate) const COMMIT_BYTES_MAX: usize = 8 << 20;
/// About what an effect takes in memory apart from its payload.
const EFFECT_BYTES: usize = 256;

/// Which of the matching rules are to get an event.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Audience {
    serials: RangeInclusive<u64>,
    /// Empty means all.
    rule_arns: Vec<String>,
}

impl Audience {
    pub const ALL: Self = Self::of(Vec::new());

    pub const fn of(rule_arns: Vec<String>) -> Self {
        Self { serials: 0..=u64::MAX, rule_arns }
    }

    fn includes(&self, rule: &Rule) -> bool {
        self.serials.contains(&rule.serial) && (self.rule_arns.is_empty() || self.rule_arns.contains(&rule.arn))
    }
}

#[derive(Serialize, Deserialize)]
enum Task<'a> {
    Rest {
        #[serde(borrow)]
        event: Parcel<'a>,
        bus_arn: &'a str,
        audience: Audience,
    },
}

pub(crate) fn lane(bus_arn: &str) -> Lane {
    Lane::Work { kind: LANE_KIND.into(), name: bus_arn.into() }
}

pub(crate) fn weight(effects: &[(shard::ShardId, Effect)]) -> usize {
    effects.iter().map(|(_, effect)| EFFECT_BYTES + effect.payload_bytes()).sum()
}

/// Whether `effects` are as much as one commit should hold.
pub(crate) fn is_full(effects: &Effects) -> bool {
    weight(effects) >= COMMIT_BYTES_MAX
}

/// `key_name` is the bus's, and `held` is the [`weight`] of what the same commit holds apart from `effects`.
/// Adds nothing and fails if the event could be stored only in clear.
pub(crate) fn route(
    engine: &Engine,
    bus_arn: &str,
    key_name: Option<&str>,
    event: &Event,
    audience: &Audience,
    held: usize,
    effects: &mut Effects,
) -> Result<(), KeyError> {
    let key = key_name.map(|name| engine.keyring.data_key(name)).transpose()?;
    let (fan_out, start) = (FanOut { engine, bus_arn, key: key.as_deref(), event }, effects.len());
    if let Some(key) = &key
        && let Err(error) = key.check()
    {
        effects.extend(fan_out.withhold(key, audience.clone(), None, error));
        return Ok(());
    }
    fan_out.serve(audience, held, effects).inspect_err(|_| effects.truncate(start))?;
    if let Some(key) = &key {
        key.seal_effects(&mut effects[start..]);
    }
    Ok(())
}

struct FanOut<'a, 'e> {
    engine: &'a Engine,
    bus_arn: &'a str,
    key: Option<&'a Key>,
    event: &'a Event<'e>,
}

impl FanOut<'_, '_> {
    fn serve(&self, audience: &Audience, held: usize, effects: &mut Effects) -> Result<(), KeyError> {
        let Self { engine, bus_arn, event, .. } = *self;
        let mut rules = engine.router.matches(engine, bus_arn, event.root(), audience.serials == Audience::ALL.serials);
        rules.retain(|compiled| audience.includes(compiled.rule()));
        if audience.serials == Audience::ALL.serials {
            effects.push(remarks::put(event, bus_arn, rules.iter().map(|compiled| &*compiled.rule().arn)));
        }
        let (mut bytes, mut weighed) = (held, 0);
        for compiled in &rules {
            let rule = compiled.rule();
            bytes += weight(&effects[weighed..]);
            weighed = effects.len();
            if bytes >= COMMIT_BYTES_MAX {
                // The upper end keeps the event from rules that are created later.
                let serials = rule.serial..=rules[rules.len() - 1].rule().serial;
                let (lane, payload) = self.task(Audience { serials, rule_arns: audience.rule_arns.clone() });
                effects.push((
                    engine.shard_for(bus_arn),
                    Effect::Schedule { lane, due: event.arrived, id: None, payload },
                ));
                break;
            }
            if let Err(error) = compiled.fire(engine, event, effects) {
                let own = rule.protection.key.as_ref().and_then(|name| engine.keyring.data_key(name).ok());
                let key = self.key.or(own.as_deref()).ok_or_else(|| error.clone())?;
                let alone = Audience { serials: rule.serial..=rule.serial, rule_arns: Vec::new() };
                effects.extend(self.withhold(key, alone, Some(&rule.arn), error));
            }
        }
        Ok(())
    }

    fn task(&self, audience: Audience) -> (Lane, Bytes) {
        let payload = shard::encode(&Task::Rest { event: Parcel::of(self.event), bus_arn: self.bus_arn, audience });
        (lane(self.bus_arn), payload)
    }

    fn withhold(&self, key: &Key, audience: Audience, rule_arn: Option<&str>, error: KeyError) -> Effects {
        let (lane, task) = self.task(audience);
        let sealed = key.seal(&withheld::label(&lane, &task), &task);
        withheld::give_up(self.engine, &sealed, rule_arn, error).expect("a bus can give up its own tasks")
    }
}

pub(crate) async fn run(engine: Arc<Engine>, lane: DueLane) {
    while let Some(mut task) = lane.take(1).await.and_then(|mut tasks| tasks.pop()) {
        let settlement = match task.open(&engine.keyring).and_then(|()| resume(&engine, &task.payload, None)) {
            Ok(effects) => task.finish(effects),
            Err(error) => delivery::withhold(&engine, task, error),
        };
        // A commit that fails leaves the task in place.
        _ = settlement.commit().await;
    }
}

/// The event in a task.
pub(crate) fn parcel(payload: &[u8]) -> Result<Parcel<'_>, shard::Corrupt> {
    shard::decode(payload).map(|Task::Rest { event, .. }| event)
}

/// `redriven_at` is given for a redrive.
pub(crate) fn resume(engine: &Engine, payload: &[u8], redriven_at: Option<Timestamp>) -> Result<Effects, KeyError> {
    let Task::Rest { event, bus_arn, audience } = shard::decode(payload).map_err(|_| KeyError::Damaged)?;
    let event = redriven_at.into_iter().fold(event, Parcel::redriven).event().map_err(|_| KeyError::Damaged)?;
    let (bus, mut effects) = (engine.catalog.get::<Bus>(bus_arn), Effects::new());
    route(engine, bus_arn, bus.as_ref().and_then(|bus| bus.key.as_deref()), &event, &audience, 0, &mut effects)?;
    Ok(effects)
}

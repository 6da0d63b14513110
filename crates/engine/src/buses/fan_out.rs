//! Gives an event to the rules that match it.
//!
//! One commit holds a bounded amount. If an event's rules ask for more, the event is stored once, with the rules still
//! to serve, and later commits work through those. Each rule still gets it exactly once.

use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shard::{Effect, Lane};

use super::{Event, Rule};
use crate::delivery::{Parcel, set_aside};
use crate::driver::{DueLane, Effects};
use crate::engine::Engine;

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

pub(crate) fn weight(effects: &[(shard::ShardId, Effect)]) -> usize {
    effects.iter().map(|(_, effect)| EFFECT_BYTES + effect.payload_bytes()).sum()
}

/// Whether `effects` are as much as one commit should hold.
pub(crate) fn is_full(effects: &Effects) -> bool {
    weight(effects) >= COMMIT_BYTES_MAX
}

pub(crate) fn route(engine: &Engine, bus_arn: &str, event: &Event, audience: &Audience, effects: &mut Effects) {
    let mut rules = engine.router.matches(bus_arn, event.root());
    rules.retain(|compiled| audience.includes(compiled.rule()));
    let (mut bytes, mut weighed) = (0, 0);
    for compiled in &rules {
        bytes += weight(&effects[weighed..]);
        weighed = effects.len();
        if bytes >= COMMIT_BYTES_MAX {
            // The upper end keeps the event from rules that are created later.
            let serials = compiled.rule().serial..=rules[rules.len() - 1].rule().serial;
            let audience = Audience { serials, rule_arns: audience.rule_arns.clone() };
            let payload = shard::encode(&Task::Rest { event: Parcel::of(event), bus_arn, audience });
            let lane = Lane::Work { kind: LANE_KIND.into(), name: bus_arn.into() };
            let rest = Effect::Schedule { lane, due: event.arrived, id: None, payload };
            return effects.push((engine.shard_for(bus_arn), rest));
        }
        compiled.fire(engine, event, effects);
    }
}

pub(crate) async fn run(engine: Arc<Engine>, lane: DueLane) {
    while let Some(task) = lane.take(1).await.and_then(|mut tasks| tasks.pop()) {
        match resume(&engine, &task.payload) {
            // A commit that fails leaves the task in place.
            Ok(effects) => _ = task.finish(effects).commit().await,
            Err(error) => _ = set_aside(&engine, task, &error.to_string()).commit().await,
        }
    }
}

fn resume(engine: &Engine, payload: &[u8]) -> Result<Effects, Box<dyn std::error::Error + Send + Sync>> {
    let Task::Rest { event, bus_arn, audience } = shard::decode(payload)?;
    let mut effects = Effects::new();
    route(engine, bus_arn, &event.event()?, &audience, &mut effects);
    Ok(effects)
}

//! An index of each bus's rules, with their targets compiled. A change to one rule touches only that rule's part.

use std::borrow::Borrow;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;
use pattern::{Index, Value};

use super::{Event, Rule};
use crate::archives::Log;
use crate::delivery::Route;
use crate::driver::Effects;
use crate::engine::Engine;
use crate::keyring::KeyError;
use crate::metrics::{LazyMeter, Meter, Stat};
use crate::targets::InvalidTarget;

#[derive(Default)]
pub struct Router {
    /// By the bus's ARN. A bus without rules has no entry.
    buses: RwLock<HashMap<String, BusRules>>,
}

#[derive(Default)]
struct BusRules {
    count: usize,
    /// The enabled rules that have a pattern.
    index: Index<CompiledRule>,
    meter: LazyMeter,
}

/// A rule that is ready to fire. It is known by its serial number.
#[derive(Clone)]
pub(crate) struct CompiledRule(Arc<(Arc<Rule>, Vec<Route>, Meter)>);

impl CompiledRule {
    pub fn new(engine: &Engine, rule: &Arc<Rule>) -> Result<Self, InvalidTarget> {
        let routes = rule.targets.iter().map(|target| rule.route(engine, target)).collect::<Result<_, _>>()?;
        Ok(Self(Arc::new((rule.clone(), routes, engine.metrics.meter(&rule.arn)))))
    }

    pub fn rule(&self) -> &Rule {
        &self.0.0
    }

    /// Appends what becomes of `event` at each target, or nothing if the rule's key cannot be used.
    pub fn fire(&self, engine: &Engine, event: &Event, effects: &mut Effects) -> Result<(), KeyError> {
        let ((rule, routes, meter), start) = (&*self.0, effects.len());
        let key = rule.protection.named_key(engine)?;
        meter.count(Stat::Matched);
        meter.add(Stat::Created, routes.len());
        routes.iter().for_each(|route| route.deliver(engine, event, effects));
        if let Some(archive) = rule.archive {
            Log(archive).append(engine, event, effects);
        }
        if let Some(key) = key {
            key.seal_effects(&mut effects[start..]);
        }
        Ok(())
    }
}

impl Borrow<u64> for CompiledRule {
    fn borrow(&self) -> &u64 {
        &self.rule().serial
    }
}

impl PartialEq for CompiledRule {
    fn eq(&self, other: &Self) -> bool {
        self.rule().serial == other.rule().serial
    }
}

impl Eq for CompiledRule {}

impl Hash for CompiledRule {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.rule().serial.hash(state);
    }
}

impl Router {
    pub(super) fn replace(
        &self,
        engine: &Engine,
        old: Option<&Arc<Rule>>,
        new: Option<&Arc<Rule>>,
    ) -> Result<(), InvalidTarget> {
        let Some(bus_arn) = new.or(old).map(|rule| rule.bus_arn()) else { return Ok(()) };
        let indexed = match new.filter(|rule| rule.is_enabled()).and_then(|rule| Some((rule, rule.pattern.as_ref()?))) {
            Some((rule, pattern)) => Some((CompiledRule::new(engine, rule)?, pattern.compiled().clone())),
            None => None,
        };
        let mut buses = self.buses.write();
        let bus = buses.entry(bus_arn.to_owned()).or_default();
        if let Some(old) = old {
            bus.index.remove(&old.serial);
        }
        if let Some((rule, pattern)) = indexed {
            bus.index.insert(rule, pattern);
        }
        bus.count = bus.count + usize::from(new.is_some()) - usize::from(old.is_some());
        if bus.count == 0 {
            buses.remove(bus_arn);
        }
        Ok(())
    }

    pub fn rule_count(&self, bus_arn: &str) -> usize {
        self.buses.read().get(bus_arn).map_or(0, |bus| bus.count)
    }

    /// The enabled rules of a bus that match `event`, oldest first. No lock is held while they fire.
    /// The event is counted if it `is_new` on the bus.
    pub(super) fn matches(&self, engine: &Engine, bus_arn: &str, event: Value, is_new: bool) -> Vec<CompiledRule> {
        let buses = self.buses.read();
        let Some(bus) = buses.get(bus_arn) else {
            engine.metrics.meter(bus_arn).add(Stat::BusEvents, is_new);
            return Vec::new();
        };
        let (matches, meter) = (bus.index.matches(event), bus.meter.get(&engine.metrics, bus_arn));
        meter.add(Stat::BusEvents, is_new);
        meter.add(Stat::BusMatches, is_new && !matches.is_empty());
        let mut rules: Vec<_> = matches.into_iter().cloned().collect();
        rules.sort_unstable_by_key(|compiled| compiled.rule().serial);
        rules
    }
}

//! A rule as the catalog defines it.

use std::collections::BTreeMap;
use std::sync::Arc;

use pattern::{Pattern, PatternError};
use serde::{Deserialize, Serialize};
use shard::Timestamp;
use wire::events::Target;

use super::{BusArn, DEFAULT_BUS};
use crate::access::Grant;
use crate::catalog::Definition;
use crate::delivery::{Input, RetryPolicy, Route, RouteConfig};
use crate::engine::Engine;
use crate::keyring::{KeyError, Protection};
use crate::targets::{Actor, InvalidTarget, Parameters, Service, TargetConfig};

/// The pattern of a locked rule: it is offered every event, so that none that it might want is lost.
const ANY_EVENT: &str = r#"{"id":[{"exists":true}]}"#;

/// A pattern with the text that it was given as. Only the text is stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct EventPattern {
    text: String,
    compiled: Pattern,
}

impl EventPattern {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn compiled(&self) -> &Pattern {
        &self.compiled
    }
}

impl TryFrom<String> for EventPattern {
    type Error = PatternError;

    fn try_from(text: String) -> Result<Self, PatternError> {
        Ok(Self { compiled: Pattern::parse(&text)?, text })
    }
}

impl From<EventPattern> for String {
    fn from(pattern: EventPattern) -> Self {
        pattern.text
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Rule {
    /// See [`Rule::key`].
    pub key: String,
    pub arn: String,
    /// Rises with each new rule, and stays when the rule is replaced.
    pub serial: u64,
    pub created_at: Timestamp,
    /// AWS's word. Every state but [`Rule::DISABLED`] is an enabled one.
    pub state: String,
    pub pattern: Option<EventPattern>,
    /// A valid `ScheduleExpression`.
    pub schedule: Option<String>,
    pub description: Option<String>,
    pub role_arn: Option<String>,
    /// As they were given, in the order of their adding.
    #[serde(deserialize_with = "without_spare_room")]
    pub targets: Vec<Target>,
    /// By target id. Only the target of a managed rule, which is the server's own, has none.
    pub grants: BTreeMap<String, Grant>,
    /// The serial number of the archive that this managed rule feeds.
    pub archive: Option<u64>,
    /// Its bus's key, or its archive's.
    pub protection: Protection,
    pub tags: BTreeMap<String, String>,
}

/// A target takes a kilobyte, and a vector would keep room for four.
fn without_spare_room<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<Target>, D::Error> {
    Box::<[Target]>::deserialize(deserializer).map(Vec::from)
}

impl Definition for Rule {
    const KIND: &'static str = "rule";

    fn name(&self) -> &str {
        &self.key
    }

    fn sealing(&self) -> Option<(&Protection, Self)> {
        self.protection.key.as_ref()?;
        let pattern = self.pattern.as_ref().map(|_| ANY_EVENT.to_owned().try_into().expect("the pattern is valid"));
        Some((&self.protection, Self { pattern, targets: Vec::new(), ..self.clone() }))
    }

    fn locked(self, error: KeyError) -> Self {
        Self { protection: self.protection.lock(error), ..self }
    }

    fn changed(engine: &Arc<Engine>, old: Option<&Arc<Self>>, new: Option<&Arc<Self>>) {
        if let Err(error) = engine.router.replace(engine, old, new) {
            engine.halt.fail(format!("a stored rule has a target that this queuebridge cannot use: {error}"));
        }
    }
}

impl Rule {
    pub const ENABLED: &str = "ENABLED";
    pub const DISABLED: &str = "DISABLED";

    /// Its name in the catalog. ARNs would not do: those of the default bus's rules share no prefix of their own.
    pub fn key(bus_arn: &str, name: &str) -> String {
        format!("{bus_arn}/{name}")
    }

    /// `bus_arn` must have the form of a bus's.
    pub fn arn(bus_arn: &str, name: &str) -> String {
        let bus = BusArn::parse(bus_arn).expect("the caller has checked the bus's ARN");
        let path = if bus.name == DEFAULT_BUS { name.to_owned() } else { format!("{}/{name}", bus.name) };
        wire::Arn::new("events", bus.region, bus.account, format!("rule/{path}")).to_string()
    }

    pub fn by_arn(engine: &Engine, arn: &str) -> Option<Arc<Self>> {
        Self::locate(arn).and_then(|(bus_arn, name)| engine.catalog.get(&Self::key(&bus_arn, name)))
    }

    /// The bus's ARN and the rule's name, from a rule's ARN.
    pub(crate) fn locate(arn: &str) -> Option<(String, &str)> {
        let (scope, path) = arn.split_once(":rule/")?;
        let (bus, name) = path.rsplit_once('/').unwrap_or((DEFAULT_BUS, path));
        Some((format!("{scope}:event-bus/{bus}"), name))
    }

    /// An enabled rule that matches nothing yet.
    pub fn new(bus_arn: &str, name: &str, serial: u64, created_at: Timestamp) -> Self {
        Self {
            key: Self::key(bus_arn, name),
            arn: Self::arn(bus_arn, name),
            serial,
            created_at,
            state: Self::ENABLED.to_owned(),
            pattern: None,
            schedule: None,
            description: None,
            role_arn: None,
            targets: Vec::new(),
            grants: BTreeMap::new(),
            archive: None,
            protection: Protection::default(),
            tags: BTreeMap::new(),
        }
    }

    pub fn short_name(&self) -> &str {
        &self.key[self.bus_arn().len() + 1..]
    }

    pub fn bus_arn(&self) -> &str {
        self.key.rsplit_once('/').map_or("", |(bus_arn, _)| bus_arn)
    }

    pub fn bus_name(&self) -> &str {
        BusArn::parse(self.bus_arn()).map_or("", |bus| bus.name)
    }

    pub fn is_enabled(&self) -> bool {
        self.state != Self::DISABLED
    }

    /// The role that `target` is called with. The rule's own serves for buses only.
    pub fn role_for<'a>(&'a self, target: &'a Target) -> Option<&'a str> {
        target.role_arn.as_deref().or(self.role_arn.as_deref().filter(|_| BusArn::parse(&target.arn).is_some()))
    }

    /// Compiles the way from this rule to `target`.
    pub fn route(&self, engine: &Engine, target: &Target) -> Result<Route, InvalidTarget> {
        let role_arn = self.role_for(target).map(String::from);
        let grant = self.grants.get(&target.id).cloned().unwrap_or_default();
        let actor = Actor { service: Service::Events, source_arn: self.arn.clone(), role_arn, grant };
        let config = RouteConfig {
            id: target.id.clone(),
            target: TargetConfig { parameters: parameters(target), ..TargetConfig::new(&target.arn, actor) },
            input: input(target),
            retry: retry_policy(target),
            dead_letter_arn: target.dead_letter_config.as_ref().and_then(|config| config.arn.clone()),
        };
        Route::new(engine, config)
    }
}

fn parameters(target: &Target) -> Parameters {
    let http = target.http_parameters.clone().unwrap_or_default();
    Parameters {
        message_group_id: target.sqs_parameters.clone().and_then(|sqs| sqs.message_group_id),
        partition_key: target.kinesis_parameters.clone().map(|kinesis| kinesis.partition_key_path),
        path_values: http.path_parameter_values.unwrap_or_default(),
        headers: http.header_parameters.into_iter().flatten().collect(),
        query: http.query_string_parameters.into_iter().flatten().collect(),
        ..Parameters::default()
    }
}

fn input(target: &Target) -> Input {
    let transformer = target.input_transformer.clone().map(|transformer| Input::Transformer {
        paths: transformer.input_paths_map.unwrap_or_default(),
        template: transformer.input_template,
    });
    let (constant, path) = (target.input.clone().map(Input::Constant), target.input_path.clone().map(Input::Path));
    constant.or(path).or(transformer).unwrap_or_default()
}

fn retry_policy(target: &Target) -> RetryPolicy {
    let given = target.retry_policy.clone().unwrap_or_default();
    RetryPolicy::or_default(given.maximum_retry_attempts, given.maximum_event_age_in_seconds)
}

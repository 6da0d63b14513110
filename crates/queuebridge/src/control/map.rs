//! The resources of one account and region, and what feeds what.
//!
//! It tells only what the AWS APIs would: a resource that the caller may list or describe, and the connections of one
//! that it may describe.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Json;
use engine::access::{Resource, account_of};
use engine::archives::Archive;
use engine::buses::{Bus, DEFAULT_BUS, Rule};
use engine::destinations::{ApiDestination, Connection, ConnectionState};
use engine::functions::split_qualifier;
use engine::pipes::{DesiredState, Mapping, Pipe};
use engine::queues::Queue;
use engine::schedules::Schedule;
use engine::{Definition, Engine};
use serde::{Deserialize, Serialize};

use super::operator::Operator;

/// Resources of one kind in an answer (ours). There can be a million schedules.
const KIND_NODES_MAX: usize = 5000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    region: String,
}

#[derive(Default, Serialize)]
pub struct Map {
    /// The server's time in milliseconds, which a test clock may have moved.
    now: i64,
    nodes: Vec<Node>,
    /// An end need not be a node: it may be elsewhere, missing, or hidden from the caller.
    edges: Vec<Edge>,
    /// The ends of edges that a remote serves.
    remote: BTreeSet<String>,
    /// The kinds of which `nodes` lacks some, or may, because the caller may not list them.
    unlisted: Vec<&'static str>,
    /// The kinds that have more resources than an answer holds.
    truncated: Vec<&'static str>,
    /// The account and region of each place where the caller has queues or rules.
    scopes: BTreeSet<(String, String)>,
}

#[derive(Serialize)]
struct Node {
    arn: String,
    kind: &'static str,
    /// Disabled, stopped or deauthorized.
    is_off: bool,
    /// Its schedule, endpoint or the like.
    note: Option<String>,
}

#[derive(Serialize)]
struct Edge {
    from: String,
    to: String,
    role: Role,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Role {
    Flow,
    Enrichment,
    DeadLetter,
}

/// What describing a resource tells.
#[derive(Default)]
struct Details {
    is_off: bool,
    note: Option<String>,
    edges: Vec<Edge>,
}

impl Details {
    fn fed_by(mut self, from: &str, arn: &str) -> Self {
        self.edges.push(Edge { from: from.into(), to: arn.into(), role: Role::Flow });
        self
    }

    fn feeding<'a>(mut self, arn: &str, role: Role, targets: impl IntoIterator<Item = &'a str>) -> Self {
        let unqualified = |to: &'a str| if to.contains(":function:") { split_qualifier(to).0 } else { to };
        self.edges.extend(targets.into_iter().map(|to| Edge { from: arn.into(), to: unqualified(to).into(), role }));
        self
    }
}

struct Survey<'a> {
    engine: &'a Engine,
    operator: &'a Operator,
    region: &'a str,
    map: Map,
}

pub async fn get(operator: Operator, Json(Request { region }): Json<Request>) -> Json<Map> {
    let map = Map { now: operator.engine.clock.now().0, ..Map::default() };
    let mut survey = Survey { engine: &operator.engine, operator: &operator, region: &region, map };
    survey.queues();
    survey.buses();
    survey.rules();
    survey.archives();
    survey.pipes();
    survey.mappings();
    survey.functions();
    survey.schedules();
    survey.destinations();
    let ends = survey.map.edges.iter().flat_map(|edge| [&edge.from, &edge.to]);
    survey.map.remote = ends.filter(|arn| operator.engine.remotes.serving(arn).is_some()).cloned().collect();
    Json(survey.map)
}

impl Survey<'_> {
    fn arn(&self, service: &str, resource: &str) -> String {
        wire::Arn::new(service, self.region, self.operator.identity.account(), resource).to_string()
    }

    fn may(&self, action: &str, resource: Resource) -> bool {
        self.operator.require(action, resource).is_ok()
    }

    /// One more than fits, which shows that there are more.
    fn stored<T: Definition>(&self, service: &str, prefix: &str) -> Vec<Arc<T>> {
        let prefix = self.arn(service, prefix);
        self.engine.catalog.scan(&prefix, None, |all| all.take(KIND_NODES_MAX + 1).cloned().collect())
    }

    /// `listing` is the action that lists the kind, with its resource. `read` gives an item's ARN, and its details if
    /// the caller may see them.
    fn add<T>(
        &mut self,
        kind: &'static str,
        listing: (&str, &str),
        items: &[Arc<T>],
        read: impl Fn(&Self, &T) -> (String, Option<Details>),
    ) {
        let may_list = self.may(listing.0, Resource::new(listing.1));
        if !may_list {
            self.map.unlisted.push(kind);
        } else if items.len() > KIND_NODES_MAX {
            self.map.truncated.push(kind);
        }
        for item in items.iter().take(KIND_NODES_MAX) {
            let (arn, details) = read(self, item);
            if let Some(Details { is_off, note, edges }) = details.or_else(|| may_list.then(Details::default)) {
                self.map.nodes.push(Node { arn, kind, is_off, note });
                self.map.edges.extend(edges);
            }
        }
    }

    fn described(&self, action: &str, arn: &str, details: impl FnOnce() -> Details) -> (String, Option<Details>) {
        (arn.into(), self.may(action, Resource::new(arn)).then(details))
    }

    /// Notes where else the caller may list this kind. Without keys, that is in any account.
    fn note_scopes<T: Definition>(&mut self, service: &str, action: &str, listed: &str) {
        let mut after = None;
        let first = |after: &Option<String>| {
            self.engine.catalog.scan::<T, _>("", after.as_deref(), |all| Some(all.next()?.name().to_owned()))
        };
        while let Some(name) = first(&after) {
            let (region, account) = (name.split(':').nth(3).unwrap_or_default(), account_of(&name));
            let listed = wire::Arn::new(service, region, account, listed).to_string();
            if !self.engine.access.has_keys() || self.may(action, Resource::new(&listed)) {
                self.map.scopes.insert((account.into(), region.into()));
            }
            // A semicolon sorts just after the colon that follows the account.
            after = Some(name.split(':').take(5).collect::<Vec<_>>().join(":") + ";");
        }
    }

    fn queues(&mut self) {
        let all = self.stored::<Queue>("sqs", "");
        self.add("queue", ("sqs:ListQueues", &self.arn("sqs", "")), &all, |survey, Queue { arn, attributes, .. }| {
            let dead_letters = attributes.redrive_policy.iter().map(|policy| &*policy.dead_letter_arn);
            let may = survey.may("sqs:GetQueueAttributes", Resource::with_policy(arn, attributes.policy.as_ref()));
            (arn.to_string(), may.then(|| Details::default().feeding(arn, Role::DeadLetter, dead_letters)))
        });
        self.note_scopes::<Queue>("sqs", "sqs:ListQueues", "");
    }

    fn buses(&mut self) {
        let mut all = self.stored::<Bus>("events", "event-bus/");
        all.retain(|bus| bus.short_name() != DEFAULT_BUS);
        all.splice(..0, Bus::find(self.engine, &self.arn("events", &format!("event-bus/{DEFAULT_BUS}"))));
        self.add("bus", ("events:ListEventBuses", &self.arn("events", "event-bus/*")), &all, |survey, bus| {
            let may = survey.may("events:DescribeEventBus", Resource::with_policy(&bus.arn, bus.policy.as_ref()));
            let details = || Details::default().feeding(&bus.arn, Role::DeadLetter, bus.dead_letter_arn.as_deref());
            (bus.arn.clone(), may.then(details))
        });
    }

    /// An archive stands for the rule that feeds it.
    fn rules(&mut self) {
        let mut all = self.stored::<Rule>("events", "event-bus/");
        all.retain(|rule| rule.archive.is_none());
        self.add("rule", ("events:ListRules", &self.arn("events", "rule/*")), &all, |survey, rule| {
            survey.described("events:DescribeRule", &rule.arn, || {
                let mut details = Details { is_off: !rule.is_enabled(), note: rule.schedule.clone(), edges: vec![] };
                if rule.pattern.is_some() {
                    details = details.fed_by(rule.bus_arn(), &rule.arn);
                }
                let may = survey.may("events:ListTargetsByRule", Resource::new(&rule.arn));
                let targets = rule.targets.iter().filter(|_| may);
                let dead_letters =
                    targets.clone().flat_map(|target| target.dead_letter_config.as_ref()?.arn.as_deref());
                let details = details.feeding(&rule.arn, Role::Flow, targets.map(|target| &*target.arn));
                details.feeding(&rule.arn, Role::DeadLetter, dead_letters)
            })
        });
        self.note_scopes::<Rule>("events", "events:ListRules", "rule/*");
    }

    fn archives(&mut self) {
        let all = self.stored::<Archive>("events", "archive/");
        self.add("archive", ("events:ListArchives", "*"), &all, |survey, Archive { arn, bus_arn, .. }| {
            survey.described("events:DescribeArchive", arn, || Details::default().fed_by(bus_arn, arn))
        });
    }

    fn pipes(&mut self) {
        let all = self.stored::<Pipe>("pipes", "pipe/");
        self.add("pipe", ("pipes:ListPipes", "*"), &all, |survey, pipe @ Pipe { arn, .. }| {
            survey.described("pipes:DescribePipe", arn, || {
                Details { is_off: pipe.desired_state == DesiredState::Stopped, ..Details::default() }
                    .fed_by(&pipe.source, arn)
                    .feeding(arn, Role::Enrichment, pipe.enrichment.as_deref())
                    .feeding(arn, Role::Flow, [&*pipe.target])
            })
        });
    }

    fn mappings(&mut self) {
        let all = self.stored::<Mapping>("lambda", "event-source-mapping:");
        self.add("mapping", ("lambda:ListEventSourceMappings", "*"), &all, |survey, mapping @ Mapping { arn, .. }| {
            survey.described("lambda:GetEventSourceMapping", arn, || {
                Details { is_off: !mapping.is_enabled, ..Details::default() }.fed_by(&mapping.source_arn, arn).feeding(
                    arn,
                    Role::Flow,
                    [&*mapping.function_arn],
                )
            })
        });
    }

    fn functions(&mut self) {
        let all = self.engine.list_functions(&self.arn("lambda", "function:"));
        self.add("function", ("lambda:ListFunctions", "*"), &all, |survey, function| {
            let arn = &*function.arn;
            let may = |action| survey.may(action, Resource::with_policy(arn, Some(function)));
            let destination = |to| Option::filter(to, |_| may("lambda:GetFunctionEventInvokeConfig"));
            let details = may("lambda:GetFunctionConfiguration").then(|| {
                Details { is_off: function.is_switched_off(), note: function.launch.runtime.clone(), edges: vec![] }
                    .feeding(arn, Role::Flow, destination(function.on_success()))
                    .feeding(arn, Role::DeadLetter, destination(function.on_failure()))
                    .feeding(arn, Role::DeadLetter, function.dead_letter_arn.as_deref())
            });
            (arn.into(), details)
        });
    }

    fn schedules(&mut self) {
        let (all, listed) = (self.stored::<Schedule>("scheduler", "schedule/"), self.arn("scheduler", "schedule/*/*"));
        self.add("schedule", ("scheduler:ListSchedules", &listed), &all, |survey, schedule| {
            let (arn, settings) = (&*schedule.arn, &schedule.settings);
            survey.described("scheduler:GetSchedule", arn, || {
                let (target, note) = (schedule.target(), Some(settings.timing.expression.to_string()));
                let dead_letters = target.dead_letter_config.as_ref().and_then(|config| config.arn.as_deref());
                Details { is_off: !settings.is_enabled, note, edges: vec![] }
                    .feeding(arn, Role::Flow, [&*target.arn])
                    .feeding(arn, Role::DeadLetter, dead_letters)
            })
        });
    }

    fn destinations(&mut self) {
        let all = self.stored::<ApiDestination>("events", "api-destination/");
        self.add("destination", ("events:ListApiDestinations", "*"), &all, |survey, destination| {
            let details = survey.may("events:DescribeApiDestination", Resource::new(destination.name())).then(|| {
                let note = Some(format!("{} {}", destination.method, destination.endpoint));
                Details { is_off: !destination.is_active(survey.engine), note, edges: vec![] }
            });
            (destination.arn.clone(), details)
        });
        let all = self.stored::<Connection>("events", "connection/");
        self.add("connection", ("events:ListConnections", "*"), &all, |survey, connection| {
            let details = survey.may("events:DescribeConnection", Resource::new(connection.name())).then(|| {
                let note = Some(connection.authorization_type.clone());
                Details { is_off: connection.state == ConnectionState::Deauthorized, note, edges: vec![] }
            });
            (connection.arn.clone(), details)
        });
    }
}

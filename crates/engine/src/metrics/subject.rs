//! The things that have metrics. Each is known by its ARN.

use std::ops::RangeInclusive;

use super::Stat;
use crate::buses::{Bus, DEFAULT_BUS, Rule};
use crate::engine::Engine;
use crate::pipes::{Mapping, Pipe};
use crate::queues::Queue;
use crate::schedules::{DEFAULT_GROUP, Group};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Queue,
    Bus,
    Rule,
    /// Schedules count together, as on AWS, since there may be millions.
    ScheduleGroup,
    Function,
    Mapping,
    Pipe,
    /// One service in one account and region. Its ARN has no resource.
    Account,
}

/// Each kind's service, and what stands before its name in an ARN.
const FORMS: [(Kind, &str, &str); 7] = [
    (Kind::Queue, "sqs", ""),
    (Kind::Bus, "events", "event-bus/"),
    (Kind::Rule, "events", "rule/"),
    (Kind::ScheduleGroup, "scheduler", "schedule-group/"),
    (Kind::Function, "lambda", "function:"),
    (Kind::Mapping, "lambda", "event-source-mapping:"),
    (Kind::Pipe, "pipes", "pipe/"),
];

impl Kind {
    /// The numbers of the stats that it counts itself.
    pub(super) fn stats(self) -> RangeInclusive<u8> {
        let (first, last) = match self {
            Self::Queue => (Stat::Sent, Stat::Deleted),
            Self::Bus => (Stat::BusEvents, Stat::BusMatches),
            Self::Rule | Self::ScheduleGroup => (Stat::Matched, Stat::Undelivered),
            Self::Function => (Stat::Staged, Stat::Concurrency),
            Self::Account => (Stat::Concurrency, Stat::PutEntriesFailed),
            Self::Pipe | Self::Mapping => (Stat::Polled, Stat::TargetStagesSkipped),
        };
        first as u8..=last as u8
    }

    /// The ARN of the one with this name. That of a rule on a custom bus starts with the bus's and a slash.
    pub fn arn(self, account_arn: &str, name: &str) -> String {
        let prefix = FORMS.iter().find(|(kind, ..)| *kind == self).map_or("", |(.., prefix)| prefix);
        [account_arn, prefix, name].concat()
    }
}

/// The subject that stands for all that `service` does in an account and region.
pub fn account_arn(service: &str, region: &str, account: &str) -> String {
    ["arn", wire::partition(region), service, region, account, ""].join(":")
}

#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub kind: Kind,
    pub arn: &'a str,
    pub account_arn: &'a str,
    pub region: &'a str,
    pub account: &'a str,
    /// A rule's bus.
    pub bus: Option<&'a str>,
    pub name: &'a str,
}

impl<'a> Subject<'a> {
    pub fn parse(arn: &'a str) -> Option<Self> {
        let mut fields = arn.splitn(6, ':').skip(2);
        let (service, region, account, resource) = (fields.next()?, fields.next()?, fields.next()?, fields.next()?);
        let mut forms = FORMS.iter().filter(|(_, own, _)| *own == service);
        let (kind, name) = match resource {
            "" => (Kind::Account, ""),
            _ => forms.find_map(|(kind, _, prefix)| Some((*kind, resource.strip_prefix(prefix)?)))?,
        };
        let on_bus = (kind == Kind::Rule).then(|| name.rsplit_once('/').unwrap_or((DEFAULT_BUS, name)));
        let (bus, name) = on_bus.map_or((None, name), |(bus, name)| (Some(bus), name));
        Some(Self { kind, arn, account_arn: &arn[..arn.len() - resource.len()], region, account, bus, name })
    }

    /// Whether it can be among the [`parents`](Self::parents) of others.
    pub(super) fn is_parent(self) -> bool {
        matches!(self.kind, Kind::Bus | Kind::Account)
    }

    /// The others whose history includes what this one counts.
    pub(super) fn parents(self) -> impl Iterator<Item = String> {
        let has_account = !matches!(self.kind, Kind::Queue | Kind::Mapping | Kind::Account);
        let bus = self.bus.map(|bus| Kind::Bus.arn(self.account_arn, bus));
        bus.into_iter().chain(has_account.then(|| self.account_arn.to_owned()))
    }
}

pub(super) fn exists(engine: &Engine, arn: &str) -> bool {
    Subject::parse(arn).is_some_and(|subject| match subject.kind {
        Kind::Queue => engine.catalog.get::<Queue>(arn).is_some(),
        Kind::Bus => Bus::find(engine, arn).is_some(),
        Kind::Rule => Rule::by_arn(engine, arn).is_some(),
        Kind::ScheduleGroup => subject.name == DEFAULT_GROUP || engine.catalog.get::<Group>(arn).is_some(),
        Kind::Function => engine.function(arn).is_some(),
        Kind::Mapping => engine.catalog.get::<Mapping>(arn).is_some(),
        Kind::Pipe => engine.catalog.get::<Pipe>(arn).is_some(),
        Kind::Account => true,
    })
}

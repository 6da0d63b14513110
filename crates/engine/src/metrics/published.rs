//! The metrics under CloudWatch's namespaces, names and dimensions.

use std::collections::BTreeSet;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use shard::{Depth, Timestamp};

use self::Dimensions as By;
use self::Unit::{Bytes, Count, Milliseconds, Seconds};
use super::Stat::*;
use super::history::{self, Listed, Series};
use super::stat::Stats;
use super::{Kind, Minute, Row, Stat, Subject, Tally, account_arn, subject};
use crate::buses::{Bus, DEFAULT_BUS, Rule};
use crate::catalog::Definition;
use crate::driver::Unavailable;
use crate::engine::Engine;
use crate::pipes::{Mapping, Pipe};
use crate::queues::Queue;
use crate::schedules::{DEFAULT_GROUP, Group};

/// Each is named as CloudWatch names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Bytes,
    Count,
    Milliseconds,
    None,
    Seconds,
}

/// A set of dimensions that a metric is published under.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Dimensions {
    Nothing,
    AccountId,
    Resource(Kind),
    FifoQueue,
    StandardQueue,
}

#[derive(Clone, Copy)]
enum Source {
    /// How often these happened.
    Counted(&'static [Stat]),
    /// The same, but 0 in a minute in which only the second stat happened.
    CountedAmong(&'static [Stat], Stat),
    Values(&'static [Stat]),
    Level(fn(&Depth, Timestamp) -> u64),
}

use Source::{Counted, CountedAmong, Level, Values};

struct Metric(&'static str, Unit, &'static [Dimensions], Source);

struct Namespace {
    name: &'static str,
    service: &'static str,
    metrics: &'static [Metric],
}

const NAMESPACES: [Namespace; 5] = [
    Namespace { name: "AWS/EventBridge/Pipes", service: "pipes", metrics: PIPES },
    Namespace { name: "AWS/Events", service: "events", metrics: EVENTS },
    Namespace { name: "AWS/Lambda", service: "lambda", metrics: LAMBDA },
    Namespace { name: "AWS/SQS", service: "sqs", metrics: SQS },
    Namespace { name: "AWS/Scheduler", service: "scheduler", metrics: SCHEDULER },
];

/// Every attempt at a delivery, whatever came of it.
pub const ATTEMPTS: &[Stat] = &[Staged, Succeeded, AttemptsFailed];

const QUEUE: &[Dimensions] = &[By::Resource(Kind::Queue)];
const FAIR: &[Dimensions] = &[By::StandardQueue];
#[rustfmt::skip]
const SQS: &[Metric] = &[
    Metric("ApproximateAgeOfOldestMessage", Seconds, QUEUE, Level(age_seconds)),
    Metric("ApproximateAgeOfOldestMessageInQuietGroups", Seconds, FAIR, Level(|it, at| age_seconds(&it.in_quiet_groups(), at))),
    Metric("ApproximateNumberOfGroupsWithInflightMessages", Count, &[By::FifoQueue], Level(|it, _| it.busy_groups)),
    Metric("ApproximateNumberOfMessagesDelayed", Count, QUEUE, Level(|it, _| it.delayed)),
    // A message joins its group when its delay ends.
    Metric("ApproximateNumberOfMessagesDelayedInQuietGroups", Count, FAIR, Level(|it, _| it.delayed)),
    Metric("ApproximateNumberOfMessagesNotVisible", Count, QUEUE, Level(|it, _| it.in_flight)),
    Metric("ApproximateNumberOfMessagesNotVisibleInQuietGroups", Count, FAIR, Level(|it, _| it.in_quiet_groups().in_flight)),
    Metric("ApproximateNumberOfMessagesVisible", Count, QUEUE, Level(|it, _| it.visible)),
    Metric("ApproximateNumberOfMessagesVisibleInQuietGroups", Count, FAIR, Level(|it, _| it.in_quiet_groups().visible)),
    Metric("ApproximateNumberOfNoisyGroups", Count, FAIR, Level(|it, _| it.noisy_groups)),
    Metric("NumberOfDeduplicatedSentMessages", Count, &[By::FifoQueue], Counted(&[Deduplicated])),
    Metric("NumberOfEmptyReceives", Count, QUEUE, Counted(&[EmptyReceives])),
    Metric("NumberOfMessagesDeleted", Count, QUEUE, Counted(&[Deleted])),
    Metric("NumberOfMessagesReceived", Count, QUEUE, Counted(&[Received])),
    Metric("NumberOfMessagesSent", Count, QUEUE, Counted(&[Sent])),
    Metric("SentMessageSize", Bytes, QUEUE, Values(&[Sent])),
];

const ALONE: &[Dimensions] = &[By::Nothing];
const RULE: &[Dimensions] = &[By::Resource(Kind::Rule)];
const RULE_AND_ALL: &[Dimensions] = &[By::Resource(Kind::Rule), By::Nothing];
const EVERY_LEVEL: &[Dimensions] = &[By::Resource(Kind::Rule), By::Resource(Kind::Bus), By::Nothing];
#[rustfmt::skip]
const EVENTS: &[Metric] = &[
    Metric("DeadLetterInvocations", Count, RULE, Counted(&[Looped])),
    Metric("FailedInvocations", Count, RULE_AND_ALL, Counted(&[GivenUp])),
    Metric("IngestionToInvocationSuccessLatency", Milliseconds, EVERY_LEVEL, Values(&[Staged, Succeeded])),
    Metric("IngestiontoInvocationCompleteLatency", Milliseconds, EVERY_LEVEL, Values(&[Staged, FirstEnded])),
    Metric("IngestiontoInvocationStartLatency", Milliseconds, EVERY_LEVEL, Values(&[Staged, FirstStarted])),
    Metric("InvocationAttempts", Count, EVERY_LEVEL, Counted(ATTEMPTS)),
    Metric("Invocations", Count, RULE_AND_ALL, Counted(&[Staged, Succeeded, GivenUp])),
    Metric("InvocationsCreated", Count, ALONE, Counted(&[Created])),
    Metric("InvocationsFailedToBeSentToDlq", Count, RULE, Counted(&[RefusedByDlq])),
    Metric("InvocationsSentToDlq", Count, RULE, Counted(&[SentToDlq])),
    Metric("MatchedEvents", Count, RULE, Counted(&[Matched])),
    Metric("MatchedEvents", Count, &[By::Resource(Kind::Bus), By::Nothing], Counted(&[BusMatches])),
    Metric("PutEventsApproximateCallCount", Count, ALONE, Counted(&[PutsAnswered, PutsRefused])),
    Metric("PutEventsApproximateFailedCount", Count, ALONE, Counted(&[PutsRefused])),
    Metric("PutEventsApproximateSuccessCount", Count, ALONE, Counted(&[PutsAnswered])),
    Metric("PutEventsEntriesCount", Count, ALONE, Counted(&[PutEntries])),
    Metric("PutEventsFailedEntriesCount", Count, ALONE, Counted(&[PutEntriesFailed])),
    Metric("PutEventsLatency", Milliseconds, ALONE, Values(&[PutsAnswered, PutsRefused])),
    Metric("PutEventsRequestSize", Bytes, ALONE, Values(&[PutSize])),
    Metric("RetryInvocationAttempts", Count, EVERY_LEVEL, Counted(&[Retried])),
    Metric("SuccessfulInvocationAttempts", Count, EVERY_LEVEL, Counted(&[Staged, Succeeded])),
    Metric("TriggeredRules", Count, EVERY_LEVEL, Counted(&[Matched])),
];

const PIPE: &[Dimensions] = &[By::Resource(Kind::Pipe)];
const PIPE_AND_ALL: &[Dimensions] = &[By::Resource(Kind::Pipe), By::AccountId];
#[rustfmt::skip]
const PIPES: &[Metric] = &[
    Metric("Concurrency", Unit::None, &[By::AccountId], Values(&[Concurrency])),
    Metric("Duration", Milliseconds, PIPE, Values(&[Executions])),
    Metric("EnrichmentStageDuration", Milliseconds, PIPE, Values(&[Enrichments])),
    Metric("EnrichmentStageFailed", Unit::None, PIPE, CountedAmong(&[EnrichmentsFailed], Enrichments)),
    Metric("EventCount", Unit::None, PIPE, Counted(&[MessagesDone, MessagesFailed])),
    Metric("EventSize", Bytes, PIPE, Values(&[ExecutionSize])),
    Metric("ExecutionFailed", Unit::None, PIPE, CountedAmong(&[ExecutionsFailed], Executions)),
    Metric("ExecutionPartiallyFailed", Unit::None, PIPE, CountedAmong(&[ExecutionsPartlyFailed], Executions)),
    Metric("ExecutionThrottled", Unit::None, PIPE_AND_ALL, CountedAmong(&[ExecutionsThrottled], Executions)),
    Metric("ExecutionTimeout", Unit::None, PIPE, CountedAmong(&[ExecutionsTimedOut], Executions)),
    Metric("Invocations", Unit::None, PIPE_AND_ALL, Counted(&[Executions])),
    Metric("TargetStageDuration", Milliseconds, PIPE, Values(&[TargetStages])),
    Metric("TargetStageFailed", Unit::None, PIPE, CountedAmong(&[TargetStagesFailed], Executions)),
    Metric("TargetStagePartiallyFailed", Unit::None, PIPE, CountedAmong(&[TargetStagesPartlyFailed], Executions)),
    Metric("TargetStageSkipped", Count, PIPE, Counted(&[TargetStagesSkipped])),
];

const FUNCTION: &[Dimensions] = &[By::Resource(Kind::Function)];
const FUNCTION_AND_ALL: &[Dimensions] = &[By::Resource(Kind::Function), By::Nothing];
const MAPPING: &[Dimensions] = &[By::Resource(Kind::Mapping)];
#[rustfmt::skip]
const LAMBDA: &[Metric] = &[
    Metric("AsyncEventsDropped", Count, FUNCTION_AND_ALL, Counted(&[GivenUp])),
    Metric("ConcurrentExecutions", Count, FUNCTION, Values(&[Concurrency])),
    Metric("DeadLetterErrors", Count, FUNCTION_AND_ALL, Counted(&[RefusedByDlq])),
    Metric("DeletedEventCount", Count, MAPPING, Counted(&[MessagesDone, Filtered])),
    Metric("Duration", Milliseconds, FUNCTION_AND_ALL, Values(&[Calls])),
    Metric("Errors", Count, FUNCTION_AND_ALL, CountedAmong(&[CallErrors], Calls)),
    Metric("FailedInvokeEventCount", Count, MAPPING, CountedAmong(&[MessagesFailed], Executions)),
    Metric("FilteredOutEventCount", Count, MAPPING, Counted(&[Filtered])),
    Metric("Invocations", Count, FUNCTION_AND_ALL, Counted(&[Calls])),
    Metric("InvokedEventCount", Count, MAPPING, Counted(&[MessagesDone, MessagesFailed])),
    Metric("PolledEventCount", Count, MAPPING, Counted(&[Polled])),
    Metric("Throttles", Count, FUNCTION_AND_ALL, CountedAmong(&[CallsThrottled], Calls)),
];

const GROUP: &[Dimensions] = &[By::Resource(Kind::ScheduleGroup), By::Nothing];
#[rustfmt::skip]
const SCHEDULER: &[Metric] = &[
    Metric("InvocationAttemptCount", Count, GROUP, Counted(ATTEMPTS)),
    Metric("InvocationDroppedCount", Count, GROUP, Counted(&[GivenUp])),
    Metric("InvocationsFailedToBeSentToDeadLetterCount", Count, GROUP, Counted(&[RefusedByDlq])),
    Metric("InvocationsSentToDeadLetterCount", Count, GROUP, Counted(&[SentToDlq])),
    Metric("TargetErrorCount", Count, GROUP, Counted(&[AttemptsFailed])),
    Metric("TargetErrorThrottledCount", Count, GROUP, Counted(&[AttemptsThrottled])),
];

/// Other names under which AWS has documented a metric.
const ALIASES: [(&str, &str, &str); 3] = [
    ("AWS/Events", "InvocationsFailedToBeSentToDLQ", "InvocationsFailedToBeSentToDlq"),
    ("AWS/Events", "InvocationsSentToDLQ", "InvocationsSentToDlq"),
    ("AWS/EventBridge/Pipes", "ConcurrentExecutions", "Concurrency"),
];

const DIMENSION_NAMES: [(Kind, &str); 7] = [
    (Kind::Bus, "EventBusName"),
    (Kind::Function, "FunctionName"),
    (Kind::Mapping, "EventSourceMappingUUID"),
    (Kind::Pipe, "PipeName"),
    (Kind::Queue, "QueueName"),
    (Kind::Rule, "RuleName"),
    (Kind::ScheduleGroup, "ScheduleGroup"),
];
const ACCOUNT_DIMENSION: &str = "AwsAccountId";

pub fn age_seconds(depth: &Depth, at: Timestamp) -> u64 {
    depth.oldest.map_or(0, |oldest| at.since(oldest).as_secs())
}

impl Dimensions {
    /// The names and values, in order, if `subject` has this set.
    fn of<'a>(self, subject: &Subject<'a>) -> Option<Vec<(&'static str, &'a str)>> {
        let named = |kind, value| DIMENSION_NAMES.iter().find(|(own, _)| *own == kind).map(|(_, name)| (*name, value));
        let applies = match self {
            Self::Nothing | Self::AccountId => subject.kind == Kind::Account,
            Self::Resource(kind) => subject.kind == kind,
            Self::FifoQueue => subject.kind == Kind::Queue && subject.name.ends_with(".fifo"),
            Self::StandardQueue => subject.kind == Kind::Queue && !subject.name.ends_with(".fifo"),
        };
        applies.then(|| {
            let bus = subject.bus.filter(|bus| *bus != DEFAULT_BUS).and_then(|bus| named(Kind::Bus, bus));
            let account = (self == Self::AccountId).then_some((ACCOUNT_DIMENSION, subject.account));
            [bus, named(subject.kind, subject.name), account].into_iter().flatten().collect()
        })
    }
}

/// One metric of one resource.
pub struct Found {
    pub arn: String,
    pub unit: Unit,
    source: Source,
}

/// `None` if nothing is published under exactly these dimensions.
pub fn find(region: &str, account: &str, namespace: &str, name: &str, mut given: Vec<(&str, &str)>) -> Option<Found> {
    let name = ALIASES.iter().find(|it| (it.0, it.1) == (namespace, name)).map_or(name, |(.., name)| name);
    let namespace = NAMESPACES.iter().find(|it| it.name == namespace)?;
    // This puts a bus before its rule.
    given.sort_unstable();
    let mut arn = account_arn(namespace.service, region, account);
    if let Some((kind, _)) = given.last().and_then(|(last, _)| DIMENSION_NAMES.iter().find(|(_, name)| name == last)) {
        arn = kind.arn(&arn, &given.iter().map(|(_, value)| *value).collect::<Vec<_>>().join("/"));
    }
    let subject = Subject::parse(&arn).filter(|subject| subject.account == account)?;
    let is_published = |sets: &[Dimensions]| sets.iter().any(|set| set.of(&subject).is_some_and(|own| own == given));
    let &Metric(_, unit, _, source) = namespace.metrics.iter().find(|it| it.0 == name && is_published(it.2))?;
    Some(Found { arn, unit, source })
}

/// One resource's history over some minutes. Each part is read when a metric first needs it.
pub struct Reading<'a> {
    engine: &'a Engine,
    minutes: Range<Minute>,
    arn: String,
    counts: Option<Vec<(Minute, Row)>>,
    depths: Option<Vec<(Minute, Depth)>>,
}

impl<'a> Reading<'a> {
    pub fn new(engine: &'a Engine, minutes: Range<Minute>) -> Self {
        Self { engine, minutes, arn: String::new(), counts: None, depths: None }
    }

    /// The minutes that have data, in order. One may come several times. Ask for the series of one resource together.
    pub async fn values(&mut self, series: &Found) -> Result<Vec<(Minute, Tally)>, Unavailable> {
        if self.arn != series.arn {
            *self = Self { arn: series.arn.clone(), ..Self::new(self.engine, self.minutes.clone()) };
        }
        let Self { engine, minutes, arn, counts, depths } = self;
        if let Level(level) = series.source {
            if let (None, Some(queue)) = (&depths, engine.catalog.get::<Queue>(arn)) {
                *depths = Some(history::depths(engine, &queue, minutes.clone()).await?);
            }
            let now = engine.clock.now();
            let sample =
                |(minute, depth): &(Minute, _)| (*minute, Tally::of(level(depth, now.min(minute.next().start()))));
            return Ok(depths.iter().flatten().map(sample).collect());
        }
        if counts.is_none() {
            *counts = Some(history::counts(engine, arn, minutes.clone()).await?);
        }
        Ok(counts.iter().flatten().filter_map(|(minute, row)| Some((*minute, series.source.read(row)?))).collect())
    }
}

impl Source {
    fn read(self, row: &Row) -> Option<Tally> {
        let tally = match self {
            Counted(stats) => Tally::ones(row.count(stats)),
            CountedAmong(stats, all) => {
                let (ones, all) = (Tally::ones(row.count(stats)), row.count(&[all]));
                ones.merge(Tally { count: all.saturating_sub(ones.count), ..Tally::default() })
            }
            Values(stats) => row.tally(stats),
            Level(_) => return None,
        };
        (tally.count > 0).then_some(tally)
    }
}

/// One metric of one resource, in a listing.
pub struct Listing<'a> {
    pub namespace: &'static str,
    pub name: &'static str,
    pub dimensions: Vec<(&'static str, &'a str)>,
    /// The order of the listing: the resource's ARN, and a number within it.
    pub position: (&'a str, usize),
}

/// An account's resources in the order of their ARNs, each with the stats that have had data.
pub(super) struct Directory(Vec<(String, &'static Namespace, Stats)>);

impl Directory {
    async fn read(engine: &Engine, region: &str, account: &str, since: Minute) -> Result<Self, Unavailable> {
        let (listed, mut all) = (Listed::read(engine, region, account, since).await?, Vec::new());
        for namespace in &NAMESPACES {
            for arn in subjects(engine, account_arn(namespace.service, region, account)) {
                let stats = listed.of(&arn);
                all.push((arn, namespace, stats));
            }
        }
        all.sort_by(|(a, ..), (b, ..)| a.cmp(b));
        Ok(Self(all))
    }
}

impl Namespace {
    fn listings<'a>(&'static self, subject: Subject<'a>, stats: Stats) -> impl Iterator<Item = Listing<'a>> {
        let all = self.metrics.iter().flat_map(|metric| metric.2.iter().map(move |set| (metric, set)));
        all.enumerate().filter_map(move |(number, (Metric(name, _, _, source), set))| {
            let has_data = match source {
                Counted(own) | Values(own) => stats.has_any(own),
                CountedAmong(own, all) => stats.has_any(own) || stats.has_any(&[*all]),
                Level(_) => true,
            };
            let dimensions = has_data.then(|| set.of(&subject))??;
            Some(Listing { namespace: self.name, name, dimensions, position: (subject.arn, number) })
        })
    }
}

/// Visits the series of an account's existing resources that have had data since about `since`, from after a position
/// until `visit` breaks. A queue's depths always have data.
///
/// A listing that was broken off goes on, within the minute, among the resources that it began with. So all its pages
/// together cost what one pass does.
pub async fn list(
    engine: &Engine,
    (region, account): (&str, &str),
    since: Minute,
    after: Option<(&str, usize)>,
    visit: impl FnMut(Listing) -> ControlFlow<()>,
) -> Result<(), Unavailable> {
    let (kept, key) = (&engine.metrics.directories, (Series::index(region, account), since));
    let known = after.and_then(|_| kept.lock().get(&key).cloned());
    let directory = match known {
        Some(directory) => directory,
        None => Arc::new(Directory::read(engine, region, account, since).await?),
    };
    let start = directory.0.partition_point(|(arn, ..)| Some(&**arn) < after.map(|(arn, _)| arn));
    let existing = directory.0[start..].iter().filter(|(arn, ..)| subject::exists(engine, arn));
    let all = existing.filter_map(|(arn, namespace, stats)| Some(namespace.listings(Subject::parse(arn)?, *stats)));
    if all.flatten().filter(|listing| Some(listing.position) > after).try_for_each(visit).is_break() {
        kept.lock().insert(key, directory);
    }
    Ok(())
}

/// The ARNs of an account's resources in one service, and its own.
fn subjects(engine: &Engine, account_arn: String) -> BTreeSet<String> {
    fn names<T: Definition>(engine: &Engine, prefix: &str) -> Vec<String> {
        engine.catalog.scan::<T, _>(prefix, None, |all| all.map(|one| one.name().to_owned()).collect())
    }
    let prefix = account_arn.as_str();
    let stored = [names::<Queue>, names::<Bus>, names::<Pipe>, names::<Mapping>, names::<Group>];
    let mut all: BTreeSet<_> = stored.into_iter().flat_map(|names| names(engine, prefix)).collect();
    all.extend(engine.catalog.list::<Rule>(prefix).iter().map(|rule| rule.arn.clone()));
    all.extend(engine.list_functions(&Kind::Function.arn(prefix, "")).iter().map(|function| function.arn.to_string()));
    all.extend([Kind::Bus.arn(prefix, DEFAULT_BUS), Kind::ScheduleGroup.arn(prefix, DEFAULT_GROUP), account_arn]);
    all
}

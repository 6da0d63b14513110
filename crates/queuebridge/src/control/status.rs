//! The queues, pipes, mappings and rules of the caller's account in one region. What it may not describe is left out.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use axum::Json;
use engine::access::Resource;
use engine::buses::Rule;
use engine::delivery::undelivered;
use engine::metrics::{self, Activity, Kind, Subject};
use engine::pipes::{self, DesiredState, Mapping, Pipe, Progress, Statuses};
use engine::queues::Queue;
use engine::{CallError, Unavailable, delivery};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use wire::Arn;

use super::operator::{DEFAULT_REGION, Operator, Outcome};

const DESCRIBE_QUEUE: &str = "sqs:GetQueueAttributes";
const DESCRIBE_RULE: &str = "events:DescribeRule";
const DESCRIBE_PIPE: &str = "pipes:DescribePipe";
const DESCRIBE_MAPPING: &str = "lambda:GetEventSourceMapping";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StatusRequest {
    pub region: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub account: String,
    pub region: String,
    pub queues: Vec<QueueStatus>,
    pub pipes: Vec<PipeStatus>,
    /// A mapping's name is its UUID.
    pub mappings: Vec<PipeStatus>,
    pub rules: Vec<RuleStatus>,
    /// Rates and failures by ARN, of buses, functions and schedule groups too. An unused one may be left out.
    pub activity: BTreeMap<String, Activity>,
    /// The events in the undelivered list. They are of every account, so only the administrator is told.
    pub undelivered: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct QueueStatus {
    pub name: String,
    pub arn: String,
    pub visible: u64,
    pub in_flight: u64,
    pub delayed: u64,
    pub oldest_age_seconds: Option<u64>,
    pub dead_letter_arn: Option<String>,
    /// Whether a queue or a rule in this answer sends its dead letters here.
    pub is_dead_letter_queue: bool,
}

#[derive(Serialize, Deserialize)]
pub struct PipeStatus {
    pub name: String,
    pub arn: String,
    /// RUNNING, STOPPED or FAILED.
    pub state: String,
    pub problem: Option<String>,
    pub source_arn: String,
    pub enrichment_arn: Option<String>,
    pub target_arn: String,
}

#[derive(Serialize, Deserialize)]
pub struct RuleStatus {
    pub name: String,
    pub arn: String,
    pub bus_name: String,
    pub bus_arn: String,
    pub state: String,
    pub schedule: Option<String>,
    pub targets: Vec<TargetStatus>,
}

#[derive(Serialize, Deserialize)]
pub struct TargetStatus {
    pub id: String,
    pub arn: String,
    pub dead_letter_arn: Option<String>,
    /// Deliveries to this ARN, from any rule, that are under way or wait for a retry. Not told of another account's.
    pub waiting: Option<u64>,
}

pub async fn status(operator: Operator, Json(request): Json<StatusRequest>) -> Outcome<Status> {
    let (account, region) = (operator.identity.account(), request.region.as_deref().unwrap_or(DEFAULT_REGION));
    let prefix = |service| Arn::new(service, region, account, "").to_string();
    let (mut queues, rules) = (queues(&operator, &prefix("sqs")).await?, rules(&operator, &prefix("events")).await?);
    let of_targets = rules.iter().flat_map(|rule| &rule.targets).map(|target| &target.dead_letter_arn);
    let dead_letter_arns: HashSet<_> =
        queues.iter().map(|queue| &queue.dead_letter_arn).chain(of_targets).flatten().cloned().collect();
    queues.iter_mut().for_each(|queue| queue.is_dead_letter_queue = dead_letter_arns.contains(&queue.arn));
    let statuses = operator.engine.statuses("").await;
    let (pipes, mappings) =
        (pipes(&operator, &statuses, &prefix("pipes")), mappings(&operator, &statuses, &prefix("lambda")));
    let activity = activity(&operator, region).await;
    let undelivered = match operator.identity.is_administrator() {
        true => Some(undelivered::totals(&operator.engine).await?.events),
        false => None,
    };
    Ok(Json(Status {
        account: account.into(),
        region: region.into(),
        queues,
        pipes,
        mappings,
        rules,
        activity,
        undelivered,
    }))
}

async fn activity(operator: &Operator, region: &str) -> BTreeMap<String, Activity> {
    let may_see = |arn: &str| {
        let action = match Subject::parse(arn).filter(|subject| subject.region == region)?.kind {
            Kind::Queue => return operator.require_on(DESCRIBE_QUEUE, &*operator.engine.catalog.get(arn)?).ok(),
            Kind::Bus => "events:DescribeEventBus",
            Kind::Rule => DESCRIBE_RULE,
            Kind::Pipe => DESCRIBE_PIPE,
            Kind::Mapping => DESCRIBE_MAPPING,
            Kind::Function => "lambda:GetFunction",
            Kind::ScheduleGroup => "scheduler:GetScheduleGroup",
            Kind::Account => return None,
        };
        operator.require(action, Resource::new(arn)).ok()
    };
    let mut all = metrics::recent(&operator.engine, operator.identity.account()).await.0;
    all.retain(|arn, _| may_see(arn).is_some());
    all
}

/// All are asked at once, so they share their shards' commits.
async fn queues(operator: &Operator, prefix: &str) -> Result<Vec<QueueStatus>, Unavailable> {
    let engine = &operator.engine;
    let mut queues = engine.catalog.list::<Queue>(prefix);
    queues.retain(|queue| operator.require_on(DESCRIBE_QUEUE, queue).is_ok());
    let depths = join_all(queues.iter().map(|queue| engine.shard(queue.address.shard).depth(queue.address.id))).await;
    let (now, mut all) = (engine.clock.now(), Vec::new());
    for (queue, depth) in queues.iter().zip(depths) {
        let depth = match depth {
            Ok(depth) => depth,
            // It was deleted just now.
            Err(CallError::Refused(_)) => continue,
            Err(CallError::Unavailable(error)) => return Err(error),
        };
        all.push(QueueStatus {
            name: queue.name.clone(),
            arn: queue.arn.to_string(),
            visible: depth.visible,
            in_flight: depth.in_flight,
            delayed: depth.delayed,
            oldest_age_seconds: depth.oldest.map(|oldest| now.since(oldest).as_secs()),
            dead_letter_arn: queue.attributes.redrive_policy.as_ref().map(|policy| policy.dead_letter_arn.clone()),
            is_dead_letter_queue: false,
        });
    }
    Ok(all)
}

async fn rules(operator: &Operator, prefix: &str) -> Result<Vec<RuleStatus>, Unavailable> {
    let may = |action, rule: &Rule| operator.require(action, Resource::new(&rule.arn)).is_ok();
    let mut rules = operator.engine.catalog.list::<Rule>(prefix);
    rules.retain(|rule| may(DESCRIBE_RULE, rule) && may("events:ListTargetsByRule", rule));
    let arns = rules.iter().flat_map(|rule| &rule.targets).map(|target| &*target.arn);
    let arns: BTreeSet<_> = arns.filter(|arn| engine::access::account_of(arn) == operator.identity.account()).collect();
    let counts = join_all(arns.iter().map(|arn| delivery::waiting_for(&operator.engine, arn))).await;
    let waiting: BTreeMap<_, _> = arns.into_iter().zip(counts.into_iter().collect::<Result<Vec<_>, _>>()?).collect();
    let target = |target: &wire::events::Target| TargetStatus {
        id: target.id.clone(),
        arn: target.arn.clone(),
        dead_letter_arn: target.dead_letter_config.as_ref().and_then(|config| config.arn.clone()),
        waiting: waiting.get(&*target.arn).copied(),
    };
    let describe = |rule: &Rule| RuleStatus {
        name: rule.short_name().into(),
        arn: rule.arn.clone(),
        bus_name: rule.bus_name().into(),
        bus_arn: rule.bus_arn().into(),
        state: rule.state.clone(),
        schedule: rule.schedule.clone(),
        targets: rule.targets.iter().map(target).collect(),
    };
    Ok(rules.iter().map(|rule| describe(rule)).collect())
}

impl PipeStatus {
    fn new(arn: &str, is_enabled: bool, status: pipes::Status, source_arn: &str, target_arn: &str) -> Self {
        let state = match status.progress {
            Progress::Failed | Progress::Denied => "FAILED",
            _ if is_enabled => "RUNNING",
            _ => "STOPPED",
        };
        Self {
            name: arn.rsplit([':', '/']).next().unwrap_or_default().into(),
            arn: arn.into(),
            state: state.into(),
            problem: status.problem,
            source_arn: source_arn.into(),
            enrichment_arn: None,
            target_arn: target_arn.into(),
        }
    }
}

fn pipes(operator: &Operator, statuses: &Statuses, prefix: &str) -> Vec<PipeStatus> {
    let all = operator.engine.catalog.list::<Pipe>(prefix).into_iter();
    let shown = all.filter(|pipe| operator.require(DESCRIBE_PIPE, Resource::new(&pipe.arn)).is_ok());
    let describe = |pipe: &Pipe| {
        let (is_enabled, status) = (pipe.desired_state == DesiredState::Running, statuses.of(&pipe.arn));
        let enrichment_arn = pipe.enrichment.clone();
        PipeStatus { enrichment_arn, ..PipeStatus::new(&pipe.arn, is_enabled, status, &pipe.source, &pipe.target) }
    };
    shown.map(|pipe| describe(&pipe)).collect()
}

fn mappings(operator: &Operator, statuses: &Statuses, prefix: &str) -> Vec<PipeStatus> {
    let all = operator.engine.catalog.list::<Mapping>(prefix).into_iter();
    let shown = all.filter(|one| operator.require(DESCRIBE_MAPPING, Resource::new(&one.arn)).is_ok());
    let describe = |Mapping { arn, is_enabled, source_arn, function_arn, .. }: &Mapping| {
        PipeStatus::new(arn, *is_enabled, statuses.of(arn), source_arn, function_arn)
    };
    shown.map(|mapping| describe(&mapping)).collect()
}

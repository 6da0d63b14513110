//! Turns the plan into the engine's definitions.

use std::sync::Arc;

use engine::access::Grant;
use engine::buses::Rule;
use engine::functions::{EventInvokeConfig, Function};
use engine::pipes::{Change, DesiredState, Mapping, Pipe};
use engine::queues::{Attributes, Queue, RedrivePolicy};
use engine::{Edit, Engine, Unavailable};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use shard::{QueueAddress, QueueId};

use crate::functions::ENRICHMENT;
use crate::plan::{self, Kind, Place, Plan, Sink, Stop};
use crate::rivals;

pub const REGION: &str = "us-east-1";
/// The source of the events that clients put.
pub const CLIENT_SOURCE: &str = "client";
/// Makes a record's body the next station's.
const TEMPLATE: &str = r#"{"mark": "<$.body.mark>", "colour": "<$.body.colour>", "group": "<$.body.group>"}"#;

impl Plan {
    pub(crate) fn arn(&self, service: &str, resource: &str) -> String {
        format!("arn:aws:{service}:{REGION}:{}:{resource}", self.account)
    }

    fn queue_name(&self, place: Place) -> String {
        let suffix = if self.lines[place.stop().line].is_fifo { ".fifo" } else { "" };
        [place.stop().name().as_str(), if matches!(place, Place::Queue(_)) { "" } else { "-dead" }, suffix].concat()
    }

    pub(crate) fn queue_arn(&self, place: Place) -> String {
        self.arn("sqs", &self.queue_name(place))
    }

    pub(crate) fn function_arn(&self, name: &str) -> String {
        self.arn("lambda", &format!("function:{name}"))
    }

    pub(crate) fn pipe_arn(&self, stop: Stop) -> String {
        self.arn("pipes", &format!("pipe/{}", stop.name()))
    }

    pub(crate) fn bus_arn(&self) -> String {
        self.arn("events", "event-bus/default")
    }

    fn role_arn(&self) -> String {
        format!("arn:aws:iam::{}:role/reader", self.account)
    }

    fn dead_letter_arn(&self, stop: Stop) -> Option<String> {
        self.station(stop).has_dead_letter_queue.then(|| self.queue_arn(Place::DeadLetters(stop)))
    }

    fn target_arn(&self, stop: Stop) -> String {
        match self.sink(stop) {
            Some(_) => self.function_arn(&stop.name()),
            None if self.queue(stop.next()).is_some() => self.queue_arn(Place::Queue(stop.next())),
            None => self.bus_arn(),
        }
    }

    /// What a station lets through.
    fn pattern(&self, stop: Stop) -> Value {
        let stopped = self.station(stop).stops.map_or("none".into(), |colour| format!("c{colour}"));
        json!({"colour": [{"anything-but": stopped}]})
    }
}

fn parsed<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).expect("it has the API's form")
}

pub async fn create_all(engine: &Arc<Engine>, plan: &Plan) -> Result<(), Unavailable> {
    let mut edit = engine.edit().await?;
    add_missing_queues(engine, plan, &mut edit);
    if plan.prize.is_some() {
        add_queue(engine, plan, &mut edit, rivals::NAME.into(), Attributes::new(false, &engine.settings.limits));
    }
    edit.put(Function { arn: plan.function_arn(ENRICHMENT).into(), ..Function::default() });
    for stop in plan.stops() {
        if plan.sink(stop).is_some() {
            edit.put(function(plan, stop));
        }
        match (plan.station(stop).kind, plan.sink(stop)) {
            (Kind::Queue(_), Some(Sink::Clients)) => {}
            (Kind::Queue(queue), Some(Sink::Mapping { reports_failures })) => {
                edit.put(Mapping { reports_failures, ..mapping(engine, plan, stop, queue) });
            }
            (Kind::Queue(queue), _) => _ = edit.put(pipe(engine, plan, stop, queue)),
            (Kind::Rule(given), _) => {
                let serial = edit.next_id();
                edit.put(rule(engine, plan, stop, given, serial));
            }
        }
    }
    edit.commit().await
}

/// Undoes what the operator did: creates the queues that are missing, and starts the pipes that are stopped.
pub async fn restore(engine: &Arc<Engine>, plan: &Plan) -> Result<(), Unavailable> {
    let mut edit = engine.edit().await?;
    add_missing_queues(engine, plan, &mut edit);
    for pipe in engine.catalog.list::<Pipe>("").iter().filter(|pipe| pipe.desired_state == DesiredState::Stopped) {
        edit.put(revised(pipe, DesiredState::Running));
    }
    edit.commit().await
}

pub fn revised(pipe: &Pipe, desired_state: DesiredState) -> Pipe {
    Pipe { desired_state, revision: pipe.revision + 1, last_change: Change::Update, ..pipe.clone() }
}

fn add_missing_queues(engine: &Engine, plan: &Plan, edit: &mut Edit) {
    for place in plan.queues().filter(|place| engine.catalog.get::<Queue>(&plan.queue_arn(*place)).is_none()) {
        let stop = place.stop();
        let mut attributes = Attributes::new(plan.lines[stop.line].is_fifo, &engine.settings.limits);
        if let Some(queue) = plan.queue(stop).filter(|_| place == Place::Queue(stop)) {
            attributes.visibility_timeout_seconds = queue.visibility_seconds;
            attributes.delay_seconds = queue.delay_seconds;
            attributes.retention_seconds = queue.retention.as_secs() as u32;
            let policy = |dead_letter_arn| RedrivePolicy { dead_letter_arn, max_receive_count: queue.max_receives };
            attributes.redrive_policy = plan.dead_letter_arn(stop).map(policy);
        }
        add_queue(engine, plan, edit, plan.queue_name(place), attributes);
    }
}

fn add_queue(engine: &Engine, plan: &Plan, edit: &mut Edit, name: String, attributes: Attributes) {
    let (arn, now) = (plan.arn("sqs", &name), engine.clock.now());
    let address = QueueAddress { shard: engine.shard_for(&arn), id: QueueId(edit.next_id()) };
    edit.put(Queue {
        arn: arn.into(),
        account: plan.account.clone(),
        region: REGION.into(),
        name,
        address,
        created_at: now,
        modified_at: now,
        attributes,
        tags: Default::default(),
        is_closing: false,
        meter: Default::default(),
    });
}

fn function(plan: &Plan, stop: Stop) -> Function {
    let mut function = Function { arn: plan.function_arn(&stop.name()).into(), ..Function::default() };
    if let Kind::Rule(rule) = plan.station(stop).kind {
        let maximum_retry_attempts = Some(rule.function_retries);
        function.event_invoke_config = Some(EventInvokeConfig { maximum_retry_attempts, ..Default::default() });
        function.dead_letter_arn = plan.dead_letter_arn(stop);
    }
    function
}

fn rule(engine: &Engine, plan: &Plan, stop: Stop, given: plan::Rule, serial: u64) -> Rule {
    let source = if stop.position == 0 { CLIENT_SOURCE.into() } else { stop.name() };
    let pattern = json!({"source": [source], "detail": plan.pattern(stop)}).to_string();
    // Clients find the mark in a whole event too, and a whole event bounces in a form of its own.
    let is_whole = plan.sink(stop.next()) == Some(Sink::Clients) && fastrand::bool();
    let target = json!({
        "Id": "target",
        "Arn": plan.target_arn(stop),
        "InputPath": (!is_whole).then_some("$.detail"),
        "RetryPolicy": {"MaximumRetryAttempts": given.retries, "MaximumEventAgeInSeconds": given.maximum_age.as_secs()},
        "DeadLetterConfig": plan.dead_letter_arn(stop).map(|arn| json!({"Arn": arn})),
    });
    Rule {
        pattern: Some(pattern.try_into().expect("the pattern is valid")),
        targets: vec![parsed(target)],
        ..Rule::new(&plan.bus_arn(), &stop.name(), serial, engine.clock.now())
    }
}

fn filters(plan: &Plan, stop: Stop) -> Vec<String> {
    plan.station(stop).stops.map(|_| json!({"body": plan.pattern(stop)}).to_string()).into_iter().collect()
}

fn pipe(engine: &Engine, plan: &Plan, stop: Stop, queue: plan::Queue) -> Pipe {
    let filters: Vec<_> = filters(plan, stop).iter().map(|pattern| json!({"Pattern": pattern})).collect();
    let fifo = json!({"MessageGroupId": "$.body.group", "MessageDeduplicationId": "$.body.mark"});
    let target_parameters = json!({
        "InputTemplate": TEMPLATE,
        "SqsQueueParameters": plan.lines[stop.line].is_fifo.then_some(fifo),
        "EventBridgeEventBusParameters": {"Source": stop.next().name()},
    });
    Pipe {
        arn: plan.pipe_arn(stop),
        description: None,
        role_arn: plan.role_arn(),
        grant: Grant::default(),
        desired_state: DesiredState::Running,
        source: plan.queue_arn(Place::Queue(stop)),
        source_parameters: Some(parsed(json!({
            "FilterCriteria": {"Filters": filters},
            "SqsQueueParameters": {"BatchSize": queue.batch_size, "MaximumBatchingWindowInSeconds": queue.window_seconds},
        }))),
        enrichment: queue.is_enriched.then(|| plan.function_arn(ENRICHMENT)),
        enrichment_parameters: None,
        target: plan.target_arn(stop),
        target_parameters: plan.sink(stop).is_none().then(|| parsed(target_parameters)),
        log_configuration: None,
        tags: Default::default(),
        created_at: engine.clock.now(),
        modified_at: engine.clock.now(),
        last_change: Change::Create,
        revision: 1,
        protection: Default::default(),
    }
}

fn mapping(engine: &Engine, plan: &Plan, stop: Stop, queue: plan::Queue) -> Mapping {
    Mapping {
        arn: plan.arn("lambda", &format!("event-source-mapping:{}", stop.name())),
        source_arn: plan.queue_arn(Place::Queue(stop)),
        function_arn: plan.target_arn(stop),
        role_arn: plan.role_arn(),
        grant: Grant::default(),
        is_enabled: true,
        batch_size: queue.batch_size,
        window_seconds: queue.window_seconds,
        filters: filters(plan, stop),
        reports_failures: false,
        maximum_concurrency: None,
        asks_for_metrics: false,
        tags: Default::default(),
        modified_at: engine.clock.now(),
        last_change: Change::Create,
        revision: 1,
    }
}

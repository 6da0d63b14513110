//! A pipe's execution log: one record for each step that its level asks for.

use outbound::failure::Failure;
use serde_json::{Value, json};
use uuid::Uuid;

use super::counting::Stopwatch;
use super::driver::Flow;
use crate::targets::Target;

/// The largest record (AWS).
const RECORD_BYTES_MAX: usize = 256_000;
/// Room for the `truncatedFields` member.
const TRUNCATION_NOTE_BYTES: usize = 64;
/// In the order in which they are cut.
const DATA_FIELDS: [&str; 3] = ["payload", "awsRequest", "awsResponse"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    Error,
    Info,
    Trace,
}

impl Level {
    fn name(self) -> &'static str {
        match self {
            Self::Error => "ERROR",
            Self::Info => "INFO",
            Self::Trace => "TRACE",
        }
    }

    /// `None` for `OFF`.
    pub fn named(name: &str) -> Option<Self> {
        [Self::Error, Self::Info, Self::Trace].into_iter().find(|level| level.name() == name)
    }
}

pub(super) struct Logging {
    pub level: Level,
    pub includes_data: bool,
    pub destinations: Vec<Target>,
}

/// A record's `messageType` is the name of a part, then that of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Execution,
    Enrichment,
    Target,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Started,
    Succeeded,
    Failed,
    PartiallyFailed,
    Throttled,
    Timeout,
    StageEntered,
    StageSucceeded,
    StageFailed,
    StagePartiallyFailed,
    StageSkipped,
    TransformationStarted,
    TransformationSucceeded,
    TransformationFailed,
    InvocationStarted,
    InvocationSucceeded,
    InvocationFailed,
    InvocationPartiallyFailed,
    InvocationSkipped,
}

impl Step {
    fn level(self, part: Part) -> Level {
        match self {
            Self::Started | Self::Succeeded | Self::StageEntered | Self::StageSucceeded => Level::Info,
            Self::InvocationSkipped if part == Part::Enrichment => Level::Info,
            Self::TransformationStarted
            | Self::TransformationSucceeded
            | Self::InvocationStarted
            | Self::InvocationSucceeded
            | Self::InvocationSkipped
            | Self::StageSkipped => Level::Trace,
            _ => Level::Error,
        }
    }
}

/// Execution data, for [`DATA_FIELDS`].
#[derive(Default)]
pub(super) struct Data {
    pub payload: Option<String>,
    pub request: Option<String>,
    pub response: Option<String>,
}

impl Data {
    pub fn payload(payload: String) -> Self {
        Self { payload: Some(payload), ..Self::default() }
    }
}

/// A failure, with the service that it came from and that service's id for the request.
#[derive(Clone)]
pub(super) struct Fault {
    pub failure: Failure,
    pub service: String,
    pub request_id: Option<Uuid>,
}

pub(super) struct Journal<'a> {
    flow: &'a Flow,
    execution_id: Uuid,
    records: Vec<String>,
    stopwatch: Stopwatch,
}

impl<'a> Journal<'a> {
    pub fn new(flow: &'a Flow) -> Self {
        Self { flow, execution_id: Uuid::new_v4(), records: Vec::new(), stopwatch: Stopwatch::start(flow) }
    }

    pub fn note(&mut self, part: Part, step: Step) {
        self.write(part, step, None, Data::default);
    }

    /// `fault` is shown only by a step that is a failure, and `data` is called only if it is to be shown.
    pub fn write(&mut self, part: Part, step: Step, fault: Option<&Fault>, data: impl FnOnce() -> Data) {
        self.stopwatch.note(self.flow, part, step);
        let (Flow { engine, plan, .. }, level) = (self.flow, step.level(part));
        let Some(logging) = plan.logging.as_ref().filter(|logging| level <= logging.level) else { return };
        let mut record = json!({
            "executionId": self.execution_id,
            "timestamp": engine.clock.now().0,
            "messageType": format!("{part:?}{step:?}"),
            "resourceArn": plan.actor.source_arn,
            "logLevel": level.name(),
        });
        if let Some(Fault { failure, service, request_id }) = fault.filter(|_| level == Level::Error) {
            record["error"] = json!({
                "httpStatusCode": failure.status,
                "message": failure.message,
                "details": failure.code,
                "awsService": service,
                "requestId": request_id,
            });
        }
        self.records.push(with_data(record, if logging.includes_data { data() } else { Data::default() }));
    }

    pub fn into_records(self) -> Vec<String> {
        self.records
    }
}

fn with_data(mut record: Value, Data { payload, request, response }: Data) -> String {
    for (name, text) in DATA_FIELDS.into_iter().zip([payload, request, response]) {
        if let Some(text) = text {
            record[name] = text.into();
        }
    }
    let whole = record.to_string();
    if whole.len() <= RECORD_BYTES_MAX {
        return whole;
    }
    let (mut excess, mut truncated) = (whole.len() + TRUNCATION_NOTE_BYTES - RECORD_BYTES_MAX, Vec::new());
    for name in DATA_FIELDS {
        if let Some(Value::String(text)) = record.get_mut(name).filter(|_| excess > 0) {
            while let Some(character) = (excess > 0).then(|| text.pop()).flatten() {
                excess = excess.saturating_sub(escaped_len(character));
            }
            truncated.push(name);
        }
    }
    record["truncatedFields"] = truncated.into();
    record.to_string()
}

fn escaped_len(character: char) -> usize {
    match character {
        '"' | '\\' | '\n' | '\r' | '\t' | '\u{8}' | '\u{c}' => r"\n".len(),
        '\0'..' ' => r"\u0000".len(),
        _ => character.len_utf8(),
    }
}

/// Gives an execution's records to each destination, once.
pub(super) async fn deliver(flow: &Flow, records: &[String]) {
    for destination in flow.plan.logging.iter().flat_map(|logging| &logging.destinations) {
        let entries: Vec<_> = records.iter().map(|record| destination.entry(record.as_str(), None)).collect();
        let refusal = destination.call(&flow.engine, &entries).await.into_iter().find_map(Result::err);
        let problem = refusal.map(|refusal| format!("The execution log could not be delivered: {refusal}"));
        flow.health.report(super::runners::Concern::Log, problem);
    }
}

#[test]
fn data_is_cut_in_order_until_the_record_fits() {
    let text = |length| Some("é\"\u{1}".repeat(length));
    let written = with_data(json!({}), Data { payload: text(1000), request: text(100_000), response: text(10) });
    assert!((RECORD_BYTES_MAX - 100..=RECORD_BYTES_MAX).contains(&written.len()), "{}", written.len());
    let record: Value = serde_json::from_str(&written).unwrap();
    assert_eq!(record["truncatedFields"], json!(["payload", "awsRequest"]));
    assert_eq!((&record["payload"], &record["awsResponse"]), (&json!(""), &json!(text(10))));
}

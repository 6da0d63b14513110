//! Universal targets: `arn:aws:scheduler:::aws-sdk:SERVICE:ACTION`, whose `Input` is the request of that call.
//!
//! A member that is not listed here is refused by name.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use wire::scheduler::error::VALIDATION;
use wire::{Arn, Error};

use super::Execution;
use super::invocation::Call;
use crate::buses::DEFAULT_BUS;
use crate::engine::Engine;
use crate::queues::QueueUrl;
use crate::targets::{Kind, Parameters};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
struct SendMessage {
    queue_url: String,
    message_body: String,
    message_group_id: Option<String>,
    message_deduplication_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
struct Invoke {
    function_name: String,
    qualifier: Option<String>,
    invocation_type: Option<InvocationType>,
    payload: Option<String>,
}

#[derive(Deserialize, PartialEq)]
enum InvocationType {
    Event,
    RequestResponse,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
struct PutEvents {
    entries: Vec<EventEntry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
struct EventEntry {
    event_bus_name: Option<String>,
    source: String,
    detail_type: String,
    detail: String,
    #[serde(default)]
    resources: Vec<String>,
}

/// `SERVICE:ACTION`, if this is a universal target.
pub(super) fn action(arn: &str) -> Option<&str> {
    arn.strip_prefix("arn:")?.split_once(':')?.1.strip_prefix("scheduler:::aws-sdk:")
}

fn parse<T: DeserializeOwned>(action: &str, input: Option<&str>) -> Result<T, Error> {
    serde_json::from_str(input.unwrap_or("{}")).map_err(|error| {
        VALIDATION.with(format!("The Input is not a request that queuebridge supports for {action}: {error}."))
    })
}

/// Parameters keep the context attributes of the first attempt, so that a retry is known as a duplicate.
pub(super) fn calls(
    engine: &Engine,
    schedule: &Arn,
    action: &str,
    input: Option<&str>,
    execution: &Execution,
) -> Result<Vec<Call>, Error> {
    let fill = |text: String| execution.fill(&text, 1).into_owned();
    match action {
        "sqs:sendMessage" => {
            let request: SendMessage = parse(action, input)?;
            let parameters = Parameters {
                message_group_id: request.message_group_id.map(fill),
                message_deduplication_id: request.message_deduplication_id.map(fill),
                ..Parameters::default()
            };
            let url = QueueUrl::parse(&engine.settings, &request.queue_url, &schedule.region, &schedule.account);
            let arn = Arn::new("sqs", url.region, url.account, url.name).to_string();
            Ok(vec![Call { arn, payload: request.message_body, parameters, is_awaited: false }])
        }
        "lambda:invoke" => {
            let request: Invoke = parse(action, input)?;
            let qualifier = request.qualifier.map(|qualifier| format!(":{qualifier}")).unwrap_or_default();
            Ok(vec![Call {
                arn: resolve(schedule, Kind::Function, &request.function_name)? + &qualifier,
                payload: request.payload.unwrap_or_else(|| "{}".into()),
                parameters: Parameters::default(),
                is_awaited: request.invocation_type != Some(InvocationType::Event),
            }])
        }
        "eventbridge:putEvents" => {
            let (PutEvents { entries }, max) = (parse(action, input)?, Kind::Bus.batch_limits().records);
            if !(1..=max).contains(&entries.len()) {
                return Err(VALIDATION.with(format!("The Input for {action} must have 1 to {max} Entries.")));
            }
            let call = |entry: EventEntry| {
                let arn = resolve(schedule, Kind::Bus, entry.event_bus_name.as_deref().unwrap_or(DEFAULT_BUS))?;
                let parameters = Parameters {
                    source: Some(fill(entry.source)),
                    detail_type: Some(fill(entry.detail_type)),
                    resources: entry.resources.into_iter().map(fill).collect(),
                    ..Parameters::default()
                };
                Ok(Call { arn, payload: entry.detail, parameters, is_awaited: false })
            };
            entries.into_iter().map(call).collect()
        }
        _ => Err(VALIDATION.with(format!(
            "queuebridge does not support the universal target {action}. It supports sqs:sendMessage, lambda:invoke \
             and eventbridge:putEvents."
        ))),
    }
}

/// The ARN of a function or a bus. A name means one in the schedule's account and region.
fn resolve(schedule: &Arn, kind: Kind, name_or_arn: &str) -> Result<String, Error> {
    let (service, prefix) = if kind == Kind::Bus { ("events", "event-bus/") } else { ("lambda", "function:") };
    let local = || Arn::new(service, &schedule.region, &schedule.account, format!("{prefix}{name_or_arn}")).to_string();
    let arn = if name_or_arn.starts_with("arn:") { name_or_arn.to_owned() } else { local() };
    let is_right_kind = Kind::parse(&arn).is_ok_and(|(_, found)| found == kind);
    is_right_kind.then_some(arn).ok_or_else(|| VALIDATION.with(format!("{name_or_arn} names no {kind}.")))
}

//! The record of an asynchronous invocation's end, which goes to the function's on-success or on-failure destination.

use outbound::failure::{ErrorCode, Failure};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::job::{Cause, Job, Parcel};
use super::retry::Exhausted;
use super::route::{Route, RouteConfig};
use crate::clock::time_text;
use crate::driver::Effects;
use crate::engine::Engine;
use crate::functions::{EVENT_BYTES_MAX, Function, LATEST};
use crate::targets::TargetConfig;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    version: &'static str,
    timestamp: String,
    request_context: Value,
    request_payload: Box<RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_context: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_payload: Option<Box<RawValue>>,
}

/// JSON as it is, and anything else as a string.
fn embed(text: &str) -> Box<RawValue> {
    let text = if text.is_empty() { "null" } else { text };
    serde_json::from_str(text).or_else(|_| to_raw_value(text)).expect("a string is JSON")
}

impl Record {
    fn new(engine: &Engine, function: &Function, job: &Job, payload: &str, condition: &str, calls: u32) -> Self {
        Self {
            version: "1.0",
            timestamp: time_text(engine.clock.now()),
            request_context: json!({
                "requestId": job.request_id,
                "functionArn": format!("{}:{LATEST}", function.arn),
                "condition": condition,
                "approximateInvokeCount": calls,
            }),
            request_payload: embed(payload),
            response_context: None,
            response_payload: None,
        }
    }

    /// Returns false if `arn` is no target.
    fn send(
        &self,
        engine: &Engine,
        function: &Function,
        job: &Job,
        arn: &str,
        result: &str,
        effects: &mut Effects,
    ) -> bool {
        let mut target = TargetConfig::new(arn, function.actor(&function.arn));
        target.parameters.source = Some("lambda".into());
        target.parameters.detail_type = Some(format!("Lambda Function Invocation Result - {result}"));
        target.parameters.resources = vec![arn.into(), format!("{}:{LATEST}", function.arn)];
        let Ok(route) = Route::new(engine, RouteConfig::new(target)) else { return false };
        let text = serde_json::to_string(self).expect("a record has only string keys");
        let parcel = Parcel::new(job.request_id.to_string(), &text, engine.clock.now());
        // A record holds its event, so this also ends a ring of functions that are each other's destinations.
        if text.len() > EVENT_BYTES_MAX {
            let message = format!("The record of the invocation has more than {EVENT_BYTES_MAX} bytes.");
            route.fail(
                engine,
                route.job(parcel),
                Failure::permanent(ErrorCode::InvalidParameter, message).into(),
                effects,
            );
        } else {
            route.send(engine, parcel, effects);
        }
        true
    }
}

/// `payload` is what the function was given.
pub(super) fn report_success(
    engine: &Engine,
    route: &Route,
    job: &Job,
    payload: &str,
    result: &[u8],
    effects: &mut Effects,
) {
    let Some(function) = route.function(engine) else { return };
    let Some(arn) = function.on_success() else { return };
    let record = Record {
        response_context: Some(json!({"statusCode": 200, "executedVersion": LATEST})),
        response_payload: Some(embed(&String::from_utf8_lossy(result))),
        ..Record::new(engine, &function, job, payload, "Success", job.progress.function_errors + 1)
    };
    record.send(engine, &function, job, arn, "Success", effects);
}

/// Returns whether the event now lives on in a record.
pub(super) fn report_failure(engine: &Engine, route: &Route, job: &Job, cause: &Cause, effects: &mut Effects) -> bool {
    let Some(function) = route.function(engine).filter(|_| route.is_invocation()) else { return false };
    let Some(arn) = function.on_failure() else { return false };
    let condition = match cause.exhausted {
        Some(Exhausted::MaximumEventAgeInSeconds) => "EventAgeExceeded",
        None if function.is_switched_off() => "ZeroReservedConcurrency",
        _ => "RetriesExhausted",
    };
    let mut record = Record::new(engine, &function, job, job.parcel.text, condition, job.progress.function_errors);
    if cause.last.is_function_error {
        let summary = || json!({"errorMessage": cause.last.failure.message}).to_string();
        record.response_payload = Some(embed(&cause.last.error_object.clone().unwrap_or_else(summary)));
        record.response_context =
            Some(json!({"statusCode": 200, "executedVersion": LATEST, "functionError": "Unhandled"}));
    }
    record.send(engine, &function, job, arn, "Failure", effects)
}

//! The functions that rules, pipes and mappings call. They are slow, hang, throttle, and fail in whole or in part.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use outbound::failure::{ErrorCode, Failure};
use outbound::function::{NotReached, Response};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::history::{Event, Item, is_redriven, marked_in};
use crate::plan::{Sink, Stop, one_in, pick};
use crate::world::{World, millis_below};

/// The name of the function that passes records on as they are.
pub const ENRICHMENT: &str = "enrich";
/// Longer than a pipe waits.
const HANG: Duration = Duration::from_secs(400);

pub async fn invoke(world: Arc<World>, name: String, event: Bytes) -> Result<Response, NotReached> {
    let event: Value = serde_json::from_slice(&event).expect("a function is given JSON");
    let records = event.as_array().or(event["Records"].as_array()).map_or(std::slice::from_ref(&event), Vec::as_slice);
    let stop = Stop::named(&name);
    let items =
        records.iter().map(|record| (item_of(record), is_redriven(attribute(record, "MessageDeduplicationId"))));
    let call = stop.map(|stop| (stop, world.record(Event::Called { stop, items: items.collect() })));
    sleep(millis_below(if world.is_calm() { 20 } else { pick([20, 20, 20, 1000, 15_000]) })).await;

    let is_faulty = world.suffers(world.plan.function_faults);
    let may_report = |stop| match world.plan.sink(stop) {
        Some(Sink::Mapping { reports_failures }) => reports_failures,
        _ => world.plan.queue(stop).is_some(),
    };
    if is_faulty && !(stop.is_some_and(may_report) && one_in(2)) {
        let outcome = fail().await;
        if let Some((_, call)) = call {
            world.record(Event::Failed { call, is_function_error: outcome.is_ok() });
        }
        return outcome;
    }
    let Some((stop, call)) = call else { return Ok(answer(&records.iter().map(enriched).collect(), false)) };
    let (mut items, mut failures, mut failed_groups) = (Vec::new(), Vec::new(), BTreeSet::new());
    for record in records {
        let group = attribute(record, "MessageGroupId").filter(|_| world.plan.lines[stop.line].is_fifo);
        if is_faulty && one_in(3) {
            failures.push(json!({"itemIdentifier": record["messageId"]}));
            failed_groups.extend(group);
        } else if group.is_none_or(|group| !failed_groups.contains(group)) {
            // One behind a failure in its group is not listed, and must come again all the same.
            items.push(item_of(record));
        }
    }
    world.record(Event::Handled { call, line: stop.line, items });
    Ok(answer(&json!({"batchItemFailures": failures}), false))
}

async fn fail() -> Result<Response, NotReached> {
    let error = |kind| Ok(answer(&json!({"errorType": kind, "errorMessage": "a planned fault"}), true));
    match fastrand::u8(..30) {
        0 => {
            sleep(HANG).await;
            error("Sandbox.Timedout")
        }
        1..10 => error("Error"),
        10..20 => Err(NotReached::Throttled(Failure::transient(ErrorCode::Throttling, ""))),
        _ => Err(NotReached::Unavailable(Failure::transient(ErrorCode::ConnectionFailure, ""))),
    }
}

/// Of a queue's record, or of the detail of an event.
fn item_of(record: &Value) -> Item {
    marked_in(record["body"].as_str().or(record["mark"].as_str()).unwrap_or_default())
}

fn attribute<'a>(record: &'a Value, name: &str) -> Option<&'a str> {
    record["attributes"][name].as_str()
}

fn enriched(record: &Value) -> Value {
    let body: Value = serde_json::from_str(record["body"].as_str().unwrap_or_default()).expect("bodies are JSON");
    json!({"messageId": record["messageId"], "body": body})
}

fn answer(payload: &Value, failed: bool) -> Response {
    Response { payload: payload.to_string().into(), failed, log_tail: String::new() }
}

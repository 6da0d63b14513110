//! Operations that take an event.

use std::time::Instant;

use engine::Effects;
use engine::buses::{self, ENTRIES_BYTES_LIMIT, Entry, EntryError, PutError, Sender};
use engine::delivery::undelivered;
use engine::metrics::{Stat, account_arn};
use pattern::{Document, Pattern};
use wire::Error;
use wire::error::common::{ACCESS_DENIED, VALIDATION};
use wire::events::{
    PutEventsRequest, PutEventsRequestEntry, PutEventsResponse, PutEventsResultEntry, TestEventPatternRequest,
    TestEventPatternResponse,
};

use super::scope;
use crate::api::Caller;

/// What an event needs for `TestEventPattern`. AWS documents `resources` too, but does without.
const ENVELOPE_FIELDS: [&str; 6] = ["id", "account", "source", "time", "region", "detail-type"];

/// For an entry that could be stored only in clear (ours: AWS lists none).
const KEY_ERROR_CODE: &str = "KmsNotFound";

pub async fn put_events(caller: &Caller<'_>, request: PutEventsRequest) -> Result<PutEventsResponse, Error> {
    let (started, size) = (Instant::now(), request.entries.iter().map(|given| entry(caller, given).size()).sum());
    let response = put_all(caller, &request, size).await;
    let meter = caller.engine.metrics.meter(&account_arn("events", caller.region, caller.account));
    let failed = response.as_ref().map(|response| response.failed_entry_count.unwrap_or(0) as usize);
    meter.time(if response.is_ok() { Stat::PutsAnswered } else { Stat::PutsRefused }, started.elapsed());
    meter.observe(Stat::PutSize, size as u64);
    meter.add(Stat::PutEntries, request.entries.len());
    meter.add(Stat::PutEntriesFailed, failed.unwrap_or(request.entries.len()));
    response
}

/// Those of an event for one queue: the message, and two remarks.
const EFFECTS_PER_EVENT: usize = 3;

/// What follows from all the entries is one commit.
async fn put_all(caller: &Caller<'_>, request: &PutEventsRequest, size: usize) -> Result<PutEventsResponse, Error> {
    if request.endpoint_id.is_some() {
        return Err(scope::invalid("EndpointId", "queuebridge does not support global endpoints."));
    }
    if size >= ENTRIES_BYTES_LIMIT {
        return Err(VALIDATION.with(EntryError::TooLarge.to_string()));
    }
    let routing = caller.engine.intake.enter().await;
    caller.engine.check_room()?;
    let (now, mut effects) =
        (caller.engine.clock.now(), Effects::with_capacity(EFFECTS_PER_EVENT * request.entries.len()));
    let mut results = Vec::with_capacity(request.entries.len());
    for run in request.entries.chunk_by(|a, b| a.event_bus_name == b.event_bus_name) {
        let bus_arn = scope::any_bus_arn(caller, run[0].event_bus_name.as_deref());
        let stamped = run.iter().map(|given| entry(caller, given).stamp(now));
        results.extend(stamped.map(|stamped| put(caller, &bus_arn, &stamped, &mut effects)));
    }
    routing.commit(caller.engine, effects).await?;
    let failed = results.iter().filter(|result| result.event_id.is_none()).count();
    Ok(PutEventsResponse { failed_entry_count: Some(failed as i32), entries: Some(results) })
}

fn entry<'a>(caller: &Caller<'a>, given: &'a PutEventsRequestEntry) -> Entry<'a> {
    Entry {
        account: caller.account,
        region: caller.region,
        source: given.source.as_deref(),
        detail_type: given.detail_type.as_deref(),
        detail: given.detail.as_deref(),
        resources: given.resources.as_deref().unwrap_or_default(),
        time: given.time.map(|time| shard::Timestamp(time.as_millis())),
        trace_header: given.trace_header.as_deref(),
    }
}

fn put(caller: &Caller, bus_arn: &str, stamped: &buses::Stamped, effects: &mut Effects) -> PutEventsResultEntry {
    let failed = |code: &str, message| PutEventsResultEntry {
        event_id: None,
        error_code: Some(code.to_owned()),
        error_message: Some(message),
    };
    let event = match stamped.event() {
        Ok(event) => event,
        Err(error) => return failed(error.code(), error.to_string()),
    };
    let (engine, sender) = (caller.engine, caller.identity);
    match buses::put(engine, bus_arn, &event, &Sender::Client(sender, caller.context), effects) {
        Ok(()) => {}
        // AWS accepts such an event, and drops it.
        Err(PutError::NoSuchBus(_)) => undelivered::keep_for_missing_bus(engine, bus_arn, &event, sender, effects),
        Err(PutError::Key(error)) => return failed(KEY_ERROR_CODE, error.to_string()),
        Err(refusal) => return failed(ACCESS_DENIED.shape, refusal.to_string()),
    }
    PutEventsResultEntry { event_id: Some(stamped.id().to_owned()), error_code: None, error_message: None }
}

pub async fn test_event_pattern(
    _: &Caller<'_>,
    request: TestEventPatternRequest,
) -> Result<TestEventPatternResponse, Error> {
    let pattern = Pattern::parse(&request.event_pattern).map_err(scope::invalid_pattern)?;
    let is_envelope = |event: &Document| ENVELOPE_FIELDS.iter().all(|name| event.root().get(name).is_some());
    let event = Document::parse(&request.event).ok().filter(is_envelope);
    let event = event.ok_or_else(|| VALIDATION.with("Parameter Event is not valid."))?;
    Ok(TestEventPatternResponse { result: Some(pattern.matches(event.root())) })
}

//! StartMessageMoveTask, ListMessageMoveTasks and CancelMessageMoveTask.

use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use engine::queues::moves::{HISTORY_MAX, MoveTask, Status};
use engine::queues::{CONSUMER_ACTIONS, Queue, invalid_value};
use serde::{Deserialize, Serialize};
use uuid::Uuid;
use wire::sqs::error::{INVALID_PARAMETER_VALUE, RESOURCE_NOT_FOUND};
use wire::sqs::{
    CancelMessageMoveTaskRequest, CancelMessageMoveTaskResult, ListMessageMoveTasksRequest, ListMessageMoveTasksResult,
    ListMessageMoveTasksResultEntry, StartMessageMoveTaskRequest, StartMessageMoveTaskResult,
};
use wire::{Arn, Error};

use super::{access, count};
use crate::api::Caller;
use crate::auth::{Demand, Permit};

/// The highest rate that can be asked for (AWS's limit).
const RATE_MAX: u32 = 500;

/// As on AWS, a task's handle is this JSON in base64.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Handle {
    task_id: Uuid,
    source_arn: Arc<str>,
}

fn handle(source: &Queue, task_id: Uuid) -> String {
    BASE64_STANDARD.encode(serde_json::json!(Handle { task_id, source_arn: source.arn.clone() }).to_string())
}

fn read_handle(text: &str) -> Result<Handle, Error> {
    let handle = BASE64_STANDARD.decode(text).ok().and_then(|json| serde_json::from_slice(&json).ok());
    handle.ok_or_else(|| INVALID_PARAMETER_VALUE.with("Value for parameter TaskHandle is invalid."))
}

fn not_found(parameter: &str) -> Error {
    RESOURCE_NOT_FOUND.with(format!("The resource that you specified for the {parameter} parameter doesn't exist."))
}

fn queue(caller: &Caller, parameter: &str, arn: &str) -> Result<Arc<Queue>, Error> {
    let queue = caller.engine.catalog.get::<Queue>(arn);
    queue.filter(|queue| queue.region == caller.region).ok_or_else(|| not_found(parameter))
}

fn decide(caller: &Caller, demand: Demand, parameter: &str, arn: &str) -> Result<Permit, Error> {
    if !arn.parse::<Arn>().is_ok_and(|arn| arn.service == "sqs") {
        return Err(invalid_value(parameter, arn, "It must be the ARN of a queue."));
    }
    access::decide(caller, demand, arn, || not_found(parameter))
}

pub fn source(caller: &Caller, demand: Demand, arn: &str) -> Result<Permit, Error> {
    decide(caller, demand, "SourceArn", arn)
}

pub fn by_handle(caller: &Caller, demand: Demand, handle: &str) -> Result<Permit, Error> {
    source(caller, demand, &read_handle(handle)?.source_arn)
}

/// A task does only what its starter could do by hand.
pub fn both_ends(caller: &Caller, demand: Demand, request: &StartMessageMoveTaskRequest) -> Result<Permit, Error> {
    let permit = source(caller, demand, &request.source_arn)?;
    for action in CONSUMER_ACTIONS {
        source(caller, Demand { action, ..demand }, &request.source_arn)?;
    }
    let send =
        |arn: &str| decide(caller, Demand { action: "sqs:SendMessage", ..demand }, "DestinationArn", arn).map(drop);
    match request.destination_arn.as_deref().filter(|arn| !arn.is_empty()) {
        Some(arn) => send(arn)?,
        None => {
            let source = queue(caller, "SourceArn", &request.source_arn)?;
            origins(caller, &source).try_for_each(|origin| send(&origin.arn))?;
        }
    }
    Ok(permit)
}

/// The queues whose dead letters go to `source`.
fn origins(caller: &Caller, source: &Queue) -> impl Iterator<Item = Arc<Queue>> {
    caller.engine.catalog.list::<Queue>(source.arn_prefix()).into_iter().filter(|queue| queue.redrives_to(source))
}

pub async fn start(
    caller: &Caller<'_>,
    request: StartMessageMoveTaskRequest,
) -> Result<StartMessageMoveTaskResult, Error> {
    let engine = caller.engine;
    let rate = request.max_number_of_messages_per_second;
    let rate = rate.map(|rate| count("MaxNumberOfMessagesPerSecond", rate, RATE_MAX)).transpose()?;
    let _edit = engine.edit().await?;
    let source = queue(caller, "SourceArn", &request.source_arn)?;
    if origins(caller, &source).next().is_none() {
        return Err(INVALID_PARAMETER_VALUE.with("Source queue must be configured as a Dead Letter Queue."));
    }
    let destination_arn = request.destination_arn.filter(|arn| !arn.is_empty());
    if let Some(arn) = &destination_arn
        && queue(caller, "DestinationArn", arn)?.attributes.fifo != source.attributes.fifo
    {
        return Err(invalid_value(
            "DestinationArn",
            arn,
            "The source and the destination must be the same type of queue.",
        ));
    }
    let id = source.start_move(engine, caller.identity.author().clone(), destination_arn, rate, None).await?;
    Ok(StartMessageMoveTaskResult { task_handle: Some(handle(&source, id)) })
}

pub async fn list(
    caller: &Caller<'_>,
    request: ListMessageMoveTasksRequest,
) -> Result<ListMessageMoveTasksResult, Error> {
    let max = count("MaxResults", request.max_results.unwrap_or(1), HISTORY_MAX as u32)?;
    let source = queue(caller, "SourceArn", &request.source_arn)?;
    let tasks =
        source.move_tasks(caller.engine).await?.into_iter().filter(|task| !task.is_dry_run()).take(max as usize);
    let results: Vec<_> = tasks.map(|task| describe(&source, task)).collect();
    Ok(ListMessageMoveTasksResult { results: (!results.is_empty()).then_some(results) })
}

fn describe(source: &Queue, task: MoveTask) -> ListMessageMoveTasksResultEntry {
    let task_handle = (task.status == Status::Running).then(|| handle(source, task.id));
    let (status, failure_reason) = match task.status {
        Status::Running => ("RUNNING", None),
        Status::Completed => ("COMPLETED", None),
        Status::Cancelled => ("CANCELLED", None),
        Status::Failed(reason) => ("FAILED", Some(reason)),
    };
    ListMessageMoveTasksResultEntry {
        task_handle,
        status: Some(status.into()),
        source_arn: Some(source.arn.to_string()),
        destination_arn: task.destination_arn,
        max_number_of_messages_per_second: task.rate.map(|rate| rate as i32),
        approximate_number_of_messages_moved: Some(task.moved as i64),
        approximate_number_of_messages_to_move: Some(task.to_move as i64),
        failure_reason,
        started_timestamp: Some(task.started_at.0),
    }
}

pub async fn cancel(
    caller: &Caller<'_>,
    request: CancelMessageMoveTaskRequest,
) -> Result<CancelMessageMoveTaskResult, Error> {
    let Handle { task_id, source_arn } = read_handle(&request.task_handle)?;
    let source = queue(caller, "SourceArn", &source_arn)?;
    let moved = source.cancel_move(caller.engine, task_id).await?;
    Ok(CancelMessageMoveTaskResult { approximate_number_of_messages_moved: Some(moved as i64) })
}

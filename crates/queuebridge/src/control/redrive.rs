//! Starts, lists and cancels a queue's redrives. `queue` is a name, a URL or an ARN.

use std::num::NonZeroU32;

use axum::Json;
use engine::queues::browse::Selection;
use engine::queues::moves::{MoveTask, Redrive, Report, Status};
use engine::queues::{CONSUMER_ACTIONS, Queue};
use serde::{Deserialize, Serialize};
use uuid::Uuid;
use wire::sqs::error::RESOURCE_NOT_FOUND;

use super::operator::{Operator, Outcome};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StartRequest {
    pub queue: String,
    pub region: Option<String>,
    #[serde(default)]
    pub selection: Selection,
    /// Messages a second.
    pub rate: Option<NonZeroU32>,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct QueueRequest {
    pub queue: String,
    pub region: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CancelRequest {
    pub queue: String,
    pub region: Option<String>,
    pub id: Uuid,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Running,
    Completed,
    Cancelled,
    Failed,
}

/// A move task that SQS started is listed too, without `sent` and `left`.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub id: Uuid,
    pub status: Stage,
    pub failure: Option<String>,
    pub dry_run: bool,
    pub rate: Option<u32>,
    pub started_at: String,
    /// The messages that the queue had at the start. `scanned` runs up to it.
    pub total: u64,
    pub redriven: u64,
    #[serde(flatten)]
    pub report: Report,
}

impl From<MoveTask> for Job {
    fn from(task: MoveTask) -> Self {
        let dry_run = task.is_dry_run();
        let (status, failure) = match task.status {
            Status::Running => (Stage::Running, None),
            Status::Completed => (Stage::Completed, None),
            Status::Cancelled => (Stage::Cancelled, None),
            Status::Failed(reason) => (Stage::Failed, Some(reason)),
        };
        Self {
            id: task.id,
            status,
            failure,
            dry_run,
            rate: task.rate,
            started_at: format!("{:.3}", jiff::Timestamp::from_millisecond(task.started_at.0).unwrap_or_default()),
            total: task.to_move,
            redriven: task.moved,
            report: task.redrive.map_or(Report { scanned: task.moved, ..Report::default() }, |redrive| redrive.report),
        }
    }
}

async fn job(operator: &Operator, queue: &Queue, id: Uuid) -> Outcome<Job> {
    let task = queue.move_tasks(&operator.engine).await?.into_iter().find(|task| task.id == id);
    Ok(Json(task.ok_or_else(|| RESOURCE_NOT_FOUND.with("Task does not exist."))?.into()))
}

pub async fn start(operator: Operator, Json(request): Json<StartRequest>) -> Outcome<Job> {
    let (engine, author) = (&operator.engine, operator.identity.author().clone());
    let queue = operator.queue(&request.queue, request.region.as_deref(), &CONSUMER_ACTIONS)?;
    let redrive = Redrive::new(engine, &queue, request.selection, request.dry_run).await?;
    let edit = engine.edit().await?;
    let id = queue.start_move(engine, author, None, request.rate.map(u32::from), Some(redrive)).await?;
    drop(edit);
    job(&operator, &queue, id).await
}

/// The latest first.
pub async fn list(operator: Operator, Json(request): Json<QueueRequest>) -> Outcome<Vec<Job>> {
    let queue = operator.queue(&request.queue, request.region.as_deref(), &["sqs:GetQueueAttributes"])?;
    Ok(Json(queue.move_tasks(&operator.engine).await?.into_iter().map(Job::from).collect()))
}

pub async fn cancel(operator: Operator, Json(request): Json<CancelRequest>) -> Outcome<Job> {
    let queue = operator.queue(&request.queue, request.region.as_deref(), &CONSUMER_ACTIONS)?;
    queue.cancel_move(&operator.engine, request.id).await?;
    job(&operator, &queue, request.id).await
}

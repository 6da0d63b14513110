//! A queue's messages: showing them, counting them by cause, and deleting chosen ones.
//!
//! `queue` is a name, a URL or an ARN. An answer's `next`, sent back as `cursor`, goes on from where it ended.

use axum::Json;
use engine::queues::browse::{CHOSEN_MAX, CauseGroup, Cursor, Handle, Opaque, Page, Selection, Shown};
use serde::{Deserialize, Serialize};
use wire::error::common::VALIDATION;

use super::operator::{Operator, Outcome};

const RECEIVE: &str = "sqs:ReceiveMessage";
const LIMIT_DEFAULT: usize = 50;

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PeekRequest {
    pub queue: String,
    pub region: Option<String>,
    #[serde(default)]
    pub selection: Selection,
    pub cursor: Option<Opaque<Cursor>>,
    /// For `/peek` alone.
    pub limit: Option<usize>,
}

pub async fn peek(operator: Operator, Json(request): Json<PeekRequest>) -> Outcome<Page<Shown>> {
    let queue = operator.queue(&request.queue, request.region.as_deref(), &[RECEIVE])?;
    let (limit, cursor) = (request.limit.unwrap_or(LIMIT_DEFAULT), request.cursor.map(|cursor| cursor.0));
    if !(1..=CHOSEN_MAX).contains(&limit) {
        return Err(VALIDATION.with(format!("The limit must be from 1 to {CHOSEN_MAX}.")).into());
    }
    Ok(Json(queue.peek(&operator.engine, &request.selection, cursor, limit).await?))
}

pub async fn causes(operator: Operator, Json(request): Json<PeekRequest>) -> Outcome<Page<CauseGroup>> {
    let queue = operator.queue(&request.queue, request.region.as_deref(), &[RECEIVE])?;
    if request.limit.is_some() {
        return Err(VALIDATION.with("Causes are counted without a limit.").into());
    }
    Ok(Json(queue.causes(&operator.engine, &request.selection, request.cursor.map(|cursor| cursor.0)).await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeleteRequest {
    queue: String,
    region: Option<String>,
    handles: Vec<Opaque<Handle>>,
}

#[derive(Serialize)]
pub struct Deleted {
    /// The others are in flight, or have gone.
    deleted: usize,
}

pub async fn delete(operator: Operator, Json(request): Json<DeleteRequest>) -> Outcome<Deleted> {
    let queue = operator.queue(&request.queue, request.region.as_deref(), &[RECEIVE, "sqs:DeleteMessage"])?;
    if request.handles.len() > CHOSEN_MAX {
        return Err(VALIDATION.with(format!("At most {CHOSEN_MAX} messages can be deleted at a time.")).into());
    }
    let handles: Vec<_> = request.handles.into_iter().map(|handle| handle.0).collect();
    Ok(Json(Deleted { deleted: queue.delete_chosen(&operator.engine, &handles).await? }))
}

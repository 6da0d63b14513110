//! The undelivered list, a page at a time.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use engine::Unavailable;
use engine::delivery::undelivered::{self, Cursor, Filter, Page, Redriven, Totals};
use http::StatusCode;
use serde::{Deserialize, Serialize};

use super::Answer;
use crate::server::Server;

pub fn routes() -> Router<Arc<Server>> {
    Router::new().route("/list", post(list)).route("/redrive", post(redrive)).route("/totals", post(totals))
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PageRequest {
    pub filter: Filter,
    pub cursor: Option<Cursor>,
}

fn answer<T>(result: Result<T, Unavailable>) -> Answer<T> {
    result.map(Json).map_err(|error| (StatusCode::SERVICE_UNAVAILABLE, error.to_string()))
}

async fn list(State(server): State<Arc<Server>>, Json(request): Json<PageRequest>) -> Answer<Page> {
    answer(undelivered::list(&server.engine, &request.filter, request.cursor).await)
}

async fn redrive(State(server): State<Arc<Server>>, Json(request): Json<PageRequest>) -> Answer<Redriven> {
    answer(undelivered::redrive(&server.engine, &request.filter, request.cursor).await)
}

async fn totals(State(server): State<Arc<Server>>) -> Answer<Totals> {
    answer(undelivered::totals(&server.engine).await)
}

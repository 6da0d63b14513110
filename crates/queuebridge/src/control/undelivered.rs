//! The undelivered list, a page at a time. The administrator sees all of it, and others their own account's part.

use std::sync::Arc;

use axum::extract::State;
use axum::{Extension, Json};
use engine::Unavailable;
use engine::access::Identity;
use engine::delivery::undelivered::{self, Cursor, Filter, Page, Redriven, Totals};
use http::StatusCode;
use serde::{Deserialize, Serialize};

use super::Answer;
use crate::server::Server;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PageRequest {
    pub filter: Filter,
    pub cursor: Option<Cursor>,
}

fn answer<T>(result: Result<T, Unavailable>) -> Answer<T> {
    result.map(Json).map_err(|error| (StatusCode::SERVICE_UNAVAILABLE, error.to_string()))
}

fn confined(filter: Filter, caller: &Identity) -> Filter {
    Filter { account: (!caller.is_administrator()).then(|| caller.account().into()), ..filter }
}

pub async fn list(
    State(server): State<Arc<Server>>,
    Extension(caller): Extension<Arc<Identity>>,
    Json(request): Json<PageRequest>,
) -> Answer<Page> {
    answer(undelivered::list(&server.engine, &confined(request.filter, &caller), request.cursor).await)
}

pub async fn redrive(
    State(server): State<Arc<Server>>,
    Extension(caller): Extension<Arc<Identity>>,
    Json(request): Json<PageRequest>,
) -> Answer<Redriven> {
    answer(undelivered::redrive(&server.engine, &confined(request.filter, &caller), request.cursor).await)
}

/// They count every account's events, so only the administrator is told.
pub async fn totals(
    State(server): State<Arc<Server>>,
    Extension(caller): Extension<Arc<Identity>>,
) -> Answer<Option<Totals>> {
    if !caller.is_administrator() {
        return Ok(Json(None));
    }
    answer(undelivered::totals(&server.engine).await.map(Some))
}

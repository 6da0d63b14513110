//! The path of one event or message, and the recent events of a bus.

use std::sync::Arc;

use axum::extract::State;
use axum::{Extension, Json};
use engine::access::Identity;
use engine::buses::{Bus, EventPattern};
use engine::trace::{self, Cursor, RuleError, Tail, TailQuestion, Trace, TraceError, Viewer};
use http::StatusCode;
use serde::{Deserialize, Serialize};

use super::Answer;
use super::operator::DEFAULT_REGION;
use crate::server::{Server, Transport};

/// The events in a page of a tail, unless the request says, and at most (ours).
const TAIL_EVENTS_DEFAULT: usize = 100;
pub const TAIL_EVENTS_MAX: usize = 1000;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TraceRequest {
    pub id: String,
    /// A name or an ARN.
    pub rule: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TailRequest {
    /// An ARN, or a name in the caller's account and `region`.
    pub bus: String,
    pub region: Option<String>,
    pub pattern: Option<String>,
    /// From the last answer. Without one, the answer has the latest events.
    pub cursor: Option<Cursor>,
    pub limit: Option<usize>,
}

pub async fn trace(
    State(server): State<Arc<Server>>,
    Extension(caller): Extension<Arc<Identity>>,
    Extension(transport): Extension<Transport>,
    Json(request): Json<TraceRequest>,
) -> Answer<Trace> {
    let viewer = Viewer { identity: &caller, context: transport.context() };
    trace::trace(&server.engine, viewer, request.id.trim(), request.rule.as_deref()).await.map(Json).map_err(|error| {
        let status = match error {
            TraceError::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            TraceError::Rule(RuleError::Denied(_)) => StatusCode::FORBIDDEN,
            TraceError::Rule(RuleError::NoEvent | RuleError::NoRule(_)) => StatusCode::NOT_FOUND,
            TraceError::Rule(RuleError::Key(_)) => StatusCode::CONFLICT,
        };
        (status, error.to_string())
    })
}

pub async fn tail(
    State(server): State<Arc<Server>>,
    Extension(caller): Extension<Arc<Identity>>,
    Extension(transport): Extension<Transport>,
    Json(TailRequest { bus, region, pattern, cursor, limit }): Json<TailRequest>,
) -> Answer<Tail> {
    let region = region.as_deref().unwrap_or(DEFAULT_REGION);
    let bus_arn = match bus.starts_with("arn:") {
        true => bus,
        false => wire::Arn::new("events", region, caller.account(), format!("event-bus/{bus}")).to_string(),
    };
    let viewer = Viewer { identity: &caller, context: transport.context() };
    viewer.may_read(&bus_arn).map_err(|reason| (StatusCode::FORBIDDEN, reason))?;
    Bus::find(&server.engine, &bus_arn)
        .ok_or_else(|| (StatusCode::NOT_FOUND, format!("There is no bus {bus_arn}.")))?;
    let pattern = pattern.map(EventPattern::try_from).transpose();
    let pattern = pattern.map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?;
    let limit = limit.unwrap_or(TAIL_EVENTS_DEFAULT);
    if limit > TAIL_EVENTS_MAX {
        return Err((StatusCode::BAD_REQUEST, format!("The limit can be at most {TAIL_EVENTS_MAX}.")));
    }
    Ok(Json(trace::tail(&server.engine, TailQuestion { bus_arn, pattern, cursor, limit }).await))
}

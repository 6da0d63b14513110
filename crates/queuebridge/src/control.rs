//! The server's own API, which the command line uses. Requests and answers are JSON; an error is one line of text.

pub mod undelivered;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use http::StatusCode;
use serde::{Deserialize, Serialize};

use crate::server::Server;

pub const PREFIX: &str = "/_queuebridge";

/// Keeps the server's time within what dates can express (ours).
const ADVANCE_MAX: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

type Answer<T> = Result<Json<T>, (StatusCode, String)>;

pub fn routes() -> Router<Arc<Server>> {
    Router::new().route("/clock/advance", post(advance_clock)).nest("/undelivered", undelivered::routes())
}

#[derive(Serialize, Deserialize)]
pub struct AdvanceClock {
    pub milliseconds: u64,
}

#[derive(Serialize, Deserialize)]
pub struct ClockTime {
    pub now: String,
}

async fn advance_clock(State(server): State<Arc<Server>>, Json(request): Json<AdvanceClock>) -> Answer<ClockTime> {
    if !server.test_clock {
        return Err((StatusCode::FORBIDDEN, "the clock is the real one: start the server with --test-clock".into()));
    }
    let (engine, span) = (&server.engine, Duration::from_millis(request.milliseconds));
    let lead = (engine.clock.now() + span).since(shard::Timestamp(jiff::Timestamp::now().as_millisecond()));
    if lead > ADVANCE_MAX {
        return Err((StatusCode::BAD_REQUEST, "the clock can run at most 100 years ahead".into()));
    }
    engine.advance_clock(span).await;
    let now = jiff::Timestamp::from_millisecond(engine.clock.now().0).unwrap_or(jiff::Timestamp::MAX);
    Ok(Json(ClockTime { now: now.to_string() }))
}

//! `Encrypted Events` letters.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use engine::delivery::withheld::{self, Redriven};
use engine::queues::Queue;
use http::StatusCode;

use super::Answer;
use crate::server::Server;

pub async fn decrypt(State(server): State<Arc<Server>>, Json(letter): Json<String>) -> Answer<String> {
    withheld::decrypt(&server.engine, &letter).map(Json).map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))
}

pub async fn redrive(State(server): State<Arc<Server>>, Json(queue): Json<String>) -> Answer<Redriven> {
    let is_meant = |found: &&Arc<Queue>| *found.arn == *queue || found.name == queue;
    let found: Vec<_> = server.engine.catalog.scan("", None, |all| all.filter(is_meant).take(2).cloned().collect());
    match &found[..] {
        [] => Err((StatusCode::NOT_FOUND, format!("there is no queue {queue}"))),
        [found] => {
            let done = withheld::redrive(&server.engine, found).await;
            done.map(Json).map_err(|error| (StatusCode::SERVICE_UNAVAILABLE, error.to_string()))
        }
        _ => Err((StatusCode::BAD_REQUEST, format!("several queues are named {queue}: give the ARN"))),
    }
}

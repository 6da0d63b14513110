//! `Encrypted Events` letters.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use engine::delivery::withheld;
use http::StatusCode;

use super::Answer;
use crate::server::Server;

pub async fn decrypt(State(server): State<Arc<Server>>, Json(letter): Json<String>) -> Answer<String> {
    withheld::decrypt(&server.engine, &letter).map(Json).map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))
}

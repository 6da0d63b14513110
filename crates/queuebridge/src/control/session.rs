//! Signing in to the console, and out.

use axum::Json;
use serde::{Deserialize, Serialize};
use wire::error::common::VALIDATION;

use super::operator::{Operator, Outcome};

#[derive(Serialize)]
pub struct Description {
    has_keys: bool,
    account: String,
    arn: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Session {
    id: String,
}

pub async fn describe(Operator { engine, identity, .. }: Operator) -> Json<Description> {
    Json(Description {
        has_keys: engine.access.has_keys(),
        account: identity.account().into(),
        arn: identity.arn().into(),
    })
}

pub async fn start(Operator { engine, identity, .. }: Operator) -> Outcome<Session> {
    let session = engine.sign_in(&identity).await?;
    let session = session.ok_or_else(|| VALIDATION.with("Only one of the server's access keys can sign in."))?;
    Ok(Json(Session { id: session.id.clone() }))
}

pub async fn end(Operator { engine, identity, .. }: Operator, Json(Session { id }): Json<Session>) -> Outcome<()> {
    Ok(Json(engine.sign_out(&identity, &id).await?))
}

//! Reads and authenticates each request, and hands it to the AWS APIs or to the server's own routes.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::routing::get;
use bytes::Bytes;
use http::header::CONNECTION;
use http::request::Parts;
use http::{HeaderValue, Request, StatusCode};
use http_body_util::{BodyExt, Either, Full};
use hyper::body::{Body, Incoming};
use tower_service::Service;

use super::budget::{Budget, Share};
use super::connection::Session;
use super::patience::Awaited;
use super::{Server, body, metrics};
use crate::auth::Visitor;
use crate::{api, console, control};

type Response = http::Response<Either<Full<Bytes>, axum::body::Body>>;

const HEALTH: &str = "/health";
/// Only paths that start with one of these reach [`own`]. The AWS APIs do without a router.
const OWN_PREFIXES: [&str; 4] = [HEALTH, metrics::PATH, console::PREFIX, control::PREFIX];

pub fn own(server: Arc<Server>) -> Router {
    Router::new()
        .route(HEALTH, get(health))
        .route(metrics::PATH, get(metrics::serve))
        .merge(console::routes())
        .nest(control::PREFIX, control::routes())
        .fallback((StatusCode::NOT_FOUND, "the server has no such route"))
        // The body has been read by now, within the server's limits.
        .layer(DefaultBodyLimit::disable())
        .with_state(server)
}

async fn health(State(server): State<Arc<Server>>) -> (StatusCode, &'static str) {
    if server.engine.is_healthy() && server.is_ready.load(Ordering::SeqCst) {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "unavailable\n")
    }
}

/// Not an `async fn`, which would hold the request twice for as long as a poll waits.
pub fn respond(
    session: Arc<Session>,
    request: Request<Incoming>,
) -> impl Future<Output = Result<Response, Infallible>> {
    let (parts, incoming) = request.into_parts();
    session.activity.enter(Awaited::Body);
    async move {
        let Session { front, transport, activity, .. } = &*session;
        if !session.is_admitted {
            let message = format!("The server has its limit of {} open connections. Try again.", front.connections_max);
            return Ok(refuse(&session, &parts, &body::UNAVAILABLE.with(message)));
        }
        let mut share = front.budget.share();
        let response = match admit(&session, &parts, incoming, &mut share).await {
            Err(refusal) => return Ok(refusal),
            Ok((Some(visitor), body)) if !is_own(&parts) => {
                whole(api::answer(&front.server, *transport, &visitor, &parts, body).await)
            }
            Ok((visitor, body)) => Box::pin(answer_own(&session, visitor, &parts, body)).await?,
        };
        activity.enter(Awaited::NextRequest);
        Ok(response)
    }
}

/// Reads a request and authenticates its sender. Only one that [`is_open`], and a scrape with a token, have none.
async fn admit<'a>(
    session: &Session,
    parts: &'a Parts,
    incoming: Incoming,
    share: &mut Share<&Budget>,
) -> Result<(Option<Visitor<'a>>, Bytes), Response> {
    let (Server { engine, gate, .. }, limits) = (&*session.front.server, session.limits());
    if !engine.is_current() && !is_open(parts) {
        return Err(refuse(session, parts, &engine::Unavailable.into()));
    }
    let has_token = parts.uri.path() == metrics::PATH && metrics::bearer(&parts.headers).is_some();
    let claim = (!is_open(parts) && !has_token).then(|| gate.screen(engine, parts, !is_own(parts))).transpose();
    let claim = claim.map_err(|error| refuse(session, parts, &error))?;
    let bytes_max = if api::is_upload(parts) { limits.upload_bytes } else { limits.request_bytes };
    let body = body::read(incoming, bytes_max.get(), share).await.map_err(|error| refuse(session, parts, &error))?;
    let visitor = claim.map(|claim| claim.verify(&body)).transpose().map_err(|error| refuse(session, parts, &error))?;
    session.activity.enter(Awaited::Handler);
    Ok((visitor, body))
}

/// The routes find the transport and the caller's identity among the request's extensions.
async fn answer_own(
    session: &Session,
    visitor: Option<Visitor<'_>>,
    parts: &Parts,
    body: Bytes,
) -> Result<Response, Infallible> {
    let mut request = Request::from_parts(parts.clone(), axum::body::Body::from(body));
    request.extensions_mut().insert(session.transport);
    match visitor.as_ref().map(|visitor| visitor.identity_for(control::SIGNING_NAME)) {
        Some(Ok(identity)) => _ = request.extensions_mut().insert(identity.clone()),
        Some(Err(error)) => return Ok(control::refusal(&error).map(Either::Right)),
        None => {}
    }
    let response = session.front.own_routes.clone().call(request).await?;
    // One of unknown length is made as it is read.
    if response.size_hint().exact().is_none() {
        return Ok(response.map(Either::Right));
    }
    let (head, body) = response.into_parts();
    let body = body.collect().await.expect("a body of known length is in memory").to_bytes();
    Ok(match session.front.server.answers.room().hold(body) {
        Ok(body) => whole(http::Response::from_parts(head, body)),
        Err(error) => control::refusal(&error).map(Either::Right),
    })
}

/// Whether anyone may ask for it.
fn is_open(parts: &Parts) -> bool {
    parts.uri.path() == HEALTH || parts.uri.path().starts_with(console::PREFIX)
}

fn is_own(parts: &Parts) -> bool {
    OWN_PREFIXES.iter().any(|prefix| parts.uri.path().starts_with(prefix))
}

/// Ends the connection too, since the rest of the body stands before any next request.
fn refuse(session: &Session, parts: &Parts, error: &wire::Error) -> Response {
    session.activity.refuse_unread();
    session.activity.enter(Awaited::Reader);
    let mut response = if is_own(parts) {
        control::refusal(error).map(Either::Right)
    } else {
        whole(wire::refuse_unread(parts, error))
    };
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    response
}

fn whole(response: wire::Response) -> Response {
    response.map(|body| Either::Left(Full::new(body)))
}

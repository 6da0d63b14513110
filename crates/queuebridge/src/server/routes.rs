//! Reads each request, and hands it to the AWS APIs or to the server's own routes.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::routing::get;
use bytes::Bytes;
use http::header::CONNECTION;
use http::request::Parts;
use http::{HeaderValue, Request, StatusCode};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use tower_service::Service;

use super::connection::Session;
use super::patience::Awaited;
use super::{Server, body};
use crate::{api, control};

type Response = http::Response<Either<Full<Bytes>, axum::body::Body>>;

/// Only paths that start with one of these reach [`own`]. The AWS APIs do without a router.
const OWN_PREFIXES: [&str; 2] = ["/health", control::PREFIX];

pub fn own(server: Arc<Server>) -> Router {
    Router::new()
        .route("/health", get(health))
        .nest(control::PREFIX, control::routes())
        .fallback((StatusCode::NOT_FOUND, "the server has no such route"))
        // The body has been read by now, within the server's limits.
        .layer(DefaultBodyLimit::disable())
        .with_state(server)
}

async fn health(State(server): State<Arc<Server>>) -> (StatusCode, &'static str) {
    if server.engine.is_healthy() {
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
        let limits = session.limits();
        let bytes_max = if api::is_upload(&parts) { limits.upload_bytes } else { limits.request_bytes };
        let mut share = front.budget.share();
        let body = match body::read(incoming, bytes_max.get(), &mut share).await {
            Ok(body) => body,
            Err(error) => return Ok(refuse(&session, &parts, &error)),
        };
        activity.enter(Awaited::Handler);
        let response = if is_own(&parts) {
            let mut request = Request::from_parts(parts, axum::body::Body::from(body));
            request.extensions_mut().insert(*transport);
            Box::pin(front.own_routes.clone().call(request)).await?.map(Either::Right)
        } else {
            whole(api::answer(&front.server, *transport, &parts, body).await)
        };
        activity.enter(Awaited::NextRequest);
        Ok(response)
    }
}

fn is_own(parts: &Parts) -> bool {
    OWN_PREFIXES.iter().any(|prefix| parts.uri.path().starts_with(prefix))
}

/// Ends the connection too, since the rest of the body stands before any next request.
fn refuse(session: &Session, parts: &Parts, error: &wire::Error) -> Response {
    session.activity.refuse_unread();
    session.activity.enter(Awaited::Reader);
    let mut response = if is_own(parts) {
        let mut response = wire::Response::new(error.message().to_owned().into());
        *response.status_mut() = StatusCode::from_u16(error.kind().status).unwrap_or(StatusCode::BAD_REQUEST);
        response
    } else {
        wire::refuse_unread(parts, error)
    };
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    whole(response)
}

fn whole(response: wire::Response) -> Response {
    response.map(|body| Either::Left(Full::new(body)))
}

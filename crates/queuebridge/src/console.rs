//! The console's files. They are open to anyone: what the page shows, it asks for with signed calls.

use axum::Router;
use axum::extract::Path;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::StatusCode;
use http::header::{self, HeaderMap};
use rust_embed::Embed;

pub const PREFIX: &str = "/console";

/// Only the console's own files run, nothing is sent elsewhere, no text becomes markup, and no other page frames it.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const CONTENT_TYPES: [(&str, &str); 4] = [
    (".html", "text/html; charset=utf-8"),
    (".js", "text/javascript; charset=utf-8"),
    (".css", "text/css; charset=utf-8"),
    (".svg", "image/svg+xml"),
];

/// A debug build reads them from the source tree at each request.
#[derive(Embed)]
#[folder = "console"]
struct Files;

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let page = get(async |headers: HeaderMap| serve("index.html", &headers));
    let file = get(async |Path(path): Path<String>, headers: HeaderMap| serve(&path, &headers));
    Router::new()
        .route(PREFIX, page.clone())
        .route(&format!("{PREFIX}/"), page)
        .route(&format!("{PREFIX}/{{*path}}"), file)
}

fn serve(path: &str, request: &HeaderMap) -> Response {
    let content_type = CONTENT_TYPES.into_iter().find(|(ending, _)| path.ends_with(ending));
    let Some(((_, content_type), file)) = content_type.and_then(|known| Some((known, Files::get(path)?))) else {
        return (StatusCode::NOT_FOUND, "the console has no such file").into_response();
    };
    let tag = format!("\"{}\"", engine::queues::hex(&file.metadata.sha256_hash()));
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-cache"),
        (header::ETAG, &tag),
    ];
    if request.get(header::IF_NONE_MATCH).is_some_and(|known| *known == tag) {
        return (StatusCode::NOT_MODIFIED, headers).into_response();
    }
    (headers, file.data).into_response()
}

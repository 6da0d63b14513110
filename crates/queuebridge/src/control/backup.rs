//! Streams a backup in one response, so that it comes from one node whatever stands in front of a cluster.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::response::{AppendHeaders, IntoResponse, Response};
use bytes::Bytes;
use http::StatusCode;
use tokio::sync::mpsc;

use crate::server::Server;

/// Brings the key for secrets and sessions, if the server made that itself.
pub const KEY_HEADER: &str = "x-queuebridge-secrets-key";

const PIECE_BYTES: usize = 256 << 10;
const PIECES_AHEAD: usize = 4;

/// Each takes a thread, and keeps the store from freeing space (ours).
pub const BACKUPS_MAX: usize = 2;

pub async fn stream(State(server): State<Arc<Server>>) -> Result<Response, (StatusCode, String)> {
    let busy = |_| (StatusCode::TOO_MANY_REQUESTS, "two backups are running already; wait for one to end".into());
    let permit = server.backups.clone().try_acquire_owned().map_err(busy)?;
    let begun = tokio::task::spawn_blocking(move || server.engine.begin_backup()).await.expect("it does not panic");
    let mut backup = begun.map_err(|error| (StatusCode::SERVICE_UNAVAILABLE, error.to_string()))?;
    let headers = AppendHeaders(backup.own_key.take().map(|key| (KEY_HEADER, key)));
    let (sender, mut pieces) = mpsc::channel(PIECES_AHEAD);
    tokio::task::spawn_blocking(move || {
        if let Err(error) = backup.write(BufWriter::with_capacity(PIECE_BYTES, Pieces(&sender))) {
            tracing::warn!("a backup was not finished: {error}");
            // This breaks the connection, so that the client cannot take the start for the whole.
            _ = sender.blocking_send(Err(io::Error::other(error)));
        }
        drop(permit);
    });
    let body = Body::from_stream(futures_util::stream::poll_fn(move |cx| pieces.poll_recv(cx)));
    Ok((headers, body).into_response())
}

struct Pieces<'a>(&'a mpsc::Sender<io::Result<Bytes>>);

impl Write for Pieces<'_> {
    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        let sent = self.0.blocking_send(Ok(Bytes::copy_from_slice(piece)));
        sent.map(|()| piece.len()).map_err(|_| io::Error::other("the client has gone"))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

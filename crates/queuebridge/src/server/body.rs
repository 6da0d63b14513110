//! Reads a request's body into memory, within the limit on its size and the budget for all bodies.

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use wire::{Error, ErrorKind};

use super::budget::{Budget, Share, UNCOUNTED_BYTES};

pub const UNAVAILABLE: ErrorKind = ErrorKind::new("ServiceUnavailable", 503);
const TOO_LARGE: ErrorKind = ErrorKind::new("RequestEntityTooLarge", 413);
const INCOMPLETE: ErrorKind = ErrorKind::new("IncompleteBody", 400);

/// A body that announces too many bytes is refused before any is asked for.
pub async fn read(mut body: Incoming, bytes_max: usize, share: &mut Share<&Budget>) -> Result<Bytes, Error> {
    let too_large = || TOO_LARGE.with(format!("The request's body must have at most {bytes_max} bytes."));
    let announced = body.size_hint().exact().map(|bytes| usize::try_from(bytes).unwrap_or(usize::MAX));
    let capacity_max = announced.unwrap_or(bytes_max);
    if capacity_max > bytes_max {
        return Err(too_large());
    }
    let mut charge = |bytes| {
        let busy = || UNAVAILABLE.with("The server holds too many large requests. Try again.");
        share.grow_to(bytes, announced.unwrap_or(bytes)).then_some(()).ok_or_else(busy)
    };
    let mut whole = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame =
            frame.map_err(|_| INCOMPLETE.with("The request's body is cut short, or its chunks are malformed."))?;
        let Ok(piece) = frame.into_data() else { continue };
        // The usual case, which needs no copy.
        if Some(piece.len()) == announced {
            return charge(piece.len()).map(|()| piece);
        }
        let length = whole.len() + piece.len();
        if length > bytes_max {
            return Err(too_large());
        }
        if length > whole.capacity() {
            let capacity = (2 * length).max(UNCOUNTED_BYTES).min(capacity_max);
            charge(capacity)?;
            whole.reserve_exact(capacity - whole.len());
        }
        whole.extend_from_slice(&piece);
    }
    Ok(whole.into())
}

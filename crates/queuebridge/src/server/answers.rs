//! The memory that answers may take together until their clients have read them.
//!
//! As with requests, a large answer must leave room for smaller ones, so clients that do not read keep out only other
//! large answers, and only until their time is up.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use wire::Error;

use super::body::UNAVAILABLE;
use super::budget::{Budget, Share, UNCOUNTED_BYTES};

#[derive(Clone)]
pub struct Answers(Arc<Budget>);

/// One answer's part of that memory. A small answer takes none.
pub struct AnswerRoom<'a> {
    answers: &'a Answers,
    share: Mutex<Option<Share<Arc<Budget>>>>,
}

struct Held {
    body: Bytes,
    _share: Share<Arc<Budget>>,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}

impl Answers {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(Budget::new(bytes)))
    }

    pub fn room(&self) -> AnswerRoom<'_> {
        AnswerRoom { answers: self, share: Mutex::default() }
    }
}

impl AnswerRoom<'_> {
    /// For a handler that can still undo its work. Once this has taken room, the answer is not refused.
    pub fn make_room(&self, bytes: usize) -> Result<(), Error> {
        let grow = || self.share.lock().get_or_insert_with(|| Share::new(self.answers.0.clone())).grow_to(bytes, bytes);
        let busy =
            || UNAVAILABLE.with("The server holds too many large answers that clients have not read. Try again.");
        (bytes <= UNCOUNTED_BYTES || grow()).then_some(()).ok_or_else(busy)
    }

    /// The same body, which keeps its room until it has been written or its connection has ended.
    pub fn hold(&self, body: Bytes) -> Result<Bytes, Error> {
        if self.share.lock().is_none() {
            self.make_room(body.len())?;
        }
        let Some(mut share) = self.share.lock().take() else { return Ok(body) };
        share.overdraw_to(body.len());
        Ok(Bytes::from_owner(Held { body, _share: share }))
    }
}

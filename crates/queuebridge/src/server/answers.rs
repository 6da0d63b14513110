//! The memory that answers may take together until their clients have read them.
//!
//! As with requests, a large answer must leave room for smaller ones, so clients that do not read keep out only other
//! large answers, and only until their time is up.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use parking_lot::Mutex;
use wire::Error;

use super::body::UNAVAILABLE;
use super::budget::{Budget, Share, UNCOUNTED_BYTES};

/// A finished answer asks for at most this part of the budget (ours), so that even one larger than all of it is given.
const LARGEST_ASK_DIVISOR: usize = 4;

#[derive(Clone)]
pub struct Answers(Arc<Budget>);

/// One answer's part of that memory. A small answer takes none.
pub struct AnswerRoom<'a> {
    answers: &'a Answers,
    share: Mutex<Option<Share<Arc<Budget>>>>,
    is_promised: AtomicBool,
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
        AnswerRoom { answers: self, share: Mutex::default(), is_promised: false.into() }
    }
}

impl AnswerRoom<'_> {
    /// For a handler that can still undo its work. Once this has succeeded, the answer is not refused.
    pub fn make_room(&self, bytes: usize) -> Result<(), Error> {
        let grow = || self.share.lock().get_or_insert_with(|| self.new_share()).grow_to(bytes, bytes);
        if bytes > UNCOUNTED_BYTES && !grow() {
            return Err(
                UNAVAILABLE.with("The server holds too many large answers that clients have not read. Try again.")
            );
        }
        self.is_promised.store(true, Relaxed);
        Ok(())
    }

    /// The same body, which keeps its room until it has been written or its connection has ended.
    pub fn hold(&self, body: Bytes) -> Result<Bytes, Error> {
        if body.len() <= UNCOUNTED_BYTES {
            return Ok(body);
        }
        if !self.is_promised.load(Relaxed) {
            self.make_room(body.len().min(self.answers.0.total() / LARGEST_ASK_DIVISOR))?;
        }
        let mut share = self.share.lock().take().unwrap_or_else(|| self.new_share());
        share.overdraw_to(body.len());
        Ok(Bytes::from_owner(Held { body, _share: share }))
    }

    fn new_share(&self) -> Share<Arc<Budget>> {
        Share::new(self.answers.0.clone())
    }
}

//! An operator's look into a queue. Reading changes nothing, and each call reads a bounded amount and says where to go
//! on, so it answers as fast at any backlog.

mod letter;
mod selection;

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};
use shard::{Lane, Outcome, Peek, Peeked, Position, QueueId, Seq, TaskKey};

pub(crate) use self::letter::Letter;
pub use self::letter::{Cause, Shown, ShownAttribute, State};
pub use self::selection::{CHOSEN_MAX, Selection};
use super::Queue;
use crate::clock::time_text;
use crate::driver::{CallError, Unavailable};
use crate::engine::Engine;

/// What one call looks at (ours). It ends with the page that reaches either limit.
const SCAN_MESSAGES_MAX: usize = 10_000;
const SCAN_BYTES_MAX: usize = 8 << 20;
/// Messages asked of the shard at a time (ours).
pub(crate) const PAGE_MESSAGES: usize = 1000;

/// The next message to look at. Delayed messages of a standard queue lie apart, and come last.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Cursor {
    Stored(Position),
    Delayed(TaskKey),
}

/// Names a message for as long as it is in its queue.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Handle(QueueId, Position);

/// A cursor or a handle, as text that its holder need not understand.
#[derive(Clone, Copy, Debug)]
pub struct Opaque<T>(pub T);

impl<T: Serialize> Serialize for Opaque<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&super::hex(&shard::encode(&self.0)))
    }
}

impl<'de, T: serde::de::DeserializeOwned> Deserialize<'de> for Opaque<T> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = base16ct::lower::decode_vec(String::deserialize(deserializer)?).ok();
        let value = bytes.and_then(|bytes| shard::decode(&bytes).ok());
        value.map(Self).ok_or_else(|| serde::de::Error::custom("not a cursor or a handle that this server gave"))
    }
}

/// A page may be empty and still have a next one.
#[derive(Debug, Serialize, Deserialize)]
pub struct Page<T> {
    pub found: Vec<T>,
    /// Messages that were looked at.
    pub scanned: u64,
    /// Those of them that could not be read, mostly for want of their key.
    pub unreadable: u64,
    pub next: Option<Opaque<Cursor>>,
}

/// The messages of one page that have the same cause. Pages add up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CauseGroup {
    pub cause: Cause,
    pub count: u64,
    /// When the first and the last arrived.
    pub first_at: String,
    pub last_at: String,
    /// That of the last.
    pub error_message: Option<String>,
}

impl CauseGroup {
    /// Adds a later group to those of earlier messages.
    pub fn join(self, groups: &mut BTreeMap<Cause, Self>) {
        let earlier = groups.remove(&self.cause);
        let (count, first_at) = earlier.map_or((0, self.first_at), |earlier| (earlier.count, earlier.first_at));
        groups.insert(self.cause.clone(), Self { count: count + self.count, first_at, ..self });
    }
}

type Fetched = (Vec<(Cursor, Peeked)>, Option<Cursor>);

impl Queue {
    /// Up to `limit` of the selected messages, in the order of their arrival.
    pub async fn peek(
        &self,
        engine: &Engine,
        selection: &Selection,
        cursor: Option<Cursor>,
        limit: usize,
    ) -> Result<Page<Shown>, wire::Error> {
        let (selector, mut found) = (selection.compile()?, Vec::new());
        let page_messages = if selection.is_everything() { limit.saturating_add(1) } else { PAGE_MESSAGES };
        let page = self.scan(engine, cursor, page_messages.min(PAGE_MESSAGES), |letter| {
            if found.len() == limit {
                return ControlFlow::Break(());
            }
            found.extend((selector.admits(self, letter) == Some(true)).then(|| letter.show(self)));
            ControlFlow::Continue(())
        });
        let page = page.await?;
        Ok(Page { found, ..page })
    }

    /// The selected messages, counted by why they are here.
    pub async fn causes(
        &self,
        engine: &Engine,
        selection: &Selection,
        cursor: Option<Cursor>,
    ) -> Result<Page<CauseGroup>, wire::Error> {
        let (selector, mut groups) = (selection.compile()?, BTreeMap::new());
        let page = self.scan(engine, cursor, PAGE_MESSAGES, |letter| {
            if let Some(message) = letter.message().ok().filter(|_| selector.admits(self, letter) == Some(true)) {
                let (cause, at) = (Cause::of(&message), time_text(letter.peeked.entered_at));
                let error_message = letter::error_message(&message).map(String::from);
                CauseGroup { cause, count: 1, first_at: at.clone(), last_at: at, error_message }.join(&mut groups);
            }
            ControlFlow::Continue(())
        });
        let page = page.await?;
        Ok(Page { found: groups.into_values().collect(), ..page })
    }

    /// The selected messages that wait apart, as a standard queue's delayed ones do. Those that one scan does not
    /// reach count as selected.
    pub(crate) async fn count_delayed(&self, engine: &Engine, selection: &Selection) -> Result<u64, wire::Error> {
        let (selector, mut others) = (selection.compile()?, 0);
        let delayed = engine.shard(self.address.shard).depth(self.address.id).await?.delayed;
        let page = self.scan::<()>(engine, Some(Cursor::Delayed(TaskKey::MIN)), PAGE_MESSAGES, |letter| {
            others += u64::from(selector.admits(self, letter) == Some(false));
            ControlFlow::Continue(())
        });
        let page = page.await?;
        Ok(if page.next.is_some() { delayed.max(page.scanned) } else { page.scanned } - others)
    }

    /// Returns how many were deleted. The others are in flight, or have gone.
    pub async fn delete_chosen(&self, engine: &Engine, handles: &[Handle]) -> Result<usize, CallError> {
        let (shard, id) = (engine.shard(self.address.shard), self.address.id);
        let mut positions: Vec<_> = handles.iter().filter(|handle| handle.0 == id).map(|handle| handle.1).collect();
        positions.sort();
        positions.dedup_by_key(|position| position.seq);
        // An extraction takes all or nothing, so one that fails is tried in halves.
        let (mut parts, mut deleted) = (vec![&positions[..]], 0);
        while let Some(part) = parts.pop() {
            if shard.discard(id, part.to_vec()).await? == Outcome::Applied {
                deleted += part.len();
            } else if part.len() > 1 {
                parts.extend(part.chunks(part.len().div_ceil(2)));
            }
        }
        Ok(deleted)
    }

    /// The next page starts with the letter at which `visit` breaks.
    async fn scan<T>(
        &self,
        engine: &Engine,
        cursor: Option<Cursor>,
        page_messages: usize,
        mut visit: impl FnMut(&Letter) -> ControlFlow<()>,
    ) -> Result<Page<T>, CallError> {
        let next = Some(Opaque(cursor.unwrap_or(Cursor::Stored(Position::default()))));
        let mut page = Page { found: Vec::new(), scanned: 0, unreadable: 0, next };
        let (mut asked, mut bytes) = (0, 0);
        while let Some(Opaque(cursor)) = page.next.filter(|_| asked < SCAN_MESSAGES_MAX && bytes < SCAN_BYTES_MAX) {
            let (messages, next) = match cursor {
                Cursor::Stored(from) => self.fetch_stored(engine, from, page_messages).await?,
                Cursor::Delayed(from) => self.fetch_delayed(engine, from).await?,
            };
            page.next = next.map(Opaque);
            // A page costs about the same however little of it is of use.
            asked += PAGE_MESSAGES;
            for (at, peeked) in messages {
                bytes += peeked.stored.len();
                let letter = Letter::open(engine, peeked);
                if visit(&letter).is_break() {
                    return Ok(Page { next: Some(Opaque(at)), ..page });
                }
                page.scanned += 1;
                page.unreadable += u64::from(letter.message().is_err());
            }
        }
        Ok(page)
    }

    async fn fetch_stored(&self, engine: &Engine, from: Position, max: usize) -> Result<Fetched, CallError> {
        let page = engine.shard(self.address.shard).peek(self.address.id, Peek { from, before: None, max }).await?;
        let next = page.next.map(Cursor::Stored).or(page.delays.map(|_| Cursor::Delayed(TaskKey::MIN)));
        let messages = page.messages.into_iter().filter_map(|one| Some((Cursor::Stored(one.position?), one)));
        Ok((messages.collect(), next))
    }

    async fn fetch_delayed(&self, engine: &Engine, from: TaskKey) -> Result<Fetched, CallError> {
        let Some(delays) = self.peek_at_none(engine).await?.delays else { return Ok((Vec::new(), None)) };
        let shard = engine.shard(self.address.shard);
        let (tasks, next) = shard.browse(Lane::Delays, from..TaskKey::MAX, PAGE_MESSAGES).await?;
        let mut messages = Vec::new();
        for task in tasks {
            let message = delays.message(&task).map_err(Unavailable::damaged)?;
            messages.extend(message.map(|message| (Cursor::Delayed(task.key), message)));
        }
        Ok((messages, next.map(Cursor::Delayed)))
    }

    /// For what every page tells of the queue as a whole.
    pub(crate) async fn peek_at_none(&self, engine: &Engine) -> Result<shard::PeekPage, CallError> {
        let nothing = Peek { from: Position::default(), before: Some(Seq(0)), max: 0 };
        engine.shard(self.address.shard).peek(self.address.id, nothing).await
    }
}

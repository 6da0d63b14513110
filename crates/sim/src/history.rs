//! What can be seen from outside the engine, in the order in which it happened.

use shard::{QueueId, Seq, Timestamp};

use crate::plan::{Place, Stop};

/// A message or an event that a client sends. They are numbered in the order of their sending.
pub type Item = usize;

/// One stay of an item in a queue.
pub type Stay = (QueueId, Seq);

const MARK: &str = "item-";

/// What an item carries through every wrapping and template.
pub fn mark(item: Item) -> String {
    format!("{MARK}{item}")
}

pub fn marked_in(text: &str) -> Item {
    let digits = text.split_once(MARK).and_then(|(_, rest)| rest.split(|next: char| !next.is_ascii_digit()).next());
    digits.and_then(|digits| digits.parse().ok()).unwrap_or_else(|| panic!("nobody sent {text}"))
}

/// Whether a FIFO message has been redriven, which gives it a deduplication id that no client or pipe chose.
pub fn is_redriven(deduplication_id: Option<&str>) -> bool {
    deduplication_id.is_some_and(|id| !id.starts_with(MARK))
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// True time, in milliseconds from the first start.
    pub elapsed: i64,
    /// The server's time.
    pub now: Timestamp,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Started,
    /// The process was told to stop, and did.
    Stopped,
    Fault(Fault),
    Committed {
        space: u16,
        writes: usize,
    },
    /// The wall clock is about to jump by so many seconds.
    Jumping(i64),
    /// The next item, to the first queue of a line, or else to the bus.
    Sending {
        line: Option<usize>,
        colour: u8,
        group: u8,
        key: u32,
    },
    Sent(Item, Answer),
    /// `asked` is the position in the history at which the receive began.
    Received {
        stop: Stop,
        asked: usize,
        asked_at: Timestamp,
        letters: Vec<Letter>,
    },
    ChangingVisibility(Stay),
    /// Before the receive's timeout ended.
    ChangedVisibilityInTime(Stay),
    Deleting {
        line: usize,
        item: Item,
    },
    Deleted {
        line: usize,
        item: Item,
        stay: Stay,
        is_in_time: bool,
    },
    NotDeleted {
        line: usize,
        item: Item,
    },
    /// The function at the end of a line got these items, each with whether it has been redriven.
    Called {
        stop: Stop,
        items: Vec<(Item, bool)>,
    },
    /// The function is done with these items of the call at that position in the history.
    Handled {
        call: usize,
        line: usize,
        items: Vec<Item>,
    },
    /// The call at that position failed as a whole: the function's code did, or it was not reached.
    Failed {
        call: usize,
        is_function_error: bool,
    },
    /// A rival got the prize.
    Claimed,
    /// The claim at position `claimed` was settled with effect, as its rival began to ask at position `asked`.
    Settled {
        claimed: usize,
        asked: usize,
    },
    DeletingQueue(Place),
    /// No item from `spared` on can have been in it.
    DeletedQueue {
        place: Place,
        spared: Item,
    },
    /// What was left at the end.
    Found {
        place: Place,
        letters: Vec<Letter>,
    },
}

/// After any of these, work that was done may have to be done again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Crash,
    ClockJump,
    CommitLost,
    /// It landed, but was reported as failed.
    CommitUnconfirmed,
    /// It was reported as failed, and is still on its way.
    CommitDelayed,
    CommitLandedLate,
    CommitFenced,
    CommitFatal,
    ReadFailed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Accepted,
    Duplicate,
    Refused,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Letter {
    pub item: Item,
    /// The undelivered list gives none.
    pub stay: Option<Stay>,
    pub receives: u32,
    pub sent_at: Timestamp,
    pub is_redriven: bool,
}

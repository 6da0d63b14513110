//! One queue, standard or FIFO, in bounded memory.
//!
//! A stored message is in exactly one of three regions:
//! - **listed**: ready to be received or in flight, with its state in memory;
//! - **parked**: its group had enough listed, and remembers the range of chunks where it lies;
//! - the **tail**, from `cursor` on, which has not been sorted into groups yet.
//!
//! The tail is read only as receivers need it. Parking lets that reading pass a blocked or noisy group of any size.

mod chunk;
mod deduplication;
mod groups;
mod inspect;
mod paging;
mod receive;
mod recount;
mod settle;
mod upkeep;

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::time::Duration;

use foldhash::fast::FixedState;
use serde::{Deserialize, Serialize};

pub(crate) use self::chunk::CHUNK_MESSAGES_MAX;
use self::chunk::{Chunks, Entry, Place};
use self::deduplication::Deduplication;
use self::groups::Groups;
use self::inspect::Inspections;
pub(crate) use self::inspect::{Extraction, Inspection};
pub(crate) use self::paging::Page;
use self::paging::Paging;
use self::receive::Receivers;
use self::upkeep::Expiry;
use crate::batch::{Batch, Key};
use crate::cache::Cache;
use crate::command::{Depth, QueueSettings, Refusal, Sent};
use crate::ids::{QueueAddress, QueueId, Seq, ShardId};
use crate::message::{DeduplicationKey, GroupKey, NewMessage};
use crate::record::Kind;
use crate::time::Timestamp;
use crate::trail::{Change, Recorder};
use crate::transfer::Effect;

/// What the queues of a shard share.
pub(crate) struct Context {
    pub shard: ShardId,
    pub now: Timestamp,
    /// Nothing expires before this.
    pub retention_resumes: Timestamp,
    /// Each busy queue's present share of the shard's memory.
    pub window: usize,
    pub read_ahead_bytes: usize,
    pub in_flight_max: usize,
    /// Of all queues, as of each one's last flush.
    pub deduplication_ids: usize,
    pub batch: Batch,
    pub cache: Cache,
    pub trail: Recorder,
    /// Dead letters that have left their queue in this batch, and have yet to be placed.
    pub moves: Vec<(ShardId, Effect)>,
    /// Left by a load for the shard to carry out.
    pub extraction: Option<Extraction>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct QueueRecord {
    pub id: QueueId,
    settings: QueueSettings,
    /// No chunk is below it.
    floor: Seq,
    /// No message at or above it has a lease.
    leased_to: Seq,
    /// No message at or above it has a group id.
    grouped_to: Seq,
    /// From here on, messages lie in the order in which they were sent. Delayed ones and dead letters need not.
    backdated_to: Seq,
    latest_sent_at: Timestamp,
    next: Seq,
    /// No deduplication record is below it.
    deduplication_floor: Seq,
    /// Messages in chunks, and messages waiting in the lane of delays. A count that damage has lowered stops at zero.
    stored: u64,
    delayed: u64,
    purges: u32,
    purged_at: Option<Timestamp>,
}

/// A message in the lane of delays.
#[derive(Serialize, Deserialize)]
pub(crate) struct Delayed {
    pub queue: QueueId,
    pub purges: u32,
    message: NewMessage,
}

pub(crate) struct Queue {
    record: QueueRecord,
    written: Option<QueueRecord>,
    chunks: Chunks,
    groups: Groups,
    cursor: Seq,
    /// When the last message before the cursor was sent.
    cursor_sent_at: Timestamp,
    hidden: BTreeSet<(Timestamp, Seq)>,
    deduplication: Deduplication,
    /// This queue's part of [`Context::deduplication_ids`].
    counted_ids: usize,
    /// When each receive that can be repeated was made, and the messages that it returned.
    attempts: HashMap<DeduplicationKey, (Timestamp, Vec<Option<Seq>>), FixedState>,
    receivers: Receivers,
    inspections: Inspections,
    paging: Paging,
    expiry: Expiry,
}

impl Queue {
    pub fn new(id: QueueId, settings: QueueSettings) -> Self {
        let start = Seq(1);
        let record = QueueRecord {
            id,
            settings,
            floor: start,
            leased_to: start,
            grouped_to: start,
            backdated_to: start,
            latest_sent_at: Timestamp::MIN,
            next: start,
            deduplication_floor: start,
            stored: 0,
            delayed: 0,
            purges: 0,
            purged_at: None,
        };
        Self { written: None, ..Self::from_record(record) }
    }

    fn from_record(record: QueueRecord) -> Self {
        Self {
            chunks: Chunks::new(record.id),
            groups: Groups::new(record.settings.fifo),
            cursor: record.floor,
            cursor_sent_at: Timestamp::MIN,
            hidden: BTreeSet::new(),
            deduplication: Deduplication::default(),
            counted_ids: 0,
            attempts: HashMap::default(),
            receivers: Receivers::default(),
            inspections: Inspections::default(),
            paging: Paging::default(),
            expiry: Expiry::new(record.stored > 0),
            written: Some(record.clone()),
            record,
        }
    }

    pub fn settings(&self) -> QueueSettings {
        self.record.settings
    }

    pub fn purges(&self) -> u32 {
        self.record.purges
    }

    pub fn is_empty(&self) -> bool {
        self.record.stored == 0
    }

    pub fn is_occupied(&self) -> bool {
        self.record.stored + self.record.delayed > 0
    }

    pub fn is_closed(&self) -> bool {
        self.record.settings.is_closing && !self.is_occupied()
    }

    fn fifo(&self) -> bool {
        self.record.settings.fifo
    }

    fn address(&self, cx: &Context) -> QueueAddress {
        QueueAddress { shard: cx.shard, id: self.record.id }
    }

    pub fn configure(&mut self, settings: QueueSettings) {
        self.record.settings = QueueSettings { fifo: self.fifo(), ..settings };
        // A FIFO queue's delay holds for the messages that it already has.
        self.groups.wake(Timestamp::MAX);
    }

    fn depth(&self, oldest: Option<Timestamp>, now: Timestamp) -> Depth {
        let in_flight = self.groups.totals().in_flight as u64;
        let waiting = self.record.stored.saturating_sub(in_flight);
        let delay = self.record.settings.delay;
        let first_immature = self.deduplication.first_after(now - delay).filter(|_| !delay.is_zero());
        let immature = first_immature.map_or(0, |first| self.record.next.0.saturating_sub(first.0)).min(waiting);
        let busy_groups = if self.fifo() { self.groups.totals().busy as u64 } else { 0 };
        let (delayed, noisy) = (self.record.delayed + immature, self.groups.noisy().collect::<Vec<_>>());
        let (noisy_groups, quiet) = (noisy.len() as u64, (!noisy.is_empty()).then(|| self.quiet_depth(&noisy)));
        Depth { visible: waiting - immature, in_flight, delayed, oldest, busy_groups, noisy_groups, quiet }
    }

    /// Accepts a message. One that must wait is handed back, with its due time, for the lane of delays.
    pub fn send(&mut self, message: NewMessage, cx: &mut Context) -> (Sent, Option<(Timestamp, Delayed)>) {
        let sent = Sent { seq: self.record.next, sent_at: message.sent_at, duplicate: false };
        let delay = message.delay.unwrap_or(self.record.settings.delay);
        if !self.fifo() && !delay.is_zero() {
            self.record.delayed += 1;
            let seconds = delay.as_secs().try_into().unwrap_or(u32::MAX);
            cx.trail.mark_message(&message, self.record.id, sent.seq, Change::Delayed { seconds });
            let delayed = Delayed { queue: self.record.id, purges: self.record.purges, message };
            return (sent, Some((sent.sent_at + delay, delayed)));
        }
        if let Some(key) = message.deduplication.filter(|_| self.fifo()) {
            if let Some(first) = self.deduplication.find(key, message.sent_at) {
                cx.trail.mark_message(&message, self.record.id, first.seq, Change::Duplicate);
                return (first, None);
            }
            self.deduplication.insert(key, sent.seq, sent.sent_at);
        }
        self.append(message, cx);
        (sent, None)
    }

    pub fn end_delay(&mut self, delayed: Delayed, cx: &mut Context) {
        if delayed.purges == self.record.purges {
            self.record.delayed = self.record.delayed.saturating_sub(1);
            self.append(delayed.message, cx);
        }
    }

    fn append(&mut self, message: NewMessage, cx: &mut Context) {
        let (seq, is_dead_letter) = (self.record.next, message.is_dead_letter);
        cx.trail.mark_message(&message, self.record.id, seq, Change::Arrived { is_dead_letter });
        let NewMessage { stored, group, sent_at, receive_count, first_received_at, .. } = message;
        self.record.next = seq.plus(1);
        self.record.stored += 1;
        if group != GroupKey::NONE {
            self.record.grouped_to = self.record.next;
        }
        self.note_arrival(sent_at);

        // A chunk is sorted into groups whole or not at all, so that the cursor never points into one.
        let chunk = self.chunks.open_chunk().unwrap_or(seq);
        let has_room = || self.groups.totals().ready < cx.window || self.seeks_quiet_tenants(cx);
        let sorts_now = self.cursor == seq && (chunk < seq || has_room());
        let size = stored.len().try_into().expect("a message is smaller than 4 GiB");
        let entry = Entry { group, size, sent_at, receive_count, first_received_at, lease: None, place: Place::OnDisk };
        self.chunks.append(seq, entry, stored, cx.now);
        if sorts_now {
            self.sort(chunk, seq, &entry, cx);
            self.cursor = self.record.next;
        }
        self.chunks.seal_if_full(cx);
    }

    /// Moves a message between lists.
    fn place(&mut self, seq: Seq, to: Place) {
        let entry = self.chunks.set_place(seq, to);
        self.inspections.note_change(seq);
        if let Place::Hidden { until } = entry.place {
            self.hidden.remove(&(until, seq));
        }
        if let Place::Hidden { until } = to {
            self.hidden.insert((until, seq));
        }
        self.groups.update(entry.group, |group| {
            match entry.place {
                Place::OnDisk => {}
                Place::Ready { rank } => _ = group.ready.remove(&(rank, seq)),
                Place::Hidden { .. } | Place::Held { .. } => _ = group.in_flight.remove(&seq),
            }
            match to {
                Place::OnDisk => {}
                Place::Ready { rank } => _ = group.ready.insert((rank, seq)),
                Place::Hidden { .. } | Place::Held { .. } => _ = group.in_flight.insert(seq),
            }
        });
    }

    /// A standard queue hands out first the message that has waited `since` the earliest time.
    fn make_ready(&mut self, seq: Seq, since: Timestamp) {
        self.place(seq, Place::Ready { rank: if self.fifo() { Timestamp::MIN } else { since } });
    }

    fn remove(&mut self, seq: Seq, entry: &Entry) {
        self.forget_attempt(entry);
        if entry.place == Place::OnDisk && seq < self.cursor {
            self.groups.update(entry.group, |group| group.note_unparked(1));
        }
        self.place(seq, Place::OnDisk);
        self.chunks.write(seq, None);
        self.record.stored = self.record.stored.saturating_sub(1);
    }

    /// Ends the visibility timeouts and FIFO delays that have run out.
    pub fn advance(&mut self, now: Timestamp) {
        while let Some(&(_, seq)) = self.hidden.first().filter(|(until, _)| *until <= now) {
            // Behind those that were waiting when it was received, so it cannot hold them up; ahead of later ones.
            let lease = self.chunks.entry(seq).and_then(|entry| entry.lease);
            self.make_ready(seq, lease.map_or(now, |lease| lease.received_at));
        }
        self.groups.wake(now);
        self.groups.pardon();
    }

    /// Empties the queue, and returns the keys to delete.
    pub fn purge(&mut self, spacing: Duration, cx: &mut Context) -> Result<[Range<Key>; 3], Refusal> {
        if self.record.purged_at.is_some_and(|last| cx.now < last + spacing) {
            return Err(Refusal::PurgeInProgress);
        }
        let (keys, next) = (self.message_keys(), self.record.next);
        cx.trail.mark_position(self.record.id, next, Change::Purged);
        cx.cache.remove_queue(self.record.id);
        cx.deduplication_ids -= self.counted_ids;
        let record = QueueRecord {
            floor: next,
            deduplication_floor: next,
            stored: 0,
            delayed: 0,
            purges: self.record.purges.wrapping_add(1),
            purged_at: Some(cx.now),
            ..self.record
        };
        let (receivers, inspections) = (std::mem::take(&mut self.receivers), self.inspections.after_purge());
        *self = Self { written: None, receivers, inspections, ..Self::from_record(record) };
        Ok(keys)
    }

    /// Refuses whoever is waiting, and returns the keys to delete.
    pub fn delete(self, cx: &mut Context) -> [Range<Key>; 3] {
        let keys = self.message_keys();
        cx.cache.remove_queue(self.record.id);
        cx.deduplication_ids -= self.counted_ids;
        cx.batch.delete(Kind::Queue.key(self.record.id.0));
        self.receivers.refuse_all(&mut cx.batch);
        self.inspections.refuse_all(&mut cx.batch);
        keys
    }

    fn message_keys(&self) -> [Range<Key>; 3] {
        let QueueRecord { id, floor, deduplication_floor, next, .. } = self.record;
        [(Kind::Chunk, floor), (Kind::Manifest, floor), (Kind::Deduplication, deduplication_floor)]
            .map(|(kind, floor)| kind.between(id, floor..next))
    }

    /// Ends a batch: serves receivers, asks for loads and writes what changed. Returns when to be called again.
    pub fn flush(&mut self, cx: &mut Context) -> Option<Timestamp> {
        self.advance(cx.now);
        self.chunks.seal(cx);
        let stalled = self.serve(cx);
        self.chunks.flush(self.paging.is_reading_manifests(), cx);

        let QueueRecord { id, settings, next, .. } = self.record;
        let forget_at = self.deduplication.flush(id, cx.now, settings.delay, &mut cx.batch);
        cx.deduplication_ids -= std::mem::replace(&mut self.counted_ids, self.deduplication.count());
        cx.deduplication_ids += self.counted_ids;
        self.record.deduplication_floor = self.deduplication.first().unwrap_or(next);
        let parked_from = self.groups.first_parked().map(|(from, _)| from);
        self.record.floor = self.chunks.first().into_iter().chain(parked_from).fold(self.cursor, Ord::min);
        if self.written.as_ref() != Some(&self.record) {
            cx.batch.put(Kind::Queue.key(id.0), &self.record);
            self.written = Some(self.record.clone());
        }

        self.request_pages(stalled, cx);
        let reveal_at = self.hidden.first().map(|(until, _)| *until);
        [reveal_at, self.groups.next_waking(), self.tail_delayed_until(cx.now), self.upkeep_due(cx), forget_at]
            .into_iter()
            .flatten()
            .min()
    }
}

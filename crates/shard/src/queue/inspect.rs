//! Reaches a queue's messages by position, without receiving them: to find the oldest, to show them, or to take
//! chosen ones out.
//!
//! What is read here enters no list and no cache, so receivers get what they would have got anyway.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::chunk::{self, Entry, Manifest, Place};
use super::paging::{Page, Span};
use super::{Context, Delayed, Queue};
use crate::batch::{Batch, Read, Records};
use crate::command::{QuietDepth, Refusal, Reply};
use crate::ids::{RequestId, Seq};
use crate::message::GroupKey;
use crate::peek::{Delays, Peek, PeekPage, Peeked, Position, Standing};
use crate::record::{self, Corrupt, Kind};
use crate::task::Task;
use crate::time::Timestamp;
use crate::transfer::Step;

/// With this many receives, a message of a standard queue no longer counts as the oldest (AWS).
const POISON_RECEIVES: u32 = 3;
/// Such messages that the search for the oldest passes over (ours). The next one counts, whatever it is.
const POISON_PASSED_MAX: usize = 10_000;
/// Manifests read to find the oldest message.
const OLDEST_CHUNKS: usize = 8;
/// What one peek reads at most (ours).
const PEEK_CHUNKS_MAX: usize = 1024;
const PEEK_BYTES_MAX: usize = 2 << 20;

pub(crate) enum Inspection {
    Depth,
    Peek(Peek),
    Extract(Vec<Position>, Step),
}

/// An extraction whose manifests are in memory until the batch ends.
pub(crate) struct Extraction {
    pub request: RequestId,
    pub positions: Vec<Position>,
    pub step: Step,
}

#[derive(Default)]
pub(super) struct Inspections {
    /// Each waits for a load of its own. That of the first may be under way.
    waiting: VecDeque<(RequestId, Inspection)>,
    /// The oldest message, once it had to be loaded. It stays the oldest until something happens to it.
    oldest: Option<(Seq, Timestamp)>,
}

impl Inspections {
    pub fn note_change(&mut self, seq: Seq) {
        self.oldest.take_if(|(oldest, _)| *oldest == seq);
    }

    pub fn after_purge(&mut self) -> Self {
        Self { waiting: std::mem::take(&mut self.waiting), oldest: None }
    }

    pub fn refuse_all(self, batch: &mut Batch) {
        self.waiting.into_iter().for_each(|(request, _)| batch.reply(request, Reply::Refused(Refusal::NoSuchQueue)));
    }
}

impl Manifest {
    fn is_dead_letter(&self, entry: &Entry) -> bool {
        entry.receive_count > 0 && entry.first_received_at.is_some_and(|at| at < self.arrived_at)
    }

    /// A dead letter's age starts again in its new queue, as on AWS.
    fn entered_at(&self, entry: &Entry) -> Timestamp {
        if self.is_dead_letter(entry) { self.arrived_at } else { entry.sent_at }
    }
}

impl Queue {
    /// Answers at once if that needs no load.
    pub fn inspect(&mut self, request: RequestId, inspection: Inspection, now: Timestamp) -> Option<Reply> {
        if matches!(inspection, Inspection::Depth)
            && let Some(oldest) = self.known_oldest()
        {
            return Some(Reply::Depth(self.depth(oldest, now)));
        }
        self.inspections.waiting.push_back((request, inspection));
        None
    }

    /// Where the messages that are in no list begin.
    fn first_unlisted(&self) -> Seq {
        self.groups.first_parked().map_or(self.cursor, |(from, _)| from.min(self.cursor))
    }

    fn oldest_in_memory(&self) -> Option<(Position, Timestamp)> {
        let all = self.chunks.all().flat_map(|(chunk, manifest)| {
            manifest.live(chunk).map(move |(seq, entry)| (Position { chunk, seq }, manifest, entry))
        });
        all.enumerate().find_map(|(passed, (position, manifest, entry))| {
            let is_poison = !self.fifo()
                && entry.lease.is_some()
                && entry.receive_count >= POISON_RECEIVES
                && !manifest.is_dead_letter(entry);
            (!is_poison || passed == POISON_PASSED_MAX).then(|| (position, manifest.entered_at(entry)))
        })
    }

    /// The tail counts as quiet until it has been sorted into groups.
    pub(super) fn quiet_depth(&self, noisy: &[GroupKey]) -> QuietDepth {
        let in_flight = self.groups.totals().in_flight as u64;
        let mut quiet = QuietDepth { visible: self.record.stored.saturating_sub(in_flight), in_flight, oldest: None };
        for group in noisy.iter().filter_map(|key| self.groups.get(*key)) {
            quiet.visible = quiet.visible.saturating_sub(group.waiting() as u64);
            quiet.in_flight -= group.in_flight.len() as u64;
        }
        let oldest = self.groups.first_listed_apart_from(noisy).and_then(|seq| self.chunks.entry(seq));
        QuietDepth { oldest: oldest.map(|entry| entry.sent_at), ..quiet }
    }

    /// `None` if an older message may be on disk.
    fn known_oldest(&self) -> Option<Option<Timestamp>> {
        if let Some((_, since)) = self.inspections.oldest {
            return Some(Some(since));
        }
        let unlisted = self.first_unlisted();
        match self.oldest_in_memory() {
            Some((position, since)) => (position.chunk <= unlisted).then_some(Some(since)),
            None => (self.is_empty() || unlisted == self.record.next).then_some(None),
        }
    }

    pub(super) fn inspection_page(&self) -> Option<(Page, Vec<Read>)> {
        let (id, floor, next) = (self.record.id, self.record.floor, self.record.next);
        Some(match &self.inspections.waiting.front()?.1 {
            Inspection::Depth => {
                let span = Span { range: self.first_unlisted()..next, max: OLDEST_CHUNKS };
                let reads = vec![self.read_manifests(&span)];
                (Page::Inspection(span), reads)
            }
            Inspection::Peek(peek) => {
                let range = peek.from.chunk.clamp(floor, next)..peek.before.unwrap_or(next).min(next);
                let range = range.start..range.end.max(range.start);
                // The first chunk may have nothing left after the position.
                let span = Span { range, max: peek.max.saturating_add(1).min(PEEK_CHUNKS_MAX) };
                let range = Kind::Chunk.between(id, span.range.clone());
                let bodies = Read::Scan { range, max_records: span.max, max_bytes: PEEK_BYTES_MAX };
                let reads = vec![self.read_manifests(&span), bodies];
                (Page::Inspection(span), reads)
            }
            Inspection::Extract(positions, _) => {
                let chunks: BTreeSet<_> = positions.iter().map(|position| position.chunk).collect();
                // Below the floor lies what a purge has yet to delete.
                let keys = chunks.range(floor..).map(|chunk| Kind::Manifest.at(id, *chunk)).collect();
                (Page::Inspection(Span { range: floor..next, max: chunks.len() }), vec![Read::Get(keys)])
            }
        })
    }

    pub(super) fn inspected(
        &mut self,
        span: &Span,
        mut answer: impl FnMut() -> Records,
        cx: &mut Context,
    ) -> Result<(), Corrupt> {
        let (request, inspection) = self.inspections.waiting.pop_front().expect("the load was for the first");
        let (chunks, end) = self.adopt(span, answer())?;
        self.advance(cx.now);
        if !matches!(inspection, Inspection::Extract(..)) && span.range.start <= self.first_unlisted() {
            self.skip_to(chunks.first().copied().unwrap_or(end));
        }
        match inspection {
            Inspection::Depth => {
                let oldest = self.oldest_in_memory().map(|(position, since)| (position.seq, since));
                self.inspections.oldest = oldest.filter(|(seq, _)| *seq < end);
                cx.batch.reply(request, Reply::Depth(self.depth(oldest.map(|(_, since)| since), cx.now)));
            }
            Inspection::Peek(peek) => {
                let page = self.peek(&peek, span, (&chunks, end), answer(), cx)?;
                cx.batch.reply(request, Reply::Peeked(page));
            }
            Inspection::Extract(positions, step) => cx.extraction = Some(Extraction { request, positions, step }),
        }
        Ok(())
    }

    fn peek(
        &self,
        peek: &Peek,
        span: &Span,
        (chunks, mut end): (&[Seq], Seq),
        records: Records,
        cx: &Context,
    ) -> Result<PeekPage, Corrupt> {
        let bytes: usize = records.iter().map(|(_, chunk)| chunk.len()).sum();
        let is_full = records.len() >= span.max || bytes >= PEEK_BYTES_MAX;
        let mut bodies = BTreeMap::new();
        for (key, chunk) in records {
            bodies.insert(Seq(record::number_of(&key)?), chunk::split(&chunk)?);
        }
        if let Some((last, messages)) = bodies.last_key_value().filter(|_| is_full) {
            end = end.min(last.plus(messages.len()));
        }
        let before = peek.before.unwrap_or(Seq::MAX);
        let (mut messages, mut next) =
            (Vec::new(), (end < span.range.end).then_some(Position { chunk: end, seq: end }));
        let live = chunks.iter().take_while(|chunk| **chunk < end).flat_map(|&chunk| {
            self.chunks.manifest(chunk).live(chunk).map(move |(seq, entry)| (Position { chunk, seq }, entry))
        });
        for (position, entry) in live.filter(|(at, _)| (peek.from.seq..before).contains(&at.seq)) {
            if messages.len() == peek.max {
                next = Some(position);
                break;
            }
            let stored =
                bodies.get(&position.chunk).and_then(|all| all.get(chunk::offset(position.chunk, position.seq)));
            let stored = stored.ok_or(Corrupt::Missing("the bodies of messages that it lists"))?.clone();
            messages.extend((!self.has_expired(entry, cx)).then(|| Peeked {
                position: Some(position),
                standing: self.standing(entry, cx.now),
                sent_at: entry.sent_at,
                entered_at: self.chunks.manifest(position.chunk).entered_at(entry),
                receive_count: entry.receive_count,
                first_received_at: entry.first_received_at,
                stored,
            }));
        }
        let delays = (self.record.delayed > 0).then_some(Delays { queue: self.record.id, purges: self.record.purges });
        Ok(PeekPage { messages, next, end: self.record.next, delays })
    }

    fn standing(&self, entry: &Entry, now: Timestamp) -> Standing {
        let until = entry.sent_at + self.record.settings.delay;
        let is_delayed = self.fifo() && !self.record.settings.delay.is_zero() && entry.lease.is_none() && until > now;
        match entry.place {
            Place::Hidden { until } => Standing::InFlight { until: Some(until) },
            Place::Held { .. } => Standing::InFlight { until: None },
            _ if is_delayed => Standing::Delayed { until },
            _ => Standing::Visible,
        }
    }

    /// Whether all are there, and none is in flight.
    pub fn can_extract(&self, positions: &[Position]) -> bool {
        let is_free = |entry: Entry| matches!(entry.place, Place::OnDisk | Place::Ready { .. });
        positions.iter().all(|position| self.chunks.entry(position.seq).is_some_and(is_free))
    }

    pub fn extract(&mut self, positions: &[Position]) {
        for Position { seq, .. } in positions {
            if let Some(entry) = self.chunks.entry(*seq) {
                self.remove(*seq, &entry);
            }
        }
    }
}

impl Delays {
    /// The message in a task of [`Lane::Delays`](crate::Lane::Delays), if it is one of this queue's.
    pub fn message(&self, task: &Task) -> Result<Option<Peeked>, Corrupt> {
        let Delayed { queue, purges, message } = record::decode(&task.payload)?;
        Ok((Self { queue, purges } == *self).then_some(Peeked {
            position: None,
            standing: Standing::Delayed { until: task.key.due },
            sent_at: message.sent_at,
            entered_at: message.sent_at,
            receive_count: message.receive_count,
            first_received_at: message.first_received_at,
            stored: message.stored,
        }))
    }
}

//! Brings the head of a queue into memory ahead of its receivers.

use std::collections::BTreeSet;
use std::ops::Range;

use super::chunk::{self, CHUNK_MESSAGES_MAX, Entry, Place};
use super::receive::{Stalled, Upcoming};
use super::{Context, Queue, QueueRecord};
use crate::batch::{For, Read, Records};
use crate::ids::Seq;
use crate::message::GroupKey;
use crate::record::{self, Corrupt, Kind};
use crate::recovery::{Reader, for_each_record};
use crate::time::Timestamp;

/// Ranges of parked messages read by one load.
const PARKED_READS_MAX: usize = 64;
/// Groups and parked ranges that a queue may track for each message of its window. Beyond them, a standard queue stops
/// looking further ahead for quiet tenants, and parked ranges are joined.
const GROUPS_PER_WINDOW: usize = 16;
const RANGES_PER_WINDOW: usize = 64;
/// How many messages a client takes from a group in one turn (AWS's largest receive).
const TURN_MESSAGES: usize = 10;

#[derive(Debug)]
pub(crate) enum Page {
    Bodies(Vec<Seq>),
    Tail(Span),
    Parked(Vec<(GroupKey, Span)>),
    Expired(Span),
    Sparse,
    Inspection(Span),
}

/// The first `max` manifests in `range`.
#[derive(Debug)]
pub(crate) struct Span {
    pub(super) range: Range<Seq>,
    pub(super) max: usize,
}

/// A queue has at most one load of bodies and one of manifests under way.
#[derive(Default)]
pub(super) struct Paging {
    reading_bodies: bool,
    reading_manifests: bool,
    /// Whether the last load of manifests was for an inspection.
    inspected_last: bool,
    /// Messages that may be received before it is time to look ahead again.
    look_ahead_in: Option<usize>,
}

impl Paging {
    pub fn is_reading_manifests(&self) -> bool {
        self.reading_manifests
    }

    pub fn note_received(&mut self, count: usize) {
        self.look_ahead_in = Some(self.look_ahead_in.map_or(0, |left| left.saturating_sub(count)));
    }
}

#[derive(Default)]
struct Needs {
    chunks: BTreeSet<Seq>,
    groups: Vec<GroupKey>,
    tail: bool,
}

impl Queue {
    /// Rebuilds the lists from every chunk that may hold a lease. The rest of the backlog stays unread.
    pub fn recover<E: From<Corrupt>>(record: QueueRecord, cx: &mut Context, read: Reader<E>) -> Result<Self, E> {
        let QueueRecord { id, floor, leased_to, deduplication_floor, next, stored, delayed, .. } = record;
        record::check_numbers(&[next.0, stored, delayed])?;
        if floor > next {
            return Err(Corrupt::Implausible.into());
        }
        let mut queue = Self::from_record(record);
        for_each_record(read, Kind::Deduplication.between(id, deduplication_floor..next), |_, value| {
            Ok(queue.deduplication.recover(&value)?)
        })?;
        for_each_record(read, Kind::Manifest.between(id, floor..leased_to), |key, value| {
            let first = queue.chunks.adopt(&key, &value, next)?;
            queue.sort_chunk(first, cx);
            queue.chunks.flush(false, cx);
            Ok(())
        })?;
        Ok(queue)
    }

    fn sort_chunk(&mut self, first: Seq, cx: &Context) {
        let end = self.chunk_end(first);
        for seq in (first.0..end.0).map(Seq) {
            if let Some(entry) = self.chunks.entry(seq) {
                self.sort(first, seq, &entry, cx);
            }
        }
        self.cursor = end;
    }

    pub(super) fn chunk_end(&self, first: Seq) -> Seq {
        first.plus(self.chunks.manifest(first).entries.len())
    }

    /// Lists or parks the message at the cursor.
    pub(super) fn sort(&mut self, chunk: Seq, seq: Seq, entry: &Entry, cx: &Context) {
        self.cursor_sent_at = entry.sent_at;
        if let Some(lease) = entry.lease {
            if let Some(part) = lease.attempt {
                self.recover_attempt(part, lease.received_at, seq);
            }
            return self.place(seq, Place::Hidden { until: lease.visible_at });
        }
        let share = self.group_share(cx);
        if self.groups.get(entry.group).is_none_or(|group| group.parked.is_empty() && group.ready.len() < share) {
            self.make_ready(seq, cx.now);
        } else {
            let may_split = self.groups.totals().ranges < cx.window * RANGES_PER_WINDOW;
            self.groups.update(entry.group, |group| group.park(chunk, seq, may_split));
        }
    }

    /// How many ready messages one group keeps in memory.
    fn group_share(&self, cx: &Context) -> usize {
        (2 * cx.window / self.groups.len().max(1)).max(1)
    }

    /// A standard queue with tenants sorts its whole backlog, because a quiet one may be anywhere in it.
    pub(super) fn seeks_quiet_tenants(&self, cx: &Context) -> bool {
        !self.fifo()
            && self.record.floor < self.record.grouped_to
            && self.groups.len() < cx.window * GROUPS_PER_WINDOW
            && self.groups.totals().ranges < cx.window * RANGES_PER_WINDOW
    }

    /// A FIFO queue is in time order, so all that follows a delayed message is delayed too.
    pub(super) fn tail_delayed_until(&self, now: Timestamp) -> Option<Timestamp> {
        let delay = Some(self.record.settings.delay).filter(|delay| self.fifo() && !delay.is_zero())?;
        Some(self.cursor_sent_at + delay).filter(|until| *until > now)
    }

    pub(super) fn has_tail(&self, now: Timestamp) -> bool {
        self.cursor < self.record.next && self.tail_delayed_until(now).is_none()
    }

    pub(super) fn request_pages(&mut self, stalled: Option<Stalled>, cx: &mut Context) {
        let mut needs = Needs::default();
        match &stalled {
            Some(Stalled::OnChunks(chunks)) => needs.chunks.extend(chunks),
            Some(Stalled::OnNext(count)) => self.survey(*count, usize::MAX, &mut needs, cx),
            None => {}
        }
        if stalled.is_some() || self.paging.look_ahead_in == Some(0) {
            self.paging.look_ahead_in = Some((cx.window / 8).max(1));
            let count = (cx.window / 2).max(1);
            self.survey(count, (count / self.groups.line().len().max(1)).max(TURN_MESSAGES), &mut needs, cx);
        }

        if !needs.chunks.is_empty() && !self.paging.reading_bodies {
            self.paging.reading_bodies = true;
            let keys = needs.chunks.iter().map(|first| Kind::Chunk.at(self.record.id, *first)).collect();
            self.request(Page::Bodies(needs.chunks.into_iter().collect()), vec![Read::Get(keys)], cx);
        }
        if self.paging.reading_manifests {
            return;
        }
        // Inspections take turns with the rest, so neither starves. Of the rest, receivers go before upkeep, and upkeep
        // before reading for its own sake.
        let page = (if self.paging.inspected_last { None } else { self.inspection_page() })
            .or_else(|| self.parked_page(&needs.groups, cx))
            .or_else(|| self.tail_page(needs.tail, cx))
            .or_else(|| self.upkeep_page(cx))
            .or_else(|| self.tail_page(self.seeks_quiet_tenants(cx), cx))
            .or_else(|| self.inspection_page());
        if let Some((page, reads)) = page {
            self.paging.reading_manifests = true;
            self.paging.inspected_last = matches!(page, Page::Inspection(_));
            self.request(page, reads, cx);
        }
    }

    fn request(&self, page: Page, reads: Vec<Read>, cx: &mut Context) {
        cx.batch.load(For::Queue { id: self.record.id, purges: self.record.purges, page }, reads);
    }

    /// Adds what the next `count` messages lack, if each group gives `per_group` in its turn.
    fn survey(&self, mut count: usize, per_group: usize, needs: &mut Needs, cx: &Context) {
        let (mut bytes, mut last_chunk) = (0, None);
        for upcoming in self.upcoming(per_group, cx.now) {
            match upcoming {
                Upcoming::Message { chunk, seq, .. } => {
                    count -= 1;
                    if last_chunk.replace(chunk) != Some(chunk) && !needs.chunks.contains(&chunk) {
                        bytes += self.chunks.manifest(chunk).stored_bytes;
                        needs.chunks.extend(self.chunks.message(chunk, seq, &cx.cache).is_none().then_some(chunk));
                    }
                }
                Upcoming::Parked(group) => {
                    count = count.saturating_sub(self.group_share(cx).min(per_group));
                    if needs.groups.len() < PARKED_READS_MAX && !needs.groups.contains(&group) {
                        needs.groups.push(group);
                    }
                }
                Upcoming::Delayed(..) => count -= 1,
            }
            // A stalled receiver must get something, however much is in memory ahead of it.
            let has_work = per_group < usize::MAX || !needs.chunks.is_empty();
            if count == 0 || (bytes >= cx.read_ahead_bytes && has_work) {
                return;
            }
        }
        // Looking ahead passes over most of a large group, and what it passed over is supply too.
        needs.tail |= per_group == usize::MAX || self.groups.totals().ready < cx.window;
    }

    pub(super) fn read_manifests(&self, span: &Span) -> Read {
        Read::scan(Kind::Manifest.between(self.record.id, span.range.clone()), span.max)
    }

    fn tail_page(&self, is_needed: bool, cx: &Context) -> Option<(Page, Vec<Read>)> {
        (is_needed && self.has_tail(cx.now)).then(|| {
            let span = Span { range: self.cursor..self.record.next, max: cx.window.div_ceil(CHUNK_MESSAGES_MAX) };
            let reads = vec![self.read_manifests(&span)];
            (Page::Tail(span), reads)
        })
    }

    fn parked_page(&self, groups: &[GroupKey], cx: &Context) -> Option<(Page, Vec<Read>)> {
        let share = self.group_share(cx);
        let ranges_each = (PARKED_READS_MAX / groups.len().max(1)).min(share);
        let max = share.min(cx.window.div_ceil(CHUNK_MESSAGES_MAX));
        let spans_of = |key: &GroupKey| {
            let (key, ranges) = (*key, self.groups.get(*key).into_iter().flat_map(|group| &group.parked));
            ranges.take(ranges_each).map(move |range| (key, Span { range: range.clone(), max }))
        };
        let spans: Vec<_> = groups.iter().flat_map(spans_of).collect();
        let reads: Vec<_> = spans.iter().map(|(_, span)| self.read_manifests(span)).collect();
        (!reads.is_empty()).then_some((Page::Parked(spans), reads))
    }

    pub fn loaded(&mut self, page: Page, answers: Vec<Records>, cx: &mut Context) -> Result<(), Corrupt> {
        if !matches!(page, Page::Inspection(_)) {
            self.receivers.note_load();
        }
        let mut answers = answers.into_iter();
        let mut answer = || answers.next().expect("each read has an answer");
        match page {
            Page::Bodies(chunks) => return self.bodies_loaded(&chunks, answer(), cx),
            Page::Tail(span) => {
                let (chunks, end) = self.adopt(&span, answer())?;
                chunks.into_iter().for_each(|first| self.sort_chunk(first, cx));
                self.cursor = end;
                self.paging.note_received(usize::MAX);
            }
            Page::Parked(spans) => {
                let mut satisfied = None;
                for (group, span) in spans {
                    let records = answer();
                    if satisfied != Some(group) && !self.unpark(group, &span, records, cx)? {
                        satisfied = Some(group);
                    }
                }
                self.paging.note_received(usize::MAX);
            }
            Page::Expired(span) => self.expire(&span, answer(), cx)?,
            Page::Inspection(span) => self.inspected(&span, answer, cx)?,
            Page::Sparse => self.compact(answer(), answer(), cx)?,
        }
        self.paging.reading_manifests = false;
        Ok(())
    }

    fn bodies_loaded(&mut self, asked: &[Seq], records: Records, cx: &mut Context) -> Result<(), Corrupt> {
        self.paging.reading_bodies = false;
        let mut found = BTreeSet::new();
        let is_wanted = |first| self.chunks.is_live(first);
        for (key, value) in records {
            let first = Seq(record::number_of(&key)?);
            found.insert(first);
            if is_wanted(first) {
                cx.cache.insert((self.record.id, first), chunk::split(&value)?);
            }
        }
        if asked.iter().any(|first| !found.contains(first) && is_wanted(*first)) {
            return Err(Corrupt::Missing("the bodies of messages that it lists"));
        }
        Ok(())
    }

    /// Takes in the answer to a span. Returns its chunks, and the position up to which it has shown every chunk.
    pub(super) fn adopt(&mut self, span: &Span, records: Records) -> Result<(Vec<Seq>, Seq), Corrupt> {
        let chunks = records
            .iter()
            .map(|(key, value)| self.chunks.adopt(key, value, self.record.next))
            .collect::<Result<Vec<_>, _>>()?;
        // The last chunk may have grown past the span before it was closed.
        let last_end = chunks.last().map_or(span.range.start, |last| self.chunk_end(*last));
        let end = if chunks.len() < span.max { last_end.max(span.range.end) } else { last_end };
        Ok((chunks, end))
    }

    /// Lists a group's parked messages in order. Returns whether it got through the span, and may go on to the next.
    fn unpark(&mut self, group: GroupKey, span: &Span, records: Records, cx: &Context) -> Result<bool, Corrupt> {
        let (chunks, mut end) = self.adopt(span, records)?;
        let share = self.group_share(cx);
        let is_full = |queue: &Self| queue.groups.get(group).is_some_and(|group| group.ready.len() >= share);
        for first in chunks {
            let entries = self.chunks.manifest(first).live(first);
            let parked = entries.filter(|(_, entry)| entry.group == group && entry.place == Place::OnDisk);
            let parked: Vec<_> = parked.map(|(seq, _)| seq).collect();
            self.groups.update(group, |group| group.note_unparked(parked.len()));
            parked.into_iter().for_each(|seq| self.make_ready(seq, cx.now));
            if is_full(self) {
                end = self.chunk_end(first);
                break;
            }
        }
        self.groups.update(group, |group| group.unpark_below(end));
        // The range may have grown since it was read; what it gained comes before the next one.
        let next_from = self.groups.get(group).and_then(|group| group.parked.front()).map(|range| range.start);
        Ok(next_from != Some(end) && !is_full(self))
    }
}

//! Frees disk in the background: expires old messages, and rewrites chunks that are mostly deleted.

use std::time::Duration;

use super::chunk::{self, Entry};
use super::paging::{Page, Span};
use super::{Context, Queue};
use crate::batch::{Read, Records};
use crate::ids::Seq;
use crate::record::{self, Corrupt, Kind};
use crate::time::Timestamp;
use crate::trail::Change;

/// Chunks examined by one step of expiry.
const EXPIRY_CHUNKS: usize = 128;
/// Chunks rewritten by one step of compaction.
const COMPACTION_CHUNKS: usize = 32;
/// Expiry runs this late, so that it frees many messages at once. No receive gets an expired message meanwhile.
const EXPIRY_LAG: Duration = Duration::from_secs(1);

/// A sweep reads manifests from the floor, until it meets a survivor that nothing older can follow.
pub(super) struct Expiry {
    /// No message was sent before this, as far as is known. A sweep starts when it would expire.
    oldest: Option<Timestamp>,
    /// Where the sweep under way goes on.
    resume_from: Option<Seq>,
    /// Pages of the latest sweep from its first survivor on. The next sweep waits longer for each.
    pages_with_survivors: u32,
}

impl Expiry {
    pub fn new(has_messages: bool) -> Self {
        Self { oldest: has_messages.then_some(Timestamp::MIN), resume_from: None, pages_with_survivors: 0 }
    }

    fn note(&mut self, sent_at: Timestamp) {
        self.oldest = Some(self.oldest.map_or(sent_at, |oldest| oldest.min(sent_at)));
    }
}

impl Queue {
    pub(super) fn note_arrival(&mut self, sent_at: Timestamp) {
        self.expiry.note(sent_at);
        if sent_at + EXPIRY_LAG < self.record.latest_sent_at {
            self.record.backdated_to = self.record.next;
        }
        self.record.latest_sent_at = self.record.latest_sent_at.max(sent_at);
    }

    pub(super) fn has_expired(&self, entry: &Entry, cx: &Context) -> bool {
        self.expiry_of(entry.sent_at, cx) <= cx.now
    }

    fn expiry_of(&self, sent_at: Timestamp, cx: &Context) -> Timestamp {
        (sent_at + self.record.settings.retention).max(cx.retention_resumes)
    }

    fn expiry_due(&self, cx: &Context) -> Option<Timestamp> {
        let lag = EXPIRY_LAG * self.expiry.pages_with_survivors.max(1);
        self.expiry.oldest.map(|oldest| self.expiry_of(oldest, cx) + lag)
    }

    /// While manifests are being read, the end of that load is the next chance.
    pub(super) fn upkeep_due(&self, cx: &Context) -> Option<Timestamp> {
        let due = self.expiry_due(cx).into_iter().chain(self.chunks.compact_at()).min();
        due.filter(|_| !self.paging.is_reading_manifests())
    }

    pub(super) fn upkeep_page(&mut self, cx: &Context) -> Option<(Page, Vec<Read>)> {
        if self.expiry.resume_from.is_none() && self.expiry_due(cx).is_some_and(|due| due <= cx.now) {
            self.expiry = Expiry { resume_from: Some(self.record.floor), ..Expiry::new(false) };
        }
        if let Some(from) = self.expiry.resume_from.take() {
            let span = Span { range: from..self.record.next, max: EXPIRY_CHUNKS };
            let reads = vec![self.read_manifests(&span)];
            return Some((Page::Expired(span), reads));
        }
        let sparse = self.chunks.take_overdue(cx.now, COMPACTION_CHUNKS);
        let read = |kind: Kind| Read::Get(sparse.iter().map(|first| kind.at(self.record.id, *first)).collect());
        (!sparse.is_empty()).then(|| (Page::Sparse, vec![read(Kind::Manifest), read(Kind::Chunk)]))
    }

    pub(super) fn expire(&mut self, span: &Span, records: Records, cx: &mut Context) -> Result<(), Corrupt> {
        let (chunks, end) = self.adopt(span, records)?;
        let mut first_survivor = None;
        for first in chunks {
            for (seq, entry) in self.chunks.manifest(first).live(first).map(|(s, e)| (s, *e)).collect::<Vec<_>>() {
                if self.has_expired(&entry, cx) {
                    self.remove(seq, &entry);
                    cx.trail.mark_position(self.record.id, seq, Change::Expired);
                } else {
                    self.expiry.note(entry.sent_at);
                    first_survivor.get_or_insert(first);
                }
            }
        }
        if self.expiry.pages_with_survivors == 0 {
            self.skip_to(first_survivor.unwrap_or(end));
        }
        if first_survivor.is_some() || self.expiry.pages_with_survivors > 0 {
            self.expiry.pages_with_survivors += 1;
        }
        let older_may_follow = first_survivor.is_none() || span.range.start < self.record.backdated_to;
        self.expiry.resume_from = Some(end).filter(|end| older_may_follow && *end < span.range.end);
        Ok(())
    }

    /// Nothing is left below `position`, so nothing need look there again.
    pub(super) fn skip_to(&mut self, position: Seq) {
        self.cursor = self.cursor.max(position);
        while let Some((_, group)) = self.groups.first_parked().filter(|(from, _)| *from < position) {
            self.groups.update(group, |group| group.unpark_below(position));
        }
    }

    pub(super) fn compact(&mut self, manifests: Records, chunks: Records, cx: &mut Context) -> Result<(), Corrupt> {
        for (key, value) in manifests {
            self.chunks.adopt(&key, &value, self.record.next)?;
        }
        for (key, value) in chunks {
            self.chunks.rewrite(Seq(record::number_of(&key)?), chunk::split(&value)?, cx);
        }
        Ok(())
    }
}

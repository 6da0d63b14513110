//! Frees disk in the background: expires old messages, and rewrites chunks that are mostly deleted.

use std::time::Duration;

use super::chunk::{self, Entry};
use super::paging::{Page, Span};
use super::{Context, Queue};
use crate::batch::{Read, Records};
use crate::ids::Seq;
use crate::record::{self, Corrupt, Kind};
use crate::time::Timestamp;

/// Chunks examined by one step of expiry.
const EXPIRY_CHUNKS: usize = 128;
/// Chunks rewritten by one step of compaction.
const COMPACTION_CHUNKS: usize = 32;
/// Expiry runs this late, so that it frees many messages at once. No receive gets an expired message meanwhile.
const EXPIRY_LAG: Duration = Duration::from_secs(1);

impl Queue {
    pub(super) fn has_expired(&self, entry: &Entry, cx: &Context) -> bool {
        self.expiry_of(entry.sent_at, cx) <= cx.now
    }

    fn expiry_of(&self, sent_at: Timestamp, cx: &Context) -> Timestamp {
        (sent_at + self.record.settings.retention).max(cx.retention_resumes)
    }

    fn expiry_due(&self, cx: &Context) -> Option<Timestamp> {
        self.oldest.map(|oldest| self.expiry_of(oldest, cx) + EXPIRY_LAG)
    }

    /// While manifests are being read, the end of that load is the next chance.
    pub(super) fn upkeep_due(&self, cx: &Context) -> Option<Timestamp> {
        let due = self.expiry_due(cx).into_iter().chain(self.chunks.compact_at()).min();
        due.filter(|_| !self.paging.is_reading_manifests())
    }

    pub(super) fn upkeep_page(&mut self, cx: &Context) -> Option<(Page, Vec<Read>)> {
        if self.expiry_due(cx).is_some_and(|due| due <= cx.now) {
            self.oldest = None;
            let span = Span { range: self.record.floor..self.record.next, max: EXPIRY_CHUNKS };
            let reads = vec![self.read_manifests(&span)];
            return Some((Page::Expired(span), reads));
        }
        let sparse = self.chunks.take_overdue(cx.now, COMPACTION_CHUNKS);
        let read = |kind: Kind| Read::Get(sparse.iter().map(|first| kind.at(self.record.id, *first)).collect());
        (!sparse.is_empty()).then(|| (Page::Sparse, vec![read(Kind::Manifest), read(Kind::Chunk)]))
    }

    pub(super) fn expire(&mut self, span: &Span, records: Records, cx: &Context) -> Result<(), Corrupt> {
        let (chunks, end) = self.adopt(span, records)?;
        let mut first_survivor = None;
        for first in chunks {
            for (seq, entry) in self.chunks.manifest(first).live(first).map(|(s, e)| (s, *e)).collect::<Vec<_>>() {
                if self.has_expired(&entry, cx) {
                    self.remove(seq, &entry);
                } else {
                    self.note_age(entry.sent_at);
                    first_survivor.get_or_insert(first);
                }
            }
        }
        if first_survivor.is_none() && end < span.range.end {
            self.oldest = Some(Timestamp::MIN);
        }
        self.skip_to(first_survivor.unwrap_or(end));
        Ok(())
    }

    /// Nothing is left below `position`, so nothing need look there again.
    fn skip_to(&mut self, position: Seq) {
        self.cursor = self.cursor.max(position);
        while let Some((_, group)) = self.groups.first_parked().filter(|(from, _)| *from < position) {
            self.groups.update(group, |group| group.unpark_below(position));
        }
    }

    pub(super) fn compact(&mut self, manifests: Records, chunks: Records, cx: &mut Context) -> Result<(), Corrupt> {
        for (key, value) in manifests {
            self.chunks.adopt(&key, &value)?;
        }
        for (key, value) in chunks {
            self.chunks.rewrite(Seq(record::number_of(&key)?), chunk::split(&value)?, cx);
        }
        Ok(())
    }
}

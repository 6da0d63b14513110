//! How a queue's messages lie on disk, and the part of them that is in memory.
//!
//! Messages that arrive in one commit form a chunk: one record holds their bodies, and a small one, the manifest,
//! holds their state. Both are keyed by the position of the first message.

use std::collections::{BTreeMap, BTreeSet, btree_map};
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Context;
use crate::cache::Cache;
use crate::ids::{QueueId, Seq};
use crate::message::{DeduplicationKey, GroupKey};
use crate::record::{self, Corrupt, Kind};
use crate::time::Timestamp;

/// A manifest is rewritten whole, so a chunk takes no more messages than this.
pub(crate) const CHUNK_MESSAGES_MAX: usize = 32;
/// A chunk is read whole, so it is closed once it has this many bytes.
const CHUNK_BYTES_MAX: usize = 128 << 10;
/// Most chunks that turn sparse are about to empty, so rewriting waits this long.
const COMPACTION_DELAY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Entry {
    pub group: GroupKey,
    pub size: u32,
    pub sent_at: Timestamp,
    pub receive_count: u32,
    pub first_received_at: Option<Timestamp>,
    /// The last receive from this queue. An entry that has one stays in memory, so a receipt never needs a load.
    pub lease: Option<Lease>,
    #[serde(skip)]
    pub place: Place,
}

impl Entry {
    /// The entry after one more receive.
    pub fn counted(self, now: Timestamp) -> Self {
        let first_received_at = self.first_received_at.or(Some(now));
        Self { receive_count: self.receive_count.saturating_add(1), first_received_at, ..self }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Lease {
    pub received_at: Timestamp,
    pub visible_at: Timestamp,
    pub attempt: Option<AttemptPart>,
}

/// Says that a receive with an attempt id returned this message, and as which of how many.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct AttemptPart {
    pub key: DeduplicationKey,
    pub position: u8,
    pub count: u8,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Place {
    /// In no list: it is found again by reading the queue's tail or its group's parked ranges.
    #[default]
    OnDisk,
    /// In its group's ready list, ordered by `rank`.
    Ready { rank: Timestamp },
    /// In flight for a client.
    Hidden { until: Timestamp },
    /// In flight for the server. The handler that it called may have asked for a time to be visible again.
    Held { since: Timestamp, visible_at: Option<Timestamp> },
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Manifest {
    /// The size of the messages in the chunk record, deleted ones included.
    pub stored_bytes: usize,
    pub arrived_at: Timestamp,
    /// By offset. `None` is a deleted message.
    pub entries: Vec<Option<Entry>>,
}

impl Manifest {
    pub fn live(&self, first: Seq) -> impl Iterator<Item = (Seq, &Entry)> {
        self.entries.iter().enumerate().filter_map(move |(offset, entry)| Some((first.plus(offset), entry.as_ref()?)))
    }

    fn live_bytes(&self) -> usize {
        self.entries.iter().flatten().map(|entry| entry.size as usize).sum()
    }

    fn is_listed(&self) -> bool {
        self.entries.iter().flatten().any(|entry| entry.place != Place::OnDisk)
    }
}

/// The manifests in memory: those with an entry in some list, and for a moment those just read or changed.
pub(super) struct Chunks {
    queue: QueueId,
    manifests: BTreeMap<Seq, Manifest>,
    /// The chunk that this batch is still adding to, with its messages.
    open: Option<(Seq, Vec<Bytes>)>,
    changed: BTreeSet<Seq>,
    maybe_idle: BTreeSet<Seq>,
    /// Chunks that are mostly deleted messages: those found lately, and those due to be rewritten.
    sparse: BTreeSet<Seq>,
    overdue: BTreeSet<Seq>,
    compact_at: Option<Timestamp>,
}

impl Chunks {
    pub fn new(queue: QueueId) -> Self {
        let (changed, maybe_idle, sparse, overdue) = Default::default();
        Self { queue, manifests: BTreeMap::new(), open: None, changed, maybe_idle, sparse, overdue, compact_at: None }
    }

    pub fn first(&self) -> Option<Seq> {
        self.manifests.keys().next().copied()
    }

    pub fn all(&self) -> impl Iterator<Item = (Seq, &Manifest)> {
        self.manifests.iter().map(|(first, manifest)| (*first, manifest))
    }

    /// The entry, with the position of its chunk.
    pub fn find(&self, seq: Seq) -> Option<(Seq, &Entry)> {
        let (&first, manifest) = self.manifests.range(..=seq).next_back()?;
        Some((first, manifest.entries.get(offset(first, seq))?.as_ref()?))
    }

    pub fn entry(&self, seq: Seq) -> Option<Entry> {
        self.find(seq).map(|(_, entry)| *entry)
    }

    pub fn manifest(&self, first: Seq) -> &Manifest {
        &self.manifests[&first]
    }

    pub fn is_live(&self, first: Seq) -> bool {
        self.manifests.get(&first).is_some_and(Manifest::is_listed)
    }

    fn slot(&mut self, seq: Seq) -> (Seq, &mut Option<Entry>) {
        let (&first, manifest) = self.manifests.range_mut(..=seq).next_back().expect("the message is in memory");
        (first, &mut manifest.entries[offset(first, seq)])
    }

    /// Changes what is not stored, and returns the entry as it was.
    pub fn set_place(&mut self, seq: Seq, place: Place) -> Entry {
        let entry = self.slot(seq).1.as_mut().expect("the message is not deleted");
        std::mem::replace(entry, Entry { place, ..*entry })
    }

    /// Changes what is stored. `None` deletes the message.
    pub fn write(&mut self, seq: Seq, entry: Option<Entry>) {
        let (first, slot) = self.slot(seq);
        *slot = entry;
        self.changed.insert(first);
    }

    /// The position of the chunk that takes the next message, if one is open.
    pub fn open_chunk(&self) -> Option<Seq> {
        self.open.as_ref().map(|(first, _)| *first)
    }

    pub fn append(&mut self, seq: Seq, entry: Entry, message: Bytes, now: Timestamp) {
        let (first, messages) = self.open.get_or_insert_with(|| (seq, Vec::new()));
        let manifest =
            self.manifests.entry(*first).or_insert_with(|| Manifest { arrived_at: now, ..Manifest::default() });
        manifest.stored_bytes += message.len();
        manifest.entries.push(Some(entry));
        messages.push(message);
        self.changed.insert(*first);
    }

    pub fn seal_if_full(&mut self, cx: &mut Context) {
        if let Some((first, messages)) = &self.open
            && (messages.len() >= CHUNK_MESSAGES_MAX || self.manifests[first].stored_bytes >= CHUNK_BYTES_MAX)
        {
            self.seal(cx);
        }
    }

    pub fn seal(&mut self, cx: &mut Context) {
        let Some((first, messages)) = self.open.take() else { return };
        cx.batch.put(Kind::Chunk.at(self.queue, first), &messages);
        if self.manifests[&first].is_listed() {
            cx.cache.insert((self.queue, first), messages);
        }
    }

    /// The stored message, unless its chunk is open or has to be loaded.
    pub fn message<'a>(&self, first: Seq, seq: Seq, cache: &'a Cache) -> Option<&'a Bytes> {
        cache.get((self.queue, first))?.get(offset(first, seq))
    }

    /// Takes in a manifest from the store, and returns its position. One that is in memory is newer, and stays.
    /// `next` is the queue's first unused position.
    pub fn adopt(&mut self, key: &[u8], value: &[u8], next: Seq) -> Result<Seq, Corrupt> {
        let first = Seq(record::number_of(key)?);
        if let btree_map::Entry::Vacant(absent) = self.manifests.entry(first) {
            let manifest: Manifest = record::decode(value)?;
            let is_plausible =
                first.plus(manifest.entries.len()) <= next && u32::try_from(manifest.stored_bytes).is_ok();
            absent.insert(is_plausible.then_some(manifest).ok_or(Corrupt::Implausible)?);
        }
        self.maybe_idle.insert(first);
        Ok(first)
    }

    /// Writes what has changed, and forgets the manifests that no list needs.
    ///
    /// While manifests are being read, none is forgotten: the answer may be older than what is in memory.
    pub fn flush(&mut self, is_reading: bool, cx: &mut Context) {
        self.seal(cx);
        while let Some(first) = self.changed.pop_first() {
            let manifest = &self.manifests[&first];
            if manifest.entries.iter().any(Option::is_some) {
                cx.batch.put(Kind::Manifest.at(self.queue, first), manifest);
            } else {
                cx.batch.delete(Kind::Manifest.at(self.queue, first));
                cx.batch.delete(Kind::Chunk.at(self.queue, first));
                cx.cache.remove((self.queue, first));
            }
            self.maybe_idle.insert(first);
        }
        while !is_reading && let Some(first) = self.maybe_idle.pop_first() {
            let manifest = &self.manifests[&first];
            let live_bytes = manifest.live_bytes();
            if live_bytes == 0 {
                self.sparse.remove(&first);
                self.overdue.remove(&first);
            } else if live_bytes * 2 < manifest.stored_bytes {
                self.sparse.insert(first);
                self.compact_at.get_or_insert(cx.now + COMPACTION_DELAY);
            }
            if !manifest.is_listed() {
                self.manifests.remove(&first);
            }
        }
    }

    pub fn compact_at(&self) -> Option<Timestamp> {
        self.compact_at
    }

    /// Up to `max` chunks to rewrite now.
    pub fn take_overdue(&mut self, now: Timestamp, max: usize) -> Vec<Seq> {
        if self.compact_at.take_if(|due| *due <= now).is_some() {
            self.overdue.append(&mut self.sparse);
        }
        std::iter::from_fn(|| self.overdue.pop_first()).take(max).collect()
    }

    /// Stores the chunk again without its deleted messages, so that one survivor does not pin the rest.
    pub fn rewrite(&mut self, first: Seq, mut messages: Vec<Bytes>, cx: &mut Context) {
        let manifest = self.manifests.get_mut(&first).expect("the manifest was read with the chunk");
        manifest.stored_bytes = manifest.live_bytes();
        if manifest.stored_bytes > 0 {
            let deleted = messages.iter_mut().zip(&manifest.entries).filter(|(_, entry)| entry.is_none());
            deleted.for_each(|(message, _)| message.clear());
            cx.batch.put(Kind::Chunk.at(self.queue, first), &messages);
            self.changed.insert(first);
        }
    }
}

pub(super) fn offset(first: Seq, seq: Seq) -> usize {
    (seq.0 - first.0).try_into().unwrap_or(usize::MAX)
}

/// The messages of a chunk record, by offset.
pub(super) fn split(chunk: &Bytes) -> Result<Vec<Bytes>, Corrupt> {
    Ok(record::decode::<Vec<&[u8]>>(chunk)?.into_iter().map(|message| chunk.slice_ref(message)).collect())
}

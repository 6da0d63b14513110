//! The trails of this node's latest commits, within a bound of bytes, and the search through them.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use shard::{Change, Clue, Effect, Filed, Mark, QueueId, Remark, Seq, Timestamp, TraceId, Trail};

use crate::cluster::Question;
use crate::driver::Effects;
use crate::engine::Engine;

/// Trails that a reader copies while it holds the lock that commits need (ours).
const PAGE_TRAILS: usize = 512;
/// What the allocator adds to each allocation, roughly.
const ALLOCATION_BYTES: usize = 16;
/// The marks and remarks in one answer (ours).
pub(super) const SIGHTINGS_MAX: usize = 5000;

pub(crate) struct Recent {
    /// Tells this ring's numbers from those of another node, or of an earlier run.
    pub(super) name: String,
    bytes_max: usize,
    ring: Mutex<Ring>,
}

struct Ring {
    entries: VecDeque<Arc<Entry>>,
    bytes: usize,
    /// Entries that have been dropped, and remarks that have been added.
    dropped: usize,
    remarks: u64,
    /// Nothing that happened from then on has been dropped.
    since: Timestamp,
}

pub(crate) struct Entry {
    pub(super) trail: Trail,
    /// The number of its first remark.
    pub(super) first_remark: u64,
    bytes: usize,
}

fn weight(trail: &Trail) -> usize {
    let texts = trail.remarks.iter().map(|(_, one)| one.gist.len() + one.detail.len());
    let lists = trail.marks.capacity() * size_of::<Mark>() + trail.remarks.capacity() * size_of::<(u32, Remark)>();
    size_of::<Entry>() + 6 * ALLOCATION_BYTES + lists + texts.sum::<usize>()
}

/// Moves the texts that were made for one remark into a buffer that the trail's remarks share. Many small blocks that
/// stay for seconds would leave the allocator only cold memory for every request.
fn pack(trail: &mut Trail) {
    let own = trail.remarks.iter_mut().filter(|(_, remark)| !remark.detail.is_empty());
    let texts: Vec<_> = own.flat_map(|(_, remark)| [&mut remark.gist, &mut remark.detail]).collect();
    let mut packed = Bytes::from(texts.iter().map(|text| &text[..]).collect::<Vec<_>>().concat());
    texts.into_iter().for_each(|text| *text = packed.split_to(text.len()));
}

impl Recent {
    pub fn new(bytes_max: usize, now: Timestamp) -> Arc<Self> {
        let ring = Ring { entries: VecDeque::new(), bytes: 0, dropped: 0, remarks: 0, since: now };
        Arc::new(Self { name: format!("{:016x}", fastrand::u64(..)), bytes_max, ring: Mutex::new(ring) })
    }

    /// For when the clock has been resumed from the store, and no commit has been made yet.
    pub fn start_at(&self, now: Timestamp) {
        self.ring.lock().since = now;
    }

    /// Returns what made way, for the caller to free when nobody waits for it.
    pub fn add(&self, mut trail: Trail) -> Vec<Arc<Entry>> {
        let mut dropped = Vec::new();
        if trail.marks.is_empty() && trail.remarks.is_empty() {
            return dropped;
        }
        pack(&mut trail);
        let (bytes, mut ring) = (weight(&trail), self.ring.lock());
        let entry = Entry { first_remark: ring.remarks, bytes, trail };
        ring.remarks += entry.trail.remarks.len() as u64;
        ring.bytes += bytes;
        ring.entries.push_back(Arc::new(entry));
        while ring.bytes > self.bytes_max
            && let Some(oldest) = ring.entries.pop_front()
        {
            ring.bytes -= oldest.bytes;
            ring.dropped += 1;
            ring.since = ring.since.max(Timestamp(oldest.trail.at.0 + 1));
            dropped.push(oldest);
        }
        dropped
    }

    /// For remarks that go with no change, and so need not wait for a commit.
    pub fn add_remarks(&self, at: Timestamp, effects: Effects) {
        let remarks = effects.into_iter().filter_map(|(_, effect)| match effect {
            Effect::Remark(remark) => Some(remark),
            _ => None,
        });
        self.add(Trail { at, marks: Vec::new(), remarks: (0..).zip(remarks).collect() });
    }

    /// The numbers of the remarks that it holds.
    pub(super) fn remarks(&self) -> std::ops::Range<u64> {
        let ring = self.ring.lock();
        ring.entries.front().map_or(ring.remarks, |entry| entry.first_remark)..ring.remarks
    }

    /// What it holds now, oldest first, from the entry with remark number `from`. Entries that are dropped meanwhile
    /// are left out.
    pub(super) fn entries(&self, from: u64) -> impl DoubleEndedIterator<Item = Arc<Entry>> {
        let ring = self.ring.lock();
        let start = ring.entries.partition_point(|entry| entry.first_remark < from).saturating_sub(1);
        let (start, end) = (ring.dropped + start, ring.dropped + ring.entries.len());
        (start..end).step_by(PAGE_TRAILS).flat_map(move |first| {
            let ring = self.ring.lock();
            let [first, end] = [first, end.min(first + PAGE_TRAILS)].map(|at| at.saturating_sub(ring.dropped));
            ring.entries.range(first..end).cloned().collect::<Vec<_>>()
        })
    }

    /// Reads the whole ring, so it blocks.
    fn search(&self, sought: &Sought) -> Found {
        let mut sightings = Vec::new();
        for entry in self.entries(0) {
            let Trail { at, marks, remarks } = &entry.trail;
            let remarks = remarks.iter().filter(|(_, remark)| sought.wants_remark(remark));
            let remarks = remarks.map(|(order, remark)| Clue::Remark { order: *order, remark: remark.clone() });
            let marks = marks.iter().filter(|mark| sought.wants_mark(mark)).copied().map(Clue::Mark);
            sightings.extend(remarks.chain(marks).map(|clue| Filed { at: *at, origin: None, clue }));
            if sightings.len() > SIGHTINGS_MAX {
                break;
            }
        }
        Found { is_cut_short: sightings.len() > SIGHTINGS_MAX, sightings, since: self.ring.lock().since }
    }
}

/// What each node is asked for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Sought {
    /// What happened to these.
    pub ids: BTreeSet<TraceId>,
    /// What these were made from.
    pub descendants: BTreeSet<TraceId>,
    /// What removed the messages at these positions.
    pub positions: BTreeSet<(QueueId, Seq)>,
}

impl Question for Sought {
    const NAME: &'static str = "trace";
    type Answer = Found;

    async fn answer(&self, engine: &Engine) -> Found {
        let (trails, sought) = (engine.trails.clone(), self.clone());
        tokio::task::spawn_blocking(move || trails.search(&sought)).await.expect("a search does not panic")
    }
}

impl Sought {
    pub fn is_empty(&self) -> bool {
        self.ids.is_empty() && self.descendants.is_empty() && self.positions.is_empty()
    }

    fn wants_remark(&self, remark: &Remark) -> bool {
        self.ids.contains(&remark.id) || remark.next.is_some_and(|next| self.descendants.contains(&next))
    }

    fn wants_mark(&self, &Mark { id, queue, seq, change, .. }: &Mark) -> bool {
        match change {
            Change::Deleted | Change::Expired => self.positions.contains(&(queue, seq)),
            Change::Purged => self.positions.range((queue, Seq(0))..(queue, seq)).next().is_some(),
            _ => self.ids.contains(&id),
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Found {
    pub sightings: Vec<Filed>,
    /// Successes from before this may be missing.
    pub since: Timestamp,
    pub is_cut_short: bool,
}

impl Found {
    pub fn merge(&mut self, other: Self) {
        self.sightings.extend(other.sightings);
        self.since = self.since.max(other.since);
        self.is_cut_short |= other.is_cut_short;
    }
}

#[test]
fn the_oldest_trails_make_way_and_the_answer_says_until_when() {
    let id = |number: i64| TraceId((number as u128).to_be_bytes());
    let trail = |at| {
        let mark = Mark { id: id(at), queue: QueueId(1), seq: Seq(1), change: Change::Duplicate, order: 0 };
        Trail { at: Timestamp(at), marks: vec![mark], remarks: Vec::new() }
    };
    let recent = Recent::new(1200 * weight(&trail(0)), Timestamp(0));
    (1..=2000).for_each(|at| drop(recent.add(trail(at))));
    let found = recent.search(&Sought { ids: (1..=2000).map(id).collect(), ..Sought::default() });
    assert!(found.sightings.iter().map(|one| one.at.0).eq(801..=2000));
    assert_eq!(found.since, Timestamp(801));
    assert!(recent.entries(0).rev().map(|entry| entry.trail.at.0).eq((801..=2000).rev()));
}

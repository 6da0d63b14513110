//! What a FIFO queue was sent lately. It outlives the messages, and also tells how many are still delayed.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use foldhash::fast::FixedState;
use serde::{Deserialize, Serialize};

use crate::batch::Batch;
use crate::command::Sent;
use crate::ids::{QueueId, Seq};
use crate::message::DeduplicationKey;
use crate::record::{self, Corrupt, Kind};
use crate::time::Timestamp;

/// How long a deduplication id, or a receive attempt id, is remembered (AWS's interval).
pub(super) const WINDOW: Duration = Duration::from_secs(300);
/// Keys are forgotten a table at a time, so that no table is ever swept or grows for long.
const GENERATION_SPAN: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
struct Arrival {
    key: DeduplicationKey,
    seq: Seq,
    sent_at: Timestamp,
}

struct Generation {
    start: Timestamp,
    /// The time is in milliseconds from `start`. With the position split in two, an entry takes 24 bytes.
    keys: HashMap<DeduplicationKey, (i32, [u32; 2]), FixedState>,
}

#[derive(Default)]
pub(super) struct Deduplication {
    generations: VecDeque<Generation>,
    unwritten: Vec<Arrival>,
    /// For each stored record, its latest time and its first position.
    records: VecDeque<(Timestamp, Seq)>,
}

impl Deduplication {
    pub fn count(&self) -> usize {
        self.generations.iter().map(|generation| generation.keys.len()).sum()
    }

    pub fn find(&self, key: DeduplicationKey, now: Timestamp) -> Option<Sent> {
        let found = |generation: &Generation| {
            let &(millis, [high, low]) = generation.keys.get(&key)?;
            let (seq, sent_at) = (u64::from(high) << 32 | u64::from(low), generation.start.0 + i64::from(millis));
            Some(Sent { seq: Seq(seq), sent_at: Timestamp(sent_at), duplicate: true })
        };
        self.generations.iter().rev().find_map(found).filter(|first| now < first.sent_at + WINDOW)
    }

    pub fn insert(&mut self, key: DeduplicationKey, seq: Seq, sent_at: Timestamp) {
        let arrival = Arrival { key, seq, sent_at };
        self.remember(&arrival);
        self.unwritten.push(arrival);
    }

    fn remember(&mut self, &Arrival { key, seq, sent_at }: &Arrival) {
        if self.generations.back().is_none_or(|latest| latest.start + GENERATION_SPAN <= sent_at) {
            self.generations.push_back(Generation { start: sent_at, keys: HashMap::default() });
        }
        let latest = self.generations.back_mut().expect("there is one now");
        // What is too old to fit is also too old to matter.
        if let Ok(millis) = i32::try_from(sent_at.0.saturating_sub(latest.start.0)) {
            latest.keys.insert(key, (millis, [(seq.0 >> 32) as u32, seq.0 as u32]));
        }
    }

    fn index(&mut self, arrivals: &[Arrival]) {
        let times = arrivals.iter().map(|arrival| arrival.sent_at).chain(self.records.back().map(|(at, _)| *at));
        self.records.extend(times.max().zip(arrivals.first().map(|first| first.seq)));
    }

    pub fn recover(&mut self, record: &[u8]) -> Result<(), Corrupt> {
        let arrivals: Vec<Arrival> = record::decode(record)?;
        arrivals.iter().for_each(|arrival| self.remember(arrival));
        self.index(&arrivals);
        Ok(())
    }

    /// The position of the oldest stored record.
    pub fn first(&self) -> Option<Seq> {
        self.records.front().map(|(_, first)| *first)
    }

    /// The first position that was sent after `time`.
    pub fn first_after(&self, time: Timestamp) -> Option<Seq> {
        let stored = self.records.get(self.records.partition_point(|(latest, _)| *latest <= time));
        stored.map(|(_, first)| *first).or(self.unwritten.first().map(|arrival| arrival.seq))
    }

    /// Writes new keys, forgets old ones, and returns when to be called again.
    pub fn flush(&mut self, queue: QueueId, now: Timestamp, delay: Duration, batch: &mut Batch) -> Option<Timestamp> {
        let arrivals = std::mem::take(&mut self.unwritten);
        if let Some(first) = arrivals.first() {
            batch.put(Kind::Deduplication.at(queue, first.seq), &arrivals);
            self.index(&arrivals);
        }
        while self.generations.pop_front_if(|oldest| oldest.start + GENERATION_SPAN + WINDOW <= now).is_some() {}
        let kept_for = WINDOW.max(delay);
        while let Some((_, first)) = self.records.pop_front_if(|(latest, _)| *latest + kept_for <= now) {
            batch.delete(Kind::Deduplication.at(queue, first));
        }
        let next_record = self.records.front().map(|(latest, _)| *latest + kept_for);
        let next_generation = self.generations.front().map(|oldest| oldest.start + WINDOW);
        // Late by a span, so that an idle queue wakes once for many records.
        next_record.into_iter().chain(next_generation).min().map(|due| due + GENERATION_SPAN)
    }
}

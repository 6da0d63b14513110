//! Makes a shard's records agree again after some were lost, or came back, in a salvage.
//!
//! Messages and tasks are taken as they are found, and the counts and floors that describe them are worked out anew.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;

use crate::batch::{Batch, Key, Read};
use crate::command::QueueSettings;
use crate::ids::QueueId;
use crate::queue::{Delayed, QueueRecord};
use crate::record::{self, Corrupt, Kind};
use crate::recovery::{Reader, for_each_record};
use crate::shard::ShardRecord;
use crate::task::{Lane, LaneSize, TaskKey};
use crate::time::Timestamp;
use crate::timeline::LaneRecord;

/// Changes are committed once there are this many.
const COMMIT_WRITES: usize = 1024;
const PAGE_RECORDS: usize = 256;
const PAGE_BYTES: usize = 4 << 20;
/// No shard uses ids or positions this fast.
const NUMBERS_PER_MILLISECOND_MAX: u64 = 10_000;

/// What mending could not undo.
#[derive(Debug, PartialEq)]
pub enum Loss {
    /// At least this many.
    Messages(QueueId, u64),
    /// Their state is gone, so they are offered as new, also if they had been deleted.
    MessageStates(QueueId, u64),
    /// The messages of a queue that is no longer defined.
    Queue(QueueId, u64),
    /// Without a lane, if the record that named it is gone too.
    Tasks(Option<Lane>, u64),
}

pub type Committer<'a, E> = &'a dyn Fn(Batch) -> Result<(), E>;

pub(crate) struct Mending<'a, E> {
    pub read: Reader<'a, E>,
    commit: Committer<'a, E>,
    pub now: Timestamp,
    /// Key ranges that were being deleted.
    garbage: Vec<Range<Key>>,
    pub batch: Batch,
    pub losses: Vec<Loss>,
}

/// `queues` are those that the catalog has on this shard.
pub fn mend<E: From<Corrupt>>(
    queues: &BTreeMap<QueueId, QueueSettings>,
    now: Timestamp,
    read: Reader<E>,
    commit: Committer<E>,
) -> Result<Vec<Loss>, E> {
    let garbage = decode_all(read, Kind::Garbage)?;
    let mut mending = Mending { read, commit, now, garbage, batch: Batch::default(), losses: Vec::new() };
    let blank = ShardRecord { next_id: 0, latest: now, retention_resumes: Timestamp::MIN };
    let stored = decode_all::<ShardRecord, E>(read, Kind::Shard)?.pop().unwrap_or(blank);
    mending
        .batch
        .put(Kind::Shard.key(0), &ShardRecord { next_id: stored.next_id.max(mending.free_number()), ..stored });

    let delayed = mending.recount_lanes()?;
    let records = decode_all::<QueueRecord, E>(read, Kind::Queue)?;
    let mut records: BTreeMap<_, _> = records.into_iter().map(|record| (record.id, record)).collect();
    for (id, settings) in queues {
        mending.recount_queue(*id, *settings, records.remove(id), &delayed)?;
    }
    let undefined = records.into_values().map(|record| Loss::Queue(record.id, record.messages()));
    mending.losses.extend(undefined);
    commit(mending.batch)?;
    Ok(mending.losses)
}

fn decode_all<T: serde::de::DeserializeOwned, E: From<Corrupt>>(read: Reader<E>, kind: Kind) -> Result<Vec<T>, E> {
    let mut all = Vec::new();
    for_each_record(read, kind.all(), |_, value| {
        all.push(record::decode(&value)?);
        Ok(())
    })?;
    Ok(all)
}

/// Delayed messages by queue, and by the number of purges that it had had when they were sent.
pub(crate) type DelayedCounts = BTreeMap<(QueueId, u32), u64>;

impl<E: From<Corrupt>> Mending<'_, E> {
    /// Visits the records in `range` that are not garbage, a few at a time, since they may be large.
    pub fn visit(
        &mut self,
        mut range: Range<Key>,
        mut visit: impl FnMut(&mut Self, Key, Bytes) -> Result<(), E>,
    ) -> Result<(), E> {
        loop {
            let page =
                (self.read)(&Read::Scan { range: range.clone(), max_records: PAGE_RECORDS, max_bytes: PAGE_BYTES })?;
            let Some((last, _)) = page.last() else { return Ok(()) };
            range.start = [last, &[0][..]].concat();
            for (key, value) in page {
                if !self.garbage.iter().any(|garbage| garbage.contains(&key)) {
                    visit(self, key, value)?;
                }
            }
            if self.batch.writes.len() >= COMMIT_WRITES {
                (self.commit)(std::mem::take(&mut self.batch))?;
            }
        }
    }

    /// Above every id and position that can have been used, also by records that are gone.
    pub fn free_number(&self) -> u64 {
        self.now.0.unsigned_abs() * NUMBERS_PER_MILLISECOND_MAX
    }

    fn recount_lanes(&mut self) -> Result<DelayedCounts, E> {
        let records = decode_all::<LaneRecord, E>(self.read, Kind::Lane)?;
        let unseen = |record: LaneRecord| (record.id, (record, LaneSize::default(), TaskKey::MAX));
        let mut lanes: BTreeMap<_, _> = records.into_iter().map(unseen).collect();
        let (mut delayed, mut nameless) = (DelayedCounts::new(), 0);
        self.visit(Kind::Task.all(), |mending, key, payload| {
            let Some((record, size, floor)) = lanes.get_mut(&record::lane_of(&key)?) else {
                nameless += 1;
                mending.batch.delete(key);
                return Ok(());
            };
            *size = LaneSize { tasks: size.tasks + 1, bytes: size.bytes + payload.len() as u64 };
            *floor = record::task_key_of(&key)?.min(*floor);
            if record.lane == Lane::Delays {
                let message: Delayed = record::decode(&payload)?;
                *delayed.entry((message.queue, message.purges)).or_default() += 1;
            }
            Ok(())
        })?;
        for (id, (record, size, floor)) in lanes {
            // Each queue accounts for its own delayed messages.
            if size.tasks < record.size.tasks && record.lane != Lane::Delays {
                self.losses.push(Loss::Tasks(Some(record.lane.clone()), record.size.tasks - size.tasks));
            }
            self.batch.put(Kind::Lane.key(id), &LaneRecord { size, floor, ..record });
        }
        self.losses.extend((nameless > 0).then_some(Loss::Tasks(None, nameless)));
        Ok(delayed)
    }
}

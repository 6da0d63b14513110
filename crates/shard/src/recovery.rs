//! Opens a shard from what is stored. The cost follows what is in flight, not the backlog.

use std::ops::Range;

use bytes::Bytes;

use crate::batch::{Key, Read, Records};
use crate::ids::ShardId;
use crate::limits::Limits;
use crate::queue::{Queue, QueueRecord};
use crate::record::{self, Corrupt, Kind};
use crate::shard::{Shard, ShardRecord};
use crate::time::Timestamp;
use crate::timeline::{LaneRecord, Timeline};

const PAGE_RECORDS: usize = 2048;

pub(crate) type Reader<'a, E> = &'a dyn Fn(&Read) -> Result<Records, E>;

pub(crate) fn for_each_record<E>(
    read: Reader<E>,
    mut range: Range<Key>,
    mut visit: impl FnMut(Key, Bytes) -> Result<(), E>,
) -> Result<(), E> {
    while !range.is_empty() {
        let records = read(&Read::scan(range.clone(), PAGE_RECORDS))?;
        range.start = match records.last() {
            Some((last, _)) if records.len() == PAGE_RECORDS => [last, &[0][..]].concat(),
            _ => range.end.clone(),
        };
        records.into_iter().try_for_each(|(key, value)| visit(key, value))?;
    }
    Ok(())
}

impl Shard {
    /// Loads the shard through `read`. An empty store gives an empty shard.
    pub fn open<E: From<Corrupt>>(id: ShardId, limits: Limits, now: Timestamp, read: Reader<E>) -> Result<Self, E> {
        let mut shard = Self::new(id, limits, now);
        for_each_record(read, Kind::Shard.all(), |_, value| {
            let ShardRecord { next_id, latest, retention_resumes } = record::decode(&value)?;
            record::check_numbers(&[next_id])?;
            shard.pause_retention(retention_resumes);
            (shard.next_id, shard.stored_time, shard.cx.now) = (next_id, Some(latest), latest.max(now));
            Ok(())
        })?;
        for_each_record(read, Kind::Queue.all(), |_, value| {
            let record: QueueRecord = record::decode(&value)?;
            let (id, queue) = (record.id, Queue::recover(record, &mut shard.cx, read)?);
            shard.add_queue(id, queue);
            Ok(())
        })?;
        for_each_record(read, Kind::Lane.all(), |_, value| {
            let record: LaneRecord = record::decode(&value)?;
            record::check_numbers(&[record.size.tasks, record.size.bytes])?;
            shard.add_lane(record.lane.clone(), Timeline::open(record));
            Ok(())
        })?;
        for_each_record(read, Kind::HighWater.all(), |_, value| {
            shard.high_water.extend([record::decode::<(ShardId, u64)>(&value)?]);
            Ok(())
        })?;
        for_each_record(read, Kind::Garbage.all(), |key, value| {
            shard.garbage.resume(record::number_of(&key)?, record::decode(&value)?);
            Ok(())
        })?;
        for_each_record(read, Kind::Note.all(), |key, value| {
            shard.notes.insert(String::from_utf8_lossy(&key[1..]).into_owned(), value);
            Ok(())
        })?;
        Ok(shard)
    }
}

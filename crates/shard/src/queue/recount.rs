//! Works out a queue's record again from the chunks that a salvage has kept.

use bytes::Bytes;

use super::chunk::{self, Entry, Manifest, Place};
use super::{Queue, QueueRecord};
use crate::batch::{Key, Read};
use crate::command::QueueSettings;
use crate::ids::{QueueId, Seq};
use crate::mend::{DelayedCounts, Loss, Mending};
use crate::message::{Envelope, GroupKey};
use crate::record::{self, Corrupt, Kind};
use crate::time::Timestamp;

impl QueueRecord {
    pub fn messages(&self) -> u64 {
        self.stored + self.delayed
    }

    fn take_in(&mut self, first: Seq, manifest: &Manifest) {
        let end = first.plus(manifest.entries.len());
        self.next = self.next.max(end);
        for (_, entry) in manifest.live(first) {
            self.stored += 1;
            self.latest_sent_at = self.latest_sent_at.max(entry.sent_at);
            if entry.lease.is_some() {
                self.leased_to = self.leased_to.max(end);
            }
            if entry.group != GroupKey::NONE {
                self.grouped_to = self.grouped_to.max(end);
            }
        }
    }
}

impl<E: From<Corrupt>> Mending<'_, E> {
    pub fn recount_queue(
        &mut self,
        id: QueueId,
        settings: QueueSettings,
        before: Option<QueueRecord>,
        delayed: &DelayedCounts,
    ) -> Result<(), E> {
        let expected = before.as_ref().map_or(0, QueueRecord::messages);
        let mut record = QueueRecord { stored: 0, ..before.unwrap_or_else(|| Queue::new(id, settings).record) };
        let (mut stateless, mut bodiless) = (0, 0);
        self.visit(Kind::Manifest.between(id, record.floor..Seq::MAX), |mending, key, value| {
            let first = Seq(record::number_of(&key)?);
            let range = Kind::Chunk.between(id, first..first.plus(1));
            if (mending.read)(&Read::Keys { range, max_records: 1 })?.is_empty() {
                let manifest: Manifest = record::decode(&value)?;
                bodiless += manifest.live(first).count() as u64;
                mending.batch.delete(key);
            }
            Ok(())
        })?;
        self.visit(Kind::Chunk.between(id, record.floor..Seq::MAX), |mending, key, value| {
            let first = Seq(record::number_of(&key)?);
            let (manifest, is_new) = mending.match_manifest(Kind::Manifest.at(id, first), key, &value)?;
            stateless += if is_new { manifest.live(first).count() as u64 } else { 0 };
            record.take_in(first, &manifest);
            Ok(())
        })?;

        let latest_delayed = delayed.range((id, record.purges)..=(id, u32::MAX)).next_back();
        (record.purges, record.delayed) = latest_delayed.map_or((record.purges, 0), |((_, purges), n)| (*purges, *n));
        record.backdated_to = record.next;
        // Positions of messages that are gone may still be in deduplication records, receipts and ranges of garbage.
        record.next = record.next.max(Seq(self.free_number()));
        self.batch.put(Kind::Queue.key(id.0), &record);
        let missing = expected.saturating_sub(record.messages()).max(bodiless);
        self.losses.extend((missing > 0).then_some(Loss::Messages(id, missing)));
        self.losses.extend((stateless > 0).then_some(Loss::MessageStates(id, stateless)));
        Ok(())
    }

    /// A manifest that lists no message that the chunk lacks, and whether it had to be made from the chunk.
    fn match_manifest(&mut self, key: Key, chunk_key: Key, chunk: &Bytes) -> Result<(Manifest, bool), E> {
        let messages = chunk::split(chunk)?;
        let stored = (self.read)(&Read::Get(vec![key.clone()]))?.pop().map(|(_, value)| value);
        let mut manifest = match &stored {
            Some(stored) => record::decode(stored)?,
            None => manifest_of(&messages, self.now)?,
        };
        let emptied = manifest.entries.iter_mut().zip(&messages).filter(|(_, message)| message.is_empty());
        emptied.for_each(|(entry, _)| *entry = None);
        if manifest.entries.iter().all(Option::is_none) {
            self.batch.delete(key);
            self.batch.delete(chunk_key);
        } else if stored != Some(record::encode(&manifest)) {
            self.batch.put(key, &manifest);
        }
        Ok((manifest, stored.is_none()))
    }
}

fn manifest_of(messages: &[Bytes], now: Timestamp) -> Result<Manifest, Corrupt> {
    let entry = |message: &Bytes| {
        let group = Envelope::split(message)?.0.group.map_or(GroupKey::NONE, GroupKey::of);
        let (size, place) = (message.len() as u32, Place::OnDisk);
        Ok(Entry { group, size, sent_at: now, receive_count: 0, first_received_at: None, lease: None, place })
    };
    let entries = messages.iter().map(|message| (!message.is_empty()).then(|| entry(message)).transpose());
    let stored_bytes = messages.iter().map(Bytes::len).sum();
    Ok(Manifest { stored_bytes, arrived_at: now, entries: entries.collect::<Result<_, Corrupt>>()? })
}

//! The bodies of recently written or loaded chunks, for all queues of a shard, under one budget.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::ids::{QueueId, Seq};

type ChunkId = (QueueId, Seq);

struct Cached {
    /// By offset in the chunk.
    messages: Vec<Bytes>,
    bytes: usize,
    arrival: u64,
}

#[derive(Default)]
pub(crate) struct Cache {
    chunks: BTreeMap<ChunkId, Cached>,
    by_arrival: BTreeMap<u64, ChunkId>,
    bytes: usize,
}

impl Cache {
    /// What a chunk costs apart from its messages, roughly.
    const OVERHEAD_BYTES: usize = 160;

    pub fn insert(&mut self, id: ChunkId, messages: Vec<Bytes>) {
        self.remove(id);
        let bytes = messages.iter().map(|message| message.len() + size_of::<Bytes>()).sum::<usize>();
        let bytes = bytes + Self::OVERHEAD_BYTES;
        let arrival = self.by_arrival.last_key_value().map_or(0, |(last, _)| last + 1);
        self.bytes += bytes;
        self.by_arrival.insert(arrival, id);
        self.chunks.insert(id, Cached { messages, bytes, arrival });
    }

    pub fn get(&self, id: ChunkId) -> Option<&[Bytes]> {
        self.chunks.get(&id).map(|cached| &*cached.messages)
    }

    pub fn remove(&mut self, id: ChunkId) {
        if let Some(cached) = self.chunks.remove(&id) {
            self.bytes -= cached.bytes;
            self.by_arrival.remove(&cached.arrival);
        }
    }

    pub fn remove_queue(&mut self, queue: QueueId) {
        while let Some((&id, _)) = self.chunks.range((queue, Seq(0))..(queue, Seq::MAX)).next() {
            self.remove(id);
        }
    }

    pub fn shrink_to(&mut self, bytes: usize) {
        while self.bytes > bytes
            && let Some((_, &oldest)) = self.by_arrival.first_key_value()
        {
            self.remove(oldest);
        }
    }
}

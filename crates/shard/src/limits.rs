//! What a shard may keep. None of these limits the backlog.

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Bytes of message bodies. Beyond it the oldest are dropped, and loaded again when needed.
    pub cache_bytes: usize,
    /// Messages at the head of one queue that are ready to be received without a load.
    pub window: usize,
    /// The same for all queues together. With many backlogs, each gets a smaller window.
    pub all_windows: usize,
    /// Bytes at the heads of all task lanes together. Each lane keeps at least one task.
    pub lane_bytes: usize,
    /// Messages in flight in one queue (AWS's limit). At the limit, receives get nothing.
    pub in_flight: usize,
    /// Deduplication ids of all FIFO queues together. At the limit, clients' sends to them are refused.
    pub deduplication_ids: usize,
    /// Bytes filed in all lanes of failures, with what was since replaced (ours). Beyond it the oldest lane goes early.
    pub failure_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            cache_bytes: 48 << 20,
            window: 4096,
            all_windows: 200_000,
            lane_bytes: 32 << 20,
            in_flight: 120_000,
            deduplication_ids: 20_000_000,
            failure_bytes: 4 << 30,
        }
    }
}

impl Limits {
    /// Keeps a window worth a few receives however many queues have a backlog.
    const WINDOW_MIN: usize = 32;

    /// The share of one of `shards` shards that run in one process.
    pub fn divided_by(self, shards: usize) -> Self {
        let [cache_bytes, all_windows, lane_bytes] =
            [self.cache_bytes, self.all_windows, self.lane_bytes].map(|budget| budget / shards);
        Self { cache_bytes, all_windows, lane_bytes, failure_bytes: self.failure_bytes / shards as u64, ..self }
    }

    pub(crate) fn window_among(&self, busy_queues: usize) -> usize {
        (self.all_windows / busy_queues.max(1)).max(Self::WINDOW_MIN).min(self.window)
    }

    /// Bytes of bodies that one queue loads ahead, so that all queues' loads fit the cache together.
    pub(crate) fn read_ahead_among(&self, busy_queues: usize) -> usize {
        self.cache_bytes / (2 * busy_queues).max(8)
    }
}

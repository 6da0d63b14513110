//! Fills one batch at a time, until its size, its window or the payload quota ends it.

use std::collections::VecDeque;

use shard::Timestamp;

use super::driver::Flow;
use super::intake::{Intake, Item};
use super::plan::PAYLOAD_BYTES_MAX;

/// The most messages that one receive takes: the largest batch (AWS).
const RECEIVE_MESSAGES_MAX: usize = 10_000;

pub(super) struct Batch {
    pub items: Vec<Item>,
    /// Whether the queue ran empty while it was being filled.
    pub has_waited: bool,
    bytes: usize,
}

pub(super) struct Batcher<'a> {
    flow: &'a Flow,
    intake: Intake<'a>,
    /// Received for later batches.
    buffer: VecDeque<Item>,
}

impl<'a> Batcher<'a> {
    pub fn new(flow: &'a Flow) -> Self {
        Self { flow, intake: Intake::new(flow), buffer: VecDeque::new() }
    }

    /// The next batch. `spare` more could run at once, so one receive may fetch their messages too. `None` when the
    /// driver is to stop.
    pub async fn next(&mut self, spare: usize) -> Option<Batch> {
        let Flow { plan, stop, .. } = self.flow;
        let (open, close) = plan.dialect.brackets();
        // Each record is counted with a comma, which the last does not have.
        let mut batch = Batch { items: Vec::new(), has_waited: false, bytes: open.len() + close.len() - 1 };
        if self.fill(&mut batch, spare).await.is_none() || stop.is_cancelled() {
            self.buffer.extend(batch.items);
            return None;
        }
        // What did not fit would run beside the rest of its group.
        if plan.source.is_fifo {
            self.release();
        }
        Some(batch)
    }

    async fn fill(&mut self, batch: &mut Batch, spare: usize) -> Option<()> {
        let (source, clock) = (&self.flow.plan.source, &self.flow.engine.clock);
        let ahead = if source.is_fifo { 0 } else { spare * source.batch_size };
        let (mut closes, mut is_topped_up) = (Timestamp::MAX, false);
        while !self.load(batch) {
            if !batch.items.is_empty() {
                let now = clock.now();
                closes = closes.min(now + source.window);
                // A receive that waited took only a little, so there may be more for this batch.
                if now >= closes && (is_topped_up || !self.intake.has_backlog) {
                    break;
                }
            }
            is_topped_up = self.intake.has_backlog;
            batch.has_waited |= !self.intake.has_backlog;
            let wanted = (source.batch_size - batch.items.len() + ahead).min(RECEIVE_MESSAGES_MAX);
            let arrival = self.intake.receive(wanted, PAYLOAD_BYTES_MAX, closes).await?;
            self.buffer.extend(arrival.admit(self.flow));
        }
        Some(())
    }

    /// Moves buffered messages into the batch, and returns whether it is full.
    fn load(&mut self, batch: &mut Batch) -> bool {
        let plan = &self.flow.plan;
        let (size, stage) = (plan.source.batch_size, plan.first_stage());
        // An enrichment may pass on all that it is given.
        let bytes_max = stage.bytes_max().min(plan.target.bytes_max());
        while let Some(next) = self.buffer.front().filter(|_| batch.items.len() < size) {
            let payload = next.payload_bytes();
            // A template may shrink a record, but the quota is on what the pipe is given too.
            let bytes = 1 + if stage.has_template() { payload.max(next.claimed.weight()) } else { payload };
            if batch.bytes + bytes > bytes_max && !batch.items.is_empty() {
                return true;
            }
            batch.bytes += bytes;
            batch.items.extend(self.buffer.pop_front());
        }
        batch.items.len() == size
    }

    /// Gives back what has been received and is in no running batch.
    pub fn release(&mut self) {
        self.flow.release(self.buffer.drain(..).map(|item| item.claimed).collect());
    }
}

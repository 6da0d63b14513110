//! What happens to a message after it was received.

use std::time::Duration;

use super::Queue;
use super::chunk::{Entry, Lease, Place};
use crate::command::{Receipt, ReceiptError};
use crate::ids::Seq;
use crate::time::Timestamp;
use crate::transfer::Verdict;

/// How long after its receive a message may stay hidden (AWS's limit).
const HIDDEN_MAX: Duration = Duration::from_secs(12 * 3600);

impl Queue {
    /// The message that a receipt names. A standard queue honours any receipt that it gave for it, as AWS does.
    fn redeem(&self, receipt: Receipt) -> Result<Entry, ReceiptError> {
        let entry = self.chunks.entry(receipt.seq).ok_or(ReceiptError::Gone)?;
        let current_count = match entry.place {
            Place::OnDisk | Place::Ready { .. } => None,
            Place::Hidden { .. } => Some(entry.receive_count),
            Place::Held { .. } => Some(entry.receive_count.saturating_add(1)),
        };
        if self.fifo() && current_count != Some(receipt.receive_count) { Err(ReceiptError::Expired) } else { Ok(entry) }
    }

    pub fn delete_message(&mut self, receipt: Receipt) -> Result<(), ReceiptError> {
        match self.redeem(receipt) {
            Ok(entry) => self.remove(receipt.seq, &entry),
            Err(ReceiptError::Gone) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    pub fn change_visibility(&mut self, receipt: Receipt, visible_at: Timestamp) -> Result<(), ReceiptError> {
        let entry = self.redeem(receipt)?;
        let received_at = match entry.place {
            Place::Held { since, .. } => since,
            _ => entry.lease.ok_or(ReceiptError::Expired)?.received_at,
        };
        // AWS counts whole seconds, so the longest timeout can still be set straight after the receive.
        if visible_at.since(received_at).as_secs() > HIDDEN_MAX.as_secs() {
            return Err(ReceiptError::HiddenTooLong);
        }
        if let Place::Held { since, .. } = entry.place {
            self.place(receipt.seq, Place::Held { since, visible_at: Some(visible_at) });
        } else {
            self.forget_attempt(&entry);
            self.lease(receipt.seq, entry, Lease { received_at, visible_at, attempt: None });
        }
        Ok(())
    }

    pub fn undo_receive(&mut self, receipt: Receipt, visible_at: Timestamp, now: Timestamp) {
        let is_current =
            |entry: &Entry| entry.receive_count == receipt.receive_count && !matches!(entry.place, Place::Held { .. });
        let Some(entry) = self.chunks.entry(receipt.seq).filter(is_current) else { return };
        self.forget_attempt(&entry);
        let receive_count = entry.receive_count.saturating_sub(1);
        let first_received_at = entry.first_received_at.filter(|_| receive_count > 0);
        let lease = Lease { received_at: now, visible_at, attempt: None };
        self.lease(receipt.seq, Entry { receive_count, first_received_at, ..entry }, lease);
    }

    pub fn is_held(&self, seq: Seq) -> bool {
        self.chunks.entry(seq).is_some_and(|entry| matches!(entry.place, Place::Held { .. }))
    }

    pub fn settle(&mut self, seq: Seq, verdict: Verdict, now: Timestamp) {
        let Some(entry @ Entry { place: Place::Held { since, visible_at: asked }, .. }) = self.chunks.entry(seq) else {
            return;
        };
        let lease = |visible_at| Lease { received_at: since, visible_at, attempt: None };
        match verdict {
            Verdict::Delete => self.remove(seq, &entry),
            Verdict::Retry { visible_at } => self.lease(seq, entry.counted(since), lease(asked.unwrap_or(visible_at))),
            // With a lease like the rest of its batch, it is listed before them after a restart.
            Verdict::Release => self.lease(seq, entry, lease(now)),
            Verdict::Defer { visible_at } => self.lease(seq, entry, lease(visible_at)),
        }
    }
}

//! Seals what a commit would store.

use bytes::Bytes;
use shard::{Bounce, Effect, Fallback, Lane, Remark, ShardId};

use super::{Key, is_sealed};
use crate::{archives, delivery};

impl Key {
    /// What is sealed already keeps its key. Notes are left alone: they hold progress, and never an event or a message.
    pub(crate) fn seal_effects(&self, effects: &mut [(ShardId, Effect)]) {
        for (_, effect) in effects {
            match effect {
                Effect::Enqueue { message, fallback, .. } => {
                    self.seal_message(&mut message.stored);
                    match fallback {
                        Fallback::Report(bounce) => self.seal_bounce(bounce),
                        Fallback::Restore(_, restored) => self.seal_message(&mut restored.0.stored),
                        Fallback::Return(_) | Fallback::Returned => {}
                    }
                }
                Effect::Schedule { lane, payload, .. } => self.seal_task(lane, payload),
                Effect::Remark(Remark { detail, .. }) if !detail.is_empty() && !is_sealed(detail) => {
                    *detail = self.seal(&[], detail);
                }
                Effect::Note { .. } | Effect::Remark(_) => {}
            }
        }
    }

    /// The context of a sealed bounce is the whole bounce.
    fn seal_bounce(&self, bounce: &mut Bounce) {
        if !is_sealed(&bounce.context) {
            *bounce = Bounce { context: self.seal(&[], &shard::encode(bounce)), subject: Bytes::new() };
        }
    }

    fn seal_task(&self, lane: &Lane, payload: &mut Bytes) {
        // Retention must go on without the key.
        if !is_sealed(payload) && !archives::Log::holds_arrivals(lane) {
            *payload = self.seal(&delivery::withheld::label(lane, payload), payload);
        }
    }
}

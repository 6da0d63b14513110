//! Sends on the letters in a dead-letter queue, each in the commit that deletes it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use shard::{Message, Receive, Verdict};

use super::{LetterError, resend};
use crate::driver::{CallError, Effects, Held, Settlement};
use crate::engine::Engine;
use crate::queues::Queue;

/// What one commit takes at most (ours).
const BATCH_MESSAGES_MAX: usize = 100;
const BATCH_BYTES_MAX: usize = 4 << 20;

/// The messages that stay are held in memory until the end, so that each is met once. This many bytes end it (ours).
const PASSED_BYTES_MAX: usize = 64 << 20;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Redriven {
    pub redriven: u64,
    /// Messages that are no letters.
    pub skipped: u64,
    /// Letters that stay because their key is still away.
    pub locked: u64,
    /// Why the last of those stays, or why the end of the queue was not reached.
    pub problem: Option<String>,
}

/// Looks at the messages that are visible now. Those that stay lose no receive.
pub async fn redrive(engine: &Engine, queue: &Queue) -> Result<Redriven, CallError> {
    let shard = engine.shard(queue.address.shard);
    let mut left = shard.depth(queue.address.id).await?.visible as usize;
    let (mut done, mut passed, mut passed_bytes) = (Redriven::default(), Vec::new(), 0);
    while left > 0 {
        if passed_bytes > PASSED_BYTES_MAX {
            done.problem = Some("Too many other messages are ahead of the rest. Remove them first.".into());
            break;
        }
        let receive = queue.receive(engine, left.min(BATCH_MESSAGES_MAX));
        let receive = Receive { max_bytes: BATCH_BYTES_MAX, redrive: None, ..receive };
        let batch = shard.hold(queue.address.id, receive, Duration::ZERO).await?;
        left = if batch.is_empty() { 0 } else { left - batch.len() };
        let mut settlements = Vec::new();
        for mut held in batch {
            match send_on(engine, &mut held) {
                Ok(effects) => settlements.push(held.settle(Verdict::Delete, effects)),
                Err(error) => {
                    done.count(error);
                    passed_bytes += held.message.stored.len();
                    passed.push(held);
                }
            }
        }
        let outcomes = Settlement::commit_all(settlements).await?;
        done.redriven += outcomes.into_iter().filter(|outcome| *outcome == shard::Outcome::Applied).count() as u64;
    }
    Ok(done)
}

fn send_on(engine: &Engine, held: &mut Held) -> Result<Effects, LetterError> {
    held.open(&engine.keyring)?;
    resend(engine, Message::decode(&held.message.stored).map_err(|_| LetterError::NoLetter)?.content.body)
}

impl Redriven {
    fn count(&mut self, error: LetterError) {
        match error {
            LetterError::NoLetter => self.skipped += 1,
            LetterError::Key(error) => (self.locked, self.problem) = (self.locked + 1, Some(error.to_string())),
        }
    }
}

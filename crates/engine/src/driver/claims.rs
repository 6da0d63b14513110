//! Messages and tasks that the server has claimed from a shard. One that is dropped unsettled goes back by itself.

use std::sync::Arc;

use bytes::Bytes;
use shard::{
    Command, Effect, Lane, Outcome, Position, QueueId, Received, Reply, Source, Step, Task, TaskKey, Timestamp, Verdict,
};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{Claims, Driver, Effects, Holder, Tenure, Unavailable};
use crate::clock::Busy;
use crate::keyring::{Key, KeyError, Keyring, is_sealed};

pub(super) struct Claim {
    driver: Arc<Driver>,
    holder: Holder,
    /// Keeps the shard on this node meanwhile.
    _work: Option<TaskTrackerToken>,
    /// How to give it back.
    release: Option<Source>,
    /// What it was sealed with, once it has been opened.
    key: Option<Arc<Key>>,
}

impl Claim {
    fn new(driver: &Arc<Driver>, holder: &Holder, release: Source) -> Self {
        Self { driver: driver.clone(), holder: holder.clone(), _work: None, release: Some(release), key: None }
    }

    /// What follows from something sealed is sealed with the same key.
    fn settle(self, source: Source, mut effects: Effects, _busy: Option<Busy>) -> Settlement {
        if let Some(key) = &self.key {
            key.seal_effects(&mut effects);
        }
        Settlement { step: Step { source, effects }, claim: self, _busy }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.driver.give_back(&self.holder, self.release.take());
    }
}

/// A message that stays hidden until it is settled.
pub struct Held {
    pub message: Received,
    queue: QueueId,
    claim: Claim,
}

impl Held {
    pub(super) fn new(driver: &Arc<Driver>, holder: &Holder, queue: QueueId, message: Received) -> Self {
        let release = Source::released_message(queue, message.receipt.seq);
        Self { message, queue, claim: Claim::new(driver, holder, release) }
    }

    /// Puts the message in clear.
    pub(crate) fn open(&mut self, keyring: &Keyring) -> Result<(), KeyError> {
        self.claim.key = keyring.open_message(&mut self.message.stored)?;
        Ok(())
    }

    pub(crate) fn sealed_with(&self) -> Option<&Arc<Key>> {
        self.claim.key.as_ref()
    }

    pub fn settle(self, verdict: Verdict, effects: Effects) -> Settlement {
        let source = Source::Message { queue: self.queue, seq: self.message.receipt.seq, verdict };
        self.claim.settle(source, effects, None)
    }
}

/// A task that nobody else gets until it is finished. The test clock stands still meanwhile, so its holder must not
/// sleep in the server's time: it postpones the task instead.
pub struct Taken {
    pub key: TaskKey,
    pub payload: Bytes,
    lane: Lane,
    claim: Claim,
    busy: Busy,
}

impl Taken {
    pub(super) fn new(driver: &Arc<Driver>, holder: &Holder, lane: &Lane, Task { key, payload }: Task) -> Self {
        let claim = Claim::new(driver, holder, Source::released_task(lane, key));
        Self { key, payload, lane: lane.clone(), claim, busy: driver.clock.busy() }
    }

    pub(super) fn within(mut self, tenure: &Tenure) -> Self {
        self.claim._work = Some(tenure.work.token());
        self
    }

    /// Puts the payload in clear.
    pub(crate) fn open(&mut self, keyring: &Keyring) -> Result<(), KeyError> {
        if is_sealed(&self.payload) {
            (self.payload, self.claim.key) = keyring.open(&self.payload)?;
        }
        Ok(())
    }

    /// Removes the task, together with making `effects` happen.
    pub fn finish(self, effects: Effects) -> Settlement {
        let source = Source::Task { lane: self.lane, key: self.key, finished: true };
        self.claim.settle(source, effects, Some(self.busy))
    }

    /// Replaces the task by one in the same lane, together with making `effects` happen.
    pub fn postpone(self, due: Timestamp, payload: Bytes, mut effects: Effects) -> Settlement {
        effects.push((self.claim.driver.id, Effect::Schedule { lane: self.lane.clone(), due, id: None, payload }));
        self.finish(effects)
    }
}

/// What is to become of a claim. Nothing happens until it is committed.
#[must_use]
pub struct Settlement {
    step: Step,
    claim: Claim,
    _busy: Option<Busy>,
}

impl Settlement {
    pub async fn commit(self) -> Result<Outcome, Unavailable> {
        Ok(Self::commit_all(vec![self]).await?[0])
    }

    /// Commits it together with removing messages that were peeked at. If that cannot be, the claim is given back.
    pub(crate) async fn commit_extracting(
        self,
        queue: QueueId,
        positions: Vec<Position>,
    ) -> Result<Outcome, Unavailable> {
        let Self { step, mut claim, _busy } = self;
        let command = Command::Extract { queue, positions, step };
        let outcome = match claim.driver.exchange_with(&claim.holder, command, &Claims::Nothing).await?.1 {
            Reply::Transferred(outcomes) => outcomes[0],
            _ => Outcome::SourceGone,
        };
        claim.release.take_if(|_| outcome == Outcome::Applied);
        Ok(outcome)
    }

    /// Commits settlements of one shard together, in order. They are submitted at once, not when the future is polled.
    pub fn commit_all(all: Vec<Self>) -> impl Future<Output = Result<Vec<Outcome>, Unavailable>> + Send + use<> {
        let sent = all.first().map(|first| (first.claim.driver.clone(), first.claim.holder.clone()));
        let sent = sent.map(|(driver, holder)| {
            assert!(all.iter().all(|one| one.claim.driver.id == driver.id), "settlements of several shards");
            if all.iter().any(|one| one.claim.holder != holder) {
                return Err(Unavailable);
            }
            // Neither the test clock nor a move of the shard may see a gap between the claims' end and the submission.
            let _bridge = (driver.clock.busy(), all[0].claim._work.clone());
            let steps = all.into_iter().map(|Self { step, mut claim, .. }| {
                claim.release = None;
                step
            });
            driver.submit_to(&holder, Command::Transfer(steps.collect()), &Claims::Nothing)
        });
        async move {
            let Some(sent) = sent else { return Ok(Vec::new()) };
            match sent?.reply().await {
                Ok((_, Reply::Transferred(outcomes))) => Ok(outcomes),
                _ => Err(Unavailable),
            }
        }
    }
}

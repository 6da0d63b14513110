//! A queue at a remote. Its messages are leased, and each lease is renewed until the message is settled.
//!
//! Leases run in real time, as the remote's clock does.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use outbound::failure::Retry;
use outbound::remote::{Receive, Remote, RemoteFailure};
use parking_lot::Mutex;
use shard::Timestamp;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{Ask, Claimed, Fate, Outage};
use crate::engine::Engine;
use crate::pipes::scaling::retry_pause;

/// In one receive (AWS).
const MESSAGES_MAX: usize = 10;
/// Receives made side by side while there is a backlog (ours).
const RECEIVES_MAX: usize = 10;
/// A lease is the queue's visibility timeout, or this if that leaves too little time to renew it (ours).
const LEASE_MIN: Duration = Duration::from_secs(10);
const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);
/// Visibility timeouts are whole seconds (AWS).
const TIMEOUT_PRECISION: Duration = Duration::from_secs(1);
/// How long the queue's visibility timeout is remembered (ours).
const ATTRIBUTES_AGE_MAX: Duration = Duration::from_secs(60);
/// With the pauses between them, about a minute. A message that could not be deleted comes again.
const DELETE_ATTEMPTS: u32 = 16;
/// SQS's default, for a server that does not tell.
const VISIBILITY_TIMEOUT_DEFAULT: Duration = Duration::from_secs(30);

pub(in crate::pipes) struct RemoteQueue {
    shared: Arc<Shared>,
    _renewals: AbortOnDropHandle<()>,
}

struct Shared {
    remote: Arc<Remote>,
    arn: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// When to renew each lease, by receipt handle.
    renewals: HashMap<String, Instant>,
    visibility_timeout: Duration,
    attributes_read_at: Option<Instant>,
    last_received: usize,
    /// The heaviest message of the last receive that brought any.
    last_weight: usize,
    failures: u32,
}

impl State {
    fn lease(&self) -> Duration {
        self.visibility_timeout.max(LEASE_MIN)
    }
}

impl RemoteQueue {
    pub fn new(remote: Arc<Remote>, arn: &str) -> Self {
        let shared = Arc::new(Shared { remote, arn: arn.to_owned(), state: Mutex::default() });
        Self { _renewals: AbortOnDropHandle::new(tokio::spawn(shared.clone().keep_hidden())), shared }
    }

    pub(super) fn visibility_timeout(&self) -> Duration {
        self.shared.state.lock().visibility_timeout
    }

    pub(super) async fn receive(
        &self,
        ask: Ask,
        now: Timestamp,
        reached: impl FnOnce(),
    ) -> Result<Vec<Claimed>, Outage> {
        let received = self.shared.receive(ask, now, reached).await;
        let mut state = self.shared.state.lock();
        state.last_received = received.as_ref().map_or(0, Vec::len);
        state.last_weight = received.iter().flatten().map(Claimed::weight).max().unwrap_or(state.last_weight);
        let failures = std::mem::take(&mut state.failures);
        received.map_err(|failure| {
            // Reading the attributes again shows that the remote is back, without waiting for a message.
            (state.failures, state.attributes_read_at) = (failures.saturating_add(1), None);
            Outage { reason: format!("The source queue cannot be read: {failure}"), pause: Some(retry_pause(failures)) }
        })
    }

    pub(super) fn settle(
        &self,
        engine: &Engine,
        fates: Vec<(Claimed, Fate)>,
        flushed_at: Timestamp,
    ) -> impl Future<Output = ()> + Send + use<> {
        let (shared, stopping) = (self.shared.clone(), engine.stopping().clone());
        let left = (flushed_at + self.visibility_timeout()).since(engine.clock.now());
        let [mut done, mut failed, mut released] = [const { Vec::new() }; 3];
        let (home, mut remarks) = (engine.home_shard().clone(), Vec::new());
        for (claimed, fate) in fates {
            let Claimed::Remote(message) = claimed else { continue };
            let (receipts, said) = match fate {
                Fate::Done(said) => (&mut done, said),
                Fate::Failed(said) => (&mut failed, said),
                Fate::Released => (&mut released, Vec::new()),
            };
            remarks.extend(said);
            receipts.push(message.receipt_handle);
        }
        async move {
            // The handler may have set a timeout of its own, which any change from here would replace.
            let overlong = shared.let_run_out(failed, left);
            shared.show_after(&overlong, left).await;
            shared.show_after(&released, Duration::ZERO).await;
            shared.delete(&done, &stopping).await;
            _ = home.apply(remarks).await;
        }
    }
}

impl Shared {
    async fn receive(&self, ask: Ask, now: Timestamp, reached: impl FnOnce()) -> Result<Vec<Claimed>, RemoteFailure> {
        self.read_attributes().await?;
        reached();
        let (lease, last_received, last_weight) = {
            let state = self.state.lock();
            (state.lease(), state.last_received, state.last_weight)
        };
        // SQS takes no limit in bytes, so messages are taken to weigh what the last ones did.
        let wanted = ask.messages.min((ask.bytes / last_weight.max(1)).max(1));
        // Calls cost money, so only full answers earn more of them.
        let receives =
            if ask.wait_until.is_some() { 1 } else { (last_received / MESSAGES_MAX * 2).clamp(1, RECEIVES_MAX) };
        let wait = ask.wait_until.map_or(Duration::ZERO, |deadline| deadline.since(now));
        let calls = (0..wanted).step_by(MESSAGES_MAX).take(receives).map(async |first| {
            let receive = Receive { messages_max: wanted - first, wait, visibility_timeout: Some(lease) };
            let messages = self.remote.receive_messages(&self.arn, receive).await?;
            let renewal = Instant::now() + lease / 2;
            self.state.lock().renewals.extend(messages.iter().map(|message| (message.receipt_handle.clone(), renewal)));
            Ok(messages)
        });
        let (mut claimed, mut failure) = (Vec::new(), None);
        for answer in join_all(calls.collect::<Vec<_>>()).await {
            match answer {
                Ok(messages) => claimed.extend(messages.into_iter().map(|message| Claimed::Remote(message.into()))),
                Err(error) => failure = Some(error),
            }
        }
        failure.filter(|_| claimed.is_empty()).map_or(Ok(claimed), Err)
    }

    async fn read_attributes(&self) -> Result<(), RemoteFailure> {
        if self.state.lock().attributes_read_at.is_none_or(|at| at.elapsed() > ATTRIBUTES_AGE_MAX) {
            let attributes = self.remote.queue_attributes(&self.arn).await?;
            let seconds = attributes.get("VisibilityTimeout").and_then(|seconds| seconds.parse::<u16>().ok());
            let mut state = self.state.lock();
            state.visibility_timeout =
                seconds.map_or(VISIBILITY_TIMEOUT_DEFAULT, |count| Duration::from_secs(count.into()));
            state.attributes_read_at = Some(Instant::now());
        }
        Ok(())
    }

    async fn keep_hidden(self: Arc<Self>) {
        loop {
            tokio::time::sleep(RENEWAL_INTERVAL).await;
            let now = Instant::now();
            let (due, lease) = {
                let state = self.state.lock();
                let due = state.renewals.iter().filter(|(_, at)| **at <= now).map(|(receipt, _)| receipt.clone());
                (due.collect::<Vec<_>>(), state.lease())
            };
            let part = due.len().div_ceil(RECEIVES_MAX).max(MESSAGES_MAX);
            join_all(due.chunks(part).map(|receipts| self.renew(receipts, lease))).await;
        }
    }

    async fn renew(&self, receipts: &[String], lease: Duration) {
        let next = Instant::now() + lease / 2;
        let results = self.remote.change_visibility(&self.arn, &borrowed(receipts), lease).await;
        let renewals = &mut self.state.lock().renewals;
        for (receipt, _) in receipts.iter().zip(results).filter(|(_, result)| !is_worth_repeating(result)) {
            renewals.entry(receipt.clone()).and_modify(|at| *at = next);
        }
    }

    fn end_leases(&self, receipts: &[String]) {
        let renewals = &mut self.state.lock().renewals;
        receipts.iter().for_each(|receipt| _ = renewals.remove(receipt));
    }

    /// Stops renewing the leases. Returns those that would outlast `timeout`.
    fn let_run_out(&self, mut receipts: Vec<String>, timeout: Duration) -> Vec<String> {
        let mut state = self.state.lock();
        let (limit, after_renewal) = (Instant::now() + timeout + TIMEOUT_PRECISION, state.lease() / 2);
        receipts.retain(|receipt| state.renewals.remove(receipt).is_none_or(|at| at + after_renewal > limit));
        receipts
    }

    /// If this fails, the messages return when their leases run out.
    async fn show_after(&self, receipts: &[String], timeout: Duration) {
        self.end_leases(receipts);
        self.remote.change_visibility(&self.arn, &borrowed(receipts), timeout).await;
    }

    async fn delete(&self, receipts: &[String], stopping: &CancellationToken) {
        let (mut left, mut refusal) = (borrowed(receipts), None);
        for attempt in 0..DELETE_ATTEMPTS {
            let results = self.remote.delete_messages(&self.arn, &left).await;
            refusal = results.iter().find_map(|result| result.clone().err());
            left = left
                .into_iter()
                .zip(results)
                .filter(|(_, result)| is_worth_repeating(result))
                .map(|(one, _)| one)
                .collect();
            if left.is_empty() || stopping.run_until_cancelled(tokio::time::sleep(retry_pause(attempt))).await.is_none()
            {
                break;
            }
        }
        if let Some(refusal) = refusal {
            tracing::warn!(
                "{}: messages that were delivered could not be deleted, and will come again: {refusal}",
                self.arn
            );
        }
        self.end_leases(receipts);
    }
}

fn borrowed(receipts: &[String]) -> Vec<&str> {
    receipts.iter().map(String::as_str).collect()
}

fn is_worth_repeating(result: &Result<(), RemoteFailure>) -> bool {
    result.as_ref().is_err_and(|refusal| refusal.failure.retry != Retry::Never)
}

//! Hands messages to receivers.
//!
//! Receivers are served when a batch ends. So a waiting poll shares the commit of the send that woke it, and takes
//! all that the batch brought.

use std::collections::BTreeMap;
use std::time::Duration;

use super::chunk::{AttemptPart, Entry, Lease, Place};
use super::{Context, Queue, deduplication};
use crate::batch::Batch;
use crate::command::{Hide, Receipt, Receive, Received, Redrive, Refusal, Reply};
use crate::ids::{RequestId, Seq};
use crate::message::{self, DeduplicationKey, GroupKey, NewMessage};
use crate::time::Timestamp;
use crate::trail::{Change, TraceId};
use crate::transfer::{Effect, Fallback};

/// Loads that a receiver sits out to get a full batch: the tail, parked messages, and bodies. Then it takes what is there.
const PATIENCE_LOADS: u64 = 3;

struct Receiver {
    receive: Receive,
    patient_until_load: u64,
}

#[derive(Default)]
pub(super) struct Receivers {
    /// Not yet tried, or held up by a load.
    new: BTreeMap<RequestId, Receiver>,
    /// Long polls that found nothing. They cost nothing until the queue changes.
    waiting: BTreeMap<RequestId, Receiver>,
    loads: u64,
}

impl Receivers {
    pub fn note_load(&mut self) {
        self.loads += 1;
    }

    pub fn refuse_all(self, batch: &mut Batch) {
        for request in self.waiting.into_keys().chain(self.new.into_keys()) {
            batch.reply(request, Reply::Refused(Refusal::NoSuchQueue));
        }
    }
}

/// What the first receiver in line has to wait for.
pub(super) enum Stalled {
    /// Whatever this many of the next messages lack.
    OnNext(usize),
    OnChunks(Vec<Seq>),
}

enum Attempt {
    Answered(Reply),
    Nothing,
    Stalled(Stalled),
}

/// What lies ahead of receivers, in the order in which they would get it.
pub(super) enum Upcoming<'a> {
    Message {
        chunk: Seq,
        seq: Seq,
        entry: &'a Entry,
    },
    /// The group's next messages are on disk.
    Parked(GroupKey),
    /// The group's first message is delayed until then.
    Delayed(GroupKey, Timestamp),
}

#[derive(Default)]
struct Plan {
    picks: Vec<Seq>,
    /// Messages that have expired or used up their receives.
    spent: Vec<Seq>,
    sleepers: Vec<(GroupKey, Timestamp)>,
    /// A load would give more.
    is_cut_short: bool,
}

impl Queue {
    pub fn receive(&mut self, request: RequestId, receive: Receive) {
        let patient_until_load = self.receivers.loads + PATIENCE_LOADS;
        self.receivers.new.insert(request, Receiver { receive, patient_until_load });
    }

    /// Returns whether the receive was still unanswered.
    pub fn cancel(&mut self, request: RequestId) -> bool {
        self.receivers.waiting.remove(&request).or_else(|| self.receivers.new.remove(&request)).is_some()
    }

    pub(super) fn serve(&mut self, cx: &mut Context) -> Option<Stalled> {
        while let Some((request, receiver)) = self.receivers.waiting.pop_first() {
            let attempt = self.attempt(&receiver, cx);
            if let Attempt::Answered(reply) = attempt {
                cx.batch.reply(request, reply);
                continue;
            }
            self.receivers.waiting.insert(request, receiver);
            match attempt {
                Attempt::Stalled(stalled) => return Some(stalled),
                _ => break,
            }
        }
        while let Some((request, receiver)) = self.receivers.new.pop_first() {
            match self.attempt(&receiver, cx) {
                Attempt::Answered(reply) => cx.batch.reply(request, reply),
                Attempt::Nothing if receiver.receive.wait => _ = self.receivers.waiting.insert(request, receiver),
                Attempt::Nothing => cx.batch.reply(request, Reply::Received(Vec::new())),
                Attempt::Stalled(stalled) => {
                    self.receivers.new.insert(request, receiver);
                    return Some(stalled);
                }
            }
        }
        None
    }

    fn attempt(&mut self, Receiver { receive, patient_until_load }: &Receiver, cx: &mut Context) -> Attempt {
        if let Hide::For { timeout, attempt: Some(key) } = receive.hide
            && let Some(repeated) = self.repeat(key, timeout, cx)
        {
            return repeated;
        }
        let max = receive.max_messages.min(cx.in_flight_max.saturating_sub(self.groups.totals().in_flight));
        if max == 0 {
            let is_told = !receive.wait && !self.fifo();
            return if is_told { Attempt::Answered(Reply::Refused(Refusal::OverLimit)) } else { Attempt::Nothing };
        }
        let plan = loop {
            let plan = self.plan(max, receive, cx);
            if plan.spent.is_empty() && plan.sleepers.is_empty() {
                break plan;
            }
            plan.sleepers.into_iter().for_each(|(group, until)| self.groups.sleep(group, until));
            if plan.spent.into_iter().try_for_each(|seq| self.retire(seq, receive.redrive.as_ref(), cx)).is_err() {
                return Attempt::Answered(Reply::Refused(Refusal::Corrupt));
            }
        };
        if plan.is_cut_short && (plan.picks.is_empty() || self.receivers.loads < *patient_until_load) {
            Attempt::Stalled(Stalled::OnNext(max))
        } else if plan.picks.is_empty() {
            Attempt::Nothing
        } else {
            Attempt::Answered(Reply::Received(self.hand_out(&plan.picks, receive.hide, cx)))
        }
    }

    pub(super) fn upcoming(&self, per_group: usize, now: Timestamp) -> impl Iterator<Item = Upcoming<'_>> {
        let (fifo, delay) = (self.fifo(), self.record.settings.delay);
        self.groups.line().flat_map(move |(key, group)| {
            let ready = group.receivable(fifo).map(|seq| {
                let (chunk, entry) = self.chunks.find(seq).expect("a listed message is in memory");
                Upcoming::Message { chunk, seq, entry }
            });
            let all = ready.chain(group.continues_on_disk(fifo).then_some(Upcoming::Parked(key)));
            // A delayed message ends the group's turn, and is itself shown only if it is the first.
            all.take(per_group).enumerate().scan(false, move |ended, (index, upcoming)| match upcoming {
                _ if *ended => None,
                Upcoming::Message { entry, .. }
                    if fifo && !delay.is_zero() && entry.lease.is_none() && entry.sent_at + delay > now =>
                {
                    *ended = true;
                    (index == 0).then_some(Upcoming::Delayed(key, entry.sent_at + delay))
                }
                _ => Some(upcoming),
            })
        })
    }

    fn plan(&self, max: usize, receive: &Receive, cx: &Context) -> Plan {
        let (mut plan, mut bytes) = (Plan::default(), 0);
        for upcoming in self.upcoming(usize::MAX, cx.now) {
            match upcoming {
                Upcoming::Delayed(group, until) => plan.sleepers.push((group, until)),
                Upcoming::Message { seq, entry, .. } if self.has_expired(entry, cx) => plan.spent.push(seq),
                Upcoming::Message { chunk, seq, entry } if self.chunks.message(chunk, seq, &cx.cache).is_some() => {
                    // As on AWS, a dead letter is delivered here before it moves on, so a ring of policies cannot spin.
                    let redrive = receive.redrive.as_ref().filter(|_| entry.lease.is_some());
                    if redrive.is_some_and(|policy| entry.receive_count >= policy.max_receive_count) {
                        plan.spent.push(seq);
                        continue;
                    }
                    bytes += entry.size as usize;
                    if bytes > receive.max_bytes && !plan.picks.is_empty() {
                        return plan;
                    }
                    plan.picks.push(seq);
                    if plan.picks.len() == max {
                        return plan;
                    }
                }
                Upcoming::Message { .. } | Upcoming::Parked(_) => return Plan { is_cut_short: true, ..plan },
            }
        }
        Plan { is_cut_short: self.has_tail(cx.now), ..plan }
    }

    /// Removes a message that has expired, or moves one that has used up its receives to the dead-letter queue.
    fn retire(&mut self, seq: Seq, redrive: Option<&Redrive>, cx: &mut Context) -> Result<(), crate::Corrupt> {
        let (chunk, &entry) = self.chunks.find(seq).expect("a planned message is in memory");
        if let Some(redrive) = redrive.filter(|_| !self.has_expired(&entry, cx)) {
            let stored = self.chunks.message(chunk, seq, &cx.cache).expect("a planned body is in memory");
            let message = NewMessage {
                stored: message::as_dead_letter(stored, &redrive.source_arn, self.fifo())?,
                group: entry.group,
                deduplication: None,
                delay: Some(Duration::ZERO),
                sent_at: if self.fifo() { cx.now } else { entry.sent_at },
                receive_count: entry.receive_count,
                first_received_at: entry.first_received_at,
                is_dead_letter: true,
            };
            cx.trail.mark_message(
                &message,
                self.record.id,
                seq,
                Change::DeadLettered { receives: entry.receive_count },
            );
            let (to, fallback) = (redrive.dead_letter_queue, Fallback::Return(self.address(cx)));
            let arrival = (to.shard, Effect::Enqueue { queue: to.id, message, fallback });
            cx.moves.push(match redrive.through.clone() {
                Some(lane) => {
                    (cx.shard, Effect::Schedule { lane, due: cx.now, id: None, payload: crate::encode(&arrival) })
                }
                None => arrival,
            });
        } else {
            cx.trail.mark_position(self.record.id, seq, Change::Expired);
        }
        self.remove(seq, &entry);
        Ok(())
    }

    fn hand_out(&mut self, picks: &[Seq], hide: Hide, cx: &mut Context) -> Vec<Received> {
        let (mut received, mut groups) = (Vec::with_capacity(picks.len()), Vec::new());
        for (position, &seq) in picks.iter().enumerate() {
            let (chunk, &entry) = self.chunks.find(seq).expect("a planned message is in memory");
            let counted = entry.counted(cx.now);
            received.push(self.describe(chunk, seq, &counted, cx).expect("a planned body is in memory"));
            if groups.last() != Some(&entry.group) {
                groups.push(entry.group);
            }
            self.forget_attempt(&entry);
            match hide {
                Hide::UntilSettled => self.place(seq, Place::Held { since: cx.now, visible_at: None }),
                Hide::For { timeout, attempt } => {
                    let id = TraceId::of_message(&received[position].stored);
                    cx.trail.mark(id, self.record.id, seq, Change::Received { count: counted.receive_count });
                    let (position, count) = (position as u8, picks.len() as u8);
                    let attempt = attempt.map(|key| AttemptPart { key, position, count });
                    self.lease(seq, counted, Lease { received_at: cx.now, visible_at: cx.now + timeout, attempt });
                }
            }
        }
        if let Hide::For { attempt: Some(key), .. } = hide {
            self.attempts.insert(key, (cx.now, picks.iter().copied().map(Some).collect()));
        }
        groups.into_iter().for_each(|group| self.groups.send_to_back(group));
        self.paging.note_received(picks.len());
        received
    }

    fn describe(&self, chunk: Seq, seq: Seq, entry: &Entry, cx: &Context) -> Option<Received> {
        Some(Received {
            receipt: Receipt { seq, receive_count: entry.receive_count },
            sent_at: entry.sent_at,
            first_received_at: entry.first_received_at?,
            stored: self.chunks.message(chunk, seq, &cx.cache)?.clone(),
        })
    }

    /// Hides a message. This is stored, or a crash would unlock its group and forget that it is poison.
    pub(super) fn lease(&mut self, seq: Seq, entry: Entry, lease: Lease) {
        self.chunks.write(seq, Some(Entry { lease: Some(lease), ..entry }));
        self.place(seq, Place::Hidden { until: lease.visible_at });
        self.record.leased_to = self.record.leased_to.max(seq.plus(1));
    }

    /// Answers a receive attempt as before, if none of its messages has been touched since.
    fn repeat(&mut self, key: DeduplicationKey, timeout: Duration, cx: &Context) -> Option<Attempt> {
        let (_, messages) = self.attempts.get(&key).filter(|(at, _)| cx.now < *at + deduplication::WINDOW)?;
        let find =
            |seq: &Option<Seq>| self.chunks.find((*seq)?).map(|(chunk, entry)| Some((chunk, (*seq)?, *entry)))?;
        let messages: Vec<_> = messages.iter().map(find).collect::<Option<_>>()?;
        let described = messages.iter().map(|(chunk, seq, entry)| self.describe(*chunk, *seq, entry, cx));
        let Some(received) = described.collect() else {
            return Some(Attempt::Stalled(Stalled::OnChunks(messages.iter().map(|(chunk, ..)| *chunk).collect())));
        };
        for (_, seq, entry) in messages {
            let lease = entry.lease.expect("it was received");
            self.lease(seq, entry, Lease { visible_at: cx.now + timeout, ..lease });
        }
        Some(Attempt::Answered(Reply::Received(received)))
    }

    /// The message is being deleted, changed or received again, so the attempt that returned it cannot be repeated.
    pub(super) fn forget_attempt(&mut self, entry: &Entry) {
        if let Some(Lease { received_at, attempt: Some(part), .. }) = entry.lease
            && self.attempts.get(&part.key).is_some_and(|(at, _)| *at == received_at)
        {
            self.attempts.remove(&part.key);
        }
    }

    /// An attempt is whole again only if each of its messages still names it. An id that was reused keeps its last use.
    pub(super) fn recover_attempt(&mut self, part: AttemptPart, received_at: Timestamp, seq: Seq) {
        let blank = || (received_at, vec![None; part.count.into()]);
        let attempt = self.attempts.entry(part.key).or_insert_with(blank);
        if attempt.0 < received_at {
            *attempt = blank();
        }
        if let Some(slot) = attempt.1.get_mut(usize::from(part.position)).filter(|_| attempt.0 == received_at) {
            *slot = Some(seq);
        }
    }
}

//! Random commands, crashes and late loads against a queue that is a plain list.
//!
//! The memory limits are tiny, so that a few dozen messages are enough to be parked, paged and evicted.

use std::collections::BTreeMap;
use std::time::Duration;

use queuebridge_shard::*;

use crate::sim::*;

const STEPS: usize = 400;
const TICK_SECONDS: u64 = 6;
const DEDUPLICATION_WINDOW: Duration = Duration::from_secs(300);

#[derive(Clone, Debug)]
struct Modelled {
    body: String,
    group: Option<String>,
    sent_at: Timestamp,
    own_delay: Duration,
    receives: u32,
    /// `Some` once it has been received.
    visible_at: Option<Timestamp>,
    held: bool,
}

/// Time moves in ticks and retention ends early in a tick, so the seconds by which expiry lags never show.
struct Test {
    sim: Sim,
    queue: QueueAddress,
    settings: QueueSettings,
    redrive: Option<Redrive>,
    groups: u32,
    messages: Vec<Modelled>,
    sent: usize,
    deduplication: BTreeMap<u32, Sent>,
    receipts: Vec<(String, Receipt)>,
    holds: Vec<Received>,
    /// Whether background work has caught up, so that the queue must give all that the model has.
    is_settled: bool,
}

impl Test {
    fn new(seed: u64, fifo: bool) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (window, cache_bytes) = (rng.choice([1, 2, 5, 40, 4096]).unwrap(), rng.choice([0, 900, 1 << 20]).unwrap());
        let limits =
            Limits { window, cache_bytes, lane_bytes: rng.choice([1, 400, 1 << 20]).unwrap(), ..Limits::default() };
        let mut sim = Sim::new(rng.u64(..), limits);
        let redrive = rng.bool().then(|| Redrive {
            max_receive_count: rng.u32(1..4),
            dead_letter_queue: sim.create(rng.choice([HOME, AWAY]).unwrap(), 2, settings(fifo)),
            source_arn: "source".into(),
            through: None,
        });
        let settings = QueueSettings { retention: seconds(rng.choice([181, 901, 9001]).unwrap()), ..settings(fifo) };
        let (queue, groups) = (sim.create(HOME, 1, settings), rng.choice([1, 2, 6, 50]).unwrap());
        let (messages, deduplication, receipts, holds) = Default::default();
        Self {
            sim,
            queue,
            settings,
            redrive,
            groups,
            messages,
            sent: 0,
            deduplication,
            receipts,
            holds,
            is_settled: true,
        }
    }

    fn run(mut self) {
        let send_weight = self.sim.rng.u8(8..40);
        for _ in 0..STEPS {
            match self.sim.rng.u8(..100) {
                roll if roll < send_weight => self.send(),
                0..55 => self.receive(),
                55..72 => self.delete(),
                72..77 => self.change_visibility(),
                77..84 => self.settle_holds(),
                84..92 => self.pass_time(),
                92..95 => self.crash(),
                95 => self.configure(),
                96 if self.sim.rng.u8(..4) == 0 => self.purge(),
                _ => self.check_depth(),
            }
            if self.sim.rng.u8(..25) == 0 {
                self.peek_and_extract();
            }
            while self.sim.rng.bool() && self.sim.step_load(HOME) {}
        }
        self.finish();
    }

    fn is_in_flight(&self, message: &Modelled) -> bool {
        message.held || message.visible_at.is_some_and(|at| at > self.sim.now)
    }

    fn is_delayed(&self, message: &Modelled) -> bool {
        let delay = if self.settings.fifo { self.settings.delay } else { message.own_delay };
        message.visible_at.is_none() && !message.held && message.sent_at + delay > self.sim.now
    }

    fn is_available(&self, index: usize) -> bool {
        let message = &self.messages[index];
        let blocks =
            |other: &Modelled| other.group == message.group && (self.is_in_flight(other) || self.is_delayed(other));
        let rivals = if self.settings.fifo { &self.messages[..=index] } else { &self.messages[index..=index] };
        !rivals.iter().any(blocks)
    }

    fn is_poison(&self, message: &Modelled) -> bool {
        self.redrive.as_ref().is_some_and(|redrive| message.receives >= redrive.max_receive_count)
    }

    fn position(&self, body: &str) -> Option<usize> {
        self.messages.iter().position(|message| message.body == body)
    }

    fn send(&mut self) {
        let (now, fifo) = (self.sim.now, self.settings.fifo);
        let (mut batch, mut keys) = (Vec::new(), Vec::new());
        for _ in 0..self.sim.rng.usize(1..=10) {
            let rng = &mut self.sim.rng;
            self.sent += 1;
            let body = format!("{}{}", self.sent, ".".repeat(rng.usize(..60)));
            let group = (fifo || (self.groups > 1 && rng.bool())).then(|| rng.u32(..self.groups).to_string());
            let delay = (!fifo && rng.u8(..6) == 0).then(|| seconds(TICK_SECONDS * rng.u64(..10)));
            let key = if rng.u8(..8) == 0 { rng.u32(..5) } else { 5 + self.sent as u32 };
            let deduplication = fifo.then(|| DeduplicationKey::of("", &key.to_string()));
            batch.push(NewMessage { delay, deduplication, ..self.sim.message(&body, group.as_deref()) });
            let own_delay = delay.unwrap_or(self.settings.delay);
            keys.push((
                key,
                Modelled { body, group, sent_at: now, own_delay, receives: 0, visible_at: None, held: false },
            ));
        }
        if !fifo && self.sim.rng.bool() {
            // Whatever comes next shares this commit.
            self.sim.submit(HOME, Command::Send(self.queue.id, batch));
            return self.messages.extend(keys.into_iter().map(|(_, message)| message));
        }
        let Reply::Sent(answers) = self.sim.call(HOME, Command::Send(self.queue.id, batch)) else { panic!() };
        for ((key, message), sent) in keys.into_iter().zip(answers) {
            match self.deduplication.get(&key).filter(|first| fifo && now < first.sent_at + DEDUPLICATION_WINDOW) {
                Some(first) => assert_eq!(sent, Sent { duplicate: true, ..*first }),
                None => {
                    assert!(!sent.duplicate);
                    self.deduplication.insert(key, sent);
                    self.messages.push(message);
                }
            }
        }
    }

    fn receive(&mut self) {
        let rng = &mut self.sim.rng;
        let (max, timeout, hold) = (rng.usize(1..=10), TICK_SECONDS * rng.u64(1..20), rng.u8(..4) == 0);
        let mut request = Receive { redrive: self.redrive.clone(), ..receive(max, timeout) };
        if hold {
            request.hide = Hide::UntilSettled;
        }
        let received = self.sim.receive(self.queue, request);
        assert!(received.len() <= max);
        self.collect_dead_letters();

        let mut available: Vec<_> = (0..self.messages.len()).filter(|index| self.is_available(*index)).collect();
        assert!(!self.is_settled || !received.is_empty() || available.is_empty(), "{available:?} were withheld");
        for message in received {
            let index = self.position(body(&message)).expect("a message came back from the dead");
            let same_group = |other: &usize| self.messages[*other].group == self.messages[index].group;
            let turn =
                available.iter().position(|other| if self.settings.fifo { same_group(other) } else { *other == index });
            assert_eq!(turn.map(|turn| available.remove(turn)), Some(index), "not available, or out of order");
            assert!(!self.is_poison(&self.messages[index]));
            let modelled = &mut self.messages[index];
            assert_eq!((message.receipt.receive_count, message.sent_at), (modelled.receives + 1, modelled.sent_at));
            if hold {
                modelled.held = true;
                self.holds.push(message);
            } else {
                modelled.receives += 1;
                modelled.visible_at = Some(self.sim.now + seconds(timeout));
                self.receipts.push((modelled.body.clone(), message.receipt));
            }
        }
    }

    /// Which poison messages a receive comes across is the queue's choice, but each must arrive exactly once.
    fn collect_dead_letters(&mut self) {
        let Some(Redrive { dead_letter_queue, .. }) = self.redrive else { return };
        self.sim.forward(HOME, AWAY, false);
        for message in self.sim.drain(dead_letter_queue) {
            let index = self.position(body(&message)).expect("a dead letter came twice");
            assert!(self.is_available(index) && self.is_poison(&self.messages[index]));
            assert_eq!(message.receipt.receive_count, self.messages.remove(index).receives + 1);
            assert_eq!(Message::decode(&message.stored).unwrap().envelope.dead_letter_source, Some("source"));
        }
    }

    /// A recent receipt, with where its message is and whether it still counts.
    fn pick_receipt(&mut self) -> Option<(Receipt, Option<(usize, bool)>)> {
        let index = self.sim.rng.choice(self.receipts.len().saturating_sub(25)..self.receipts.len())?;
        let (body, receipt) = self.receipts.remove(index);
        let is_current = |index: usize| {
            let message = &self.messages[index];
            !self.settings.fifo
                || (self.is_in_flight(message) && !message.held && message.receives == receipt.receive_count)
        };
        Some((receipt, self.position(&body).map(|index| (index, is_current(index)))))
    }

    fn expect_settled(&mut self, command: Command, expected: Option<Result<(), ReceiptError>>) {
        let Reply::Settled(results) = self.sim.call(HOME, command) else { panic!() };
        assert!(expected.is_none_or(|expected| results == [expected]), "{results:?}, not {expected:?}");
    }

    fn delete(&mut self) {
        for _ in 0..self.sim.rng.usize(1..=12) {
            let Some((receipt, found)) = self.pick_receipt() else { return };
            let expected = match found {
                Some((index, true)) => {
                    self.messages.remove(index);
                    Some(Ok(()))
                }
                Some((_, false)) => Some(Err(ReceiptError::Expired)),
                None => self.is_settled.then_some(Ok(())),
            };
            self.expect_settled(Command::Delete(self.queue.id, vec![receipt]), expected);
        }
    }

    fn change_visibility(&mut self) {
        let Some((receipt, found)) = self.pick_receipt() else { return };
        let timeout = seconds(TICK_SECONDS * self.sim.rng.u64(..3));
        let expected = match found {
            Some((index, _)) if self.messages[index].held => return,
            Some((index, true)) => {
                self.messages[index].visible_at = Some(self.sim.now + timeout);
                Some(Ok(()))
            }
            Some((_, false)) => Some(Err(ReceiptError::Expired)),
            None => (self.is_settled && self.settings.fifo).then_some(Err(ReceiptError::Gone)),
        };
        self.expect_settled(Command::ChangeVisibility(self.queue.id, vec![(receipt, timeout)]), expected);
    }

    fn settle_holds(&mut self) {
        let mut steps = Vec::new();
        for message in std::mem::take(&mut self.holds) {
            let retry = Verdict::Retry { visible_at: self.sim.now + seconds(TICK_SECONDS * self.sim.rng.u64(..5)) };
            let verdict = self.sim.rng.choice([Verdict::Delete, Verdict::Delete, Verdict::Release, retry]).unwrap();
            let source = Source::Message { queue: self.queue.id, seq: message.receipt.seq, verdict };
            steps.push(Step { source, effects: Vec::new() });
            let Some(index) = self.position(body(&message)) else { continue };
            let modelled = &mut self.messages[index];
            modelled.held = false;
            match verdict {
                Verdict::Delete => drop(self.messages.remove(index)),
                Verdict::Defer { visible_at } => modelled.visible_at = Some(visible_at),
                Verdict::Release => modelled.visible_at = Some(self.sim.now),
                Verdict::Retry { visible_at } => {
                    (modelled.receives, modelled.visible_at) = (modelled.receives + 1, Some(visible_at));
                }
            }
        }
        self.sim.submit(HOME, Command::Transfer(steps));
    }

    fn pass_time(&mut self) {
        self.sim.now = self.sim.now + seconds(TICK_SECONDS * self.sim.rng.choice([1, 1, 2, 6, 20]).unwrap());
        self.messages.retain(|message| message.sent_at + self.settings.retention > self.sim.now);
        self.maybe_settle();
    }

    fn maybe_settle(&mut self) {
        self.is_settled = self.sim.rng.bool();
        if self.is_settled {
            self.sim.settle(HOME);
        }
    }

    fn crash(&mut self) {
        self.sim.commit(HOME);
        // None of these is committed, so none may show.
        let doomed = self.sim.message("doomed", Some("0"));
        self.sim.submit(HOME, Command::Send(self.queue.id, vec![doomed]));
        self.sim
            .submit(HOME, Command::Delete(self.queue.id, self.receipts.iter().map(|(_, receipt)| *receipt).collect()));
        self.sim.submit(HOME, Command::Receive(self.queue.id, receive(10, 1000)));
        let now = self.sim.now;
        self.sim.node(HOME).shard.flush(now).unwrap();
        self.sim.crash(HOME);
        self.holds.clear();
        self.messages.iter_mut().for_each(|message| message.held = false);
        self.maybe_settle();
    }

    fn configure(&mut self) {
        self.settings.delay = seconds(self.sim.rng.choice([0, 0, 12, 90]).unwrap());
        self.sim.submit(HOME, Command::Configure(self.queue.id, self.settings));
    }

    fn purge(&mut self) {
        self.sim.submit(HOME, Command::Purge { queue: self.queue.id, spacing: Duration::ZERO });
        self.messages.clear();
        self.deduplication.clear();
    }

    fn check_depth(&mut self) {
        self.sim.settle(HOME);
        self.is_settled = true;
        let depth = self.sim.depth(self.queue);
        let count = |has: fn(&Self, &Modelled) -> bool| self.messages.iter().filter(|m| has(self, m)).count() as u64;
        assert_eq!(depth.visible + depth.in_flight + depth.delayed, self.messages.len() as u64);
        assert_eq!(depth.in_flight, count(Self::is_in_flight));
        // Raising a FIFO queue's delay counts messages that were received meanwhile as delayed too.
        let delayed = count(Self::is_delayed);
        assert!(
            depth.delayed == delayed || (self.settings.fifo && depth.delayed > delayed),
            "{depth:?}, not {delayed}"
        );
        let counts = |m: &&Modelled| self.settings.fifo || (m.receives < 3 && !self.is_delayed(m));
        let mut counted = self.messages.iter().filter(counts);
        // A message with a delay of its own takes its place when that ends, so it may be behind younger ones.
        let undelayed = counted.clone().find(|m| self.settings.fifo || m.own_delay.is_zero());
        let is_first = |m: &Modelled| undelayed.is_none_or(|first| m.sent_at <= first.sent_at);
        match depth.oldest {
            Some(oldest) => assert!(counted.any(|m| is_first(m) && m.sent_at == oldest), "{oldest:?} {undelayed:?}"),
            None => assert_eq!(counted.count(), 0),
        }
    }

    fn peek_and_extract(&mut self) {
        // A delay that ends between two pages would move its message past the reader.
        if self.messages.iter().any(|message| !self.settings.fifo && !message.own_delay.is_zero()) {
            self.sim.settle(HOME);
        }
        let max = self.sim.rng.choice([3, 40, 1000]).unwrap();
        let peeked = self.sim.peek(self.queue, max);
        assert_eq!(peeked.len(), self.messages.len());
        let (mut chosen, mut is_free) = (Vec::new(), true);
        for (place, message) in peeked.iter().enumerate() {
            let index = self.position(Message::decode(&message.stored).unwrap().content.body).unwrap();
            let modelled = &self.messages[index];
            assert!(!self.settings.fifo || index == place);
            assert_eq!((message.receive_count, message.sent_at), (modelled.receives, modelled.sent_at));
            assert_eq!(matches!(message.standing, Standing::InFlight { .. }), self.is_in_flight(modelled));
            assert_eq!(matches!(message.standing, Standing::Delayed { .. }), self.is_delayed(modelled));
            let odds = if self.is_in_flight(modelled) { 100 } else { 6 };
            if let Some(position) = message.position.filter(|_| self.sim.rng.u8(..odds) == 0) {
                is_free &= !self.is_in_flight(modelled);
                chosen.push((position, modelled.body.clone()));
            }
        }
        let positions = chosen.iter().map(|(position, _)| *position).collect();
        let step = Step { source: Source::Outside, effects: Vec::new() };
        let reply = self.sim.call(HOME, Command::Extract { queue: self.queue.id, positions, step });
        assert!(matches!(reply, Reply::Transferred(outcomes) if (outcomes == [Outcome::Applied]) == is_free));
        self.messages.retain(|message| !is_free || chosen.iter().all(|(_, body)| *body != message.body));
    }

    /// All that the model still has can be received, and then nothing is left on disk but counters.
    fn finish(mut self) {
        self.crash();
        self.sim.now = self.sim.now + seconds(20 * TICK_SECONDS);
        self.pass_time();
        self.check_depth();
        let mut left: Vec<_> = bodies(&self.sim.drain(self.queue)).into_iter().map(String::from).collect();
        let mut expected: Vec<_> = self.messages.iter().map(|message| message.body.clone()).collect();
        left.sort();
        expected.sort();
        assert_eq!(left, expected);
        // What is filed of failures outlives its messages on purpose.
        Lane::failures(self.sim.now).for_each(|lane| _ = self.sim.submit(HOME, Command::DropLane(lane)));
        self.sim.advance(seconds(1000));
        self.sim.take(HOME, &Lane::Outbox(AWAY), 1);
        let queues = self.sim.node(HOME).shard.queues().count();
        assert_eq!(self.sim.node(HOME).disk.len(), 1 + queues, "records were left behind");
    }
}

#[test]
fn a_standard_queue_agrees_with_the_model() {
    crate::for_each_seed(150, |seed| Test::new(seed, false).run());
}

#[test]
fn a_fifo_queue_agrees_with_the_model() {
    crate::for_each_seed(150, |seed| Test::new(seed, true).run());
}

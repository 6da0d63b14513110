//! Producers and consumers. Each records what it is about to ask, because it may never hear the answer.

use std::sync::Arc;
use std::time::Duration;

use engine::access::{Context, Identity};
use engine::buses::{self, Sender};
use engine::queues::{Draft, Queue};
use engine::{CallError, Effects, Engine};
use shard::{Message, Receipt, Received, Timestamp};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::definitions::{CLIENT_SOURCE, REGION};
use crate::history::{Answer, Event, Item, Letter, is_redriven, mark, marked_in};
use crate::plan::{COLOURS, Place, Sink, Stop, one_in, pick};
use crate::world::{World, millis_below};

/// Few enough that deduplication ids repeat by chance.
const KEYS: u32 = 200;
const CONSUMERS: usize = 2;

/// Someone who uses one process of the server.
#[derive(Clone)]
pub struct User {
    pub world: Arc<World>,
    pub engine: Arc<Engine>,
}

pub fn letter(queue: &Queue, received: &Received) -> Letter {
    let Message { envelope, content } = Message::decode(&received.stored).expect("a stored message is whole");
    Letter {
        item: marked_in(content.body),
        stay: Some((queue.address.id, received.receipt.seq)),
        receives: received.receipt.receive_count,
        sent_at: received.sent_at,
        is_redriven: is_redriven(envelope.deduplication_id),
    }
}

impl User {
    pub fn queue(&self, place: Place) -> Option<Arc<Queue>> {
        self.engine.catalog.get(&self.world.plan.queue_arn(place))
    }

    /// They work until the weather is calm.
    pub fn start_clients(&self, clients: &mut JoinSet<()>) {
        let plan = &self.world.plan;
        let queued = (0..plan.lines.len()).filter(|line| !plan.lines[*line].starts_at_rule());
        let on_the_bus = plan.lines.iter().any(|line| line.starts_at_rule()).then_some(None);
        for line in queued.map(Some).chain(on_the_bus) {
            clients.spawn(self.clone().produce(line));
        }
        for stop in plan.stops().filter(|stop| plan.sink(*stop) == Some(Sink::Clients)) {
            (0..CONSUMERS).for_each(|_| _ = clients.spawn(self.clone().consume(stop)));
        }
    }

    /// One request at a time, so a group's order is that of its items' numbers.
    async fn produce(self, line: Option<usize>) {
        while !self.world.is_calm() {
            let count = if one_in(25) { 40 } else { fastrand::usize(1..=5) };
            let keys: Vec<_> = (0..count).map(|_| fastrand::u32(..KEYS)).collect();
            // As an SDK does, it tries again with the same deduplication ids.
            if !self.offer(line, &keys).await {
                sleep(millis_below(1000)).await;
                self.offer(line, &keys).await;
            }
            sleep(millis_below(pick([10, 3000, 6000]))).await;
        }
    }

    /// Returns whether there was an answer.
    async fn offer(&self, line: Option<usize>, keys: &[u32]) -> bool {
        let first = self.world.next_item();
        let answers = match line {
            Some(line) => self.send(line, keys).await,
            None => self.put(keys).await,
        };
        for (item, answer) in (first..).zip(answers.iter().flatten()) {
            self.world.record(Event::Sent(item, *answer));
        }
        answers.is_some()
    }

    /// Returns its body and its group.
    fn new_item(&self, line: Option<usize>, key: u32) -> (String, String) {
        let groups = line.map_or(0, |line| self.world.plan.lines[line].groups);
        let (colour, group) = (fastrand::u8(..COLOURS), fastrand::u8(..groups.max(1)));
        let mark = mark(self.world.next_item());
        self.world.record(Event::Sending { line, colour, group, key });
        (format!(r#"{{"mark":"{mark}","colour":"c{colour}","group":"g{group}"}}"#), format!("g{group}"))
    }

    async fn send(&self, line: usize, keys: &[u32]) -> Option<Vec<Answer>> {
        let (queue, planned) = (self.queue(Place::Queue(Stop { line, position: 0 }))?, &self.world.plan.lines[line]);
        let prepare = |key: &u32| {
            let ((body, group), id) = (self.new_item(Some(line), *key), mark(*key as Item));
            let draft = Draft {
                body: &body,
                group: (planned.groups > 0).then_some(&group),
                deduplication_id: planned.is_fifo.then_some(&id),
                delay: (!planned.is_fifo && one_in(8)).then(|| Duration::from_secs(fastrand::u64(..10))),
                ..Draft::default()
            };
            queue.prepare(&self.engine, draft, self.engine.clock.now()).expect("the message is valid").message
        };
        match self.engine.shard(queue.address.shard).send(queue.address.id, keys.iter().map(prepare).collect()).await {
            Ok(sent) => {
                Some(sent.iter().map(|one| if one.duplicate { Answer::Duplicate } else { Answer::Accepted }).collect())
            }
            Err(CallError::Refused(_)) => Some(vec![Answer::Refused; keys.len()]),
            Err(CallError::Unavailable(_)) => None,
        }
    }

    async fn put(&self, keys: &[u32]) -> Option<Vec<Answer>> {
        let (plan, mut effects) = (&self.world.plan, Effects::new());
        let root = Identity::root("aws", &plan.account);
        for key in keys {
            let (detail, _) = self.new_item(None, *key);
            let entry = buses::Entry {
                account: &plan.account,
                region: REGION,
                source: Some(CLIENT_SOURCE),
                detail_type: Some("order"),
                detail: Some(&detail),
                ..Default::default()
            };
            let (stamped, sender) = (entry.stamp(self.engine.clock.now()), Sender::Client(&root, Context::INTERNAL));
            let event = stamped.event().expect("the event is valid");
            buses::put(&self.engine, &plan.bus_arn(), &event, &sender, &mut effects).expect("the root may put events");
        }
        self.engine.apply(effects).await.ok().map(|()| vec![Answer::Accepted; keys.len()])
    }

    async fn consume(self, stop: Stop) {
        while !self.world.is_calm() {
            sleep(millis_below(pick([10, 500, 4000]))).await;
            let Some(queue) = self.queue(Place::Queue(stop)) else { continue };
            let (asked, asked_at) = (self.world.next_position(), self.engine.clock.now());
            let receive = queue.receive(&self.engine, fastrand::usize(1..=10));
            let Ok(received) =
                queue.read(&self.engine, receive, Duration::from_secs(pick([0, 1, 5])), |_| Ok(())).await
            else {
                continue;
            };
            let letters: Vec<_> = received.iter().map(|one| letter(&queue, one)).collect();
            self.world.record(Event::Received { stop, asked, asked_at, letters: letters.clone() });
            sleep(millis_below(pick([1, 50, 50, 3000]))).await;
            let hidden_until = asked_at + queue.visibility_timeout();
            for (one, letter) in received.iter().zip(letters) {
                match fastrand::u8(..10) {
                    0 => {}
                    1 => self.change_visibility(&queue, one.receipt, hidden_until).await,
                    _ => self.delete(&queue, stop.line, letter.item, one.receipt, hidden_until).await,
                }
            }
        }
    }

    async fn change_visibility(&self, queue: &Queue, receipt: Receipt, hidden_until: Timestamp) {
        let (stay, timeout) = ((queue.address.id, receipt.seq), Duration::from_secs(pick([0, 0, 10])));
        self.world.record(Event::ChangingVisibility(stay));
        let shard = self.engine.shard(queue.address.shard);
        let answer = shard.change_visibility(queue.address.id, vec![(receipt, timeout)]).await;
        if answer.is_ok() && self.engine.clock.now() < hidden_until {
            self.world.record(Event::ChangedVisibilityInTime(stay));
        }
    }

    async fn delete(&self, queue: &Queue, line: usize, item: Item, receipt: Receipt, hidden_until: Timestamp) {
        self.world.record(Event::Deleting { line, item });
        let answer = self.engine.shard(queue.address.shard).delete(queue.address.id, vec![receipt]).await;
        let (stay, is_in_time) = ((queue.address.id, receipt.seq), self.engine.clock.now() < hidden_until);
        self.world.record(match answer.as_deref() {
            Ok([Ok(())]) => Event::Deleted { line, item, stay, is_in_time },
            Err(CallError::Unavailable(_)) => return,
            _ => Event::NotDeleted { line, item },
        });
    }
}

//! Takes messages from a source within the budget, and filters them.

use outbound::failure::Failure;
use shard::{GroupKey, Timestamp};

use super::budget::{Charge, GRANT_BYTES_MIN};
use super::driver::Flow;
use super::record::Record;
use super::runners::Concern;
use super::source::{Ask, Claimed, Fate, Outage, check_reader};
use crate::access::Admission;
use crate::metrics::Stat;
use crate::targets::Entry;

/// A template can multiply a message's size. Once one receive has become this much, the rest of it goes back to a local
/// queue, which costs nothing (ours).
const PREPARED_BYTES_MAX: usize = 32 << 20;

/// A message that passed the filter.
pub(super) struct Item {
    pub claimed: Claimed,
    /// Only where order matters.
    pub group: Option<GroupKey>,
    /// For the first stage.
    pub entry: Result<Entry<'static>, Failure>,
    pub charge: Charge,
}

pub(super) struct Arrival {
    pub messages: Vec<Claimed>,
    charge: Charge,
}

pub(super) struct Intake<'a> {
    flow: &'a Flow,
    admission: Admission,
    /// Whether the last receive brought something. If not, the next one waits, holding no budget.
    pub has_backlog: bool,
}

impl<'a> Intake<'a> {
    pub fn new(flow: &'a Flow) -> Self {
        Self { flow, admission: Admission::default(), has_backlog: false }
    }

    /// Up to so many messages and bytes, or none if `deadline` comes first. `None` when the driver is to stop.
    pub async fn receive(&mut self, messages: usize, bytes: usize, deadline: Timestamp) -> Option<Arrival> {
        let Flow { engine, stop, .. } = self.flow;
        let room = tokio::select! {
            biased;
            () = stop.cancelled() => return None,
            room = self.flow.account.room() => room,
            () = engine.clock.sleep_until(deadline) => return Some(self.arrival(Vec::new())),
        };
        // Each message will also be held as its payload.
        let (bytes, wait_until) =
            if self.has_backlog { (bytes.min(room / 2), None) } else { (GRANT_BYTES_MIN, Some(deadline)) };
        let _reserved = self.flow.account.charge(if self.has_backlog { 2 * bytes } else { 0 });
        let arrival = self.arrival(self.poll(Ask { messages, bytes, wait_until }, deadline).await);
        self.has_backlog = !arrival.messages.is_empty();
        // A message that was sent after a change was acknowledged must not meet the old settings.
        if stop.is_cancelled() {
            self.flow.release(arrival.messages);
            return None;
        }
        Some(arrival)
    }

    fn arrival(&self, messages: Vec<Claimed>) -> Arrival {
        Arrival { charge: self.flow.account.charge(messages.iter().map(Claimed::weight).sum()), messages }
    }

    fn check_reader(&self) -> Result<(), Outage> {
        let Flow { engine, plan, health, .. } = self.flow;
        let ask = || check_reader(engine, &plan.actor, &plan.source.arn);
        self.admission.check(engine.access.generation(), ask).map_err(|failure| {
            health.report(Concern::Admission, Some(failure.to_string()));
            Outage { reason: failure.to_string(), pause: None }
        })
    }

    async fn poll(&self, ask: Ask, deadline: Timestamp) -> Vec<Claimed> {
        let Flow { engine, source, health, stop, .. } = self.flow;
        let changed = engine.access.changed();
        let receive = async {
            self.check_reader()?;
            let messages = source.receive(engine, ask, || health.note_source_reached()).await?;
            // The right may have been taken away during the wait.
            if let Err(outage) = self.check_reader() {
                self.flow.release(messages);
                return Err(outage);
            }
            Ok(messages)
        };
        // One that does not wait is seen through, so that what it brings can be given back.
        let received =
            if ask.wait_until.is_some() { stop.run_until_cancelled(receive).await } else { Some(receive.await) };
        let Outage { reason, pause } = match received.unwrap_or(Ok(Vec::new())) {
            Ok(messages) => return messages,
            Err(outage) => outage,
        };
        health.report(Concern::Source, Some(reason));
        tokio::select! {
            biased;
            () = stop.cancelled() => {}
            () = engine.clock.sleep_until(deadline) => {}
            () = tokio::time::sleep(pause.unwrap_or_default()), if pause.is_some() => {}
            () = changed, if pause.is_none() => {}
        }
        Vec::new()
    }
}

impl Item {
    pub fn payload_bytes(&self) -> usize {
        self.entry.as_ref().map_or(0, |entry| entry.payload.len())
    }
}

impl Arrival {
    /// Deletes the messages that match no filter, and prepares the others for the first stage.
    pub fn admit(mut self, flow: &Flow) -> Vec<Item> {
        let (Flow { engine, plan, source, .. }, now) = (flow, flow.engine.clock.now());
        let (mut items, mut others, mut prepared) = (Vec::with_capacity(self.messages.len()), Vec::new(), 0);
        for claimed in self.messages {
            if prepared > PREPARED_BYTES_MAX && source.is_local() {
                others.push((claimed, Fate::Released));
                continue;
            }
            let (group, entry) = match Record::of(&claimed) {
                Ok(record) => (
                    if plan.source.is_fifo { record.group() } else { None },
                    record.admit(engine, plan, plan.first_stage(), now),
                ),
                Err(failure) => (None, Some(Err(failure))),
            };
            let Some(entry) = entry else {
                let fate = Fate::Done(vec![flow.filtered.ending(claimed.lineage(), None)]);
                others.push((claimed, fate));
                continue;
            };
            let mut item = Item { charge: self.charge.split(claimed.weight()), claimed, group, entry };
            prepared += item.payload_bytes();
            item.charge.grow(item.payload_bytes());
            items.push(item);
        }
        let filtered = others.iter().filter(|(_, fate)| matches!(fate, Fate::Done(_))).count();
        flow.meters.own.add(Stat::Polled, items.len() + filtered);
        flow.meters.own.add(Stat::Filtered, filtered);
        flow.settle_behind(others, now, self.charge);
        items
    }
}

//! Decides whose turn it is: FIFO message groups, or the tenants of a standard queue.
//!
//! Groups that have something to give take turns. Messages without a group id share one group.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::ops::Range;

use foldhash::fast::FixedState;

use crate::ids::Seq;
use crate::message::GroupKey;
use crate::time::Timestamp;

/// A tenant is noisy with over one in this many of the messages in flight. AWS sets that bound on its share of messages
/// in flight and on its share of processing time, and the first is the present rate of the second.
const NOISY_SHARE_DIVISOR: usize = 10;
/// Parked ranges this close are joined: reading over the gap is cheaper than another read.
const PARKED_GAP_MAX: usize = 64;

#[derive(Default)]
pub(super) struct Group {
    pub ready: BTreeSet<(Timestamp, Seq)>,
    pub in_flight: BTreeSet<Seq>,
    /// Where to find the messages that did not fit into `ready`. Each range starts at a chunk.
    pub parked: VecDeque<Range<Seq>>,
    parked_messages: usize,
    slot: Slot,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Slot {
    #[default]
    Idle,
    InLine(Turn),
    /// The first message of a FIFO group is still delayed.
    Sleeping(Timestamp),
}

/// Quiet groups go first, in the order in which they joined the line; then noisy ones, the least noisy first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    noise: usize,
    ticket: u64,
}

impl Group {
    /// The ready messages that may be received now. In a FIFO queue, none may overtake one that is in flight.
    pub fn receivable(&self, fifo: bool) -> impl Iterator<Item = Seq> {
        let barrier = self.in_flight.first().filter(|_| fifo).copied().unwrap_or(Seq::MAX);
        self.ready.iter().map(|(_, seq)| *seq).take_while(move |seq| *seq < barrier)
    }

    /// Whether parked messages could be received after those.
    pub fn continues_on_disk(&self, fifo: bool) -> bool {
        !self.parked.is_empty() && (!fifo || self.in_flight.is_empty())
    }

    /// `may_split` allows a range of its own.
    pub fn park(&mut self, chunk: Seq, seq: Seq, may_split: bool) {
        self.parked_messages += 1;
        match self.parked.back_mut() {
            Some(last) if !may_split || chunk <= last.end.plus(PARKED_GAP_MAX) => last.end = seq.plus(1),
            _ => self.parked.push_back(chunk..seq.plus(1)),
        }
    }

    /// For parked messages that were listed or removed.
    pub fn note_unparked(&mut self, messages: usize) {
        self.parked_messages = self.parked_messages.saturating_sub(messages);
    }

    /// Its messages that are ready or parked.
    pub fn waiting(&self) -> usize {
        self.ready.len() + self.parked_messages
    }

    pub fn unpark_below(&mut self, position: Seq) {
        while self.parked.pop_front_if(|range| range.end <= position).is_some() {}
        if let Some(first) = self.parked.front_mut() {
            first.start = first.start.max(position);
        }
    }

    fn totals(&self) -> Totals {
        let in_flight = self.in_flight.len();
        Totals { ready: self.ready.len(), in_flight, ranges: self.parked.len(), busy: in_flight.min(1) }
    }

    fn parked_from(&self) -> Option<Seq> {
        self.parked.front().map(|range| range.start)
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Totals {
    pub ready: usize,
    pub in_flight: usize,
    pub ranges: usize,
    /// Groups with a message in flight.
    pub busy: usize,
}

impl Totals {
    fn is_noisy(self, in_flight: usize) -> bool {
        in_flight * NOISY_SHARE_DIVISOR > self.in_flight
    }
}

#[derive(Default)]
pub(super) struct Groups {
    fifo: bool,
    by_key: HashMap<GroupKey, Group, FixedState>,
    line: BTreeMap<Turn, GroupKey>,
    tickets: u64,
    sleeping: BTreeSet<(Timestamp, GroupKey)>,
    by_parked_from: BTreeSet<(Seq, GroupKey)>,
    totals: Totals,
}

impl Groups {
    pub fn new(fifo: bool) -> Self {
        Self { fifo, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.by_key.len()
    }

    pub fn totals(&self) -> Totals {
        self.totals
    }

    /// Tenants that have messages waiting, and take their turn after the quiet ones.
    pub fn noisy(&self) -> impl Iterator<Item = GroupKey> {
        let behind = self.line.iter().rev().take_while(|(turn, _)| turn.noise > 0);
        behind.filter(|(turn, _)| self.totals.is_noisy(turn.noise)).map(|(_, key)| *key)
    }

    /// The earliest message that is in flight, or next in its group.
    pub fn first_listed_apart_from(&self, excluded: &[GroupKey]) -> Option<Seq> {
        let groups = self.by_key.iter().filter(|(key, _)| !excluded.contains(key));
        groups
            .flat_map(|(_, it)| it.ready.first().map(|(_, seq)| seq).into_iter().chain(it.in_flight.first()))
            .min()
            .copied()
    }

    pub fn get(&self, key: GroupKey) -> Option<&Group> {
        self.by_key.get(&key)
    }

    /// The groups that have something to give, in turn.
    pub fn line(&self) -> impl ExactSizeIterator<Item = (GroupKey, &Group)> {
        self.line.values().map(|key| (*key, &self.by_key[key]))
    }

    pub fn first_parked(&self) -> Option<(Seq, GroupKey)> {
        self.by_parked_from.first().copied()
    }

    pub fn next_waking(&self) -> Option<Timestamp> {
        self.sleeping.first().map(|(at, _)| *at)
    }

    pub fn send_to_back(&mut self, key: GroupKey) {
        self.update(key, |group| group.slot = Slot::Idle);
    }

    pub fn sleep(&mut self, key: GroupKey, until: Timestamp) {
        self.update(key, |group| group.slot = Slot::Sleeping(until));
    }

    pub fn wake(&mut self, now: Timestamp) {
        while let Some(&(_, key)) = self.sleeping.first().filter(|(at, _)| *at <= now) {
            self.send_to_back(key);
        }
    }

    /// A tenant also turns quiet when the others come to have more in flight.
    pub fn pardon(&mut self) {
        while let Some((turn, &key)) = self.line.range(Turn { noise: 1, ticket: 0 }..).next()
            && !self.totals.is_noisy(turn.noise)
        {
            self.update(key, |_| {});
        }
    }

    /// Every change of a group goes through here, which keeps the indexes true.
    pub fn update(&mut self, key: GroupKey, change: impl FnOnce(&mut Group)) {
        let group = self.by_key.entry(key).or_default();
        let (before, was, was_parked_from) = (group.totals(), group.slot, group.parked_from());
        change(group);

        let after = group.totals();
        self.totals.ready = self.totals.ready + after.ready - before.ready;
        self.totals.in_flight = self.totals.in_flight + after.in_flight - before.in_flight;
        self.totals.ranges = self.totals.ranges + after.ranges - before.ranges;
        self.totals.busy = self.totals.busy + after.busy - before.busy;
        if group.parked_from() != was_parked_from {
            was_parked_from.map(|from| self.by_parked_from.remove(&(from, key)));
            self.by_parked_from.extend(group.parked_from().map(|from| (from, key)));
        }

        let is_tenant = !self.fifo && key != GroupKey::NONE;
        let noise = if is_tenant && self.totals.is_noisy(after.in_flight) { after.in_flight } else { 0 };
        let can_give = group.receivable(self.fifo).next().is_some() || group.continues_on_disk(self.fifo);
        group.slot = match group.slot {
            _ if !can_give => Slot::Idle,
            Slot::Idle => {
                self.tickets += 1;
                Slot::InLine(Turn { noise, ticket: self.tickets })
            }
            Slot::InLine(turn) => Slot::InLine(Turn { noise, ..turn }),
            sleeping => sleeping,
        };
        let slot = group.slot;
        if after == Totals::default() {
            self.by_key.remove(&key);
        }
        if slot != was {
            self.move_slot(key, was, slot);
        }
    }

    fn move_slot(&mut self, key: GroupKey, from: Slot, to: Slot) {
        match from {
            Slot::Idle => {}
            Slot::InLine(turn) => _ = self.line.remove(&turn),
            Slot::Sleeping(until) => _ = self.sleeping.remove(&(until, key)),
        }
        match to {
            Slot::Idle => {}
            Slot::InLine(turn) => _ = self.line.insert(turn, key),
            Slot::Sleeping(until) => _ = self.sleeping.insert((until, key)),
        }
    }
}

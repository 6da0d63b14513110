//! What the engine promises, checked on a history. It shares no logic with the engine, and reads none of its state.
//!
//! This file checks each event as it comes. [`accounts`] then gives every item a fate.

mod accounts;
mod expiry;
mod retries;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use shard::Timestamp;

pub use self::accounts::{Accounts, Fate};
use self::expiry::Expiry;
use self::retries::FailedCall;
use crate::history::{Answer, Entry, Event, Item, Letter, Stay};
use crate::plan::{Kind, Place, Plan, Sink, Stop};

type Verdict = Result<(), String>;

fn require(holds: bool, broken: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(broken()) }
}

struct Sending {
    line: Option<usize>,
    colour: u8,
    group: u8,
    key: u32,
    at: Timestamp,
    /// An item that turns up was accepted, whether or not its sender heard so.
    answer: Option<Answer>,
}

/// What was seen of one item on one line.
#[derive(Default)]
struct Course {
    /// Their positions in the history.
    calls: Vec<usize>,
    failures: Vec<FailedCall>,
    /// When each call that handled it began and ended, in true time.
    handled: Vec<(i64, i64)>,
    /// Those that were not refused, and so may have removed it.
    deletes: u32,
    /// Stays that a client's delete has certainly ended.
    deleted: BTreeSet<Stay>,
    found: Vec<(Place, Option<Stay>)>,
}

#[derive(Default)]
struct Hiding {
    until: Timestamp,
    receives: u32,
    /// Changes of visibility that may have met another client's receive.
    stray_changes: u32,
    /// The position in the history at which its deletion was acknowledged.
    deleted_at: Option<usize>,
}

/// The queues that were deleted on one line.
#[derive(Clone, Copy, Default)]
struct Deletions {
    has_any: bool,
    is_under_way: bool,
    /// Items before this one may have gone with a queue.
    spared: Item,
}

pub struct Model<'a> {
    plan: &'a Plan,
    history: &'a [Entry],
    items: Vec<Sending>,
    courses: BTreeMap<(usize, Item), Course>,
    hidings: BTreeMap<Stay, Hiding>,
    /// For each group of a FIFO line, the batches that its reader got.
    batches: BTreeMap<(usize, u8), Vec<Vec<Item>>>,
    deletions: Vec<Deletions>,
    /// In true time.
    faults: Vec<i64>,
    expiry: Expiry,
}

impl<'a> Model<'a> {
    pub fn after(plan: &'a Plan, history: &'a [Entry]) -> Result<Self, String> {
        let (items, courses, hidings, batches, faults, expiry) = Default::default();
        let deletions = vec![Deletions::default(); plan.lines.len()];
        let mut model = Self { plan, history, items, courses, hidings, batches, deletions, faults, expiry };
        for (position, entry) in history.iter().enumerate() {
            model.observe(position, entry).map_err(|broken| format!("{broken} (at step {position})"))?;
        }
        Ok(model)
    }

    fn course(&mut self, line: usize, item: Item) -> &mut Course {
        self.courses.entry((line, item)).or_default()
    }

    fn observe(&mut self, position: usize, Entry { elapsed, now, event }: &Entry) -> Verdict {
        self.expiry.observe(*now);
        match *event {
            Event::Stopped | Event::Jumping(_) | Event::Claimed => {}
            // The first space is the catalog's.
            Event::Committed { space, .. } => self.expiry.has_stored_time |= space > 0,
            Event::Fault(_) => self.faults.push(*elapsed),
            Event::Started => {
                // A deletion that the last process left open has now happened, or never will.
                for deletions in self.deletions.iter_mut().filter(|deletions| deletions.is_under_way) {
                    (deletions.is_under_way, deletions.spared) = (false, self.items.len());
                }
            }
            Event::Sending { line, colour, group, key } => {
                self.items.push(Sending { line, colour, group, key, at: *now, answer: None });
            }
            Event::Sent(item, answer) => self.note_answer(item, answer)?,
            Event::Received { stop, asked, asked_at, ref letters } => {
                letters.iter().try_for_each(|letter| self.check_receive(stop, letter, (asked, asked_at), *now))?;
                self.check_order(stop.line, letters.iter().map(|letter| (letter.item, letter.is_redriven)))?;
            }
            Event::ChangingVisibility(stay) => {
                let hiding = self.hidings.entry(stay).or_default();
                (hiding.until, hiding.stray_changes) = (Timestamp::MIN, hiding.stray_changes + 1);
            }
            Event::ChangedVisibilityInTime(stay) => self.hidings.entry(stay).or_default().stray_changes -= 1,
            Event::Deleting { line, item } => self.course(line, item).deletes += 1,
            Event::NotDeleted { line, item } => self.course(line, item).deletes -= 1,
            Event::Deleted { line, item, stay, is_in_time } => {
                let hiding = self.hidings.entry(stay).or_default();
                hiding.deleted_at.get_or_insert(position);
                // A late delete succeeds too if the message has become a dead letter meanwhile.
                if is_in_time && hiding.stray_changes == 0 {
                    self.course(line, item).deleted.insert(stay);
                }
            }
            Event::Called { stop, ref items } => {
                for (item, _) in items {
                    self.note_arrival(stop.next(), *item)?;
                    self.course(stop.line, *item).calls.push(position);
                }
                self.check_order(stop.line, items.iter().copied())?;
            }
            Event::Handled { call, line, ref items } => {
                let span = (self.history[call].elapsed, *elapsed);
                items.iter().for_each(|item| self.course(line, *item).handled.push(span));
            }
            Event::Failed { call: began, is_function_error } => {
                let Event::Called { stop, items } = &self.history[began].event else { unreachable!("it names a call") };
                for (item, _) in items {
                    self.course(stop.line, *item).failures.push(FailedCall {
                        began,
                        ended: position,
                        is_function_error,
                    });
                }
            }
            Event::Settled { claimed, asked } => {
                let is_own = self.history[claimed + 1..asked].iter().all(|entry| entry.event != Event::Claimed);
                require(is_own, || {
                    format!("the claim of step {claimed} was settled, though a rival had the prize since")
                })?;
            }
            Event::DeletingQueue(place) => {
                let deletions = &mut self.deletions[place.stop().line];
                (deletions.has_any, deletions.is_under_way) = (true, true);
            }
            Event::DeletedQueue { place, spared } => {
                self.deletions[place.stop().line] = Deletions { has_any: true, is_under_way: false, spared };
            }
            Event::Found { place, ref letters } => self.note_found(position, place, letters)?,
        }
        Ok(())
    }

    fn note_answer(&mut self, item: Item, answer: Answer) -> Verdict {
        let known = *self.items[item].answer.get_or_insert(answer);
        require(known == answer, || format!("item {item} turned up, though its sender was told {:?}", [known, answer]))
    }

    /// The item has passed every station before `stop`.
    fn note_arrival(&mut self, stop: Stop, item: Item) -> Verdict {
        let (line, sending) = (&self.plan.lines[stop.line], self.items.get(item));
        let is_for_line = |sending: &&Sending| sending.line.map_or(line.starts_at_rule(), |own| own == stop.line);
        let sending = sending.filter(is_for_line).ok_or_else(|| format!("item {item} was not sent to {stop:?}"))?;
        let is_stopped = line.stations[..stop.position].iter().any(|station| station.stops == Some(sending.colour));
        require(!is_stopped, || format!("item {item} passed a filter that stops it, before {stop:?}"))?;
        self.note_answer(item, Answer::Accepted)
    }

    fn check_receive(&mut self, stop: Stop, letter: &Letter, asked: (usize, Timestamp), now: Timestamp) -> Verdict {
        let (Letter { item, receives, sent_at, .. }, (asked, asked_at)) = (*letter, asked);
        let queue = self.plan.queue(stop).expect("clients read queues");
        self.note_arrival(stop, item)?;
        self.check_undeleted(letter, asked)?;
        let hiding = self.hidings.entry(letter.stay.expect("it came from a queue")).or_default();
        require(now >= hiding.until || hiding.stray_changes > 0, || format!("item {item} was received while hidden"))?;
        require(receives > hiding.receives, || format!("a receive of item {item} was not counted"))?;
        (hiding.until, hiding.receives) = (asked_at + Duration::from_secs(queue.visibility_seconds.into()), receives);
        let is_limited = self.plan.station(stop).has_dead_letter_queue && !self.deletions[stop.line].has_any;
        require(!is_limited || receives <= queue.max_receives, || format!("item {item} should be a dead letter"))?;
        require(!self.expiry.is_certain(sent_at + queue.retention, asked_at), || format!("item {item} had expired"))
    }

    fn check_undeleted(&self, letter: &Letter, asked: usize) -> Verdict {
        let deleted_at = letter.stay.and_then(|stay| self.hidings.get(&stay)?.deleted_at);
        require(deleted_at.is_none_or(|at| at >= asked), || {
            format!("item {} came back after its deletion", letter.item)
        })
    }

    /// Once an item has been handed out, an earlier one of its group may come only if it led that same batch. Items
    /// that return from a dead-letter queue, or from one that was deleted, join the end of their group.
    fn check_order(&mut self, line: usize, items: impl Iterator<Item = (Item, bool)>) -> Verdict {
        if !self.plan.lines[line].is_fifo || self.deletions[line].has_any {
            return Ok(());
        }
        let mut groups = BTreeMap::<u8, Vec<Item>>::new();
        for (item, _) in items.filter(|(_, is_redriven)| !is_redriven) {
            groups.entry(self.items[item].group).or_default().push(item);
        }
        for (group, batch) in groups {
            let earlier = self.batches.entry((line, group)).or_default();
            let overtakes =
                |other: &&Vec<Item>| batch.iter().any(|item| other.last() > Some(item) && !other.contains(item));
            require(batch.is_sorted_by(|a, b| a < b), || format!("the batch {batch:?} is out of order"))?;
            earlier.iter().find(overtakes).map_or(Ok(()), |other| Err(format!("{other:?} overtook {batch:?}")))?;
            earlier.push(batch);
        }
        Ok(())
    }

    fn note_found(&mut self, position: usize, place: Place, letters: &[Letter]) -> Verdict {
        let stop = place.stop();
        for letter in letters {
            self.note_arrival(stop, letter.item)?;
            self.check_undeleted(letter, position)?;
            let is_due = matches!(place, Place::Queue(_)) || self.may_be_given_up(place, letter);
            require(is_due, || format!("item {} was given up too early, and is in {place:?}", letter.item))?;
            let found = &mut self.course(stop.line, letter.item).found;
            if letter.stay.is_none() || !found.contains(&(place, letter.stay)) {
                found.push((place, letter.stay));
            }
        }
        if place == Place::Queue(stop) && self.plan.sink(stop) == Some(Sink::Clients) {
            self.check_order(stop.line, letters.iter().map(|letter| (letter.item, letter.is_redriven)))?;
        }
        Ok(())
    }

    /// Only a reader's own failures use up an item's tries. The server's never do.
    fn may_be_given_up(&self, place: Place, letter: &Letter) -> bool {
        let (stop, is_undelivered) = (place.stop(), matches!(place, Place::Undelivered(_)));
        let course = self.courses.get(&(stop.line, letter.item));
        let calls = course.map_or(0, |course| course.calls.len() as u32);
        let failures = course.iter().flat_map(|course| &course.failures);
        let function_errors = failures.filter(|failed| failed.is_function_error).count() as u32;
        let station = self.plan.station(stop);
        match (station.kind, self.plan.sink(stop)) {
            _ if self.deletions[stop.line].has_any => true,
            (Kind::Queue(_), _) if is_undelivered => false,
            (Kind::Queue(queue), None) => queue.is_enriched && letter.receives > queue.max_receives,
            (Kind::Queue(queue), Some(Sink::Clients)) => letter.receives > queue.max_receives,
            (Kind::Queue(queue), Some(_)) => calls >= queue.max_receives,
            (Kind::Rule(_), None) => false,
            (Kind::Rule(rule), Some(_)) => {
                let is_too_old = letter.sent_at >= self.items[letter.item].at + rule.maximum_age;
                is_undelivered != station.has_dead_letter_queue
                    && (is_too_old || calls - function_errors > rule.retries || function_errors > rule.function_retries)
            }
        }
    }
}

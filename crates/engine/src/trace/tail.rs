//! The recent events of a bus, a page at a time.

use std::collections::BTreeMap;

use pattern::Document;
use serde::{Deserialize, Serialize};
use shard::{Remark, Timestamp};

use super::recent::Recent;
use super::remarks::Gist;
use crate::buses::EventPattern;
use crate::clock::time_text;
use crate::cluster::Question;
use crate::engine::Engine;
use crate::keyring::Keyring;

/// A node's page ends with the event that brings it to this (ours).
const PAGE_BYTES_MAX: usize = 4 << 20;

/// How far the memory of each node has been read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cursor(BTreeMap<String, u64>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TailQuestion {
    pub bus_arn: String,
    pub pattern: Option<EventPattern>,
    /// Without one, the answer has the latest events.
    pub cursor: Option<Cursor>,
    /// From each node.
    pub limit: usize,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tail {
    /// Oldest first.
    pub events: Vec<TailEvent>,
    /// For the next call.
    pub cursor: Cursor,
    /// Whether that call need not wait.
    pub has_more: bool,
    /// Whether records were dropped before they were read. Some may have been events of this bus.
    pub has_gap: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TailEvent {
    pub at: String,
    pub id: String,
    /// The ARNs of those that matched.
    pub rules: Vec<String>,
    /// `None` while its key is away. It then matches no pattern.
    pub event: Option<String>,
}

impl Tail {
    fn merge(&mut self, other: Self) {
        self.events.extend(other.events);
        self.events.sort_by(|a, b| a.at.cmp(&b.at));
        self.cursor.0.extend(other.cursor.0);
        self.has_more |= other.has_more;
        self.has_gap |= other.has_gap;
    }
}

/// Asks the memory of every node. The caller has checked that the events may be read.
pub async fn tail(engine: &Engine, question: TailQuestion) -> Tail {
    let (answers, mut all) = (engine.ask_all(&question).await, Tail::default());
    answers.given.into_iter().for_each(|page| all.merge(page));
    for (name, position) in question.cursor.unwrap_or_default().0 {
        if answers.silent > 0 {
            all.cursor.0.entry(name).or_insert(position);
        } else {
            // A node that has stopped took what was unread with it.
            all.has_gap |= !all.cursor.0.contains_key(&name);
        }
    }
    all
}

impl Question for TailQuestion {
    const NAME: &'static str = "tail";
    type Answer = Tail;

    async fn answer(&self, engine: &Engine) -> Tail {
        let (trails, keyring, question) = (engine.trails.clone(), engine.keyring.clone(), self.clone());
        tokio::task::spawn_blocking(move || trails.tail(&keyring, &question)).await.expect("reading does not panic")
    }
}

impl TailQuestion {
    fn admit(&self, keyring: &Keyring, at: Timestamp, remark: &Remark) -> Option<TailEvent> {
        let Gist::Put { bus, rules } = shard::decode(&remark.gist).ok()? else { return None };
        let clear = (bus == self.bus_arn).then(|| keyring.open(&remark.detail).ok())?;
        let event = clear.as_ref().and_then(|(text, _)| str::from_utf8(text).ok());
        if let Some(pattern) = &self.pattern
            && !pattern.compiled().matches(Document::parse(event?).ok()?.root())
        {
            return None;
        }
        let rules = rules.into_iter().map(String::from).collect();
        Some(TailEvent { at: time_text(at), id: remark.id.to_string(), rules, event: event.map(String::from) })
    }
}

impl Recent {
    fn tail(&self, keyring: &Keyring, question: &TailQuestion) -> Tail {
        let held = self.remarks();
        let from = question.cursor.as_ref().map(|cursor| cursor.0.get(&self.name).copied().unwrap_or(0));
        let wanted = from.unwrap_or(0)..held.end;
        let all = self.entries(wanted.start).flat_map(|entry| {
            let (numbers, wanted) = (0..entry.trail.remarks.len(), &wanted);
            numbers.filter_map(move |index| {
                let number = Some(entry.first_remark + index as u64).filter(|number| wanted.contains(number))?;
                Some((number, question.admit(keyring, entry.trail.at, &entry.trail.remarks[index].1)?))
            })
        });
        let mut page = Tail::default();
        let next = if from.is_some() {
            page.fill(all, question.limit)
        } else {
            page.fill(all.rev(), question.limit);
            page.events.reverse();
            None
        };
        page.has_more = next.is_some();
        page.has_gap = from.is_some_and(|from| from < self.remarks().start);
        page.cursor.0.insert(self.name.clone(), next.unwrap_or(held.end));
        page
    }
}

impl Tail {
    /// Returns the number of the first event that found no room.
    fn fill(&mut self, events: impl Iterator<Item = (u64, TailEvent)>, limit: usize) -> Option<u64> {
        let mut bytes = 0;
        for (number, event) in events {
            if self.events.len() >= limit || bytes >= PAGE_BYTES_MAX {
                return Some(number);
            }
            bytes += event.event.iter().chain(&event.rules).map(String::len).sum::<usize>();
            self.events.push(event);
        }
        None
    }
}

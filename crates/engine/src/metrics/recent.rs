//! Present rates and failures of every resource, from a node's memory.

use std::collections::{BTreeMap, VecDeque};
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use super::Stat::*;
use super::minutes::MINUTE;
use super::{Kind, Minute, Row, Stat, Subject, subject};
use crate::cluster::Question;
use crate::engine::Engine;

/// How far back failures are counted (ours).
const FAILURE_MINUTES: i64 = 60;

/// By ARN: queues, buses, rules, pipes, mappings, functions and schedule groups. An unused one may be left out.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Recent(pub BTreeMap<String, Activity>);

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Activity {
    /// Messages sent to a queue, events put on a bus or matched by a rule, messages that a pipe or a mapping took,
    /// attempts of schedules, calls of a function.
    pub incoming: Traffic,
    /// Messages deleted from a queue, events of a bus that some rule matched, deliveries that succeeded, messages that a
    /// pipe or a mapping passed on, calls that a function ended.
    pub outgoing: Traffic,
    /// In the last hour.
    pub failures: Failures,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Traffic {
    /// Over the last minute.
    pub per_second: f64,
    /// Since the server started. Two readings give the rate over a shorter time.
    pub total: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failures {
    /// Failed attempts at a delivery, messages of a pipe or a mapping that failed, errors and throttles of a function.
    pub attempts: u64,
    /// Deliveries that failed for good.
    pub given_up: u64,
    pub dead_lettered: u64,
    pub undelivered: u64,
}

impl Recent {
    /// Adds another node's answer.
    fn merge(&mut self, other: Self) {
        for (arn, other) in other.0 {
            let own = self.0.entry(arn).or_default();
            own.incoming += other.incoming;
            own.outgoing += other.outgoing;
            own.failures += other.failures;
        }
    }
}

impl AddAssign for Traffic {
    fn add_assign(&mut self, other: Self) {
        self.per_second += other.per_second;
        self.total += other.total;
    }
}

impl AddAssign for Failures {
    fn add_assign(&mut self, other: Self) {
        self.attempts += other.attempts;
        self.given_up += other.given_up;
        self.dead_lettered += other.dead_lettered;
        self.undelivered += other.undelivered;
    }
}

impl Failures {
    fn of(row: &Row) -> Self {
        Self {
            // A function's failed calls include the failed attempts at its own queued events.
            attempts: row.count(&[AttemptsFailed, MessagesFailed]).max(row.count(&[CallErrors, CallsThrottled])),
            given_up: row.count(&[GivenUp]),
            dead_lettered: row.count(&[SentToDlq]),
            undelivered: row.count(&[Undelivered]),
        }
    }
}

/// What a meter remembers of its closed minutes.
#[derive(Default)]
pub(super) struct Past {
    /// The last one in which anything was counted.
    last: Option<(Minute, Row)>,
    failures: VecDeque<(Minute, Failures)>,
}

impl Past {
    pub fn note(&mut self, minute: Minute, row: Row) {
        self.failures.retain(|(then, _)| then.0 > minute.0 - FAILURE_MINUTES);
        self.failures.extend(Some((minute, Failures::of(&row))).filter(|(_, any)| *any != Failures::default()));
        self.last = Some((minute, row));
    }

    pub fn last_used(&self) -> Option<Minute> {
        self.last.as_ref().map(|(minute, _)| *minute)
    }
}

fn traffic_stats(kind: Kind) -> Option<[&'static [Stat]; 2]> {
    Some(match kind {
        Kind::Queue => [&[Sent], &[Deleted]],
        Kind::Bus => [&[BusEvents], &[BusMatches]],
        Kind::Rule => [&[Matched], &[Staged, Succeeded]],
        Kind::ScheduleGroup => [&[Staged, Succeeded, AttemptsFailed], &[Staged, Succeeded]],
        Kind::Function => [&[Calls, CallsThrottled], &[Calls]],
        Kind::Pipe | Kind::Mapping => [&[Polled], &[MessagesDone]],
        Kind::Account => return None,
    })
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RecentOf {
    account: String,
}

impl Question for RecentOf {
    const NAME: &'static str = "recent";
    type Answer = Recent;

    async fn answer(&self, engine: &Engine) -> Recent {
        counted_here(engine, &self.account)
    }
}

/// What the nodes have counted for the resources of `account`, in every region. It reads nothing from the store.
pub async fn recent(engine: &Engine, account: &str) -> Recent {
    let mut all = Recent::default();
    engine.ask_all(&RecentOf { account: account.into() }).await.given.into_iter().for_each(|one| all.merge(one));
    all
}

fn counted_here(engine: &Engine, account: &str) -> Recent {
    let (open, now) = (engine.metrics.ledger.lock().open, engine.clock.now());
    // The part of the minute before that is still within the last 60 seconds.
    let overlap = 1.0 - now.since(open.start()).div_duration_f64(MINUTE).min(1.0);
    let activities = engine.metrics.all().into_iter().filter_map(|(arn, meter)| {
        let kind = Subject::parse(&arn).filter(|it| it.account == account && subject::exists(engine, &arn))?.kind;
        let cells = meter.0.as_ref()?;
        let (past, current, totals) = (cells.past.lock(), cells.open_minute(), meter.totals());
        let before = past.last.as_ref().filter(|(minute, _)| minute.next() == open);
        let [incoming, outgoing] = traffic_stats(kind)?.map(|stats| {
            let count = current.count(stats) as f64 + overlap * before.map_or(0, |(_, row)| row.count(stats)) as f64;
            Traffic { per_second: count / MINUTE.as_secs_f64(), total: totals.count(stats) }
        });
        let mut failures = Failures::of(&current);
        let in_window = past.failures.iter().filter(|(minute, _)| minute.0 >= open.0 - FAILURE_MINUTES);
        in_window.for_each(|(_, more)| failures += *more);
        Some((arn.to_string(), Activity { incoming, outgoing, failures }))
    });
    Recent(activities.collect())
}

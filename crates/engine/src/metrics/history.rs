//! The stored minutes of every resource, for 15 days.
//!
//! Each day is one log lane, and expires as a whole. Within it the key's due time is a series and its id a minute and a
//! writer, so one series is one range, and nodes never write the same key.
//!
//! A queue's depth is stored only when it changes, as the depth before the change. Reading goes back from the present
//! depth, so a queue that is left alone costs nothing, however many messages it holds.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use shard::{Depth, Effect, Lane, QueueAddress, QueueId, TaskKey, Timestamp};

use super::stat::Stats;
use super::{Minute, Row, Subject};
use crate::cluster::Question;
use crate::driver::{CallError, Unavailable};
use crate::engine::Engine;
use crate::queues::Queue;

/// As long as CloudWatch keeps single minutes.
const RETENTION_DAYS: i64 = 15;
const DAY_MINUTES: i64 = 24 * 60;
/// A note under this and a day's number says that the day has a lane.
const DAY_NOTE: &str = "metrics/";
const PAGE_RECORDS: usize = 2048;

/// A hash of what the records are about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Series(i64);

impl Series {
    fn named(name: &str) -> Self {
        let digest = Sha256::digest(name);
        // Halved, to keep clear of the ends of time.
        Self(i64::from_be_bytes(*digest.first_chunk().expect("a digest has 32 bytes")) / 2)
    }

    pub(super) fn counts(arn: &str) -> Self {
        Self::named(arn)
    }

    pub(super) fn depths(queue: QueueId) -> Self {
        Self::named(&format!("depths:{}", queue.0))
    }

    pub(super) fn index(region: &str, account: &str) -> Self {
        Self::named(&format!("index:{region}:{account}"))
    }

    fn key(self, minute: Minute, writer: u32) -> TaskKey {
        TaskKey { due: Timestamp(self.0), id: (minute.0 as u64) << u32::BITS | u64::from(writer) }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Record {
    Counts(Row),
    /// The depth changed in this minute, and was this from the last change until then.
    DepthBefore(Depth),
    /// Series of an account that have had data in this minute.
    Listing(Vec<(Series, Stats)>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub(super) series: Series,
    pub(super) minute: Minute,
    pub(super) writer: u32,
    pub(super) record: Record,
}

pub(super) fn day_of(minute: Minute) -> i64 {
    minute.0.div_euclid(DAY_MINUTES)
}

pub(super) fn lane(day: i64) -> Lane {
    Lane::Log(format!("{DAY_NOTE}{day}").into())
}

/// Storing an entry again changes nothing that is read.
pub(super) async fn store(engine: &Engine, entries: &[Entry]) -> Result<(), Unavailable> {
    let (home, mut effects) = (engine.home_shard(), Vec::new());
    for same_day in entries.chunk_by(|a, b| day_of(a.minute) == day_of(b.minute)) {
        let day = day_of(same_day[0].minute);
        let lane = lane(day);
        effects.push(Effect::Note { name: format!("{DAY_NOTE}{day}"), value: Some(shard::encode(&day)) });
        effects.extend(same_day.iter().map(|Entry { series, minute, writer, record }| {
            let TaskKey { due, id } = series.key(*minute, *writer);
            Effect::Schedule { lane: lane.clone(), due, id: Some(id), payload: shard::encode(record) }
        }));
    }
    home.apply(effects.into_iter().map(|effect| (home.id(), effect)).collect()).await
}

async fn stored_days(engine: &Engine) -> Result<Vec<i64>, Unavailable> {
    let notes = engine.home_shard().notes(DAY_NOTE.into()).await?;
    notes.iter().map(|(_, day)| shard::decode(day).map_err(Unavailable::damaged)).collect()
}

/// Drops the days that are past their retention, once a day. `done` is the day on which that was last done.
pub(super) async fn expire(engine: &Engine, done: &mut Option<i64>) -> Result<(), Unavailable> {
    let (home, now) = (engine.home_shard(), engine.clock.now());
    let today = day_of(Minute::of(now));
    if *done == Some(today) || now < engine.clock.retention_resumes() {
        return Ok(());
    }
    for day in stored_days(engine).await?.into_iter().filter(|day| *day < today - RETENTION_DAYS) {
        home.drop_lane(lane(day)).await?;
        home.apply(vec![(home.id(), Effect::Note { name: format!("{DAY_NOTE}{day}"), value: None })]).await?;
    }
    *done = Some(today);
    Ok(())
}

/// What a reader wants of a node's memory.
#[derive(Serialize, Deserialize)]
pub(crate) enum Unsaved {
    /// Of the resource with this ARN.
    Counts(String),
    Depths(QueueAddress),
    Listings(Series),
}

impl Unsaved {
    fn series(&self) -> Series {
        match self {
            Self::Counts(arn) => Series::counts(arn),
            Self::Listings(series) => *series,
            Self::Depths(queue) => Series::depths(queue.id),
        }
    }
}

impl Question for Unsaved {
    const NAME: &'static str = "unsaved-metrics";
    type Answer = Vec<Entry>;

    async fn answer(&self, engine: &Engine) -> Vec<Entry> {
        unsaved(engine, self)
    }
}

/// The entries that this node has yet to store, with the open minute as it stands.
fn unsaved(engine: &Engine, question: &Unsaved) -> Vec<Entry> {
    let (ledger, meters, series) = (engine.metrics.ledger.lock(), engine.metrics.meters.read(), question.series());
    let all = meters.values().filter_map(|meter| meter.0.as_ref());
    let open = match question {
        Unsaved::Counts(arn) if Subject::parse(arn).is_some_and(Subject::is_parent) => {
            let mut row = Row::default();
            all.filter(|cells| cells.series.contains(&series)).for_each(|cells| row.merge(&cells.open_minute()));
            Some(Record::Counts(row))
        }
        Unsaved::Counts(arn) => meters.get(&**arn).and_then(|own| Some(Record::Counts(own.0.as_ref()?.open_minute()))),
        Unsaved::Depths(QueueAddress { shard, id }) => {
            ledger.depths.get(shard).map(|depths| Record::DepthBefore(depths.get(id).copied().unwrap_or_default()))
        }
        Unsaved::Listings(_) => {
            let listed = all.filter(|cells| cells.index == series).flat_map(|cells| {
                let stats = cells.open_minute().stats();
                cells.series.iter().map(move |series| (*series, stats))
            });
            Some(Record::Listing(listed.collect()))
        }
    };
    let open = open.map(|record| Entry { series, minute: ledger.open, writer: ledger.writer, record });
    ledger.unsaved.iter().filter(|entry| entry.series == series).cloned().chain(open).collect()
}

/// The minutes that can have data.
pub fn retained(engine: &Engine) -> RangeInclusive<Minute> {
    let now = Minute::of(engine.clock.now());
    Minute(now.0 - RETENTION_DAYS * DAY_MINUTES)..=now
}

fn within_retention(engine: &Engine, minutes: Range<Minute>) -> Range<Minute> {
    let retained = retained(engine);
    minutes.start.max(*retained.start())..minutes.end.min(retained.end().next())
}

/// In the order of their minutes. What is stored replaces what a node had in memory a moment before.
async fn read(
    engine: &Engine,
    question: Unsaved,
    minutes: Range<Minute>,
) -> Result<Vec<(Minute, Record)>, Unavailable> {
    let (series, minutes) = (question.series(), within_retention(engine, minutes));
    let in_memory =
        engine.ask_all(&question).await.given.into_iter().flatten().filter(|entry| minutes.contains(&entry.minute));
    let mut records: BTreeMap<_, _> = in_memory.map(|it| (series.key(it.minute, it.writer), it.record)).collect();
    let days = day_of(minutes.start)..=day_of(minutes.end);
    for day in stored_days(engine).await?.into_iter().filter(|day| days.contains(day)) {
        let (mut from, to) = (Some(series.key(minutes.start, 0)), series.key(minutes.end, 0));
        while let Some(start) = from.filter(|start| *start < to) {
            let (tasks, next) = engine.home_shard().browse(lane(day), start..to, PAGE_RECORDS).await?;
            for task in tasks {
                records.insert(task.key, shard::decode(&task.payload).map_err(Unavailable::damaged)?);
            }
            from = next;
        }
    }
    Ok(records.into_iter().map(|(key, record)| (Minute((key.id >> u32::BITS) as i64), record)).collect())
}

/// What a resource counted, in order. A minute comes once for each node that counted in it.
pub async fn counts(engine: &Engine, arn: &str, minutes: Range<Minute>) -> Result<Vec<(Minute, Row)>, Unavailable> {
    let records = read(engine, Unsaved::Counts(arn.into()), minutes).await?.into_iter();
    let rows = records.filter_map(|(minute, record)| match record {
        Record::Counts(row) => Some((minute, row)),
        _ => None,
    });
    Ok(rows.collect())
}

/// A queue's depth at the end of each minute of its life, in order. For the open minute it is the present depth.
pub async fn depths(
    engine: &Engine,
    queue: &Queue,
    minutes: Range<Minute>,
) -> Result<Vec<(Minute, Depth)>, Unavailable> {
    let minutes = within_retention(engine, minutes.start.max(Minute::of(queue.created_at))..minutes.end);
    let present = match engine.shard(queue.address.shard).depth(queue.address.id).await {
        Ok(depth) => depth,
        Err(CallError::Refused(_)) => return Ok(Vec::new()),
        Err(CallError::Unavailable(error)) => return Err(error),
    };
    let changes = read(engine, Unsaved::Depths(queue.address), minutes.start..Minute(i64::MAX)).await?;
    let at_end_of = |minute: Minute| match changes.get(changes.partition_point(|(changed, _)| *changed <= minute)) {
        Some((_, Record::DepthBefore(depth))) => (minute, *depth),
        _ => (minute, present),
    };
    Ok((minutes.start.0..minutes.end.0).map(Minute).map(at_end_of).collect())
}

/// Which stats of an account's resources have had data.
pub struct Listed(HashMap<Series, Stats>);

impl Listed {
    /// Data up to an hour older than `since` may count too.
    pub async fn read(engine: &Engine, region: &str, account: &str, since: Minute) -> Result<Self, Unavailable> {
        let minutes = Minute(since.0 - since.0.rem_euclid(super::minutes::RELIST_MINUTES))..Minute(i64::MAX);
        let mut all = HashMap::<Series, Stats>::default();
        for (_, record) in read(engine, Unsaved::Listings(Series::index(region, account)), minutes).await? {
            if let Record::Listing(listing) = record {
                listing.into_iter().for_each(|(series, stats)| _ = all.entry(series).or_default().extend(stats));
            }
        }
        Ok(Self(all))
    }

    pub(super) fn of(&self, arn: &str) -> Stats {
        self.0.get(&Series::counts(arn)).copied().unwrap_or_default()
    }
}

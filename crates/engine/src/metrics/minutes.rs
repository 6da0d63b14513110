//! Closes each minute: turns what the meters have counted, and the changes in depth of this node's queues, into
//! records of the history, and stores them. A minute in which nothing happened writes nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use shard::{Depth, QueueId, ShardId, Timestamp};

use super::history::{self, Entry, Record, Series};
use super::stat::Stats;
use super::{Meter, Row, subject};
use crate::driver::{Driver, Unavailable};
use crate::engine::Engine;

pub(super) const MINUTE: Duration = Duration::from_secs(60);
/// A series that is in use is listed in its account's index again after this many minutes.
pub(super) const RELIST_MINUTES: i64 = 60;
/// A meter that nothing holds is forgotten after this many idle minutes, since any account and region can have some.
const IDLE_MINUTES_MAX: i64 = 24 * 60;
/// Records that wait for a store that is away (ours). Beyond it the oldest are dropped.
const UNSAVED_MAX: usize = 200_000;
/// Records in one commit (ours).
const SAVE_BATCH: usize = 4096;

/// Minutes since the epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Minute(pub i64);

impl Minute {
    pub fn of(time: Timestamp) -> Self {
        Self(time.0.div_euclid(MINUTE.as_millis() as i64))
    }

    pub fn start(self) -> Timestamp {
        Timestamp(self.0.saturating_mul(MINUTE.as_millis() as i64))
    }

    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

pub(super) type Depths = HashMap<ShardId, HashMap<QueueId, Depth>>;

/// The part of the history that is still in this node's memory.
#[derive(Default)]
pub(super) struct Ledger {
    pub open: Minute,
    /// Tells this run's records from those of other nodes, and of an earlier run in the same minute.
    pub writer: u32,
    pub unsaved: Vec<Entry>,
    /// The queues that held messages when the open minute began, for each shard that is loaded here.
    pub depths: Depths,
    listed: HashMap<Series, Stats>,
}

impl Ledger {
    fn add(&mut self, series: Series, record: Record) {
        self.unsaved.push(Entry { series, minute: self.open, writer: self.writer, record });
    }

    fn close_counts(&mut self, meters: &[(Arc<str>, Meter)]) {
        let mut rows = BTreeMap::<(Series, Series), Row>::new();
        for cells in meters.iter().filter_map(|(_, meter)| meter.0.as_ref()) {
            let row = cells.close_minute();
            if !row.0.is_empty() {
                cells.series.iter().for_each(|series| rows.entry((cells.index, *series)).or_default().merge(&row));
                cells.past.lock().note(self.open, row);
            }
        }
        let mut news = BTreeMap::<Series, Vec<_>>::new();
        for ((index, series), row) in rows {
            if self.listed.entry(series).or_default().extend(row.stats()) {
                news.entry(index).or_default().push((series, row.stats()));
            }
            self.add(series, Record::Counts(row));
        }
        news.into_iter().for_each(|(index, listing)| self.add(index, Record::Listing(listing)));
    }

    fn close_depths(&mut self, now: Depths) {
        for (shard, before) in std::mem::take(&mut self.depths) {
            let Some(after) = now.get(&shard) else { continue };
            let filled = after.keys().filter(|queue| !before.contains_key(queue)).map(|id| (*id, Depth::default()));
            let changed = before.iter().filter(|(queue, depth)| after.get(queue) != Some(depth));
            for (queue, depth) in changed.map(|(queue, depth)| (*queue, *depth)).chain(filled) {
                self.add(Series::depths(queue), Record::DepthBefore(depth));
            }
        }
        self.depths = now;
    }
}

/// The queues that hold messages, for each shard that is loaded on this node. So each queue has one node to sample it.
pub(super) async fn depths(engine: &Engine) -> Depths {
    let of_shard = async |shard: &Arc<Driver>| {
        let queues = shard.occupied_queues()?;
        let depths = join_all(queues.iter().map(|queue| shard.depth(*queue))).await;
        let found = queues.into_iter().zip(depths).filter_map(|(queue, depth)| Some((queue, depth.ok()?)));
        Some((shard.id(), found.collect())).filter(|_| shard.is_here())
    };
    join_all(engine.shards().iter().map(of_shard)).await.into_iter().flatten().collect()
}

/// Does nothing unless `time` is past the open minute. The test clock calls it before it moves to `time`, so that the
/// work that it then starts is counted in the right minute.
pub(crate) async fn close_minute(engine: &Engine, time: Timestamp) {
    let (metrics, next) = (&engine.metrics, Minute::of(time));
    let _alone = metrics.closing.lock().await;
    if next <= metrics.ledger.lock().open {
        return;
    }
    let depths = depths(engine).await;
    let (mut ledger, meters) = (metrics.ledger.lock(), metrics.all());
    ledger.close_counts(&meters);
    ledger.close_depths(depths);
    if next.0 / RELIST_MINUTES != ledger.open.0 / RELIST_MINUTES {
        ledger.listed = HashMap::default();
    }
    ledger.open = next;
}

/// Opens the first minute. The clock must have taken up the store's time.
pub(crate) fn start(engine: &Arc<Engine>) {
    let open = Minute::of(engine.clock.now());
    *engine.metrics.ledger.lock() = Ledger { open, writer: fastrand::u32(..), ..Ledger::default() };
    engine.spawn(run(engine.clone()));
}

async fn run(engine: Arc<Engine>) {
    let (metrics, mut expired) = (&engine.metrics, None);
    {
        let _alone = metrics.closing.lock().await;
        let depths = depths(&engine).await;
        metrics.ledger.lock().depths = depths;
    }
    loop {
        let closes = metrics.ledger.lock().open.next().start();
        if engine.stopping().run_until_cancelled(engine.clock.sleep_until(closes)).await.is_none() {
            return;
        }
        close_minute(&engine, engine.clock.now()).await;
        // What fails is tried again in a minute.
        _ = save(&engine).await;
        _ = history::expire(&engine, &mut expired).await;
        forget_unused(&engine);
        metrics.directories.lock().clear();
    }
}

/// Stores the open minute too, when the engine closes.
pub(crate) async fn save_last(engine: &Engine) {
    let next = engine.metrics.ledger.lock().open.next();
    close_minute(engine, next.start()).await;
    _ = save(engine).await;
}

/// Records stay in memory until they are durable, so a reader that looks there first misses none.
async fn save(engine: &Engine) -> Result<(), Unavailable> {
    let ledger = &engine.metrics.ledger;
    loop {
        let batch: Vec<_> = {
            let unsaved = &mut ledger.lock().unsaved;
            unsaved.drain(..unsaved.len().saturating_sub(UNSAVED_MAX));
            unsaved.iter().take(SAVE_BATCH).cloned().collect()
        };
        if batch.is_empty() {
            return Ok(());
        }
        history::store(engine, &batch).await?;
        ledger.lock().unsaved.drain(..batch.len());
    }
}

fn forget_unused(engine: &Engine) {
    let idle_since = Minute(engine.metrics.ledger.lock().open.0 - IDLE_MINUTES_MAX);
    let is_loose = |meter: &Meter| {
        meter.0.as_ref().is_none_or(|cells| Arc::strong_count(cells) == 1 && cells.open_minute().0.is_empty())
    };
    let last_used = |meter: &Meter| meter.0.as_ref()?.past.lock().last_used();
    // The catalog is not asked under the lock, since a change of definitions may look a meter up.
    let loose: Vec<_> = (engine.metrics.meters.read().iter())
        .filter(|(_, meter)| is_loose(meter))
        .map(|(arn, meter)| (arn.clone(), last_used(meter)))
        .collect();
    for (arn, used) in loose {
        if used.is_none_or(|used| used < idle_since) || !subject::exists(engine, &arn) {
            let mut meters = engine.metrics.meters.write();
            if meters.get(&arn).is_some_and(is_loose) {
                meters.remove(&arn);
            }
        }
    }
}

//! Collects all that is known of an id: each round asks for the ids and positions that the last one turned up.

use std::collections::HashSet;

use futures_util::future::try_join_all;
use shard::{Change, Clue, Filed, Lane, TraceId};

use super::recent::{Found, SIGHTINGS_MAX, Sought};
use super::remarks::Gist;
use crate::driver::Unavailable;
use crate::engine::Engine;

/// How far a trace follows a chain, or a ring, of pipes (ours).
const ROUNDS_MAX: usize = 24;
/// The events and messages in one trace (ours).
const IDS_MAX: usize = 256;
/// The failures of one id that are read from one lane (ours).
const FAILURES_MAX: usize = 256;

/// The sightings come oldest first, each once.
pub(super) async fn follow(engine: &Engine, id: TraceId) -> Result<Found, Unavailable> {
    let (mut all, mut search) = (Found::default(), Search::default());
    search.want_ancestors(id);
    for _ in 0..ROUNDS_MAX {
        let sought = std::mem::take(&mut search.next);
        if sought.is_empty() || all.sightings.len() > SIGHTINGS_MAX {
            search.next = sought;
            break;
        }
        all.merge(stored(engine, &sought).await?);
        all.merge(recent(engine, &sought).await);
        tidy(&mut all.sightings);
        all.sightings.iter().for_each(|sighting| search.learn(sighting));
    }
    all.is_cut_short |= search.is_cut_short || !search.next.is_empty();
    all.sightings.truncate(SIGHTINGS_MAX);
    Ok(all)
}

/// Asks the memory of every node.
async fn recent(engine: &Engine, sought: &Sought) -> Found {
    let (answers, mut all) = (engine.ask_all(sought).await, Found::default());
    answers.given.into_iter().for_each(|found| all.merge(found));
    // A node that is silent may hold any success up to now.
    if answers.silent > 0 {
        all.since = engine.clock.now();
    }
    all
}

/// A failure is filed by whichever shard committed it.
async fn stored(engine: &Engine, sought: &Sought) -> Result<Found, Unavailable> {
    let (now, mut found) = (engine.clock.now(), Found::default());
    let lanes: Vec<_> =
        engine.shards().iter().flat_map(|shard| Lane::failures(now).map(move |lane| (shard, lane))).collect();
    for &id in &sought.ids {
        let reads: Vec<_> =
            lanes.iter().map(|(shard, lane)| shard.browse(lane.clone(), id.keys(), FAILURES_MAX)).collect();
        for (tasks, next) in try_join_all(reads).await? {
            let filed = tasks.iter().filter_map(|task| shard::decode::<Filed>(&task.payload).ok());
            found.sightings.extend(filed.filter(|filed| subject(&filed.clue) == id || filed.origin == Some(id)));
            found.is_cut_short |= next.is_some();
        }
        if found.sightings.len() > SIGHTINGS_MAX {
            found.is_cut_short = true;
            break;
        }
    }
    Ok(found)
}

fn subject(clue: &Clue) -> TraceId {
    match clue {
        Clue::Mark(mark) => mark.id,
        Clue::Remark { remark, .. } => remark.id,
    }
}

pub(super) fn order(clue: &Clue) -> u32 {
    match clue {
        Clue::Mark(mark) => mark.order,
        Clue::Remark { order, .. } => *order,
    }
}

/// Sorts them, and leaves out repeats and what a later remark in another period or shard has replaced.
fn tidy(sightings: &mut Vec<Filed>) {
    let key = |filed: &Filed| (filed.at, order(&filed.clue), subject(&filed.clue));
    sightings.sort_by_key(|filed| std::cmp::Reverse(key(filed)));
    sightings.dedup_by_key(|filed| key(filed));
    let mut slots = HashSet::new();
    sightings.retain(|filed| match &filed.clue {
        Clue::Remark { remark, .. } => remark.filing.and_then(|filing| filing.slot).is_none_or(|it| slots.insert(it)),
        Clue::Mark(_) => true,
    });
    sightings.reverse();
}

/// It goes back only from the id that was asked for. Otherwise a batch would bring in all its other messages.
#[derive(Default)]
struct Search {
    all: Sought,
    next: Sought,
    is_cut_short: bool,
}

impl Search {
    fn want(&mut self, id: TraceId) {
        if self.all.ids.len() >= IDS_MAX {
            self.is_cut_short |= !self.all.ids.contains(&id);
        } else if self.all.ids.insert(id) {
            self.next.ids.insert(id);
        }
    }

    fn want_ancestors(&mut self, id: TraceId) {
        self.want(id);
        if self.all.ids.contains(&id) && self.all.descendants.insert(id) {
            self.next.descendants.insert(id);
        }
    }

    fn learn(&mut self, Filed { origin, clue, .. }: &Filed) {
        let id = subject(clue);
        if let Some(origin) = *origin {
            self.link(origin, id);
        }
        let position = match clue {
            Clue::Mark(mark) => matches!(mark.change, Change::Arrived { .. } | Change::Received { .. })
                .then_some((mark.queue, mark.seq)),
            Clue::Remark { remark, .. } => {
                remark.next.into_iter().for_each(|next| self.link(id, next));
                if let Ok(Gist::PipeFailed { position, .. }) = shard::decode(&remark.gist) { position } else { None }
            }
        };
        self.next.positions.extend(position.filter(|position| self.all.positions.insert(*position)));
    }

    fn link(&mut self, parent: TraceId, child: TraceId) {
        if self.all.descendants.contains(&child) {
            self.want_ancestors(parent);
        }
        self.want(child);
    }
}

//! Work beside the commits: making checkpoints, emptying sparse segments, and giving back those that nothing needs.
//!
//! Only this changes the index, and it never touches the log or the latest commits, so it cannot race with a commit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::checkpoint::{Checkpoint, Usage};
use super::database::Database;
use super::disk::DiskFile;
use super::draft::Draft;
use super::fault::Fault;
use super::index::{Edit, rewrite};
use super::layer::Layer;
use super::place::{IndexKey, SegmentId, Series};
use super::sizes::{RELOCATED_SEGMENTS_MAX, SLACK_SEGMENTS};
use super::ticker::TICK;
use super::view::Version;

/// Small commits can delete large values, whose room comes back only at a checkpoint.
const CHECKPOINT_PAUSE_MAX: Duration = Duration::from_secs(5);

/// How much is worth doing now.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// Only what keeps memory and disk within their bounds.
    Busy,
    /// Also a checkpoint of few changes.
    Overdue,
    /// All that gives room back.
    Thorough,
}

pub struct Upkeep {
    database: Arc<Database>,
    pub checkpoint: Checkpoint,
    copies: [Arc<dyn DiskFile>; 2],
    /// Replaced versions of the index, each with the newest segment of each series that its readers can know.
    replaced: Vec<(Weak<Version>, [SegmentId; 3])>,
    /// The lengths of the segments that only readers may still need.
    retired: BTreeMap<SegmentId, u64>,
    /// Moving pages rewrites their parents too. Once that has cost more than it freed, it waits for new commits.
    is_moving_futile: bool,
    marked_commit: Option<u64>,
    marked_at: Instant,
    checkpointed_at: Instant,
}

impl Upkeep {
    pub fn new(
        database: Arc<Database>,
        checkpoint: Checkpoint,
        copies: [Arc<dyn DiskFile>; 2],
        retired: BTreeMap<SegmentId, u64>,
    ) -> Self {
        let (marked_at, checkpointed_at) = (Instant::now(), Instant::now());
        let (replaced, is_moving_futile, marked_commit) = Default::default();
        Self {
            database,
            checkpoint,
            copies,
            replaced,
            retired,
            is_moving_futile,
            marked_commit,
            marked_at,
            checkpointed_at,
        }
    }

    /// Returns whether there is more to do at once.
    pub fn tick(&mut self) -> bool {
        let commit = self.database.state.lock().latest.end.commit;
        let is_idle = self.marked_commit == Some(commit) && self.marked_at.elapsed() >= TICK;
        self.step(if is_idle || self.database.room.is_nearly_full() {
            Pace::Thorough
        } else if self.checkpointed_at.elapsed() >= CHECKPOINT_PAUSE_MAX {
            Pace::Overdue
        } else {
            Pace::Busy
        })
    }

    pub fn step(&mut self, pace: Pace) -> bool {
        if self.database.state.lock().failure.is_some() {
            return false;
        }
        let outcome = self.work(pace).map_err(|fault| self.database.note(&fault));
        let mut state = self.database.state.lock();
        state.refusal = None;
        let stalled_before = std::mem::replace(&mut state.stall, outcome.clone().err()).is_some();
        self.database.eased.notify_all();
        drop(state);
        if let (Err(error), false) = (&outcome, stalled_before) {
            tracing::error!("{error}");
        }
        outcome.unwrap_or(false)
    }

    fn work(&mut self, pace: Pace) -> Result<bool, Fault> {
        self.sync_mark()?;
        self.give_back(pace)?;
        if let Some(layer) = self.freeze(pace) {
            self.advance(Some(&layer), &[])?;
            (self.checkpointed_at, self.is_moving_futile) = (Instant::now(), false);
            self.give_back(pace)?;
        }
        let sparse = self.sparse_segments(pace);
        if sparse.is_empty() || self.is_moving_futile {
            return Ok(false);
        }
        let before = self.checkpoint.total_length();
        self.advance(None, &sparse)?;
        self.is_moving_futile =
            self.checkpoint.total_length() >= before && sparse.iter().all(|id| id.series() == Series::Index);
        self.give_back(pace)?;
        Ok(true)
    }

    fn sync_mark(&mut self) -> Result<(), Fault> {
        let commit = Some(self.database.state.lock().latest.end.commit);
        if commit != self.marked_commit {
            (self.marked_commit, self.marked_at) = (commit, Instant::now());
            self.database.mark.sync().map_err(Fault::Untrusted)?;
        }
        Ok(())
    }

    /// The commits to checkpoint now, if any. Later ones go to a new layer.
    pub fn freeze(&self, pace: Pace) -> Option<Arc<Layer>> {
        let mut state = self.database.state.lock();
        let is_due = pace != Pace::Busy || state.latest.fullness(&self.database.sizes) > 0;
        if is_due && state.base.frozen.is_none() && !state.latest.changes.is_empty() {
            let next = Layer::after(state.latest.end);
            state.base.frozen = Some(Arc::new(std::mem::replace(&mut state.latest, next)));
            self.database.eased.notify_all();
        }
        state.base.frozen.clone()
    }

    /// The sparsest of the segments that are less than half live, while together they waste more than the slack.
    fn sparse_segments(&self, pace: Pace) -> Vec<SegmentId> {
        let waste = |usage: &Usage| usage.length.saturating_sub(2 * usage.live);
        let sealed = self.checkpoint.segments.iter().filter(|(id, _)| self.checkpoint.is_sealed(**id));
        let mut sparse: Vec<_> = sealed.filter(|(_, usage)| waste(usage) > 0).collect();
        sparse.sort_by_key(|(_, usage)| usage.live);
        let slack = if pace == Pace::Thorough { 0 } else { self.database.sizes.segments(SLACK_SEGMENTS) };
        let mut left: u64 = sparse.iter().map(|(_, usage)| waste(usage)).sum();
        let needed = sparse.into_iter().take_while(|(_, usage)| {
            let before = left;
            left -= waste(usage);
            before > slack
        });
        // Survivors take room before their segments give any back.
        let most = if self.database.room.is_nearly_full() { 1 } else { RELOCATED_SEGMENTS_MAX };
        needed.take(most).map(|(id, _)| *id).collect()
    }

    /// Makes the next checkpoint, with the changes of `layer` and without the segments that are `leaving`.
    fn advance(&mut self, layer: Option<&Layer>, leaving: &[SegmentId]) -> Result<(), Fault> {
        let (next, emptied) = self.database.room.with_reserve(|| {
            self.write_next(layer, leaving).or_else(|fault| match fault {
                Fault::Io(_) => self.remove_drafted().and(Err(fault)),
                _ => Err(fault),
            })
        })?;
        let mut state = self.database.state.lock();
        let old = std::mem::replace(&mut state.base.version, Arc::new(Version { root: next.root }));
        state.base.frozen.take_if(|_| layer.is_some());
        let newest = [state.latest.end.segment, self.checkpoint.kept_head, self.checkpoint.index_head];
        self.replaced.push((Arc::downgrade(&old), newest));
        drop(state);
        self.retired.extend(emptied);
        self.checkpoint = next;
        Ok(())
    }

    /// Also returns the segments that the new checkpoint does without.
    fn write_next(
        &self,
        layer: Option<&Layer>,
        leaving: &[SegmentId],
    ) -> Result<(Checkpoint, Vec<(SegmentId, u64)>), Fault> {
        let mut draft = Draft::new(&self.database.segments, self.database.sizes, self.checkpoint.clone());
        layer.into_iter().try_for_each(|layer| absorb(&mut draft, layer))?;
        leaving.iter().try_for_each(|id| relocate(&mut draft, *id))?;
        let mut next = draft.finish()?;
        let empty = next.segments.iter().filter(|(id, usage)| usage.live == 0 && next.is_sealed(**id));
        let emptied: Vec<_> = empty.map(|(id, usage)| (*id, usage.length)).collect();
        emptied.iter().for_each(|(id, _)| _ = next.segments.remove(id));
        next.write(&self.copies.each_ref().map(|copy| &**copy))?;
        Ok((next, emptied))
    }

    /// Removes the files that a failed draft began.
    fn remove_drafted(&self) -> Result<(), Fault> {
        let Database { segments, room, .. } = &*self.database;
        let all = segments.disk.list()?.into_iter().filter_map(|(name, _)| SegmentId::of_file(&name));
        let is_drafted = |id: &SegmentId| !self.checkpoint.is_sealed(*id) && !self.checkpoint.segments.contains_key(id);
        all.filter(|id| id.series() != Series::Log).filter(is_drafted).try_for_each(|id| {
            segments.close(id);
            room.remove(&id.to_string())
        })
    }

    fn give_back(&mut self, pace: Pace) -> Result<(), Fault> {
        let Database { segments, room, .. } = &*self.database;
        self.replaced.retain(|(version, _)| version.strong_count() > 0);
        let is_needed = |id: SegmentId| self.replaced.iter().any(|(_, newest)| id <= newest[id.series() as usize]);
        for (id, length) in self.retired.extract_if(.., |id, _| !is_needed(*id)) {
            segments.close(id);
            room.give_back(id, length)?;
        }
        if pace == Pace::Thorough {
            room.drop_spares()?;
        }
        room.review()
    }
}

fn absorb(draft: &mut Draft, layer: &Layer) -> Result<(), Fault> {
    draft.next.end = layer.end;
    for (id, length) in &layer.lengths {
        draft.next.segments.entry(*id).or_default().length = *length;
    }
    let edits = layer.changes.iter().map(|(key, change)| (&key[..], change.map_or(Edit::Delete, Edit::Put)));
    rewrite(draft, &edits.collect::<Vec<_>>(), None)
}

/// Moves all that is live out of a segment. Its frames say under which keys to look.
fn relocate(draft: &mut Draft, id: SegmentId) -> Result<(), Fault> {
    let mut keys = BTreeSet::new();
    let walked = draft.segments.walk(id, draft.next.segments[&id].length, |frame| {
        keys.extend(frame.records().filter(|record| record.change().is_some()).map(|r| IndexKey::from_slice(r.key)));
    });
    rewrite(draft, &keys.iter().map(|key| (&key[..], Edit::Visit)).collect::<Vec<_>>(), Some(id))?;
    // A damaged frame matters only if something in it is live.
    if draft.next.segments[&id].live > 0 {
        walked?;
        unreachable!("every live record of {id} is under a key of its frames");
    }
    Ok(())
}

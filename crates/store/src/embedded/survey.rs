//! Reads a folder without changing it: the newest checkpoint, the commits after it, and the damage met on the way.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::checkpoint::{self, Checkpoint};
use super::disk::Disk;
use super::fault::Fault;
use super::frame::Frame;
use super::layer::Layer;
use super::log::Change;
use super::mark::{self, Mark};
use super::place::{IndexKey, Position, SegmentId, Series};
use super::segments::{Segments, bad_bytes};
use super::sizes::Sizes;

pub struct Survey {
    pub segments: Segments,
    pub checkpoint: Checkpoint,
    /// Whether each copy holds that checkpoint.
    pub is_current: [bool; 2],
    pub latest: Layer,
    /// The frame that ends `latest`, unless the mark shows that it was synced.
    pub unmarked_frame: Option<Vec<u8>>,
    /// The length of each segment file.
    pub files: BTreeMap<SegmentId, u64>,
    /// Each of these is [`Fault::Damaged`].
    pub damage: Vec<Fault>,
    /// Acknowledged commits after the checkpoint of which nothing can be read.
    pub lost_commits: u64,
    /// Set if no checkpoint can be read, so that the one here is a stand-in without an index.
    pub lacks_index: bool,
}

impl Survey {
    /// `None` if nothing was ever committed here.
    pub fn take(disk: Arc<dyn Disk>, sizes: &Sizes, format_version: u32) -> Result<Option<Self>, Fault> {
        let files = disk.list()?.into_iter().filter_map(|(name, length)| Some((SegmentId::of_file(&name)?, length)));
        let files: BTreeMap<_, _> = files.collect();
        let mut damage = Vec::new();
        let marked = disk.open(mark::FILE).and_then(|file| file.read_from(0));
        let marked = set_aside(&mut damage, marked.map_err(|error| Fault::reading(mark::FILE, error)))?;
        let mark = marked.as_deref().and_then(Mark::decode);
        let mut unreadable = Vec::new();
        let [a, b] = checkpoint::FILES.map(|name| Checkpoint::read(&*disk, name, format_version));
        let copies = [set_aside(&mut unreadable, a)?, set_aside(&mut unreadable, b)?];

        let is_ours = |copy: &Checkpoint| mark.is_some_and(|mark| mark.salt == copy.salt);
        let newest = copies.iter().flatten().max_by_key(|copy| (is_ours(copy), copy.generation)).cloned();
        let is_unmarked = marked.iter().flatten().all(|byte| *byte == 0);
        if is_unmarked && files.is_empty() && newest.as_ref().is_none_or(|newest| newest.end.commit == 0) {
            return Ok(None);
        }
        let lacks_index = newest.is_none();
        let checkpoint = match (newest, mark) {
            (Some(newest), _) => newest,
            (None, Some(mark)) => {
                damage.append(&mut unreadable);
                Checkpoint { salt: mark.salt, ..Checkpoint::first(format_version) }
            }
            (None, None) => return Err(unreadable.remove(0)),
        };
        let acknowledged = mark.filter(|mark| mark.salt == checkpoint.salt).map(|mark| mark.commit);
        if acknowledged.is_none() && damage.is_empty() {
            damage.push(Fault::damaged(mark::FILE, "is missing, fails its checksum, or is another store's"));
        }
        let mut survey = Self {
            segments: Segments::new(disk, checkpoint.salt),
            is_current: copies.map(|copy| copy.as_ref() == Some(&checkpoint)),
            latest: Layer::after(checkpoint.end),
            unmarked_frame: None,
            lost_commits: 0,
            checkpoint,
            files,
            damage,
            lacks_index,
        };
        for (id, usage) in &survey.checkpoint.segments {
            set_aside(&mut survey.damage, survey.segments.identify(*id, usage.length))?;
        }
        if !lacks_index {
            survey.replay(sizes, acknowledged.unwrap_or(0))?;
        }
        Ok(Some(survey))
    }

    /// A commit was acknowledged if the mark says so or another follows it. Only one that was not may be incomplete.
    fn replay(&mut self, sizes: &Sizes, acknowledged: u64) -> Result<(), Fault> {
        let start = self.checkpoint.end;
        let logs = self.files.keys().copied().filter(|id| id.series() == Series::Log && *id >= start.segment);
        let mut last: Option<Commit> = None;
        for id in Vec::from_iter(logs) {
            let (offset, mut commits) = (if id == start.segment { start.offset } else { 0 }, Vec::new());
            let search = self.segments.search(id, offset, |frame| commits.push(Commit::of(&frame, acknowledged)));
            set_aside(&mut self.damage, search)?;
            for commit in commits {
                let number = commit.end.commit;
                // If segments have shrunk with the volume, a torn commit is not overwritten by the one in its place.
                if let Some(before) = last.replace(commit).filter(|before| before.end.commit != number) {
                    self.apply(before, sizes);
                }
            }
        }
        if let Some(last) = last.filter(|last| last.damage.is_none() || last.end.commit <= acknowledged) {
            self.apply(last, sizes);
        }
        self.expect_up_to(acknowledged, sizes);
        Ok(())
    }

    fn apply(&mut self, commit: Commit, sizes: &Sizes) {
        self.expect_up_to(commit.end.commit - 1, sizes);
        self.damage.extend(commit.damage);
        self.latest.add(commit.changes, commit.end);
        self.unmarked_frame = commit.unmarked_frame;
    }

    fn expect_up_to(&mut self, commit: u64, sizes: &Sizes) {
        let reached = self.latest.end;
        if commit > reached.commit {
            let (id, offset) = reached.following(sizes.segment_bytes);
            let problem = if self.files.contains_key(&id) {
                format!("lacks acknowledged commits after byte {offset}")
            } else {
                "is missing".into()
            };
            self.damage.push(Fault::damaged(id, problem));
            self.lost_commits += commit - reached.commit;
        }
    }
}

struct Commit {
    end: Position,
    changes: Vec<Change>,
    damage: Option<Fault>,
    unmarked_frame: Option<Vec<u8>>,
}

impl Commit {
    fn of(frame: &Frame, marked: u64) -> Self {
        let damaged = frame.records().find(|record| !record.is_whole()).map(|record| record.place);
        Self {
            end: frame.end,
            changes: frame.records().map(|record| (IndexKey::from_slice(record.key), record.change())).collect(),
            damage: damaged.map(|place| bad_bytes(place.segment, place.offset.into())),
            unmarked_frame: (frame.end.commit > marked).then(|| frame.bytes.into()),
        }
    }
}

/// Adds damage to the list, so that the work can go on. Other faults end it.
pub fn set_aside<T>(damage: &mut Vec<Fault>, outcome: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(fault @ Fault::Damaged { .. }) => {
            damage.push(fault);
            Ok(None)
        }
        Err(fault) => Err(fault),
    }
}

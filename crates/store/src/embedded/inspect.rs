//! Reads every record of a stopped store, however damaged, and says what is gone.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::disk::Disk;
use super::fault::Fault;
use super::index::Page;
use super::place::{IndexKey, Place, Series, split_key};
use super::sizes::Sizes;
use super::survey::{Survey, set_aside};
use crate::{Key, Record};

/// One thing that an inspection finds. Records come in no particular order, each once.
#[derive(Debug)]
pub enum Finding {
    Whole(Record),
    /// The index has lost the record, and this is the newest value in any segment. It may since have been changed or
    /// deleted by a commit whose segment is gone.
    Unindexed(Record),
    /// The record exists, and its value cannot be read.
    Lost {
        space: u16,
        key: Key,
    },
    /// Acknowledged commits of which not even the keys are known.
    LostCommits(u64),
    /// The first damage found in a file.
    Damage(String),
}

/// From the first key up to the second, if there is one.
type KeyRange = (IndexKey, Option<IndexKey>);

struct Inspection<'a> {
    survey: Survey,
    report: &'a mut dyn FnMut(Finding),
    /// What lay below the index pages that cannot be read, in order.
    unindexed: Vec<KeyRange>,
}

/// Returns false if there is no store.
pub fn inspect(
    disk: Arc<dyn Disk>,
    sizes: &Sizes,
    format_version: u32,
    report: &mut dyn FnMut(Finding),
) -> Result<bool, Fault> {
    let Some(survey) = Survey::take(disk, sizes, format_version)? else { return Ok(false) };
    let everything = (IndexKey::new(), None);
    let unindexed = survey.lacks_index.then(|| everything.clone()).into_iter().collect();
    let mut inspection = Inspection { survey, report, unindexed };
    if let Some(root) = inspection.survey.checkpoint.root {
        inspection.walk_index(root, everything)?;
    }
    inspection.search_segments()?;
    for (key, place) in std::mem::take(&mut inspection.survey.latest.changes) {
        place.into_iter().try_for_each(|place| inspection.read(&key, place, Finding::Whole))?;
    }
    let Inspection { survey: Survey { segments, checkpoint, mut damage, lost_commits, .. }, report, .. } = inspection;
    // Emptying a sparse segment needs its frames' tables, which reading the values has not verified.
    for (id, usage) in checkpoint.segments {
        set_aside(&mut damage, segments.walk(id, usage.length, |_| {}))?;
    }
    keep_first_of_each_file(&mut damage);
    damage.iter().for_each(|fault| report(Finding::Damage(fault.to_string())));
    if lost_commits > 0 {
        report(Finding::LostCommits(lost_commits));
    }
    Ok(true)
}

impl Inspection<'_> {
    fn walk_index(&mut self, place: Place, range: KeyRange) -> Result<(), Fault> {
        let Some(page) = set_aside(&mut self.survey.damage, Page::read(&self.survey.segments, place))? else {
            self.unindexed.push(range);
            return Ok(());
        };
        for (position, (key, place)) in page.entries.iter().enumerate() {
            if page.height > 0 {
                let until = page.entries.get(position + 1).map(|(next, _)| next).or(range.1.as_ref());
                self.walk_index(*place, (key.clone(), until.cloned()))?;
            } else if !self.survey.latest.changes.contains_key(key) {
                self.read(key, *place, Finding::Whole)?;
            }
        }
        Ok(())
    }

    fn search_segments(&mut self) -> Result<(), Fault> {
        if self.unindexed.is_empty() {
            return Ok(());
        }
        let Survey { segments, files, latest, damage, .. } = &mut self.survey;
        let is_wanted = |key: &[u8]| {
            let range = self.unindexed[..self.unindexed.partition_point(|(from, _)| **from <= *key)].last();
            range.is_some_and(|(_, until)| until.as_ref().is_none_or(|until| *key < **until))
                && !latest.changes.contains_key(key)
        };
        // Of two copies of a value, the one that is whole wins.
        let mut newest = BTreeMap::<IndexKey, ((u64, bool), Option<Place>)>::new();
        for id in files.keys().filter(|id| id.series() != Series::Index) {
            let search = segments.search(*id, 0, |frame| {
                for record in frame.records().filter(|record| is_wanted(record.key)) {
                    let rank = (frame.end.commit, record.is_whole());
                    if newest.get(record.key).is_none_or(|(known, _)| *known < rank) {
                        newest.insert(record.key.into(), (rank, record.change()));
                    }
                }
            });
            set_aside(damage, search)?;
        }
        let mut found = newest.into_iter().filter_map(|(key, (_, place))| Some((key, place?)));
        found.try_for_each(|(key, place)| self.read(&key, place, Finding::Unindexed))
    }

    fn read(&mut self, key: &[u8], place: Place, finding: fn(Record) -> Finding) -> Result<(), Fault> {
        let (space, key) = split_key(key);
        let key = key.to_vec();
        let Survey { segments, damage, .. } = &mut self.survey;
        (self.report)(match set_aside(damage, segments.read(place))? {
            Some(value) => finding(Record { space, key, value: value.into() }),
            None => Finding::Lost { space, key },
        });
        if damage.len() == damage.capacity() {
            keep_first_of_each_file(damage);
        }
        Ok(())
    }
}

fn keep_first_of_each_file(damage: &mut Vec<Fault>) {
    let mut seen = std::collections::HashSet::new();
    damage.retain(|fault| matches!(fault, Fault::Damaged { file, .. } if seen.insert(file.clone())));
}

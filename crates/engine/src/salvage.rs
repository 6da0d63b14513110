//! Checks the folder of a stopped server, and copies what is left of a damaged one into a new folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use shard::{FORMAT_VERSION, Lane, Loss, QueueId};
use store::{CommitError, Finding, Location, Record, Store, StoreError};

use crate::catalog::stored;
use crate::clock::Clock;
use crate::cluster::space_of;
use crate::copier::Copier;
use crate::driver::answer;
use crate::engine::StartError;
use crate::keyring::FILE_IN_DATA_FOLDER;
use crate::queues::Queue;

#[derive(Debug, thiserror::Error)]
pub enum SalvageError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Commit(#[from] CommitError),
    #[error(transparent)]
    Corrupt(#[from] shard::Corrupt),
    #[error(transparent)]
    Catalog(#[from] StartError),
    #[error("{} exists. Name a new folder, or remove that one", .0.display())]
    Exists(PathBuf),
    #[error("cannot finish the new folder: {0}")]
    Folder(#[from] io::Error),
}

#[derive(Default)]
pub struct Report {
    /// Of what can be read.
    pub records: u64,
    pub bytes: u64,
    /// One sentence for each damaged file.
    pub damage: Vec<String>,
    /// One sentence for each thing that is gone or in doubt.
    pub losses: Vec<String>,
}

/// Reads every record, and changes nothing.
pub fn check(folder: &Path) -> Result<Report, StoreError> {
    read(folder, |_| {})
}

fn read(folder: &Path, mut keep: impl FnMut(Record)) -> Result<Report, StoreError> {
    let (mut report, mut lost, mut unindexed) = (Report::default(), 0, 0);
    let definition = |key: &[u8]| format!("The definition {}", String::from_utf8_lossy(key));
    store::inspect(folder, FORMAT_VERSION, &mut |finding| {
        match &finding {
            Finding::Whole(_) => {}
            Finding::Damage(damage) => report.damage.push(format!("Damage: {damage}.")),
            Finding::LostCommits(count) => report.losses.push(format!(
                "{count} acknowledged commit(s) are gone. What they added is missing, and what they removed may be back."
            )),
            Finding::Lost { space: stored::SPACE, key } => report.losses.push(definition(key) + " is gone."),
            Finding::Lost { .. } => lost += 1,
            Finding::Unindexed(Record { space: stored::SPACE, key, .. }) => {
                report.losses.push(definition(key) + " was found outside the index, and may be outdated or deleted.");
            }
            Finding::Unindexed(_) => unindexed += 1,
        }
        if let Finding::Whole(record) | Finding::Unindexed(record) = finding {
            report.records += 1;
            report.bytes += record.value.len() as u64;
            keep(record);
        }
    })?;
    report.losses.extend((lost > 0).then(|| format!("{lost} record(s) of messages or tasks cannot be read.")));
    report.losses.extend((unindexed > 0).then(|| {
        format!("{unindexed} record(s) of messages or tasks were found outside the index. Deleted ones may be back.")
    }));
    Ok(report)
}

/// Leaves `folder` as it is. `into` appears only once it is complete.
pub fn salvage(folder: &Path, into: &Path) -> Result<Report, SalvageError> {
    let into = std::path::absolute(into)?.components().collect::<PathBuf>();
    let unfinished = into.with_added_extension("unfinished");
    if let Some(taken) = [&into, &unfinished].into_iter().find(|path| path.exists()) {
        return Err(SalvageError::Exists(taken.clone()));
    }
    let report = copy(folder, &unfinished).inspect_err(|_| _ = fs::remove_dir_all(&unfinished))?;
    fs::rename(&unfinished, &into)?;
    [&*into].into_iter().chain(into.parent()).try_for_each(|folder| fs::File::open(folder)?.sync_all())?;
    Ok(report)
}

fn copy(folder: &Path, into: &Path) -> Result<Report, SalvageError> {
    let store = store::open(&Location::Folder(into.into()), FORMAT_VERSION)?;
    let mut copier = Copier::new(&*store);
    let mut outcome = Ok(());
    let mut report = read(folder, |record| {
        if outcome.is_ok() {
            outcome = copier.add(record);
        }
    })?;
    let spaces = outcome.and_then(|()| copier.finish())?;
    if !report.losses.is_empty() {
        report.losses.extend(mend(&*store, spaces.filter(|space| *space != stored::SPACE))?);
    }
    match fs::copy(folder.join(FILE_IN_DATA_FOLDER), into.join(FILE_IN_DATA_FOLDER)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        copied => copied.and_then(|_| fs::File::open(into.join(FILE_IN_DATA_FOLDER))?.sync_all())?,
    }
    Ok(report)
}

/// Makes the records agree with each other, so that a server can run on them, and says what that showed to be gone.
fn mend(store: &dyn Store, shard_spaces: impl Iterator<Item = u16>) -> Result<Vec<String>, SalvageError> {
    let (definitions, now) = (store.acquire(stored::SPACE)?, Clock::wall());
    // No catalog has used an id in every millisecond, and the record of the last one may be gone.
    definitions.commit(vec![stored::skip_ids(&*definitions, now.0.unsigned_abs())?])?;
    let queues = stored::all::<Queue>(&*definitions)?.into_iter();
    let queues: BTreeMap<_, _> = queues.map(|queue| (queue.address.id, queue)).collect();
    let mut losses = Vec::new();
    for number in shard_spaces {
        let space = store.acquire(number)?;
        let here = queues.iter().filter(|(_, queue)| space_of(queue.address.shard) == number);
        let settings = here.map(|(id, queue)| (*id, queue.settings())).collect();
        let commit = |batch: shard::Batch| Ok(space.commit(batch.writes.into_iter().collect())?);
        losses.extend(shard::mend::<SalvageError>(&settings, now, &|read| Ok(answer(&*space, read)?), &commit)?);
    }
    Ok(losses.into_iter().map(|loss| describe(loss, &queues)).collect())
}

fn describe(loss: Loss, queues: &BTreeMap<QueueId, Queue>) -> String {
    match loss {
        Loss::Messages(id, count) => format!("{}: at least {count} message(s) are gone.", queues[&id].arn),
        Loss::MessageStates(id, count) => {
            format!("{}: {count} message(s) are offered as new, and may have been deleted before.", queues[&id].arn)
        }
        Loss::Queue(_, count) => format!("A queue that is no longer defined is gone with {count} message(s)."),
        Loss::Tasks(Some(Lane::Work { kind, name }), count) => format!("{count} task(s) of {kind} {name} are gone."),
        Loss::Tasks(Some(Lane::Log(name)), count) => format!("{count} entries of {name} are gone."),
        Loss::Tasks(Some(_), count) => format!("{count} message(s) that were on their way to a queue are gone."),
        Loss::Tasks(None, count) => format!("{count} task(s) are gone with the record that said what they were for."),
    }
}

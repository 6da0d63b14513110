//! Opens a folder for writing, or makes a store in it. A damaged one is refused, and left as it is.
//!
//! What can be read may not be on the disk: the last process may have been killed before a sync, or have ended because
//! one failed. After a failure Linux counts the pages as written, so only writing them again makes a new sync reach them.

use std::sync::Arc;

use super::checkpoint::{self, Checkpoint};
use super::database::Database;
use super::disk::{Disk, DiskFile};
use super::fault::Fault;
use super::layer::Layer;
use super::mark::{self, Mark};
use super::room::Room;
use super::segments::Segments;
use super::sizes::Sizes;
use super::survey::Survey;
use super::upkeep::Upkeep;

pub fn recover(
    disk: Arc<dyn Disk>,
    place: &str,
    sizes: Sizes,
    format_version: u32,
) -> Result<(Arc<Database>, Upkeep), Fault> {
    let Some(mut survey) = Survey::take(disk.clone(), &sizes, format_version)? else {
        return create(disk, place, sizes, format_version);
    };
    if !survey.damage.is_empty() {
        return Err(survey.damage.remove(0));
    }
    let Survey { segments, mut checkpoint, is_current, latest, unmarked_frame, files, .. } = survey;
    let room = Room::new(disk.clone(), sizes, &disk.list()?)?;
    if let Some(frame) = unmarked_frame {
        let log = segments.file(latest.end.segment)?;
        room.with_reserve(|| Ok(log.write(latest.end.offset - frame.len() as u64, &frame)?))?;
        log.sync().map_err(Fault::Untrusted)?;
    }
    let copies = room.with_reserve(|| open_copies(&*disk, &checkpoint, is_current))?;
    if checkpoint.format_version < format_version {
        checkpoint = Checkpoint { format_version, generation: checkpoint.generation + 1, ..checkpoint };
        checkpoint.write(&[&*copies[0], &*copies[1]])?;
    }

    let is_used = |id| checkpoint.segments.contains_key(id) || latest.lengths.contains_key(id);
    let unused = files.iter().filter(|(id, _)| !is_used(id)).map(|(id, length)| (*id, *length));
    let (retired, unfinished): (Vec<_>, Vec<_>) = unused.partition(|(id, _)| checkpoint.is_sealed(*id));
    // Their ids will be used again, so their content must never be recycled.
    for (id, _) in unfinished {
        segments.close(id);
        room.remove(&id.to_string())?;
    }
    disk.sync().map_err(Fault::Untrusted)?;
    let mark = disk.open(mark::FILE)?;
    Mark { salt: checkpoint.salt, commit: latest.end.commit }.write(&*mark)?;
    mark.sync()?;
    let database = Arc::new(Database::new(place.into(), sizes, (segments, room, mark), &checkpoint, latest));
    Ok((database.clone(), Upkeep::new(database, checkpoint, copies, retired.into_iter().collect())))
}

/// Makes both copies hold `checkpoint` durably.
fn open_copies(
    disk: &dyn Disk,
    checkpoint: &Checkpoint,
    is_current: [bool; 2],
) -> Result<[Arc<dyn DiskFile>; 2], Fault> {
    let names = checkpoint::FILES.into_iter().zip(is_current);
    for (name, _) in names.clone().filter(|(_, is_current)| *is_current) {
        // These are the bytes that it has, so it cannot be torn.
        checkpoint.write(&[&*disk.open(name)?])?;
    }
    for (name, _) in names.filter(|(_, is_current)| !is_current) {
        checkpoint.write(&[&*disk.create(name)?])?;
    }
    let [a, b] = checkpoint::FILES.map(|name| disk.open(name));
    Ok([a?, b?])
}

/// The mark comes last: until it is written, the folder counts as new.
fn create(
    disk: Arc<dyn Disk>,
    place: &str,
    sizes: Sizes,
    format_version: u32,
) -> Result<(Arc<Database>, Upkeep), Fault> {
    let checkpoint = Checkpoint::first(format_version);
    let [a, b] = checkpoint::FILES.map(|name| disk.create(name));
    let copies = [a?, b?];
    checkpoint.write(&[&*copies[0], &*copies[1]])?;
    disk.sync()?;
    let mark = disk.open(mark::FILE)?;
    Mark { salt: checkpoint.salt, commit: 0 }.write(&*mark)?;
    mark.sync()?;
    let files = (Segments::new(disk.clone(), checkpoint.salt), Room::new(disk, sizes, &[])?, mark);
    let database = Arc::new(Database::new(place.into(), sizes, files, &checkpoint, Layer::after(checkpoint.end)));
    Ok((database.clone(), Upkeep::new(database, checkpoint, copies, [].into())))
}

//! The folder, damage to it, and the return of disk space.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use queuebridge_store::{Location, Space, StoreError, open};
use tempfile::TempDir;

use crate::{FORMAT, all_keys, assert_refused, delete, get, noise, put};

pub fn new_folder() -> (TempDir, Location) {
    let folder = tempfile::tempdir().unwrap();
    let location = Location::Folder(folder.path().into());
    (folder, location)
}

fn open_space(path: &Path) -> Result<Arc<dyn Space>, StoreError> {
    open(&Location::Folder(path.into()), FORMAT)?.acquire(1)
}

/// Makes commits of two records each, and returns the journal that holds them.
fn fill(path: &Path, commits: std::ops::Range<u8>) -> PathBuf {
    let space = open_space(path).unwrap();
    for n in commits {
        space.commit(vec![put([n, 0], noise(n.into(), 2000)), put([n, 1], noise(n.into(), 2000))]).unwrap();
    }
    path.join("records/0.jnl")
}

/// Cuts the journal inside the last record of a commit.
fn tear(journal: &Path, commit: u8) {
    let mut bytes = fs::read(journal).unwrap();
    let value = noise(commit.into(), 2000);
    bytes.truncate(bytes.windows(value.len()).rposition(|window| window == value).unwrap() + 1000);
    fs::write(journal, bytes).unwrap();
}

#[test]
fn a_damaged_journal_is_refused_until_the_loss_is_accepted() {
    let (folder, _) = new_folder();
    let journal = fill(folder.path(), 0..50);
    File::options().write(true).open(journal).unwrap().write_all_at(&[0; 4096], 40_960).unwrap();
    for _ in 0..2 {
        assert_refused(open_space(folder.path()), "51 commits were acknowledged, but its journal ends at");
    }
    fs::remove_file(folder.path().join("commit-mark")).unwrap();
    assert_eq!(all_keys(&*open_space(folder.path()).unwrap()).len(), 18);
}

#[test]
fn commits_missing_before_a_later_journal_are_noticed() {
    let (folder, _) = new_folder();
    let journal = fill(folder.path(), 0..10);
    // Opening cuts a new journal down to its content.
    drop(open_space(folder.path()).unwrap());
    let first_run = fs::metadata(&journal).unwrap().len() as usize;
    fill(folder.path(), 10..20);
    fs::write(journal.with_file_name("1.jnl"), &fs::read(&journal).unwrap()[first_run..]).unwrap();
    tear(&journal, 5);
    assert_refused(open_space(folder.path()), "lacks commits that followed number 6");
    fs::remove_file(folder.path().join("commit-mark")).unwrap();
    for _ in 0..2 {
        assert_eq!(all_keys(&*open_space(folder.path()).unwrap()).len(), 30);
    }
}

#[test]
fn a_commit_torn_before_its_acknowledgement_vanishes_whole() {
    let (folder, _) = new_folder();
    let mark = folder.path().join("commit-mark");
    fill(folder.path(), 0..1);
    let acknowledged = fs::read(&mark).unwrap();
    tear(&fill(folder.path(), 1..2), 1);
    fs::write(mark, acknowledged).unwrap();
    assert_eq!(all_keys(&*open_space(folder.path()).unwrap()), [[0, 0], [0, 1]]);
}

#[test]
fn damage_to_our_own_files_is_refused() {
    for name in ["format", "commit-mark"] {
        let (folder, _) = new_folder();
        fill(folder.path(), 0..1);
        fs::write(folder.path().join(name), [b'x'; 16]).unwrap();
        assert_refused(open_space(folder.path()), &format!("the file `{name}`"));
    }
}

#[test]
fn missing_records_are_refused() {
    let (folder, _) = new_folder();
    fill(folder.path(), 0..1);
    fs::remove_dir_all(folder.path().join("records")).unwrap();
    assert_refused(open_space(folder.path()), "its journal ends at 0");
}

#[test]
fn a_place_that_cannot_be_a_folder_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert_refused(open_space(file.path()), "it is a file, not a folder");
    assert_refused(open_space(&file.path().join("data")), "cannot write there");
}

#[test]
fn the_data_is_private_to_its_user() {
    let (parent, _) = new_folder();
    let path = parent.path().join("new/data");
    open_space(&path).unwrap();
    for name in [".", "records", "format", "commit-mark"] {
        assert_eq!(fs::metadata(path.join(name)).unwrap().permissions().mode() & 0o077, 0, "{name}");
    }
}

/// Files may vanish while they are counted.
fn bytes_under(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| bytes_under(&entry.path())).sum(),
        Err(_) => fs::metadata(path).map_or(0, |file| file.len()),
    }
}

#[test]
fn space_comes_back_after_a_drain_that_leaves_a_few_records() {
    const CHUNKS: u16 = 800;
    let (folder, _) = new_folder();
    let space = open_space(folder.path()).unwrap();
    let chunk = noise(1, 256 << 10);
    for n in 0..CHUNKS {
        space.commit(vec![put(n.to_be_bytes(), &chunk)]).unwrap();
    }
    assert!(bytes_under(folder.path()) > 200 << 20);
    space.commit((0..CHUNKS).filter(|n| n % 100 != 0).map(|n| delete(n.to_be_bytes())).collect()).unwrap();

    // fjall's current journal stays, at 64 to 80 MiB.
    let give_up = Instant::now() + Duration::from_secs(120);
    while bytes_under(&folder.path().join("records/keyspaces")) > 8 << 20 || bytes_under(folder.path()) > 100 << 20 {
        assert!(Instant::now() < give_up, "{} bytes are still in use", bytes_under(folder.path()));
        thread::sleep(Duration::from_millis(50));
    }
    drop(space);
    let space = open_space(folder.path()).unwrap();
    let survivors = all_keys(&*space);
    assert_eq!(survivors.len(), 8);
    assert!(survivors.iter().all(|key| get(&*space, key).unwrap() == chunk));
}

#[test]
fn an_interrupted_creation_starts_again_but_never_over_data() {
    let (folder, location) = new_folder();
    let interrupt = || fs::write(folder.path().join("records.queuebridge-new"), "").unwrap();
    drop(open(&location, FORMAT).unwrap());
    fs::write(folder.path().join("commit-mark"), "").unwrap();
    fs::write(folder.path().join("records/version"), "").unwrap();
    interrupt();
    fill(folder.path(), 0..2);
    interrupt();
    assert_eq!(all_keys(&*open_space(folder.path()).unwrap()).len(), 4);
}

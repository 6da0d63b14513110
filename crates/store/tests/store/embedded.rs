//! The store in a real folder, with its own threads. Crashes and damage are simulated in `src/embedded/tests`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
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
    open_space(&path).unwrap().commit(vec![put("key", "value")]).unwrap();
    for path in fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()).chain([path.clone()]) {
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn space_comes_back_beside_readers_after_a_drain_that_leaves_a_few_records() {
    const CHUNKS: u16 = 800;
    let (folder, location) = new_folder();
    let store = open(&location, FORMAT).unwrap();
    let space = store.acquire(1).unwrap();
    let chunk = noise(1, 256 << 10);
    for n in 0..CHUNKS {
        space.commit(vec![put(n.to_be_bytes(), &chunk)]).unwrap();
    }
    assert!(store.disk_bytes().unwrap() > 200 << 20);
    space.commit((0..CHUNKS).filter(|n| n % 100 != 0).map(|n| delete(n.to_be_bytes())).collect()).unwrap();

    let assert_survivors = |space: &dyn Space| {
        let survivors = all_keys(space);
        assert_eq!(survivors.len(), 8);
        assert!(survivors.iter().all(|key| get(space, key).unwrap() == chunk));
    };
    // The reserve and the newest segment of the log stay.
    let give_up = Instant::now() + Duration::from_secs(120);
    while store.disk_bytes().unwrap() > 52 << 20 {
        assert!(Instant::now() < give_up, "{:?} bytes are still in use", store.disk_bytes());
        assert_survivors(&*space);
    }
    drop((store, space));
    assert_survivors(&*open_space(folder.path()).unwrap());
}

#[test]
fn a_commit_may_have_more_values_than_one_system_call_takes() {
    let (folder, _) = new_folder();
    let writes: Vec<_> = (0..5000_u16).map(|n| put(n.to_be_bytes(), noise(n.into(), usize::from(n % 9)))).collect();
    open_space(folder.path()).unwrap().commit(writes.clone()).unwrap();
    let (keys, values): (Vec<_>, Vec<_>) = writes.into_iter().unzip();
    assert_eq!(open_space(folder.path()).unwrap().get(&keys).unwrap(), values);
}

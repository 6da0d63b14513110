//! Folders under `target/` that hold what a file of pins names.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::process::{target, workspace};

/// Returns the folder `name`, after `install(folder, pins)` has made it anew if the pins have changed.
pub fn folder(name: &str, pins: &str, install: impl FnOnce(&Path, &Path) -> Result<()>) -> Result<PathBuf> {
    let (folder, pins) = (target()?.join(name), workspace().join(pins));
    let (wanted, installed) = (fs::read(&pins)?, folder.join(".pins"));
    let lock = File::create(folder.with_extension("lock"))?;
    lock.lock()?;
    // A virtual environment's link to its interpreter dangles once the system's has been replaced.
    let python = folder.join("bin/python");
    let is_broken = python.is_symlink() && !python.exists();
    if is_broken || fs::read(&installed).ok().as_ref() != Some(&wanted) {
        eprintln!("Installing {} in {}", pins.display(), folder.display());
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        install(&folder, &pins)?;
        fs::write(installed, wanted)?;
    }
    Ok(folder)
}

//! The virtual environment with the tools that `tests/requirements.txt` pins.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::{run, target, workspace};

/// Returns the environment's `bin` folder, after building it anew if the pins have changed.
pub fn tools() -> Result<PathBuf> {
    let requirements = workspace().join("tests/requirements.txt");
    let pins = fs::read(&requirements)?;
    let folder = target()?.join("venv");
    let (bin, installed) = (folder.join("bin"), folder.join("requirements.txt"));
    let lock = File::create(folder.with_extension("lock"))?;
    lock.lock()?;
    if !bin.join("python").exists() || fs::read(&installed).ok().as_ref() != Some(&pins) {
        eprintln!("Installing the Python tools in {}", folder.display());
        run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&folder))
            .context("the tests need Python 3.11 or later with its venv module")?;
        run(Command::new(bin.join("pip")).args(["install", "--quiet", "--requirement"]).arg(&requirements))?;
        fs::write(installed, pins)?;
    }
    Ok(bin)
}

//! Virtual environments, each with the packages that a requirements file pins.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::pinned;
use crate::process::run;

/// The `bin` folder with the tools of the tests and lints.
pub fn tools() -> Result<PathBuf> {
    environment("venv", "tests/requirements.txt")
}

/// Returns the environment's `bin` folder.
pub fn environment(name: &str, requirements: &str) -> Result<PathBuf> {
    let folder = pinned::folder(name, requirements, |folder, requirements| {
        run(Command::new("python3").args(["-m", "venv"]).arg(folder))
            .context("the tests need Python 3.11 or later with its venv module")?;
        run(Command::new(folder.join("bin/pip")).args(["install", "--quiet", "--requirement"]).arg(requirements))
    })?;
    Ok(folder.join("bin"))
}

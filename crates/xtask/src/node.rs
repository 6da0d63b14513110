//! The JavaScript SDK that `tests/package.json` pins.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::{run, target, workspace};

/// Returns the `node_modules` folder, after installing it anew if the pins have changed.
pub fn modules() -> Result<PathBuf> {
    let (tests, folder) = (workspace().join("tests"), target()?.join("node"));
    let (modules, pins) = (folder.join("node_modules"), fs::read(tests.join("package-lock.json"))?);
    let lock = File::create(folder.with_extension("lock"))?;
    lock.lock()?;
    let installed = modules.join(".pins");
    if fs::read(&installed).ok().as_ref() != Some(&pins) {
        eprintln!("Installing the JavaScript SDK in {}", folder.display());
        fs::create_dir_all(&folder)?;
        for file in ["package.json", "package-lock.json"] {
            fs::copy(tests.join(file), folder.join(file))?;
        }
        run(Command::new("npm").args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"]).current_dir(&folder))
            .context("the tests need Node.js 20 or later with npm")?;
        fs::write(installed, pins)?;
    }
    Ok(modules)
}

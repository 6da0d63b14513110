//! The JavaScript packages that `tests/package.json` pins.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::pinned;
use crate::process::run;

/// Returns the `node_modules` folder.
pub fn modules() -> Result<PathBuf> {
    let folder = pinned::folder("node", "tests/package-lock.json", |folder, pins| {
        fs::create_dir(folder)?;
        for file in ["package.json", "package-lock.json"] {
            fs::copy(pins.with_file_name(file), folder.join(file))?;
        }
        // npm would warn that sqs-consumer wants a newer Node, which the suite that runs it brings.
        let options = ["ci", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"];
        run(Command::new("npm").args(options).current_dir(folder))
            .context("the tests need Node.js 20 or later with npm")
    })?;
    Ok(folder.join("node_modules"))
}

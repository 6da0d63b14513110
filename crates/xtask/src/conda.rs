//! Programs from conda-forge, and from no other channel.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::pinned;
use crate::process::{run, search_path};

const CLIENTS: [&str; 3] = ["micromamba", "mamba", "conda"];

/// Returns the folder `name` under `target/`, with the programs that the file `pins` lists.
pub fn environment(name: &str, pins: &str) -> Result<PathBuf> {
    pinned::folder(name, pins, |folder, pins| run(create(folder)?.arg("--file").arg(pins)))
}

/// The command that creates an environment in `prefix`. The caller adds the packages.
pub fn create(prefix: &Path) -> Result<Command> {
    let folders = search_path();
    let client = CLIENTS.iter().find(|client| folders.iter().any(|folder| folder.join(client).exists()));
    let mut command = Command::new(client.context(
        "micromamba is not on PATH. It is one file: get it with `brew install micromamba`, or from the releases of \
         mamba-org/micromamba-releases on GitHub. mamba or conda will do too",
    )?);
    command.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
    command.arg(prefix);
    Ok(command)
}

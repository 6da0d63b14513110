//! `queuebridge check`: reads all of a stopped server's folder, and can save what is left of a damaged one.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{bail, ensure};
use engine::salvage::{self, Report};
use store::Location;

use super::terminal::inert;

#[derive(clap::Args)]
pub struct Check {
    /// The data folder. No server may be using it
    #[arg(
        long,
        env = "QUEUEBRIDGE_STORE",
        hide_env_values = true,
        default_value = "./queuebridge-data",
        value_name = "FOLDER"
    )]
    store: Location,
    /// Copy all that can be read into this new folder, and say what is gone
    #[arg(long, value_name = "NEW_FOLDER")]
    salvage: Option<PathBuf>,
}

impl Check {
    pub fn run(self) -> anyhow::Result<()> {
        let Location::Folder(folder) = &self.store else { bail!("only a folder can be checked, not {}", self.store) };
        let Report { records, bytes, damage, losses } = match &self.salvage {
            Some(into) => salvage::salvage(folder, into)?,
            None => salvage::check(folder)?,
        };
        let verdict = match (&self.salvage, damage.is_empty(), losses.is_empty()) {
            (Some(into), ..) => format!("They are now in {}.", into.display()),
            (None, true, _) => "The store is whole.".into(),
            (None, false, true) => "None is known to be missing.".into(),
            (None, false, false) => "A salvage would also say which queues are affected.".into(),
        };
        let summary = format!("{records} records ({bytes} bytes) can be read. {verdict}");
        let mut lines = damage.iter().chain(&losses).chain([&summary]);
        lines.try_for_each(|line| writeln!(std::io::stdout(), "{}", inert(line)))?;
        ensure!(
            damage.is_empty() || self.salvage.is_some(),
            "the store {} is damaged. Restore a backup, or add `--salvage NEW_FOLDER` to keep what is left",
            self.store
        );
        Ok(())
    }
}

//! `queuebridge explain`: why a pattern does or does not match an event. It needs no server.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use pattern::{Document, Mismatch, Pattern};
use serde_json::json;

use super::terminal::inert;

#[derive(clap::Args)]
pub struct Explain {
    /// A file with an event pattern
    #[arg(long, value_name = "FILE")]
    pattern: PathBuf,
    /// A file with an event, in its envelope
    #[arg(long, value_name = "FILE")]
    event: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn read(path: &Path) -> anyhow::Result<String> {
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

impl Explain {
    pub fn run(self) -> anyhow::Result<()> {
        let (pattern, event) = (read(&self.pattern)?, read(&self.event)?);
        let pattern = Pattern::parse(&pattern).with_context(|| self.pattern.display().to_string())?;
        let event = Document::parse(&event).with_context(|| self.event.display().to_string())?;
        let mismatches = pattern.explain(event.root());
        let lines = if self.json {
            vec![json!({ "matches": mismatches.is_empty(), "mismatches": mismatches }).to_string()]
        } else if mismatches.is_empty() {
            vec!["The event matches.".to_owned()]
        } else {
            mismatches.iter().map(Mismatch::to_string).collect()
        };
        let printed = lines.iter().try_for_each(|line| writeln!(std::io::stdout(), "{}", inert(line)));
        ensure!(mismatches.is_empty(), "the event does not match");
        Ok(printed?)
    }
}

//! `queuebridge backup` and `queuebridge restore`.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use engine::backup::{self, Contents};
use http_body_util::BodyExt;
use store::Location;
use tempfile::NamedTempFile;

use super::client::{Connection, print};
use super::terminal::progress;
use crate::control::backup::KEY_HEADER;

/// A server that sends nothing for this long is taken to have frozen (ours).
const SILENCE_MAX: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Backup {
    /// Replaced only once the new backup is whole
    file: PathBuf,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct Restore {
    /// What `queuebridge backup` wrote
    file: PathBuf,
    /// A new folder, or the postgres:// URL of an empty database
    #[arg(long, env = "QUEUEBRIDGE_STORE", hide_env_values = true, value_name = "WHERE")]
    store: Location,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Backup {
    pub async fn run(self) -> anyhow::Result<()> {
        let (path, unwritable) = (std::path::absolute(&self.file)?, || format!("cannot write {}", self.file.display()));
        ensure!(!path.is_dir(), "{} is a folder. Name a file in it", self.file.display());
        let mut file = unfinished(&path).with_context(unwritable)?;
        let (head, mut body) = self.connection.open("backup", &()).await?.into_parts();
        let bar = progress("bytes received", None);
        while let Some(frame) = tokio::time::timeout(SILENCE_MAX, body.frame()).await.context("the server is silent")? {
            let piece = frame.context("the server broke off the backup; its log says why")?.into_data();
            file.write_all(piece.as_deref().unwrap_or_default()).with_context(unwritable)?;
            bar.inc(piece.map_or(0, |piece| piece.len() as u64));
        }
        drop(bar);
        let mut contents = verify(file.path()).context("what the server sent cannot be restored")?;
        if let Some(key) = head.headers.get(KEY_HEADER) {
            let (key_path, mut key_file) = (backup::key_beside(&path), unfinished(&path)?);
            key_file.write_all(&[key.as_bytes(), b"\n"].concat())?;
            finish(key_file, &key_path).with_context(unwritable)?;
            contents.key_file = Some(key_path);
        }
        finish(file, &path).with_context(unwritable)?;
        self.connection.print(&contents, || summary(&contents, &self.file.display(), "A restore needs it too."))
    }
}

impl Restore {
    pub fn run(self) -> anyhow::Result<()> {
        ensure!(self.store != Location::Memory, "a store in memory would end with this command. Name a folder");
        let failed = || format!("cannot restore {}", self.file.display());
        let contents = verify(&self.file).with_context(failed)?;
        let bar = progress("records stored", Some(contents.records));
        let key_file = backup::restore(&self.file, &self.store, || bar.inc(1)).with_context(failed)?;
        drop(bar);
        let advice = match self.store {
            Location::Postgres(_) => "Start the first node in that folder.",
            _ => "The server finds it there.",
        };
        let contents = Contents { key_file, ..contents };
        print(self.json, &contents, || summary(&contents, &self.store, advice))
    }
}

fn verify(file: &Path) -> Result<Contents, backup::BackupError> {
    let bar = progress("records checked", None);
    backup::verify(file, || bar.inc(1))
}

fn summary(contents: &Contents, place: &dyn std::fmt::Display, key_advice: &str) -> String {
    let Contents { taken_at, records, bytes, key_file } = contents;
    let key =
        key_file.iter().map(|file| format!("\nThe key for connection secrets is in {}. {key_advice}", file.display()));
    format!("{place} holds {records} records ({bytes} bytes), as of {taken_at}.{}", key.collect::<String>())
}

/// An owner-only file beside `path`, which vanishes unless it is finished.
fn unfinished(path: &Path) -> std::io::Result<NamedTempFile> {
    NamedTempFile::with_prefix_in(".queuebridge-backup-", path.parent().unwrap_or(path))
}

fn finish(file: NamedTempFile, path: &Path) -> std::io::Result<()> {
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(path.parent().unwrap_or(path))?.sync_all()
}

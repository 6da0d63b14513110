//! A throw-away PostgreSQL server on loopback, from the system's packages or conda-forge's.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::conda;
use crate::process::{Daemon, free_port, read, search_path};

/// PostgreSQL refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65534;
/// Where Debian, Red Hat and Homebrew keep a folder for each version, off the search path.
const VERSIONS_FOLDERS: [&str; 4] = ["/usr/lib/postgresql", "/usr", "/opt/homebrew/opt", "/usr/local/opt"];
/// The tests kill queuebridge and never the machine, so the database need not sync.
const SETTINGS: [&str; 4] =
    ["listen_addresses=127.0.0.1", "unix_socket_directories=", "max_connections=500", "fsync=off"];

pub struct Postgres {
    pub url: String,
    _daemon: Daemon,
    cluster: Cluster,
}

struct Cluster {
    bin: PathBuf,
    user: Option<u32>,
    folder: TempDir,
}

impl Cluster {
    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.bin.join(program));
        command.current_dir(&self.folder).env("PGDATA", self.folder.path().join("data")).env("LC_ALL", "C");
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }
}

impl Postgres {
    pub fn start() -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("queuebridge-postgres-").tempdir()?;
        let bin = installed().map_or_else(|| install(&folder.path().join("conda")), Ok)?;
        let user = (fs::metadata(&folder)?.uid() == 0).then_some(NOBODY);
        let password = uuid::Uuid::new_v4().simple().to_string();
        let password_file = tempfile::NamedTempFile::new_in(&folder)?;
        fs::write(&password_file, &password)?;
        chown(&password_file, user, user)?;
        chown(&folder, user, user)?;
        let cluster = Cluster { bin, user, folder };
        let options = ["--username=postgres", "--auth=password", "--encoding=UTF8", "--no-sync", "--pwfile"];
        read(cluster.command("initdb").args(options).arg(password_file.path()))?;

        let port = free_port()?.to_string();
        let mut server = cluster.command("postgres");
        server.args(["-p", &port]).args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        let probe = ["--host=127.0.0.1", "--username=postgres", "--port", &port];
        let is_ready = || read(cluster.command("pg_isready").args(probe)).is_ok();
        let daemon = Daemon::start(&mut server, &cluster.folder.path().join("log"), is_ready)?;
        Ok(Self { url: format!("postgres://postgres:{password}@127.0.0.1:{port}/postgres"), _daemon: daemon, cluster })
    }

    /// The folder of `psql` and the other programs.
    pub fn bin(&self) -> &Path {
        &self.cluster.bin
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // Killing the first process alone would leave its children and shared memory behind.
        if let Err(error) = read(self.cluster.command("pg_ctl").args(["stop", "--mode=immediate"])) {
            eprintln!("{error:#}");
        }
    }
}

fn installed() -> Option<PathBuf> {
    let versions = VERSIONS_FOLDERS.iter().flat_map(fs::read_dir).flatten().flatten();
    let mut folders = search_path().into_iter().chain(versions.map(|version| version.path().join("bin")));
    // A link on the search path leads to the folder with the other programs.
    folders.find_map(|folder| Some(folder.join("postgres").canonicalize().ok()?.parent()?.into()))
}

/// Installs beside the data, where `nobody` can read it. The client caches the download.
fn install(prefix: &Path) -> Result<PathBuf> {
    let mut create = conda::create(prefix).context("install the system's PostgreSQL server package, or micromamba")?;
    eprintln!("Installing PostgreSQL from conda-forge");
    read(create.arg("postgresql"))?;
    Ok(prefix.join("bin"))
}

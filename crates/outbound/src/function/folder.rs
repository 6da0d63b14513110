//! A private, temporary folder of unpacked code.
//!
//! A shell waits on a pipe from the server and removes the folder when that closes: when the [`CodeFolder`] is dropped,
//! or when the server dies, however it dies.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::process::{Child, Command};
use uuid::Uuid;

use super::unpack::{UnpackError, unpack};

/// The second try is for what a process wrote while it was being ended.
const JANITOR_SCRIPT: &str = r#"trap '' HUP INT QUIT TERM; read -r _; rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }"#;

#[derive(Debug)]
pub struct CodeFolder {
    code: PathBuf,
    /// Owns the server's end of the pipe, as its standard input.
    _janitor: Child,
}

impl CodeFolder {
    /// Blocks, on a thread of the runtime.
    pub fn unpack(zip: &[u8]) -> Result<Self, UnpackError> {
        let folder = Self::create().map_err(UnpackError::Io)?;
        unpack(zip, &folder.code)?;
        Ok(folder)
    }

    fn create() -> io::Result<Self> {
        let root = std::env::temp_dir().join(format!("queuebridge-function-{}", Uuid::new_v4().simple()));
        let mut command = Command::new("/bin/sh");
        command.args(["-c", JANITOR_SCRIPT, "queuebridge-janitor"]).arg(&root).process_group(0);
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        let janitor = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        DirBuilder::new().mode(0o700).create(&root)?;
        Ok(Self { code: root.join("code"), _janitor: janitor })
    }
}

impl AsRef<Path> for CodeFolder {
    fn as_ref(&self) -> &Path {
        &self.code
    }
}

//! `queuebridge encrypted`.

use std::io::{Read, Write, read_to_string, stdin, stdout};

use anyhow::{Context, ensure};

use super::client::Connection;
use super::terminal::inert;

/// Room for the letter of the largest event or invocation (ours).
const LETTER_BYTES_MAX: usize = 4 << 20;

#[derive(clap::Subcommand)]
pub enum Encrypted {
    /// Read the body of an `Encrypted Events` dead letter from standard input, and print its event
    Decrypt(Connection),
}

impl Encrypted {
    pub async fn run(self) -> anyhow::Result<()> {
        let Self::Decrypt(connection) = self;
        let letter = read_to_string(stdin().take(LETTER_BYTES_MAX as u64)).context("standard input")?;
        ensure!(letter.len() < LETTER_BYTES_MAX, "standard input is too long to be a dead letter");
        let event: String = connection.call("encrypted/decrypt", &letter).await?;
        // A raw line break or tab in JSON is only white space.
        Ok(writeln!(stdout(), "{}", inert(&event.replace(['\n', '\r', '\t'], " ")))?)
    }
}

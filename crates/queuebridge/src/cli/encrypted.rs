//! `queuebridge encrypted`.

use std::io::{Read, Write, read_to_string, stdin, stdout};

use anyhow::{Context, anyhow, ensure};
use engine::delivery::withheld::Redriven;

use super::client::Connection;
use super::terminal::inert;

/// Room for the letter of the largest event or invocation (ours).
const LETTER_BYTES_MAX: usize = 4 << 20;

#[derive(clap::Subcommand)]
pub enum Encrypted {
    /// Read the body of an `Encrypted Events` dead letter from standard input, and print its event
    Decrypt(Connection),
    /// Send on the `Encrypted Events` dead letters in a queue. Other messages stay
    Redrive {
        /// The dead-letter queue: a name or an ARN
        queue: String,
        #[command(flatten)]
        connection: Connection,
    },
}

impl Encrypted {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Decrypt(connection) => {
                let letter = read_to_string(stdin().take(LETTER_BYTES_MAX as u64)).context("standard input")?;
                ensure!(letter.len() < LETTER_BYTES_MAX, "standard input is too long to be a dead letter");
                let event: String = connection.call("encrypted/decrypt", &letter).await?;
                // A raw line break or tab in JSON is only white space.
                Ok(writeln!(stdout(), "{}", inert(&event.replace(['\n', '\r', '\t'], " ")))?)
            }
            Self::Redrive { queue, connection } => {
                let done: Redriven = connection.call("encrypted/redrive", &queue).await?;
                let Redriven { redriven, skipped, locked, .. } = done;
                connection.print(&done, || {
                    format!("Redriven: {redriven}. Still locked: {locked}. Other messages: {skipped}.")
                })?;
                done.problem.map_or(Ok(()), |problem| Err(anyhow!(problem)))
            }
        }
    }
}

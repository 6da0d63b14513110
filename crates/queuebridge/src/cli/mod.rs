//! The command line.

mod client;
mod clock;
mod encrypted;
mod explain;
mod serve;
mod terminal;
mod undelivered;

/// Durable Amazon SQS, EventBridge and EventBridge Pipes in one binary.
#[derive(clap::Parser)]
#[command(name = "queuebridge", version)]
pub enum Command {
    /// Run the server
    Serve(serve::Serve),
    /// Say whether a pattern matches an event, and if not, which field failed
    Explain(explain::Explain),
    /// Control the time of a server that was started with --test-clock
    #[command(subcommand)]
    Clock(clock::Clock),
    /// List and redrive the events that AWS would have dropped
    #[command(subcommand)]
    Undelivered(undelivered::Undelivered),
    /// Decrypt and redrive the events that a disabled or missing key stopped
    #[command(subcommand)]
    Encrypted(encrypted::Encrypted),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Serve(serve) => serve.run().await,
            Self::Clock(clock) => clock.run().await,
            Self::Encrypted(encrypted) => encrypted.run().await,
            Self::Explain(explain) => explain.run(),
            Self::Undelivered(undelivered) => undelivered.run().await,
        }
    }
}

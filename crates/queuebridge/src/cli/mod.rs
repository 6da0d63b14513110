//! The command line.

mod backup;
mod check;
mod client;
mod clock;
mod cluster;
mod demo;
mod encrypted;
mod explain;
mod json_log;
mod peek;
mod redrive;
mod serve;
mod stacks;
mod status;
mod table;
mod tail;
mod terminal;
mod trace;
mod undelivered;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// Durable Amazon SQS, EventBridge and EventBridge Pipes in one binary.
#[derive(Parser)]
#[command(name = "queuebridge", version)]
enum Command {
    /// Run the server
    Serve(serve::Serve),
    /// Run a server in memory with a live example, for a look at the console
    Demo(demo::Demo),
    /// Show queues, pipes and rules, with depth, oldest age and failures
    Status(client::Connection),
    /// Show the nodes of a cluster, and their shards
    Cluster(client::Connection),
    /// Show a queue's messages, those in flight too, without receiving them
    Peek(peek::Peek),
    /// Send dead letters back to their queue, or to the one target that missed them
    Redrive(redrive::Redrive),
    /// Look for damage in a stopped server's data folder, and save what is left
    Check(check::Check),
    /// Create or update the resources of a CloudFormation, SAM or CDK template
    Apply(stacks::Apply),
    /// Delete what `apply` created
    Destroy(stacks::Destroy),
    /// Say whether a pattern matches an event, and if not, which field failed
    Explain(explain::Explain),
    /// Show the path of one event or message, each attempt, and where it is now
    Trace(trace::Trace),
    /// Print the events of a bus as they are put, with the rules that each matched
    Tail(tail::Tail),
    /// Control the time of a server that was started with --test-clock
    #[command(subcommand)]
    Clock(clock::Clock),
    /// List and redrive the events that AWS would have dropped
    #[command(subcommand)]
    Undelivered(undelivered::Undelivered),
    /// Decrypt the events that a disabled or missing key stopped
    #[command(subcommand)]
    Encrypted(encrypted::Encrypted),
    /// Copy all that a running server has stored into a file, as of one instant
    Backup(backup::Backup),
    /// Load a backup into an empty store of any kind
    Restore(backup::Restore),
    /// Print a shell's script for completing these commands
    Completions { shell: clap_complete::Shell },
}

/// Does what the process's arguments say.
pub fn run() -> ExitCode {
    let command = Command::parse();
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(command.run());
        // What matters has been waited for; a name lookup or a stalled disk must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    outcome.map_or_else(report, |()| ExitCode::SUCCESS)
}

impl Command {
    async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Serve(serve) => serve.run().await,
            Self::Check(check) => check.run(),
            Self::Apply(apply) => apply.run().await,
            Self::Destroy(destroy) => destroy.run().await,
            Self::Clock(clock) => clock.run().await,
            Self::Cluster(connection) => cluster::run(connection).await,
            Self::Backup(backup) => backup.run().await,
            Self::Restore(restore) => tokio::task::spawn_blocking(|| restore.run()).await?,
            Self::Completions { shell } => print_completions(shell),
            Self::Demo(demo) => demo.run().await,
            Self::Peek(peek) => peek.run().await,
            Self::Redrive(redrive) => redrive.run().await,
            Self::Status(connection) => status::run(connection).await,
            Self::Encrypted(encrypted) => encrypted.run().await,
            Self::Explain(explain) => explain.run(),
            Self::Tail(tail) => tail.run().await,
            Self::Trace(trace) => trace.run().await,
            Self::Undelivered(undelivered) => undelivered.run().await,
        }
    }
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "queuebridge", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

/// A reader that has seen enough, such as `head`, is no failure.
fn report(error: anyhow::Error) -> ExitCode {
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    _ = writeln!(io::stderr(), "queuebridge: {}", terminal::inert_lines(&format!("{error:#}")));
    ExitCode::FAILURE
}

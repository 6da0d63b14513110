//! The `queuebridge` command.

mod api;
mod auth;
mod cli;
mod config;
mod console;
mod control;
mod server;
mod text;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let command = cli::Command::parse();
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(command.run());
        // What matters has been waited for; a name lookup or a stalled disk must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    outcome.map_or_else(cli::report, |()| ExitCode::SUCCESS)
}

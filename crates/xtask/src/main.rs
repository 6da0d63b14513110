//! Development tasks, run as `cargo xtask TASK`.

mod codegen;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Generate the wire types from the AWS service models
    Codegen,
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Codegen => codegen::run(),
    }
}

//! Development tasks, run as `cargo xtask TASK`.

mod bench;
mod check;
mod clients;
mod codegen;
mod conda;
mod dist;
mod node;
mod notices;
mod pinned;
mod postgres;
mod process;
mod python;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run the Rust tests, then the SDK tests against the built binary
    Test {
        /// Leave out the Rust tests
        #[arg(long)]
        sdk_only: bool,
        /// Passed to pytest
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        pytest_arguments: Vec<String>,
    },
    /// Run the slower tests of real clients: the AWS CLI v2, old and new boto3, sqs-consumer, Celery and OpenTofu
    Clients {
        /// Passed to pytest
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        pytest_arguments: Vec<String>,
    },
    /// Check formatting, lints and types in Rust, Python and JavaScript, and the dependencies' licences and duplicates
    Lint,
    /// Build the release archive for this machine, in target/dist
    Dist,
    /// Install from that archive and with `cargo install --git`, and test each binary by itself
    Installs,
    /// Measure release builds with the yardstick, optionally beside a peer
    #[command(override_usage = bench::USAGE)]
    Bench {
        /// Other options go to the yardstick; crates/bench/README.md explains them all
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Run many seeds of the simulator, in an optimised build
    #[command(override_usage = "cargo xtask simulate [--seeds A..B] [--history] [--jobs N]")]
    Simulate {
        /// Passed to the simulator
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Feed the parsers seeded mutations of valid input, in a build that checks for overflows
    #[command(override_usage = "cargo xtask fuzz [TARGET]... [--seeds A..B] [--show]")]
    Fuzz {
        /// Passed to the fuzzer
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Generate the wire types from the AWS service models
    Codegen,
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Test { sdk_only, pytest_arguments } => check::test(sdk_only, &pytest_arguments),
        Task::Clients { pytest_arguments } => clients::test(&pytest_arguments),
        Task::Lint => check::lint(),
        Task::Dist => dist::archive().map(drop),
        Task::Installs => dist::test_installs(),
        Task::Bench { arguments } => bench::run(arguments),
        Task::Simulate { arguments } => check::simulate(&arguments),
        Task::Fuzz { arguments } => check::fuzz(&arguments),
        Task::Codegen => codegen::run(),
    };
    outcome.inspect_err(|error| eprintln!("xtask: {error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

//! The `test`, `simulate`, `fuzz` and `lint` tasks.

use std::env;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::postgres::Postgres;
use crate::process::{cargo, read, run, search_path, target, workspace};
use crate::{conda, node, python};

const POSTGRES_VARIABLE: &str = "QUEUEBRIDGE_TEST_POSTGRES";

pub fn test(sdk_only: bool, pytest_arguments: &[String]) -> Result<()> {
    let tools = python::tools()?;
    let postgres = match Postgres::start() {
        Err(error) if env::var("CI").as_deref() == Ok("true") => return Err(error.context("CI needs PostgreSQL")),
        postgres => postgres,
    };
    let outcome = run_suites(&tools, postgres.as_ref().ok(), sdk_only, pytest_arguments);
    if let Err(reason) = &postgres {
        let rule = "!".repeat(100);
        eprintln!(
            "\n{rule}\nSKIPPED every test of the PostgreSQL store, in Rust and through the SDK:\n{reason:#}\n{rule}"
        );
    }
    outcome
}

fn run_suites(tools: &Path, postgres: Option<&Postgres>, sdk_only: bool, pytest_arguments: &[String]) -> Result<()> {
    let run_suite = |command: &mut Command| match postgres {
        Some(postgres) => run(command.env(POSTGRES_VARIABLE, &postgres.url)),
        None => run(command.env_remove(POSTGRES_VARIABLE)),
    };
    if !sdk_only {
        run_suite(&mut cargo(&["test", "--workspace"])?)?;
    }
    let path = [tools].into_iter().chain(postgres.map(Postgres::bin)).map(Path::to_owned).chain(search_path());
    run_suite(pytest(tools)?.arg("--numprocesses=auto").args(pytest_arguments).env("PATH", env::join_paths(path)?))
}

/// Builds the binary, and returns a pytest command that tests it.
pub fn pytest(tools: &Path) -> Result<Command> {
    run(&mut cargo(&["build", "--package", "queuebridge"])?)?;
    let mut pytest = tool(tools, "pytest");
    pytest.env("QUEUEBRIDGE_TEST_NODE_MODULES", node::modules()?);
    pytest.env("QUEUEBRIDGE_BINARY", target()?.join("debug/queuebridge"));
    Ok(pytest)
}

pub fn simulate(arguments: &[String]) -> Result<()> {
    run(cargo(&["run", "--release", "--package", "queuebridge-sim", "--"])?.args(arguments))
}

pub fn fuzz(arguments: &[String]) -> Result<()> {
    run(cargo(&["run", "--package", "queuebridge-fuzz", "--"])?.args(arguments))
}

pub fn lint() -> Result<()> {
    let tools = python::tools()?;
    run(&mut cargo(&["fmt", "--all", "--check"])?)?;
    run(tool(&tools, "ruff").arg("check"))?;
    run(tool(&tools, "ruff").args(["format", "--check"]))?;
    let files = read(tool(&tools, "ruff").args(["check", "--show-files"]))?;
    let is_source = |file: &&str| file.ends_with(".py") && !Path::new(file).starts_with(workspace().join("tests"));
    // One at a time, because separate examples may use the same module name.
    for file in files.lines().filter(is_source) {
        run(tool(&tools, "mypy").arg(file))?;
    }
    let node_tools = node::modules()?.join(".bin");
    run(tool(&node_tools, "biome").args(["ci", "--error-on-warnings"]))?;
    run(&mut tool(&node_tools, "tsc"))?;
    let programs = conda::environment("lint-programs", "crates/xtask/lint-programs.txt")?.join("bin");
    // Advisories need the network, and appear without a commit, so only a release waits for them.
    run(tool(&programs, "cargo-deny").args([
        "--workspace",
        "check",
        "--deny=warnings",
        "bans",
        "licenses",
        "sources",
    ]))?;
    run(&mut cargo(&["clippy", "--workspace", "--all-targets", "--", "--deny", "warnings"])?)
}

fn tool(tools: &Path, name: &str) -> Command {
    let mut command = Command::new(tools.join(name));
    command.current_dir(workspace());
    command
}

//! The `bench` task: measures fresh servers, ours and a peer's in turn, and prints medians.

mod client;
mod series;
mod table;
mod targets;

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;

use self::series::{Series, Server};
use crate::process::{self, cargo, target, workspace};

pub const USAGE: &str = "cargo xtask bench [--peer PATH_TO_RUSTACK] [--runs N] [--seconds S] [--store WHERE]
           [--binary PATH] [--yardstick PATH] [--row NAME,... | SCENARIO...]
       cargo xtask bench wide [--binary PATH] [--size N] [--postgres URL] [CASE...]";

const RUNS_DEFAULT: usize = 3;

#[derive(Default)]
struct Options {
    peer: Option<PathBuf>,
    binary: Option<PathBuf>,
    yardstick: Option<PathBuf>,
    runs: usize,
    store: Option<String>,
    rows: Vec<String>,
    scenarios: Vec<String>,
    /// The yardstick's options.
    passed_on: IndexMap<String, String>,
}

impl Options {
    /// By hand, because options that only the yardstick knows may come anywhere.
    fn parse(arguments: Vec<String>) -> Result<Self> {
        let mut options = Self { runs: RUNS_DEFAULT, ..Self::default() };
        let mut arguments = arguments.into_iter();
        while let Some(argument) = arguments.next() {
            if !argument.starts_with("--") {
                options.scenarios.push(argument);
                continue;
            }
            let (name, value) = match argument.split_once('=') {
                Some((name, value)) => (name, value.to_owned()),
                None => (&*argument, arguments.next().with_context(|| format!("{argument} needs a value\n{USAGE}"))?),
            };
            match name {
                "--peer" => options.peer = Some(value.into()),
                "--binary" => options.binary = Some(value.into()),
                "--yardstick" => options.yardstick = Some(value.into()),
                "--runs" => {
                    options.runs =
                        value.parse().ok().filter(|runs| *runs > 0).context("--runs takes a number above zero")?
                }
                "--store" => options.store = Some(value),
                "--row" => options.rows.extend(value.split(',').map(String::from)),
                _ => drop(options.passed_on.insert(name.into(), value)),
            }
        }
        ensure!(options.rows.is_empty() || options.scenarios.is_empty(), "give rows or scenarios, not both\n{USAGE}");
        Ok(options)
    }

    fn binary(&self) -> Result<PathBuf> {
        self.binary.clone().map_or_else(|| Ok(target()?.join("release/queuebridge")), Ok)
    }

    fn yardstick(&self) -> Result<PathBuf> {
        self.yardstick.clone().map_or_else(|| Ok(target()?.join("release/yardstick")), Ok)
    }
}

pub fn run(arguments: Vec<String>) -> Result<()> {
    if arguments.first().is_some_and(|first| first == "wide") {
        return wide(&arguments[1..]);
    }
    let options = Options::parse(arguments)?;
    let rows = targets::choose(&options.rows)?;
    for (given, package) in [(&options.binary, "queuebridge"), (&options.yardstick, "queuebridge-bench")] {
        if given.is_none() {
            build(package)?;
        }
    }
    let all;
    if options.scenarios.is_empty() {
        all = series::measure(&options, rows.iter().flat_map(targets::Row::series))?;
        println!("{}", targets::render(&rows, &all));
        options.passed_on.iter().for_each(|(name, value)| println!("Every workload was changed by {name} {value}."));
    } else {
        all = series::measure(&options, options.scenarios.iter().flat_map(|scenario| beside_the_peer(scenario)))?;
        println!("{}", table::render(&all));
    }
    let mut is_sound = true;
    for (series, reports) in all.iter().filter(|(_, reports)| table::failures(reports) > 0) {
        println!("{series} failed its checks in {} of {} runs.", table::failures(reports), reports.len());
        is_sound &= matches!(series, Series::Load(Server::Peer, _));
    }
    ensure!(is_sound, "queuebridge lost, damaged or reordered messages");
    Ok(())
}

fn wide(arguments: &[String]) -> Result<()> {
    let mut command = Command::new("python3");
    command.arg(workspace().join("crates/bench/wide")).args(arguments);
    if !arguments.iter().any(|argument| argument.starts_with("--binary")) {
        build("queuebridge")?;
        command.arg("--binary").arg(Options::default().binary()?);
    }
    process::run(&mut command)
}

fn build(package: &str) -> Result<()> {
    process::run(&mut cargo(&["build", "--release", "--package", package])?)
}

/// The peer has no pipes.
fn beside_the_peer(scenario: &str) -> impl Iterator<Item = Series<'_>> {
    let peer = (!scenario.starts_with("pipe")).then_some(Series::Load(Server::Peer, scenario));
    [Series::Load(Server::Ours, scenario)].into_iter().chain(peer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_options_and_the_yardsticks_mix_freely() {
        let arguments = "--bytes 64 cycle --runs=5 fifo --store memory --seconds=2";
        let options = Options::parse(arguments.split(' ').map(String::from).collect()).unwrap();
        assert_eq!((options.runs, options.store.as_deref()), (5, Some("memory")));
        assert_eq!(options.scenarios, ["cycle", "fifo"]);
        assert_eq!(format!("{:?}", options.passed_on), r#"{"--bytes": "64", "--seconds": "2"}"#);
    }
}

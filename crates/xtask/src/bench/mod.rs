//! The `bench` task: runs the yardstick against fresh servers, ours and a peer's in turn.

mod table;

use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use self::table::Series;
use crate::process::{self, Daemon, cargo, free_port, target};

pub const USAGE: &str =
    "cargo xtask bench [--peer PATH_TO_RUSTACK] [--runs N] [--seconds S] [--store WHERE] [SCENARIO...]";

const SCENARIOS_DEFAULT: [&str; 5] = ["send", "cycle", "fifo", "rules", "pipe"];
const RUNS_DEFAULT: usize = 3;
/// The yardstick takes the last of a repeated option, so the user's come after these.
const YARDSTICK_DEFAULTS: [&str; 4] = ["--seconds", "5", "--rules", "300"];

#[derive(Default)]
struct Options {
    peer: Option<PathBuf>,
    runs: usize,
    store: Option<String>,
    scenarios: Vec<String>,
    yardstick: Vec<String>,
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
                "--runs" => {
                    options.runs =
                        value.parse().ok().filter(|runs| *runs > 0).context("--runs takes a number above zero")?
                }
                "--store" => options.store = Some(value),
                _ => options.yardstick.extend([name.to_owned(), value]),
            }
        }
        if options.scenarios.is_empty() {
            options.scenarios = SCENARIOS_DEFAULT.map(String::from).into();
        }
        Ok(options)
    }
}

pub fn run(arguments: Vec<String>) -> Result<()> {
    let options = Options::parse(arguments)?;
    process::run(&mut cargo(&["build", "--release", "--package", "queuebridge", "--package", "queuebridge-bench"])?)?;
    let mut all: Vec<_> = options.scenarios.iter().map(|scenario| Series::new(scenario)).collect();
    // Runs are the outer loop, so that a machine whose speed drifts affects every figure alike.
    for run in 1..=options.runs {
        for series in &mut all {
            let scenario = &series.scenario;
            let report = measure_ours(&options, scenario)?;
            eprintln!("{scenario}, run {run}, queuebridge: {report}");
            series.ours.push(report);
            if let Some(peer) = options.peer.as_ref().filter(|_| !scenario.starts_with("pipe")) {
                let report = measure_peer(&options, scenario, Command::new(peer))?;
                eprintln!("{scenario}, run {run}, peer: {report}");
                series.peer.push(report);
            }
        }
    }
    println!("{}", table::render(&all));
    let failed: usize = all.iter().map(|series| table::failures(&series.ours)).sum();
    ensure!(failed == 0, "{failed} queuebridge runs lost, damaged or reordered messages");
    Ok(())
}

fn measure_ours(options: &Options, scenario: &str) -> Result<Value> {
    let folder;
    let store = match options.store.as_deref() {
        Some(store) if store == "memory" || store.contains("://") => store.as_ref(),
        parent => {
            // Not the system's temporary folder, which may be in memory, where a sync costs nothing.
            let parent = parent.map_or_else(target, |parent| Ok(parent.into()))?;
            std::fs::create_dir_all(&parent)?;
            folder = tempfile::Builder::new().prefix("bench-").tempdir_in(parent)?;
            folder.path().as_os_str()
        }
    };
    let address = format!("127.0.0.1:{}", free_port()?);
    let mut server = Command::new(target()?.join("release/queuebridge"));
    server.args(["serve", "--listen", &address, "--store"]).arg(store);
    measure(options, scenario, &mut server, &address)
}

fn measure_peer(options: &Options, scenario: &str, mut server: Command) -> Result<Value> {
    let address = format!("127.0.0.1:{}", free_port()?);
    server.envs([("GATEWAY_LISTEN", &*address), ("SERVICES", "sqs,events"), ("LOG_LEVEL", "warn")]);
    measure(options, scenario, &mut server, &address)
}

/// Returns the yardstick's report, whether or not the run passed its checks.
fn measure(options: &Options, scenario: &str, server: &mut Command, address: &str) -> Result<Value> {
    let log = tempfile::NamedTempFile::new()?;
    let server = Daemon::start(server, log.path(), || TcpStream::connect(address).is_ok())?;
    let mut yardstick = Command::new(target()?.join("release/yardstick"));
    yardstick.args(["--endpoint", &format!("http://{address}"), "--server-pid", &server.id().to_string(), scenario]);
    let output = yardstick.args(YARDSTICK_DEFAULTS).args(&options.yardstick).stderr(Stdio::inherit()).output()?;
    serde_json::from_slice(&output.stdout).with_context(|| {
        format!("{scenario} gave no result. The server's log:\n{}", std::fs::read_to_string(&log).unwrap_or_default())
    })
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
        assert_eq!(options.yardstick, ["--bytes", "64", "--seconds", "2"]);
    }
}

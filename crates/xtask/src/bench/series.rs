//! A series is one workload on one kind of server. Each of its runs starts a fresh server and gives a JSON report.

use std::ffi::OsString;
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fmt, fs, thread};

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use super::Options;
use super::client::{Client, fill};
use crate::process::{self, Daemon, free_port, target, workspace};

/// The yardstick takes the last of a repeated option, so a series' own come after these, and the user's last.
const YARDSTICK_DEFAULTS: [&str; 4] = ["--seconds", "5", "--rules", "300"];
const SYNC_ADDED: Duration = Duration::from_millis(2);
/// Enough that the fastest of them shows what a send costs on an undisturbed machine.
const SYNC_PROBES: usize = 50;
const IDLE_WAIT: Duration = Duration::from_secs(1);
const RESTART_MESSAGES: usize = 10_000_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Series<'a> {
    /// A scenario of the yardstick, followed by its options.
    Load(Server, &'a str),
    Start,
    Restart,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Server {
    Ours,
    InMemory,
    SlowSync,
    Peer,
}

impl fmt::Display for Series<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Load(server, workload) => write!(formatter, "{workload} ({server:?})"),
            Self::Start => formatter.write_str("start"),
            Self::Restart => formatter.write_str("restart"),
        }
    }
}

/// The reports of every run.
pub type Reports<'a> = IndexMap<Series<'a>, Vec<Value>>;

/// Measures each distinct series, leaving out the peer's if there is no peer.
pub fn measure<'a>(options: &Options, wanted: impl Iterator<Item = Series<'a>>) -> Result<Reports<'a>> {
    let can_run = |series: &Series| options.peer.is_some() || !matches!(series, Series::Load(Server::Peer, _));
    let mut all: Reports = wanted.filter(can_run).map(|series| (series, Vec::new())).collect();
    // Runs are the outer loop, so that a machine whose speed drifts affects every figure alike.
    for run in 1..=options.runs {
        for (series, reports) in &mut all {
            let new = match *series {
                Series::Load(server, workload) => vec![load(options, server, workload)?],
                Series::Start => vec![start(options)?],
                // Last, because the disk is busy for a while afterwards.
                Series::Restart if run == options.runs => restarts(options)?,
                Series::Restart => continue,
            };
            new.iter().for_each(|report| eprintln!("{series}, run {run}: {report}"));
            reports.extend(new);
        }
    }
    Ok(all)
}

/// Where one run's server listens and keeps its files.
struct Site {
    address: String,
    store: OsString,
    folder: TempDir,
    log: NamedTempFile,
}

impl Site {
    fn new(store: Option<&str>) -> Result<Self> {
        let (elsewhere, parent) = match store {
            Some(store) if store == "memory" || store.contains("://") => (Some(store.into()), target()?),
            // Not the system's temporary folder, which may be in memory, where a sync costs nothing.
            parent => (None, parent.map_or_else(target, |parent| Ok(parent.into()))?),
        };
        fs::create_dir_all(&parent)?;
        let folder = tempfile::Builder::new().prefix("bench-").tempdir_in(parent)?;
        let store = elsewhere.unwrap_or_else(|| folder.path().join("store").into());
        Ok(Self { address: format!("127.0.0.1:{}", free_port()?), store, folder, log: NamedTempFile::new()? })
    }

    fn start(&self, options: &Options, server: Server) -> Result<Daemon> {
        let address = &*self.address;
        if server == Server::Peer {
            let mut peer = Command::new(options.peer.as_ref().context("no --peer was given")?);
            peer.envs([("GATEWAY_LISTEN", address), ("SERVICES", "sqs,events"), ("LOG_LEVEL", "warn")]);
            return Daemon::start(&mut peer, self.log.path(), || TcpStream::connect(address).is_ok());
        }
        let mut command = Command::new(options.binary()?);
        command.args(["serve", "--listen", address, "--store"]).arg(&self.store);
        if server == Server::SlowSync {
            command.env("LD_PRELOAD", self.compile_slow_sync()?);
        }
        let is_healthy = || Client::connect(address).and_then(|mut client| client.health()).is_ok();
        Daemon::start(&mut command, self.log.path(), is_healthy)
    }

    fn compile_slow_sync(&self) -> Result<PathBuf> {
        let library = self.folder.path().join("slow_sync.so");
        let mut compile = Command::new("cc");
        compile.args(["-shared", "-fPIC", &format!("-DADDED_MICROSECONDS={}", SYNC_ADDED.as_micros())]);
        process::run(compile.arg(workspace().join("crates/xtask/src/bench/slow_sync.c")).arg("-o").arg(&library))?;
        Ok(library)
    }

    /// A static binary, or a store that syncs through other calls, would slip past the library.
    fn check_that_syncs_are_slow(&self) -> Result<()> {
        let mut client = Client::connect(&self.address)?;
        let request = json!({ "QueueUrl": client.create_queue()?, "MessageBody": "probe" });
        for _ in 0..SYNC_PROBES {
            let started = Instant::now();
            client.sqs("SendMessage", &request)?;
            ensure!(started.elapsed() >= SYNC_ADDED, "a send did not wait for a slowed sync");
        }
        Ok(())
    }
}

/// Returns the yardstick's report, whether or not the run passed its checks.
fn load(options: &Options, server: Server, workload: &str) -> Result<Value> {
    let site = Site::new(if server == Server::InMemory { Some("memory") } else { options.store.as_deref() })?;
    let daemon = site.start(options, server)?;
    if server == Server::SlowSync {
        site.check_that_syncs_are_slow()?;
    }
    let mut yardstick = Command::new(options.yardstick()?);
    yardstick.args(["--endpoint", &format!("http://{}", site.address), "--server-pid", &daemon.id().to_string()]);
    yardstick.args(YARDSTICK_DEFAULTS).args(workload.split(' '));
    yardstick.args(options.passed_on.iter().flat_map(|(name, value)| [name, value]));
    let output = yardstick.stderr(Stdio::inherit()).output().context("cannot run the yardstick")?;
    serde_json::from_slice(&output.stdout).with_context(|| {
        format!("{workload} gave no result. The server's log:\n{}", fs::read_to_string(&site.log).unwrap_or_default())
    })
}

fn start(options: &Options) -> Result<Value> {
    let site = Site::new(options.store.as_deref())?;
    let started = Instant::now();
    let daemon = site.start(options, Server::Ours)?;
    let elapsed = started.elapsed();
    thread::sleep(IDLE_WAIT);
    Ok(json!({ "ms": elapsed.as_secs_f64() * 1000.0, "mib": mebibytes(&daemon, "VmRSS:")?, "passed": true }))
}

/// Fills one store, and for each run kills the server and times the next one up to its first message.
fn restarts(options: &Options) -> Result<Vec<Value>> {
    let messages = options.passed_on.get("--messages").map_or(Ok(RESTART_MESSAGES), |count| count.parse())?;
    let site = Site::new(options.store.as_deref())?;
    let mut daemon = site.start(options, Server::Ours)?;
    let queue_url = Client::connect(&site.address)?.create_queue()?;
    fill(&site.address, &queue_url, messages)?;
    let mut reports = Vec::new();
    for _ in 0..options.runs {
        // Every kill follows writes, so that every start has a log to replay.
        fill(&site.address, &queue_url, messages / 100)?;
        drop(daemon);
        let started = Instant::now();
        daemon = site.start(options, Server::Ours)?;
        let mut client = Client::connect(&site.address)?;
        let received = client.sqs("ReceiveMessage", &json!({ "QueueUrl": queue_url }))?;
        let (elapsed, peak) = (started.elapsed(), mebibytes(&daemon, "VmHWM:")?);
        let counts = client.sqs("GetQueueAttributes", &json!({ "QueueUrl": queue_url, "AttributeNames": ["All"] }))?;
        let stored = counts["Attributes"]["ApproximateNumberOfMessages"].as_str().context("no count")?;
        let passed = received["Messages"][0].is_object() && stored.parse::<usize>()? + options.runs >= messages;
        reports.push(json!({ "ms": elapsed.as_secs_f64() * 1000.0, "mib": peak, "stored": stored, "passed": passed }));
    }
    Ok(reports)
}

fn mebibytes(daemon: &Daemon, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{}/status", daemon.id()))?;
    let kibibytes = status.split_once(field).and_then(|(_, rest)| rest.split_whitespace().next());
    Ok(kibibytes.with_context(|| format!("the server's status has no {field}"))?.parse::<f64>()? / 1024.0)
}

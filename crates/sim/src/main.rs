//! Runs a range of seeds on every core, as `cargo xtask simulate`.

use std::collections::BTreeMap;
use std::num::{NonZeroUsize, ParseIntError};
use std::ops::Range;
use std::process::ExitCode;
use std::thread;
use std::time::Instant;

use clap::Parser;
use parking_lot::Mutex;
use sim::{Accounts, Entry, Event, Fault, Run};

/// No further seed is started after this many have failed.
const FAILURES_MAX: usize = 10;

#[derive(Parser)]
#[command(bin_name = "cargo xtask simulate")]
struct Options {
    /// One seed, or a range that leaves out its end
    #[arg(long, value_name = "A..B", default_value = "0..10000", value_parser = parse_seeds)]
    seeds: Range<u64>,
    /// Print each seed's plan and history
    #[arg(long)]
    history: bool,
    /// Threads [default: one for each core]
    #[arg(long)]
    jobs: Option<NonZeroUsize>,
}

fn parse_seeds(text: &str) -> Result<Range<u64>, ParseIntError> {
    match text.split_once("..") {
        Some((start, end)) => Ok(start.parse()?..end.parse()?),
        None => text.parse().map(|seed: u64| seed..seed.saturating_add(1)),
    }
}

#[derive(Default)]
struct Totals {
    seeds: u64,
    failures: usize,
    faults: BTreeMap<Fault, u64>,
    accounts: Accounts,
}

impl Totals {
    fn add(&mut self, seed: u64, Run { plan, history, verdict }: Run, shows_history: bool) {
        self.seeds += 1;
        if shows_history {
            println!("{plan:#?}");
        }
        for (step, Entry { elapsed, now, event }) in history.iter().enumerate() {
            if shows_history {
                println!("{step:5} {elapsed:9} ms  {}  {event:?}", now.0);
            }
            if let Event::Fault(fault) = event {
                *self.faults.entry(*fault).or_default() += 1;
            }
        }
        match verdict {
            Ok(accounts) => accounts.iter().for_each(|(fate, count)| *self.accounts.entry(*fate).or_default() += count),
            Err(broken) => {
                self.failures += 1;
                println!("seed {seed}: {broken}");
            }
        }
    }
}

fn main() -> ExitCode {
    let Options { seeds, history, jobs } = Options::parse();
    let (started, seeds, totals) = (Instant::now(), Mutex::new(seeds), Mutex::new(Totals::default()));
    let next_seed = || seeds.lock().next().filter(|_| totals.lock().failures < FAILURES_MAX);
    let work = || {
        while let Some(seed) = next_seed() {
            let run = sim::run(seed);
            totals.lock().add(seed, run, history);
        }
    };
    let jobs = jobs.or(thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
    thread::scope(|scope| (0..jobs).for_each(|_| _ = scope.spawn(work)));
    let Totals { seeds, failures, faults, accounts } = totals.into_inner();
    println!("faults: {faults:?}\nitems: {accounts:?}");
    println!("{seeds} seeds in {:.1?}, {failures} failed", started.elapsed());
    if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

//! Runs a range of seeds, as `cargo xtask fuzz`.

use std::num::ParseIntError;
use std::ops::Range;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use clap::builder::PossibleValuesParser;
use fuzz::{TARGETS, Target};

/// A target is left after this many seeds have failed.
const FAILURES_MAX: usize = 5;

#[derive(Parser)]
#[command(bin_name = "cargo xtask fuzz")]
struct Options {
    /// [default: all]
    #[arg(value_parser = PossibleValuesParser::new(TARGETS.iter().map(|target| target.name)))]
    targets: Vec<String>,
    /// One seed, or a range that leaves out its end
    #[arg(long, value_name = "A..B", default_value = "0..20000", value_parser = range)]
    seeds: Range<u64>,
    /// Print each input before it is tried, so that the last one shows what hangs or overflows the stack
    #[arg(long)]
    show: bool,
}

fn range(text: &str) -> Result<Range<u64>, ParseIntError> {
    let (start, end) = text.split_once("..").unzip();
    let start: u64 = start.unwrap_or(text).parse()?;
    Ok(start..end.map_or(Ok(start.saturating_add(1)), str::parse)?)
}

/// Returns how many seeds failed.
fn run(target: &Target, options: &Options) -> usize {
    let (name, input_of, started) = (target.name, target.inputs(), Instant::now());
    let (mut tried, mut accepted, mut failed, mut slowest) = (0, 0, 0, (Duration::ZERO, 0));
    for seed in options.seeds.clone() {
        let input = input_of(seed);
        if options.show {
            input.iter().for_each(|part| println!("{name} {seed}: {}", part.escape_ascii()));
        }
        let began = Instant::now();
        match target.check(&input) {
            Ok(is_accepted) => accepted += u64::from(is_accepted),
            Err(broken) => {
                failed += 1;
                println!("{name} fails with seed {seed}: {}", broken.escape_debug());
            }
        }
        (tried, slowest) = (tried + 1, slowest.max((began.elapsed(), seed)));
        if failed == FAILURES_MAX {
            break;
        }
    }
    let (elapsed, (longest, seed)) = (started.elapsed(), slowest);
    println!(
        "{name}: {tried} inputs in {elapsed:.1?}, {accepted} accepted, {failed} failed; seed {seed} took {longest:.0?}"
    );
    failed
}

fn main() -> ExitCode {
    let options = Options::parse();
    let is_chosen = |target: &&Target| options.targets.is_empty() || options.targets.iter().any(|it| it == target.name);
    let failed: usize =
        TARGETS.iter().filter(is_chosen).map(|target| target.on_own_stack(|| run(target, &options))).sum();
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

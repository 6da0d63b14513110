//! `queuebridge redrive`. The work is the server's, so it goes on when this command ends.

use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use engine::queues::moves::Tally;

use super::client::Connection;
use super::peek::Choice;
use super::table::Table;
use super::terminal::progress;
use crate::control::redrive::{CancelRequest, Job, QueueRequest, Stage, StartRequest};

const POLL_PAUSE: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Redrive {
    /// The dead-letter queue: a name, a URL or an ARN
    queue: String,
    #[command(flatten)]
    choice: Choice,
    /// Send at most this many a second
    #[arg(long, value_name = "N")]
    rate: Option<NonZeroU32>,
    /// Say where the messages would go, and move none
    #[arg(long)]
    dry_run: bool,
    /// Return once it has started
    #[arg(long)]
    detach: bool,
    /// Start none: wait for the queue's latest redrive, and show its report
    #[arg(long, conflicts_with_all = ["choice", "rate", "dry_run", "detach"])]
    follow: bool,
    /// Stop the queue's running redrive. What it has sent stays sent
    #[arg(long, conflicts_with_all = ["choice", "rate", "dry_run", "detach", "follow"])]
    cancel: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Redrive {
    pub async fn run(self) -> anyhow::Result<()> {
        let Self { queue, choice, rate, dry_run, detach, follow, cancel, connection } = self;
        let region = Some(connection.region());
        let listing = QueueRequest { queue: queue.clone(), region: region.clone() };
        let latest = connection.call::<Vec<Job>>("redrive/list", &listing).await?.into_iter().next();
        let running = latest.as_ref().filter(|job| job.status == Stage::Running);
        let job = if cancel {
            let id = running.with_context(|| format!("no redrive of {queue} is running"))?.id;
            connection.call("redrive/cancel", &CancelRequest { queue, region, id }).await?
        } else if follow {
            latest.with_context(|| format!("{queue} has had no redrive; leave out --follow to start one"))?
        } else {
            ensure!(running.is_none(), "a redrive of {queue} is running: wait for it with --follow, or --cancel it");
            let request = StartRequest { queue, region, selection: choice.into(), rate, dry_run };
            connection.call("redrive/start", &request).await?
        };
        if cancel || detach {
            return connection.print(&job, || report(&job));
        }
        let job = wait(&connection, &listing, job).await?;
        let printed = connection.print(&job, || report(&job));
        match (job.status, total(&job.report.left)) {
            (Stage::Failed, _) => bail!("the redrive failed: {}", job.failure.unwrap_or_default()),
            (Stage::Cancelled, _) => bail!("the redrive was cancelled"),
            (_, left @ 1..) if !job.dry_run => bail!("{left} could not be sent back, and are still in the queue"),
            _ => printed,
        }
    }
}

async fn wait(connection: &Connection, listing: &QueueRequest, mut job: Job) -> anyhow::Result<Job> {
    let bar = progress("looked at", Some(job.total));
    while job.status == Stage::Running {
        bar.set_position(job.report.scanned);
        bar.set_message(format!("({} redriven; it goes on after Ctrl-C)", job.redriven));
        tokio::time::sleep(POLL_PAUSE).await;
        let jobs: Vec<Job> = connection.call("redrive/list", listing).await.with_context(|| {
            format!(
                "lost sight of the redrive, which is stored; `queuebridge redrive {} --follow` finds it",
                listing.queue
            )
        })?;
        job = jobs.into_iter().find(|listed| listed.id == job.id).context("a later redrive has replaced its report")?;
    }
    Ok(job)
}

fn total(tallies: &[Tally]) -> u64 {
    tallies.iter().map(|tally| tally.count).sum()
}

fn report(job: &Job) -> String {
    if job.status == Stage::Running {
        return "Started. Watch it with --follow, or stop it with --cancel.".into();
    }
    let table = |headings, tallies: &[Tally]| {
        Table::of(headings, tallies.iter().map(|tally| [tally.count.to_string(), tally.what.clone()]))
    };
    let [sent, left, verb] = match job.dry_run {
        true => ["WOULD SEND", "WOULD LEAVE", "Nothing was moved. Would redrive"],
        false => ["SENT", "LEFT", "Redriven"],
    };
    let summary =
        format!("{verb}: {}. Left: {}. Looked at: {}.", job.redriven, total(&job.report.left), job.report.scanned);
    let mut parts = vec![table([sent, "TO"], &job.report.sent), table([left, "BECAUSE"], &job.report.left), summary];
    parts.retain(|part| !part.is_empty());
    parts.join("\n\n")
}

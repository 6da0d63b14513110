//! `queuebridge undelivered`. It prints each page as it arrives, so a long list costs no memory.

use engine::delivery::undelivered::{Filter, Page, Redriven, Totals, Undelivered as Event};
use outbound::failure::ErrorCode;
use serde_json::json;

use super::client::Connection;
use super::table::{Listing, clip};
use super::terminal::progress;
use crate::control::undelivered::PageRequest;

/// A message is cut to this many characters in the table. `--json` has all of it.
const MESSAGE_CHARS_SHOWN: usize = 120;

#[derive(clap::Subcommand)]
pub enum Undelivered {
    /// Show the events and why each failed, oldest first
    List {
        /// Show at most this many
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
        #[command(flatten)]
        selection: Selection,
    },
    /// Send each event again, to the target that failed and to no other. With no filter, all are sent
    Redrive(Selection),
}

#[derive(clap::Args)]
pub struct Selection {
    /// Only events of this rule, pipe or function: a name or an ARN
    #[arg(long)]
    rule: Option<String>,
    /// Only events for this target: an id, a name or an ARN
    #[arg(long)]
    target: Option<String>,
    /// Only events with this ERROR_CODE, such as NO_PERMISSIONS
    #[arg(long, value_parser = error_code)]
    code: Option<ErrorCode>,
    /// Only the event with this id
    #[arg(long)]
    id: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

fn error_code(text: &str) -> serde_json::Result<ErrorCode> {
    serde_json::from_value(text.into())
}

impl Selection {
    fn split(self) -> (Connection, PageRequest) {
        let Self { rule, target, code, id, connection } = self;
        (connection, PageRequest { filter: Filter { rule, target, code, id, account: None }, cursor: None })
    }
}

impl Undelivered {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::List { limit, selection } => list(selection, limit.unwrap_or(usize::MAX)).await,
            Self::Redrive(selection) => redrive(selection).await,
        }
    }
}

async fn list(selection: Selection, limit: usize) -> anyhow::Result<()> {
    let (connection, mut request) = selection.split();
    let totals: Option<Totals> = connection.call("undelivered/totals", &()).await?;
    let headings = ["FAILED", "ID", "RULE", "TARGET", "ERROR_CODE", "RETRIES", "ERROR_MESSAGE"];
    let mut listing = Listing::new(connection.json, headings);
    loop {
        let Page { mut events, next } = connection.call("undelivered/list", &request).await?;
        events.truncate(limit - listing.shown);
        listing.print(&events, row)?;
        request.cursor = next;
        if request.cursor.is_none() || listing.shown == limit {
            break;
        }
    }
    let totals =
        totals.map(|Totals { events, bytes, expired }| format!(" Kept: {events} ({bytes} bytes). Expired: {expired}."));
    let summary = format!("Shown: {}.{}", listing.shown, totals.unwrap_or_default());
    listing.end(&summary)
}

async fn redrive(selection: Selection) -> anyhow::Result<()> {
    let (connection, mut request) = selection.split();
    // The right to redrive does not include the right to count.
    let totals: Option<Totals> = connection.call("undelivered/totals", &()).await.unwrap_or_default();
    let (bar, mut redriven, mut returned) = (progress("looked at", totals.map(|totals| totals.events)), 0, 0);
    loop {
        let page: Redriven = connection.call("undelivered/redrive", &request).await?;
        bar.inc(page.scanned);
        (redriven, returned, request.cursor) = (redriven + page.redriven, returned + page.returned, page.next);
        if request.cursor.is_none() {
            break;
        }
    }
    drop(bar);
    connection.print(&json!({"redriven": redriven, "returned": returned}), || format!("Redriven: {redriven}."))?;
    anyhow::ensure!(returned == 0, "{returned} failed again and are back in the list; `undelivered list` says why");
    Ok(())
}

fn row(event: &Event) -> [String; 7] {
    [
        event.failed_at.clone(),
        event.id.clone(),
        event.source_name().unwrap_or_default().into(),
        event.target_name().into(),
        event.error_code.to_string(),
        event.retry_attempts.to_string(),
        clip(&event.error_message, MESSAGE_CHARS_SHOWN),
    ]
}

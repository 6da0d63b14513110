//! `queuebridge peek`, and the flags that choose messages.

use std::collections::BTreeMap;
use std::io::{Write, stderr};

use engine::delivery::undelivered::name_in;
use engine::queues::browse::{CHOSEN_MAX, Cause, CauseGroup, Page, Selection, Shown, State};
use uuid::Uuid;

use super::client::Connection;
use super::table::{Listing, Table, clip};
use super::terminal::progress;
use crate::control::messages::PeekRequest;

/// A text is cut to this many characters in a table.
const CHARS_SHOWN: usize = 160;

#[derive(clap::Args)]
#[group(id = "choice")]
pub struct Choice {
    /// Only messages that match this filter, written as for a pipe: '{"body": {"status": ["failed"]}}'
    #[arg(long = "match", value_name = "PATTERN")]
    pattern: Option<String>,
    /// Only messages with this text in their id, group, body or attributes, in either case
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// Only dead letters with this ERROR_CODE, such as NO_PERMISSIONS
    #[arg(long)]
    code: Option<String>,
    /// Only the message with this id (repeatable)
    #[arg(long = "id", value_name = "ID")]
    ids: Option<Vec<Uuid>>,
}

impl From<Choice> for Selection {
    fn from(Choice { pattern, search, code, ids }: Choice) -> Self {
        Self { pattern, text: search, ids, cause: None, error_code: code }
    }
}

#[derive(clap::Args)]
pub struct Peek {
    /// A name, a URL or an ARN
    queue: String,
    #[command(flatten)]
    choice: Choice,
    /// Show at most this many
    #[arg(long, value_name = "N", default_value = "100")]
    limit: std::num::NonZeroUsize,
    /// Show all of them
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Show whole bodies in the table
    #[arg(long)]
    full: bool,
    /// Count them by why they are in this dead-letter queue
    #[arg(long, conflicts_with_all = ["limit", "all", "full"])]
    causes: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Peek {
    pub async fn run(self) -> anyhow::Result<()> {
        let Self { queue, choice, limit, all, full, causes, connection } = self;
        let (region, selection) = (Some(connection.region()), choice.into());
        let request = PeekRequest { queue, region, selection, ..PeekRequest::default() };
        let (limit, chars_max) =
            (if all { usize::MAX } else { limit.get() }, if full { usize::MAX } else { CHARS_SHOWN });
        let unreadable = match causes {
            true => count_causes(&connection, request).await?,
            false => list(&connection, request, limit, chars_max).await?,
        };
        if unreadable > 0 {
            writeln!(stderr(), "Unreadable: {unreadable}. Their encryption key may be disabled or missing.")?;
        }
        Ok(())
    }
}

/// Returns how many messages could not be read.
async fn list(
    connection: &Connection,
    mut request: PeekRequest,
    limit: usize,
    chars_max: usize,
) -> anyhow::Result<u64> {
    let mut listing = Listing::new(connection.json, ["ID", "STATE", "SENT", "RECEIVES", "CAUSE", "BODY"]);
    let (bar, mut unreadable) = (progress("messages looked at", None), 0);
    loop {
        request.limit = Some((limit - listing.shown).min(CHOSEN_MAX));
        let page: Page<Shown> = connection.call("peek", &request).await?;
        bar.suspend(|| listing.print(&page.found, |message| row(message, chars_max)))?;
        bar.inc(page.scanned);
        (request.cursor, unreadable) = (page.next, unreadable + page.unreadable);
        if request.cursor.is_none() || listing.shown == limit {
            break;
        }
    }
    let summary = format!("Shown: {}. Looked at: {}.", listing.shown, bar.position());
    drop(bar);
    listing.end(&summary)?;
    if request.cursor.is_some() {
        writeln!(stderr(), "The queue has more: see --limit and --all.")?;
    }
    Ok(unreadable)
}

fn row(message: &Shown, chars_max: usize) -> [String; 6] {
    let state = match message.state {
        State::Visible => "visible",
        State::InFlight => "in flight",
        State::Delayed => "delayed",
    };
    let Cause { source_arn, error_code, .. } = &message.cause;
    let cause = error_code.clone().or_else(|| source_arn.as_deref().map(|arn| format!("from {}", name_in(arn))));
    [
        message.id.to_string(),
        state.into(),
        message.sent_at.clone(),
        message.receive_count.to_string(),
        clip(&cause.unwrap_or_default(), CHARS_SHOWN),
        clip(message.body.as_deref().or(message.problem.as_deref()).unwrap_or_default(), chars_max),
    ]
}

/// Returns how many messages could not be read.
async fn count_causes(connection: &Connection, mut request: PeekRequest) -> anyhow::Result<u64> {
    let (bar, mut groups, mut unreadable) = (progress("messages looked at", None), BTreeMap::new(), 0);
    loop {
        let page: Page<CauseGroup> = connection.call("causes", &request).await?;
        page.found.into_iter().for_each(|group| group.join(&mut groups));
        bar.inc(page.scanned);
        (request.cursor, unreadable) = (page.next, unreadable + page.unreadable);
        if request.cursor.is_none() {
            break;
        }
    }
    drop(bar);
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.count));
    let row = |CauseGroup { cause, count, last_at, error_message, .. }: &CauseGroup| {
        let [from, to] = [&cause.source_arn, &cause.target_arn].map(|arn| arn.as_deref().map(name_in));
        let [from, to, code, message] = [from, to, cause.error_code.as_deref(), error_message.as_deref()]
            .map(|text| clip(text.unwrap_or_default(), CHARS_SHOWN));
        [count.to_string(), from, to, code, last_at.clone(), message]
    };
    connection.print(&groups, || match groups.is_empty() {
        true => "No messages.".into(),
        false => Table::of(["COUNT", "FROM", "TARGET", "ERROR_CODE", "LAST", "ERROR_MESSAGE"], groups.iter().map(row)),
    })?;
    Ok(unreadable)
}

//! `queuebridge tail`: prints the events of a bus as they are put.

use std::io::{Write, stderr, stdout};
use std::time::Duration;

use engine::delivery::undelivered::name_in;
use engine::trace::{Tail as Page, TailEvent};

use super::client::Connection;
use super::terminal::inert;
use crate::control::trace::{TAIL_EVENTS_MAX, TailRequest};

const POLL_PAUSE: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Tail {
    /// A name or an ARN
    #[arg(default_value = "default")]
    bus: String,
    /// Only events that match this event pattern
    #[arg(long = "match", value_name = "PATTERN")]
    pattern: Option<String>,
    /// Start with so many recent events
    #[arg(long, default_value_t = 10, value_name = "N")]
    last: usize,
    /// Print those and end, instead of waiting for more
    #[arg(long)]
    no_follow: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Tail {
    pub async fn run(self) -> anyhow::Result<()> {
        let Self { bus, pattern, last, no_follow, connection } = self;
        let mut request =
            TailRequest { bus, region: Some(connection.region()), pattern, cursor: None, limit: Some(last) };
        loop {
            let page: Page = connection.call("tail", &request).await?;
            if page.has_gap {
                writeln!(stderr(), "Some events may be missing here: the server dropped them before they were read.")?;
            }
            for event in &page.events {
                let line = if connection.json { serde_json::to_string(event)? } else { for_people(event) };
                writeln!(stdout(), "{}", inert(&line))?;
            }
            if no_follow {
                return Ok(());
            }
            (request.cursor, request.limit) = (Some(page.cursor), Some(TAIL_EVENTS_MAX));
            if !page.has_more {
                tokio::time::sleep(POLL_PAUSE).await;
            }
        }
    }
}

fn for_people(TailEvent { at, id, rules, event }: &TailEvent) -> String {
    let names: Vec<_> = rules.iter().map(|rule| name_in(rule)).collect();
    let names = if names.is_empty() { "(no rule)".into() } else { names.join(",") };
    // A raw line break or tab in JSON is only white space.
    let event = event.as_deref().unwrap_or("(its key is away)").replace(['\n', '\r', '\t'], " ");
    format!("{at}  {id}  {names}  {event}")
}

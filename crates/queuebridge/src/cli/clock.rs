//! `queuebridge clock`.

use std::time::Duration;

use super::client::Connection;
use crate::control::{AdvanceClock, ClockTime};

#[derive(clap::Subcommand)]
pub enum Clock {
    /// Move the server's time forward, firing what falls due on the way
    Advance {
        /// Such as 90s, 24h or 4d
        #[arg(value_parser = duration)]
        duration: Duration,
        #[command(flatten)]
        connection: Connection,
    },
}

fn duration(text: &str) -> anyhow::Result<Duration> {
    let duration = text.parse::<jiff::Span>()?.to_duration(jiff::SpanRelativeTo::days_are_24_hours())?;
    duration.try_into().map_err(|_| anyhow::anyhow!("time only moves forward"))
}

impl Clock {
    pub async fn run(self) -> anyhow::Result<()> {
        let Self::Advance { duration, connection } = self;
        let request = AdvanceClock { milliseconds: duration.as_millis().try_into()? };
        let answer: ClockTime = connection.call("clock/advance", &request).await?;
        connection.print(&answer, || format!("The server's time is now {}.", answer.now))
    }
}

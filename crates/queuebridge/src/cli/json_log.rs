//! The log as one JSON object a line.

use std::fmt;

use serde_json::json;
use tracing::field::Field;
use tracing::{Event, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

pub struct JsonLines;

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N> for JsonLines {
    fn format_event(&self, _: &FmtContext<'_, S, N>, mut writer: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let (about, timestamp) = (event.metadata(), format!("{:.6}", jiff::Timestamp::now()));
        let mut entry = json!({"timestamp": timestamp, "level": about.level().as_str(), "target": about.target()});
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| entry[field.name()] = format!("{value:?}").into());
        writeln!(writer, "{entry}")
    }
}

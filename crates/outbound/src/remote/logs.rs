//! A CloudWatch Logs group as a target. A missing stream is created; a missing group is a failure.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::batch::{BatchApi, Outcome, send_all};
use super::transport::{Call, JSON_1_1, Operation};
use super::{Arn, Entry, Remote, RemoteFailure};
use crate::failure::{ErrorCode, Failure};

const PUT_LOG_EVENTS: Operation = Operation("Logs_20140328.PutLogEvents", JSON_1_1);
const CREATE_LOG_STREAM: Operation = Operation("Logs_20140328.CreateLogStream", JSON_1_1);

const STREAM_NAME_DEFAULT: &str = "queuebridge";
/// What AWS adds to the size of each event.
const EVENT_OVERHEAD_BYTES: usize = 26;
/// The longest time that one request may span (AWS).
const SPAN_MILLIS_MAX: u64 = 24 * 60 * 60 * 1000;

/// Sorts as requests need: by stream, then by time, then as given.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct LogEvent<'a> {
    #[serde(skip)]
    stream: &'a str,
    timestamp: u64,
    #[serde(skip)]
    index: usize,
    message: &'a str,
}

#[derive(Deserialize)]
struct Output {
    #[serde(rename = "rejectedLogEventsInfo")]
    rejected: Option<Rejected>,
}

/// The start is inclusive and the ends are exclusive.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rejected {
    too_new_log_event_start_index: Option<usize>,
    too_old_log_event_end_index: Option<usize>,
    expired_log_event_end_index: Option<usize>,
}

impl Remote {
    pub(super) async fn put_log_events(&self, arn: Arn<'_>, entries: &[Entry]) -> Vec<Outcome> {
        let events = entries.iter().enumerate().map(|(index, entry)| LogEvent {
            stream: entry.log_stream_name.as_deref().unwrap_or(STREAM_NAME_DEFAULT),
            timestamp: entry.epoch_millis(),
            index,
            message: &entry.payload,
        });
        let mut events: Vec<_> = events.collect();
        events.sort_unstable();
        let mut outcomes = vec![Ok(()); entries.len()];
        for (event, outcome) in events.iter().zip(send_all(&PutLogEvents(self, arn), &events).await) {
            outcomes[event.index] = outcome;
        }
        outcomes
    }
}

struct PutLogEvents<'a>(&'a Remote, Arn<'a>);

impl<'e> BatchApi<LogEvent<'e>> for PutLogEvents<'_> {
    const ENTRIES_MAX: usize = 10_000;
    const BYTES_MAX: usize = 1 << 20;

    fn bytes(&self, event: &LogEvent<'e>) -> usize {
        event.message.len() + EVENT_OVERHEAD_BYTES
    }

    fn may_join(&self, first: &LogEvent<'e>, event: &LogEvent<'e>) -> bool {
        first.stream == event.stream && event.timestamp - first.timestamp < SPAN_MILLIS_MAX
    }

    async fn request(&self, events: &[&LogEvent<'e>]) -> Result<Vec<Outcome>, RemoteFailure> {
        let Self(remote, arn) = *self;
        let (group, stream) = (arn.name.strip_suffix(":*").unwrap_or(arn.name), events[0].stream);
        let put = || {
            Call::json(PUT_LOG_EVENTS, &json!({"logGroupName": group, "logStreamName": stream, "logEvents": events}))
        };
        let output: Output = match remote.send_json(arn, put()).await {
            Err(missing) if missing.failure.code == ErrorCode::NoResource => {
                let create = Call::json(CREATE_LOG_STREAM, &json!({"logGroupName": group, "logStreamName": stream}));
                match remote.send(arn, create).await {
                    // Another writer may have been quicker.
                    Err(refusal) if refusal.failure.code != ErrorCode::ResourceAlreadyExists => return Err(refusal),
                    _ => remote.send_json(arn, put()).await?,
                }
            }
            output => output?,
        };
        let rejected = output.rejected.unwrap_or_default();
        Ok((0..events.len()).map(|position| rejected.outcome(position)).collect())
    }
}

impl Rejected {
    fn outcome(&self, position: usize) -> Outcome {
        let reason = if self.too_new_log_event_start_index.is_some_and(|start| position >= start) {
            "the log event is too far in the future"
        } else if self
            .too_old_log_event_end_index
            .max(self.expired_log_event_end_index)
            .is_some_and(|end| position < end)
        {
            "the log event is too old"
        } else {
            return Ok(());
        };
        Err(Failure::permanent(ErrorCode::EventsInBatchRequestRejected, reason).into())
    }
}

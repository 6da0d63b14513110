//! A pipe or a mapping, checked and compiled for its driver.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use outbound::failure::{ErrorCode, Failure};
use pattern::{Document, Pattern, Template, Value, Variable};
use shard::Timestamp;
use wire::Arn;

use super::journal::{Level, Logging};
use super::pipe::name_in;
use super::record::{METADATA_FIELDS, POLLER_FIELDS};
use super::scaling::Scaling;
use crate::engine::Engine;
use crate::keyring::Key;
use crate::targets::{Actor, Entry, Kind, Target, TargetConfig};

/// One poll's worth: the default batch size, and the largest without a window or from a FIFO queue (AWS).
pub(super) const POLL_MESSAGES: usize = 10;
/// The largest payload of an execution (AWS).
pub(super) const PAYLOAD_BYTES_MAX: usize = 6 << 20;
/// The largest event that a function takes asynchronously (AWS).
const ASYNCHRONOUS_BYTES_MAX: usize = 1 << 20;

pub(super) struct Plan {
    /// Names the pipe or mapping, and its role.
    pub actor: Actor,
    pub source: Reading,
    pub enrichment: Option<Stage>,
    pub target: Stage,
    pub dialect: Dialect,
    pub scaling: Scaling,
    pub logging: Option<Logging>,
    /// Seals what the pipe stores, since its templates and parameters show in that.
    pub key: Option<Arc<Key>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Pipe,
    Mapping { reports_failures: bool },
}

impl Dialect {
    /// What surrounds the records of a batch.
    pub fn brackets(self) -> (&'static str, &'static str) {
        if self == Self::Pipe { ("[", "]") } else { (r#"{"Records":["#, "]}") }
    }
}

/// How a queue is read.
pub(super) struct Reading {
    pub arn: String,
    pub region: String,
    pub is_fifo: bool,
    pub batch_size: usize,
    pub window: Duration,
    pub filters: Vec<Pattern>,
    pub filters_read_metadata: bool,
}

impl Reading {
    pub fn new(arn: &str, batch_size: usize, window_seconds: u32, filters: Vec<Pattern>) -> Result<Self, String> {
        let Some(queue) = arn.parse::<Arn>().ok().filter(|arn| arn.service == "sqs") else {
            return Err(format!("queuebridge does not support {arn} as a source. It reads SQS queues."));
        };
        let is_fifo = queue.resource.ends_with(".fifo");
        if is_fifo && window_seconds > 0 {
            return Err("Batching window is not supported for FIFO queues".into());
        }
        if is_fifo && batch_size > POLL_MESSAGES {
            return Err(format!("Batch size cannot be greater than {POLL_MESSAGES} for FIFO queues"));
        }
        if batch_size > POLL_MESSAGES && window_seconds == 0 {
            return Err(format!(
                "Maximum batch window in seconds must be greater than 0 if maximum batch size is greater than \
                 {POLL_MESSAGES}"
            ));
        }
        Ok(Self {
            arn: arn.to_owned(),
            region: queue.region,
            is_fifo,
            batch_size,
            window: Duration::from_secs(window_seconds.into()),
            filters_read_metadata: METADATA_FIELDS.iter().any(|name| filters.iter().any(|filter| filter.reads(name))),
            filters,
        })
    }
}

/// The enrichment or the target.
pub(super) struct Stage {
    pub target: Target,
    template: Option<Template>,
    /// Whether the template or a dynamic parameter reads a record's body, and its other fields.
    pub reads_body: bool,
    pub reads_metadata: bool,
}

impl Stage {
    pub fn new(engine: &Engine, config: TargetConfig, template: Option<&str>) -> Result<Self, String> {
        Kind::served(engine, &config.arn).map_err(|error| error.0)?;
        let target = Target::new(engine, config).map_err(|error| error.0)?;
        let template = template.map(Template::for_pipe);
        let reads = |name: &str| target.reads(name) || template.as_ref().is_some_and(|template| template.reads(name));
        let reads_metadata = METADATA_FIELDS.into_iter().chain(POLLER_FIELDS).any(reads);
        Ok(Self { reads_body: reads("body"), reads_metadata, target, template })
    }

    pub fn arn(&self) -> &str {
        &self.target.config().arn
    }

    pub fn has_template(&self) -> bool {
        self.template.is_some()
    }

    pub fn records_max(&self) -> usize {
        self.target.kind().batch_limits().records
    }

    /// Of a whole batch. A target that takes records one by one splits them into requests itself.
    pub fn bytes_max(&self) -> usize {
        match self.target.kind() {
            Kind::Function if !self.target.config().synchronous => ASYNCHRONOUS_BYTES_MAX,
            kind if kind.takes_array() => kind.batch_limits().bytes,
            _ => PAYLOAD_BYTES_MAX,
        }
    }
}

impl Plan {
    /// The stage that is given the source's records.
    pub fn first_stage(&self) -> &Stage {
        self.enrichment.as_ref().unwrap_or(&self.target)
    }

    /// Whether nothing is called: the pipe only moves messages to a queue or a bus of this server.
    pub fn is_local_move(&self) -> bool {
        let target = &self.target.target;
        self.enrichment.is_none() && target.is_staged() && !target.kind().takes_array()
    }

    /// Whether anyone could tell where one batch ends and the next starts.
    pub fn shows_batches(&self) -> bool {
        let logs_each = self.logging.as_ref().is_some_and(|logging| logging.level > Level::Error);
        !self.is_local_move() || !self.source.window.is_zero() || logs_each
    }

    /// What `stage` is sent for one record. Paths read `event`, and `text` gives the record as it is.
    pub fn transform(
        &self,
        stage: &Stage,
        event: Value<'_>,
        text: impl Fn() -> String,
        now: Timestamp,
    ) -> Result<Entry<'static>, Failure> {
        let mut payload = match &stage.template {
            None => text(),
            Some(template) => template
                .render(event, |variable| self.variable(variable, &text, now))
                .map_err(|error| Failure::permanent(ErrorCode::InvalidParameter, error.to_string()))?,
        };
        let is_json = stage.template.as_ref().map_or(event.is_container(), Template::is_json);
        if stage.target.kind().takes_array() && !is_json && Document::parse(&payload).is_err() {
            payload = Document::string(&payload).root().to_string();
        }
        Ok(stage.target.entry(payload, Some(event)))
    }

    fn variable(&self, variable: Variable, text: impl Fn() -> String, now: Timestamp) -> Cow<'_, str> {
        let arn = self.actor.source_arn.as_str();
        match variable {
            Variable::PipeArn => arn.into(),
            Variable::PipeName => name_in(arn).into(),
            Variable::SourceArn => self.source.arn.as_str().into(),
            Variable::EnrichmentArn => self.enrichment.as_ref().map_or("", Stage::arn).into(),
            Variable::TargetArn => self.target.arn().into(),
            Variable::IngestionTime => {
                format!("{:.3}", jiff::Timestamp::from_millisecond(now.0).unwrap_or(jiff::Timestamp::MAX)).into()
            }
            Variable::PipeEvent => text().into(),
            Variable::RuleArn | Variable::RuleName => unreachable!("a pipe's template has no variables of rules"),
        }
    }
}

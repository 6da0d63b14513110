//! One target of a rule, a schedule or a function, compiled once.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bytes::Bytes;
use outbound::failure::{ErrorCode, Failure};
use pattern::{Document, Path, RenderError, Template, Value, Variable};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use shard::{Bounce, TraceId};
use uuid::Uuid;

use super::history::History;
use super::job::{Job, Parcel, member};
use super::retry::{Progress, RetryPolicy};
use super::{bounces, counting, undelivered};
use crate::buses::{self, Event, HOPS_MAX, PutError, Rule};
use crate::driver::Effects;
use crate::engine::Engine;
use crate::metrics::Meter;
use crate::queues::hex;
use crate::schedules::Execution;
use crate::targets::{Actor, Entry, InvalidTarget, Kind, Service, Target, TargetConfig};
use crate::trace::Lineage;

/// Stored with each waiting event, in a format that knows members by position.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RouteConfig {
    /// The target's id within its rule.
    pub id: String,
    /// Whether a call is `synchronous` is the route's to choose.
    pub target: TargetConfig,
    pub input: Input,
    pub retry: RetryPolicy,
    pub dead_letter_arn: Option<String>,
}

/// What a target is given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Input {
    #[default]
    Whole,
    Constant(String),
    Path(String),
    Transformer {
        paths: BTreeMap<String, String>,
        template: String,
    },
    /// The payload of one firing of a schedule, with its context attributes filled in.
    Scheduled(Execution),
}

#[derive(Serialize, Deserialize)]
enum Stored<C> {
    Route(C),
}

impl RouteConfig {
    /// The whole payload, the default retries, and no dead-letter queue.
    pub fn new(target: TargetConfig) -> Self {
        Self { id: String::new(), target, input: Input::Whole, retry: RetryPolicy::default(), dead_letter_arn: None }
    }

    pub(super) fn encode(&self) -> Bytes {
        shard::encode(&Stored::Route(self))
    }

    pub(super) fn decode(stored: &[u8]) -> Result<Self, shard::Corrupt> {
        shard::decode(stored).map(|Stored::Route(config)| config)
    }
}

#[derive(Debug)]
enum Shape {
    Whole,
    Constant(String),
    Path(Path),
    Template(Template),
    Scheduled(Execution),
}

impl Shape {
    fn compile(input: Input, id: &str) -> Result<Self, String> {
        match input {
            Input::Whole => Ok(Self::Whole),
            Input::Scheduled(execution) => Ok(Self::Scheduled(execution)),
            Input::Constant(text) => Ok(Self::Constant(text)),
            Input::Path(text) => Path::parse(&text)
                .map(Self::Path)
                .map_err(|error| format!("InputPath for target {id} is not valid: {error}.")),
            Input::Transformer { paths, template } => {
                let paths = paths.iter().map(|(name, path)| (name.as_str(), path.as_str()));
                Template::for_rule(id, &template, paths).map(Self::Template).map_err(|error| error.to_string())
            }
        }
    }
}

#[derive(Debug)]
pub struct Route {
    pub(super) id: String,
    pub(super) target: Target,
    pub(super) dead_letter_queue: Option<Box<Target>>,
    pub(super) meter: Meter,
    shape: Shape,
    retry: RetryPolicy,
    stored: Bytes,
    bounce_context: Bytes,
}

impl Route {
    /// Whether this fails does not depend on the server's settings. Ask [`Kind::served`] too when a target is put.
    pub fn new(engine: &Engine, config: RouteConfig) -> Result<Self, InvalidTarget> {
        let stored = config.encode();
        let RouteConfig { id, mut target, input, retry, dead_letter_arn } = config;
        let shape = Shape::compile(input, &id).map_err(InvalidTarget)?;
        // A local function is awaited, so that the rule can retry one that was not reached.
        let (_, kind) = Kind::parse(&target.arn)?;
        target.synchronous = kind == Kind::Function && kind.remote(engine, &target.arn).is_none();
        // EventBridge writes dead letters as itself, whatever role it calls the target with.
        let writer = match target.actor.clone() {
            rule @ Actor { service: Service::Events, .. } => {
                Actor { role_arn: None, grant: rule.grant.for_dead_letters(), ..rule }
            }
            actor => actor,
        };
        let dead_letter_queue = dead_letter_arn.map(|arn| Target::new(engine, TargetConfig::new(arn, writer)));
        Ok(Self {
            meter: counting::meter(engine, &target),
            target: Target::new(engine, target)?,
            dead_letter_queue: dead_letter_queue.transpose()?.map(Box::new),
            bounce_context: bounces::route_context(&stored, matches!(shape, Shape::Whole)),
            id,
            shape,
            retry,
            stored,
        })
    }

    pub(super) fn decode(engine: &Engine, stored: &[u8]) -> Result<Self, String> {
        let config = RouteConfig::decode(stored).map_err(|error| error.to_string())?;
        Self::new(engine, config).map_err(|error| error.0)
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    pub(super) fn actor(&self) -> &Actor {
        &self.target.config().actor
    }

    pub(super) fn execution(&self) -> Option<&Execution> {
        if let Shape::Scheduled(execution) = &self.shape { Some(execution) } else { None }
    }

    /// Appends what becomes of an event that the rule matched.
    pub fn deliver(&self, engine: &Engine, event: &Event, effects: &mut Effects) {
        if let Err(failure) = self.try_deliver(engine, event, effects) {
            self.fail(engine, self.job(Parcel::of(event)), failure.into(), effects);
        }
    }

    fn try_deliver(&self, engine: &Engine, event: &Event, effects: &mut Effects) -> Result<(), Failure> {
        let staged = match self.target.kind() {
            Kind::Bus if self.target.is_staged() => self.target.forward(engine, event, effects),
            Kind::Queue if self.target.is_staged() => self.entry(event).and_then(|entry| {
                let bounce = |stored: &Bytes| self.bounce(stored, || Parcel::of(event));
                self.target.stage_or_bounce(engine, &entry, bounce, effects)
            }),
            _ => {
                self.schedule(engine, &self.job(Parcel::of(event)), effects);
                return Ok(());
            }
        };
        staged.map(|()| self.count_staged(engine, event.arrived))
    }

    /// Like [`deliver`](Self::deliver), from text. A rule's route reads it as an envelope. Any other sends it as it is.
    pub fn send(&self, engine: &Engine, parcel: Parcel, effects: &mut Effects) {
        if self.actor().service == Service::Events
            && let Ok(event) = parcel.event()
        {
            self.deliver(engine, &event, effects);
        } else if let Err(failure) = self.try_send(engine, parcel.clone(), effects) {
            self.fail(engine, self.job(parcel), failure.into(), effects);
        }
    }

    /// Like [`send`](Self::send), but what is refused at once adds no effect.
    pub(crate) fn try_send(&self, engine: &Engine, parcel: Parcel, effects: &mut Effects) -> Result<(), Failure> {
        if self.actor().service == Service::Events {
            self.try_deliver(engine, &parcel.event()?, effects)
        } else if self.target.is_staged() {
            let bounce = |stored: &Bytes| self.bounce(stored, || parcel.clone());
            let staged = self.target.stage_or_bounce(engine, &self.bare_entry(&parcel, 1), bounce, effects);
            staged.map(|()| self.count_staged(engine, parcel.arrived))
        } else {
            self.schedule(engine, &self.job(parcel), effects);
            Ok(())
        }
    }

    /// Fails as a local target would at once, but sends and counts nothing.
    pub(crate) fn rehearse(&self, engine: &Engine, parcel: &Parcel) -> Result<(), Failure> {
        if self.actor().service != Service::Events {
            return self.target.rehearse(engine, &self.bare_entry(parcel, 1));
        }
        let event = parcel.event()?;
        match self.target.kind() {
            Kind::Bus if self.target.is_staged() => {
                Ok(buses::check_forward(engine, &self.target.config().arn, &event, self.actor())?)
            }
            _ => self.target.rehearse(engine, &self.entry(&event)?),
        }
    }

    /// A redrive brings together payloads that were hours apart, and a FIFO queue would keep only the first of equal
    /// ones. So the deduplication id tells them apart by their events too, and is the same at every attempt.
    fn mark_redriven(&self, entry: &mut Entry, id: TraceId) {
        entry.is_redriven = true;
        if self.target.kind() == Kind::Queue && self.target.config().arn.ends_with(".fifo") {
            let own = &mut entry.parameters.message_deduplication_id;
            let hash = Sha256::new_with_prefix(id.0).chain_update(own.as_deref().unwrap_or(&entry.payload));
            *own = Some(hex(&hash.finalize()));
        }
    }

    /// A failure's code with its remedy. Its message is left out, since that may quote the event.
    pub(crate) fn advice(&self, failure: &Failure) -> String {
        format!("{}: {}", failure.code, undelivered::remedy(&self.target, failure))
    }

    /// A redrive takes the rule's present settings, which may have got a key since the event failed.
    pub(crate) fn seal_as_its_rule(&self, engine: &Engine, effects: &mut Effects) {
        let key = Rule::by_arn(engine, &self.actor().source_arn)
            .and_then(|rule| engine.keyring.data_key(rule.protection.key.as_ref()?).ok());
        key.inspect(|key| key.seal_effects(effects));
    }

    pub(super) fn job<'a>(&'a self, parcel: Parcel<'a>) -> Job<'a> {
        let progress = Progress::new(self.retry, parcel.arrived);
        Job {
            route: &self.stored,
            parcel,
            request_id: Uuid::new_v4(),
            progress,
            history: History::default(),
            cause: None,
        }
    }

    pub(super) fn schedule(&self, engine: &Engine, job: &Job, effects: &mut Effects) {
        effects.push(self.target.remarks.queued.of(job.parcel.trace_id(), None));
        job.schedule(engine, &self.target.config().arn, job.parcel.arrived, effects);
    }

    /// A message that holds the whole event can stand for it, which saves a copy.
    fn bounce<'a>(&self, stored: &Bytes, parcel: impl FnOnce() -> Parcel<'a>) -> Bounce {
        let subject = if matches!(self.shape, Shape::Whole) { stored.clone() } else { shard::encode(&parcel()) };
        Bounce { context: self.bounce_context.clone(), subject }
    }

    /// What a waiting job hands to the target.
    pub(super) fn job_entry<'a>(&self, job: &Job<'a>) -> Result<Entry<'a>, Failure> {
        let request_id = Some(job.request_id);
        if self.actor().service != Service::Events {
            return Ok(Entry { request_id, ..self.bare_entry(&job.parcel, job.progress.attempts + 1) });
        }
        let event = job.parcel.event()?;
        let Entry { payload, parameters, .. } = self.entry(&event)?;
        let (payload, trace_header) = (payload.into_owned().into(), job.parcel.trace_header);
        Ok(Entry { payload, parameters, trace_header, request_id, ..Entry::default() })
    }

    fn bare_entry<'a>(&self, parcel: &Parcel<'a>, attempt: u32) -> Entry<'a> {
        let payload = self.execution().map_or(parcel.text.into(), |execution| execution.fill(parcel.text, attempt));
        let lineage = Some(Lineage::root(parcel.trace_id()));
        let mut entry = Entry { trace_header: parcel.trace_header, lineage, ..self.target.entry(payload, None) };
        if parcel.is_redriven {
            self.mark_redriven(&mut entry, parcel.trace_id());
        }
        entry
    }

    fn entry<'a>(&'a self, event: &'a Event) -> Result<Entry<'a>, Failure> {
        let mut entry = self.target.entry(self.payload(event)?, Some(event.root()));
        (entry.trace_header, entry.lineage) = (event.trace_header, Some(Lineage::root(event.trace_id())));
        match (self.target.kind(), &self.shape) {
            (Kind::Bus, _) => self.fill_for_remote_bus(&mut entry, event)?,
            (Kind::LogGroup, Shape::Template(_)) => unwrap_log_event(&mut entry)?,
            (Kind::KinesisStream, _) if entry.parameters.partition_key.is_none() => {
                entry.parameters.partition_key = member(event, "id").map(String::from);
            }
            _ => {}
        }
        if event.is_redriven {
            self.mark_redriven(&mut entry, event.trace_id());
        }
        Ok(entry)
    }

    fn payload<'a>(&'a self, event: &'a Event) -> Result<Cow<'a, str>, Failure> {
        let rule_arn = self.actor().source_arn.as_str();
        let variable = |variable| match variable {
            Variable::RuleName => rule_arn.rsplit('/').next().unwrap_or_default().into(),
            Variable::IngestionTime => {
                let time = jiff::Timestamp::from_millisecond(event.arrived.0).unwrap_or_default();
                format!("{time:.3}").into()
            }
            // A rule's template has no other variable.
            _ => rule_arn.into(),
        };
        Ok(match &self.shape {
            Shape::Whole | Shape::Scheduled(_) => event.json().into(),
            Shape::Constant(text) => text.into(),
            Shape::Path(path) => path.select(event.root()).map_or("{}".into(), |found| found.to_json().into()),
            Shape::Template(template) => template.render(event.root(), variable).map(Cow::from).map_err(|error| {
                let is_size = error == RenderError::TooLarge;
                let code = if is_size { ErrorCode::InvalidParameter } else { ErrorCode::InvalidJson };
                Failure::permanent(code, error.to_string())
            })?,
        })
    }

    /// `PutEvents` takes an event's parts, and the remote makes a new envelope of them.
    fn fill_for_remote_bus(&self, entry: &mut Entry, event: &Event) -> Result<(), Failure> {
        if event.hops >= HOPS_MAX {
            return Err(PutError::ThirdHop { changes_region: self.target.arn().region != self.actor().region() }.into());
        }
        let (text, parameters) = (|name| member(event, name).map(String::from), &mut entry.parameters);
        (parameters.source, parameters.detail_type, parameters.time) =
            (text("source"), text("detail-type"), text("time"));
        let resources = event.root().get("resources").into_iter().flat_map(Value::elements);
        parameters.resources = resources.filter_map(Value::as_str).map(String::from).collect();
        entry.payload = event.root().get("detail").map_or("{}".into(), |detail| detail.to_string().into());
        Ok(())
    }
}

/// A transformer for a log group gives the log event itself.
fn unwrap_log_event(entry: &mut Entry) -> Result<(), Failure> {
    let document = Document::parse(&entry.payload).ok();
    let text = |name| {
        let value = document.as_ref()?.root().get(name)?;
        Some(value.as_str().map_or_else(|| value.to_string(), String::from))
    };
    let (timestamp, message) = text("timestamp").zip(text("message")).ok_or_else(|| {
        let message = "The input for a log group must be an object with a timestamp and a message.";
        Failure::permanent(ErrorCode::InvalidParameter, message)
    })?;
    (entry.parameters.time, entry.payload) = (Some(timestamp), message.into());
    Ok(())
}

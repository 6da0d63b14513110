//! Words marks and remarks as steps, for one viewer.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use outbound::failure::{ErrorCode, Failure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shard::{Change, Clue, Filed, Mark, QueueId, Remark, Seq, Timestamp, TraceId};

use super::Viewer;
use super::remarks::{Gist, Hop, Outcome};
use crate::clock::time_text;
use crate::delivery::undelivered::name_in;
use crate::delivery::{Exhausted, History};
use crate::engine::Engine;
use crate::keyring::KeyError;
use crate::queues::Queue;

/// An answer ends with the delivery that brings it to so many steps (ours).
const STEPS_MAX: usize = 10_000;
/// Rules that a summary names. The step has all.
const RULES_NAMED_MAX: usize = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepKind {
    /// On a bus, with the `rules` that matched.
    #[default]
    Put,
    /// To a local queue, bus or function.
    Sent,
    /// It waits for its first attempt.
    Queued,
    AttemptFailed,
    Delivered,
    /// A function has accepted it, and makes its own retries.
    TakenOver,
    /// A function gave it up to its on-failure destination.
    Reported,
    DeadLettered,
    Undelivered,
    Redriven,
    Replayed,
    /// A key was away, so it went on in an `Encrypted Events` letter.
    Withheld,
    /// A filter removed it, or the enrichment gave nothing for it.
    Filtered,
    Delayed,
    Enqueued,
    /// A FIFO queue dropped it.
    Duplicate,
    Received,
    Deleted,
    Expired,
    Purged,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Step {
    pub at: String,
    /// The event or message that it happened to.
    pub id: String,
    pub kind: StepKind,
    /// One line for people. It leaves out the error.
    pub summary: String,
    /// The ARN of the bus, rule, queue, pipe, mapping, schedule or function that acted.
    pub resource: String,
    pub target: Option<String>,
    /// The id of the message, event or invocation that it became.
    pub next_id: Option<String>,
    pub rules: Vec<String>,
    /// Counts from 1. For a queue it is the receive count.
    pub attempt: Option<u32>,
    pub status: Option<u16>,
    pub error_code: Option<ErrorCode>,
    /// Of many different ones, only the first and the latest are kept.
    pub error_message: Option<String>,
    /// The time of the next attempt, or of the end of a delay.
    pub until: Option<String>,
    pub dead_letter_queue: Option<String>,
    /// For a step in a local queue.
    #[serde(skip)]
    pub(super) place: Option<Place>,
    #[serde(skip)]
    pub(super) time: Timestamp,
    /// For a failed attempt of a pipe or a mapping.
    #[serde(skip)]
    pub(super) pipe_source: Option<PipeSource>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PipeSource {
    Local,
    Remote,
}

#[derive(Clone, Debug)]
pub(super) struct Place {
    pub queue: Arc<Queue>,
    pub seq: Seq,
    pub is_dead_letter: bool,
}

/// An event's arrival on a bus.
pub(super) struct Put {
    pub at: Timestamp,
    pub bus_arn: String,
    pub rules: Vec<String>,
    pub event: Result<String, KeyError>,
}

#[derive(Default)]
pub(super) struct Story {
    pub steps: Vec<Step>,
    pub puts: Vec<Put>,
    /// When the first id came to be, if that is known.
    pub began: Option<Timestamp>,
    pub is_cut_short: bool,
}

/// Such as "rule orders".
pub(super) fn named(arn: &str) -> String {
    let mut parts = arn.splitn(6, ':').skip(2);
    let (service, resource) = (parts.next().unwrap_or_default(), parts.last().unwrap_or_default());
    let kind = match (service, resource.split([':', '/']).next().unwrap_or_default()) {
        ("sqs", _) => "queue",
        ("sns", _) => "topic",
        ("states", _) => "state machine",
        (_, "event-bus") => "bus",
        (_, "event-source-mapping") => "mapping",
        (_, "api-destination") => "API destination",
        (_, "log-group") => "log group",
        (_, kind) => kind,
    };
    format!("{kind} {}", name_in(arn))
}

impl Story {
    pub fn tell(engine: &Engine, viewer: Viewer, sightings: &[Filed]) -> Self {
        let queues = engine.catalog.list::<Queue>("").into_iter().map(|queue| (queue.address.id, queue)).collect();
        let mut teller = Teller { engine, viewer, queues, present: BTreeMap::new(), story: Self::default() };
        for Filed { at, clue, .. } in sightings {
            if teller.story.steps.len() >= STEPS_MAX {
                teller.story.is_cut_short = true;
                break;
            }
            match clue {
                Clue::Mark(mark) => teller.mark(*at, mark),
                Clue::Remark { remark, .. } => teller.remark(*at, remark),
            }
        }
        // Earlier attempts came with the remark of the last.
        teller.story.steps.sort_by_key(|step| step.time);
        teller.withhold_errors();
        teller.story
    }
}

struct Teller<'a> {
    engine: &'a Engine,
    viewer: Viewer<'a>,
    queues: HashMap<QueueId, Arc<Queue>>,
    /// The messages that have not been seen to leave their positions.
    present: BTreeMap<(QueueId, Seq), TraceId>,
    story: Story,
}

impl Step {
    fn new(time: Timestamp, id: TraceId, resource: &str) -> Self {
        Self { at: time_text(time), time, id: id.to_string(), resource: resource.into(), ..Self::default() }
    }

    fn says(self, kind: StepKind, summary: String) -> Self {
        Self { kind, summary, ..self }
    }

    fn failed(self, attempt: Option<u32>, target: &str, Failure { code, message, status, .. }: Failure) -> Self {
        let number = attempt.map_or("An attempt".into(), |number| format!("Attempt {number}"));
        let summary = format!("{number} of {} at {} failed", named(&self.resource), named(target));
        let error_message = Some(message).filter(|message| !message.is_empty());
        Self { attempt, status, error_code: Some(code), error_message, ..self.says(StepKind::AttemptFailed, summary) }
    }
}

impl Teller<'_> {
    /// Only the first step can be the beginning.
    fn begin(&mut self, at: Timestamp) {
        if self.story.steps.is_empty() {
            self.story.began = Some(at);
        }
    }

    /// A schedule's or a function's payload has no earlier life.
    fn begin_if_new(&mut self, source: &str, at: Timestamp) {
        if [":schedule/", ":function:"].iter().any(|kind| source.contains(kind)) {
            self.begin(at);
        }
    }

    fn withhold_errors(&mut self) {
        let mut verdicts = HashMap::new();
        for Step { resource, error_message, .. } in self.story.steps.iter_mut().filter(|it| it.error_message.is_some())
        {
            let judge = || self.viewer.may_read_payloads_of(self.engine, resource);
            if let Err(reason) = verdicts.entry(resource.clone()).or_insert_with(judge) {
                *error_message = Some(format!("The message is not shown, since it may quote the payload. {reason}"));
            }
        }
    }

    fn open<T: DeserializeOwned>(&self, detail: &Bytes) -> Result<T, KeyError> {
        shard::decode(&self.engine.keyring.open(detail)?.0).map_err(|_| KeyError::Damaged)
    }

    /// What happened in a queue that has been deleted went with it.
    fn queue(&self, id: QueueId) -> Option<Arc<Queue>> {
        self.queues.get(&id).filter(|queue| self.viewer.sees(&queue.arn)).cloned()
    }

    fn mark(&mut self, at: Timestamp, &Mark { id, queue, seq, change, .. }: &Mark) {
        let Some(definition) = self.queue(queue) else { return };
        let ids: Vec<_> = match change {
            Change::Deleted | Change::Expired => self.present.remove(&(queue, seq)).into_iter().collect(),
            Change::Purged => {
                self.present.extract_if((queue, Seq(0))..(queue, seq), |_, _| true).map(|(_, id)| id).collect()
            }
            Change::DeadLettered { .. } => vec![self.present.remove(&(queue, seq)).unwrap_or(id)],
            Change::Arrived { .. } | Change::Received { .. } => vec![*self.present.entry((queue, seq)).or_insert(id)],
            Change::Delayed { .. } | Change::Duplicate => vec![id],
        };
        if matches!(change, Change::Arrived { is_dead_letter: false } | Change::Delayed { .. }) {
            self.begin(at);
        }
        let is_dead_letter = change == Change::Arrived { is_dead_letter: true };
        let place = Some(Place { queue: definition.clone(), seq, is_dead_letter });
        let step = |id| Step { place: place.clone(), ..Step::new(at, id, &definition.arn) }.changed(change);
        self.story.steps.extend(ids.into_iter().map(step));
    }

    fn remark(&mut self, at: Timestamp, remark: &Remark) {
        let step = |source: &str, target: &str| Step {
            target: Some(target.into()),
            next_id: remark.next.map(|next| next.to_string()),
            ..Step::new(at, remark.id, source)
        };
        match shard::decode(&remark.gist) {
            Ok(Gist::Put { bus, rules }) if self.viewer.sees(bus) => self.put(at, remark, bus, &rules),
            Ok(Gist::Hop { kind, source, target }) if self.viewer.sees(source) => {
                self.begin_if_new(source, at);
                self.story.steps.push(step(source, target).hopped(kind));
            }
            Ok(Gist::Delivery { source, target, arrived, outcome }) if self.viewer.sees(source) => {
                self.begin_if_new(source, arrived);
                self.delivery(&step(source, target), self.open(&remark.detail), outcome);
            }
            Ok(Gist::PipeFailed { source, target, attempt, position }) if self.viewer.sees(source) => {
                let place = position.and_then(|(queue, seq)| {
                    self.present.insert((queue, seq), remark.id);
                    Some(Place { queue: self.queue(queue)?, seq, is_dead_letter: false })
                });
                let failure = self.open(&remark.detail).unwrap_or_else(locked);
                let pipe_source = Some(position.map_or(PipeSource::Remote, |_| PipeSource::Local));
                let step = Step { place, pipe_source, ..step(source, target) };
                self.story.steps.push(step.failed(Some(attempt), target, failure));
            }
            _ => {}
        }
    }

    fn put(&mut self, at: Timestamp, remark: &Remark, bus: &str, rules: &[&str]) {
        let mut names: Vec<_> = rules.iter().take(RULES_NAMED_MAX).map(|rule| name_in(rule).to_owned()).collect();
        names.extend((rules.len() > RULES_NAMED_MAX).then(|| format!("and {} more", rules.len() - RULES_NAMED_MAX)));
        let matched = match rules.len() {
            0 => "no rule".into(),
            1 => format!("rule {}", names[0]),
            _ => format!("rules {}", names.join(", ")),
        };
        let rules: Vec<String> = rules.iter().map(|&rule| rule.into()).collect();
        let event = self.engine.keyring.open(&remark.detail).map(|(text, _)| String::from_utf8_lossy(&text).into());
        self.begin(at);
        self.story.puts.push(Put { at, bus_arn: bus.into(), rules: rules.clone(), event });
        let summary = format!("Put on {}, and matched {matched}", named(bus));
        self.story.steps.push(Step { rules, ..Step::new(at, remark.id, bus) }.says(StepKind::Put, summary));
    }

    fn delivery(&mut self, step: &Step, history: Result<History, KeyError>, outcome: Outcome) {
        let target = step.target.as_deref().unwrap_or_default();
        // An attempt is timed before its commit, and so may seem to come before the step that led to it.
        let first =
            |is_cause: &dyn Fn(&Step) -> bool| self.story.steps.iter().find(|it| it.id == step.id && is_cause(it));
        let handed = first(&|it| it.kind == StepKind::TakenOver && it.next_id == step.next_id);
        let earliest = handed.or_else(|| first(&|it| it.kind == StepKind::Put)).map_or(Timestamp::MIN, |it| it.time);
        let mut failures: Vec<_> = match &history {
            Ok(history) => (history.attempts().zip(1..))
                .map(|((time, queue, failure), number)| {
                    let time = time.max(earliest);
                    let step =
                        Step { at: time_text(time), time, dead_letter_queue: queue.map(String::from), ..step.clone() };
                    step.failed(queue.is_none().then_some(number), queue.unwrap_or(target), failure)
                })
                .collect(),
            Err(error) => vec![step.clone().failed(None, target, locked(error.clone()))],
        };
        let count = history.ok().map(|history| history.attempts().count() as u32);
        // An attempt that failed in this commit comes after the commit's earlier steps.
        if let Some(last) = failures.last_mut().filter(|_| !matches!(outcome, Outcome::Delivered | Outcome::TakenOver))
            && !outcome.is_too_old()
        {
            (last.at, last.time) = (step.at.clone(), step.time);
        }
        if let (Outcome::Waiting(due), Some(last)) = (outcome, failures.last_mut()) {
            last.until = Some(time_text(due));
        }
        let error_code = failures.last().and_then(|last| last.error_code);
        self.story.steps.extend(failures);
        self.story.steps.extend(step.clone().ended(outcome, count, error_code));
    }
}

/// Stands in for a failure that is sealed.
fn locked(error: KeyError) -> Failure {
    Failure::permanent(ErrorCode::Unknown, format!("The error is encrypted. {error}"))
}

impl Outcome<'_> {
    fn exhausted(self) -> Option<Exhausted> {
        if let Self::DeadLettered { exhausted, .. } | Self::Undelivered { exhausted } = self { exhausted } else { None }
    }

    fn is_too_old(self) -> bool {
        self.exhausted() == Some(Exhausted::MaximumEventAgeInSeconds)
    }
}

impl Step {
    fn changed(self, change: Change) -> Self {
        let queue = named(&self.resource);
        match change {
            Change::Arrived { is_dead_letter } => {
                let summary = format!(
                    "{} {} arrived in {queue}",
                    if is_dead_letter { "Dead letter" } else { "Message" },
                    self.id
                );
                self.says(StepKind::Enqueued, summary)
            }
            Change::Delayed { seconds } => {
                let until = Some(time_text(self.time + std::time::Duration::from_secs(seconds.into())));
                Self { until, ..self }.says(StepKind::Delayed, format!("Delayed for {seconds} s by {queue}"))
            }
            Change::Duplicate => self.says(StepKind::Duplicate, format!("Dropped as a duplicate by {queue}")),
            Change::Received { count } => Self { attempt: Some(count), ..self }
                .says(StepKind::Received, format!("Received from {queue} (receive {count})")),
            Change::Deleted => self.says(StepKind::Deleted, format!("Deleted from {queue}")),
            Change::DeadLettered { receives } => Self { attempt: Some(receives), ..self }
                .says(StepKind::DeadLettered, format!("Given up by {queue} after receive {receives}")),
            Change::Expired => self.says(StepKind::Expired, format!("Expired in {queue}")),
            Change::Purged => self.says(StepKind::Purged, format!("Purged from {queue}")),
        }
    }

    fn ends(&self) -> (String, String) {
        (named(&self.resource), named(self.target.as_deref().unwrap_or_default()))
    }

    fn hopped(self, hop: Hop) -> Self {
        let (source, target) = self.ends();
        let (kind, summary) = match hop {
            Hop::Sent => (StepKind::Sent, format!("Sent by {source} to {target}")),
            Hop::Queued => (StepKind::Queued, format!("Queued by {source} for {target}")),
            Hop::Delivered => (StepKind::Delivered, format!("Delivered by {source} to {target}")),
            Hop::Filtered => (StepKind::Filtered, format!("Removed by the filter of {source}")),
            Hop::Absorbed => (StepKind::Filtered, format!("The enrichment of {source} gave nothing for {target}")),
            Hop::Replayed => (StepKind::Replayed, format!("Sent again by {source} to {target}")),
            Hop::Redriven => (StepKind::Redriven, format!("Redriven to {target}")),
            Hop::Withheld => (StepKind::Withheld, format!("Withheld from {target} in an Encrypted Events letter")),
        };
        self.says(kind, summary)
    }

    /// The step that ends a delivery after so many `failures`, if it has ended.
    fn ended(self, outcome: Outcome, failures: Option<u32>, error_code: Option<ErrorCode>) -> Option<Self> {
        let (source, target) = self.ends();
        let limit = outcome.exhausted().map(|limit| format!(" at its {}", limit.as_str())).unwrap_or_default();
        Some(match outcome {
            Outcome::Waiting(_) => return None,
            Outcome::Delivered => Self { attempt: failures.map(|count| count + 1), ..self }.hopped(Hop::Delivered),
            Outcome::DeadLettered { queue, .. } => Self { error_code, dead_letter_queue: Some(queue.into()), ..self }
                .says(StepKind::DeadLettered, format!("Given up by {source}{limit}, and sent to {}", named(queue))),
            Outcome::Undelivered { .. } => Self { error_code, ..self }
                .says(StepKind::Undelivered, format!("Given up by {source}{limit}, and kept in the undelivered list")),
            Outcome::Reported => Self { error_code, ..self }
                .says(StepKind::Reported, format!("Given up by {source}, and reported to its on-failure destination")),
            Outcome::TakenOver => self.says(StepKind::TakenOver, format!("Handed by {source} to {target}")),
        })
    }
}

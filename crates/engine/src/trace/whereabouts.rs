//! Where each copy is now. A queue is asked; a delivery is where its last step left it.

use outbound::failure::ErrorCode;
use serde::{Deserialize, Serialize};
use shard::{Peek, PeekPage, Standing};

use super::steps::{PipeSource, Place, Step, StepKind, named};
use crate::clock::time_text;
use crate::delivery::undelivered;
use crate::driver::{CallError, Unavailable};
use crate::engine::Engine;
use crate::queues::Queue;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// No rule matched it.
    Unmatched,
    /// In a queue, or before its first attempt.
    Waiting,
    Delayed,
    InFlight,
    Retrying,
    Delivered,
    DeadLettered,
    Undelivered,
    Filtered,
    Duplicate,
    Deleted,
    Expired,
    Purged,
    /// No longer in its queue, and the record of how it left has been dropped.
    Gone,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Whereabouts {
    pub id: String,
    pub state: State,
    /// One line for people.
    pub summary: String,
    /// The ARN of the queue that it is or was in, or else of its target, or of its bus.
    pub resource: String,
    /// The time of the next attempt, or at which it becomes visible.
    pub until: Option<String>,
    pub error_code: Option<ErrorCode>,
}

/// One copy, with the step that left it so.
struct Branch<'a> {
    state: State,
    step: &'a Step,
    /// Where its queue must be asked.
    place: Option<&'a Place>,
}

impl Branch<'_> {
    fn resource(&self) -> &str {
        let Step { place, dead_letter_queue, target, resource, .. } = self.step;
        let queue = place.as_ref().map(|place| &*place.queue.arn);
        queue.or(dead_letter_queue.as_deref()).or(target.as_deref()).unwrap_or(resource)
    }

    fn went_with_its_queue(&self, engine: &Engine) -> bool {
        let (arn, time) = (self.resource(), self.step.time);
        let is_deleted = || engine.catalog.get::<Queue>(arn).is_none_or(|queue| queue.created_at > time);
        match self.state {
            State::DeadLettered => engine.remotes.serving(arn).is_none() && is_deleted(),
            State::Retrying => self.step.pipe_source == Some(PipeSource::Local),
            _ => false,
        }
    }

    /// Whether `step` happened to this copy.
    fn goes_on_with(&self, step: &Step) -> bool {
        let is_same = self.step.id == step.id;
        if self.step.kind == StepKind::Sent {
            return *self.step.next_id.as_ref().unwrap_or(&self.step.id) == step.id
                && (step.place.is_some()
                    || step.kind == StepKind::Put && Some(&step.resource) == self.step.target.as_ref());
        }
        if self.step.pipe_source.is_some() && is_same && self.step.resource == step.resource {
            return true;
        }
        match (&self.step.place, &step.place) {
            // A repeat that is sent in the same millisecond has the id of the original.
            _ if step.kind == StepKind::Duplicate || self.state == State::Duplicate => false,
            (Some(own), Some(other)) => is_same && own.queue.arn == other.queue.arn,
            (None, Some(other)) => {
                other.is_dead_letter && self.state == State::DeadLettered && *self.resource() == *other.queue.arn
            }
            (Some(_), None) => false,
            (None, None) if !is_same || self.step.target != step.target => false,
            (None, None) => match step.kind {
                StepKind::Redriven => self.state == State::Undelivered,
                StepKind::Put | StepKind::Sent | StepKind::Queued | StepKind::Replayed => false,
                _ => self.step.resource == step.resource && matches!(self.state, State::Waiting | State::Retrying),
            },
        }
    }
}

/// `None` if it went on as something else.
fn state_after(step: &Step) -> Option<State> {
    Some(match step.kind {
        StepKind::Put if step.rules.is_empty() => State::Unmatched,
        StepKind::Queued | StepKind::Enqueued | StepKind::Received => State::Waiting,
        StepKind::AttemptFailed => State::Retrying,
        // Unless its arrival follows: the queue or bus may be another account's, or have been deleted.
        StepKind::Sent | StepKind::Delivered => State::Delivered,
        StepKind::DeadLettered if step.place.is_none() => State::DeadLettered,
        StepKind::Undelivered => State::Undelivered,
        StepKind::Filtered => State::Filtered,
        StepKind::Delayed => State::Delayed,
        StepKind::Duplicate => State::Duplicate,
        StepKind::Deleted => State::Deleted,
        StepKind::Expired => State::Expired,
        StepKind::Purged => State::Purged,
        _ => return None,
    })
}

fn copies(steps: &[Step]) -> Vec<Branch<'_>> {
    let mut all: Vec<Branch> = Vec::new();
    for step in steps {
        let before = all.iter().position(|copy| copy.goes_on_with(step)).map(|found| all.remove(found));
        // A message that a pipe has dealt with is told of by what became of it.
        let was_taken = |other: &Step| {
            other.id == step.id
                && matches!(other.kind, StepKind::Sent | StepKind::Delivered | StepKind::Filtered | StepKind::Redriven)
        };
        if step.kind == StepKind::Deleted && steps.iter().any(was_taken) {
            continue;
        }
        let Some(mut state) = state_after(step) else { continue };
        let place = step.place.as_ref().filter(|_| matches!(state, State::Waiting | State::Retrying));
        let was_dead_letter = before.is_some_and(|before| before.state == State::DeadLettered);
        if place.is_some_and(|place| place.is_dead_letter || was_dead_letter) {
            state = State::DeadLettered;
        }
        all.push(Branch { state, step, place });
    }
    all
}

pub(super) async fn find(engine: &Engine, steps: &[Step]) -> Result<Vec<Whereabouts>, Unavailable> {
    let mut all = Vec::new();
    for copy in copies(steps) {
        let (state, until) = match copy.place {
            Some(place) => locate(engine, place, copy.state).await?,
            None if copy.state == State::Undelivered && undelivered::has_expired(engine, copy.step.time) => {
                (State::Expired, None)
            }
            None if copy.went_with_its_queue(engine) => (State::Gone, None),
            None => (copy.state, copy.step.until.clone()),
        };
        let Step { id, error_code, .. } = copy.step.clone();
        let summary = describe(&copy, state, until.as_deref());
        all.push(Whereabouts { id, state, summary, resource: copy.resource().into(), until, error_code });
    }
    Ok(all)
}

/// `last` is how its steps left it.
async fn locate(engine: &Engine, place: &Place, last: State) -> Result<(State, Option<String>), Unavailable> {
    let address = place.queue.address;
    let mut peek = Peek::at(place.seq);
    let standing = loop {
        match engine.shard(address.shard).peek(address.id, peek).await {
            Ok(PeekPage { messages, next: Some(next), .. }) if messages.is_empty() => peek.from.chunk = next.chunk,
            Ok(page) => break page.messages.first().map(|message| message.standing),
            Err(CallError::Refused(_)) => break None,
            Err(CallError::Unavailable(error)) => return Err(error),
        }
    };
    let (state, until) = match standing {
        None => return Ok((State::Gone, None)),
        Some(Standing::Visible) => (State::Waiting, None),
        Some(Standing::InFlight { until }) => (State::InFlight, until),
        Some(Standing::Delayed { until }) => (State::Delayed, Some(until)),
    };
    let is_failed = matches!(last, State::DeadLettered | State::Retrying);
    Ok((if is_failed { last } else { state }, until.map(time_text)))
}

fn describe(copy: &Branch, state: State, until: Option<&str>) -> String {
    let (resource, is_in_queue) = (named(copy.resource()), copy.step.place.is_some());
    let until = until.map(|time| format!(" until {time}")).unwrap_or_default();
    match state {
        State::Unmatched => format!("Matched no rule of {resource}"),
        State::Waiting if is_in_queue => format!("Waiting in {resource}"),
        State::Waiting => format!("Waiting for its first attempt at {resource} to end"),
        State::Delayed => format!("Delayed in {resource}{until}"),
        State::InFlight => format!("In flight from {resource}{until}"),
        State::Retrying if is_in_queue => format!("Waiting in {resource}{until}, to be tried again"),
        State::Retrying if copy.step.pipe_source.is_some() => {
            format!("Returned to the remote queue of {}", named(&copy.step.resource))
        }
        State::Retrying => format!("Waiting{until} for its next attempt at {resource}"),
        State::Delivered => format!("Delivered to {resource}"),
        State::DeadLettered => format!("A dead letter in {resource}"),
        State::Undelivered => format!("In the undelivered list, for {resource}"),
        State::Expired if !is_in_queue => format!("Expired in the undelivered list, for {resource}"),
        State::Gone if !is_in_queue => "Gone with its queue, which has been deleted".into(),
        State::Gone => format!("No longer in {resource}: it was deleted, moved or purged, or it expired"),
        State::Filtered | State::Duplicate | State::Deleted | State::Expired | State::Purged => {
            copy.step.summary.clone()
        }
    }
}

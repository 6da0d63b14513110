//! Finds where a dead letter came from, and makes the effects that take it back there.
//!
//! Anyone who can send to the queue can write a message's attributes, so only what the server wrote into its envelope
//! makes it a dead letter. The mover must be allowed to send to the queue or the target itself.

use std::collections::HashMap;
use std::sync::Arc;

use outbound::failure::Failure;
use shard::{Effect, Fallback, GivenUp, Message, NewMessage, TraceId};
use uuid::Uuid;
use wire::sqs::error::ACCESS_DENIED;

use super::Job;
use crate::access::{Author, Context, Identity, Resource};
use crate::buses::Rule;
use crate::delivery::{Parcel, Route, invocation_route, withheld};
use crate::driver::Effects;
use crate::engine::Engine;
use crate::keyring::KeyError;
use crate::queues::browse::Letter;
use crate::queues::{Draft, Queue, SEND_ACTION};
use crate::schedules::{self, Schedule};
use crate::trace::remarks::{Hop, Stock};

/// Why a message stays, and what to do about it. It is stored in clear, so it quotes no content.
#[derive(Clone)]
pub(super) struct Stays(pub String);

impl Stays {
    pub fn missing(kind: &str, arn: &str) -> Self {
        Self(format!("The {kind} {arn} no longer exists. Create it again."))
    }

    fn no_origin() -> Self {
        Self(
            "It is not a dead letter of a queue, a rule, a schedule or a function, so it has nowhere to go back to."
                .into(),
        )
    }
}

impl From<KeyError> for Stays {
    fn from(error: KeyError) -> Self {
        Self(error.to_string())
    }
}

pub(super) fn may(mover: &Identity, action: &str, queue: &Queue) -> bool {
    mover.check(action, Resource::with_policy(&queue.arn, queue.attributes.policy.as_ref()), &Context::INTERNAL).is_ok()
}

/// The dead letter as a new message of `destination`. If that has gone when it arrives, `original` returns to `source`
/// and the task is told.
pub(super) fn arrival(
    engine: &Engine,
    mover: &Identity,
    (source, task): (&Queue, Uuid),
    destination: &Queue,
    Message { envelope, content }: Message,
    original: NewMessage,
) -> Result<Effects, wire::Error> {
    if !may(mover, SEND_ACTION, destination) {
        return Err(ACCESS_DENIED.with(format!("{} may not perform {SEND_ACTION} on it.", mover.arn())));
    }
    // No other message has this id, so the destination cannot take the message for a duplicate and drop it.
    let deduplication_id = destination.attributes.fifo.then(|| Uuid::from_bytes(envelope.id).to_string());
    let draft = Draft {
        body: content.body,
        body_md5: content.body_md5,
        attributes: content.attributes,
        sender: envelope.sender,
        group: envelope.group,
        deduplication_id: deduplication_id.as_deref(),
        trace_header: envelope.trace_header,
        given_up: envelope.given_up,
        delay: None,
        origin: envelope.origin.or(Some(TraceId(envelope.id))),
    };
    let (now, to) = (engine.clock.now(), destination.address);
    let message = destination.prepare(engine, draft, now)?.message;
    let returned = Job::Returned { source_arn: source.arn.clone(), id: task, destination_arn: destination.arn.clone() };
    let fallback = Fallback::Restore(source.address, Box::new((original, returned.at(now))));
    let new_id = TraceId::of_message(&message.stored);
    let redriven = Stock::new(Hop::Redriven, &source.arn, &destination.arn).filed(TraceId(envelope.id), Some(new_id));
    Ok(vec![redriven, (to.shard, Effect::Enqueue { queue: to.id, message, fallback })])
}

pub(super) struct Origins<'a> {
    engine: &'a Engine,
    mover: &'a Identity,
    source: &'a Queue,
    task: Uuid,
    is_dry_run: bool,
    /// By rule and target id.
    routes: HashMap<(String, String), Result<Arc<Route>, Stays>>,
}

/// The ARN of where a letter goes, and what takes it there.
type Sent = (String, Effects);

impl<'a> Origins<'a> {
    pub fn new(engine: &'a Engine, mover: &'a Identity, source: &'a Queue, task: Uuid, is_dry_run: bool) -> Self {
        Self { engine, mover, source, task, is_dry_run, routes: HashMap::new() }
    }

    pub fn send_back(&mut self, letter: &Letter) -> Result<Sent, Stays> {
        let message = letter.message()?;
        let (destination, mut effects) = match (message.envelope.dead_letter_source, message.envelope.given_up) {
            (Some(arn), _) => self.back_to_queue(arn, letter, message)?,
            (None, None) => return Err(Stays::no_origin()),
            (None, Some(given_up)) if given_up.is_withheld => self.on_from_encryption(message.content.body)?,
            (None, Some(given_up)) => match (letter.attribute("RULE_ARN"), letter.attribute("SCHEDULE_ARN")) {
                (Some(arn), _) => self.back_to_rule(arn, given_up, &message)?,
                (None, Some(arn)) => self.back_to_schedule(arn, letter, message.content.body)?,
                (None, None) => {
                    self.back_to_function(given_up.function_arn().ok_or_else(Stays::no_origin)?, letter, &message)?
                }
            },
        };
        letter.key.iter().flatten().for_each(|key| key.seal_effects(&mut effects));
        Ok((destination, effects))
    }

    fn back_to_queue(&self, arn: &str, letter: &Letter, message: Message) -> Result<Sent, Stays> {
        let destination = self.engine.catalog.get::<Queue>(arn).ok_or_else(|| Stays::missing("queue", arn))?;
        let original = NewMessage::as_peeked(&letter.peeked, &message.envelope);
        let effects = arrival(self.engine, self.mover, (self.source, self.task), &destination, message, original);
        let effects = effects.map_err(|error| Stays(format!("The queue {arn} refuses it. {}", error.message())))?;
        Ok((arn.into(), effects))
    }

    fn on_from_encryption(&self, letter: &str) -> Result<Sent, Stays> {
        if *self.mover.author() != Author::Root {
            return Err(Stays("It is an Encrypted Events letter, which only the administrator may redrive.".into()));
        }
        let sent = match self.is_dry_run {
            true => withheld::decrypt(self.engine, letter).map(|_| Effects::new()),
            false => withheld::resend(self.engine, letter),
        };
        Ok(("Where its key stopped it".into(), sent.map_err(|error| Stays(error.to_string()))?))
    }

    /// The target is found by its id and taken as it is now, since mending it is often what the redrive waited for.
    fn back_to_rule(&mut self, arn: &str, given_up: GivenUp, message: &Message) -> Result<Sent, Stays> {
        let (engine, id) = (self.engine, given_up.target_id);
        let compile = || {
            let rule = Rule::by_arn(engine, arn).ok_or_else(|| Stays::missing("rule", arn))?;
            rule.protection.key.as_ref().map(|name| engine.keyring.key(name)).transpose()?;
            let target = rule.targets.iter().find(|target| target.id == id);
            let target = target.ok_or_else(|| Stays(format!("The rule {arn} has no target {id}. Put it again.")))?;
            rule.route(engine, target).map(Arc::new).map_err(|error| Stays(error.0))
        };
        let route = self.routes.entry((arn.into(), id.into())).or_insert_with(compile).clone()?;
        let parcel = Parcel::new("", message.content.body, engine.clock.now());
        self.along(
            &route,
            TraceId(message.envelope.id),
            Parcel { hops: given_up.hops, trace_header: message.envelope.trace_header, ..parcel },
        )
    }

    fn back_to_schedule(&self, arn: &str, letter: &Letter, request: &str) -> Result<Sent, Stays> {
        let schedule = self.engine.catalog.get::<Schedule>(arn).ok_or_else(|| {
            Stays(format!(
                "The schedule {arn} no longer exists. Create it again with the state DISABLED, or make the call that \
                 is in the letter's body yourself."
            ))
        })?;
        let repeated = schedules::repeat(self.engine, &schedule, request, |name| letter.attribute(name));
        let (route, id, payload) = repeated.ok_or_else(|| {
            Stays(format!("The schedule {arn} makes several calls, and this is no longer one of them."))
        })?;
        self.along(
            &route,
            TraceId::of_message(&letter.peeked.stored),
            Parcel::new(id, &payload, self.engine.clock.now()),
        )
    }

    fn back_to_function(&self, arn: &str, letter: &Letter, message: &Message) -> Result<Sent, Stays> {
        let function = self.engine.function(arn).ok_or_else(|| Stays::missing("function", arn))?;
        let request_id = letter.attribute("RequestID").unwrap_or_default();
        let parcel = Parcel::new(request_id, message.content.body, self.engine.clock.now());
        self.along(
            &invocation_route(self.engine, &function, arn),
            TraceId(message.envelope.id),
            Parcel { trace_header: message.envelope.trace_header, ..parcel },
        )
    }

    /// A letter that its target refuses at once stays as it is, instead of coming back as a new one.
    fn along(&self, route: &Route, letter: TraceId, parcel: Parcel) -> Result<Sent, Stays> {
        let parcel = parcel.redriven(self.engine.clock.now());
        let (arn, mut effects) = (&route.target().config().arn, Effects::new());
        let denied = |failure: Failure| Stays(failure.message);
        route.target().check_open_to(self.engine, self.mover).map_err(denied)?;
        let refused = |failure| Stays(format!("The target {arn} still refuses it. {}", route.advice(&failure)));
        // Sending to a staged target makes the same checks.
        if self.is_dry_run || !route.target().is_staged() {
            route.rehearse(self.engine, &parcel).map_err(refused)?;
        }
        if !self.is_dry_run {
            effects.push(Stock::new(Hop::Redriven, &self.source.arn, arn).filed(letter, None));
            route.try_send(self.engine, parcel, &mut effects).map_err(refused)?;
            route.seal_as_its_rule(self.engine, &mut effects);
        }
        Ok((arn.clone(), effects))
    }
}

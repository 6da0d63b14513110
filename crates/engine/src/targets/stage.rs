//! Delivery that is a commit of this server's. On a failure no effect is added.

use std::sync::Arc;

use bytes::Bytes;
use outbound::failure::{ErrorCode, Failure, attribute_type};
use shard::{Attribute, Bounce, Effect, Fallback, NewMessage, TraceId};
use uuid::Uuid;

use super::{Deed, Entry, Kind, Service, Target, TargetConfig, invalid};
use crate::access::Resource;
use crate::buses::{self, Event, PutError, Sender};
use crate::driver::Effects;
use crate::engine::Engine;
use crate::functions::Function;
use crate::metrics::Stat;
use crate::queues::{Draft, Queue};

impl Target {
    /// For a target that [is staged](Self::is_staged). A message whose queue is deleted while it is on its way from
    /// another shard is kept in the undelivered list.
    pub fn stage(&self, engine: &Engine, entry: &Entry, effects: &mut Effects) -> Result<(), Failure> {
        let bounce = |stored: &Bytes| Bounce { context: self.bounce_context.clone(), subject: stored.clone() };
        self.stage_or_bounce(engine, entry, bounce, effects)
    }

    /// `bounce` is given the stored message, and says what to report if its queue has gone when it arrives.
    pub(crate) fn stage_or_bounce(
        &self,
        engine: &Engine,
        entry: &Entry,
        bounce: impl FnOnce(&Bytes) -> Bounce,
        effects: &mut Effects,
    ) -> Result<(), Failure> {
        match self.kind {
            Kind::Queue => self.enqueue(engine, entry, bounce, effects),
            Kind::Bus => self.put(engine, entry, 0, effects),
            Kind::Function => {
                let function = self.function(engine)?;
                engine.invoke_later(
                    &function,
                    &self.config.arn,
                    &entry.payload,
                    entry.request_id.unwrap_or_else(Uuid::new_v4),
                    effects,
                );
                Ok(())
            }
            kind => Err(Failure::permanent(ErrorCode::NoResource, kind.unserved(&self.config.arn).0)),
        }
    }

    /// Fails as a local queue, bus or function would at once, but sends and counts nothing.
    pub(crate) fn rehearse(&self, engine: &Engine, entry: &Entry) -> Result<(), Failure> {
        let TargetConfig { arn, actor, .. } = &self.config;
        match self.kind {
            _ if self.is_remote() => Ok(()),
            Kind::Queue => self.prepare(engine, &*self.queue(engine)?, entry).map(drop),
            Kind::Bus => self.with_event(engine, entry, |event| Ok(buses::check_put(engine, arn, event, actor)?)),
            Kind::Function => self.function(engine).map(drop),
            _ => Ok(()),
        }
    }

    fn enqueue(
        &self,
        engine: &Engine,
        entry: &Entry,
        bounce: impl FnOnce(&Bytes) -> Bounce,
        effects: &mut Effects,
    ) -> Result<(), Failure> {
        let queue = self.queue(engine)?;
        let (size, message) = self.prepare(engine, &queue, entry)?;
        queue.meter(engine).observe(Stat::Sent, size as u64);
        let fallback = Fallback::Report(bounce(&message.stored));
        let message = NewMessage { is_dead_letter: entry.given_up.is_some(), ..message };
        if let Some(lineage) = entry.lineage.filter(|_| !message.is_dead_letter) {
            effects.push(self.remarks.sent.ending(lineage, Some(TraceId::of_message(&message.stored))));
        }
        effects.push((queue.address.shard, Effect::Enqueue { queue: queue.address.id, message, fallback }));
        Ok(())
    }

    /// The message, with its size as AWS counts it.
    fn prepare(&self, engine: &Engine, queue: &Queue, entry: &Entry) -> Result<(usize, NewMessage), Failure> {
        let attributes = entry.attributes.iter();
        let draft = Draft {
            body: &entry.payload,
            body_md5: None,
            attributes: attributes
                .map(|(name, value)| Attribute { name, data_type: attribute_type(name), value: value.as_bytes() })
                .collect(),
            sender: self.config.actor.sender(),
            group: entry.parameters.message_group_id.as_deref(),
            deduplication_id: entry.parameters.message_deduplication_id.as_deref(),
            trace_header: entry.trace_header,
            given_up: entry.given_up,
            delay: None,
            origin: entry.lineage.map(|lineage| lineage.origin),
        };
        let (size, prepared) = (draft.size(), queue.prepare(engine, draft, engine.clock.now()));
        // A key that cannot be used has codes of its own.
        let refusal = |error: wire::Error| queue.key(engine).map_or_else(Failure::from, |_| invalid(error.message()));
        Ok((size, prepared.map_err(refusal)?.message))
    }

    fn queue(&self, engine: &Engine) -> Result<Arc<Queue>, Failure> {
        let (generation, arn) = (engine.access.generation(), &self.config.arn);
        let queue = engine.catalog.get::<Queue>(arn).ok_or_else(|| self.missing())?;
        let resource = Resource::with_policy(arn, queue.attributes.policy.as_ref());
        self.admit(engine, generation, &Deed::local(self.kind, resource))?;
        Ok(queue)
    }

    pub(super) fn function(&self, engine: &Engine) -> Result<Arc<Function>, Failure> {
        let (generation, TargetConfig { arn, actor, .. }) = (engine.access.generation(), &self.config);
        let function = engine.function(arn).ok_or_else(|| self.missing())?;
        // A function's own queued events were admitted when they were queued.
        if actor.service != Service::Lambda || actor.source_arn != *arn {
            self.admit(engine, generation, &Deed::local(self.kind, Resource::with_policy(arn, Some(&*function))))?;
        }
        Ok(function)
    }

    /// Stages for a bus, in a commit that also holds other effects of the weight `held`.
    pub(crate) fn put(
        &self,
        engine: &Engine,
        entry: &Entry,
        held: usize,
        effects: &mut Effects,
    ) -> Result<(), Failure> {
        self.with_event(engine, entry, |event| {
            let start = effects.len();
            buses::put_beside(engine, &self.config.arn, event, &Sender::Service(&self.config.actor), held, effects)?;
            if let Some(lineage) = entry.lineage {
                effects.insert(start, self.remarks.sent.ending(lineage, Some(event.trace_id())));
            }
            Ok(())
        })
    }

    /// The payload becomes the detail of a new event.
    fn with_event(
        &self,
        engine: &Engine,
        entry: &Entry,
        act: impl FnOnce(&Event) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let parameters = &entry.parameters;
        let new = buses::Entry {
            account: self.config.actor.acting_account(),
            region: &self.arn.region,
            source: parameters.source.as_deref(),
            detail_type: parameters.detail_type.as_deref(),
            detail: Some(&entry.payload),
            resources: &parameters.resources,
            time: parameters.timestamp()?,
            trace_header: entry.trace_header,
        };
        let stamped = new.stamp(engine.clock.now());
        let mut event = stamped.event().map_err(|error| invalid(error.to_string()))?;
        event.is_redriven = entry.is_redriven;
        act(&event)
    }

    /// Sends a rule's event on to a local bus.
    pub(crate) fn forward(&self, engine: &Engine, event: &Event, effects: &mut Effects) -> Result<(), Failure> {
        let start = effects.len();
        let id = buses::forward(engine, &self.config.arn, event, &self.config.actor, effects)?;
        effects.insert(start, self.remarks.sent.of(event.trace_id(), Some(id)));
        Ok(())
    }
}

impl From<PutError> for Failure {
    fn from(error: PutError) -> Self {
        let code = match error {
            PutError::Key(error) => return error.into(),
            PutError::NoSuchBus(_) => ErrorCode::NoResource,
            PutError::Denied(_) => ErrorCode::NoPermissions,
            PutError::Refused(failure) => return failure,
            PutError::ThirdHop { changes_region: false } => ErrorCode::ThirdAccountHopDetected,
            PutError::ThirdHop { changes_region: true } => ErrorCode::ThirdRegionHopDetected,
        };
        Self::permanent(code, error.to_string())
    }
}

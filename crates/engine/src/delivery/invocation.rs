//! Asynchronous invocations: deliveries that Lambda makes to a function on that function's own behalf.

use std::sync::Arc;

use uuid::Uuid;

use super::job::{Job, Parcel};
use super::retry::RetryPolicy;
use super::route::{Route, RouteConfig};
use crate::driver::Effects;
use crate::engine::Engine;
use crate::functions::Function;
use crate::targets::{CallFailure, Kind, Service, TargetConfig};
use crate::trace::remarks::Outcome;

/// The route of a function's queued events. `arn` is the function's as it was called, with any qualifier.
pub(crate) fn route(engine: &Engine, function: &Function, arn: &str) -> Route {
    let actor = function.actor(arn);
    let config = RouteConfig {
        retry: RetryPolicy { maximum_retries: function.retry_attempts(), maximum_age: function.maximum_event_age() },
        dead_letter_arn: function.dead_letter_arn.clone().filter(|arn| Kind::parse(arn).is_ok()),
        ..RouteConfig::new(TargetConfig::new(arn, actor))
    };
    Route::new(engine, config).expect("a function's ARN is a target")
}

impl Route {
    /// Whether these are a function's own queued events.
    pub(super) fn is_invocation(&self) -> bool {
        self.actor().service == Service::Lambda && self.actor().source_arn == self.target.config().arn
    }

    /// The target, if it is a local function.
    pub(super) fn function(&self, engine: &Engine) -> Option<Arc<Function>> {
        engine.function(&self.target.config().arn).filter(|_| !self.target.is_remote())
    }
}

impl Engine {
    /// Queues `payload` for `function`, which was found under `arn`. The caller has checked its own permission.
    pub fn invoke_later(&self, function: &Function, arn: &str, payload: &str, request_id: Uuid, effects: &mut Effects) {
        let route = route(self, function, arn);
        let job = Job { request_id, ..route.job(Parcel::new(request_id.to_string(), payload, self.clock.now())) };
        route.schedule(self, &job, effects);
    }
}

/// A function that ran and failed, or is switched off, has accepted the event, so the retries are Lambda's from here on.
pub(super) fn take_over(
    engine: &Engine,
    route: &Route,
    job: Job,
    payload: &str,
    error: CallFailure,
    effects: &mut Effects,
) {
    let arn = &route.target.config().arn;
    let Some(function) = engine.function(arn) else { return route.fail(engine, job, error, effects) };
    route.count_success(engine, &job);
    effects.push(route.remark(&job, Outcome::TakenOver));
    let own = self::route(engine, &function, arn);
    let parcel = Parcel { text: payload, arrived: engine.clock.now(), ..job.parcel };
    own.fail(engine, Job { request_id: job.request_id, ..own.job(parcel) }, error, effects);
}

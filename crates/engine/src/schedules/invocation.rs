//! Turns a schedule's target into deliveries. The same steps check a target when it is configured.

use serde::de::IgnoredAny;
use serde_json::json;
use shard::Timestamp;
use wire::scheduler::error::{ACCESS_DENIED, VALIDATION};
use wire::scheduler::{self, Target};
use wire::{Arn, Error};

use super::timer::to_text;
use super::{Execution, Schedule, universal};
use crate::access::Grant;
use crate::buses;
use crate::delivery::{Input, Parcel, RetryPolicy, Route, RouteConfig};
use crate::driver::Effects;
use crate::engine::Engine;
use crate::targets::{Actor, InvalidTarget, Kind, Parameters, Service, TargetConfig};

/// The longest `Input` (AWS's limit).
const INPUT_BYTES_MAX: usize = 256 << 10;

/// One payload for one resource. The payload's context attributes are filled in at each attempt.
#[derive(Default)]
pub(super) struct Call {
    pub arn: String,
    pub payload: String,
    pub parameters: Parameters,
    pub is_awaited: bool,
}

struct Firing<'a> {
    engine: &'a Engine,
    schedule_arn: &'a str,
    schedule: Arn,
    target: &'a Target,
    scheduled_time: Timestamp,
}

fn invalid(InvalidTarget(message): InvalidTarget) -> Error {
    VALIDATION.with(message)
}

/// The target's policy, with the defaults for what it leaves out.
pub fn retry_policy(target: &Target) -> scheduler::RetryPolicy {
    let RetryPolicy { maximum_retries, maximum_age } = retries(target);
    scheduler::RetryPolicy {
        maximum_retry_attempts: Some(maximum_retries as i32),
        maximum_event_age_in_seconds: Some(maximum_age.as_secs() as i32),
    }
}

fn retries(target: &Target) -> RetryPolicy {
    let given = target.retry_policy.clone().unwrap_or_default();
    RetryPolicy::or_default(given.maximum_retry_attempts, given.maximum_event_age_in_seconds)
}

/// Refuses a target that could never work. Whether its resource exists is found when it fires.
pub fn check_target(engine: &Engine, schedule_arn: &str, target: &Target) -> Result<(), Error> {
    let firing = Firing::new(engine, schedule_arn, target, engine.clock.now())?;
    if !target.role_arn.parse::<Arn>().is_ok_and(|role| role.account == firing.schedule.account) {
        return Err(ACCESS_DENIED.with("Cross-account pass role is not allowed."));
    }
    if target.input.as_ref().is_some_and(|input| input.len() > INPUT_BYTES_MAX) {
        return Err(VALIDATION.with(format!("The Input of a target can have at most {INPUT_BYTES_MAX} bytes.")));
    }
    let execution = firing.execution();
    for call in firing.calls(&execution)? {
        let kind = Kind::served(engine, &call.arn).map_err(invalid)?;
        check_parameters(target, (call.arn == target.arn).then_some(kind))?;
        check_call(kind, &call, &execution.fill(&call.payload, 1))?;
        if call.is_awaited && engine.function(&call.arn).is_none() && engine.remotes.serving(&call.arn).is_some() {
            return Err(VALIDATION.with("queuebridge invokes a remote function only with the InvocationType Event."));
        }
        firing.route(&call, &execution, Grant::default())?;
    }
    Ok(())
}

/// `kind` is that of a templated target. A universal one takes no parameters.
fn check_parameters(target: &Target, kind: Option<Kind>) -> Result<(), Error> {
    let parameters = [
        ("SqsParameters", target.sqs_parameters.is_some(), Some(Kind::Queue)),
        ("EventBridgeParameters", target.event_bridge_parameters.is_some(), Some(Kind::Bus)),
        ("KinesisParameters", target.kinesis_parameters.is_some(), Some(Kind::KinesisStream)),
        ("EcsParameters", target.ecs_parameters.is_some(), None),
        ("SageMakerPipelineParameters", target.sage_maker_pipeline_parameters.is_some(), None),
        ("EventBridgePutEventsV2Parameters", target.event_bridge_put_events_v2_parameters.is_some(), None),
        ("EventBridgePutRawEventsParameters", target.event_bridge_put_raw_events_parameters.is_some(), None),
    ];
    for (name, is_given, belongs_to) in parameters {
        let message = match (is_given, belongs_to) {
            (true, None) => format!("queuebridge does not support {name}."),
            (true, Some(_)) if belongs_to != kind => format!("{name} cannot be used with the target {}.", target.arn),
            (false, Some(Kind::Bus | Kind::KinesisStream)) if belongs_to == kind => {
                format!("{name} must be specified for the target {}.", target.arn)
            }
            _ => continue,
        };
        return Err(VALIDATION.with(message));
    }
    Ok(())
}

fn check_call(kind: Kind, call: &Call, payload: &str) -> Result<(), Error> {
    match kind {
        Kind::ApiDestination | Kind::LogGroup => {
            Err(VALIDATION.with(format!("The {kind} {} cannot be the target of a schedule.", call.arn)))
        }
        Kind::Bus | Kind::Function | Kind::StateMachine if serde_json::from_str::<IgnoredAny>(payload).is_err() => {
            Err(VALIDATION.with("JSON syntax error in input for the target."))
        }
        Kind::Bus => {
            let (source, detail_type) = (call.parameters.source.as_deref(), call.parameters.detail_type.as_deref());
            let entry = buses::Entry { source, detail_type, detail: Some(payload), ..buses::Entry::default() };
            entry.stamp(Timestamp::default()).event().map(drop).map_err(|error| VALIDATION.with(error.to_string()))
        }
        _ => Ok(()),
    }
}

/// Appends what becomes of one firing.
pub(super) fn invoke(
    engine: &Engine,
    schedule: &Schedule,
    scheduled_time: Timestamp,
    now: Timestamp,
    effects: &mut Effects,
) {
    let target = schedule.target();
    let sent = Firing::new(engine, &schedule.arn, &target, scheduled_time).and_then(|firing| {
        let execution = firing.execution();
        for call in firing.calls(&execution)? {
            let route = firing.route(&call, &execution, schedule.settings.grant.clone())?;
            route.send(engine, Parcel::new(execution.id(1), &call.payload, now), effects);
        }
        Ok(())
    });
    if let Err(error) = sent {
        tracing::error!("{} cannot fire, although its target was accepted: {error}", schedule.arn);
    }
}

/// The call of a firing whose dead letter has this `request` and these attributes, as the schedule would make it now:
/// its route, its id and its payload.
pub(crate) fn repeat<'a>(
    engine: &Engine,
    schedule: &Schedule,
    request: &str,
    attribute: impl Fn(&str) -> Option<&'a str>,
) -> Option<(Route, String, String)> {
    let scheduled_time = Timestamp(attribute("SCHEDULED_TIME")?.parse::<jiff::Timestamp>().ok()?.as_millisecond());
    let last_attempt = attribute("RETRY_ATTEMPTS")?.parse::<u32>().ok()?.saturating_add(1);
    let seed = u64::from_str_radix(attribute("EXECUTION_ID")?, 16).ok()?.wrapping_sub(last_attempt.into());
    let target = schedule.target();
    let firing = Firing::new(engine, &schedule.arn, &target, scheduled_time).ok()?;
    let execution = Execution { seed, ..firing.execution() };
    let calls = firing.calls(&execution).ok()?;
    // Each entry of a `putEvents` has a dead letter of its own.
    let is_only = calls.len() == 1;
    calls.into_iter().find_map(|call| {
        let route = firing.route(&call, &execution, schedule.settings.grant.clone()).ok()?;
        (is_only || execution.request(route.target(), &execution.fill(&call.payload, last_attempt)) == request)
            .then(|| (route, execution.id(1), call.payload))
    })
}

impl<'a> Firing<'a> {
    fn new(
        engine: &'a Engine,
        schedule_arn: &'a str,
        target: &'a Target,
        scheduled_time: Timestamp,
    ) -> Result<Self, Error> {
        let schedule = schedule_arn.parse().map_err(|_| VALIDATION.with(format!("{schedule_arn} is not an ARN.")))?;
        Ok(Self { engine, schedule_arn, schedule, target, scheduled_time })
    }

    fn execution(&self) -> Execution {
        Execution {
            schedule_arn: self.schedule_arn.into(),
            target_arn: self.target.arn.clone(),
            scheduled_time: self.scheduled_time,
            seed: uuid::Uuid::new_v4().as_u64_pair().1,
            is_awaited: false,
        }
    }

    fn calls(&self, execution: &Execution) -> Result<Vec<Call>, Error> {
        let target = self.target;
        if let Some(action) = universal::action(&target.arn) {
            return universal::calls(self.engine, &self.schedule, action, target.input.as_deref(), execution);
        }
        let event = target.event_bridge_parameters.as_ref();
        let parameters = Parameters {
            message_group_id: target.sqs_parameters.as_ref().and_then(|sqs| sqs.message_group_id.clone()),
            partition_key: target.kinesis_parameters.as_ref().map(|kinesis| kinesis.partition_key.clone()),
            source: event.map(|event| event.source.clone()),
            detail_type: event.map(|event| event.detail_type.clone()),
            resources: event.iter().map(|_| self.schedule_arn.into()).collect(),
            ..Parameters::default()
        };
        let payload = target.input.clone().unwrap_or_else(|| self.default_notification());
        Ok(vec![Call { arn: target.arn.clone(), payload, parameters, is_awaited: false }])
    }

    /// What AWS sends when there is no `Input`. Its detail really is a string.
    fn default_notification(&self) -> String {
        let notification = json!({
            "version": "0",
            "id": uuid::Uuid::new_v4(),
            "detail-type": "Scheduled Event",
            "source": "aws.scheduler",
            "account": self.schedule.account,
            "time": to_text(self.scheduled_time),
            "region": self.schedule.region,
            "resources": [self.schedule_arn],
            "detail": "{}",
        });
        notification.to_string()
    }

    fn route(&self, call: &Call, execution: &Execution, grant: Grant) -> Result<Route, Error> {
        let (source_arn, role_arn) = (self.schedule_arn.into(), Some(self.target.role_arn.clone()));
        let actor = Actor { service: Service::Scheduler, source_arn, role_arn, grant };
        let config = RouteConfig {
            input: Input::Scheduled(Execution { is_awaited: call.is_awaited, ..execution.clone() }),
            retry: retries(self.target),
            dead_letter_arn: self.target.dead_letter_config.as_ref().and_then(|config| config.arn.clone()),
            ..RouteConfig::new(TargetConfig {
                parameters: call.parameters.clone(),
                ..TargetConfig::new(&call.arn, actor)
            })
        };
        Route::new(self.engine, config).map_err(invalid)
    }
}

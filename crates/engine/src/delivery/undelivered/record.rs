//! One undelivered event: as it is stored, as it is shown, and how it is sent again.

use outbound::failure::{ErrorCode, Failure};
use serde::{Deserialize, Serialize};
use shard::Timestamp;

use super::add;
use crate::access::{Author, Context, account_of};
use crate::buses::{self, CompiledRule, Rule, Sender};
use crate::clock::time_text;
use crate::delivery::History;
use crate::delivery::job::{Cause, Parcel, member};
use crate::delivery::retry::Exhausted;
use crate::delivery::route::{Route, RouteConfig};
use crate::delivery::runner::Routes;
use crate::delivery::withheld::{self, Label, bare_route};
use crate::driver::Effects;
use crate::engine::Engine;
use crate::keyring::KeyError;
use crate::trace::remarks::{Delivery, Outcome, Said};

#[derive(Serialize, Deserialize)]
pub(super) enum Record<'a> {
    Failed { route: &'a [u8], parcel: Parcel<'a>, cause: Cause, refusal: Option<Failure> },
    NotPut { bus_arn: &'a str, parcel: Parcel<'a>, failure: Failure, author: Author },
    NotFired { rule_arn: &'a str, parcel: Parcel<'a>, failure: Failure },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Undelivered {
    pub id: String,
    pub failed_at: String,
    /// The rule, pipe or function that was delivering. An event for a missing bus has none.
    pub source_arn: Option<String>,
    pub target_arn: String,
    pub target_id: Option<String>,
    pub error_code: ErrorCode,
    pub error_message: String,
    pub retry_attempts: u32,
    pub exhausted_retry_condition: Option<Exhausted>,
    /// Why the dead-letter queue did not take it.
    pub dead_letter_error: Option<String>,
    pub event: String,
}

/// An event must meet every condition that is given.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    /// A name or an ARN.
    pub rule: Option<String>,
    /// An id within its rule, a name or an ARN.
    pub target: Option<String>,
    pub code: Option<ErrorCode>,
    pub id: Option<String>,
    /// That of what was delivering, or of the missing bus. The server sets it, never a request.
    #[serde(skip)]
    pub account: Option<String>,
}

pub(in crate::delivery) fn label(payload: &[u8]) -> Option<Label> {
    let (parcel, route) = match shard::decode(payload).ok()? {
        Record::Failed { route, parcel, .. } => (parcel, bare_route(route)),
        Record::NotPut { parcel, .. } | Record::NotFired { parcel, .. } => (parcel, None),
    };
    Some(Label::Undelivered { id: parcel.id.into(), route })
}

impl Undelivered {
    fn new(parcel: &Parcel, failed_at: Timestamp, failure: Failure) -> Self {
        Self {
            id: parcel.id.to_string(),
            failed_at: time_text(failed_at),
            source_arn: None,
            target_arn: String::new(),
            target_id: None,
            error_code: failure.code,
            error_message: failure.message,
            retry_attempts: 0,
            exhausted_retry_condition: None,
            dead_letter_error: None,
            event: parcel.text.into(),
        }
    }

    fn along(self, RouteConfig { id, target, .. }: RouteConfig) -> Self {
        let target_id = Some(id).filter(|id| !id.is_empty());
        Self { source_arn: Some(target.actor.source_arn), target_arn: target.arn, target_id, ..self }
    }

    /// What can be shown of a sealed record that `error` keeps shut.
    pub(super) fn locked(payload: &[u8], failed_at: Timestamp, error: KeyError) -> Option<Self> {
        let Label::Undelivered { id, route } = readable(Label::of(payload).ok_or(KeyError::Damaged))? else {
            return None;
        };
        let event = Self::new(&Parcel::new(id, "", failed_at), failed_at, error.into());
        Some(route.into_iter().fold(event, Self::along))
    }

    pub fn source_name(&self) -> Option<&str> {
        self.source_arn.as_deref().map(name_in)
    }

    pub fn target_name(&self) -> &str {
        name_in(&self.target_arn)
    }
}

/// The resource's name, without its type, its bus, its qualifier or its id.
pub fn name_in(arn: &str) -> &str {
    let resource = arn.splitn(6, ':').last().unwrap_or(arn);
    match resource.split_once([':', '/']) {
        Some(("api-destination", rest)) => rest.split('/').next().unwrap_or(rest),
        Some(("rule", rest)) => rest.rsplit('/').next().unwrap_or(rest),
        Some((_, rest)) => rest.split(':').next().unwrap_or(rest),
        None => resource,
    }
}

impl Filter {
    pub(super) fn admits(&self, event: &Undelivered) -> bool {
        let is_one_of =
            |wanted: &Option<String>, names: &[Option<&str>]| wanted.is_none() || names.contains(&wanted.as_deref());
        is_one_of(&self.rule, &[event.source_arn.as_deref(), event.source_name()])
            && is_one_of(
                &self.target,
                &[Some(&event.target_arn), Some(event.target_name()), event.target_id.as_deref()],
            )
            && is_one_of(&self.id, &[Some(&event.id)])
            && is_one_of(&self.account, &[Some(account_of(event.source_arn.as_ref().unwrap_or(&event.target_arn)))])
            && self.code.is_none_or(|code| code == event.error_code)
    }
}

fn readable<T>(read: Result<T, impl std::fmt::Display>) -> Option<T> {
    read.inspect_err(|error| tracing::error!("an undelivered event cannot be read, and is kept: {error}")).ok()
}

/// The rule's target as it is now, since mending it is often what a redrive waited for. If it has gone, as it was.
pub(in crate::delivery) fn present_route(engine: &Engine, stored: &[u8]) -> Result<Route, String> {
    let config = RouteConfig::decode(stored).map_err(|error| error.to_string())?;
    let present = Rule::by_arn(engine, &config.target.actor.source_arn).and_then(|rule| {
        let target = rule.targets.iter().find(|target| target.id == config.id && target.arn == config.target.arn)?;
        Some(rule.route(engine, target))
    });
    present.unwrap_or_else(|| Route::new(engine, config)).map_err(|error| error.0)
}

impl<'a> Record<'a> {
    pub fn read(payload: &'a [u8], failed_at: Timestamp) -> Option<(Self, Undelivered)> {
        let record: Self = readable(shard::decode(payload))?;
        let event = match &record {
            Self::NotPut { bus_arn: arn, parcel, failure, .. } | Self::NotFired { rule_arn: arn, parcel, failure } => {
                Undelivered { target_arn: (*arn).into(), ..Undelivered::new(parcel, failed_at, failure.clone()) }
            }
            Self::Failed { route, parcel, cause, refusal } => Undelivered {
                retry_attempts: cause.retries,
                exhausted_retry_condition: cause.exhausted,
                dead_letter_error: refusal.as_ref().map(Failure::to_string),
                ..Undelivered::new(parcel, failed_at, cause.last.failure.clone())
                    .along(readable(RouteConfig::decode(route))?)
            },
        };
        Some((record, event))
    }

    /// For an event that never had a delivery to speak of it.
    pub fn remark(&self, engine: &Engine) -> Option<Said> {
        let (Self::NotPut { bus_arn: arn, parcel, failure, .. } | Self::NotFired { rule_arn: arn, parcel, failure }) =
            self
        else {
            return None;
        };
        let (id, request_id, mut history) = (parcel.trace_id(), uuid::Uuid::new_v4(), History::default());
        history.add(engine.clock.now(), None, failure);
        let delivery =
            Delivery { id, request_id, is_invocation: false, source: arn, target: arn, arrived: parcel.arrived };
        Some(delivery.remark(&history, Outcome::Undelivered { exhausted: None }))
    }

    /// Starts the delivery afresh: its age and its attempts count from now.
    pub fn resend(self, engine: &Engine, routes: &mut Routes) -> Option<Effects> {
        let (now, mut effects) = (engine.clock.now(), Effects::new());
        match self {
            Self::Failed { ref parcel, .. } if parcel.is_withheld => match withheld::resend(engine, parcel.text) {
                Ok(resent) => effects = resent,
                Err(_) => add(engine, &self, &mut effects),
            },
            Self::NotFired { rule_arn, ref parcel, .. } => {
                let event = readable(parcel.clone().redriven(now).event())?;
                let rule = Rule::by_arn(engine, rule_arn).and_then(|rule| CompiledRule::new(engine, &rule).ok());
                if rule.is_none_or(|rule| rule.fire(engine, &event, &mut effects).is_err()) {
                    add(engine, &self, &mut effects);
                }
            }
            Self::Failed { route, parcel, .. } => {
                let route = readable(routes.get(route, |stored| present_route(engine, stored)))?;
                route.send(engine, parcel.redriven(now), &mut effects);
                route.seal_as_its_rule(engine, &mut effects);
            }
            Self::NotPut { bus_arn, parcel, author, .. } => {
                let event = readable(parcel.clone().redriven(now).event())?;
                let [account, region] = ["account", "region"].map(|name| member(&event, name).unwrap_or_default());
                let root_arn = format!("arn:{}:iam::{account}:root", wire::partition(&region));
                let put = engine.author(&author, &root_arn).map_err(Failure::from).and_then(|sender| {
                    Ok(buses::put(engine, bus_arn, &event, &Sender::Client(&sender, Context::INTERNAL), &mut effects)?)
                });
                if let Err(failure) = put {
                    add(engine, &Self::NotPut { bus_arn, parcel, failure, author }, &mut effects);
                }
            }
        }
        Some(effects)
    }
}

#[test]
fn names_leave_out_types_buses_qualifiers_and_ids() {
    for resource in ["n", "rule/n", "rule/bus/n", "function:n:live", "api-destination/n/1", "event-bus/n", "pipe/n"] {
        assert_eq!(name_in(&format!("arn:aws:service:region:account:{resource}")), "n", "{resource}");
    }
}

//! One undelivered event: as it is stored, as it is shown, and how it is sent again.

use outbound::failure::{ErrorCode, Failure};
use serde::{Deserialize, Serialize};
use shard::Timestamp;

use super::add;
use crate::access::{Context, Identity, account_of};
use crate::buses::{self, Rule, Sender};
use crate::delivery::job::{Cause, Parcel, member};
use crate::delivery::retry::Exhausted;
use crate::delivery::route::{Route, RouteConfig};
use crate::delivery::runner::Routes;
use crate::driver::Effects;
use crate::engine::Engine;

#[derive(Serialize, Deserialize)]
pub(super) enum Record<'a> {
    Failed { route: &'a [u8], parcel: Parcel<'a>, cause: Cause, refusal: Option<Failure> },
    NotPut { bus_arn: &'a str, parcel: Parcel<'a>, failure: Failure },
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

impl Undelivered {
    pub fn source_name(&self) -> Option<&str> {
        self.source_arn.as_deref().map(name_in)
    }

    pub fn target_name(&self) -> &str {
        name_in(&self.target_arn)
    }
}

/// The resource's name, without its type, its bus, its qualifier or its id.
fn name_in(arn: &str) -> &str {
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
fn present_route(engine: &Engine, stored: &[u8]) -> Result<Route, String> {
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
        let shown = |parcel: &Parcel, target_arn: String, failure: Failure| Undelivered {
            id: parcel.id.to_string(),
            failed_at: format!("{:.3}", jiff::Timestamp::from_millisecond(failed_at.0).unwrap_or_default()),
            source_arn: None,
            target_arn,
            target_id: None,
            error_code: failure.code,
            error_message: failure.message,
            retry_attempts: 0,
            exhausted_retry_condition: None,
            dead_letter_error: None,
            event: parcel.text.into(),
        };
        let event = match &record {
            Self::NotPut { bus_arn, parcel, failure } => shown(parcel, (*bus_arn).into(), failure.clone()),
            Self::Failed { route, parcel, cause, refusal } => {
                let RouteConfig { id, target, .. } = readable(RouteConfig::decode(route))?;
                Undelivered {
                    source_arn: Some(target.actor.source_arn),
                    target_id: Some(id).filter(|id| !id.is_empty()),
                    retry_attempts: cause.retries,
                    exhausted_retry_condition: cause.exhausted,
                    dead_letter_error: refusal.as_ref().map(Failure::to_string),
                    ..shown(parcel, target.arn, cause.last.failure.clone())
                }
            }
        };
        Some((record, event))
    }

    /// Starts the delivery afresh: its age and its attempts count from now.
    pub fn resend(self, engine: &Engine, routes: &mut Routes) -> Option<Effects> {
        let (arrived, mut effects) = (engine.clock.now(), Effects::new());
        match self {
            Self::Failed { route, parcel, .. } => {
                let route = readable(routes.get(route, |stored| present_route(engine, stored)))?;
                route.send(engine, Parcel { arrived, ..parcel }, &mut effects);
            }
            Self::NotPut { bus_arn, parcel, .. } => {
                let event = readable(Parcel { arrived, ..parcel.clone() }.event())?;
                let [account, region] = ["account", "region"].map(|name| member(&event, name).unwrap_or_default());
                let root = Identity::root(wire::partition(&region), &account);
                let sender = Sender::Client(&root, Context::INTERNAL);
                if let Err(error) = buses::put(engine, bus_arn, &event, &sender, &mut effects) {
                    add(engine, &Self::NotPut { bus_arn, parcel, failure: error.into() }, &mut effects);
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

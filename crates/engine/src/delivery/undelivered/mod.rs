//! The undelivered list: events that AWS would have dropped, kept with their cause until they are redriven or expire.

mod expiry;
mod record;

use std::ops::Range;
use std::time::Duration;

use outbound::failure::{ErrorCode, Failure};
use serde::{Deserialize, Serialize};
use shard::{Effect, Lane, TaskKey, Timestamp, TraceId};

pub(crate) use self::expiry::{has_expired, run as expire};
use self::record::Record;
pub use self::record::{Filter, Undelivered, name_in};
pub(super) use self::record::{label, present_route};
use super::job::{Cause, Job, Parcel};
use super::route::Route;
use super::runner::Routes;
use crate::access::{Identity, Resource};
use crate::buses::{Event, PutError, fan_out};
use crate::driver::{Effects, Settlement, Unavailable};
use crate::engine::Engine;
use crate::keyring::KeyError;
use crate::metrics::Stat;
use crate::targets::{Deed, Kind, Target};
use crate::trace::remarks::{Hop, Outcome, Stock};

/// Records that one page looks at (ours). A page also ends at the shard's limit of bytes.
const PAGE_RECORDS: usize = 500;
/// Held while a page of the list is taken, which another taker would pass over.
const TURN: &str = "undelivered";
const REDRIVE_HINT: &str = "It is kept: see `queuebridge undelivered list` and `queuebridge undelivered redrive`.";

pub(super) fn lane() -> Lane {
    Lane::Log("undelivered".into())
}

fn add(engine: &Engine, record: &Record, effects: &mut Effects) {
    let effect = Effect::Schedule { lane: lane(), due: engine.clock.now(), id: None, payload: shard::encode(record) };
    effects.extend(record.remark(engine).into_iter().chain([(engine.home_shard().id(), effect)]));
}

/// `refusal` is the dead-letter queue's, if the route has one.
pub(super) fn keep(
    engine: &Engine,
    route: &Route,
    job: &Job,
    cause: Cause,
    refusal: Option<Failure>,
    effects: &mut Effects,
) {
    let (source, target, failure) = (&route.actor().source_arn, &route.target.config().arn, &cause.last.failure);
    let kind = (source, target, failure.code, refusal.as_ref().map(|refusal| refusal.code));
    if engine.deliveries.is_first_of_kind(kind, engine.clock.now()) {
        let dead_letter = route.dead_letter_queue.as_ref().zip(refusal.as_ref()).map(|(queue, refusal)| {
            format!(" Its dead-letter queue did not take it either: {}", explain(queue, refusal))
        });
        let why = if job.parcel.is_withheld { failure.to_string() } else { explain(&route.target, failure) };
        let dead_letter = dead_letter.unwrap_or_default();
        tracing::warn!("an event of {source} did not reach {target:?}: {why}{dead_letter} {REDRIVE_HINT}");
    }
    route.meter.add(Stat::RefusedByDlq, refusal.is_some());
    route.meter.count(Stat::Undelivered);
    effects.push(route.remark(job, Outcome::Undelivered { exhausted: cause.exhausted }));
    add(engine, &Record::Failed { route: job.route, parcel: job.parcel.clone(), cause, refusal }, effects);
}

/// A failure with its remedy, on one line.
fn explain(target: &Target, failure: &Failure) -> String {
    format!("{} {:?} {}", failure.code, failure.message, remedy(target, failure))
}

pub(super) fn remedy(target: &Target, failure: &Failure) -> String {
    let (kind, config) = (target.kind(), target.config());
    match (failure.code, kind) {
        (ErrorCode::NoPermissions, _) if target.is_remote() => {
            "Check the remote's credentials, and the role or key that uses it.".into()
        }
        (ErrorCode::NoPermissions, Kind::ApiDestination) => {
            "Check the connection's credentials, and the role or key that uses it.".into()
        }
        (ErrorCode::NoPermissions | ErrorCode::FailedToAssumeRole, _) => {
            config.actor.remedy(&Deed::local(kind, Resource::new(&config.arn)), failure)
        }
        (ErrorCode::NoResource, _) => format!("Create the {kind}, or correct its address."),
        (ErrorCode::InvalidParameter | ErrorCode::InvalidJson, _) => "Correct the input or the parameters.".into(),
        (ErrorCode::ThirdAccountHopDetected | ErrorCode::ThirdRegionHopDetected, _) => {
            "Send to this bus from the first one.".into()
        }
        _ => format!("Mend the {kind}, or allow more retries."),
    }
}

/// A redrive puts the event on that bus again, with the rights that its sender has then.
pub fn keep_for_missing_bus(engine: &Engine, bus_arn: &str, event: &Event, sender: &Identity, effects: &mut Effects) {
    if engine.deliveries.is_first_of_kind(bus_arn, engine.clock.now()) {
        tracing::warn!("an event was put on {bus_arn:?}, which does not exist. Create the bus. {REDRIVE_HINT}");
    }
    let failure = PutError::NoSuchBus(bus_arn.into()).into();
    add(
        engine,
        &Record::NotPut { bus_arn, parcel: Parcel::of(event), failure, author: sender.author().clone() },
        effects,
    );
}

/// For a scheduled rule's event. A redrive fires the rule.
pub(crate) fn keep_for_locked_rule(
    engine: &Engine,
    rule_arn: &str,
    event: &Event,
    error: KeyError,
    effects: &mut Effects,
) {
    if engine.deliveries.is_first_of_kind(rule_arn, engine.clock.now()) {
        tracing::warn!("{rule_arn} could not fire. {error} {REDRIVE_HINT}");
    }
    add(engine, &Record::NotFired { rule_arn, parcel: Parcel::of(event), failure: error.into() }, effects);
}

/// The part of the list that is still to be visited. It leaves out what failed after the first page was asked for, so
/// a redrive never meets an event twice.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cursor(Range<TaskKey>);

impl Cursor {
    fn start(now: Timestamp) -> Self {
        Self(TaskKey::MIN..TaskKey::at(now + Duration::from_millis(1)))
    }

    async fn or_start(cursor: Option<Self>, engine: &Engine) -> Range<TaskKey> {
        if let Some(Self(rest)) = cursor {
            return rest;
        }
        let Self(all) = Self::start(engine.clock.now());
        // What fails from here on must lie beyond the end.
        engine.clock.sleep_until(all.end.due).await;
        all
    }
}

/// A page may be empty and still have a next one.
#[derive(Debug, Serialize, Deserialize)]
pub struct Page {
    /// Oldest first.
    pub events: Vec<Undelivered>,
    pub next: Option<Cursor>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Redriven {
    /// The events of any account that were looked at. Only the administrator is told.
    pub scanned: u64,
    pub redriven: u64,
    /// Those of them that were refused at once, and are back in the list.
    pub returned: u64,
    pub next: Option<Cursor>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Totals {
    pub events: u64,
    pub bytes: u64,
    /// Since the store was made.
    pub expired: u64,
}

pub async fn totals(engine: &Engine) -> Result<Totals, Unavailable> {
    let size = engine.home_shard().measure_lane(lane()).await?;
    Ok(Totals { events: size.tasks, bytes: size.bytes, expired: expiry::count(engine).await? })
}

pub async fn list(engine: &Engine, filter: &Filter, cursor: Option<Cursor>) -> Result<Page, Unavailable> {
    let range = Cursor::or_start(cursor, engine).await;
    let (tasks, next) = engine.home_shard().browse(lane(), range.clone(), PAGE_RECORDS).await?;
    let events = tasks.iter().filter_map(|task| match engine.keyring.open(&task.payload) {
        Ok((clear, _)) => Record::read(&clear, task.key.due).map(|(_, event)| event),
        Err(error) => Undelivered::locked(&task.payload, task.key.due, error),
    });
    let events = events.filter(|event| filter.admits(event)).collect();
    Ok(Page { events, next: next.map(|next| Cursor(next..range.end)) })
}

/// Sends a page's matching events to the targets that failed, each in the commit that takes it off the list.
pub async fn redrive(engine: &Engine, filter: &Filter, cursor: Option<Cursor>) -> Result<Redriven, Unavailable> {
    let _alone = engine.home_shard().turn(TURN).await?;
    let range = Cursor::or_start(cursor, engine).await;
    let (tasks, next) = engine.home_shard().take_range(&lane(), range.clone(), PAGE_RECORDS).await?;
    let mut done = Redriven { next: next.map(|next| Cursor(next..range.end)), ..Redriven::default() };
    let (mut routes, mut settlements, list) = (Routes::default(), Vec::new(), lane());
    let mut bytes = 0;
    for mut task in tasks {
        // A small event for a bus can have many copies.
        if bytes >= fan_out::COMMIT_BYTES_MAX {
            done.next = Some(Cursor(task.key..range.end));
            break;
        }
        done.scanned += u64::from(filter.account.is_none());
        if let Err(error) = task.open(&engine.keyring) {
            let is_wanted =
                Undelivered::locked(&task.payload, task.key.due, error).is_some_and(|event| filter.admits(&event));
            (done.redriven, done.returned) =
                (done.redriven + u64::from(is_wanted), done.returned + u64::from(is_wanted));
            continue;
        }
        let record = Record::read(&task.payload, task.key.due).filter(|(_, event)| filter.admits(event));
        let Some((record, event)) = record else { continue };
        let Some(mut effects) = record.resend(engine, &mut routes) else { continue };
        // A letter whose key is still away only goes back on the list.
        if effects.iter().any(|(_, effect)| matches!(effect, Effect::Remark(_))) {
            let source = event.source_arn.as_ref().unwrap_or(&event.target_arn);
            effects.insert(0, Stock::new(Hop::Redriven, source, &event.target_arn).filed(TraceId::of(&event.id), None));
        }
        let is_listed = |(_, effect): &(_, Effect)| matches!(effect, Effect::Schedule { lane, .. } if *lane == list);
        bytes += fan_out::weight(&effects);
        done.redriven += 1;
        done.returned += u64::from(effects.iter().any(is_listed));
        settlements.push(task.finish(effects));
    }
    Settlement::commit_all(settlements).await?;
    Ok(done)
}

#[test]
fn the_list_includes_what_failed_in_the_millisecond_in_which_it_was_asked_for() {
    let Cursor(all) = Cursor::start(Timestamp(7));
    assert!(all.contains(&TaskKey { due: Timestamp(7), id: u64::MAX }));
    assert!(!all.contains(&TaskKey::at(Timestamp(8))));
}

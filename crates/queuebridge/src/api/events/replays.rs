//! Replays of archives.

use engine::Unavailable;
use engine::access::Resource;
use engine::archives::Archive;
use engine::archives::replays::{self, Replay, ReplayError, State};
use engine::buses::{PUT_EVENTS, Rule};
use wire::events::error::{ILLEGAL_STATUS, RESOURCE_ALREADY_EXISTS, RESOURCE_NOT_FOUND};
use wire::events::{
    CancelReplayRequest, CancelReplayResponse, DescribeReplayRequest, DescribeReplayResponse, ListReplaysRequest,
    ListReplaysResponse, ReplayDestination, StartReplayRequest, StartReplayResponse,
};
use wire::{Error, events};

use super::scope::{self, invalid, non_empty, time};
use crate::api::{Caller, grants, paging};

/// How many rules one replay can name (ours). Its record stays in memory.
const FILTER_ARNS_MAX: usize = 300;

fn arn(caller: &Caller, name: &str) -> String {
    caller.arn("events", &format!("replay/{name}"))
}

fn refusal(error: ReplayError, name: &str) -> Error {
    match error {
        ReplayError::NameTaken => RESOURCE_ALREADY_EXISTS.with(format!("Replay {name} already exists.")),
        ReplayError::TooManyActive => scope::limit_exceeded(),
        ReplayError::NotFound => RESOURCE_NOT_FOUND.with(format!("Replay {name} does not exist.")),
        ReplayError::NotActive => {
            ILLEGAL_STATUS.with(format!("Replay {name} is not in a valid state for this operation."))
        }
        ReplayError::Unavailable => Unavailable.into(),
    }
}

pub async fn start(caller: &Caller<'_>, request: StartReplayRequest) -> Result<StartReplayResponse, Error> {
    if request.event_start_time >= request.event_end_time {
        return Err(invalid("EventEndTime", "EventStartTime must be before EventEndTime."));
    }
    let source = &request.event_source_arn;
    let archive =
        caller.engine.catalog.get::<Archive>(source).filter(|_| source.starts_with(&caller.arn("events", "")));
    let archive_name = source.rsplit('/').next().unwrap_or_default();
    let archive =
        archive.ok_or_else(|| invalid("EventSourceArn", format!("Archive {archive_name} does not exist.")))?;
    check_destination(caller, &archive, &request.destination)?;
    let stored = |time: wire::Timestamp| shard::Timestamp(time.as_millis());
    let replay = Replay {
        arn: arn(caller, &request.replay_name),
        name: request.replay_name,
        description: non_empty(request.description),
        archive_arn: archive.arn.clone(),
        archive_serial: archive.serial,
        bus_arn: request.destination.arn,
        rule_arns: request.destination.filter_arns,
        window: (stored(request.event_start_time), stored(request.event_end_time)),
        started_at: caller.engine.clock.now(),
        state: State::Starting,
        reached: None,
        ended_at: None,
    };
    replays::start(caller.engine, &replay).await.map_err(|error| refusal(error, &replay.name))?;
    let events::Replay { state, state_reason, replay_start_time, .. } = summary(&replay);
    Ok(StartReplayResponse { replay_arn: Some(replay.arn), state, state_reason, replay_start_time })
}

fn check_destination(caller: &Caller, archive: &Archive, destination: &ReplayDestination) -> Result<(), Error> {
    let bus = scope::bus_at(caller, &destination.arn)?;
    if bus.arn != archive.bus_arn {
        return Err(invalid("Destination.Arn", "Cross event bus replay is not permitted."));
    }
    grants::require(caller, PUT_EVENTS, Resource::with_policy(&bus.arn, bus.policy.as_ref()))?;
    let rule_arns = destination.filter_arns.as_deref().unwrap_or_default();
    if rule_arns.len() > FILTER_ARNS_MAX {
        return Err(invalid("Destination.FilterArns", format!("It can name at most {FILTER_ARNS_MAX} rules.")));
    }
    for arn in rule_arns {
        let key = Rule::key(&bus.arn, arn.rsplit('/').next().unwrap_or_default());
        if caller.engine.catalog.get::<Rule>(&key).is_none_or(|rule| rule.arn != *arn) {
            let reason = format!("{arn} is not a rule of event bus {}.", bus.short_name());
            return Err(invalid("Destination.FilterArns", reason));
        }
    }
    Ok(())
}

pub async fn cancel(caller: &Caller<'_>, request: CancelReplayRequest) -> Result<CancelReplayResponse, Error> {
    let name = &request.replay_name;
    let replay = replays::cancel(caller.engine, &arn(caller, name)).await.map_err(|error| refusal(error, name))?;
    let state = Some(replay.state.name().to_owned());
    Ok(CancelReplayResponse { replay_arn: Some(replay.arn), state, state_reason: None })
}

pub async fn describe(caller: &Caller<'_>, request: DescribeReplayRequest) -> Result<DescribeReplayResponse, Error> {
    let replay = replays::find(caller.engine, &arn(caller, &request.replay_name)).await?;
    let replay = replay.ok_or_else(|| refusal(ReplayError::NotFound, &request.replay_name))?;
    let summary = summary(&replay);
    Ok(DescribeReplayResponse {
        replay_name: summary.replay_name,
        replay_arn: Some(replay.arn),
        description: replay.description,
        state: summary.state,
        state_reason: summary.state_reason,
        event_source_arn: summary.event_source_arn,
        destination: Some(ReplayDestination { arn: replay.bus_arn, filter_arns: replay.rule_arns }),
        event_start_time: summary.event_start_time,
        event_end_time: summary.event_end_time,
        event_last_replayed_time: summary.event_last_replayed_time,
        replay_start_time: summary.replay_start_time,
        replay_end_time: summary.replay_end_time,
    })
}

pub async fn list(caller: &Caller<'_>, request: ListReplaysRequest) -> Result<ListReplaysResponse, Error> {
    let prefix = arn(caller, &request.name_prefix.unwrap_or_default());
    let mut all = replays::list(caller.engine, prefix.clone()).await?;
    all.retain(|replay| {
        request.state.as_ref().is_none_or(|state| state == replay.state.name())
            && request.event_source_arn.as_ref().is_none_or(|arn| *arn == replay.archive_arn)
    });
    let (token, limit) = (request.next_token.as_deref(), scope::page_limit(request.limit));
    let page = paging::slice(&all, |replay| &replay.arn, &prefix, token, limit);
    let (page, next_token) = page.map_err(scope::invalid_token)?;
    Ok(ListReplaysResponse { replays: Some(page.iter().map(summary).collect()), next_token })
}

fn summary(replay: &Replay) -> events::Replay {
    events::Replay {
        replay_name: Some(replay.name.clone()),
        event_source_arn: Some(replay.archive_arn.clone()),
        state: Some(replay.state.name().to_owned()),
        state_reason: if let State::Failed { reason } = &replay.state { Some(reason.clone()) } else { None },
        event_start_time: Some(time(replay.window.0)),
        event_end_time: Some(time(replay.window.1)),
        event_last_replayed_time: replay.reached.map(time),
        replay_start_time: Some(time(replay.started_at)),
        replay_end_time: replay.ended_at.map(time),
    }
}

//! CreateSchedule, UpdateSchedule, DeleteSchedule, GetSchedule and ListSchedules.

use engine::schedules::{self, DEFAULT_GROUP, Group, Schedule, ScheduleSettings, Timing, Write};
use engine::targets::Service;
use wire::Error;
use wire::scheduler::error::VALIDATION;
use wire::scheduler::{
    CreateScheduleInput, CreateScheduleOutput, DeleteScheduleInput, DeleteScheduleOutput, FlexibleTimeWindow,
    GetScheduleInput, GetScheduleOutput, ListSchedulesInput, ListSchedulesOutput, ScheduleSummary, TargetSummary,
    UpdateScheduleInput, UpdateScheduleOutput,
};

use super::{date, groups, page, retries};
use crate::api::{Caller, grants};

pub fn arn(caller: &Caller, group: Option<&str>, name: &str) -> String {
    caller.arn("scheduler", &format!("schedule/{}/{name}", group.unwrap_or(DEFAULT_GROUP)))
}

/// The ARN, settings and fingerprint of a create or an update, whose requests differ only in their type's name.
macro_rules! checked {
    ($caller:expr, $request:expr) => {{
        let (caller, request) = ($caller, $request);
        let arn = arn(caller, request.group_name.as_deref(), &request.name);
        let fingerprint = retries::fingerprint(request.client_token.as_deref(), &request);
        if request.kms_key_arn.is_some() {
            return Err(VALIDATION.with("queuebridge does not support KmsKeyArn on a schedule."));
        }
        schedules::check_target(caller.engine, &arn, &request.target)?;
        let timing = Timing {
            expression: request.schedule_expression.into(),
            zone: request.schedule_expression_timezone.filter(|zone| zone != "UTC").map(Into::into),
            start: request.start_date.map(|date| shard::Timestamp(date.as_millis())),
            end: request.end_date.map(|date| shard::Timestamp(date.as_millis())),
            window_minutes: window_minutes(&request.flexible_time_window)?,
        };
        let settings = ScheduleSettings {
            timing,
            grant: grants::of(caller, Service::Scheduler, Some(&request.target.role_arn))?,
            is_enabled: request.state.as_deref() != Some("DISABLED"),
            delete_after_completion: request.action_after_completion.as_deref() == Some("DELETE"),
            description: request.description.map(Into::into),
            target: serde_json::value::to_raw_value(&request.target).expect("a target has string keys"),
        };
        (arn, settings, fingerprint)
    }};
}

fn window_minutes(window: &FlexibleTimeWindow) -> Result<Option<u16>, Error> {
    let refuse =
        |rule| Err(VALIDATION.with(format!("MaximumWindowInMinutes must {rule} when Mode is {}.", window.mode)));
    match (window.mode == "FLEXIBLE", window.maximum_window_in_minutes) {
        (true, None) => refuse("be provided"),
        (false, Some(_)) => refuse("not be provided"),
        (_, minutes) => Ok(minutes.map(|minutes| minutes as u16)),
    }
}

pub async fn create(caller: &Caller<'_>, request: CreateScheduleInput) -> Result<CreateScheduleOutput, Error> {
    let (schedule_arn, settings, fingerprint) = checked!(caller, request);
    schedules::write(caller.engine, &schedule_arn, Write::Create { settings, fingerprint }).await?;
    Ok(CreateScheduleOutput { schedule_arn })
}

pub async fn update(caller: &Caller<'_>, request: UpdateScheduleInput) -> Result<UpdateScheduleOutput, Error> {
    let (schedule_arn, settings, fingerprint) = checked!(caller, request);
    schedules::write(caller.engine, &schedule_arn, Write::Update { settings, fingerprint }).await?;
    Ok(UpdateScheduleOutput { schedule_arn })
}

pub async fn delete(caller: &Caller<'_>, request: DeleteScheduleInput) -> Result<DeleteScheduleOutput, Error> {
    let arn = arn(caller, request.group_name.as_deref(), &request.name);
    let outcome = schedules::write(caller.engine, &arn, Write::Delete).await;
    retries::deletion(caller.engine, &arn, request.client_token.as_deref(), outcome)?;
    Ok(DeleteScheduleOutput {})
}

fn state(schedule: &Schedule) -> &'static str {
    if schedule.settings.is_enabled { "ENABLED" } else { "DISABLED" }
}

pub async fn get(caller: &Caller<'_>, request: GetScheduleInput) -> Result<GetScheduleOutput, Error> {
    let arn = arn(caller, request.group_name.as_deref(), &request.name);
    Group::of_schedule(caller.engine, &arn)?;
    let schedule = caller.engine.catalog.get::<Schedule>(&arn).ok_or_else(|| Schedule::missing(&arn))?;
    let (settings, timing, mut target) = (&schedule.settings, &schedule.settings.timing, schedule.target());
    target.retry_policy = Some(schedules::retry_policy(&target));
    Ok(GetScheduleOutput {
        arn: Some(arn),
        group_name: Some(schedule.names().0.into()),
        name: Some(request.name),
        schedule_expression: Some(timing.expression.to_string()),
        schedule_expression_timezone: Some(timing.zone.as_deref().unwrap_or("UTC").into()),
        start_date: timing.start.and_then(date),
        end_date: timing.end.and_then(date),
        flexible_time_window: Some(FlexibleTimeWindow {
            mode: if timing.window_minutes.is_some() { "FLEXIBLE" } else { "OFF" }.into(),
            maximum_window_in_minutes: timing.window_minutes.map(Into::into),
        }),
        description: settings.description.as_deref().map(Into::into),
        state: Some(state(&schedule).into()),
        action_after_completion: Some(if settings.delete_after_completion { "DELETE" } else { "NONE" }.into()),
        creation_date: date(schedule.created_at),
        last_modification_date: date(schedule.modified_at),
        kms_key_arn: None,
        target: Some(target),
    })
}

fn summary(schedule: &Schedule) -> ScheduleSummary {
    let (group, name) = schedule.names();
    ScheduleSummary {
        arn: Some(schedule.arn.to_string()),
        name: Some(name.into()),
        group_name: Some(group.into()),
        state: Some(state(schedule).into()),
        creation_date: date(schedule.created_at),
        last_modification_date: date(schedule.modified_at),
        target: Some(TargetSummary { arn: schedule.target().arn }),
    }
}

pub async fn list(caller: &Caller<'_>, request: ListSchedulesInput) -> Result<ListSchedulesOutput, Error> {
    let name_prefix = request.name_prefix.unwrap_or_default();
    let prefix = match &request.group_name {
        Some(group) => groups::find(caller, group).await.map(|_| format!("schedule/{group}/{name_prefix}"))?,
        None => "schedule/".into(),
    };
    let keep = |schedule: &Schedule| {
        schedule.names().1.starts_with(&name_prefix) && request.state.as_ref().is_none_or(|it| it == state(schedule))
    };
    let (schedules, next_token) = page(caller, &prefix, request.next_token.as_deref(), request.max_results, keep)?;
    Ok(ListSchedulesOutput { schedules: schedules.iter().map(|schedule| summary(schedule)).collect(), next_token })
}

//! Amazon EventBridge Scheduler.

mod groups;
mod retries;
mod schedules;

use std::sync::Arc;

use engine::Definition;
use wire::Error;
use wire::scheduler::error::VALIDATION;

use super::{Caller, operations, paging, resources};
use crate::auth::{Demand, Permit};

operations! {
    "scheduler", |request|
    "CreateSchedule" on schedule(request.group_name.as_deref(), &request.name) => schedules::create,
    "CreateScheduleGroup" on resources::own("schedule-group/", &request.name) => groups::create,
    "DeleteSchedule" on schedule(request.group_name.as_deref(), &request.name) => schedules::delete,
    "DeleteScheduleGroup" on group_and_schedules(&request.name) => groups::delete,
    "GetSchedule" on schedule(request.group_name.as_deref(), &request.name) => schedules::get,
    "GetScheduleGroup" on resources::own("schedule-group/", &request.name) => groups::get,
    "ListScheduleGroups" on resources::own("schedule-group/", "*") => groups::list,
    "ListSchedules" on resources::own("schedule/", "*/*") => schedules::list,
    "ListTagsForResource" on resources::given(&request.resource_arn) => groups::list_tags,
    "TagResource" on resources::given(&request.resource_arn) => groups::tag,
    "UntagResource" on resources::given(&request.resource_arn) => groups::untag,
    "UpdateSchedule" on schedule(request.group_name.as_deref(), &request.name) => schedules::update,
}

/// The page size when none is asked for, which is also the largest (AWS's limit).
const PAGE_DEFAULT: usize = 100;

fn schedule(caller: &Caller, demand: Demand, group: Option<&str>, name: &str) -> Result<Permit, Error> {
    resources::given(caller, demand, &schedules::arn(caller, group, name))
}

/// Deleting a group deletes its schedules.
fn group_and_schedules(caller: &Caller, demand: Demand, group: &str) -> Result<Permit, Error> {
    resources::own(caller, demand, "schedule-group/", group)?;
    schedule(caller, Demand { action: "scheduler:DeleteSchedule", ..demand }, Some(group), "*")
}

fn page<T: Definition>(
    caller: &Caller,
    resource_prefix: &str,
    token: Option<&str>,
    max_results: Option<i32>,
    keep: impl Fn(&T) -> bool,
) -> Result<(Vec<Arc<T>>, Option<String>), Error> {
    let (prefix, limit) =
        (caller.arn("scheduler", resource_prefix), max_results.map_or(PAGE_DEFAULT, |max| max as usize));
    let page = paging::page(&caller.engine.catalog, &prefix, token, limit, keep);
    page.map(|page| (page.items, page.next_token)).map_err(|_| VALIDATION.with("The NextToken is not valid."))
}

fn date(time: shard::Timestamp) -> Option<wire::Timestamp> {
    Some(wire::Timestamp::from_millis(time.0))
}

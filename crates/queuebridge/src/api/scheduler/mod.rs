//! Amazon EventBridge Scheduler.

mod groups;
mod retries;
mod schedules;

use std::sync::Arc;

use engine::Definition;
use wire::Error;
use wire::scheduler::error::VALIDATION;

use super::{Caller, operations, paging};

operations! {
    "CreateSchedule" => schedules::create,
    "CreateScheduleGroup" => groups::create,
    "DeleteSchedule" => schedules::delete,
    "DeleteScheduleGroup" => groups::delete,
    "GetSchedule" => schedules::get,
    "GetScheduleGroup" => groups::get,
    "ListScheduleGroups" => groups::list,
    "ListSchedules" => schedules::list,
    "ListTagsForResource" => groups::list_tags,
    "TagResource" => groups::tag,
    "UntagResource" => groups::untag,
    "UpdateSchedule" => schedules::update,
}

/// The page size when none is asked for, which is also the largest (AWS's limit).
const PAGE_DEFAULT: usize = 100;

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

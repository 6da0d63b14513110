//! Amazon EventBridge: buses, rules, targets, archives, connections and API destinations.

mod archives;
mod buses;
mod permissions;
mod put;
mod replays;
mod rules;
mod scope;
mod tagging;
mod targets;

use super::operations;

operations! {
    "CancelReplay" => replays::cancel,
    "CreateArchive" => archives::create,
    "CreateEventBus" => buses::create,
    "DeleteArchive" => archives::delete,
    "DeleteEventBus" => buses::delete,
    "DeleteRule" => rules::delete,
    "DescribeArchive" => archives::describe,
    "DescribeEventBus" => buses::describe,
    "DescribeReplay" => replays::describe,
    "DescribeRule" => rules::describe,
    "DisableRule" => rules::disable,
    "EnableRule" => rules::enable,
    "ListArchives" => archives::list,
    "ListEventBuses" => buses::list,
    "ListReplays" => replays::list,
    "ListRuleNamesByTarget" => rules::list_by_target,
    "ListRules" => rules::list,
    "ListTagsForResource" => tagging::list,
    "ListTargetsByRule" => targets::list,
    "PutEvents" => put::put_events,
    "PutPermission" => permissions::put,
    "PutRule" => rules::put,
    "PutTargets" => targets::put,
    "RemovePermission" => permissions::remove,
    "RemoveTargets" => targets::remove,
    "StartReplay" => replays::start,
    "TagResource" => tagging::tag,
    "UntagResource" => tagging::untag,
    "UpdateArchive" => archives::update,
    "UpdateEventBus" => buses::update,
    "TestEventPattern" => put::test_event_pattern,
}

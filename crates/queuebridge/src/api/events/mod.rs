//! Amazon EventBridge: buses, rules, targets, archives, connections and API destinations.

mod archives;
mod buses;
mod connections;
mod destinations;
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
    "CreateApiDestination" => destinations::create,
    "CreateArchive" => archives::create,
    "CreateConnection" => connections::create,
    "CreateEventBus" => buses::create,
    "DeauthorizeConnection" => connections::deauthorize,
    "DeleteApiDestination" => destinations::delete,
    "DeleteArchive" => archives::delete,
    "DeleteConnection" => connections::delete,
    "DeleteEventBus" => buses::delete,
    "DeleteRule" => rules::delete,
    "DescribeApiDestination" => destinations::describe,
    "DescribeArchive" => archives::describe,
    "DescribeConnection" => connections::describe,
    "DescribeEventBus" => buses::describe,
    "DescribeReplay" => replays::describe,
    "DescribeRule" => rules::describe,
    "DisableRule" => rules::disable,
    "EnableRule" => rules::enable,
    "ListApiDestinations" => destinations::list,
    "ListArchives" => archives::list,
    "ListConnections" => connections::list,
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
    "TestEventPattern" => put::test_event_pattern,
    "UntagResource" => tagging::untag,
    "UpdateApiDestination" => destinations::update,
    "UpdateArchive" => archives::update,
    "UpdateConnection" => connections::update,
    "UpdateEventBus" => buses::update,
}

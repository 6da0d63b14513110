//! Amazon EventBridge: buses, rules, targets, archives, connections and API destinations.

mod access;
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

use super::{operations, resources};

operations! {
    "events", |request|
    "CancelReplay" on resources::own("replay/", &request.replay_name) => replays::cancel,
    "CreateApiDestination" on access::destination(&request.name, Some(&request.connection_arn)) => destinations::create,
    "CreateArchive" on access::new_archive(request) => archives::create,
    "CreateConnection" on resources::own("connection/", &request.name) => connections::create,
    "CreateEventBus" on access::bus(Some(&request.name)) => buses::create,
    "DeauthorizeConnection" on resources::own("connection/", &request.name) => connections::deauthorize,
    "DeleteApiDestination" on resources::own("api-destination/", &request.name) => destinations::delete,
    "DeleteArchive" on resources::own("archive/", &request.archive_name) => archives::delete,
    "DeleteConnection" on resources::own("connection/", &request.name) => connections::delete,
    "DeleteEventBus" on access::bus(Some(&request.name)) => buses::delete,
    "DeleteRule" on access::rule(request.event_bus_name.as_deref(), &request.name) => rules::delete,
    "DescribeApiDestination" on resources::own("api-destination/", &request.name) => destinations::describe,
    "DescribeArchive" on resources::own("archive/", &request.archive_name) => archives::describe,
    "DescribeConnection" on resources::own("connection/", &request.name) => connections::describe,
    "DescribeEventBus" on access::bus(request.name.as_deref()) => buses::describe,
    "DescribeReplay" on resources::own("replay/", &request.replay_name) => replays::describe,
    "DescribeRule" on access::rule(request.event_bus_name.as_deref(), &request.name) => rules::describe,
    "DisableRule" on access::rule(request.event_bus_name.as_deref(), &request.name) => rules::disable,
    "EnableRule" on access::rule(request.event_bus_name.as_deref(), &request.name) => rules::enable,
    "ListApiDestinations" on resources::all() => destinations::list,
    "ListArchives" on resources::all() => archives::list,
    "ListConnections" on resources::all() => connections::list,
    "ListEventBuses" on resources::own("event-bus/", "*") => buses::list,
    "ListReplays" on resources::all() => replays::list,
    "ListRuleNamesByTarget" on resources::own("rule/", "*") => rules::list_by_target,
    "ListRules" on resources::own("rule/", "*") => rules::list,
    "ListTagsForResource" on access::tagged(&request.resource_arn) => tagging::list,
    "ListTargetsByRule" on access::rule(request.event_bus_name.as_deref(), &request.rule) => targets::list,
    "PutEvents" on access::entries(&request.entries) => put::put_events,
    "PutPermission" on access::bus(request.event_bus_name.as_deref()) => permissions::put,
    "PutRule" on access::rule(request.event_bus_name.as_deref(), &request.name) => rules::put,
    "PutTargets" on access::rule(request.event_bus_name.as_deref(), &request.rule) => targets::put,
    "RemovePermission" on access::bus(request.event_bus_name.as_deref()) => permissions::remove,
    "RemoveTargets" on access::rule(request.event_bus_name.as_deref(), &request.rule) => targets::remove,
    "StartReplay" on access::new_replay(request) => replays::start,
    "TagResource" on access::tagged(&request.resource_arn) => tagging::tag,
    "TestEventPattern" on resources::all() => put::test_event_pattern,
    "UntagResource" on access::tagged(&request.resource_arn) => tagging::untag,
    "UpdateApiDestination" on access::changed_destination(request) => destinations::update,
    "UpdateArchive" on resources::own("archive/", &request.archive_name) => archives::update,
    "UpdateConnection" on resources::own("connection/", &request.name) => connections::update,
    "UpdateEventBus" on access::bus(request.name.as_deref()) => buses::update,
}

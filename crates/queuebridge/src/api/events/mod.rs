//! Amazon EventBridge: buses, rules, targets, archives, connections and API destinations.

mod put;

use super::operations;

operations! {
    "TestEventPattern" => put::test_event_pattern,
}

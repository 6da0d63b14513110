"""Defining rules and targets."""

import json

import pytest
from bus_calls import bodies, bus_arn, entry, pages, put, put_rule, refusal, rule_to_queue

from harness import ACCOUNT, REGION, depth, receive, wait_until

QUEUE = f"arn:aws:sqs:{REGION}:{ACCOUNT}:queue"


def targets(count):
    """Their ids fall, so that the order of adding differs from that of sorting."""
    return [{"Id": f"t{9 - n}", "Arn": QUEUE} for n in range(count)]


def test_replacing_a_rule_keeps_its_targets_and_clears_what_is_left_out(server):
    events, url = server.events, rule_to_queue(server)
    put_rule(events, "orders", Description="old")
    put_rule(events, "orders", {"source": ["bank"]})
    assert "Description" not in events.describe_rule(Name="orders")
    assert [target["Id"] for target in events.list_targets_by_rule(Rule="orders")["Targets"]] == ["queue"]
    put(events, entry(), entry(Source="bank"))
    assert depth(server.sqs, url) == 1
    assert bodies(server.sqs, url)[0]["source"] == "bank"


def test_each_change_holds_for_the_next_event(server):
    events, url = server.events, rule_to_queue(server)
    events.disable_rule(Name="orders")
    put(events, entry({"while": "disabled"}))
    events.enable_rule(Name="orders")
    put(events, entry({"while": "enabled"}))
    assert "has targets" in refusal(events.delete_rule, Name="orders")
    events.remove_targets(Rule="orders", Ids=["queue", "unknown"])
    put(events, entry({"while": "without targets"}))
    events.delete_rule(Name="orders")
    events.delete_rule(Name="orders")
    assert depth(server.sqs, url) == 1
    assert bodies(server.sqs, url)[0]["detail"] == {"while": "enabled"}


def test_rules_and_targets_are_listed_in_pages_for_one_bus(server):
    events = server.events
    events.create_event_bus(Name="a")
    put_rule(events, "elsewhere", bus="a")
    for name in ("a1", "a2", "a3", "b1"):
        put_rule(events, name)
    for name in ("a2", "b1"):
        events.put_targets(Rule=name, Targets=targets(3))
    listed = pages(events.list_rules, "Rules", NamePrefix="a", Limit=2)
    assert [[rule["Name"] for rule in page] for page in listed] == [["a1", "a2"], ["a3"]]
    assert pages(events.list_rule_names_by_target, "RuleNames", TargetArn=QUEUE, Limit=1) == [["a2"], ["b1"]]
    assert pages(events.list_targets_by_rule, "Targets", Rule="a2", Limit=2) == [targets(2), targets(3)[2:]]


def test_a_rule_needs_a_valid_pattern_or_schedule(server):
    events = server.events
    events.create_event_bus(Name="shop")
    assert "must be specified" in refusal(events.put_rule, Name="r")
    assert refusal(put_rule, events, "r", {"source": "shop"}).startswith("InvalidEventPatternException")
    assert "ScheduleExpression is not valid" in refusal(events.put_rule, Name="r", ScheduleExpression="rate(1 days)")
    daily = {"Name": "r", "ScheduleExpression": "rate(1 day)"}
    assert "only on the default event bus" in refusal(events.put_rule, EventBusName="shop", **daily)
    events.put_rule(**daily)
    assert events.describe_rule(Name="r")["ScheduleExpression"] == "rate(1 day)"


def test_one_bad_target_fails_the_whole_call(server):
    put_rule(server.events, "r")
    for settings, reason in [
        ({"Input": "{}", "InputPath": "$.detail"}, "Only one of Input"),
        ({"Input": "not json"}, "JSON"),
        ({"InputTransformer": {"InputTemplate": '"<nothing>"'}}, "invalid placeholder nothing"),
        ({"Arn": f"arn:aws:ecs:{REGION}:{ACCOUNT}:cluster/c"}, "does not support"),
        ({"BatchParameters": {"JobDefinition": "d", "JobName": "n"}}, "BatchParameters"),
        ({"HttpParameters": {"PathParameterValues": ["a"]}}, "HttpParameters"),
        ({"Arn": f"{QUEUE}.fifo"}, "SqsParameters must be specified for target: b."),
        ({"Arn": f"{QUEUE}.fifo", "SqsParameters": {}}, "SqsParameters must be specified for target: b."),
        ({"Arn": bus_arn("other"), "Input": "{}"}, "not supported"),
        ({"Arn": bus_arn(account="222222222222")}, "RoleArn"),
        ({"DeadLetterConfig": {"Arn": f"{QUEUE}.fifo"}}, "standard"),
        ({"DeadLetterConfig": {"Arn": QUEUE.replace(REGION, "eu-west-1")}}, "region"),
    ]:
        error = refusal(
            server.events.put_targets, Rule="r", Targets=[*targets(1), {"Id": "b", "Arn": QUEUE} | settings]
        )
        assert error.startswith("ValidationException")
        assert reason in error
    assert server.events.list_targets_by_rule(Rule="r")["Targets"] == []


def test_a_rule_has_five_targets_and_an_id_replaces_its_own(server):
    put_rule(server.events, "r")
    server.events.put_targets(Rule="r", Targets=targets(5))
    server.events.put_targets(Rule="r", Targets=targets(5))
    assert refusal(server.events.put_targets, Rule="r", Targets=targets(6)).startswith("LimitExceededException")


def test_quotas_can_be_changed(start_server):
    limits = "[limits]\nevent_buses = 1\nrules_per_bus = 2\ntargets_per_rule = 7\narchives = 0\n"
    events = start_server(config=limits).events
    events.create_event_bus(Name="one")
    for name in ("a", "b", "a"):
        put_rule(events, name)
    events.put_targets(Rule="a", Targets=targets(7))
    for error in (
        refusal(events.create_event_bus, Name="two"),
        refusal(put_rule, events, "c"),
        refusal(events.put_targets, Rule="a", Targets=targets(8)),
        refusal(events.create_archive, ArchiveName="all", EventSourceArn=bus_arn("one")),
    ):
        assert error.startswith("LimitExceededException")
    events.delete_rule(Name="b")
    put_rule(events, "c")


@pytest.mark.parametrize(
    ("settings", "body"),
    [
        ({"Input": '{"job":"sweep"}'}, '{"job":"sweep"}'),
        ({"InputPath": "$.detail.absent"}, "{}"),
        ({"InputPath": "$.detail.name"}, r'"a \"b\""'),
        (
            {
                "InputTransformer": {
                    "InputPathsMap": {"name": "$.detail.name"},
                    "InputTemplate": '{"text": "for <name>", "rule": <aws.events.rule-name>}',
                }
            },
            r'{"text": "for a \"b\"", "rule": "orders"}',
        ),
    ],
)
def test_a_target_gets_what_its_input_settings_say(server, settings, body):
    url = rule_to_queue(server, **settings)
    put(server.events, entry({"name": 'a "b"'}))
    assert receive(server.sqs, url)[0]["Body"] == body


@pytest.mark.parametrize(("group", "expected"), [("g", "g"), ("$.detail.customer", "c-7")])
def test_a_fifo_target_gets_its_message_group(server, group, expected):
    url = rule_to_queue(server, "orders.fifo", SqsParameters={"MessageGroupId": group})
    [target] = server.events.list_targets_by_rule(Rule="orders.fifo")["Targets"]
    assert target["SqsParameters"] == {"MessageGroupId": group}
    put(server.events, entry({"customer": "c-7"}))
    assert receive(server.sqs, url)[0]["Attributes"]["MessageGroupId"] == expected


def test_definitions_and_accepted_events_survive_a_crash(start_durable_server):
    server = start_durable_server()
    events = server.events
    events.create_event_bus(Name="shop", Tags=[{"Key": "team", "Value": "a"}])
    events.put_permission(EventBusName="shop", StatementId="all", Action="events:PutEvents", Principal="*")
    url = rule_to_queue(server, bus="shop", InputPath="$.detail", RetryPolicy={"MaximumRetryAttempts": 3})
    silent = rule_to_queue(server, "silent", bus="shop")
    events.disable_rule(Name="silent", EventBusName="shop")

    def definitions():
        return [
            events.list_event_buses()["EventBuses"],
            events.list_rules(EventBusName="shop")["Rules"],
            events.list_targets_by_rule(Rule="orders", EventBusName="shop")["Targets"],
            events.list_tags_for_resource(ResourceARN=bus_arn("shop"))["Tags"],
        ]

    before = definitions()
    put(events, entry({"n": 1}, EventBusName="shop"))
    server.restart()
    assert definitions() == before
    put(events, entry({"n": 2}, EventBusName="shop"))
    wait_until(lambda: depth(server.sqs, url) == 2)
    assert sorted(json.loads(message["Body"])["n"] for message in receive(server.sqs, url, 2)) == [1, 2]
    assert depth(server.sqs, silent) == 0

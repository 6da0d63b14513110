"""Buses, their tags and policies, and events that go from one bus to another."""

import json

import pytest
from bus_calls import OTHER_ACCOUNT, bodies, bus_arn, entry, pages, put, put_rule, refusal, rule_to_queue

from harness import ACCOUNT, REGION, admit_rule, create_queue, depth, queue_arn, receive

ROLE = f"arn:aws:iam::{ACCOUNT}:role/forwarder"


def test_each_account_and_region_has_a_default_bus_of_its_own(server):
    server.events.update_event_bus(Description="ours")
    assert server.events.describe_event_bus()["Description"] == "ours"
    for where in ({"account": OTHER_ACCOUNT}, {"region": "eu-west-1"}):
        buses = server.client("events", **where).list_event_buses()["EventBuses"]
        assert buses == [{"Name": "default", "Arn": bus_arn(**where)}]
    assert refusal(server.events.create_event_bus, Name="default").startswith("ResourceAlreadyExistsException")
    assert refusal(server.events.delete_event_bus, Name="default").startswith("ValidationException")


def test_buses_are_listed_in_pages_with_the_default_bus_among_them(server):
    for name in ("a", "b", "x"):
        server.events.create_event_bus(Name=name)
    listed = pages(server.events.list_event_buses, "EventBuses", Limit=3)
    assert [[bus["Name"] for bus in page] for page in listed] == [["a", "b", "default"], ["x"]]
    assert [bus["Name"] for bus in server.events.list_event_buses(NamePrefix="x")["EventBuses"]] == ["x"]
    assert "NextToken" in refusal(server.events.list_event_buses, NextToken="made-up")


def test_a_bus_is_deleted_only_after_its_rules(server):
    events = server.events
    events.create_event_bus(Name="shop")
    put_rule(events, "orders", bus="shop")
    assert "has rules, such as orders" in refusal(events.delete_event_bus, Name="shop")
    events.delete_rule(Name="orders", EventBusName=bus_arn("shop"))
    events.delete_event_bus(Name="shop")
    events.delete_event_bus(Name="shop")
    assert refusal(events.describe_event_bus, Name="shop").endswith("Event bus shop does not exist.")


def test_an_update_keeps_what_it_leaves_out(server):
    dead_letters = {"Arn": f"arn:aws:sqs:{REGION}:{ACCOUNT}:dead"}
    server.events.create_event_bus(Name="shop", Description="old", DeadLetterConfig=dead_letters)
    server.events.update_event_bus(Name="shop", Description="")
    bus = server.events.describe_event_bus(Name="shop")
    assert (bus.get("Description"), bus["DeadLetterConfig"]) == (None, dead_letters)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"KmsKeyIdentifier": "alias/ours"}, "alias/ours is not configured"),
        ({"LogConfig": {"Level": "INFO"}}, "does not support event bus logs"),
        ({"EventSourceName": "aws.partner/a/b"}, "does not support partner event sources"),
        ({"DeadLetterConfig": {"Arn": f"arn:aws:sqs:{REGION}:{ACCOUNT}:dead.fifo"}}, "standard"),
    ],
)
def test_bus_settings_that_would_have_no_effect_are_refused(server, settings, reason):
    assert reason in refusal(server.events.create_event_bus, Name="shop", **settings)


def test_a_buss_dead_letter_queue_must_be_standard_and_in_its_region_and_need_not_exist(server):
    events, queue = server.events, f"arn:aws:sqs:{REGION}:{ACCOUNT}:dead"
    for wrong in (f"{queue}.fifo", queue.replace(REGION, "eu-west-1")):
        for call, name in [(events.create_event_bus, "shop"), (events.update_event_bus, "default")]:
            assert refusal(call, Name=name, DeadLetterConfig={"Arn": wrong}).startswith("ValidationException")
    events.update_event_bus(DeadLetterConfig={"Arn": queue})
    assert events.describe_event_bus()["DeadLetterConfig"] == {"Arn": queue}


def test_partner_sources_and_global_endpoints_are_refused(server):
    assert "does not implement" in refusal(server.events.list_event_sources)
    assert "does not implement" in refusal(server.events.list_endpoints)


def test_tags_belong_to_one_bus_or_rule_and_go_with_it(server):
    events, team, stage = server.events, {"Key": "team", "Value": "a"}, {"Key": "stage", "Value": "b"}
    bus = events.create_event_bus(Name="shop", Tags=[team])["EventBusArn"]
    rule = put_rule(events, "orders", bus="shop", Tags=[team])
    for arn in (bus, rule):
        events.tag_resource(ResourceARN=arn, Tags=[stage])
        assert events.list_tags_for_resource(ResourceARN=arn)["Tags"] == [stage, team]
        events.untag_resource(ResourceARN=arn, TagKeys=["team"])
    put_rule(events, "orders", bus="shop", Tags=[team])
    assert events.list_tags_for_resource(ResourceARN=rule)["Tags"] == [stage]
    events.delete_rule(Name="orders", EventBusName="shop")
    put_rule(events, "orders", bus="shop")
    assert events.list_tags_for_resource(ResourceARN=rule)["Tags"] == []


def test_another_account_puts_events_only_while_the_policy_allows_it(server):
    url, stranger = rule_to_queue(server), server.client("events", account=OTHER_ACCOUNT)

    def attempt():
        return stranger.put_events(Entries=[entry(EventBusName=bus_arn())])["Entries"][0].get("ErrorCode")

    assert attempt() == "AccessDeniedException"
    server.events.put_permission(StatementId="friend", Action="events:PutEvents", Principal="333333333333")
    assert attempt() == "AccessDeniedException"
    server.events.put_permission(StatementId="friend", Action="events:PutEvents", Principal=OTHER_ACCOUNT)
    assert len(json.loads(server.events.describe_event_bus()["Policy"])["Statement"]) == 1
    assert attempt() is None
    server.events.remove_permission(StatementId="friend")
    assert attempt() == "AccessDeniedException"
    assert "Policy" not in server.events.describe_event_bus()
    assert depth(server.sqs, url) == 1
    assert bodies(server.sqs, url)[0]["account"] == OTHER_ACCOUNT
    assert "another account" in refusal(stranger.list_rules, EventBusName=bus_arn())


def test_a_policy_can_admit_events_by_their_source(server):
    statement = {"Effect": "Allow", "Principal": "*", "Action": "events:PutEvents", "Resource": bus_arn()}
    statement["Condition"] = {"StringEquals": {"events:source": "shop"}}
    server.events.put_permission(Policy=json.dumps({"Version": "2012-10-17", "Statement": statement}))
    entries = [entry(EventBusName=bus_arn(), Source=source) for source in ("shop", "bank")]
    results = server.client("events", account=OTHER_ACCOUNT).put_events(Entries=entries)["Entries"]
    assert [result.get("ErrorCode") for result in results] == [None, "AccessDeniedException"]


def test_bad_permissions_are_refused(server):
    events = server.events
    assert "Policy is not valid" in refusal(events.put_permission, Policy="[]")
    assert "either Policy alone" in refusal(events.put_permission, StatementId="alone")
    statement = {"Sid": "x" * 10_240, "Effect": "Allow", "Principal": "*", "Action": "*", "Resource": "*"}
    assert refusal(events.put_permission, Policy=json.dumps({"Statement": statement})).startswith("PolicyLength")
    assert refusal(events.remove_permission, StatementId="none").startswith("ResourceNotFoundException")


def forward(server, bus, to):
    """Sends the bus's events on to the bus `to`, and returns the URL of that target's dead-letter queue."""
    url = create_queue(server.sqs, f"dead-{bus}")
    admit_rule(server.sqs, url, put_rule(server.events, "forward", bus=bus))
    target = {"Id": "bus", "Arn": to, "RoleArn": ROLE, "DeadLetterConfig": {"Arn": queue_arn(server.sqs, url)}}
    server.events.put_targets(Rule="forward", EventBusName=bus, Targets=[target])
    return url


def error_code(server, url):
    return receive(server.sqs, url)[0]["MessageAttributes"]["ERROR_CODE"]["StringValue"]


def test_a_rule_reaches_another_accounts_bus_once_it_is_admitted(server):
    where = {"account": OTHER_ACCOUNT}
    url, dead = rule_to_queue(server, where=where), forward(server, "default", bus_arn(**where))
    put(server.events, entry())
    assert error_code(server, dead) == "NO_PERMISSIONS"
    server.client("events", **where).put_permission(StatementId="us", Action="events:PutEvents", Principal=ACCOUNT)
    [event_id] = put(server.events, entry())
    [event] = bodies(server.client("sqs", **where), url)
    assert (event["id"], event["account"]) == (event_id, ACCOUNT)


def test_in_another_region_an_event_gets_a_new_id_and_keeps_its_region(server):
    where = {"region": "eu-west-1"}
    url = rule_to_queue(server, where=where)
    forward(server, "default", bus_arn(**where))
    [event_id] = put(server.events, entry({"n": 1}))
    [event] = bodies(server.client("sqs", **where), url)
    assert event["id"] != event_id
    assert (event["region"], event["detail"]) == (REGION, {"n": 1})


@pytest.mark.parametrize(
    ("third", "code"),
    [(bus_arn(), "THIRD_ACCOUNT_HOP_DETECTED"), (bus_arn(region="eu-west-1"), "THIRD_REGION_HOP_DETECTED")],
)
def test_an_event_makes_only_one_hop(server, third, code):
    server.events.create_event_bus(Name="second")
    url = rule_to_queue(server, bus="second")
    forward(server, "default", bus_arn("second"))
    dead = forward(server, "second", third)
    put(server.events, entry())
    assert error_code(server, dead) == code
    assert depth(server.sqs, url) == 1


def test_a_missing_bus_as_a_target_is_a_dead_letter(server):
    dead = forward(server, "default", bus_arn("gone"))
    put(server.events, entry())
    assert error_code(server, dead) == "NO_RESOURCE"

"""Rules with a schedule expression."""

import json

from scheduler_support import DAY, HOUR, MINUTE

from harness import ACCOUNT, REGION, admit_rule


def put_rule(world, expression, **more):
    rule = world.server.events.put_rule(Name="tick", ScheduleExpression=expression, **more)["RuleArn"]
    admit_rule(world.server.sqs, world.url, rule)
    world.server.events.put_targets(Rule="tick", Targets=[{"Id": "queue", "Arn": world.arn}])
    return rule


def minutes(world, span):
    """The times of the events in the next `span`, as `HH:MM`."""
    world.advance(span)
    return [json.loads(body)["time"][11:16] for body in world.fired()]


def test_a_rule_gives_a_scheduled_event_to_its_own_targets_only(world):
    world.go_to("2060-01-01T00:10:00Z")
    world.catch_events("default", "aws.events")
    rule = put_rule(world, "cron(0 12 * * ? *)")
    world.advance(DAY)
    [event] = map(json.loads, world.fired())
    assert event.pop("id")
    assert event == {
        "version": "0",
        "detail-type": "Scheduled Event",
        "source": "aws.events",
        "account": ACCOUNT,
        "time": "2060-01-01T12:00:00Z",
        "region": REGION,
        "resources": [rule],
        "detail": {},
    }


def test_a_rate_counts_from_the_rules_creation_whatever_else_changes(world):
    world.go_to("2060-01-01T00:10:00Z")
    put_rule(world, "rate(1 hour)")
    assert minutes(world, 30 * MINUTE) == []
    put_rule(world, "rate(1 hour)", Description="changed")
    world.server.events.enable_rule(Name="tick")
    assert minutes(world, 2 * HOUR) == ["01:10", "02:10"]


def test_disabling_enabling_changing_and_deleting_take_effect(world):
    events = world.server.events
    world.go_to("2060-01-01T00:10:00Z")
    put_rule(world, "cron(0 * * * ? *)", State="DISABLED")
    assert minutes(world, HOUR) == []
    events.enable_rule(Name="tick")
    assert minutes(world, HOUR) == ["02:00"]
    events.disable_rule(Name="tick")
    assert minutes(world, HOUR) == []
    put_rule(world, "cron(0 * * * ? *)")
    put_rule(world, "cron(30 * * * ? *)")
    assert minutes(world, HOUR) == ["03:30"]

    events.remove_targets(Rule="tick", Ids=["queue"])
    events.delete_rule(Name="tick")
    events.put_rule(Name="tick", EventPattern='{"source": ["aws.events"]}')
    events.put_targets(Rule="tick", Targets=[{"Id": "queue", "Arn": world.arn}])
    assert minutes(world, HOUR) == []

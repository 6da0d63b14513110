"""Archives, their retention, and replays."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from bus_calls import bodies, bus_arn, entry, pages, put, put_rule, refusal, rule_to_queue

from harness import depth, wait_until

NOON = datetime(2020, 6, 1, 12, tzinfo=UTC)
SECOND, YEAR = timedelta(seconds=1), timedelta(days=365)
AT_ONCE = "[limits]\nreplay_start_seconds = 0\n"


@pytest.fixture
def server(start_server):
    """Replays stay STARTING until the test moves the clock by an hour."""
    return start_server("--test-clock", config="[limits]\nreplay_start_seconds = 3600\n")


def create_archive(events, name="all", bus="default", **settings):
    return events.create_archive(ArchiveName=name, EventSourceArn=bus_arn(bus), **settings)["ArchiveArn"]


def count(events, name="all"):
    return events.describe_archive(ArchiveName=name)["EventCount"]


def start_replay(events, archive, name="again", window=(NOON - YEAR, NOON + 50 * YEAR), **destination):
    start, end = window
    request = {"EventStartTime": start, "EventEndTime": end, "Destination": {"Arn": bus_arn()} | destination}
    return events.start_replay(ReplayName=name, EventSourceArn=archive, **request)


def state(events, name="again"):
    return events.describe_replay(ReplayName=name)["State"]


def test_an_archive_keeps_the_events_of_its_bus_that_match(server):
    events = server.events
    events.create_event_bus(Name="other")
    create_archive(events)
    create_archive(events, "banks", EventPattern=' {"source": ["bank"]} ')
    create_archive(events, "other", bus="other")
    put(events, entry(), entry(), entry(Source="bank"))
    events.update_archive(ArchiveName="banks", EventPattern="")
    put(events, entry())
    listed = pages(events.list_archives, "Archives", EventSourceArn=bus_arn(), Limit=1)
    assert [(one["ArchiveName"], one["EventCount"]) for [one] in listed] == [("all", 4), ("banks", 2)]
    assert listed[0][0]["SizeBytes"] > listed[1][0]["SizeBytes"] > 0
    assert count(events, "other") == 0


def test_an_archives_rule_is_managed_and_goes_with_it(server):
    events, name = server.events, "Events-Archive-all"
    create_archive(events, EventPattern='{"source": ["shop"]}')
    put(events, entry())
    rule = events.describe_rule(Name=name)
    assert json.loads(rule["EventPattern"]) == {"source": ["shop"], "replay-name": [{"exists": False}]}
    assert rule["ManagedBy"]
    for error in (
        refusal(put_rule, events, name),
        refusal(events.disable_rule, Name=name),
        refusal(events.delete_rule, Name=name),
        refusal(events.put_targets, Rule=name, Targets=[{"Id": "bus", "Arn": bus_arn("other")}]),
    ):
        assert error.startswith("ManagedRuleException")
    events.delete_archive(ArchiveName="all")
    assert events.list_rules()["Rules"] == []
    create_archive(events)
    events.delete_rule(Name=name, Force=True)
    put(events, entry())
    assert count(events) == 0


def test_retention_counts_from_arrival_whatever_the_events_time(server):
    events = server.events
    create_archive(events, "forever")
    archive = create_archive(events, RetentionDays=2)
    put(events, entry(), entry(Time=NOON), entry(Time=NOON + 40 * YEAR))
    server.advance("24h")
    put(events, entry({"kept": True}, Time=NOON))
    server.advance("23h")
    assert count(events) == 4
    server.advance("2h")
    wait_until(lambda: count(events) == 1)
    url = rule_to_queue(server)
    start_replay(events, archive)
    server.advance("1h")
    assert [event["detail"] for event in bodies(server.sqs, url)] == [{"kept": True}]
    events.update_archive(ArchiveName="all", RetentionDays=1)
    server.advance("1h")
    wait_until(lambda: events.describe_archive(ArchiveName="all")["SizeBytes"] == 0)
    assert count(events, "forever") == 4


def test_a_replay_delivers_its_window_again_under_its_name(server):
    events, archive = server.events, create_archive(server.events)
    ids = put(events, *(entry({"n": n}, Time=NOON + n * SECOND) for n in (3, 2, 1, 0)))
    url = rule_to_queue(server)
    assert start_replay(events, archive, window=(NOON + SECOND, NOON + 2 * SECOND))["State"] == "STARTING"
    server.advance(1)
    put(events, entry(Source="late", Time=NOON + SECOND))
    late = rule_to_queue(server, "late", {"source": ["late"]})
    server.advance("1h")
    replay = events.describe_replay(ReplayName="again")
    assert (replay["State"], replay["EventLastReplayedTime"]) == ("COMPLETED", NOON + 2 * SECOND)
    assert (depth(server.sqs, url), depth(server.sqs, late), count(events)) == (2, 0, 5)
    replayed = bodies(server.sqs, url, 2)
    assert [(event["replay-name"], event["detail"]["n"]) for event in replayed] == [("again", 1), ("again", 2)]
    assert not {event["id"] for event in replayed} & set(ids)


def test_a_replay_can_be_kept_to_some_rules(server):
    events, archive = server.events, create_archive(server.events)
    put(events, entry())
    chosen, other = rule_to_queue(server, "chosen"), rule_to_queue(server, "other")
    rule = events.describe_rule(Name="chosen")["Arn"]
    assert "is not a rule" in refusal(start_replay, events, archive, FilterArns=[f"{rule}-mistyped"])
    start_replay(events, archive, FilterArns=[rule])
    server.advance("1h")
    assert (depth(server.sqs, chosen), depth(server.sqs, other)) == (1, 0)


def test_a_cancelled_replay_sends_nothing_more(server):
    events, archive = server.events, create_archive(server.events)
    put(events, entry())
    url = rule_to_queue(server)
    start_replay(events, archive)
    assert events.cancel_replay(ReplayName="again")["State"] == "CANCELLING"
    server.advance("1h")
    assert (state(events), depth(server.sqs, url)) == ("CANCELLED", 0)
    assert refusal(events.cancel_replay, ReplayName="again").startswith("IllegalStatusException")


def test_a_replay_fails_when_its_archive_is_deleted(server):
    start_replay(server.events, create_archive(server.events))
    server.events.delete_archive(ArchiveName="all")
    create_archive(server.events)
    server.advance("1h")
    [replay] = server.events.list_replays(State="FAILED")["Replays"]
    assert "archive was deleted" in replay["StateReason"]


def test_ten_replays_can_be_active_and_their_records_last_ninety_days(server):
    events, archive = server.events, create_archive(server.events)
    for n in range(10):
        start_replay(events, archive, f"r{n}")
    assert refusal(start_replay, events, archive, "r10").startswith("LimitExceededException")
    server.advance("1h")
    start_replay(events, archive, "r10")
    server.advance(f"{89 * 24}h")
    assert refusal(start_replay, events, archive, "r1").startswith("ResourceAlreadyExistsException")
    listed = pages(events.list_replays, "Replays", NamePrefix="r1", Limit=1)
    assert [replay["ReplayName"] for [replay] in listed] == ["r1", "r10"]
    server.advance("26h")
    assert events.list_replays()["Replays"] == []


def test_a_replay_must_fit_its_archive(server):
    events, archive = server.events, create_archive(server.events)
    events.create_event_bus(Name="other")
    assert "Cross event bus" in refusal(start_replay, events, archive, Arn=bus_arn("other"))
    assert "must be before" in refusal(start_replay, events, archive, window=(NOON, NOON))
    stranger = server.client("events", account="222222222222")
    assert "Archive all does not exist" in refusal(start_replay, stranger, archive)


def test_a_running_replay_survives_a_crash_and_repeats_no_event(start_durable_server):
    server, total = start_durable_server(config=AT_ONCE), 1500
    events, archive = server.events, create_archive(server.events)
    put(events, *(entry({"n": n}, Time=NOON + n * SECOND) for n in range(total)))
    server.restart()
    assert count(events) == total
    url = rule_to_queue(server, InputPath="$.detail.n")
    # More rules make each page take longer.
    others = [rule_to_queue(server, f"other-{n}") for n in range(3)]
    names = []

    def crash_inside_a_replay():
        names.append(name := f"r{len(names)}")
        start_replay(events, archive, name)
        wait_until(lambda: state(events, name) != "STARTING")
        server.kill()
        killed_at = datetime.now(UTC)
        server.restart()
        wait_until(lambda: state(events, name) == "COMPLETED")
        return events.describe_replay(ReplayName=name)["ReplayEndTime"] > killed_at

    wait_until(crash_inside_a_replay)
    expected = total * len(names)
    assert sorted(bodies(server.sqs, url, expected)) == sorted([*range(total)] * len(names))
    wait_until(lambda: {depth(server.sqs, one) for one in [url, *others]} == {expected})
    assert count(events) == total

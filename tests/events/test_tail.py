"""`tail`, and the route behind it."""

import json
import subprocess

from harness import BINARY
from harness.raw import request
from harness.traces import tail


def put(server, *numbers, bus="default", filler=""):
    details = (json.dumps({"n": number, "filler": filler}, ensure_ascii=False) for number in numbers)
    entries = [{"Source": "shop", "DetailType": "t", "Detail": detail, "EventBusName": bus} for detail in details]
    return [entry["EventId"] for entry in server.events.put_events(Entries=entries)["Entries"]]


def numbers(events):
    return [json.loads(event["event"])["detail"]["n"] for event in events]


def call(server, **body):
    body = json.dumps({"bus": "default"} | body).encode()
    return request(server, "POST", "/_queuebridge/tail", body, {"Content-Type": "application/json"})


def page(server, **body):
    return json.loads(call(server, **body)[1])


def test_the_latest_events_of_one_bus_come_with_their_rules(server):
    server.events.create_event_bus(Name="second")
    rule = server.events.put_rule(Name="two", EventPattern='{"detail": {"n": [2]}}')["RuleArn"]
    ids = put(server, 0, 1, 2)
    put(server, 3, bus="second")
    assert [(event["id"], event["rules"]) for event in tail(server, "--last", "2")] == [(ids[1], []), (ids[2], [rule])]
    assert numbers(tail(server, "second")) == [3]
    assert numbers(tail(server, "--match", '{"detail": {"n": [0, 2]}}')) == [0, 2]


def test_a_cursor_gives_each_event_once_and_in_order(server):
    put(server, -1)
    answer, seen = page(server, limit=0), []
    put(server, *range(7))
    for has_more in (True, True, False, False):
        answer = page(server, cursor=answer["cursor"], limit=3)
        assert (answer["has_more"], answer["has_gap"]) == (has_more, False)
        seen += numbers(answer["events"])
    assert seen == list(range(7))


def test_a_reader_is_told_of_what_was_dropped_or_lost_in_a_restart(start_server):
    server = start_server(config="[limits]\ntrace_memory_bytes = 20000\n")
    cursor = page(server)["cursor"]
    for number in range(5):
        put(server, number, filler="x" * 7000)
    answer = page(server, cursor=cursor)
    assert (numbers(answer["events"]), answer["has_gap"]) == ([3, 4], True)
    server.restart()
    put(server, 5)
    answer = page(server, cursor=answer["cursor"])
    assert (numbers(answer["events"]), answer["has_gap"]) == ([5], True)
    assert not page(server, cursor=answer["cursor"])["has_gap"]


def test_the_command_follows_and_keeps_text_inert(server):
    [first] = put(server, 1)
    command = [BINARY, "tail", "default", "--endpoint", server.url]
    with subprocess.Popen(command, env=server.cli_env, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert first in process.stdout.readline()
            [second] = put(server, 2, filler="\x9b2J\u202e")
            line = process.stdout.readline()
            assert second in line and r"\u009b2J\u202e" in line
        finally:
            process.kill()


def test_bad_requests_are_refused(server):
    bodies = [{"bus": "missing"}, {"bus": "arn:x"}, {"pattern": "{"}, {"limit": 1001}, {"cursor": 1}]
    assert [call(server, **body)[0] for body in bodies] == [404, 403, 400, 400, 422]

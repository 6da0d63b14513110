"""`trace` on events that rules and schedules deliver."""

import json
import threading

import pytest
from delivery_support import (
    ROLE,
    add_rule,
    arn,
    dead_letter_queue,
    destination,
    put,
    queue,
    redrive,
    retries,
    rule_arn,
)

from harness import Reply, admit_rule, receive
from harness.traces import await_states, kinds, run_trace, states, steps, trace

SMALL_MEMORY = "[limits]\ntrace_memory_bytes = 20000\n"


def test_an_event_is_followed_into_its_queue_until_it_is_deleted(server):
    url, queue_arn = queue(server, "work", "orders")
    add_rule(server, {"Arn": queue_arn})
    [event] = put(server, {"n": 1})
    answer = trace(server, event)
    assert (kinds(answer), states(answer)) == (["put", "sent", "enqueued"], ["waiting"])
    assert answer["steps"][0]["rules"] == [rule_arn()]
    assert json.loads(answer["event"])["detail"] == {"n": 1}
    assert not answer["may_lack_successes"]

    [message] = receive(server.sqs, url)
    [copy] = trace(server, event)["now"]
    assert (copy["id"], copy["state"], copy["resource"]) == (message["MessageId"], "in_flight", queue_arn)
    server.sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])
    answer = trace(server, event)
    assert (kinds(answer)[3:], states(answer)) == (["received", "deleted"], ["deleted"])
    assert trace(server, message["MessageId"])["steps"] == answer["steps"]


@pytest.mark.parametrize("region", ["us-east-1", "eu-west-1"])
def test_an_event_is_followed_to_another_bus(server, region):
    bus_arn = server.client("events", region=region).create_event_bus(Name="second")["EventBusArn"]
    add_rule(server, {"Arn": bus_arn, "RoleArn": ROLE})
    answer = trace(server, put(server)[0])
    assert kinds(answer) == ["put", "sent", "put"]
    assert [(copy["state"], copy["resource"]) for copy in answer["now"]] == [("unmatched", bus_arn)]


def test_a_day_of_retries_ends_in_the_dead_letter_queue_and_outlives_a_restart(start_durable_server, endpoint):
    server = start_durable_server("--test-clock")
    url, setting = dead_letter_queue(server)
    endpoint.script("/", Reply(503, "closed for stocktaking"))
    add_rule(server, destination(server, endpoint.url()) | setting)
    [event] = put(server)
    answer = await_states(server, event, "retrying")
    assert answer["now"][0]["until"] == answer["steps"][-1]["until"] > answer["steps"][-1]["at"]

    server.advance("25h")
    calls = len(endpoint.requests())
    text = server.cli("trace", event)
    assert f"... {calls - 4} more attempts" in text and "(HTTP 503)" in text and "A dead letter in queue dead" in text

    server.restart()
    answer = trace(server, event)
    assert kinds(answer) == ["attempt_failed"] * calls + ["dead_lettered", "enqueued"]
    attempts = steps(answer, "attempt_failed")
    assert calls > 170 and [step["attempt"] for step in attempts] == list(range(1, calls + 1))
    assert all(step["status"] == 503 and "stocktaking" in step["error_message"] for step in attempts)
    assert (states(answer), answer["may_lack_successes"]) == (["dead_lettered"], True)

    [letter] = receive(server.sqs, url, delete=True)
    assert {step["error_code"] for step in attempts} == {letter["MessageAttributes"]["ERROR_CODE"]["StringValue"]}
    answer = trace(server, letter["MessageId"])
    assert (len(steps(answer, "attempt_failed")), states(answer)) == (calls, ["deleted"])
    server.restart()
    assert states(trace(server, event)) == ["gone"]


def test_a_delivery_that_recovers_is_no_longer_retrying_after_a_restart(start_server, endpoint):
    server = start_server("--test-clock")
    endpoint.script("/", 500, 429, 200)
    add_rule(server, destination(server, endpoint.url()))
    [event] = put(server)
    server.advance("1m")
    server.restart()
    answer = trace(server, event)
    assert [(step["attempt"], step["status"]) for step in answer["steps"]] == [(1, 500), (2, 429), (3, None)]
    assert states(answer) == ["delivered"]


def test_an_event_waits_until_its_first_attempt_has_ended(server, endpoint):
    gate = threading.Event()
    endpoint.script("/", Reply(hold=gate))
    add_rule(server, destination(server, endpoint.url()))
    [event] = put(server)
    assert states(trace(server, event)) == ["waiting"]
    gate.set()
    assert kinds(await_states(server, event, "delivered")) == ["put", "queued", "delivered"]


def test_an_undelivered_event_is_followed_through_its_redrive(server):
    url, queue_arn = queue(server, "work")
    add_rule(server, {"Arn": queue_arn, "DeadLetterConfig": {"Arn": arn("sqs", "missing")}})
    [event] = put(server)
    answer = trace(server, event)
    assert (kinds(answer), states(answer)) == (["put", *["attempt_failed"] * 2, "undelivered"], ["undelivered"])
    assert [step["error_code"] for step in steps(answer, "attempt_failed")] == ["NO_PERMISSIONS", "NO_RESOURCE"]

    admit_rule(server.sqs, url, rule_arn())
    assert redrive(server) == 1
    answer = trace(server, event)
    assert (kinds(answer)[4:], states(answer)) == (["redriven", "sent", "enqueued"], ["waiting"])
    server.restart()
    assert "undelivered" not in states(trace(server, event))


def test_an_event_for_a_missing_bus_is_undelivered_then_expired_then_forgotten(start_server):
    server = start_server("--test-clock")
    [event] = put(server, bus="missing")
    assert [(copy["state"], copy["error_code"]) for copy in trace(server, event)["now"]] == [
        ("undelivered", "NO_RESOURCE")
    ]
    server.advance(f"{15 * 24}h")
    assert states(trace(server, event)) == ["expired"]
    server.advance(f"{10 * 24}h")
    assert trace(server, event)["steps"] == []


def test_a_function_takes_over_the_retries_of_its_errors(start_server, endpoint):
    server = start_server("--test-clock", f"--function=f={endpoint.url()}")
    endpoint.script("/", Reply(500, {"errorMessage": "boom"}))
    add_rule(server, {"Arn": arn("lambda", "function:f")})
    [event] = put(server)
    server.advance("10m")
    answer = trace(server, event)
    assert kinds(answer) == ["put", "queued", "taken_over", *["attempt_failed"] * 3, "undelivered"]
    assert states(answer) == ["undelivered"]


def test_a_schedules_dead_letter_leads_to_its_attempt(start_server):
    server = start_server("--test-clock")
    url, dead_arn = queue(server, "dead")
    target = {"Arn": arn("sqs", "missing"), "RoleArn": ROLE, "Input": "x", "DeadLetterConfig": {"Arn": dead_arn}}
    server.client("scheduler").create_schedule(
        Name="s", ScheduleExpression="rate(1 day)", FlexibleTimeWindow={"Mode": "OFF"}, Target=target
    )
    server.advance("25h")
    letter = receive(server.sqs, url)[0]
    answer = trace(server, letter["MessageId"])
    assert kinds(answer) == ["attempt_failed", "dead_lettered", "enqueued", "received"]
    assert answer["steps"][0]["id"] == letter["MessageAttributes"]["EXECUTION_ID"]["StringValue"]
    assert not answer["may_lack_successes"]


@pytest.mark.one_process
def test_traffic_drops_successes_and_says_so_but_never_failures(start_server):
    server = start_server(config=SMALL_MEMORY)
    add_rule(server, {"Arn": arn("sqs", "missing")})
    [failed], [unmatched] = put(server), put(server, source="other")
    assert states(trace(server, unmatched)) == ["unmatched"]
    put(server, {"filler": "x" * 1000}, source="other", count=30)

    result = run_trace(server, unmatched)
    assert result.returncode == 1 and "earlier successes have been dropped" in result.stderr
    assert kinds(trace(server, failed)) == ["attempt_failed", "undelivered"]
    assert "have been dropped. Failures are kept." in server.cli("trace", failed)


def test_terminal_escapes_in_an_error_stay_inert(server, endpoint):
    endpoint.script("/", Reply(500, "\x1b[2J\x9b31m\u202eevil\rforged"))
    add_rule(server, destination(server, endpoint.url()) | retries(0))
    [event] = put(server, {"text": "\x9b\u202e"})
    await_states(server, event, "undelivered")
    for text in (server.cli("trace", event), server.cli("trace", event, "--json")):
        assert "evil" in text and not set(text) & set("\x1b\x9b\u202e")
        assert not any(line.startswith("forged") for line in text.splitlines())


def test_each_reason_for_a_rule_to_miss_is_named(server):
    events, matching = server.events, json.dumps({"source": ["orders"]})
    events.create_event_bus(Name="second")
    events.put_rule(Name="hit", EventPattern=matching)
    events.put_rule(Name="narrow", EventPattern=json.dumps({"detail": {"size": [{"numeric": [">", 5]}]}}))
    events.put_rule(Name="off", EventPattern=matching, State="DISABLED")
    events.put_rule(Name="woken", EventPattern=matching, State="DISABLED")
    events.put_rule(Name="timed", ScheduleExpression="rate(1 day)")
    events.put_rule(Name="elsewhere", EventPattern=matching, EventBusName="second")
    [event] = put(server, {"size": "7"})
    events.enable_rule(Name="woken")
    events.put_rule(Name="late", EventPattern=matching)

    reasons = {
        "hit": "matched",
        "narrow": "pattern",
        "off": "disabled",
        "woken": "changed_since",
        "timed": "no_pattern",
        "elsewhere": "other_bus",
        "late": "created_later",
    }
    assert {name: trace(server, event, "--rule", name)["rule_checks"][0]["reason"] for name in reasons} == reasons
    assert 'detail.size: expected [{"numeric":[">",5]}], found "7"' in server.cli("trace", event, "--rule", "narrow")
    assert "There is no rule none." in run_trace(server, event, "--rule", "none").stderr
    assert "No recent event" in run_trace(server, "unknown", "--rule", "hit").stderr


def test_a_redriven_dead_letter_is_followed_to_its_target(server, endpoint):
    _, setting = dead_letter_queue(server)
    endpoint.script("/", 400, 200)
    add_rule(server, destination(server, endpoint.url()) | setting)
    [event] = put(server)
    await_states(server, event, "dead_lettered")
    server.cli("redrive", "dead")
    assert kinds(await_states(server, event, "delivered"))[-4:] == ["redriven", "queued", "deleted", "delivered"]


def test_a_dead_letter_goes_with_its_queue(server):
    url, setting = dead_letter_queue(server)
    add_rule(server, {"Arn": arn("sqs", "missing")} | setting)
    [event] = put(server)
    assert states(trace(server, event)) == ["dead_lettered"]
    server.sqs.delete_queue(QueueUrl=url)
    assert states(trace(server, event)) == ["gone"]


def test_a_replayed_event_leads_back_to_its_original(start_server):
    server = start_server("--test-clock")
    bus = arn("events", "event-bus/default")
    archive = server.events.create_archive(ArchiveName="all", EventSourceArn=bus)["ArchiveArn"]
    [event] = put(server)
    url, queue_arn = queue(server, "work", "orders")
    add_rule(server, {"Arn": queue_arn})
    server.events.start_replay(
        ReplayName="again", EventSourceArn=archive, EventStartTime=0, EventEndTime=2**32, Destination={"Arn": bus}
    )
    server.advance("1m")
    answer = trace(server, receive(server.sqs, url)[0]["MessageId"])
    assert (answer["steps"][0]["id"], kinds(answer)[:4]) == (event, ["put", "replayed", "put", "sent"])

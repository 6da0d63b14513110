"""When a target is tried again, and when that ends."""

import json
import threading

import pytest
from delivery_support import (
    add_rule,
    arn,
    attributes,
    await_undelivered,
    dead_letter,
    dead_letter_queue,
    destination,
    event_ids,
    put,
    queue,
    retries,
    rule_arn,
    undelivered,
)

from harness import Reply, depth, receive


@pytest.fixture
def server(start_server):
    return start_server("--test-clock")


def test_an_event_is_sent_again_until_the_target_takes_it(server, endpoint):
    endpoint.script("/", 503, 503, 200)
    dead, to_dead = dead_letter_queue(server)
    add_rule(server, destination(server, endpoint.url()) | retries(2) | to_dead)
    [event_id] = put(server)
    server.advance("24h")
    assert [request.json["id"] for request in endpoint.requests()] == [event_id] * 3
    assert (depth(server.sqs, dead), undelivered(server)) == (0, [])


def test_retries_also_run_on_the_real_clock(start_server, endpoint):
    server = start_server()
    endpoint.script("/", Reply(hang_up=True), 200)
    add_rule(server, destination(server, endpoint.url()))
    put(server)
    first, second = endpoint.wait_for(2)
    assert first.body == second.body


def test_by_default_an_event_is_retried_185_times_within_24_hours_across_a_restart(server, endpoint):
    endpoint.script("/", Reply(500, "down"))
    dead, to_dead = dead_letter_queue(server)
    target = destination(server, endpoint.url())
    add_rule(server, target | to_dead)
    put(server)
    server.advance("12h")
    server.stop()
    server.restart()
    server.advance("8h")
    assert depth(server.sqs, dead) == 0
    server.advance("4h")
    assert len(endpoint.requests()) == 186
    assert dead_letter(server, dead) == {
        "RULE_ARN": rule_arn(),
        "TARGET_ARN": target["Arn"],
        "ERROR_CODE": "UNKNOWN",
        "ERROR_MESSAGE": "ApiDestination returned HTTP status 500 with payload: down",
        "EXHAUSTED_RETRY_CONDITION": "MaximumRetryAttempts",
        "RETRY_ATTEMPTS": "185",
    }


def test_by_default_an_event_is_too_old_after_24_hours(server, endpoint):
    endpoint.script("/", Reply(429, headers={"Retry-After": "36000"}))
    dead, to_dead = dead_letter_queue(server)
    add_rule(server, destination(server, endpoint.url()) | to_dead)
    put(server)
    server.advance("23h55m")
    assert (len(endpoint.requests()), depth(server.sqs, dead)) == (3, 0)
    server.advance("5m")
    letter = dead_letter(server, dead)
    assert (letter["EXHAUSTED_RETRY_CONDITION"], letter["RETRY_ATTEMPTS"]) == ("MaximumEventAgeInSeconds", "2")
    assert (letter["ERROR_CODE"], len(endpoint.requests())) == ("THROTTLING", 3)


def test_age_counts_from_arrival_whatever_the_events_time(server, endpoint):
    endpoint.script("/", 503, 200)
    add_rule(server, destination(server, endpoint.url()) | retries(age=60))
    server.events.put_events(Entries=[{"Source": "orders", "DetailType": "old", "Detail": "{}", "Time": "2001-01-01"}])
    server.advance(60)
    assert (len(endpoint.requests()), undelivered(server)) == (2, [])


def test_each_target_has_its_own_policy(server, endpoint):
    dead, to_dead = dead_letter_queue(server)
    policies = {"none": retries(0), "three": retries(3), "minute": retries(age=60)}
    for name in policies:
        endpoint.script(f"/{name}", 500)
    add_rule(server, *(destination(server, endpoint.url(f"/{n}"), n) | p | to_dead for n, p in policies.items()))
    put(server)
    server.advance(60)
    letters = {found["TARGET_ARN"].split("/")[1]: found for found in map(attributes, receive(server.sqs, dead, 3))}
    assert {name: letter["EXHAUSTED_RETRY_CONDITION"] for name, letter in letters.items()} == {
        "none": "MaximumRetryAttempts",
        "three": "MaximumRetryAttempts",
        "minute": "MaximumEventAgeInSeconds",
    }
    calls = {name: len(endpoint.requests(f"/{name}")) for name in policies}
    assert calls == {name: int(letter["RETRY_ATTEMPTS"]) + 1 for name, letter in letters.items()}
    assert (calls["none"], calls["three"]) == (1, 4) and calls["minute"] in (6, 7)


def test_delays_grow_and_differ_between_events(server, endpoint):
    endpoint.script("/", 500)
    add_rule(server, destination(server, endpoint.url()))
    ids = put(server, count=30)
    # Nine delays take between 256 and 511 s, and ten at least 512 s.
    server.advance(383)
    seen = [request.json["id"] for request in endpoint.requests()]
    assert {seen.count(event_id) for event_id in ids} == {9, 10}


def test_retry_after_outlasts_the_backoff_and_a_negative_one_ends_the_retries(server, endpoint):
    endpoint.script("/", Reply(503, headers={"Retry-After": "600"}), Reply(503, headers={"Retry-After": "-1"}))
    add_rule(server, destination(server, endpoint.url()))
    put(server)
    server.advance(500)
    assert len(endpoint.requests()) == 1
    server.advance("1h")
    [event] = undelivered(server)
    assert (len(endpoint.requests()), event["retry_attempts"], event["exhausted_retry_condition"]) == (2, 1, None)


def test_a_retry_uses_the_settings_of_when_the_event_matched(server, endpoint):
    endpoint.script("/", Reply(503, headers={"Retry-After": "600"}), 200)
    target = destination(server, endpoint.url())
    add_rule(server, target | {"Input": '"old"'})
    put(server)
    endpoint.wait_for(1)
    add_rule(server, target | {"Input": '"new"'})
    server.advance("1h")
    assert [request.json for request in endpoint.requests()] == ["old", "old"]


def test_attempt_counts_and_due_times_survive_a_kill(start_durable_server, endpoint):
    server = start_durable_server("--test-clock")
    endpoint.script("/", Reply(503, headers={"Retry-After": "1000"}))
    dead, to_dead = dead_letter_queue(server)
    add_rule(server, destination(server, endpoint.url()) | retries(2) | to_dead)
    ids = put(server, count=10)
    server.advance(1100)
    assert len(endpoint.requests()) == 20
    server.restart()
    server.advance(700)
    assert len(endpoint.requests()) == 20
    server.advance(400)
    letters = receive(server.sqs, dead, 10)
    assert event_ids(letters) == sorted(ids)
    assert {attributes(letter)["RETRY_ATTEMPTS"] for letter in letters} == {"2"}
    assert (len(endpoint.requests()), depth(server.sqs, dead)) == (30, 10)


def test_a_call_that_a_kill_cut_short_is_made_again(start_durable_server, endpoint):
    server, release = start_durable_server(), threading.Event()
    endpoint.script("/", Reply(hold=release), 200)
    add_rule(server, destination(server, endpoint.url()) | retries(0))
    put(server)
    endpoint.wait_for(1)
    server.restart()
    release.set()
    first, second = endpoint.wait_for(2)
    assert first.body == second.body


def test_slow_and_dead_targets_delay_no_other(start_server, endpoint):
    server = start_server(config="[limits]\ncalls = 8\ncalls_per_target = 4\ndestination_timeout_seconds = 600")
    release = threading.Event()
    slow = [destination(server, endpoint.url("/slow"), f"slow{number}") for number in range(5)]
    endpoint.script("/slow", Reply(hold=release))
    endpoint.script("/dead", Reply(hang_up=True))
    add_rule(server, *slow, name="slow")
    put(server, source="slow", count=20)
    endpoint.wait_for(5, "/slow")
    url, work = queue(server, "work", "orders")
    add_rule(server, *(destination(server, endpoint.url(f"/{n}"), n) for n in ("dead", "fast")), {"Arn": work})
    put(server, count=30)
    endpoint.wait_for(30, "/fast")
    assert depth(server.sqs, url) == 30
    assert len(endpoint.requests("/slow")) <= 8 + 5
    release.set()
    assert len(endpoint.wait_for(100, "/slow")) == 100


def test_a_function_that_is_not_reached_is_retried_by_the_rule(start_server, endpoint):
    server = start_server("--test-clock", "--function", f"work={endpoint.url()}")
    endpoint.script("/", 503)
    dead, to_dead = dead_letter_queue(server)
    add_rule(server, {"Arn": arn("lambda", "function:work")} | retries(4) | to_dead)
    put(server)
    server.advance("1h")
    assert (len(endpoint.requests()), dead_letter(server, dead)["RETRY_ATTEMPTS"]) == (5, "4")


def test_a_function_error_gets_lambdas_two_retries_and_not_the_rules_dead_letter_queue(start_server, endpoint):
    server = start_server("--test-clock", "--function", f"work={endpoint.url()}")
    endpoint.script("/", Reply(500, {"errorType": "KeyError", "errorMessage": "sku"}))
    dead, to_dead = dead_letter_queue(server)
    add_rule(server, {"Arn": arn("lambda", "function:work"), "InputPath": "$.detail"} | retries(0) | to_dead)
    [event_id] = put(server, {"n": 1})
    for seconds, calls in [(30, 1), (60, 2), (50, 2), (60, 3), (86400, 3)]:
        server.advance(seconds)
        assert [request.json for request in endpoint.requests()] == [{"n": 1}] * calls
    assert len({request.headers["Lambda-Runtime-Aws-Request-Id"] for request in endpoint.requests()}) == 1
    [event] = await_undelivered(server)
    assert (event["id"], event["error_message"], json.loads(event["event"])) == (event_id, "KeyError: sku", {"n": 1})
    assert depth(server.sqs, dead) == 0

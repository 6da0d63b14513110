"""Traces of encrypted events."""

from encryption_support import PLAINTEXT, bus, destination, is_stored, key, put, reload_with

from harness import Reply
from harness.traces import await_states, kinds, steps, tail, trace


def test_an_error_that_quotes_the_event_is_sealed_and_needs_the_key(start_server, endpoint):
    server = start_server(config=key())
    endpoint.script("/", lambda request: Reply(400, request.body))
    bus(server, destination(server, endpoint.url()))
    event = put(server)["EventId"]
    answer = await_states(server, event, "undelivered")
    assert PLAINTEXT in steps(answer, "attempt_failed")[0]["error_message"] and PLAINTEXT in answer["event"]
    assert not is_stored(server)

    reload_with(server, key(disabled=True))
    answer = trace(server, event)
    assert PLAINTEXT not in str(answer) and "is disabled" in steps(answer, "attempt_failed")[0]["error_message"]
    assert [one["event"] for one in tail(server, "vault")] == [None]


def test_an_event_that_a_key_stops_is_followed_into_its_letter(start_server):
    server = start_server(config=key())
    bus(server, {"Arn": "arn:aws:sqs:us-east-1:000000000000:work"})
    reload_with(server, key(disabled=True))
    event = put(server)["EventId"]
    server.restart()
    assert kinds(await_states(server, event, "undelivered")) == ["withheld", "attempt_failed", "undelivered"]

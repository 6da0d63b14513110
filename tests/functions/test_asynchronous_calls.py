"""Invoke with the type Event: queued, retried on the server's clock, and never lost."""

import json
import threading

import pytest

from harness import Reply, create_queue, depth, queue_arn, receive, wait_until
from harness.functions import UPLOADS, function_arn, function_table, upload

DEAD = "arn:aws:sqs:us-east-1:000000000000:dead"
FAILURE = Reply(500, {"errorType": "Broken", "errorMessage": "on purpose"})
HANDLER = """
def handler(event, context):
    print(f"attempt at {context.aws_request_id}")
    return 1 / event["divisor"]
"""


def invoke_later(functions, name, event):
    """Returns the request id."""
    response = functions.invoke(FunctionName=name, InvocationType="Event", Payload=json.dumps(event))
    assert (response["StatusCode"], response["Payload"].read()) == (202, b"")
    return response["ResponseMetadata"]["RequestId"]


def attributes(message):
    return {name: (value["DataType"], value["StringValue"]) for name, value in message["MessageAttributes"].items()}


def test_an_error_is_retried_after_one_and_two_minutes_through_crashes(start_durable_server):
    server = start_durable_server("--test-clock", config=UPLOADS)
    functions, dead = server.client("lambda"), create_queue(server.sqs, "dead")
    upload(functions, "f", HANDLER, DeadLetterConfig={"TargetArn": DEAD})
    request_id = invoke_later(functions, "f", {"divisor": 0})
    for seconds, attempts in [(0, 1), (45, 1), (15, 2), (100, 2), (20, 3), (3600, 3)]:
        server.advance(seconds)
        assert server.log.count(f"attempt at {request_id}") == attempts
        assert depth(server.sqs, dead) == (attempts == 3)
        if seconds in (0, 15):
            server.restart()
    [letter] = receive(server.sqs, dead)
    assert json.loads(letter["Body"]) == {"divisor": 0}
    assert attributes(letter) == {
        "RequestID": ("String", request_id),
        "ErrorCode": ("Number", "200"),
        "ErrorMessage": ("String", "division by zero"),
    }


def test_a_call_that_a_crash_cut_short_is_made_again(start_durable_server, endpoint):
    endpoint.script("/", Reply(hold=(hold := threading.Event())), 200)
    server = start_durable_server("--function", f"f={endpoint.url()}")
    request_id = invoke_later(server.client("lambda"), "f", {"n": 1})
    endpoint.wait_for(1)
    server.restart()
    hold.set()
    seen = [(call.json, call.headers["Lambda-Runtime-Aws-Request-Id"]) for call in endpoint.wait_for(2)]
    assert seen == [({"n": 1}, request_id)] * 2


def test_throttles_use_up_no_retries_and_end_at_the_age_limit(start_server, endpoint):
    endpoint.script("/recovers", 429, 503, 429, 200)
    endpoint.script("/stuck", 429)
    limits = {"maximum_retry_attempts": 0, "maximum_event_age_seconds": 600, "dead_letter_arn": DEAD}
    config = "".join(function_table(name, url=endpoint.url(f"/{name}"), **limits) for name in ["recovers", "stuck"])
    server = start_server("--test-clock", config=config)
    dead = create_queue(server.sqs, "dead")
    for name in ["recovers", "stuck"]:
        invoke_later(server.client("lambda"), name, name)
    server.advance(540)
    assert (len(endpoint.requests("/recovers")), depth(server.sqs, dead)) == (4, 0)
    server.advance(60)
    [letter] = receive(server.sqs, dead)
    assert (letter["Body"], attributes(letter)["ErrorCode"]) == ('"stuck"', ("Number", "429"))


def test_with_nowhere_to_go_the_event_is_kept_as_undelivered(start_server, endpoint):
    endpoint.script("/", FAILURE, 200)
    server = start_server("--test-clock", config=function_table("f", url=endpoint.url(), maximum_retry_attempts=0))
    invoke_later(server.client("lambda"), "f", {"n": 1})
    server.advance("1h")
    assert len(endpoint.requests()) == 1
    assert "ERROR_FROM_TARGET" in server.cli("undelivered", "list")
    server.cli("undelivered", "redrive")
    assert endpoint.wait_for(2)[1].json == {"n": 1}


class TestDestinations:
    @pytest.fixture
    def server(self, start_server, endpoint):
        server = start_server("--test-clock", "--function", f"next={endpoint.url()}", config=UPLOADS)
        upload(server.client("lambda"), "f", HANDLER)
        return server

    def configure(self, server, outcome, arn, **limits):
        functions = server.client("lambda")
        destinations = {outcome: {"Destination": arn}}
        functions.put_function_event_invoke_config(FunctionName="f", DestinationConfig=destinations, **limits)
        return functions

    def test_a_success_is_recorded(self, server, endpoint):
        functions = self.configure(server, "OnSuccess", function_arn("next"))
        request_id = invoke_later(functions, "f", {"divisor": 4})
        record = endpoint.wait_for(1)[0].json
        assert record == {
            "version": "1.0",
            "timestamp": record["timestamp"],
            "requestContext": {
                "requestId": request_id,
                "functionArn": function_arn("f:$LATEST"),
                "condition": "Success",
                "approximateInvokeCount": 1,
            },
            "requestPayload": {"divisor": 4},
            "responseContext": {"statusCode": 200, "executedVersion": "$LATEST"},
            "responsePayload": 0.25,
        }

    @pytest.mark.parametrize(
        ("limits", "condition", "attempts"),
        [
            ({"MaximumRetryAttempts": 1}, "RetriesExhausted", 2),
            ({"MaximumEventAgeInSeconds": 60}, "EventAgeExceeded", 1),
        ],
    )
    def test_a_failure_is_recorded(self, server, limits, condition, attempts):
        failures = create_queue(server.sqs, "failures")
        functions = self.configure(server, "OnFailure", queue_arn(server.sqs, failures), **limits)
        invoke_later(functions, "f", {"divisor": 0})
        server.advance("1h")
        record = json.loads(receive(server.sqs, failures)[0]["Body"])
        context = record["requestContext"]
        assert (context["condition"], context["approximateInvokeCount"]) == (condition, attempts)
        assert record["requestPayload"] == {"divisor": 0}
        assert record["responseContext"]["functionError"] == "Unhandled"
        assert record["responsePayload"]["errorType"] == "ZeroDivisionError"
        assert "ERROR_FROM_TARGET" not in server.cli("undelivered", "list")

    def test_a_function_with_no_concurrency_fails_its_events_at_once(self, server):
        failures = create_queue(server.sqs, "failures")
        functions = self.configure(server, "OnFailure", queue_arn(server.sqs, failures))
        functions.put_function_concurrency(FunctionName="f", ReservedConcurrentExecutions=0)
        invoke_later(functions, "f", {})
        record = json.loads(receive(server.sqs, failures)[0]["Body"])
        context = record["requestContext"]
        assert (context["condition"], context["approximateInvokeCount"]) == ("ZeroReservedConcurrency", 0)
        assert "responsePayload" not in record

    def test_a_bus_gets_the_record_as_an_event(self, server, endpoint):
        pattern = {"source": ["lambda"], "detail-type": ["Lambda Function Invocation Result - Success"]}
        server.events.put_rule(Name="r", EventPattern=json.dumps(pattern))
        server.events.put_targets(Rule="r", Targets=[{"Id": "t", "Arn": function_arn("next")}])
        functions = self.configure(server, "OnSuccess", "arn:aws:events:us-east-1:000000000000:event-bus/default")
        invoke_later(functions, "f", {"divisor": 2})
        assert endpoint.wait_for(1)[0].json["detail"]["responsePayload"] == 0.5

    def test_a_record_that_cannot_be_delivered_is_kept(self, server):
        functions = self.configure(server, "OnFailure", DEAD, MaximumRetryAttempts=0)
        invoke_later(functions, "f", {"divisor": 0})
        wait_until(lambda: "NO_RESOURCE" in server.cli("undelivered", "list"), "the record to be kept")

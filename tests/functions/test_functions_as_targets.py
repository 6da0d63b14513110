"""Unmodified handlers behind rules, pipes and event source mappings."""

import json
import re
import sys
from pathlib import Path

import pytest
from botocore.exceptions import ClientError

from harness import admit_rule, create_queue, depth, queue_arn, receive, redrive_policy, wait_until
from harness.functions import ROLE, UPLOADS, emit, function_arn, function_table, handler_table, route, upload

PRINTS = "def handler(event, context): print('got', event)"


def allow(functions, name, rule_arn):
    grant = {"Action": "lambda:InvokeFunction", "Principal": "events.amazonaws.com", "SourceArn": rule_arn}
    functions.add_permission(FunctionName=name, StatementId="rule", **grant)


def test_every_kind_of_function_is_a_rules_target(start_server, handlers, endpoint):
    config = (
        UPLOADS
        + handler_table("python", handlers / "evaluate.py")
        + handler_table("node", handlers / "greet.mjs")
        + function_table("command", command=["bash", "-x", "bootstrap"], folder=handlers, handler="shell")
    )
    server = start_server("--function", f"url={endpoint.url()}", config=config)
    upload(server.client("lambda"), "uploaded", PRINTS)
    for name in ["url", "python", "node", "command", "uploaded"]:
        rule_arn = route(server, name, function_arn(name), InputPath="$.detail.event")
    allow(server.client("lambda"), "uploaded", rule_arn)
    for name, event, line in [
        ("python", "print(6 * 7, 'from python')", "42 from python"),
        ("node", {"name": "a rule"}, "greeting a rule"),
        ("command", [7], '{"shell": [7]}'),
        ("uploaded", {"n": 1}, "got {'n': 1}"),
    ]:
        emit(server, name, {"event": event})
        wait_until(lambda line=line: line in server.log, f"the output of {name}")
    emit(server, "url", {"event": [1]})
    assert endpoint.wait_for(1)[0].json == [1]


def test_an_uploaded_function_admits_only_the_rule_that_it_names(start_server):
    server = start_server(config=UPLOADS)
    functions, dead = server.client("lambda"), create_queue(server.sqs, "dead")
    upload(functions, "f", PRINTS)
    target = {"InputPath": "$.source", "DeadLetterConfig": {"Arn": queue_arn(server.sqs, dead)}}
    named, other = (route(server, name, function_arn("f"), **target) for name in ["named", "other"])
    admit_rule(server.sqs, dead, other)
    allow(functions, "f", named)
    emit(server, "other", {})
    assert receive(server.sqs, dead)[0]["MessageAttributes"]["ERROR_CODE"]["StringValue"] == "NO_PERMISSIONS"
    emit(server, "named", {})
    wait_until(lambda: "got named" in server.log, "the admitted event")
    assert "got other" not in server.log


def connect_mapping(server, source_arn, **settings):
    server.client("lambda").create_event_source_mapping(
        FunctionName="f", EventSourceArn=source_arn, FunctionResponseTypes=["ReportBatchItemFailures"], **settings
    )


def connect_pipe(server, source_arn):
    server.pipes.create_pipe(Name="p", RoleArn=ROLE, Source=source_arn, Target=function_arn("f"))


@pytest.mark.parametrize(
    ("file", "connect"),
    [("powertools_batch.py", connect_mapping), ("node_batch.mjs", connect_mapping), ("node_batch.mjs", connect_pipe)],
)
def test_only_the_messages_that_a_handler_reports_return(start_server, handlers, file, connect):
    # Powertools is installed beside the interpreter that runs the tests.
    path = f'environment.PATH = "{Path(sys.executable).parent}"' if file.endswith(".py") else ""
    server = start_server(config=handler_table("f", handlers / file) + path)
    sqs, dead = server.sqs, create_queue(server.sqs, "dead")
    source = create_queue(sqs, "source", VisibilityTimeout=1, RedrivePolicy=redrive_policy(sqs, dead, 2))
    bodies = ["good-1", "bad-2", "good-3", "bad-4", "good-5"]
    sqs.send_message_batch(QueueUrl=source, Entries=[{"Id": body, "MessageBody": body} for body in bodies])
    connect(server, queue_arn(sqs, source))
    assert sorted(letter["Body"] for letter in receive(sqs, dead, 2)) == ["bad-2", "bad-4"]
    assert depth(sqs, source) == 0
    expected = [(body, "1") for body in bodies] + [("bad-2", "2"), ("bad-4", "2")]
    assert sorted(re.findall(r"saw (\S+) on receive (\d)", server.log)) == sorted(expected)


def test_a_mapping_drains_a_dead_letter_queue(start_server):
    server = start_server(config=UPLOADS)
    sqs, functions, dead = server.sqs, server.client("lambda"), create_queue(server.sqs, "dead")
    source = create_queue(sqs, "source", VisibilityTimeout=0, RedrivePolicy=redrive_policy(sqs, dead, 1))
    upload(functions, "f", "def handler(event, context): print('drained', event['Records'][0]['body'])")
    connect_mapping(server, queue_arn(sqs, dead))
    sqs.send_message(QueueUrl=source, MessageBody=json.dumps({"order": 7}))
    receive(sqs, source)
    assert "Messages" not in sqs.receive_message(QueueUrl=source)
    wait_until(lambda: 'drained {"order": 7}' in server.log and depth(sqs, dead) == 0, "the dead letter to be handled")


def test_a_mapping_needs_a_visibility_timeout_as_long_as_the_functions(start_server):
    server = start_server(config=UPLOADS)
    upload(server.client("lambda"), "f", PRINTS, Timeout=20)
    short, equal = (create_queue(server.sqs, f"q{seconds}", VisibilityTimeout=seconds) for seconds in (19, 20))
    with pytest.raises(ClientError, match="InvalidParameterValue.*19 seconds is less than Function timeout: 20"):
        connect_mapping(server, queue_arn(server.sqs, short))
    connect_mapping(server, queue_arn(server.sqs, equal))


@pytest.mark.parametrize("connect", [connect_mapping, connect_pipe])
def test_a_function_that_the_server_cannot_start_costs_no_receive(start_server, tmp_path, connect):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    server = start_server(config=UPLOADS, env={"TMPDIR": str(scratch)})
    sqs, dead = server.sqs, create_queue(server.sqs, "dead")
    source = create_queue(sqs, "source", VisibilityTimeout=600, RedrivePolicy=redrive_policy(sqs, dead, 1))
    upload(server.client("lambda"), "f", PRINTS)
    # With no folder for temporary files, the code cannot be unpacked.
    scratch.rename(tmp_path / "away")
    sqs.send_message(QueueUrl=source, MessageBody="patient")
    connect(server, queue_arn(sqs, source))
    wait_until(lambda: "Cannot run function" in server.log, "the fault to be logged")
    scratch.mkdir()
    wait_until(lambda: "'ApproximateReceiveCount': '1'" in server.log and depth(sqs, source) == 0, "the delivery")

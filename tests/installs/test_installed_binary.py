"""An installed binary needs no other file and no other program. `cargo xtask installs` runs this once for each way to
install, with the binary alone in a folder."""

import json
import subprocess
import tomllib
from pathlib import Path

import pytest

from harness import (
    ACCOUNT,
    BINARY,
    REGION,
    Reply,
    admit_rule,
    create_queue,
    depth,
    queue_arn,
    raw,
    receive,
    redrive_policy,
    wait_until,
)

ROOT = Path(__file__).parents[2]
CONSOLE = ROOT / "crates/queuebridge/console"


def function_arn(name):
    return f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:{name}"


@pytest.fixture
def server(start_server, endpoint):
    assert list(BINARY.parent.iterdir()) == [BINARY]
    functions = [f"--function={name}={endpoint.url(f'/{name}')}" for name in ("price", "ship")]
    return start_server(*functions, env={"PATH": str(BINARY.parent)})


def test_it_tells_its_version():
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
    assert subprocess.check_output([BINARY, "--version"], text=True) == f"queuebridge {version}\n"


def test_a_pipe_filters_enriches_and_returns_only_the_message_that_failed(server, endpoint):
    def price(request):
        return Reply(
            body=[{"id": one["messageId"], "due": json.loads(one["body"])["count"] * 4} for one in request.json]
        )

    def ship(request):
        failures = [{"itemIdentifier": one["id"]} for one in request.json if one["due"] > 10]
        return Reply(body={"batchItemFailures": failures})

    endpoint.script("/price", price)
    endpoint.script("/ship", ship)
    sqs = server.sqs
    dead = create_queue(sqs, "dead")
    orders = create_queue(sqs, "orders", VisibilityTimeout=1, RedrivePolicy=redrive_policy(sqs, dead, 2))
    entries = [{"Id": str(count), "MessageBody": json.dumps({"count": count})} for count in range(4)]
    sqs.send_message_batch(QueueUrl=orders, Entries=entries)
    server.pipes.create_pipe(
        Name="orders",
        RoleArn=f"arn:aws:iam::{ACCOUNT}:role/pipes",
        Source=queue_arn(sqs, orders),
        SourceParameters={"FilterCriteria": {"Filters": [{"Pattern": '{"body": {"count": [{"numeric": [">", 0]}]}}'}]}},
        Enrichment=function_arn("price"),
        Target=function_arn("ship"),
    )
    assert [json.loads(letter["Body"]) for letter in receive(sqs, dead)] == [{"count": 3}]
    assert [[one["due"] for one in call.json] for call in endpoint.requests("/ship")] == [[4, 8, 12], [12]]
    wait_until(lambda: depth(sqs, orders) == 0, "the source to be empty")


def test_a_rule_retries_and_then_dead_letters(server, endpoint):
    endpoint.script("/ship", 503)
    sqs, events = server.sqs, server.events
    dead = create_queue(sqs, "dead")
    admit_rule(sqs, dead, events.put_rule(Name="ship", EventPattern='{"source": ["shop"]}')["RuleArn"])
    failures = {"RetryPolicy": {"MaximumRetryAttempts": 2}, "DeadLetterConfig": {"Arn": queue_arn(sqs, dead)}}
    events.put_targets(Rule="ship", Targets=[{"Id": "ship", "Arn": function_arn("ship"), **failures}])
    [put] = events.put_events(Entries=[{"Source": "shop", "DetailType": "order", "Detail": "{}"}])["Entries"]

    [letter] = receive(sqs, dead)
    assert json.loads(letter["Body"])["id"] == put["EventId"]
    assert letter["MessageAttributes"]["EXHAUSTED_RETRY_CONDITION"]["StringValue"] == "MaximumRetryAttempts"
    assert [call.json["id"] for call in endpoint.requests("/ship")] == [put["EventId"]] * 3


def test_it_holds_and_serves_every_file_of_the_console(server):
    assert raw.request(server, "GET", "/console") == (200, (CONSOLE / "index.html").read_text())
    binary = BINARY.read_bytes()
    for file in filter(Path.is_file, CONSOLE.rglob("*")):
        assert raw.request(server, "GET", f"/console/{file.relative_to(CONSOLE)}") == (200, file.read_text())
        # The answer alone could have been read from the source tree, as a debug build's is.
        is_embedded = file.read_bytes() in binary
        assert is_embedded, file

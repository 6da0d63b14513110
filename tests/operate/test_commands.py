import json
import os
import re
import subprocess
from types import SimpleNamespace

import pytest
from operate_support import answer, dead_letters, fill, run

from harness import ACCOUNT, BINARY, create_queue, queue_arn, receive, wait_until
from harness.wait import TIMEOUT_SECONDS


def test_status_shows_depth_age_and_what_is_wrong(start_server):
    server = start_server("--test-clock")
    work, dead = dead_letters(server, ["failed"])
    server.advance(3600)
    fill(server, work, ["a", "b", "c"])
    receive(server.sqs, work, VisibilityTimeout=600)
    server.sqs.send_message(QueueUrl=work, MessageBody="d", DelaySeconds=600)
    arns = {"Source": queue_arn(server.sqs, work), "Target": queue_arn(server.sqs, dead)}
    server.pipes.create_pipe(Name="idle", RoleArn=f"arn:aws:iam::{ACCOUNT}:role/r", DesiredState="STOPPED", **arns)
    server.events.put_rule(Name="refused", EventPattern='{"source": ["s"]}')
    server.events.put_targets(Rule="refused", Targets=[{"Id": "t", "Arn": arns["Source"]}])
    server.events.put_events(Entries=[{"Source": "s", "DetailType": "t", "Detail": "{}"}])

    status = answer(server, "status")
    of_dead, of_work = status["queues"]
    assert [of_work[name] for name in ("visible", "in_flight", "delayed")] == [2, 1, 1]
    assert of_work["oldest_age_seconds"] < 600 and of_dead["oldest_age_seconds"] >= 3600
    assert [(pipe["name"], pipe["state"]) for pipe in status["pipes"]] == [("idle", "STOPPED")]
    assert [rule["targets"][0]["arn"] for rule in status["rules"]] == [arns["Source"]]
    assert status["activity"][status["rules"][0]["arn"]]["failures"]["given_up"] == 1
    text = run(server, "status").stdout
    assert re.search(r"^dead +1 +0 +0 +1h \d+m", text, re.MULTILINE), text
    assert "queuebridge peek dead --causes" in text and "Undelivered: 1." in text


def test_the_usual_variables_choose_the_account_and_the_region(server):
    create_queue(server.sqs, "home")
    create_queue(server.client("sqs", region="eu-west-1"), "abroad")
    create_queue(server.client("sqs", account="111111111111"), "foreign")

    def names(*args, **env):
        return [queue["name"] for queue in answer(server, "status", *args, **env)["queues"]]

    assert names() == names("--region", "us-east-1", AWS_REGION="eu-west-1") == ["home"]
    assert names(AWS_REGION="eu-west-1") == names(AWS_DEFAULT_REGION="eu-west-1") == ["abroad"]
    assert names(AWS_ACCESS_KEY_ID="111111111111") == ["foreign"]


@pytest.mark.parametrize("args", [["peek", "work"], ["peek", "work", "--json"], ["status"], ["completions", "bash"]])
def test_a_closed_pipe_is_quiet(server, args):
    fill(server, create_queue(server.sqs, "work"), ["a"])
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as closed:
        result = subprocess.run([BINARY, *args], env=server.cli_env, stdout=closed, stderr=subprocess.PIPE, timeout=60)
    assert (result.returncode, result.stderr) == (0, b"")


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completions_know_the_commands(shell):
    script = subprocess.check_output([BINARY, "completions", shell], text=True, timeout=TIMEOUT_SECONDS)
    assert "redrive" in script and "dry-run" in script


def test_the_demo_runs_a_flow_with_dead_letters_of_two_kinds(tmp_path):
    env = os.environ | {"QUEUEBRIDGE_STORE": "kept", "QUEUEBRIDGE_CONFIG": "missing.toml"}
    command = [BINARY, "demo", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, env=env, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as demo:
        try:
            url = next(line for line in demo.stdout if "/console" in line).strip().removesuffix("/console")
            server = SimpleNamespace(url=url, cli_env=dict(os.environ))
            wait_until(lambda: "NO_PERMISSIONS" in run(server, "peek", "shop-dlq", "--causes").stdout)
            [letter, *_] = wait_until(lambda: answer(server, "peek", "shipments-dlq"))
            assert json.loads(letter["body"]) == {"order": 1, "to": "AQ"}
        finally:
            demo.terminate()
    assert (demo.returncode, list(tmp_path.iterdir())) == (0, [])

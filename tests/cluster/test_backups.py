"""`backup` and `restore`, between stores of each kind."""

import contextlib
import json
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from harness import ACCOUNT, BINARY, REGION, Reply, create_queue, depth, postgres, queue_arn, receive, wait_until
from harness.load import Load
from harness.server import refusal

ROLE = f"arn:aws:iam::{ACCOUNT}:role/worker"


def restore(file, store, folder, status=0):
    command = [BINARY, "restore", file, "--store", store]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == status, result
    return result.stdout + result.stderr


@pytest.fixture
def new_store(request, tmp_path):
    def make(kind):
        return request.getfixturevalue("new_database")() if kind == "postgres" else str(tmp_path / kind)

    return make


def add_webhook(server, url):
    """Sends each event of the default bus to `url`, with a secret."""
    secret = {"ApiKeyAuthParameters": {"ApiKeyName": "X-Key", "ApiKeyValue": "secret"}}
    connection = server.events.create_connection(Name="hook", AuthorizationType="API_KEY", AuthParameters=secret)
    destination = server.events.create_api_destination(
        Name="hook", ConnectionArn=connection["ConnectionArn"], InvocationEndpoint=url, HttpMethod="POST"
    )
    server.events.put_rule(Name="all", EventPattern=json.dumps({"region": [REGION]}))
    target = {"Id": "1", "Arn": destination["ApiDestinationArn"], "RoleArn": ROLE}
    server.events.put_targets(Rule="all", Targets=[target])


@pytest.mark.parametrize("kinds", [("old", "postgres"), ("postgres", "new"), ("old", "new")], ids="-to-".join)
def test_messages_retries_and_definitions_move_to_another_store(start_server, new_store, endpoint, tmp_path, kinds):
    old = start_server("--test-clock", store=new_store(kinds[0]))
    fifo, ticks = create_queue(old.sqs, "orders.fifo", ContentBasedDeduplication=True), create_queue(old.sqs, "ticks")
    sent = [old.sqs.send_message(QueueUrl=fifo, MessageBody=body, MessageGroupId="a") for body in ("one", "two")]
    [held] = receive(old.sqs, fifo, VisibilityTimeout=3600)
    old.sqs.send_message(QueueUrl=ticks, MessageBody="delayed", DelaySeconds=200)
    target = {"Arn": queue_arn(old.sqs, ticks), "RoleArn": ROLE, "Input": "scheduled"}
    old.client("scheduler").create_schedule(
        Name="tick", ScheduleExpression="cron(* * * * ? *)", FlexibleTimeWindow={"Mode": "OFF"}, Target=target
    )
    endpoint.script("/", Reply(503))
    add_webhook(old, endpoint.url())
    event = old.events.put_events(Entries=[{"Source": "shop", "DetailType": "order", "Detail": "{}"}])["Entries"][0]
    endpoint.wait_for(1)

    file = tmp_path / "backup"
    assert json.loads(old.cli("backup", str(file), "--json"))["key_file"] == f"{file}.key"
    assert [stat.S_IMODE(Path(path).stat().st_mode) for path in (file, f"{file}.key")] == [0o600] * 2
    old.sqs.send_message(QueueUrl=ticks, MessageBody="after the backup")
    old.stop()
    failed = len(endpoint.requests())
    endpoint.script("/", Reply())

    store = new_store(kinds[1])
    restore(file, store, tmp_path)
    # A database has no folder for the key.
    beside = tmp_path / "queuebridge-secrets.key"
    new = start_server(
        "--test-clock", store=store, env={"QUEUEBRIDGE_SECRETS_KEY": beside.read_text()} if beside.exists() else {}
    )
    again = new.sqs.send_message(QueueUrl=fifo, MessageBody="one", MessageGroupId="a")
    assert again["SequenceNumber"] == sent[0]["SequenceNumber"]
    assert "Messages" not in new.sqs.receive_message(QueueUrl=fifo)
    new.sqs.delete_message(QueueUrl=fifo, ReceiptHandle=held["ReceiptHandle"])
    assert receive(new.sqs, fifo)[0]["Body"] == "two"
    new.advance(240)
    assert {message["Body"] for message in receive(new.sqs, ticks, depth(new.sqs, ticks))} == {"delayed", "scheduled"}
    [retried] = endpoint.wait_for(failed + 1)[failed:]
    assert (retried.json["id"], retried.headers["X-Key"]) == (event["EventId"], "secret")


def test_a_backup_under_load_holds_each_message_once_wherever_it_was(start_server, new_database, tmp_path):
    """Messages cross between shards meanwhile, so only a copy of one instant has no gap or overlap."""
    url = new_database()
    nodes = [start_server(store=url) for _ in range(2)]
    with contextlib.closing(Load(nodes, reads=False)) as load:
        wait_until(lambda: len(load.acknowledged) > 300)
        before = set(load.acknowledged)
        nodes[1].cli("backup", str(tmp_path / "backup"))
    restore(tmp_path / "backup", tmp_path / "new", tmp_path)
    load.check_copy(start_server(store=str(tmp_path / "new")), before)


def test_a_damaged_backup_or_a_used_store_is_refused_and_nothing_changes(server, tmp_path):
    url, file = create_queue(server.sqs, "orders"), tmp_path / "backup"
    assert "key" not in server.cli("backup", str(file)).removeprefix(str(file))
    (tmp_path / "cut").write_bytes(file.read_bytes()[:-1])
    assert "damaged or cut short" in restore(tmp_path / "cut", "new", tmp_path, status=1)
    assert "not a file that `queuebridge backup` wrote" in restore(sys.executable, "new", tmp_path, status=1)
    assert "No such file" in restore("missing", "new", tmp_path, status=1)
    assert not (tmp_path / "new").exists()
    assert "in memory" in restore(file, "memory", tmp_path, status=1)
    server.sqs.send_message(QueueUrl=url, MessageBody="kept")
    server.stop()
    assert "has been used" in restore(file, server.store, tmp_path, status=1)
    server.restart()
    assert depth(server.sqs, url) == 1


def test_no_server_starts_on_a_restore_that_did_not_finish(server, new_database, tmp_path):
    create_queue(server.sqs, "orders")
    server.cli("backup", str(tmp_path / "backup"))
    url = new_database()
    restore(tmp_path / "backup", url, tmp_path)
    postgres.query(url, "TRUNCATE queuebridge_records; ALTER TABLE queuebridge_records ADD CHECK (space = 0)")
    assert "violates check constraint" in restore(tmp_path / "backup", url, tmp_path, status=1)
    assert "has not finished" in refusal(store=url)

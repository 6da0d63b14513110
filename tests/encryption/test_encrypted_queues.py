"""Queues with KmsMasterKeyId, and what moves between them."""

import contextlib
import hashlib
import json

import pytest
from botocore.exceptions import ClientError
from encryption_support import (
    PLAINTEXT,
    ROLE,
    bus,
    is_stored,
    key,
    material,
    put,
    queue,
    reload_with,
    restart_with,
    undelivered,
)

from harness import ACCOUNT, REGION, create_queue, depth, receive, redrive_policy, wait_until

ATTRIBUTES = {"card": {"DataType": "String", "StringValue": PLAINTEXT}}


def send(server, url, **options):
    return server.sqs.send_message(QueueUrl=url, MessageBody=PLAINTEXT, MessageAttributes=ATTRIBUTES, **options)


def expect(server, url, **options):
    """The next message, which is the one that `send` sends."""
    [message] = receive(server.sqs, url, **options)
    assert (message["Body"], message["MessageAttributes"]) == (PLAINTEXT, ATTRIBUTES)
    assert message["MD5OfBody"] == hashlib.md5(PLAINTEXT.encode()).hexdigest()
    return message["Attributes"]


def test_no_stored_byte_shows_a_message_wherever_it_goes(start_durable_server):
    server = start_durable_server("--test-clock", config="shards = 3\n" + key() + key("other"))
    dead, dead_arn = queue(server, "dead")
    url, arn = queue(server, "work", KmsMasterKeyId="alias/main", RedrivePolicy=redrive_policy(server.sqs, dead, 1))
    send(server, url, DelaySeconds=600)
    assert not is_stored(server)
    server.advance("10m")
    expect(server, url, VisibilityTimeout=0)
    assert "Messages" not in server.sqs.receive_message(QueueUrl=url)
    assert expect(server, dead, VisibilityTimeout=0)["DeadLetterQueueSourceArn"] == arn
    assert not is_stored(server)

    moved, moved_arn = queue(server, "moved")
    server.sqs.start_message_move_task(SourceArn=dead_arn, DestinationArn=moved_arn)
    expect(server, moved, VisibilityTimeout=0)
    assert not is_stored(server)
    piped, piped_arn = queue(server, "piped")
    server.pipes.create_pipe(Name="p", RoleArn=ROLE, Source=moved_arn, Target=piped_arn)
    assert json.loads(receive(server.sqs, piped)[0]["Body"])["body"] == PLAINTEXT
    assert not is_stored(server)

    send(server, create_queue(server.sqs, "control", SqsManagedSseEnabled=True))
    assert is_stored(server)


def test_content_based_deduplication_stores_no_hash_and_outlasts_a_rotation(start_durable_server):
    server = start_durable_server(config=key())
    url = create_queue(server.sqs, "work.fifo", KmsMasterKeyId="main", ContentBasedDeduplication=True)
    first = send(server, url, MessageGroupId="g")
    restart_with(server, key(versions=(1, 2)))
    assert send(server, url, MessageGroupId="g")["MessageId"] == first["MessageId"]
    assert not is_stored(server)
    assert expect(server, url)["MessageDeduplicationId"] == hashlib.sha256(PLAINTEXT.encode()).hexdigest()


def test_a_dead_letter_takes_the_key_of_its_new_queue(start_durable_server):
    server = start_durable_server(config=key())
    dead, _ = queue(server, "dead", KmsMasterKeyId="main")
    url, arn = queue(server, "work", RedrivePolicy=redrive_policy(server.sqs, dead, 1))
    send(server, url)
    expect(server, url, VisibilityTimeout=0)
    assert "Messages" not in server.sqs.receive_message(QueueUrl=url)
    assert expect(server, dead, VisibilityTimeout=0)["DeadLetterQueueSourceArn"] == arn
    server.sqs.set_queue_attributes(QueueUrl=dead, Attributes={"KmsMasterKeyId": ""})
    restart_with(server, "")
    with pytest.raises(server.sqs.exceptions.KmsNotFound):
        server.sqs.receive_message(QueueUrl=dead)


@pytest.mark.parametrize("source_key", [{}, {"KmsMasterKeyId": "main"}])
def test_a_fifo_dead_letter_keeps_its_deduplication_id_and_moves_back(start_server, source_key):
    server = start_server(config=key())
    dead, dead_arn = queue(server, "dead.fifo", KmsMasterKeyId="main")
    url, _ = queue(server, "work.fifo", RedrivePolicy=redrive_policy(server.sqs, dead, 1), **source_key)
    sent = send(server, url, MessageGroupId="g", MessageDeduplicationId="d")
    expect(server, url, VisibilityTimeout=0)
    assert "Messages" not in server.sqs.receive_message(QueueUrl=url)
    assert expect(server, dead, VisibilityTimeout=0)["MessageDeduplicationId"] == sent["MessageId"]
    server.sqs.start_message_move_task(SourceArn=dead_arn)
    assert expect(server, url)["MessageGroupId"] == "g"


def test_a_rules_event_for_a_queue_whose_key_is_disabled_is_kept(start_server):
    server = start_server(config=key() + key("other"))
    work, work_arn = queue(server, "work", KmsMasterKeyId="other")
    bus(server, {"Arn": work_arn})
    reload_with(server, key() + key("other", disabled=True))
    event_id = put(server)["EventId"]
    assert "other is disabled" in undelivered(server)[0]["error_message"]
    reload_with(server, key() + key("other"))
    server.cli("undelivered", "redrive")
    assert json.loads(receive(server.sqs, work)[0]["Body"])["id"] == event_id and not is_stored(server)


@pytest.mark.parametrize("change_keys", [restart_with, reload_with])
def test_a_receive_that_cannot_decrypt_costs_nothing(start_durable_server, change_keys):
    server = start_durable_server(config=key())
    dead, _ = queue(server, "dead")
    url, _ = queue(server, "work", KmsMasterKeyId="alias/main", RedrivePolicy=redrive_policy(server.sqs, dead, 1))
    send(server, url)
    for config, error in [(key(disabled=True), "KmsDisabled"), ("", "KmsNotFound")]:
        change_keys(server, config)
        for call in (lambda: send(server, url), lambda: server.sqs.receive_message(QueueUrl=url)):
            with pytest.raises(getattr(server.sqs.exceptions, error), match="main"):
                call()
    wrong = key().replace(material("main1"), material("wrong"))
    for config, reason in [(key(versions=(2,)), "Version 1 of the key main is not conf"), (wrong, "is not the one")]:
        change_keys(server, config)
        with pytest.raises(server.sqs.exceptions.KmsNotFound, match=reason):
            server.sqs.receive_message(QueueUrl=url)
    change_keys(server, key(versions=(1, 2)))
    assert expect(server, url, delete=True)["ApproximateReceiveCount"] == "1"
    send(server, url)
    change_keys(server, key(versions=(2,)))
    expect(server, url)
    assert depth(server.sqs, dead) == 0


@pytest.mark.parametrize("reader", ["client", "pipe"])
@pytest.mark.parametrize("name", ["work", "work.fifo"])
def test_what_cannot_be_decrypted_holds_up_only_its_fifo_group(start_server, name, reader):
    def send_in(group, body):
        ids = {"MessageGroupId": group, "MessageDeduplicationId": body} if is_fifo else {}
        server.sqs.send_message(QueueUrl=url, MessageBody=body, **ids)

    def has_read(expected):
        with contextlib.suppress(server.sqs.exceptions.KmsNotFound):
            for message in server.sqs.receive_message(QueueUrl=out, MaxNumberOfMessages=10).get("Messages", []):
                server.sqs.delete_message(QueueUrl=out, ReceiptHandle=message["ReceiptHandle"])
                read.append(message["Body"])
        return sorted(read) == sorted(expected)

    server, is_fifo, read = start_server("--test-clock", config=key()), name.endswith(".fifo"), []
    url, arn = queue(server, name, KmsMasterKeyId="main")
    old = [f"old{number}" for number in range(12)]
    for body in old:
        send_in("a", body)
    reload_with(server, key(versions=(2,)))
    send_in("a", "same")
    send_in("b", "other")
    out = url
    if reader == "pipe":
        out, out_arn = queue(server, "out")
        as_is = {"InputTemplate": "<$.body>"}
        server.pipes.create_pipe(Name="p", RoleArn=ROLE, Source=arn, Target=out_arn, TargetParameters=as_is)
    wait_until(lambda: has_read(["other"] if is_fifo else ["same", "other"]), timeout=10)
    reload_with(server, key(versions=(1, 2)))
    server.advance(31)
    wait_until(lambda: has_read([*old, "same", "other"]))
    assert not (is_fifo and reader == "client") or read == ["other", *old, "same"]


def test_keys_come_from_files_and_variables_and_have_four_names(start_server, tmp_path):
    (tmp_path / "main.key").write_text(material("file") + "\n")
    config = key(versions=()) + 'versions = { 1 = { file = "../main.key" }, 2 = { env = "MAIN" } }'
    server = start_server(config=config, env={"MAIN": material("variable")})
    prefix = f"arn:aws:kms:{REGION}:{ACCOUNT}:"
    for number, name in enumerate(["main", "alias/main", f"{prefix}key/main", f"{prefix}alias/main"]):
        url = create_queue(server.sqs, f"q{number}", KmsMasterKeyId=name)
        send(server, url)
        expect(server, url)
    assert not is_stored(server)


def test_a_pipe_waits_for_the_key_of_its_source(start_server):
    server = start_server(config=key())
    source, source_arn = queue(server, "source", KmsMasterKeyId="main")
    target, target_arn = queue(server, "target")
    send(server, source)
    restart_with(server, key(versions=(2,)))
    server.pipes.create_pipe(Name="p", RoleArn=ROLE, Source=source_arn, Target=target_arn)
    wait_until(lambda: "Version 1" in server.pipes.describe_pipe(Name="p").get("StateReason", ""))
    restart_with(server, key(versions=(1, 2)))
    assert json.loads(receive(server.sqs, target)[0]["Body"])["attributes"]["ApproximateReceiveCount"] == "1"


@pytest.mark.parametrize("change_keys", [restart_with, reload_with])
def test_a_pipe_is_sealed_and_never_runs_without_its_filters(start_durable_server, change_keys):
    server = start_durable_server(config=key())
    (source, source_arn), (target, target_arn) = queue(server, "source"), queue(server, "target")
    server.pipes.create_pipe(
        Name="p",
        RoleArn=ROLE,
        Source=source_arn,
        SourceParameters={"FilterCriteria": {"Filters": [{"Pattern": json.dumps({"body": ["yes", PLAINTEXT]})}]}},
        Target=target_arn,
        TargetParameters={"InputTemplate": f"{PLAINTEXT} <$.body>"},
        KmsKeyIdentifier="alias/main",
    )
    change_keys(server, "")
    wait_until(lambda: server.pipes.list_pipes()["Pipes"][0]["CurrentState"] == "START_FAILED")
    for call in (server.pipes.describe_pipe, server.pipes.stop_pipe):
        with pytest.raises(ClientError, match="main is not configured"):
            call(Name="p")
    for body in ("no", "yes"):
        server.sqs.send_message(QueueUrl=source, MessageBody=body)
    change_keys(server, key())
    assert receive(server.sqs, target)[0]["Body"] == f"{PLAINTEXT} yes"
    assert depth(server.sqs, target) == 1 and not is_stored(server)
    assert server.pipes.describe_pipe(Name="p")["KmsKeyIdentifier"] == "alias/main"

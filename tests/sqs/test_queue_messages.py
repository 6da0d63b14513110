"""What a queue keeps, for how long, and whose turn it is."""

import hashlib

import pytest
from sqs_support import bodies, counts, drain, fill, poll, send

from harness import create_queue
from harness.raw import refused

MIB = 1 << 20
BACKLOG = 20_000


@pytest.mark.parametrize("suffix", ["", ".fifo"])
def test_messages_expire_under_the_present_retention_period(start_server, suffix):
    server = start_server("--test-clock")
    url = create_queue(server.sqs, f"orders{suffix}", MessageRetentionPeriod=3000)
    for body in "abc":
        send(server.sqs, url, body)
        server.advance(1200)
    assert bodies(poll(server.sqs, url, VisibilityTimeout=0)) == ["b", "c"]
    server.sqs.set_queue_attributes(QueueUrl=url, Attributes={"MessageRetentionPeriod": "60"})
    server.advance(120)
    assert counts(server.sqs, url) == (0, 0, 0)


def test_a_purge_takes_hidden_and_delayed_messages_and_deduplication_ids(start_server):
    server = start_server("--test-clock")
    url, fifo = create_queue(server.sqs, "orders"), create_queue(server.sqs, "orders.fifo")
    send(server.sqs, url)
    poll(server.sqs, url)
    send(server.sqs, url, DelaySeconds=60)
    for one in (url, fifo):
        send(server.sqs, one)
        server.sqs.purge_queue(QueueUrl=one)
    send(server.sqs, fifo)
    server.advance(60)
    assert (drain(server.sqs, url), drain(server.sqs, fifo)) == ([], ["a"])


def test_limits_can_be_changed(start_server):
    limits = "queue_name_reuse_seconds = 0\npurge_interval_seconds = 0\ndelay_seconds = 3600\nretention_seconds = 7200"
    sqs = start_server(config=f"[limits]\n{limits}").sqs
    sqs.delete_queue(QueueUrl=create_queue(sqs, "orders"))
    url = create_queue(sqs, "orders", DelaySeconds=3600)
    sqs.purge_queue(QueueUrl=url)
    sqs.purge_queue(QueueUrl=url)
    send(sqs, url, DelaySeconds=3600)
    with refused("InvalidAttributeValue"):
        sqs.set_queue_attributes(QueueUrl=url, Attributes={"MessageRetentionPeriod": "7201"})


def test_a_noisy_tenant_does_not_delay_a_quiet_one(start_server):
    server = start_server(store="memory")
    url = create_queue(server.sqs, "orders", VisibilityTimeout=600)
    fill(server, url, range(BACKLOG), "noisy")
    for _ in range(4):
        assert poll(server.sqs, url)
    fill(server, url, ["quiet-1", "quiet-2"], "quiet")
    assert bodies(poll(server.sqs, url))[:2] == ["quiet-1", "quiet-2"]


def test_a_blocked_group_does_not_delay_the_others(server):
    url = create_queue(server.sqs, "orders.fifo", VisibilityTimeout=600)
    fill(server, url, range(BACKLOG), "blocked")
    [first] = poll(server.sqs, url, MaxNumberOfMessages=1)
    fill(server, url, "ab", "free")
    server.restart()
    assert drain(server.sqs, url) == ["a", "b"]
    server.sqs.delete_message(QueueUrl=url, ReceiptHandle=first["ReceiptHandle"])
    assert bodies(poll(server.sqs, url, MaxNumberOfMessages=1)) == ["1"]


@pytest.mark.parametrize("character", ["x", "\r", "é", "😀"])
def test_a_body_of_one_mebibyte_comes_back_whole(server, character):
    url, body = create_queue(server.sqs, "orders"), character * (MIB // len(character.encode()))
    assert send(server.sqs, url, body)["MD5OfMessageBody"] == hashlib.md5(body.encode()).hexdigest()
    with refused("InvalidParameterValue", "shorter than 1048576 bytes"):
        send(server.sqs, url, body, MessageAttributes={"a": {"DataType": "String", "StringValue": "b"}})
    server.restart()
    assert drain(server.sqs, url) == [body]


def test_sends_fail_while_the_queue_names_a_key_that_is_not_configured(server):
    url = create_queue(server.sqs, "orders", KmsMasterKeyId="alias/orders")
    with pytest.raises(server.sqs.exceptions.KmsNotFound, match="alias/orders"):
        send(server.sqs, url)
    for attributes in ({"KmsMasterKeyId": "alias/aws/sqs"}, {"KmsMasterKeyId": "k"}, {"SqsManagedSseEnabled": "true"}):
        server.sqs.set_queue_attributes(QueueUrl=url, Attributes=attributes)
        result = server.sqs.send_message_batch(QueueUrl=url, Entries=[{"Id": "1", "MessageBody": "a"}])
        assert ("Failed" in result) == (attributes == {"KmsMasterKeyId": "k"})


def test_a_returning_message_goes_behind_those_that_it_kept_waiting_and_ahead_of_later_ones(start_server):
    server = start_server("--test-clock")
    url = create_queue(server.sqs, "orders")
    fill(server, url, ["returning", "waiting"])
    server.advance(1)
    poll(server.sqs, url, MaxNumberOfMessages=1)
    server.advance(1)
    send(server.sqs, url, "later")
    server.advance(30)
    assert drain(server.sqs, url) == ["waiting", "returning", "later"]


def test_a_number_loses_its_spare_zeros_and_each_digest_fits_what_the_client_holds(server):
    def attributes(number):
        return {"n": {"DataType": "Number.id", "StringValue": number}, "s": {"DataType": "String", "StringValue": "00"}}

    url = create_queue(server.sqs, "orders")
    padded, plain = (send(server.sqs, url, MessageAttributes=attributes(n)) for n in ("-00120.50", "-120.5"))
    assert padded["MD5OfMessageAttributes"] != plain["MD5OfMessageAttributes"]
    received = [(one["MessageAttributes"], one["MD5OfMessageAttributes"]) for one in poll(server.sqs, url)]
    assert received == 2 * [(attributes("-120.5"), plain["MD5OfMessageAttributes"])]


def test_an_idle_shard_does_not_pause_retention_after_a_restart(start_server):
    server = start_server("--test-clock", config="shards = 4")
    # Enough queues to write to every shard. Each round then leaves all but one shard idle for two hours.
    urls = [create_queue(server.sqs, f"orders-{number}", MessageRetentionPeriod=600) for number in range(12)]
    for url in urls[:3]:
        server.advance(7200)
        send(server.sqs, url)
        server.restart()
        server.advance(700)
        assert counts(server.sqs, url) == (0, 0, 0)

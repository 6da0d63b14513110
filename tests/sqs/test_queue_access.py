"""Accounts, regions, policies and listings."""

import json

import pytest
from sqs_support import drain, poll, send

from harness import create_queue, queue_arn, raw
from harness.raw import refused

OTHER = "111122223333"


def set_policy(sqs, url, *statements):
    sqs.set_queue_attributes(QueueUrl=url, Attributes={"Policy": json.dumps({"Statement": statements})})


def test_each_account_and_region_has_its_own_queues(server):
    places = [{}, {"account": OTHER}, {"region": "cn-north-1"}]
    clients = [server.client("sqs", **place) for place in places]
    urls = [create_queue(sqs, "orders") for sqs in clients]
    for sqs, url in zip(clients, urls, strict=True):
        send(sqs, url, queue_arn(sqs, url))
        assert sqs.list_queues()["QueueUrls"] == [url]
    assert [drain(sqs, url) for sqs, url in zip(clients, urls, strict=True)] == [
        ["arn:aws:sqs:us-east-1:000000000000:orders"],
        [f"arn:aws:sqs:us-east-1:{OTHER}:orders"],
        ["arn:aws-cn:sqs:cn-north-1:000000000000:orders"],
    ]


def test_a_configured_domain_puts_the_region_in_the_url(start_server):
    server = start_server(config='queue_url_domain = "localhost:4566"')
    sqs = server.client("sqs", region="eu-west-1")
    url = create_queue(sqs, "orders")
    assert url == "http://sqs.eu-west-1.localhost:4566/000000000000/orders"
    host = {"Host": "sqs.eu-west-1.localhost:4566"}
    assert raw.request(server, "GET", "/000000000000/orders?Action=SendMessage&MessageBody=a", headers=host)[0] == 200
    assert drain(sqs, url) == ["a"]


def test_the_word_queue_in_a_url_stands_for_the_callers_account(server):
    own, other = server.sqs, server.client("sqs", account=OTHER)
    urls = [create_queue(sqs, "orders") for sqs in (own, other)]
    other.send_message(QueueUrl=f"{server.url}/queue/orders", MessageBody="b")
    assert raw.request(server, "GET", "/queue/orders?Action=SendMessage&MessageBody=a")[0] == 200
    assert [drain(own, urls[0]), drain(other, urls[1])] == [["a"], ["b"]]


@pytest.mark.parametrize("policies", ["enforce", "warn"])
def test_another_account_can_do_only_what_it_is_permitted(start_server, policies):
    server = start_server("--policies", policies)
    url, other = create_queue(server.sqs, "orders"), server.client("sqs", account=OTHER)
    with refused("AccessDenied"):
        send(other, url)
    with refused("NonExistentQueue"):
        other.get_queue_url(QueueName="orders", QueueOwnerAWSAccountId="000000000000")
    server.sqs.add_permission(QueueUrl=url, Label="in", AWSAccountIds=[OTHER], Actions=["SendMessage", "GetQueueUrl"])
    assert other.get_queue_url(QueueName="orders", QueueOwnerAWSAccountId="000000000000")["QueueUrl"] == url
    other.send_message_batch(QueueUrl=url, Entries=[{"Id": "1", "MessageBody": "a"}])
    assert poll(server.sqs, url)[0]["Attributes"]["SenderId"] == OTHER
    with refused("AccessDenied"):
        poll(other, url)
    with refused("AccessDenied"):
        send(server.client("sqs", account="444455556666"), url)
    server.sqs.remove_permission(QueueUrl=url, Label="in")
    with refused("AccessDenied"):
        send(other, url)


def test_no_policy_lets_another_account_manage_a_queue(server):
    url, other = create_queue(server.sqs, "orders"), server.client("sqs", account=OTHER)
    set_policy(server.sqs, url, {"Effect": "Allow", "Principal": "*", "Action": "sqs:*"})
    send(other, url)
    assert drain(other, url) == ["a"]
    for call in [
        lambda: other.delete_queue(QueueUrl=url),
        lambda: other.set_queue_attributes(QueueUrl=url, Attributes={"Policy": ""}),
        lambda: other.tag_queue(QueueUrl=url, Tags={"a": "b"}),
        lambda: other.list_queue_tags(QueueUrl=url),
        lambda: other.add_permission(QueueUrl=url, Label="in", AWSAccountIds=[OTHER], Actions=["*"]),
        lambda: other.start_message_move_task(SourceArn=queue_arn(other, url)),
    ]:
        with refused("AccessDenied"):
            call()


def test_a_deny_binds_the_owner_who_can_still_mend_it(server):
    url, deny = create_queue(server.sqs, "orders"), {"Effect": "Deny", "Principal": "*", "Action": "sqs:*"}
    set_policy(server.sqs, url, deny)
    with refused("AccessDenied", "explicit deny"):
        send(server.sqs, url)
    set_policy(server.sqs, url, deny | {"Condition": {"Bool": {"aws:SecureTransport": "false"}}})
    send(server.sqs, url)


def test_a_policy_is_bounded(server):
    url, allow = create_queue(server.sqs, "orders"), {"Effect": "Allow", "Principal": "*", "Action": "sqs:*"}
    for what, statements in {
        "bytes": [allow | {"Sid": "s" * 8192}],
        "statements": [allow] * 21,
        "principals": [allow | {"Principal": {"AWS": [f"{number:012}" for number in range(51)]}}],
        "conditions": [allow | {"Condition": {"StringEquals": {f"key{number}": "a" for number in range(11)}}}],
    }.items():
        with refused("OverLimit", what):
            set_policy(server.sqs, url, *statements)
    with refused("OverLimit", "Actions"):
        server.sqs.add_permission(QueueUrl=url, Label="in", AWSAccountIds=[OTHER], Actions=["SendMessage"] * 8)
    with refused("InvalidParameterValue", "Only the queue owner"):
        server.sqs.add_permission(QueueUrl=url, Label="in", AWSAccountIds=[OTHER], Actions=["DeleteQueue"])


def test_pages_neither_skip_nor_repeat_when_queues_are_deleted(server):
    sqs = server.sqs
    urls = [create_queue(sqs, name) for name in ("a1", "a2", "a3", "a4", "b")]
    first = sqs.list_queues(QueueNamePrefix="a", MaxResults=2)
    sqs.delete_queue(QueueUrl=urls[1])
    second = sqs.list_queues(QueueNamePrefix="a", MaxResults=2, NextToken=first["NextToken"])
    assert first["QueueUrls"] + second["QueueUrls"] == urls[:4]
    assert "NextToken" not in second
    for token in (first["NextToken"], "?"):
        with refused("InvalidParameterValue", "NextToken"):
            server.client("sqs", account=OTHER).list_queues(MaxResults=2, NextToken=token)

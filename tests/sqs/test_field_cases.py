"""Faults that users of other SQS servers have reported."""

import json

import boto3

from harness import create_queue, depth, queue_arn, receive, redrive_policy


def test_a_waiting_receive_returns_a_message_when_its_delay_ends(server):
    url = create_queue(server.sqs, "orders")
    server.sqs.send_message(QueueUrl=url, MessageBody="late", DelaySeconds=2)
    [message] = server.sqs.receive_message(QueueUrl=url, WaitTimeSeconds=10, AttributeNames=["All"])["Messages"]
    times = message["Attributes"]
    assert int(times["ApproximateFirstReceiveTimestamp"]) - int(times["SentTimestamp"]) >= 2000


def test_a_fifo_batch_is_numbered_and_delivered_in_entry_order(server):
    url = create_queue(server.sqs, "orders.fifo", ContentBasedDeduplication=True)
    entries = [{"Id": f"e{9 - n}", "MessageBody": str(n), "MessageGroupId": "g"} for n in range(10)]
    sent = server.sqs.send_message_batch(QueueUrl=url, Entries=entries)["Successful"]
    numbers = [int(entry["SequenceNumber"]) for entry in sent]
    assert [entry["Id"] for entry in sent] == [entry["Id"] for entry in entries]
    assert numbers == sorted(set(numbers))
    received = receive(server.sqs, url, 10)
    assert [message["Body"] for message in received] == list("0123456789")
    assert [int(message["Attributes"]["SequenceNumber"]) for message in received] == numbers


def test_a_standard_queue_takes_a_group_id(server):
    url = create_queue(server.sqs, "orders")
    assert "SequenceNumber" not in server.sqs.send_message(QueueUrl=url, MessageBody="a", MessageGroupId="tenant-1")
    assert receive(server.sqs, url)[0]["Attributes"]["MessageGroupId"] == "tenant-1"


def test_the_deduplication_scope_decides_whether_groups_share_ids(server):
    scope = {"DeduplicationScope": "messageGroup", "FifoThroughputLimit": "perMessageGroupId"}
    urls = [create_queue(server.sqs, "by-group.fifo", **scope), create_queue(server.sqs, "by-queue.fifo")]
    for url in urls:
        for group in "ab":
            server.sqs.send_message(QueueUrl=url, MessageBody=group, MessageGroupId=group, MessageDeduplicationId="d")
    assert [depth(server.sqs, url) for url in urls] == [2, 1]
    assert receive(server.sqs, urls[1])[0]["Body"] == "a"


def test_a_deduplication_id_outlives_its_message(server):
    url = create_queue(server.sqs, "orders.fifo")
    message = {"QueueUrl": url, "MessageBody": "a", "MessageGroupId": "g", "MessageDeduplicationId": "d"}
    first = server.sqs.send_message(**message)
    receive(server.sqs, url, delete=True)
    second = server.sqs.send_message(**message)
    assert (second["MessageId"], second["SequenceNumber"]) == (first["MessageId"], first["SequenceNumber"])
    assert depth(server.sqs, url) == 0


def test_attributes_read_back_as_set(server):
    sqs = server.sqs
    dead = create_queue(sqs, "dead.fifo")
    created = {"ReceiveMessageWaitTimeSeconds": "1", "MaximumMessageSize": "16384", "SqsManagedSseEnabled": "true"}
    url = create_queue(sqs, "orders.fifo", **created)
    texts = {
        "DelaySeconds": "900",
        "MessageRetentionPeriod": "1209600",
        "VisibilityTimeout": "43200",
        "KmsDataKeyReusePeriodSeconds": "60",
        "ContentBasedDeduplication": "true",
        "DeduplicationScope": "messageGroup",
        "FifoThroughputLimit": "perMessageGroupId",
    }
    documents = {
        "RedriveAllowPolicy": json.dumps({"redrivePermission": "byQueue", "sourceQueueArns": [queue_arn(sqs, dead)]}),
        "RedrivePolicy": redrive_policy(sqs, dead, 3),
        "Policy": json.dumps({"Statement": [{"Effect": "Allow", "Principal": "*", "Action": "sqs:SendMessage"}]}),
    }
    sqs.set_queue_attributes(QueueUrl=url, Attributes=texts | documents)
    server.restart()
    read = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]
    assert read.items() >= (created | texts).items()
    assert all(json.loads(read[name]) == json.loads(text) for name, text in documents.items())

    sqs.set_queue_attributes(QueueUrl=url, Attributes=dict.fromkeys(documents, ""))
    assert "Attributes" not in sqs.get_queue_attributes(QueueUrl=url, AttributeNames=list(documents))


def test_each_caller_gets_a_url_with_the_host_that_it_used(server):
    by_address = create_queue(server.sqs, "orders")
    endpoint = f"http://localhost:{server.port}"
    other = boto3.client("sqs", "us-east-1", endpoint_url=endpoint, aws_access_key_id="a", aws_secret_access_key="b")
    by_name = other.get_queue_url(QueueName="orders")["QueueUrl"]
    assert (by_address, by_name) == (f"{server.url}/000000000000/orders", f"{endpoint}/000000000000/orders")
    other.send_message(QueueUrl=by_address, MessageBody="a")
    assert receive(server.sqs, by_name)[0]["Body"] == "a"

"""What the SQS tests share."""

import json
import socket

from harness import create_queue, queue_arn, raw, redrive_policy, wait_until


def send(sqs, url, body="a", **options):
    """A FIFO message gets the group `g`, and its body as its deduplication id, unless told otherwise."""
    if url.endswith(".fifo"):
        options = {"MessageGroupId": "g", "MessageDeduplicationId": body} | options
    return sqs.send_message(QueueUrl=url, MessageBody=body, **options)


def fill(server, url, bodies, group=None):
    """Sends many messages in order, faster than boto3 can."""
    entries = [{"Id": str(number), "MessageBody": str(body)} for number, body in enumerate(bodies)]
    for entry in entries:
        entry |= {"MessageGroupId": group} if group else {}
        entry |= {"MessageDeduplicationId": entry["MessageBody"]} if url.endswith(".fifo") else {}
    connection = raw.connect(server)
    for start in range(0, len(entries), 10):
        body = json.dumps({"QueueUrl": url, "Entries": entries[start : start + 10]})
        connection.request("POST", "/", body, {"X-Amz-Target": "AmazonSQS.SendMessageBatch"})
        assert list(json.load(connection.getresponse())) == ["Successful"]
    connection.close()


def poll(sqs, url, **options):
    """One short poll."""
    options = {"MaxNumberOfMessages": 10, "AttributeNames": ["All"], "MessageAttributeNames": ["All"]} | options
    return sqs.receive_message(QueueUrl=url, **options).get("Messages", [])


def bodies(messages):
    return [message["Body"] for message in messages]


def drain(sqs, url):
    """Receives and deletes all that is visible, and returns the bodies."""
    found = []
    while batch := poll(sqs, url):
        found += bodies(batch)
        entries = [{"Id": str(n), "ReceiptHandle": message["ReceiptHandle"]} for n, message in enumerate(batch)]
        assert "Failed" not in sqs.delete_message_batch(QueueUrl=url, Entries=entries)
    return found


def counts(sqs, url):
    """Visible, in flight and delayed."""
    attributes = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]
    return tuple(int(attributes[f"ApproximateNumberOfMessages{state}"]) for state in ("", "NotVisible", "Delayed"))


def with_dead_letters(sqs, suffix="", max_receive_count=1):
    """The URLs of a queue and of its dead-letter queue."""
    dead = create_queue(sqs, f"dead{suffix}")
    return create_queue(sqs, f"orders{suffix}", RedrivePolicy=redrive_policy(sqs, dead, max_receive_count)), dead


def move(sqs, source, destination=None, rate=None):
    """Starts a move task, and returns its handle."""
    options = {"DestinationArn": queue_arn(sqs, destination)} if destination else {}
    options |= {"MaxNumberOfMessagesPerSecond": rate} if rate else {}
    return sqs.start_message_move_task(SourceArn=queue_arn(sqs, source), **options)["TaskHandle"]


def move_tasks(sqs, source):
    return sqs.list_message_move_tasks(SourceArn=queue_arn(sqs, source), MaxResults=10).get("Results", [])


def ended_task(sqs, source):
    wait_until(lambda: move_tasks(sqs, source)[0]["Status"] != "RUNNING", "the move task to end")
    return move_tasks(sqs, source)[0]


def hang_up(connection):
    """Abandons a request, and waits until the server has closed its side too."""
    connection.sock.shutdown(socket.SHUT_WR)
    assert connection.sock.recv(1) == b""
    connection.close()

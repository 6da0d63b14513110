"""Makes every SQS call with the boto3 that runs it, and prints the protocol that it spoke."""

import json
import os

import boto3

sqs = boto3.client("sqs", endpoint_url=os.environ["AWS_ENDPOINT_URL"])
called = set()
sqs.meta.events.register("before-call", lambda model, **_: called.add(model.name))

BODY = "<é & 😀>\r\n\t+%20"
ATTRIBUTES = {
    "text": {"DataType": "String.label", "StringValue": BODY},
    "bytes": {"DataType": "Binary", "BinaryValue": bytes(range(256))},
}


def attribute(url, name):
    return sqs.get_queue_attributes(QueueUrl=url, AttributeNames=[name])["Attributes"][name]


def receive(url):
    options = {"AttributeNames": ["All"], "MessageAttributeNames": ["All"], "MaxNumberOfMessages": 10}
    return sqs.receive_message(QueueUrl=url, **options).get("Messages", [])


def entries(messages, **more):
    return [{"Id": message["MessageId"], "ReceiptHandle": message["ReceiptHandle"], **more} for message in messages]


def manage(url, dead):
    assert sqs.get_queue_url(QueueName="orders")["QueueUrl"] == url
    pages = sqs.get_paginator("list_queues").paginate(PaginationConfig={"PageSize": 1})
    assert [page["QueueUrls"] for page in pages] == [[dead], [url]]
    sqs.tag_queue(QueueUrl=url, Tags={"a": "1", "b": ""})
    sqs.untag_queue(QueueUrl=url, TagKeys=["a"])
    assert sqs.list_queue_tags(QueueUrl=url)["Tags"] == {"team": "shop", "b": ""}
    sqs.add_permission(QueueUrl=url, Label="partner", AWSAccountIds=["111122223333"], Actions=["SendMessage"])
    assert json.loads(attribute(url, "Policy"))["Statement"][0]["Sid"] == "partner"
    sqs.remove_permission(QueueUrl=url, Label="partner")


def exchange(url):
    sent = sqs.send_message(QueueUrl=url, MessageBody=BODY, MessageAttributes=ATTRIBUTES)
    [message] = receive(url)
    assert (message["Body"], message["MessageAttributes"]) == (BODY, ATTRIBUTES)
    assert message["MD5OfMessageAttributes"] == sent["MD5OfMessageAttributes"]
    sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])

    batch = [{"Id": name, "MessageBody": body} for name, body in {"a": "1", "b": "\0", "c": "3"}.items()]
    result = sqs.send_message_batch(QueueUrl=url, Entries=batch)
    assert [(entry["Id"], entry["SenderFault"]) for entry in result["Failed"]] == [("b", True)]
    sqs.change_message_visibility_batch(QueueUrl=url, Entries=entries(receive(url), VisibilityTimeout=0))
    again = receive(url)
    assert [message["Attributes"]["ApproximateReceiveCount"] for message in again] == ["2", "2"]
    assert len(sqs.delete_message_batch(QueueUrl=url, Entries=entries(again))["Successful"]) == 2


def redrive(url, dead):
    arn = attribute(dead, "QueueArn")
    policy = json.dumps({"deadLetterTargetArn": arn, "maxReceiveCount": 1})
    sqs.set_queue_attributes(QueueUrl=url, Attributes={"RedrivePolicy": policy})
    assert sqs.list_dead_letter_source_queues(QueueUrl=dead)["queueUrls"] == [url]
    sqs.send_message(QueueUrl=url, MessageBody="poison")
    sqs.change_message_visibility(QueueUrl=url, ReceiptHandle=receive(url)[0]["ReceiptHandle"], VisibilityTimeout=0)
    assert receive(url) == []
    assert (
        sqs.receive_message(QueueUrl=dead, WaitTimeSeconds=20, VisibilityTimeout=0)["Messages"][0]["Body"] == "poison"
    )

    # Enough for the task to be still running when it is cancelled.
    for _ in range(10):
        sqs.send_message_batch(QueueUrl=dead, Entries=[{"Id": name, "MessageBody": name} for name in "0123456789"])
    to = {"DestinationArn": attribute(url, "QueueArn"), "MaxNumberOfMessagesPerSecond": 1}
    sqs.cancel_message_move_task(TaskHandle=sqs.start_message_move_task(SourceArn=arn, **to)["TaskHandle"])
    [task] = sqs.list_message_move_tasks(SourceArn=arn)["Results"]
    assert (task["Status"], task["ApproximateNumberOfMessagesToMove"]) == ("CANCELLED", 101)


def remove(url):
    sqs.purge_queue(QueueUrl=url)
    assert attribute(url, "ApproximateNumberOfMessages") == "0"
    sqs.delete_queue(QueueUrl=url)
    try:
        receive(url)
    except sqs.exceptions.QueueDoesNotExist:
        return
    raise AssertionError("the queue is still there")


orders = sqs.create_queue(QueueName="orders", tags={"team": "shop"})["QueueUrl"]
dead_letters = sqs.create_queue(QueueName="dead")["QueueUrl"]
manage(orders, dead_letters)
exchange(orders)
redrive(orders, dead_letters)
remove(dead_letters)
assert called == set(sqs.meta.service_model.operation_names)
print(sqs.meta.service_model.protocol)

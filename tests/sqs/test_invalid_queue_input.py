"""Invalid input gets AWS's code, for the whole call or for the one entry, and changes nothing."""

import pytest
from sqs_support import bodies, counts, poll, send

from harness import create_queue
from harness.raw import refused


@pytest.fixture
def sqs(server):
    return server.client("sqs", validate=False)


def attribute(name="a", data_type="String", value="b"):
    return {"MessageAttributes": {name: {"DataType": data_type, "StringValue": value}}}


def test_queue_names_attributes_and_tags(sqs):
    for name in ["", "a" * 81, "a b", "a/b", "é", "a.fifo"]:
        with refused("InvalidParameterValue"):
            sqs.create_queue(QueueName=name)
    for name in ["a", ".fifo", "a" * 76 + ".fifo"]:
        with refused("InvalidParameterValue"):
            create_queue(sqs, name, FifoQueue=True)
    for code, name, value in [
        ("InvalidAttributeValue", "DelaySeconds", "901"),
        ("InvalidAttributeValue", "MaximumMessageSize", "1023"),
        ("InvalidAttributeValue", "MessageRetentionPeriod", "59"),
        ("InvalidAttributeValue", "ReceiveMessageWaitTimeSeconds", "-1"),
        ("InvalidAttributeValue", "VisibilityTimeout", "9" * 30),
        ("InvalidAttributeValue", "ContentBasedDeduplication", "yes"),
        ("InvalidAttributeValue", "FifoThroughputLimit", "perMessageGroupId"),
        ("InvalidAttributeValue", "Policy", "[" * 10_000),
        ("InvalidAttributeValue", "Policy", "[]"),
        ("InvalidAttributeValue", "Policy", '{"Statement":[]}' + " " * 70_000),
        ("InvalidParameterValue", "RedriveAllowPolicy", {"redrivePermission": "byQueue"}),
        ("InvalidAttributeName", "QueueArn", "a"),
    ]:
        with refused(code, name):
            create_queue(sqs, "orders.fifo", **{name: value})
    for tags in [{"": "a"}, {"k" * 129: "a"}, {"k": "v" * 257}, {"AWS:k": "a"}, {str(n): "a" for n in range(51)}]:
        with refused("InvalidParameterValue"):
            sqs.create_queue(QueueName="orders", tags=tags)
    assert "QueueUrls" not in sqs.list_queues()


def test_a_bad_message_fails_its_call_or_its_entry_alike(sqs):
    url = create_queue(sqs, "orders", MaximumMessageSize=1024)
    invalid = [
        {"MessageBody": "a" * 1025},
        {"DelaySeconds": 901},
        {"DelaySeconds": -1},
        {"MessageGroupId": "a b"},
        {"MessageDeduplicationId": "d"},
        {"MessageAttributes": {str(n): {"DataType": "String", "StringValue": "a"} for n in range(11)}},
        {"MessageSystemAttributes": {"SenderId": {"DataType": "String", "StringValue": "a"}}},
        *(attribute(name=name) for name in ["", "a..b", "aws.a", "a b", "a" * 257]),
        *(attribute(data_type=data_type) for data_type in ["Text", "Strings", "Binary", "Number"]),
        *(attribute(value=value) for value in ["", "\0"]),
    ]
    cases = [("MissingParameter", {"MessageBody": ""}), ("InvalidMessageContents", {"MessageBody": "\uffff"})]
    cases += [("InvalidParameterValue", options) for options in invalid]
    for code, options in cases:
        with refused(code):
            sqs.send_message(QueueUrl=url, **{"MessageBody": "a"} | options)
        entries = [{"Id": "bad", "MessageBody": "a"} | options, {"Id": "good", "MessageBody": "a"}]
        result = sqs.send_message_batch(QueueUrl=url, Entries=entries)
        assert [(entry["Id"], entry["Code"]) for entry in result["Failed"]] == [("bad", code)]
        assert [entry["Id"] for entry in result["Successful"]] == ["good"]
    assert counts(sqs, url) == (len(cases), 0, 0)


def test_a_bad_batch_fails_as_a_whole(sqs):
    url = create_queue(sqs, "orders")
    for call, entry in [
        (sqs.send_message_batch, {"MessageBody": "a"}),
        (sqs.delete_message_batch, {"ReceiptHandle": "a"}),
        (sqs.change_message_visibility_batch, {"ReceiptHandle": "a", "VisibilityTimeout": 0}),
    ]:
        for code, ids in {
            "EmptyBatchRequest": "",
            "TooManyEntriesInBatchRequest": "abcdefghijk",
            "BatchEntryIdsNotDistinct": "aba",
            "InvalidBatchEntryId": "a.",
        }.items():
            with refused(code):
                call(QueueUrl=url, Entries=[entry | {"Id": name} for name in ids])
    with refused("BatchRequestTooLong"):
        sqs.send_message_batch(QueueUrl=url, Entries=[{"Id": name, "MessageBody": "a" * 600_000} for name in "ab"])
    assert counts(sqs, url) == (0, 0, 0)


def test_receives_and_handles(sqs):
    url, other = create_queue(sqs, "orders.fifo"), create_queue(sqs, "other")
    send(sqs, url)
    for name, value in [
        ("MaxNumberOfMessages", 0),
        ("WaitTimeSeconds", 21),
        ("VisibilityTimeout", 43_201),
        ("ReceiveRequestAttemptId", "a b"),
    ]:
        with refused("InvalidParameterValue", name):
            poll(sqs, url, **{name: value})
    handle = poll(sqs, url, VisibilityTimeout=0)[0]["ReceiptHandle"]
    with refused("ReceiptHandleIsInvalid"):
        sqs.delete_message(QueueUrl=other, ReceiptHandle=handle)
    with refused("InvalidParameterValue", "expired"):
        sqs.delete_message(QueueUrl=url, ReceiptHandle=handle)
    assert bodies(poll(sqs, url)) == ["a"]

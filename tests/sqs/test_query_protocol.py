"""The Query protocol, as older SDKs and hand-written clients speak it."""

import hashlib
import struct
from urllib.parse import urlencode
from xml.etree import ElementTree

import pytest
from sqs_support import poll, send

from harness import create_queue, raw

QUEUE = "/000000000000/orders"


@pytest.fixture(params=["GET", "POST"])
def query(request, server):
    def call(path, action, parameters=None, status=200):
        form = urlencode({"Action": action, "Version": "2012-11-05"} | (parameters or {}))
        if request.param == "GET":
            answer = raw.request(server, "GET", f"{path}?{form}")
        else:
            headers = {"Content-Type": "application/x-www-form-urlencoded"}
            answer = raw.request(server, "POST", path, form.encode(), headers)
        assert answer[0] == status, answer
        return ElementTree.fromstring(answer[1])

    return call


def text(document, name):
    return document.findtext(f".//{{*}}{name}")


def test_a_message_goes_round_with_its_markup_and_line_ends(server, query):
    created = query("/", "CreateQueue", {"QueueName": "orders", "Tag.1.Key": "team", "Tag.1.Value": "shop"})
    assert text(created, "QueueUrl") == server.url + QUEUE
    assert text(query(QUEUE, "ListQueueTags"), "Value") == "shop"
    body = "<a & b>\r\n+é"
    query(QUEUE, "SendMessage", {"MessageBody": body})
    received = query("/", "ReceiveMessage", {"QueueUrl": server.url + QUEUE})
    assert (text(received, "Body"), text(received, "MD5OfBody")) == (body, hashlib.md5(body.encode()).hexdigest())
    entries = {"1.Id": "good", "1.ReceiptHandle": text(received, "ReceiptHandle"), "2.Id": "b", "2.ReceiptHandle": "x"}
    deleted = query(QUEUE, "DeleteMessageBatch", {f"DeleteMessageBatchRequestEntry.{k}": v for k, v in entries.items()})
    assert text(deleted, "DeleteMessageBatchResultEntry/{*}Id") == "good"
    assert text(deleted, "BatchResultErrorEntry/{*}Code") == "ReceiptHandleIsInvalid"


def test_a_type_keeps_its_label_in_both_protocols(server, query):
    url = create_queue(server.sqs, "orders", VisibilityTimeout=0)
    name, data_type, value = (struct.pack(">I", len(field)) + field for field in (b"n", b"Number.int64", b"7"))
    digest = hashlib.md5(name + data_type + b"\1" + value).hexdigest()
    attributes = {"n": {"DataType": "Number.int64", "StringValue": "7"}}
    form = {"Name": "n", "Value.DataType": "Number.int64", "Value.StringValue": "7"}

    sent = query(QUEUE, "SendMessage", {"MessageBody": "a"} | {f"MessageAttribute.1.{k}": v for k, v in form.items()})
    assert text(sent, "MD5OfMessageAttributes") == digest
    assert send(server.sqs, url, MessageAttributes=attributes)["MD5OfMessageAttributes"] == digest
    received = query(QUEUE, "ReceiveMessage", {"MessageAttributeName.1": "All"})
    assert (text(received, "DataType"), text(received, "MD5OfMessageAttributes")) == ("Number.int64", digest)
    found = [(message["MessageAttributes"], message["MD5OfMessageAttributes"]) for message in poll(server.sqs, url)]
    assert found == [(attributes, digest)] * 2


def test_errors_have_their_query_codes(server, query):
    assert text(query(QUEUE, "ReceiveMessage", status=400), "Code") == "AWS.SimpleQueueService.NonExistentQueue"
    create_queue(server.sqs, "orders")
    assert text(query(QUEUE, "SendMessage", status=400), "Code") == "MissingParameter"
    error = query(QUEUE, "SendMessage", {"MessageBody": "a", "MessageGroupId": "<\x08>"}, status=400)
    assert (text(error, "Type"), text(error, "Code")) == ("Sender", "InvalidParameterValue")


def test_a_queue_url_means_sqs_whatever_service_the_signature_names(server, query):
    create_queue(server.sqs, "orders")
    credential = {"X-Amz-Credential": "test/20260101/us-east-1/queue/aws4_request"}
    assert text(query(QUEUE, "SendMessage", credential | {"MessageBody": "a"}), "MessageId")

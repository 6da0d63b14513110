"""Requests made without an SDK, and the errors of those made with one."""

import contextlib
import http.client
import json
from collections.abc import Iterator
from typing import Any

import pytest
from botocore.exceptions import ClientError

from harness.server import Server


def connect(server: Server) -> http.client.HTTPConnection:
    return server.connect()


def request(
    server: Server, method: str, path: str, body: bytes | None = None, headers: dict[str, str] | None = None
) -> tuple[int, str]:
    """An unsigned request. Returns the status and the body."""
    with contextlib.closing(connect(server)) as connection:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.read().decode()


@contextlib.contextmanager
def refused(code: str, match: str | None = None) -> Iterator[None]:
    """Expects an AWS error with this code, which for SQS may leave out `AWS.SimpleQueueService.`."""
    with pytest.raises(ClientError, match=match) as caught:
        yield
    assert caught.value.response["Error"]["Code"].removeprefix("AWS.SimpleQueueService.") == code, caught.value


class LongPoll:
    """A receive that waits for up to 20 s."""

    def __init__(self, server: Server, url: str) -> None:
        self.connection = connect(server)
        body = json.dumps({"QueueUrl": url, "WaitTimeSeconds": 20, "MaxNumberOfMessages": 10})
        self.connection.request("POST", "/", body, {"X-Amz-Target": "AmazonSQS.ReceiveMessage"})
        # Nothing shows that it has arrived, but it has the lead of a whole call on the same queue.
        server.sqs.get_queue_attributes(QueueUrl=url)

    def answer(self) -> dict[str, Any]:
        with contextlib.closing(self.connection):
            answer: dict[str, Any] = json.load(self.connection.getresponse())
            return answer

    def bodies(self) -> list[str]:
        return [message["Body"] for message in self.answer()["Messages"]]

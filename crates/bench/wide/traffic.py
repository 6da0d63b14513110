"""Queues, messages and events, as the cases share them."""

import json
import secrets
from collections.abc import Awaitable, Callable
from typing import Any

from client import Connection
from run import Run, until

BATCH = 10
ROLE = "arn:aws:iam::000000000000:role/wide"
# Each body holds it once.
MARK = "wide-item"
PADDING = secrets.token_hex(480)
KEYS = f'[encryption.keys.wide]\nversions.1 = "{secrets.token_hex(21)}A="\n'
ADMIT_EVENTS = json.dumps(
    {
        "Statement": [
            {"Effect": "Allow", "Principal": {"Service": "events.amazonaws.com"}, "Action": "sqs:*", "Resource": "*"}
        ]
    }
)

# The members of the message with a number.
Members = Callable[[int], dict[str, Any]]


def arn(service: str, resource: str) -> str:
    return f"arn:aws:{service}:us-east-1:000000000000:{resource}"


def url(queue: str) -> str:
    return f"http://localhost/000000000000/{queue}"


def body(number: int) -> str:
    return f'{{"kind":"{MARK}","n":{number},"key":"k{number}","padding":"{PADDING}"}}'


def plain(number: int) -> dict[str, Any]:
    return {"MessageBody": body(number)}


def create_queue(to: Run | Connection, name: str, **attributes: str) -> Awaitable[Any]:
    fifo = {"FifoQueue": "true"} if name.endswith(".fifo") else {}
    common = {"VisibilityTimeout": "3600", "Policy": ADMIT_EVENTS}
    return to.call("sqs:CreateQueue", QueueName=name, Attributes=common | fifo | attributes)


def send_batch(to: Connection, queue: str, first: int, members: Members = plain) -> Awaitable[Any]:
    entries = [{"Id": str(number), **members(number)} for number in range(first, first + BATCH)]
    return to.call("sqs:SendMessageBatch", QueueUrl=url(queue), Entries=entries)


async def fill(run: Run, queue: str, count: int, members: Members = plain) -> None:
    await run.for_each(range(0, count, BATCH), lambda to, first: send_batch(to, queue, first, members))


async def receive(to: Connection, queue: str, count: int = BATCH, **request: Any) -> list[dict[str, str]]:
    """Waits for `count` messages, and returns the entries that settle them."""
    handles: list[str] = []
    request |= {"QueueUrl": url(queue), "WaitTimeSeconds": 20}
    while len(handles) < count:
        answer = await to.call("sqs:ReceiveMessage", MaxNumberOfMessages=count - len(handles), **request)
        handles += [message["ReceiptHandle"] for message in answer.get("Messages", [])]
    return [{"Id": str(index), "ReceiptHandle": handle} for index, handle in enumerate(handles)]


async def consume(to: Connection, queue: str, **request: Any) -> None:
    await to.call("sqs:DeleteMessageBatch", QueueUrl=url(queue), Entries=await receive(to, queue, **request))


async def drain(run: Run, queue: str, count: int, **request: Any) -> None:
    await run.for_each(range(0, count, BATCH), lambda to, _: consume(to, queue, **request))


async def await_depth(run: Run, queue: str, count: int) -> None:
    """Waits until the queue holds that many messages, visible or in flight."""
    names = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]

    async def is_reached() -> bool:
        answer = await run.call("sqs:GetQueueAttributes", QueueUrl=url(queue), AttributeNames=names)
        return sum(map(int, answer["Attributes"].values())) == count

    await until(is_reached)


async def create_rule(to: Run | Connection, name: str, pattern: Any, **target: Any) -> None:
    await to.call("events:PutRule", Name=name, EventPattern=json.dumps(pattern))
    await to.call("events:PutTargets", Rule=name, Targets=[{"Id": "target", **target}])


async def put_events(run: Run, count: int, detail: Callable[[int], str] = body) -> None:
    def put(to: Connection, first: int) -> Awaitable[Any]:
        entries = [{"Source": "wide", "DetailType": "wide", "Detail": detail(first + n)} for n in range(BATCH)]
        return to.call("events:PutEvents", Entries=entries)

    await run.for_each(range(0, count, BATCH), put)

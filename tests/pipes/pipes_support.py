"""What the tests of pipes and mappings share."""

import json
import threading
from typing import Any

from harness import ACCOUNT, REGION, Endpoint, Reply, Request, Server, create_queue, depth, queue_arn, wait_until

ROLE = f"arn:aws:iam::{ACCOUNT}:role/pipe"
FUNCTIONS = ("handler", "enricher", "other")
HANDLER, ENRICHER, OTHER = (f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:{name}" for name in FUNCTIONS)
LOG_GROUP = f"arn:aws:logs:{REGION}:{ACCOUNT}:log-group:pipes"
# Longer than any test, so that a failed message returns only when the test moves the clock.
TIMEOUT = 100


def function_flags(endpoint: Endpoint) -> list[str]:
    return [f"--function={name}={endpoint.url('/' + name)}" for name in FUNCTIONS]


def bodies(records: list[dict[str, Any]]) -> list[str]:
    return [record["body"] for record in records]


def counts(records: list[dict[str, Any]]) -> list[int]:
    return [int(record["attributes"]["ApproximateReceiveCount"]) for record in records]


def records_of(request: Request) -> list[dict[str, Any]]:
    event = request.json
    return event["Records"] if isinstance(event, dict) else event


def failing(*failed: str) -> Any:
    """A handler that lists the messages with these bodies as failed."""

    def answer(request: Request) -> Reply:
        listed = [{"itemIdentifier": one["messageId"]} for one in records_of(request) if one["body"] in failed]
        return Reply(body={"batchItemFailures": listed})

    return answer


def batching(size: int, window: int = 0) -> dict[str, Any]:
    return {"SqsQueueParameters": {"BatchSize": size, "MaximumBatchingWindowInSeconds": window}}


def filtering(*patterns: Any) -> dict[str, Any]:
    return {"FilterCriteria": {"Filters": [{"Pattern": json.dumps(pattern)} for pattern in patterns]}}


class Queue:
    def __init__(self, server: Server, name: str, **attributes: Any) -> None:
        self.sqs = server.sqs
        self.url = create_queue(self.sqs, name, **{"VisibilityTimeout": TIMEOUT} | attributes)
        self.arn = queue_arn(self.sqs, self.url)

    def send(self, *texts: Any) -> None:
        """In a FIFO queue, a message's group is the first character of its body."""
        entries = []
        for number, text in enumerate(texts):
            body = text if isinstance(text, str) else json.dumps(text)
            order = {"MessageGroupId": body[0], "MessageDeduplicationId": body[:100]}
            entries.append({"Id": str(number), "MessageBody": body} | (order if self.arn.endswith(".fifo") else {}))
        for first in range(0, len(entries), 10):
            assert not self.sqs.send_message_batch(QueueUrl=self.url, Entries=entries[first : first + 10]).get("Failed")

    def counts(self) -> tuple[int, int]:
        """Messages that are visible, and in flight."""
        names = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
        found = self.sqs.get_queue_attributes(QueueUrl=self.url, AttributeNames=names)["Attributes"]
        return int(found[names[0]]), int(found[names[1]])

    def wait_for(self, visible: int, in_flight: int) -> None:
        wait_until(lambda: self.counts() == (visible, in_flight), f"{visible} visible and {in_flight} in flight")

    def wait_empty(self) -> None:
        wait_until(lambda: depth(self.sqs, self.url) == 0, f"{self.url} to be empty")


class Bench:
    """A server on the test clock, with three functions and a source queue."""

    def __init__(self, server: Server, endpoint: Endpoint) -> None:
        self.server, self.endpoint, self.pipes, self.sqs = server, endpoint, server.pipes, server.sqs
        self.source = self.queue("source")
        self.gate = threading.Event()

    def queue(self, name: str, **attributes: Any) -> Queue:
        return Queue(self.server, name, **attributes)

    def create(self, target: str = HANDLER, name: str = "pipe", **options: Any) -> Any:
        options.setdefault("Source", self.source.arn)
        return self.pipes.create_pipe(Name=name, Target=target, **{"RoleArn": ROLE} | options)

    def update(self, **options: Any) -> Any:
        return self.pipes.update_pipe(Name="pipe", RoleArn=ROLE, **options)

    def describe(self, name: str = "pipe") -> Any:
        return self.pipes.describe_pipe(Name=name)

    def wait_state(self, state: str) -> None:
        wait_until(lambda: self.describe()["CurrentState"] == state, f"the pipe to be {state}")

    def wait_reason(self, text: str) -> None:
        wait_until(lambda: text in self.describe().get("StateReason", ""), f"the reason {text}")

    def hold(self, path: str = "/handler") -> None:
        """Makes the function wait until `gate` is set."""
        self.endpoint.script(path, Reply(hold=self.gate))

    def batches(self, count: int, path: str = "/handler") -> list[list[dict[str, Any]]]:
        return [records_of(request) for request in self.endpoint.wait_for(count, path)]

    def logged(self) -> list[dict[str, Any]]:
        """What log groups have been sent."""
        lines = [line[line.index('{"logGroup"') :] for line in self.server.log.splitlines() if '{"logGroup"' in line]
        return [json.loads(line) for line in lines if line.endswith("}")]

"""Steady traffic through queues, a pipe and a rule, on any of several servers, that accounts for every message."""

import collections
import contextlib
import http.client
import itertools
import json
import random
import threading
import time
from collections.abc import Callable
from typing import Any

from harness.queues import admit_rule, create_queue, depth, queue_arn
from harness.server import ACCOUNT, Server
from harness.wait import wait_until

GROUPS = 4
# Short, so that what a lost reply has hidden soon comes back.
VISIBILITY_SECONDS = 2
PAUSE_SECONDS = 0.02
# A frozen server never answers.
CALL_SECONDS = 8
DRAIN_SECONDS = 120


class Load:
    """Three flows: `piped` by a pipe between two queues, `routed` by a rule to a queue, and FIFO groups that `ordered`
    reads directly. A send that fails is never repeated, except to the FIFO queue, where it has a deduplication id.
    Piped messages are padded to `piped_bytes`."""

    def __init__(self, servers: list[Server], reads: bool = True, piped_bytes: int = 0) -> None:
        self._piped_bytes = piped_bytes
        self.servers = list(servers)
        self.acknowledged: set[str] = set()
        self.failures: list[str] = []
        self._faults: list[str] = []
        # A message that was moved twice arrives under two ids.
        self._arrivals: dict[str, set[str]] = collections.defaultdict(set)
        self._last_in_group: dict[str, int] = collections.defaultdict(int)
        self._sends_no_more, self._ends = threading.Event(), threading.Event()
        self._urls = self._define(servers[0])
        senders = [self._send_piped, self._send_routed, *(self._group_sender(f"g{n}") for n in range(GROUPS))]
        self._senders = [self._run(sender) for sender in senders]
        self._readers = self._start_readers() if reads else []

    def _start_readers(self) -> list[threading.Thread]:
        return [self._run(lambda name=name: self._read(name)) for name in ("piped", "routed", "ordered.fifo")]

    @staticmethod
    def _define(server: Server) -> dict[str, str]:
        names = ("source", "piped", "routed", "ordered.fifo")
        urls = {name: create_queue(server.sqs, name, VisibilityTimeout=VISIBILITY_SECONDS) for name in names}
        arns = {name: queue_arn(server.sqs, url) for name, url in urls.items()}
        role = f"arn:aws:iam::{ACCOUNT}:role/load"
        target = {"InputTemplate": "<$.body>"}
        server.pipes.create_pipe(
            Name="load", RoleArn=role, Source=arns["source"], Target=arns["piped"], TargetParameters=target
        )
        rule = server.events.put_rule(Name="load", EventPattern='{"source": ["load"]}')["RuleArn"]
        admit_rule(server.sqs, urls["routed"], rule)
        server.events.put_targets(Rule="load", Targets=[{"Id": "1", "Arn": arns["routed"], "InputPath": "$.detail.id"}])
        return urls

    def _run(self, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                self._faults.append(repr(error))

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _call(self, target: str, **request: Any) -> Any:
        """The answer of any server, or `None` after a failure that an SDK would retry."""
        time.sleep(PAUSE_SECONDS)
        connection = http.client.HTTPConnection("127.0.0.1", random.choice(self.servers).port, CALL_SECONDS)
        try:
            with contextlib.closing(connection):
                connection.request("POST", "/", json.dumps(request), {"X-Amz-Target": target})
                response = connection.getresponse()
                answer = json.load(response)
        except (OSError, http.client.HTTPException) as error:
            return self.failures.append(f"{target}: {error!r}")
        assert response.status == 200 or response.status >= 500, (target, answer)
        return answer if response.status == 200 else self.failures.append(f"{target}: {answer}")

    def _batches(self, flow: str) -> Any:
        numbers = itertools.count()
        while not self._sends_no_more.is_set():
            yield [f"{flow}-{next(numbers)}" for _ in range(5)]
            # A reader takes two calls for ten messages, and must be the faster.
            time.sleep(PAUSE_SECONDS / 2)

    def _send_piped(self) -> None:
        for bodies in self._batches("piped"):
            entries = [{"Id": body, "MessageBody": body.ljust(self._piped_bytes)} for body in bodies]
            answer = self._call("AmazonSQS.SendMessageBatch", QueueUrl=self._urls["source"], Entries=entries) or {}
            self.acknowledged.update(entry["Id"] for entry in answer.get("Successful", []))

    def _send_routed(self) -> None:
        for ids in self._batches("routed"):
            entries = [{"Source": "load", "DetailType": "t", "Detail": json.dumps({"id": id})} for id in ids]
            if answer := self._call("AWSEvents.PutEvents", Entries=entries):
                self.acknowledged.update(id for id, it in zip(ids, answer["Entries"], strict=True) if "EventId" in it)

    def _group_sender(self, group: str) -> Callable[[], None]:
        def send() -> None:
            number = 1
            while not self._sends_no_more.is_set():
                body = f"{group}-{number}"
                message = {"MessageBody": body, "MessageGroupId": group, "MessageDeduplicationId": body}
                if self._call("AmazonSQS.SendMessage", QueueUrl=self._urls["ordered.fifo"], **message):
                    self.acknowledged.add(body)
                    number += 1
                # A group is read one batch at a time, so its sender must be the slower.
                time.sleep(2 * PAUSE_SECONDS)

        return send

    def _read(self, name: str) -> None:
        url, deleted = self._urls[name], set()
        while not self._ends.is_set():
            answer = self._call("AmazonSQS.ReceiveMessage", QueueUrl=url, MaxNumberOfMessages=10, WaitTimeSeconds=1)
            if not (messages := (answer or {}).get("Messages")):
                continue
            for message in messages:
                assert message["MessageId"] not in deleted, f"{message['Body']:.20} came back after its deletion"
                self._note(message["Body"].strip('" '), message["MessageId"], is_ordered=name.endswith(".fifo"))
            entries = [{"Id": it["MessageId"], "ReceiptHandle": it["ReceiptHandle"]} for it in messages]
            answer = self._call("AmazonSQS.DeleteMessageBatch", QueueUrl=url, Entries=entries) or {}
            deleted.update(entry["Id"] for entry in answer.get("Successful", []))

    def _note(self, body: str, message_id: str, is_ordered: bool) -> None:
        group, _, number = body.rpartition("-")
        if is_ordered and body not in self._arrivals:
            assert int(number) == self._last_in_group[group] + 1, f"{body} came after {self._last_in_group[group]}"
            self._last_in_group[group] = int(number)
        self._arrivals[body].add(message_id)

    def await_flow(self) -> None:
        """Waits until a message that is sent from now on has come through each flow."""
        before = set(self.acknowledged)

        def flows() -> set[str]:
            return {body.partition("-")[0] for body in set(self._arrivals) & (set(self.acknowledged) - before)}

        wait_until(lambda: self._faults or len(flows()) == GROUPS + 2, "every flow to move", DRAIN_SECONDS)
        assert not self._faults

    def finish(self) -> None:
        """Drains the queues, and fails if anything acknowledged is missing, was moved twice or is out of order."""
        self._sends_no_more.set()
        for sender in self._senders:
            sender.join()
        is_drained = False
        with contextlib.suppress(AssertionError):
            wait_until(lambda: self._faults or self.acknowledged <= set(self._arrivals), timeout=DRAIN_SECONDS)
            wait_until(lambda: self._faults or not any(depth(self.servers[0].sqs, it) for it in self._urls.values()))
            is_drained = True
        self.close()
        assert not self._faults
        assert not self.acknowledged - set(self._arrivals), "these were lost"
        assert not [body for body, ids in self._arrivals.items() if len(ids) > 1], "these were stored or moved twice"
        assert is_drained, "a queue still counts messages that its reader does not get"
        print(f"{len(self.acknowledged)} messages arrived once each; {len(self.failures)} calls failed")

    def check_copy(self, server: Server, acknowledged: set[str]) -> None:
        """Like `finish`, on a copy of a closed load that read nothing. The copy must have at least these messages."""
        self.servers, self.acknowledged = [server], acknowledged
        self._ends.clear()
        self._readers = self._start_readers()
        self.finish()

    def close(self) -> None:
        self._sends_no_more.set()
        self._ends.set()
        for thread in self._senders + self._readers:
            thread.join()

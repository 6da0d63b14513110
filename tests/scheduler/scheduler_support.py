"""A server on the test clock, with a queue for its schedules to send to."""

import json
from datetime import datetime, timedelta
from typing import Any

from harness import ACCOUNT, REGION, Server, create_queue, depth, queue_arn, receive
from harness.raw import request

ROLE = f"arn:aws:iam::{ACCOUNT}:role/scheduler"
SCHEDULED_TIME = "<aws.scheduler.scheduled-time>"
MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)


def arn(service: str, resource: str) -> str:
    return f"arn:aws:{service}:{REGION}:{ACCOUNT}:{resource}"


def at(time: datetime) -> str:
    return f"at({time:%Y-%m-%dT%H:%M:%S})"


def stamp(time: datetime) -> str:
    return f"{time:%Y-%m-%dT%H:%M:%SZ}"


class World:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.scheduler = server.client("scheduler")
        self.url, self.arn = self.queue("fired")

    def queue(self, name: str, **attributes: Any) -> tuple[str, str]:
        url = create_queue(self.server.sqs, name, MessageRetentionPeriod=14 * 24 * 3600, **attributes)
        return url, queue_arn(self.server.sqs, url)

    def advance(self, span: timedelta) -> datetime:
        """Returns the server's new time, in whole seconds."""
        body = json.dumps({"milliseconds": span // timedelta(milliseconds=1)}).encode()
        headers = {"Content-Type": "application/json"}
        status, answer = request(self.server, "POST", "/_queuebridge/clock/advance", body, headers)
        assert status == 200, answer
        return datetime.fromisoformat(json.loads(answer)["now"]).replace(microsecond=0)

    def now(self) -> datetime:
        return self.advance(timedelta())

    def go_to(self, time: str) -> None:
        self.advance(datetime.fromisoformat(time) - self.now())

    def request(self, name: str, expression: str, target: dict[str, Any] | None = None, **more: Any) -> dict[str, Any]:
        """By default it sends the scheduled time to the queue. A member of `target` that is `None` is left out."""
        members = {"Arn": self.arn, "RoleArn": ROLE, "Input": SCHEDULED_TIME} | (target or {})
        return {
            "Name": name,
            "ScheduleExpression": expression,
            "FlexibleTimeWindow": {"Mode": "OFF"},
            "Target": {key: value for key, value in members.items() if value is not None},
        } | more

    def create(self, name: str, expression: str, target: dict[str, Any] | None = None, **more: Any) -> str:
        return str(self.scheduler.create_schedule(**self.request(name, expression, target, **more))["ScheduleArn"])

    def update(self, name: str, expression: str, target: dict[str, Any] | None = None, **more: Any) -> None:
        self.scheduler.update_schedule(**self.request(name, expression, target, **more))

    def names(self, **filters: Any) -> list[str]:
        pages = self.scheduler.get_paginator("list_schedules").paginate(**filters)
        return [schedule["Name"] for page in pages for schedule in page["Schedules"]]

    def messages(self, url: str | None = None) -> list[dict[str, Any]]:
        """Lets what is due happen, and takes all that the queue then holds."""
        self.now()
        url = url or self.url
        count = depth(self.server.sqs, url)
        return receive(self.server.sqs, url, count, delete=True) if count else []

    def fired(self, url: str | None = None) -> list[str]:
        return [message["Body"] for message in self.messages(url)]

    def catch_events(self, bus: str, source: str) -> None:
        """Sends the bus's events from `source` to the queue."""
        self.server.events.put_rule(Name="catch", EventBusName=bus, EventPattern=json.dumps({"source": [source]}))
        targets = [{"Id": "queue", "Arn": self.arn, "RoleArn": ROLE}]
        self.server.events.put_targets(Rule="catch", EventBusName=bus, Targets=targets)

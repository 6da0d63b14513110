"""Short forms of the EventBridge calls that these tests share."""

import json
from typing import Any

import pytest
from botocore.exceptions import ClientError

from harness import ACCOUNT, REGION, Server, admit_rule, create_queue, queue_arn, receive

OTHER_ACCOUNT = "222222222222"
SHOP = {"source": ["shop"]}


def bus_arn(name: str = "default", account: str = ACCOUNT, region: str = REGION) -> str:
    return f"arn:aws:events:{region}:{account}:event-bus/{name}"


def entry(detail: Any = None, **fields: Any) -> dict[str, Any]:
    return {"Source": "shop", "DetailType": "order", "Detail": json.dumps(detail or {})} | fields


def put(events: Any, *entries: dict[str, Any]) -> list[str]:
    """Returns the ids of the entries, which must all be accepted."""
    results = []
    for start in range(0, len(entries), 10):
        results += events.put_events(Entries=list(entries[start : start + 10]))["Entries"]
    return [result["EventId"] for result in results]


def put_rule(events: Any, name: str, pattern: Any = SHOP, bus: str = "default", **options: Any) -> str:
    return events.put_rule(Name=name, EventBusName=bus, EventPattern=json.dumps(pattern), **options)["RuleArn"]


def rule_to_queue(
    server: Server,
    name: str = "orders",
    pattern: Any = SHOP,
    bus: str = "default",
    where: dict[str, str] | None = None,
    **target: Any,
) -> str:
    """Makes a rule and a queue that admits it, both called `name`, and returns the queue's URL."""
    sqs, events = (server.client(service, **where or {}) for service in ("sqs", "events"))
    url = create_queue(sqs, name, **({"ContentBasedDeduplication": True} if name.endswith(".fifo") else {}))
    admit_rule(sqs, url, put_rule(events, name, pattern, bus))
    events.put_targets(Rule=name, EventBusName=bus, Targets=[{"Id": "queue", "Arn": queue_arn(sqs, url)} | target])
    return url


def bodies(sqs: Any, url: str, count: int = 1) -> list[Any]:
    return [json.loads(message["Body"]) for message in receive(sqs, url, count, VisibilityTimeout=3600)]


def refusal(call: Any, *args: Any, **request: Any) -> str:
    """The error of a call that must fail, as `CODE: message`."""
    with pytest.raises(ClientError) as caught:
        call(*args, **request)
    return "{Code}: {Message}".format_map(caught.value.response["Error"])


def pages(call: Any, member: str, **request: Any) -> list[list[Any]]:
    page = call(**request)
    token = page.get("NextToken")
    return [page[member], *(pages(call, member, **request | {"NextToken": token}) if token else [])]

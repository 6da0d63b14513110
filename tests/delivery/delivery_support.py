"""Rules, API destinations and dead-letter queues in few words."""

import json
import subprocess
from typing import Any

from harness import ACCOUNT, BINARY, REGION, Server, admit_rule, create_queue, queue_arn, receive, wait_until

ROLE = f"arn:aws:iam::{ACCOUNT}:role/delivery"
API_KEY = {"ApiKeyAuthParameters": {"ApiKeyName": "X-Key", "ApiKeyValue": "key-secret"}}


def arn(service: str, resource: str, account: str = ACCOUNT, region: str = REGION) -> str:
    return f"arn:aws:{service}:{region}:{account}:{resource}"


def rule_arn(name: str = "orders") -> str:
    return arn("events", f"rule/{name}")


def add_rule(server: Server, *targets: dict[str, Any], name: str = "orders", bus: str = "default") -> None:
    """The rule matches events whose source is its name. Its targets get the ids t0, t1 and so on."""
    server.events.put_rule(Name=name, EventBusName=bus, EventPattern=json.dumps({"source": [name]}))
    numbered = [{"Id": f"t{number}", **target} for number, target in enumerate(targets)]
    assert server.events.put_targets(Rule=name, EventBusName=bus, Targets=numbered)["FailedEntryCount"] == 0


def put(
    server: Server, detail: Any = None, *, source: str = "orders", count: int = 1, bus: str = "default"
) -> list[str]:
    """Returns the events' ids."""
    entry = {"Source": source, "DetailType": "test", "Detail": json.dumps(detail or {}), "EventBusName": bus}
    answers = [server.events.put_events(Entries=[entry] * min(10, left)) for left in range(count, 0, -10)]
    return [result["EventId"] for answer in answers for result in answer["Entries"]]


def queue(server: Server, name: str, *rules: str, account: str = ACCOUNT, **attributes: Any) -> tuple[str, str]:
    """Returns the URL and the ARN of a new queue that admits the named rules."""
    sqs = server.client("sqs", account=account)
    url = create_queue(sqs, name, **attributes)
    if rules:
        admit_rule(sqs, url, *map(rule_arn, rules))
    return url, queue_arn(sqs, url)


def dead_letter_queue(server: Server, rule: str = "orders") -> tuple[str, dict[str, Any]]:
    """Returns its URL, and the setting that gives it to a target."""
    url, dead_arn = queue(server, "dead", rule)
    return url, {"DeadLetterConfig": {"Arn": dead_arn}}


def retries(attempts: int = 185, age: int = 86400) -> dict[str, Any]:
    return {"RetryPolicy": {"MaximumRetryAttempts": attempts, "MaximumEventAgeInSeconds": age}}


def destination(
    server: Server, url: str, name: str = "hook", *, kind: str = "API_KEY", auth: Any = None, **options: Any
) -> dict[str, Any]:
    """Makes a connection and an API destination of that name, and returns the target."""
    connection = server.events.create_connection(Name=name, AuthorizationType=kind, AuthParameters=auth or API_KEY)
    created = server.events.create_api_destination(
        Name=name, ConnectionArn=connection["ConnectionArn"], InvocationEndpoint=url, **{"HttpMethod": "POST"} | options
    )
    return {"Arn": created["ApiDestinationArn"], "RoleArn": ROLE}


def attributes(message: dict[str, Any]) -> dict[str, str]:
    assert {value["DataType"] for value in message["MessageAttributes"].values()} == {"String"}
    return {name: value["StringValue"] for name, value in message["MessageAttributes"].items()}


def dead_letter(server: Server, url: str) -> dict[str, str]:
    """The attributes of the next dead letter, which is deleted."""
    return attributes(receive(server.sqs, url, delete=True)[0])


def event_ids(messages: list[dict[str, Any]]) -> list[str]:
    return sorted(json.loads(message["Body"])["id"] for message in messages)


def command(server: Server, *args: str, status: int = 0) -> str:
    """Runs `queuebridge undelivered`, and returns what it printed."""
    result = subprocess.run([BINARY, "undelivered", *args], env=server.cli_env, capture_output=True, timeout=60)
    assert result.returncode == status, result.stderr
    return result.stdout.decode()


def undelivered(server: Server, *args: str) -> list[dict[str, Any]]:
    events: list[dict[str, Any]] = json.loads(command(server, "list", "--json", *args))
    return events


def await_undelivered(server: Server, count: int = 1) -> list[dict[str, Any]]:
    wait_until(lambda: len(undelivered(server)) >= count, f"{count} undelivered events")
    return undelivered(server)


def redrive(server: Server, *args: str) -> int:
    count: int = json.loads(command(server, "redrive", "--json", *args))["redriven"]
    return count

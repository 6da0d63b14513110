"""Reads metrics through CloudWatch and from /metrics, and makes the resources that have them."""

import functools
import json
import re
from datetime import UTC, datetime, timedelta
from typing import Any

import botocore.session
from botocore.config import Config

from harness import ACCOUNT, REGION, Server, admit_rule, create_queue, queue_arn
from harness.raw import request

ROLE = f"arn:aws:iam::{ACCOUNT}:role/metrics"
HANDLER = f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:handler"
PROTOCOLS = {"json": "application/x-amz-json-1.0", "smithy-rpc-v2-cbor": "application/cbor", "query": "text/xml"}
DAY = 24 * 3600


@functools.cache
def _session(protocol: str) -> Any:
    session = botocore.session.Session()
    model = session.get_component("data_loader").load_service_model("cloudwatch", "service-2")
    model["metadata"] |= {"protocol": protocol, "protocols": [protocol]}
    return session


def speaking(server: Server, protocol: str) -> Any:
    """A CloudWatch client that uses this protocol, and sends bad input as it is."""
    config = Config(retries={"total_max_attempts": 1}, proxies={}, parameter_validation=False)
    return _session(protocol).create_client(
        "cloudwatch", REGION, None, True, None, server.url, ACCOUNT, "test", None, config
    )


def metric(namespace: str, name: str, **dimensions: str) -> dict[str, Any]:
    listed = [{"Name": key, "Value": value} for key, value in dimensions.items()]
    return {"Namespace": f"AWS/{namespace}", "MetricName": name, "Dimensions": listed}


def span(seconds: int = DAY - 3600) -> dict[str, datetime]:
    """From a little before the real time, for as far as a test moves the clock."""
    now = datetime.now(UTC)
    return {"StartTime": now - timedelta(minutes=10), "EndTime": now + timedelta(seconds=seconds)}


class Metrics:
    """The metrics of one resource."""

    def __init__(self, source: Any, namespace: str, **dimensions: str) -> None:
        self.client = source.client("cloudwatch") if isinstance(source, Server) else source
        self.metric = functools.partial(metric, namespace, **dimensions)

    def points(self, name: str, statistic: str = "Sum", period: int = 60, seconds: int = DAY - 3600) -> list[float]:
        answer = self.client.get_metric_statistics(
            **self.metric(name), **span(seconds), Period=period, Statistics=[statistic]
        )
        return [point[statistic] for point in sorted(answer["Datapoints"], key=lambda point: point["Timestamp"])]

    def sums(self, *names: str) -> list[float | None]:
        """`None` for a metric without data."""
        return [next(iter(self.points(name, "Sum", 100 * DAY, 99 * DAY)), None) for name in names]

    def now(self, *names: str) -> list[float]:
        return [self.points(name, "Maximum")[-1] for name in names]


def start_of_minute(server: Server) -> None:
    """Moves the test clock to the start of a minute, so that what follows falls in one."""
    answer = request(
        server, "POST", "/_queuebridge/clock/advance", b'{"milliseconds":0}', {"Content-Type": "application/json"}
    )
    server.advance(60 - datetime.fromisoformat(json.loads(answer[1])["now"]).second)


def add_rule(server: Server, name: str, target: dict[str, Any], bus: str = "default") -> str:
    """The rule matches every event of `put`. Returns its ARN."""
    arn: str = server.events.put_rule(Name=name, EventBusName=bus, EventPattern='{"source": ["shop"]}')["RuleArn"]
    assert (
        server.events.put_targets(Rule=name, EventBusName=bus, Targets=[{"Id": "t", **target}])["FailedEntryCount"] == 0
    )
    return arn


def put(server: Server, count: int, bus: str = "default", source: str = "shop") -> None:
    server.events.put_events(
        Entries=[{"Source": source, "DetailType": "t", "Detail": "{}", "EventBusName": bus}] * count
    )


def queue(server: Server, name: str, *rules: str) -> tuple[str, str]:
    """Returns the URL and the ARN of a new queue that admits the rules with these paths."""
    url = create_queue(server.sqs, name)
    if rules:
        admit_rule(server.sqs, url, *(f"arn:aws:events:{REGION}:{ACCOUNT}:rule/{rule}" for rule in rules))
    return url, queue_arn(server.sqs, url)


def send(server: Server, url: str, *bodies: str) -> None:
    entries = [{"Id": str(number), "MessageBody": body} for number, body in enumerate(bodies)]
    assert not server.sqs.send_message_batch(QueueUrl=url, Entries=entries).get("Failed")


def schedule(server: Server, name: str, **target: Any) -> None:
    timing = {"ScheduleExpression": "rate(1 hour)", "FlexibleTimeWindow": {"Mode": "OFF"}}
    server.client("scheduler").create_schedule(Name=name, **timing, Target={"RoleArn": ROLE, "Input": "{}", **target})


def scrape(server: Server) -> dict[str, float]:
    """By name and labels, without the prefix and the labels of the default account and region."""
    status, text = request(server, "GET", "/metrics")
    assert status == 200, text
    text = re.sub(f'account="{ACCOUNT}",|,region="{REGION}"|region="{REGION}",', "", text)
    samples = (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    return {name.removeprefix("queuebridge_"): float(value) for name, value in samples}

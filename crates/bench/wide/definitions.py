"""Cases with many definitions. An item is a definition, or in `traffic` a message."""

import asyncio
import json
from collections.abc import Awaitable
from typing import Any

import traffic
from client import Connection
from run import Run, case
from traffic import BATCH, ROLE, arn, await_depth, body, create_queue, url

IDLE_SECONDS = 1
# GetMetricData's limit.
QUERIES_MAX = 500


async def overviews(run: Run, count: int) -> None:
    """What the console's pages and a scraper ask for, then what the definitions cost by being there."""
    with run.phase("status", count):
        await run.call("POST /_queuebridge/status")
    with run.phase("map", count):
        await run.call("POST /_queuebridge/map", region="us-east-1")
    with run.phase("/metrics", count):
        await run.once(lambda to: to.exchange("GET /metrics"))
    with run.phase("two minutes pass", count):
        await run.advance(2)
    with run.phase("ListMetrics", count):
        assert len(await run.pages("cloudwatch:ListMetrics", "Metrics")) >= count
    with run.phase("an idle second", count):
        await asyncio.sleep(IDLE_SECONDS)


async def read_metrics(run: Run, count: int) -> None:
    def metric(number: int) -> dict[str, Any]:
        dimensions = [{"Name": "QueueName", "Value": f"q{number}"}]
        name = {"Namespace": "AWS/SQS", "MetricName": "NumberOfMessagesSent", "Dimensions": dimensions}
        return {"Id": f"m{number}", "MetricStat": {"Metric": name, "Period": 60, "Stat": "Sum"}}

    now = (await run.call("POST /_queuebridge/map", region="eu-west-1"))["now"] // 1000
    with run.phase("GetMetricData", count):
        for first in range(0, count, QUERIES_MAX):
            queries = [metric(number) for number in range(first, min(first + QUERIES_MAX, count))]
            span = {"StartTime": now - 3600, "EndTime": now}
            answer = await run.call("cloudwatch:GetMetricData", MetricDataQueries=queries, **span)
            assert all(sum(result["Values"]) == BATCH for result in answer["MetricDataResults"])


@case(1000)
async def queues(run: Run, count: int) -> None:
    async def cycle(to: Connection, number: int) -> None:
        await traffic.send_batch(to, f"q{number}", 0)
        await traffic.consume(to, f"q{number}")

    run.start("--test-clock")
    await run.each("create", count, lambda to, number: create_queue(to, f"q{number}"))
    with run.phase("list", count):
        assert len(await run.pages("sqs:ListQueues", "QueueUrls", MaxResults=1000)) == count
    with run.phase("traffic", count * BATCH):
        await run.for_each(range(count), cycle)
    await overviews(run, count)
    await read_metrics(run, count)
    await run.restart(count)
    await run.each("delete", count, lambda to, number: to.call("sqs:DeleteQueue", QueueUrl=url(f"q{number}")))


@case(1000)
async def rules(run: Run, count: int) -> None:
    def create(to: Connection, number: int) -> Awaitable[None]:
        pattern = {"source": ["wide"], "detail": {"key": [f"k{number}"], "n": [{"numeric": [">=", 0]}]}}
        return traffic.create_rule(to, f"r{number}", pattern, Arn=arn("sqs", "q"))

    async def delete(to: Connection, number: int) -> None:
        await to.call("events:RemoveTargets", Rule=f"r{number}", Ids=["target"])
        await to.call("events:DeleteRule", Name=f"r{number}")

    run.start("--test-clock")
    await create_queue(run, "q")
    await run.each("create", count, create)
    with run.phase("list", count):
        assert len(await run.pages("events:ListRules", "Rules")) == count
    with run.phase("traffic", count * 3):
        await traffic.put_events(run, count * 3, lambda number: body(number % count))
        await await_depth(run, "q", count * 3)
    await overviews(run, count)
    await run.restart(count)
    await run.each("delete", count, delete)


@case(100)
async def pipes(run: Run, count: int) -> None:
    def create(to: Connection, number: int) -> Awaitable[Any]:
        ends = {"Source": arn("sqs", f"q{number}"), "Target": arn("sqs", "out")}
        return to.call(f"POST /v1/pipes/p{number}", RoleArn=ROLE, **ends)

    run.start("--test-clock")
    await create_queue(run, "out")
    await run.for_each(range(count), lambda to, number: create_queue(to, f"q{number}"))
    await run.each("create", count, create)
    with run.phase("list", count):
        assert len(await run.pages("GET /v1/pipes?Limit=100", "Pipes")) == count
    with run.phase("traffic", count * 3 * BATCH):
        await run.for_each(range(count * 3), lambda to, number: traffic.send_batch(to, f"q{number % count}", 0))
        await await_depth(run, "out", count * 3 * BATCH)
    await overviews(run, count)
    await run.restart(count)
    await run.each("delete", count, lambda to, number: to.call(f"DELETE /v1/pipes/p{number}"))


@case(2000)
async def schedules(run: Run, count: int) -> None:
    target = {"Arn": arn("sqs", "q"), "RoleArn": ROLE, "Input": '{"reminder": 1}'}
    timing = {"ScheduleExpression": "rate(1 hour)", "FlexibleTimeWindow": {"Mode": "OFF"}}
    run.start("--test-clock")
    await create_queue(run, "q")
    with run.phase("create and fire", count):
        await run.for_each(range(count), lambda to, n: to.call(f"POST /schedules/s{n}", Target=target, **timing))
        await run.advance(1)
        await await_depth(run, "q", count)
    with run.phase("list", count):
        assert len(await run.pages("GET /schedules?MaxResults=100", "Schedules")) == count
    await run.restart(count)
    with run.phase("fire", count):
        await run.advance(60)
        await await_depth(run, "q", count * 2)
    await run.each("delete", count, lambda to, number: to.call(f"DELETE /schedules/s{number}"))


@case(50)
async def apply(run: Run, count: int) -> None:
    """Half of the resources are queues, and half are rules that target them."""
    resources: dict[str, Any] = {}
    for number in range(count // 2):
        targets = [{"Id": "queue", "Arn": {"Fn::GetAtt": [f"Queue{number}", "Arn"]}}]
        rule = {"EventPattern": {"source": [f"s{number}"]}, "Targets": targets}
        resources[f"Queue{number}"] = {"Type": "AWS::SQS::Queue"}
        resources[f"Rule{number}"] = {"Type": "AWS::Events::Rule", "Properties": rule}
    (run.folder / "template.json").write_text(json.dumps({"Resources": resources}))
    run.start()
    for phase, command in ("create", "apply"), ("again", "apply"), ("destroy", "destroy"):
        with run.phase(phase, count):
            run.command(command, "template.json")

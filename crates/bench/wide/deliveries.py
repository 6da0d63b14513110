"""Cases that carry many events or messages to a target. An item is one of them, unless the phase names one call."""

import time
from typing import Any

from client import Endpoint
from run import Run, case, until
from traffic import KEYS, MARK, ROLE, arn, await_depth, create_queue, create_rule, fill, put_events

EVERYTHING = {"source": ["wide"]}
BUS = arn("events", "event-bus/default")
FUNCTION = arn("lambda", "function:f")


async def into_a_queue(run: Run, count: int, **target: Any) -> None:
    await create_queue(run, "q")
    await create_rule(run, "r", EVERYTHING, Arn=arn("sqs", "q"), **target)
    with run.phase("deliver", count):
        await put_events(run, count)
        await await_depth(run, "q", count)


@case(5000)
async def queue_target(run: Run, count: int) -> None:
    run.start()
    await into_a_queue(run, count)
    await run.each("one tail", 10, lambda to, _: to.call("POST /_queuebridge/tail", bus="default"))


@case(5000)
async def transformer(run: Run, count: int) -> None:
    paths = {name: f"$.detail.{name}" for name in ("n", "key", "padding")}
    template = '{"number": <n>, "text": "<key>: <padding>", "rule": <aws.events.rule-name>}'
    run.start()
    await into_a_queue(run, count, InputTransformer={"InputPathsMap": paths, "InputTemplate": template})


@case(5000)
async def encrypted_bus(run: Run, count: int) -> None:
    run.start(config=KEYS)
    await run.call("events:UpdateEventBus", KmsKeyIdentifier="wide")
    await into_a_queue(run, count)


@case(5000)
async def archive(run: Run, count: int) -> None:
    run.start()
    made = await run.call("events:CreateArchive", ArchiveName="a", EventSourceArn=BUS)
    await into_a_queue(run, count)
    span = {"EventStartTime": int(time.time()) - 3600, "EventEndTime": int(time.time()) + 1}
    with run.phase("replay", count):
        source = made["ArchiveArn"]
        await run.call("events:StartReplay", ReplayName="r", EventSourceArn=source, Destination={"Arn": BUS}, **span)
        await await_depth(run, "q", count * 2)


async def target_endpoint(run: Run, **target: Any) -> Endpoint:
    endpoint, key = Endpoint(MARK), {"ApiKeyAuthParameters": {"ApiKeyName": "key", "ApiKeyValue": "value"}}
    auth = await run.call("events:CreateConnection", Name="c", AuthorizationType="API_KEY", AuthParameters=key)
    destination = await run.call(
        "events:CreateApiDestination",
        Name="d",
        ConnectionArn=auth["ConnectionArn"],
        InvocationEndpoint=endpoint.url,
        HttpMethod="POST",
        InvocationRateLimitPerSecond=1_000_000,
    )
    await create_rule(run, "r", EVERYTHING, Arn=destination["ApiDestinationArn"], RoleArn=ROLE, **target)
    return endpoint


async def deliver(run: Run, endpoint: Endpoint, count: int) -> None:
    with run.phase("deliver", count):
        await put_events(run, count)
        await until(lambda: endpoint.has(count))


@case(2000)
async def http_target(run: Run, count: int) -> None:
    run.start()
    endpoint = await target_endpoint(run)
    await endpoint.start()
    await deliver(run, endpoint, count)


@case(2000)
async def dead_endpoint(run: Run, count: int) -> None:
    run.start("--test-clock")
    endpoint = await target_endpoint(run)
    with run.phase("put", count):
        await put_events(run, count)
    await endpoint.start()
    with run.phase("it returns", count):
        await run.advance(10)
        await until(lambda: endpoint.has(count))


@case(2000)
async def undelivered(run: Run, count: int) -> None:
    async def all_are_listed() -> bool:
        return bool((await run.call("POST /_queuebridge/undelivered/totals"))["events"] == count)

    run.start()
    await create_rule(run, "r", EVERYTHING, Arn=arn("sqs", "q"))
    with run.phase("give up", count):
        await put_events(run, count)
        await until(all_are_listed)
    with run.phase("list", count):
        run.command("undelivered", "list")
    await create_queue(run, "q")
    with run.phase("redrive", count):
        run.command("undelivered", "redrive")
        await await_depth(run, "q", count)


async def start_with_function(run: Run) -> Endpoint:
    endpoint = Endpoint(MARK)
    await endpoint.start()
    run.start("--function", f"f={endpoint.url}")
    return endpoint


@case(2000)
async def function_target(run: Run, count: int) -> None:
    endpoint = await start_with_function(run)
    await create_rule(run, "r", EVERYTHING, Arn=FUNCTION)
    await deliver(run, endpoint, count)


@case(200)
async def function_process(run: Run, count: int) -> None:
    (run.folder / "app.py").write_text("def handler(event, context):\n    return event\n")
    run.start(config='[functions.f]\nruntime = "python3.13"\nhandler = "app.handler"\n')

    async def invoke_all(to: Any) -> None:
        for number in range(count):
            assert await to.call("POST /2015-03-31/functions/f/invocations", n=number) == {"n": number}

    with run.phase("invoke", count):
        await run.once(invoke_all)


@case(3000)
async def pollers(run: Run, count: int) -> None:
    await start_with_function(run)
    await create_queue(run, "out")
    await create_rule(run, "r", EVERYTHING, Arn=arn("sqs", "out"))
    to_bus = {"EventBridgeEventBusParameters": {"Source": "wide", "DetailType": "wide"}}
    targets: dict[str, dict[str, Any]] = {
        "queue": {"Target": arn("sqs", "out")},
        "bus": {"Target": BUS, "TargetParameters": to_bus},
        "function": {"Target": FUNCTION},
    }
    for name in *targets, "mapped":
        await create_queue(run, name)
        await fill(run, name, count)
    for name, target in targets.items():
        with run.phase(f"pipe to a {name}", count):
            await run.call(f"POST /v1/pipes/{name}", RoleArn=ROLE, Source=arn("sqs", name), **target)
            await await_depth(run, name, 0)
    with run.phase("mapping", count):
        await run.call("POST /2015-03-31/event-source-mappings", FunctionName="f", EventSourceArn=arn("sqs", "mapped"))
        await await_depth(run, "mapped", 0)

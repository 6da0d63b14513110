"""Cases with many messages in one queue. An item is a message, unless the phase names one call."""

import json
import re
import secrets
import ssl
import subprocess
from typing import Any
from urllib.parse import quote, urlsplit

import traffic
from client import Connection
from run import Run, case
from traffic import BATCH, Members, arn, await_depth, body, create_queue, drain, fill, plain, receive, url


async def send_and_drain(run: Run, count: int, members: Members = plain, queue: str = "q", **attributes: str) -> None:
    await create_queue(run, queue, **attributes)
    with run.phase("send", count):
        await fill(run, queue, count, members)
    with run.phase("drain", count):
        await drain(run, queue, count, MessageAttributeNames=["All"])


async def one_at_a_time(run: Run, count: int, text: str) -> None:
    async def take(to: Connection, _: int) -> None:
        [entry] = await receive(to, "q", 1)
        await to.call("sqs:DeleteMessage", QueueUrl=url("q"), ReceiptHandle=entry["ReceiptHandle"])

    run.start()
    await create_queue(run, "q")
    await run.each("send", count, lambda to, _: to.call("sqs:SendMessage", QueueUrl=url("q"), MessageBody=text))
    await run.each("drain", count, take)


@case(5000)
async def batches(run: Run, count: int) -> None:
    run.start()
    await send_and_drain(run, count)


@case(1000)
async def singles(run: Run, count: int) -> None:
    await one_at_a_time(run, count, body(0))


@case(5000)
async def small_bodies(run: Run, count: int) -> None:
    run.start()
    await send_and_drain(run, count, lambda number: {"MessageBody": f"{number:100}"})


@case(20)
async def large_bodies(run: Run, count: int) -> None:
    await one_at_a_time(run, count, secrets.token_hex(1 << 19))


@case(5000)
async def escaped_bodies(run: Run, count: int) -> None:
    text = json.dumps({f"clé{number}": "<値>\n" for number in range(50)}, ensure_ascii=False)
    run.start()
    await send_and_drain(run, count, lambda _: {"MessageBody": text})


@case(3000)
async def attributes(run: Run, count: int) -> None:
    ten = {f"name-{number}": {"DataType": "String", "StringValue": f"value-{number}"} for number in range(10)}
    run.start()
    await send_and_drain(run, count, lambda number: plain(number) | {"MessageAttributes": ten})


@case(5000)
async def query(run: Run, count: int) -> None:
    def form(action: str, member: str, values: list[str]) -> str:
        entry = f"&{action}RequestEntry."
        entries = (f"{entry}{n}.Id={n}{entry}{n}.{member}={value}" for n, value in enumerate(values, 1))
        return f"Action={action}&{common}{''.join(entries)}"

    async def consume(to: Connection, _: int) -> None:
        handles: list[str] = []
        while len(handles) < BATCH:
            answer = await to.query(f"Action=ReceiveMessage&{common}&MaxNumberOfMessages={BATCH - len(handles)}")
            handles += map(quote, re.findall("<ReceiptHandle>([^<]*)", answer))
        await to.query(form("DeleteMessageBatch", "ReceiptHandle", handles))

    common = f"Version=2012-11-05&QueueUrl={quote(url('q'))}"
    send = form("SendMessageBatch", "MessageBody", [quote(body(number)) for number in range(BATCH)])
    run.start()
    await create_queue(run, "q")
    with run.phase("send", count):
        await run.for_each(range(0, count, BATCH), lambda to, _: to.query(send))
    with run.phase("drain", count):
        await run.for_each(range(0, count, BATCH), consume)
    await await_depth(run, "q", 0)


@case(5000)
async def encryption(run: Run, count: int) -> None:
    run.start(config=traffic.KEYS)
    await send_and_drain(run, count, KmsMasterKeyId="wide")


@case(5000)
async def tls(run: Run, count: int) -> None:
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -out chain.pem -keyout key.pem"
    names = "-subj /CN=wide -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(f"{make} {names}".split(), cwd=run.folder, check=True, capture_output=True)
    run.tls = ssl.create_default_context(cafile=run.folder / "chain.pem")
    run.start(config='[tls]\ncertificate = "chain.pem"\nkey = "key.pem"\n')
    await send_and_drain(run, count)
    await run.each("handshake", count // 100, lambda *_: run.once(lambda to: to.exchange("GET /health")))


@case(3000)
async def postgres(run: Run, count: int) -> None:
    def execute(statement: str) -> None:
        subprocess.run(["psql", "--no-psqlrc", "--quiet", "--command", statement, server], check=True)

    if not run.postgres:
        return
    server, name = run.postgres, f"wide_{secrets.token_hex(4)}"
    execute(f"CREATE DATABASE {name}")
    run.cleanup.callback(execute, f"DROP DATABASE {name} WITH (FORCE)")
    run.store = urlsplit(server)._replace(path=f"/{name}").geturl()
    run.start()
    await send_and_drain(run, count)
    await run.each("create queues", count // 30, lambda to, number: create_queue(to, f"q{number}"))


def in_group(group: object, number: int) -> dict[str, Any]:
    return plain(number) | {"MessageGroupId": str(group), "MessageDeduplicationId": str(number)}


@case(10_000)
async def fifo_groups(run: Run, count: int) -> None:
    run.start()
    await send_and_drain(run, count, lambda number: in_group(number, number), "q.fifo")


@case(10_000)
async def blocked_group(run: Run, count: int) -> None:
    async def pass_it(to: Connection, first: int) -> None:
        await traffic.send_batch(to, "q.fifo", first, lambda number: in_group(first, number))
        await traffic.consume(to, "q.fifo")

    run.start()
    await create_queue(run, "q.fifo")
    with run.phase("send", count):
        await fill(run, "q.fifo", count, lambda number: in_group("blocked", number))
    await run.once(lambda to: receive(to, "q.fifo"))
    with run.phase("pass it", count):
        await run.once(lambda to: pass_it(to, count))
    await run.each("one call past it", 10, lambda to, number: pass_it(to, count + BATCH * (number + 1)))


@case(5000)
async def in_flight(run: Run, count: int) -> None:
    async def hold(to: Connection, _: int) -> None:
        entries = [entry | {"VisibilityTimeout": 60} for entry in await receive(to, "q")]
        await to.call("sqs:ChangeMessageVisibilityBatch", QueueUrl=url("q"), Entries=entries)

    run.start("--test-clock")
    await create_queue(run, "q", DelaySeconds="600")
    with run.phase("send delayed", count):
        await fill(run, "q", count)
    with run.phase("fall due", count):
        await run.advance(10)
    with run.phase("receive and extend", count):
        await run.for_each(range(0, count, BATCH), hold)
    await run.restart(count)
    with run.phase("time out and drain", count):
        await run.advance(2)
        await drain(run, "q", count)


@case(20_000)
async def backlog(run: Run, count: int) -> None:
    run.start()
    await create_queue(run, "q")
    first = await run.call("sqs:SendMessage", QueueUrl=url("q"), MessageBody="first")
    with run.phase("send", count):
        await fill(run, "q", count)
    await run.each("one peek", 10, lambda to, _: to.call("POST /_queuebridge/peek", queue="q"))
    await run.each("one trace", 10, lambda to, _: to.call("POST /_queuebridge/trace", id=first["MessageId"]))
    with run.phase("backup", count):
        run.command("backup", "backup")
    await run.restart(count)
    with run.phase("drain half", count // 2):
        await drain(run, "q", count // 2)
    with run.phase("one purge", 1):
        await run.call("sqs:PurgeQueue", QueueUrl=url("q"))
        await await_depth(run, "q", 0)


@case(3000)
async def dead_letters(run: Run, count: int) -> None:
    async def die() -> None:
        await run.for_each(range(0, count, BATCH), lambda to, _: receive(to, "q"))
        await run.advance(61)
        while (await run.call("sqs:ReceiveMessage", QueueUrl=url("q"))).get("Messages"):
            pass
        await await_depth(run, "dead", count)

    run.start("--test-clock")
    await create_queue(run, "dead")
    policy = {"deadLetterTargetArn": arn("sqs", "dead"), "maxReceiveCount": 1}
    await create_queue(run, "q", RedrivePolicy=json.dumps(policy))
    await fill(run, "q", count)
    with run.phase("receive and die", count):
        await die()
    with run.phase("causes", count):
        page: dict[str, Any] = {}
        while (page := await run.call("POST /_queuebridge/causes", queue="dead", cursor=page.get("next"))).get("next"):
            pass
    with run.phase("redrive", count):
        await run.call("POST /_queuebridge/redrive/start", queue="dead")
        await await_depth(run, "q", count)
    await die()
    with run.phase("move task", count):
        await run.call("sqs:StartMessageMoveTask", SourceArn=arn("sqs", "dead"))
        await await_depth(run, "q", count)

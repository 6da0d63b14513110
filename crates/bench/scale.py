"""Measures what a million of something costs a fresh server on the embedded store. Linux only.

python3 crates/bench/scale.py target/release/queuebridge dead-endpoint|schedules|blocked-group [COUNT]
"""

import argparse
import asyncio
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

BATCH = 10
PADDING = "x" * 900
ROLE = "arn:aws:iam::000000000000:role/scale"
PATIENCE_SECONDS = 1200


async def read_message(reader: asyncio.StreamReader) -> tuple[bytes, bytes]:
    head = await reader.readuntil(b"\r\n\r\n")
    length = head.lower().partition(b"content-length: ")[2].partition(b"\r")[0]
    return head, await reader.readexactly(int(length or 0))


class Connection:
    def __init__(self, streams: tuple[asyncio.StreamReader, asyncio.StreamWriter]) -> None:
        self.reader, self.writer = streams

    async def call(self, operation: str, **request: Any) -> Any:
        """`operation` is an `X-Amz-Target`, or a path."""
        path, target = (operation, "") if operation.startswith("/") else ("/", f"X-Amz-Target: {operation}\r\n")
        body = json.dumps(request)
        headers = f"Host: localhost\r\n{target}Content-Type: application/json\r\nContent-Length: {len(body)}"
        self.writer.write(f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode())
        head, answer = await read_message(self.reader)
        if not head.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(f"{operation}: {answer.decode()}")
        return json.loads(answer)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class Server:
    def __init__(self, binary: Path, folder: str) -> None:
        self.port = free_port()
        command = [str(binary), "serve", "--listen", f"127.0.0.1:{self.port}", "--store", folder]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE)
        assert self.process.stdout and self.process.stdout.readline(), "the server did not start"
        self.since, self.cpu_before = time.monotonic(), 0.0

    async def connect(self) -> Connection:
        return Connection(await asyncio.open_connection("127.0.0.1", self.port))

    async def call(self, operation: str, **request: Any) -> Any:
        connection = await self.connect()
        answer = await connection.call(operation, **request)
        connection.writer.close()
        return answer

    async def for_each(self, numbers: range, send: Callable[[Connection, int], Awaitable[Any]]) -> None:
        remaining = iter(numbers)

        async def work() -> None:
            connection = await self.connect()
            for number in remaining:
                await send(connection, number)
            connection.writer.close()

        await asyncio.gather(*(work() for _ in range(128)))

    def report(self, phase: str) -> None:
        """Prints the time and CPU since the last report, and the peak memory so far."""
        folder = Path(f"/proc/{self.process.pid}")
        ticks = (folder / "stat").read_text().rpartition(")")[2].split()[11:13]
        cpu, now = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), time.monotonic()
        peak = int((folder / "status").read_text().partition("VmHWM:")[2].split()[0]) // 1024
        print(f"{phase}: {now - self.since:.3f} s, CPU {cpu - self.cpu_before:.2f} s, peak {peak} MiB", flush=True)
        self.since, self.cpu_before = now, cpu


async def dead_endpoint(server: Server, count: int) -> None:
    port, missing, all_arrived = free_port(), set(range(count)), asyncio.Event()
    key = {"ApiKeyAuthParameters": {"ApiKeyName": "key", "ApiKeyValue": "value"}}
    auth = await server.call("AWSEvents.CreateConnection", Name="c", AuthorizationType="API_KEY", AuthParameters=key)
    destination = await server.call(
        "AWSEvents.CreateApiDestination",
        Name="d",
        ConnectionArn=auth["ConnectionArn"],
        InvocationEndpoint=f"http://127.0.0.1:{port}/",
        HttpMethod="POST",
        InvocationRateLimitPerSecond=1_000_000,
    )
    await server.call("AWSEvents.PutRule", Name="r", EventPattern='{"source": ["scale"]}')
    target = {"Id": "t", "Arn": destination["ApiDestinationArn"], "RoleArn": ROLE}
    await server.call("AWSEvents.PutTargets", Rule="r", Targets=[target])

    def put(connection: Connection, first: int) -> Awaitable[Any]:
        details = (f'{{"n":{number},"padding":"{PADDING}"}}' for number in range(first, min(first + BATCH, count)))
        entries = [{"Source": "scale", "DetailType": "scale", "Detail": detail} for detail in details]
        return connection.call("AWSEvents.PutEvents", Entries=entries)

    async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while missing:
                missing.discard(json.loads((await read_message(reader))[1])["detail"]["n"])
                writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")
            all_arrived.set()
        except (asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            pass
        finally:
            writer.close()

    await server.for_each(range(0, count, BATCH), put)
    server.report(f"put {count} events")
    await asyncio.sleep(20)
    server.report("retried while the endpoint was dead")
    await asyncio.start_server(accept, "127.0.0.1", port, backlog=1024)
    await all_arrived.wait()
    server.report("all arrived")


async def schedules(server: Server, count: int) -> None:
    await server.call("AmazonSQS.CreateQueue", QueueName="q")
    target = {"Arn": "arn:aws:sqs:us-east-1:000000000000:q", "RoleArn": ROLE, "Input": '{"reminder": 1}'}
    schedule = {"ScheduleExpression": "at(2099-01-01T00:00:00)", "FlexibleTimeWindow": {"Mode": "OFF"}}
    await server.for_each(range(count), lambda to, n: to.call(f"/schedules/s{n}", Target=target, **schedule))
    server.report(f"created {count} schedules")
    for phase in "the store tidied up", "idle":
        await asyncio.sleep(30)
        server.report(phase)


async def blocked_group(server: Server, count: int) -> None:
    queue = await server.call("AmazonSQS.CreateQueue", QueueName="q.fifo", Attributes={"FifoQueue": "true"})

    def send(connection: Connection, first: int, group: str = "blocked") -> Awaitable[Any]:
        message = {"MessageBody": group + PADDING, "MessageGroupId": group}
        entries = [{"Id": str(n), "MessageDeduplicationId": str(n), **message} for n in range(first, first + BATCH)]
        return connection.call("AmazonSQS.SendMessageBatch", Entries=entries, **queue)

    await server.for_each(range(0, count, BATCH), send)
    await server.call("AmazonSQS.ReceiveMessage", VisibilityTimeout=3600, **queue)
    server.report(f"sent {count} messages to one group")
    for round_ in 1, 2:
        connection = await server.connect()
        await send(connection, count + round_ * BATCH, f"other-{round_}")
        answer = await connection.call("AmazonSQS.ReceiveMessage", **queue)
        assert answer["Messages"][0]["Body"].startswith(f"other-{round_}"), answer
        connection.writer.close()
        server.report(f"sent to and received from other group {round_}")


def main() -> None:
    scenarios = {"dead-endpoint": dead_endpoint, "schedules": schedules, "blocked-group": blocked_group}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("scenario", choices=scenarios)
    parser.add_argument("count", type=int, nargs="?", default=1_000_000)
    arguments = parser.parse_args()
    # Beside the binary, because the system's temporary folder may be in memory.
    with tempfile.TemporaryDirectory(dir=arguments.binary.parent) as folder:
        server = Server(arguments.binary, folder)
        try:
            asyncio.run(asyncio.wait_for(scenarios[arguments.scenario](server, arguments.count), PATIENCE_SECONDS))
        finally:
            server.process.kill()
            server.process.wait()


if __name__ == "__main__":
    main()

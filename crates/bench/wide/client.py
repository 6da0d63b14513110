"""Unsigned keep-alive HTTP, because an SDK would be slower than the server, and an endpoint for deliveries."""

import asyncio
import contextlib
import json
import socket
from typing import Any

SERVICES = {"sqs": "AmazonSQS", "events": "AWSEvents", "cloudwatch": "GraniteServiceVersion20100801"}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


async def read_message(reader: asyncio.StreamReader) -> tuple[bytes, bytes]:
    head = await reader.readuntil(b"\r\n\r\n")
    length = head.lower().partition(b"content-length: ")[2].partition(b"\r")[0]
    return head, await reader.readexactly(int(length or 0))


class Connection:
    def __init__(self, streams: tuple[asyncio.StreamReader, asyncio.StreamWriter]) -> None:
        self.reader, self.writer = streams

    async def exchange(self, line: str, headers: str = "", text: str = "") -> bytes:
        body = text.encode()
        start = f"{line} HTTP/1.1\r\nHost: localhost\r\n{headers}Content-Length: {len(body)}\r\n\r\n"
        self.writer.write(start.encode() + body)
        head, answer = await read_message(self.reader)
        if not head.startswith(b"HTTP/1.1 2"):
            raise RuntimeError(f"{line} {headers!r}: {answer.decode()}")
        return answer

    async def call(self, operation: str, /, **request: Any) -> Any:
        """`operation` is `SERVICE:Operation`, or a method and a path."""
        headers = "Content-Type: application/json\r\n"
        if " " not in operation:
            service, name = operation.split(":")
            headers = f"Content-Type: application/x-amz-json-1.0\r\nX-Amz-Target: {SERVICES[service]}.{name}\r\n"
            operation = "POST /"
        answer = json.loads(await self.exchange(operation, headers, json.dumps(request)) or "{}")
        if isinstance(answer, dict) and (answer.get("Failed") or answer.get("FailedEntryCount")):
            raise RuntimeError(f"entries were refused: {answer}")
        return answer

    async def query(self, form: str) -> str:
        return (await self.exchange("POST /", "Content-Type: application/x-www-form-urlencoded\r\n", form)).decode()


class Endpoint:
    """Refuses connections until it is started, and then accepts every request and counts the items in them."""

    def __init__(self, mark: str) -> None:
        self.port, self.mark, self.arrived = free_port(), mark.encode(), 0
        self.url = f"http://127.0.0.1:{self.port}/"

    async def start(self) -> None:
        await asyncio.start_server(self.serve, "127.0.0.1", self.port, backlog=1024)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        ends = asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError
        with contextlib.closing(writer), contextlib.suppress(*ends):
            while True:
                _, body = await read_message(reader)
                self.arrived += body.count(self.mark)
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}")

    async def has(self, count: int) -> bool:
        return self.arrived >= count

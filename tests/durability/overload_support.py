"""A server's use of the machine, clients that do not read, a disk that stalls, and a target that misbehaves."""

import contextlib
import http.client
import itertools
import json
import os
import re
import socket
import socketserver
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from harness import Server, wait_until
from harness.wait import POLL_SECONDS, TIMEOUT_SECONDS

MIB = 1 << 20


def _process(server: Server) -> Path:
    assert server.process is not None
    return Path(f"/proc/{server.process.pid}")


def _status(task: Path, name: str) -> int:
    return int(re.findall(rf"{name}:\s+(\d+)", (task / "status").read_text())[0])


def descriptors(server: Server) -> int:
    return len(os.listdir(_process(server) / "fd"))


@contextlib.contextmanager
def memory_grows_by_at_most(server: Server, mebibytes: int) -> Iterator[None]:
    """Judges the kernel's record of the peak, so nothing slips between two samples."""
    (_process(server) / "clear_refs").write_text("5")
    before = _status(_process(server), "VmRSS")
    yield
    growth = (_status(_process(server), "VmHWM") - before) // 1024
    print(f"memory grew by {growth} MiB, from {before // 1024} MiB")
    assert growth <= mebibytes


def await_rest(server: Server) -> None:
    """Waits until the server has done all that it can with what it was sent."""

    def is_running() -> bool:
        time.sleep(POLL_SECONDS)
        try:
            return any(") R " in stat.read_text() for stat in _process(server).glob("task/*/stat"))
        except OSError:
            return True

    wait_until(lambda: not any(is_running() for _ in range(5)), "the server to rest", 4 * TIMEOUT_SECONDS)


@contextlib.contextmanager
def stalled_disk(server: Server) -> Iterator[None]:
    """No sync of the shard's thread ends meanwhile."""
    [thread] = [name.parent for name in _process(server).glob("task/*/comm") if name.read_text() == "shard-0\n"]
    delay = ["-e", "trace=fdatasync", "-e", "inject=fdatasync:delay_enter=600s"]
    with subprocess.Popen(["strace", "-q", "-o", "/dev/null", *delay, "-p", thread.name]) as tracer:
        try:
            wait_until(lambda: tracer.poll() is not None or _status(thread, "TracerPid"), "strace to attach")
            if tracer.poll() is not None:
                pytest.skip("strace may not attach to a running process here")
            await_rest(server)
            yield
        finally:
            tracer.kill()


def request(operation: str, **members: Any) -> bytes:
    body = json.dumps(members)
    return f"POST / HTTP/1.1\r\nX-Amz-Target: {operation}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


class Crowd(contextlib.ExitStack):
    """Clients that take in next to nothing of an answer until they are asked to."""

    def __init__(self, server: Server) -> None:
        super().__init__()
        self._port = server.port

    def send(self, sent: bytes) -> socket.socket:
        client = self.enter_context(socket.socket())
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 << 10)
        client.settimeout(4 * TIMEOUT_SECONDS)
        client.connect(("127.0.0.1", self._port))
        client.sendall(sent)
        return client


def peek_status(client: socket.socket) -> int:
    return int(client.recv(12, socket.MSG_PEEK).split()[1])


def answer(client: socket.socket) -> tuple[int, Any]:
    with http.client.HTTPResponse(client) as response:
        response.begin()
        return response.status, json.load(response)


class BadTarget(socketserver.ThreadingTCPServer):
    """Until it is mended, it streams its first two replies without end. Of the others, one in four never starts, and
    the rest stall after 5 MiB. It notes the numbers of the events that it has answered properly."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _BadHandler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.mended = threading.Event()
        self.turns = itertools.count()
        self.spoiled: list[set[int]] = []
        self.streamed: list[set[int]] = []
        self.answered: set[int] = set()
        threading.Thread(target=self.serve_forever, args=[POLL_SECONDS], daemon=True).start()

    def close(self) -> None:
        self.mended.set()
        self.shutdown()
        self.server_close()


class _BadHandler(socketserver.StreamRequestHandler):
    server: BadTarget
    filler = b" " * (5 * MIB)

    def handle(self) -> None:
        with contextlib.suppress(OSError):
            if self.rfile.readline():
                body = self.rfile.read(int(http.client.parse_headers(self.rfile)["Content-Length"]))
                self.reply({int(number) for number in re.findall(rb"event-(\d+)", body)})

    def reply(self, numbers: set[int]) -> None:
        target = self.server
        if target.mended.is_set():
            self.wfile.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\n{}")
            return target.answered.update(numbers)
        turn, head = next(target.turns), b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n"
        if turn < 2:
            with contextlib.suppress(OSError):
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                while True:
                    self.wfile.write(self.filler)
            return target.streamed.append(numbers)
        target.spoiled.append(numbers)
        if turn % 4:
            self.wfile.write(head % (len(self.filler) + 1))
            self.wfile.write(self.filler)
        target.mended.wait()

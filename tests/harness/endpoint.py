"""An HTTP endpoint on loopback that stands in for functions and API destinations."""

import contextlib
import json
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

from harness.wait import POLL_SECONDS, TIMEOUT_SECONDS, wait_until


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict[str, list[str]]
    headers: Message
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)


@dataclass(frozen=True)
class Reply:
    """A `body` that is not text or bytes is sent as JSON. The reply waits until `hold` is set, and `hang_up` closes
    the connection in its place."""

    status: int = 200
    body: Any = b""
    headers: dict[str, str] = field(default_factory=dict)
    hold: threading.Event | None = None
    hang_up: bool = False

    def encoded_body(self) -> bytes:
        if isinstance(self.body, bytes):
            return self.body
        return (self.body if isinstance(self.body, str) else json.dumps(self.body)).encode()


Step = int | Reply | Callable[[Request], int | Reply]


class Endpoint:
    """Records each request as it arrives, and answers 200 with no body unless its path has a script."""

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self._lock = threading.Lock()
        self._requests: list[Request] = []
        self._scripts: dict[str, list[Step]] = {}
        self._server = _Server(self)
        self._scheme = "https" if tls else "http"
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=[POLL_SECONDS], daemon=True).start()

    def url(self, path: str = "/") -> str:
        return f"{self._scheme}://127.0.0.1:{self._server.server_port}{path}"

    def script(self, path: str, first: Step, *rest: Step) -> None:
        """Answers `path` with each step in turn, and with the last from then on. Replaces an earlier script."""
        with self._lock:
            self._scripts[path] = [first, *rest]

    def requests(self, path: str | None = None) -> list[Request]:
        with self._lock:
            return [request for request in self._requests if path in (None, request.path)]

    def wait_for(self, count: int, path: str | None = None, timeout: float = TIMEOUT_SECONDS) -> list[Request]:
        """Returns all requests once there are at least `count`."""
        wait_until(lambda: len(self.requests(path)) >= count, f"{count} requests to {path or 'any path'}", timeout)
        return self.requests(path)

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request: Request) -> Reply:
        with self._lock:
            self._requests.append(request)
            steps = self._scripts.get(request.path, [200])
            step = steps.pop(0) if len(steps) > 1 else steps[0]
        reply = step(request) if callable(step) else step
        return Reply(reply) if isinstance(reply, int) else reply


class _Server(ThreadingHTTPServer):
    # The default of 5 drops connections when many deliveries start together.
    request_queue_size = 1024

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.endpoint = endpoint


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        # Tests kill the caller in the middle of requests.
        with contextlib.suppress(ConnectionError):
            super().handle()

    def _serve(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionResetError
        target = urlsplit(self.path)
        query = parse_qs(target.query, keep_blank_values=True)
        reply = self.server.endpoint.answer(Request(self.command, target.path, query, self.headers, body))
        if reply.hold is not None:
            reply.hold.wait()
        if reply.hang_up:
            self.close_connection = True
            return
        body = reply.encoded_body()
        self.send_response(reply.status)
        for name, value in {"Content-Length": str(len(body)), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_CONNECT = do_DELETE = do_GET = do_HEAD = do_OPTIONS = do_PATCH = do_POST = do_PUT = _serve

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are recorded, not logged."""

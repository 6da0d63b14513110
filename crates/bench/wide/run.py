"""One run of a case: its server, the ways to load it, and what each phase cost."""

import asyncio
import contextlib
import resource
import ssl
import subprocess
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from client import Connection, free_port

CONNECTIONS = 32
POLL_SECONDS = 0.02


@dataclass
class Cost:
    items: int
    cpu_seconds: float
    seconds: float
    peak_mib: int


class Run:
    def __init__(self, binary: Path, folder: Path, postgres: str | None) -> None:
        self.binary, self.folder, self.postgres = binary, folder, postgres
        self.port, self.store = free_port(), str(folder / "store")
        self.tls: ssl.SSLContext | None = None
        self.costs: dict[str, Cost] = {}
        self.cleanup = contextlib.ExitStack()

    def start(self, *options: str, config: str = "") -> None:
        (self.folder / "config.toml").write_text(config)
        self.options = ["--listen", f"127.0.0.1:{self.port}", "--store", self.store, "--log-level=error", *options]
        self.launch()
        self.cleanup.callback(self.kill)

    def launch(self) -> None:
        command = [str(self.binary), "serve", "--config=config.toml", *self.options]
        self.process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE)
        if not (self.process.stdout and self.process.stdout.readline()):
            raise RuntimeError("the server did not start")

    def kill(self) -> None:
        with self.process:
            self.process.kill()

    def cpu_seconds(self) -> float:
        """Of the server, its predecessors and the commands that have ended."""
        ended = resource.getrusage(resource.RUSAGE_CHILDREN)
        # The id that clock_getcpuclockid gives on Linux. /proc counts only hundredths of a second.
        live = time.clock_gettime(~self.process.pid << 3 | 2) if self.process.returncode is None else 0
        return live + ended.ru_utime + ended.ru_stime

    @contextlib.contextmanager
    def phase(self, name: str, items: int) -> Iterator[None]:
        if self.process.poll() is None:
            # Resets the peak.
            Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")
        cpu, started = self.cpu_seconds(), time.monotonic()
        yield
        peak = Path(f"/proc/{self.process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
        self.costs[name] = Cost(items, self.cpu_seconds() - cpu, time.monotonic() - started, int(peak) // 1024)

    async def restart(self, items: int) -> None:
        self.kill()
        with self.phase("restart", items):
            self.launch()
            await self.once(lambda to: to.exchange("GET /health"))

    def command(self, *arguments: str) -> None:
        command = [str(self.binary), *arguments, "--endpoint", f"http://127.0.0.1:{self.port}"]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    async def connect(self) -> Connection:
        return Connection(await asyncio.open_connection("127.0.0.1", self.port, ssl=self.tls))

    async def once(self, act: Callable[[Connection], Awaitable[Any]]) -> Any:
        connection = await self.connect()
        with contextlib.closing(connection.writer):
            return await act(connection)

    async def call(self, operation: str, /, **request: Any) -> Any:
        return await self.once(lambda to: to.call(operation, **request))

    async def for_each(self, numbers: range, act: Callable[[Connection, int], Awaitable[Any]]) -> None:
        remaining = iter(numbers)

        async def work(connection: Connection) -> None:
            for number in remaining:
                await act(connection, number)

        await asyncio.gather(*(self.once(work) for _ in range(min(CONNECTIONS, len(numbers)))))

    async def each(self, phase: str, count: int, act: Callable[[Connection, int], Awaitable[Any]]) -> None:
        with self.phase(phase, count):
            await self.for_each(range(count), act)

    async def pages(self, operation: str, member: str, **request: Any) -> list[Any]:
        """The items of every page."""

        async def read(connection: Connection) -> list[Any]:
            answer = await connection.call(operation, **request)
            items = list(answer[member])
            while token := answer.get("NextToken"):
                following = f"{operation}&NextToken={token}" if "?" in operation else operation
                answer = await connection.call(following, NextToken=token, **request)
                items += answer[member]
            return items

        return list(await self.once(read))

    async def advance(self, minutes: int) -> None:
        await self.call("POST /_queuebridge/clock/advance", milliseconds=minutes * 60_000)


async def until(holds: Callable[[], Awaitable[bool]]) -> None:
    while not await holds():
        await asyncio.sleep(POLL_SECONDS)


Case = Callable[[Run, int], Awaitable[None]]
# Each case by its name, with its usual size.
CASES: dict[str, tuple[Case, int]] = {}


def case(usual: int) -> Callable[[Case], Case]:
    def register(function: Case) -> Case:
        CASES[function.__name__.replace("_", "-")] = function, usual
        return function

    return register

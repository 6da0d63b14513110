"""`queuebridge trace` and `tail`, as data."""

import json
import subprocess
from typing import Any

from harness.server import BINARY, Server
from harness.wait import TIMEOUT_SECONDS, wait_until


def run_trace(server: Server, *args: str) -> subprocess.CompletedProcess[str]:
    command = [BINARY, "trace", *args, "--endpoint", server.url]
    return subprocess.run(command, env=server.cli_env, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)


def trace(server: Server, traced: str, *args: str) -> dict[str, Any]:
    answer: dict[str, Any] = json.loads(run_trace(server, traced, "--json", *args).stdout)
    return answer


def kinds(answer: dict[str, Any]) -> list[str]:
    return [step["kind"] for step in answer["steps"]]


def steps(answer: dict[str, Any], kind: str) -> list[dict[str, Any]]:
    return [step for step in answer["steps"] if step["kind"] == kind]


def states(answer: dict[str, Any]) -> list[str]:
    return sorted(copy["state"] for copy in answer["now"])


def await_states(server: Server, traced: str, *expected: str) -> dict[str, Any]:
    """The trace, once its copies are in these states."""

    def read() -> dict[str, Any]:
        answer = trace(server, traced)
        return answer if states(answer) == sorted(expected) else {}

    return wait_until(read, f"{traced} to be {' and '.join(expected)}")


def tail(server: Server, *args: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in server.cli("tail", "--json", "--no-follow", *args).splitlines()]

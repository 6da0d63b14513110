"""Templates on disk, and the commands that apply them."""

import json
import subprocess
from pathlib import Path
from typing import Any

from harness import BINARY, Server

FREE_NAMES = "[limits]\nqueue_name_reuse_seconds = 0\n"
TIMEOUT_SECONDS = 120


def resource(kind: str, **properties: Any) -> dict[str, Any]:
    return {"Type": f"AWS::{kind}", "Properties": properties}


def queue(name: str, **properties: Any) -> dict[str, Any]:
    return resource("SQS::Queue", QueueName=name, **properties)


def arn(logical_id: str) -> dict[str, Any]:
    return {"Fn::GetAtt": [logical_id, "Arn"]}


def steps(report: dict[str, Any], which: str = "done") -> list[str]:
    return [f"{step['action']} {step['part']}" for step in report[which]]


def queue_names(sqs: Any) -> list[str]:
    return [url.rsplit("/", 1)[1] for url in sqs.list_queues().get("QueueUrls", [])]


class Stack:
    """`env` is laid over the server's variables for its commands."""

    def __init__(self, server: Server, folder: Path, name: str = "app", env: dict[str, str] | None = None) -> None:
        self.server = server
        self.name = name
        self.file = folder / f"{name}.yaml"
        self.env = server.cli_env | (env or {})

    def write(self, template: str | bytes | dict[str, Any]) -> None:
        """A dictionary without `Resources` is the resources."""
        if isinstance(template, dict):
            template = json.dumps(template if "Resources" in template else {"Resources": template}, indent=1)
        self.file.write_bytes(template.encode() if isinstance(template, str) else template)

    def command(self, *args: str) -> list[Any]:
        return [BINARY, "apply", self.file, "--stack", self.name, *args]

    def run(self, command: list[Any]) -> subprocess.CompletedProcess[str]:
        return subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)

    def report(self, command: list[Any], fails: bool) -> dict[str, Any]:
        result = self.run([*command, "--json"])
        assert result.returncode == int(fails), result.stderr or result.stdout
        report: dict[str, Any] = json.loads(result.stdout)
        return report

    def apply(self, template: Any = None, *args: str, fails: bool = False) -> dict[str, Any]:
        if template is not None:
            self.write(template)
        return self.report(self.command(*args), fails)

    def destroy(self, *args: str, fails: bool = False) -> dict[str, Any]:
        return self.report([BINARY, "destroy", self.name, *args], fails)

"""The operator's commands and routes in few words."""

import contextlib
import json
import subprocess
from typing import Any

from harness import BINARY, Server, create_queue, depth, receive, redrive_policy, wait_until
from harness.wait import TIMEOUT_SECONDS


def run(server: Server, *args: str, status: int = 0, **env: str) -> subprocess.CompletedProcess[str]:
    command = [BINARY, *args, "--endpoint", server.url]
    result = subprocess.run(command, env=server.cli_env | env, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert result.returncode == status, result.stderr
    return result


def answer(server: Server, *args: str, status: int = 0, **env: str) -> Any:
    return json.loads(run(server, *args, "--json", status=status, **env).stdout)


def route(server: Server, path: str, status: int = 200, **body: Any) -> Any:
    """The answer's JSON, or the text of an error."""
    with contextlib.closing(server.connect()) as connection:
        connection.request("POST", f"/_queuebridge/{path}", json.dumps(body), {"Content-Type": "application/json"})
        response = connection.getresponse()
        text = response.read().decode()
    assert response.status == status, text
    return json.loads(text) if status == 200 else text


def peeked(server: Server, queue: str, *args: str) -> list[str]:
    return [message["body"] for message in answer(server, "peek", queue, "--all", *args)]


def fill(server: Server, url: str, bodies: list[str], groups: int = 1) -> None:
    """A FIFO queue's messages take turns among `groups`."""
    entries = [{"Id": str(number), "MessageBody": body} for number, body in enumerate(bodies)]
    if url.endswith(".fifo"):
        for number, entry in enumerate(entries):
            entry |= {"MessageGroupId": str(number % groups), "MessageDeduplicationId": entry["Id"]}
    for first in range(0, len(entries), 10):
        assert not server.sqs.send_message_batch(QueueUrl=url, Entries=entries[first : first + 10]).get("Failed")


def dead_letters(server: Server, bodies: list[str], name: str = "work", groups: int = 1) -> tuple[str, str]:
    """Returns the URLs of an empty queue and of `dead`, which holds these as its dead letters."""
    sqs = server.sqs
    dead = create_queue(sqs, "dead.fifo" if name.endswith(".fifo") else "dead")
    work = create_queue(sqs, name, RedrivePolicy=redrive_policy(sqs, dead, 1))
    before = depth(sqs, dead)
    fill(server, work, bodies, groups)
    receive(sqs, work, len(bodies), VisibilityTimeout=0)
    wait_until(lambda: not sqs.receive_message(QueueUrl=work, VisibilityTimeout=0).get("Messages"))
    wait_until(lambda: depth(sqs, dead) == before + len(bodies))
    return work, dead

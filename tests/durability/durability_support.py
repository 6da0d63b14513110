"""Bulk sends and drains, and looks into a data folder."""

import subprocess
from pathlib import Path
from typing import Any

from harness import BINARY, Server, depth
from harness.wait import TIMEOUT_SECONDS


def body(number: int, size: int) -> str:
    return f"message-{number:06}-".ljust(size, "x")


def send(sqs: Any, url: str, numbers: range, size: int, **options: Any) -> None:
    """One commit a message."""
    for number in numbers:
        sqs.send_message(QueueUrl=url, MessageBody=body(number, size), **options)


def drain(sqs: Any, url: str) -> list[int]:
    """Receives and deletes until the queue is empty. Returns the messages' numbers, having checked their bodies."""
    numbers = []
    while depth(sqs, url):
        messages = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10, WaitTimeSeconds=10)["Messages"]
        entries = [{"Id": str(n), "ReceiptHandle": message["ReceiptHandle"]} for n, message in enumerate(messages)]
        assert not sqs.delete_message_batch(QueueUrl=url, Entries=entries).get("Failed")
        for message in messages:
            numbers.append(int(message["Body"].split("-")[1]))
            assert message["Body"] == body(numbers[-1], len(message["Body"]))
    return numbers


def disk_bytes(server: Server) -> int:
    """Files may vanish while they are counted."""
    try:
        return sum(file.stat().st_size for file in Path(server.store).iterdir())
    except FileNotFoundError:
        return disk_bytes(server)


def check(store: str | Path, *args: str | Path) -> subprocess.CompletedProcess[str]:
    command = [BINARY, "check", "--store", store, *args]
    return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)

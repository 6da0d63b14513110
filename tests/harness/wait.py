"""Waiting on conditions."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Only a failing test waits this long, so it is generous enough for a busy machine.
TIMEOUT_SECONDS = 30.0
POLL_SECONDS = 0.02


def wait_until(condition: Callable[[], T], what: str = "the condition", timeout: float = TIMEOUT_SECONDS) -> T:
    """Returns the first true value of `condition`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what}")
        time.sleep(POLL_SECONDS)
    return value

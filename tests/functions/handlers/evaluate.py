"""Runs its event as Python statements, and returns what they leave in `result`."""

from typing import Any


def handler(event: str, context: Any) -> Any:
    names = {"context": context, "result": None}
    exec(f"import os, sys, time\n{event}", names)
    return names["result"]

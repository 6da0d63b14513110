from pathlib import Path

import pytest

from harness.functions import UPLOADS


@pytest.fixture
def handlers():
    return Path(__file__).parent / "handlers"


@pytest.fixture
def functions(start_server):
    """The Lambda client of a server that takes uploads."""
    return start_server(config=UPLOADS).client("lambda")

import pytest
from stacks_support import FREE_NAMES, Stack

from harness.functions import UPLOADS


@pytest.fixture
def server(start_server, endpoint):
    return start_server("--function", f"Worker={endpoint.url('/worker')}", config=UPLOADS + FREE_NAMES)


@pytest.fixture
def stack(server, tmp_path):
    return Stack(server, tmp_path)

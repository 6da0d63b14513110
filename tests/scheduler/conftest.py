import pytest
from scheduler_support import World


@pytest.fixture
def world(start_server, endpoint):
    """Its function `job` is the endpoint's path `/job`."""
    return World(start_server("--test-clock", "--function", f"job={endpoint.url('/job')}", store="memory"))

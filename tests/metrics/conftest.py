import pytest
from metrics_support import start_of_minute


@pytest.fixture
def server(start_server, endpoint):
    """At the start of a minute of the test clock, with the function `handler`."""
    server = start_server("--test-clock", f"--function=handler={endpoint.url('/handler')}")
    start_of_minute(server)
    return server

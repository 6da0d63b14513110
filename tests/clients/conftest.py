import contextlib

import pytest
from clients_support import Shell

from harness import Endpoint

KEYS = {"QUEUEBRIDGE_ACCESS_KEY_ID": "admin", "QUEUEBRIDGE_SECRET_ACCESS_KEY": "a/long+secret"}


@pytest.fixture(params=[{}, KEYS], ids=["open", "keys"])
def keys(request):
    """The server's environment: runs the test without keys and with them."""
    return request.param


@pytest.fixture
def shell_for(tmp_path):
    """`shell_for(server)` returns a shell. The test fails if a client in it tried to call another host."""
    with contextlib.closing(Endpoint()) as proxy:
        yield lambda server: Shell(tmp_path / "shell", server, proxy.url(""))
        assert [request.headers["Host"] for request in proxy.requests()] == []


@pytest.fixture
def shell(shell_for, start_server, keys):
    return shell_for(start_server(env=keys))

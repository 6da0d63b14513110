"""Fixtures that start the built binary and loopback endpoints, and end them after each test."""

import contextlib
import functools
import itertools
import os

import pytest

from harness import Endpoint, Server, postgres
from harness.cluster import Forwarder


def pytest_addoption(parser):
    purpose = "call a node that owns no shard, on PostgreSQL, wherever a test does not choose its store"
    parser.addoption("--forwarded", action="store_true", help=purpose)


@pytest.fixture(scope="session", autouse=True)
def no_ambient_settings():
    """Keeps the developer's keys, profiles and proxies from the server, boto3 and the AWS CLI."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            is_ours = name.startswith(("QUEUEBRIDGE_TEST_", "QUEUEBRIDGE_BINARY"))
            if name.lower().endswith("_proxy") or (name.startswith(("AWS_", "QUEUEBRIDGE_")) and not is_ours):
                patch.delenv(name)
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("NO_PROXY", "*")
        yield


@pytest.fixture
def start_server(request, tmp_path):
    """`start_server(*args, config=None, env=None, store=None)` returns a healthy server, by default embedded."""
    numbers = itertools.count()
    forwards = request.config.getoption("forwarded") and not request.node.get_closest_marker("one_process")
    with contextlib.ExitStack() as servers:

        def start(*args, **options):
            kind = Server
            if forwards and "store" not in options:
                kind, options["store"] = Forwarder, request.getfixturevalue("new_database")()
            server = kind(tmp_path / f"server-{next(numbers)}", *args, **options)
            servers.callback(server.close)
            server.start()
            return server

        yield start


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture(params=["embedded", "postgres"])
def start_durable_server(request, start_server):
    """Like `start_server`, but runs the test on each durable store. Each server has a store of its own."""
    if request.param == "embedded":
        return start_server
    new_database = request.getfixturevalue("new_database")
    return lambda *args, **options: start_server(*args, store=new_database(), **options)


@pytest.fixture
def new_database():
    """`new_database()` returns the URL of an empty PostgreSQL database."""
    server_url = os.environ.get("QUEUEBRIDGE_TEST_POSTGRES")
    if not server_url:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("no PostgreSQL: QUEUEBRIDGE_TEST_POSTGRES is not set")
    return functools.partial(postgres.new_database, server_url)


@pytest.fixture
def endpoint():
    """A recording HTTP endpoint. Give each function or API destination a path on it."""
    with contextlib.closing(Endpoint()) as endpoint:
        yield endpoint

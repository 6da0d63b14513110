"""A private authority, and the certificates that it issues."""

import functools

import pytest
from network_support import certify


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return certify(tmp_path_factory.mktemp("certificates"), "authority")


@pytest.fixture(scope="session")
def issue(authority):
    """`issue(name, issuer=None, host=None)` makes a certificate, once."""
    return functools.cache(functools.partial(certify, authority.key.parent))


@pytest.fixture(scope="session")
def loopback(issue, authority):
    return issue("loopback", authority, "IP:127.0.0.1")


@pytest.fixture
def start_tls_server(start_server, loopback, authority):
    def start(*args, config=""):
        return start_server(*args, config=config + loopback.table, authority=authority.certificate, store="memory")

    return start

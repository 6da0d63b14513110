import pytest
from access_support import ADMIN_ENV, tables


@pytest.fixture
def start_with_keys(start_server):
    """`start_with_keys(*keys)` returns a server with these keys and the administrator's."""
    return lambda *keys, args=(), config="": start_server(*args, config=config + tables(*keys), env=ADMIN_ENV)

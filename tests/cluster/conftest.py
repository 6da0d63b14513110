import pytest
from cluster_support import await_balance


@pytest.fixture
def start_node(start_server, new_database):
    url = new_database()
    return lambda *args, **options: start_server(*args, store=url, **options)


@pytest.fixture
def pair(start_node):
    nodes = start_node(), start_node()
    await_balance(*nodes)
    return nodes

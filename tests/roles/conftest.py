import functools

import pytest
from roles_support import Site


@pytest.fixture
def start_site(start_server):
    return functools.partial(Site, start_server)


@pytest.fixture
def site(start_site):
    """Has no keys."""
    return start_site()

import pytest
from pipes_support import Bench, function_flags


@pytest.fixture
def start_bench(start_server, endpoint):
    benches = []

    def start(*args, start=start_server, **options):
        benches.append(Bench(start("--test-clock", *function_flags(endpoint), *args, **options), endpoint))
        return benches[-1]

    yield start
    for bench in benches:
        bench.gate.set()


@pytest.fixture
def bench(start_bench):
    return start_bench(store="memory")

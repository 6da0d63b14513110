"""Three nodes under checked load, while nodes and the database fail. QUEUEBRIDGE_TEST_ROUNDS repeats each fault."""

import contextlib
import os
import signal
import time

import pytest
from cluster_support import SHARDS, Relay, await_balance, owner_of, placement

from harness import postgres, wait_until
from harness.load import Load

ROUNDS = int(os.environ.get("QUEUEBRIDGE_TEST_ROUNDS", "1"))


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield lambda closable: stack.enter_context(contextlib.closing(closable))


@pytest.fixture
def under_load(cleanup, start_server):
    """Starts a node on each URL. Yields them with a load, which is checked at the end."""

    @contextlib.contextmanager
    def run(*urls):
        nodes = [start_server(store=url) for url in urls]
        await_balance(*nodes)
        with contextlib.closing(Load(nodes)) as load:
            load.await_flow()
            yield nodes, load
            await_balance(*nodes)
            load.await_flow()
            load.finish()

    return run


def victims(nodes):
    """For each round, the owner of another shard and the rest, once the cluster is whole again."""
    for number in range(ROUNDS):
        await_balance(*nodes)
        victim = owner_of(number % SHARDS, *nodes)
        yield victim, [node for node in nodes if node is not victim]


def await_takeover(rest, load):
    started = time.monotonic()
    await_balance(*rest)
    print(f"taken over after {time.monotonic() - started:.1f} s")
    load.await_flow()


def test_a_killed_node_is_taken_over(under_load, new_database):
    with under_load(*[new_database()] * 3) as (nodes, load):
        for victim, rest in victims(nodes):
            victim.kill()
            await_takeover(rest, load)
            victim.start()


def test_a_node_that_was_frozen_past_its_lease_does_no_harm_and_joins_again(under_load, new_database):
    with under_load(*[new_database()] * 3) as (nodes, load):
        for victim, rest in victims(nodes):
            victim.send_signal(signal.SIGSTOP)
            load.servers = rest
            await_takeover(rest, load)
            load.servers = nodes
            victim.send_signal(signal.SIGCONT)


def test_a_node_that_is_cut_off_from_the_database_is_taken_over_and_joins_again(under_load, new_database, cleanup):
    url = new_database()
    port = int(postgres.query(url, "SHOW port"))
    relays = [cleanup(Relay(port)) for _ in range(3)]
    with under_load(*(url.replace(f":{port}/", f":{relay.port}/") for relay in relays)) as (nodes, load):
        for victim, rest in victims(nodes):
            relay = relays[nodes.index(victim)]
            relay.cut()
            await_takeover(rest, load)
            assert not victim.is_healthy()
            relay.mend()


def test_nodes_recover_from_a_restart_of_the_database(under_load, cleanup):
    database = cleanup(postgres.Instance())
    with under_load(*[database.url] * 3) as (nodes, load):
        for mode in ["immediate", "fast"] * ROUNDS:
            database.stop(mode)
            wait_until(lambda: not any(node.is_healthy() for node in nodes))
            if mode == "fast":
                wait_until(lambda: not any(map(placement, nodes)), "every lease to run out")
            database.start()
            await_balance(*nodes)
            load.await_flow()


@pytest.mark.parametrize("fate", ["crashes", "goes silent"] * ROUNDS)
def test_nodes_follow_the_promotion_of_a_synchronous_standby(under_load, cleanup, fate):
    primary = cleanup(postgres.Instance("synchronous_standby_names=*"))
    standby, relay = cleanup(postgres.Instance(primary=primary)), cleanup(Relay(primary.port))
    wait_until(lambda: postgres.query(primary.url, "SELECT sync_state FROM pg_stat_replication").strip() == "sync")
    url = primary.url.replace(f":{primary.port}/", f":{relay.port},127.0.0.1:{standby.port}/")
    with under_load(*[url] * 3) as (_, load):
        primary.stop() if fate == "crashes" else relay.cut()
        standby.promote()
        load.await_flow()


def test_a_rolling_restart_fails_no_request(under_load, new_database):
    with under_load(*[new_database()] * 3) as (nodes, load):
        for node in nodes * ROUNDS:
            # As a balancer would: it stops calling the node, and lets the calls under way end.
            load.servers = [other for other in nodes if other is not node]
            load.await_flow()
            node.stop()
            node.start()
            load.servers = nodes
            await_balance(*nodes)
        assert load.failures == []

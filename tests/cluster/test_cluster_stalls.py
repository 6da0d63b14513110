"""Nodes that are stuck halfway: within a commit, without connections, or in their start."""

import contextlib
import os
import signal
import subprocess
import uuid
from urllib.parse import urlsplit

from cluster_support import Relay, await_balance, placement

from harness import Server, postgres, wait_until


@contextlib.contextmanager
def open_transaction(url, statement):
    """A session like a node's, which has run the statement and sends nothing more."""
    command, env = ["psql", "--no-psqlrc", "--quiet", "--tuples-only", url], os.environ | {"PGAPPNAME": "queuebridge"}
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as session:
        print(f"BEGIN; {statement}; SELECT 'done';", file=session.stdin, flush=True)
        assert session.stdout.readline().strip() == "done"
        yield


def test_a_commit_that_never_ends_does_not_keep_its_shard_from_the_next_owner(pair):
    frozen, other = pair
    space = placement(other)[frozen.port][0] + 1
    frozen.send_signal(signal.SIGSTOP)
    with open_transaction(frozen.store, f"UPDATE queuebridge_spaces SET commits = commits + 1 WHERE space = {space}"):
        await_balance(other)


def test_a_node_that_can_open_no_connection_gives_up_its_shards_until_it_can(start_server, new_database):
    url, role = new_database(), f"node_{uuid.uuid4().hex}"
    postgres.query(url, f"CREATE ROLE {role} SUPERUSER LOGIN PASSWORD '{postgres.PASSWORD}'")
    parts = urlsplit(url)
    own_url = parts._replace(netloc=f"{role}:{postgres.PASSWORD}@{parts.netloc.rpartition('@')[2]}").geturl()
    leaving, other = start_server(store=url), start_server(store=url)
    await_balance(leaving, other)
    starved = start_server(store=own_url)
    await_balance(leaving, other, starved)
    postgres.query(url, f"ALTER ROLE {role} NOLOGIN")
    # It is given a second shard, which needs a connection.
    leaving.stop()
    await_balance(other)
    assert not starved.is_healthy()
    postgres.query(url, f"ALTER ROLE {role} LOGIN")
    await_balance(other, starved)


def test_nodes_that_start_together_with_different_keys_for_secrets_notice(start_server, new_database, tmp_path):
    url = new_database()
    start_server(store=url).stop()
    with contextlib.ExitStack() as stack:
        # Both enrol, and then wait to read the catalog.
        with open_transaction(url, "LOCK queuebridge_records"):
            nodes = []
            for letter in "AB":
                node = Server(tmp_path / letter, store=url, env={"QUEUEBRIDGE_SECRETS_KEY": letter + "A" * 42 + "="})
                nodes.append(stack.enter_context(node.launch()))
                stack.callback(nodes[-1].kill)
                stack.callback(node.close)
            is_waiting = "datname = current_database() AND wait_event_type = 'Lock'"
            wait_until(
                lambda: int(postgres.query(url, f"SELECT count(*) FROM pg_stat_activity WHERE {is_waiting}")) == 2
            )
        wait_until(lambda: any(node.poll() == 1 for node in nodes), "a node to stop")
        assert any("not the one that the cluster's" in (tmp_path / letter / "log").read_text() for letter in "AB")


def test_sighup_during_a_slow_start_is_acted_on_afterwards(new_database, tmp_path):
    url = new_database()
    port = int(postgres.query(url, "SHOW port"))
    with contextlib.closing(Relay(port)) as relay:
        relay.cut()
        store = url.replace(f":{port}/", f":{relay.port}/")
        with contextlib.closing(Server(tmp_path / "node", store=store, config="")) as node:
            node.process = node.launch()
            wait_until(relay.is_called.is_set)
            node.send_signal(signal.SIGHUP)
            relay.mend()
            wait_until(lambda: "read the keys" in node.log)

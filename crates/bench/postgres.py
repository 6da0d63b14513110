"""Compares the yardstick's `cycle` on PostgreSQL with a plain SKIP LOCKED table in the same database server.

Usage: postgres.py FOLDER_OF_RELEASE_BINARIES URL [RUNS [SECONDS]]

URL is that of a throw-away server, with no options. Each run makes a database there, and drops it.
"""

import contextlib
import json
import secrets
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import urlsplit

# The yardstick's defaults.
CONNECTIONS = 16
BODY = secrets.token_hex(512)

# Vacuumed as eagerly as queuebridge's own table.
TABLE = """
CREATE TABLE queue (
    id bigserial PRIMARY KEY, visible_at timestamptz NOT NULL DEFAULT now(), receives int NOT NULL DEFAULT 0, body text
) WITH (autovacuum_vacuum_cost_delay = 0, autovacuum_vacuum_scale_factor = 0.05)
"""
# Send, receive and delete ten messages, each in a transaction of its own.
CYCLE = rf"""
INSERT INTO queue (body) SELECT '{BODY}' FROM generate_series(1, 10);
WITH taken AS (
    UPDATE queue SET visible_at = now() + interval '30 seconds', receives = receives + 1
    WHERE id = ANY (ARRAY(SELECT id FROM queue WHERE visible_at <= now() ORDER BY id LIMIT 10 FOR UPDATE SKIP LOCKED))
    RETURNING id, body
) SELECT coalesce(array_agg(id), '{{}}') AS ids, coalesce(string_agg(body, ''), '') AS bodies FROM taken \gset
DELETE FROM queue WHERE id = ANY (CAST(:ids AS bigint[]));
"""


def query(url: str, statement: str) -> str:
    command = ["psql", "--no-psqlrc", "--quiet", "--tuples-only", "--command", statement, url]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@contextlib.contextmanager
def database(server_url: str) -> Iterator[str]:
    name = f"bench_{secrets.token_hex(4)}"
    query(server_url, f"CREATE DATABASE {name}")
    try:
        yield urlsplit(server_url)._replace(path=f"/{name}").geturl()
    finally:
        query(server_url, f"DROP DATABASE {name} WITH (FORCE)")


@contextlib.contextmanager
def node(binaries: Path, url: str, *options: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [str(binaries / "queuebridge"), "serve", "--listen", address, "--store", url, "--log-level=error"]
    with subprocess.Popen([*command, *options], stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with contextlib.suppress(OSError), urllib.request.urlopen(f"http://{address}/health"):
                    break
                time.sleep(0.05)
            yield f"http://{address}"
        finally:
            process.terminate()


def table_rate(url: str, seconds: int) -> float:
    query(url, TABLE)
    with tempfile.NamedTemporaryFile("w") as script:
        script.write(CYCLE)
        script.flush()
        load = [f"--client={CONNECTIONS}", f"--time={seconds}", f"--file={script.name}", "--protocol=prepared"]
        subprocess.run(["pgbench", "--no-vacuum", *load, url], check=True, stdout=subprocess.DEVNULL)
    return int(query(url, "SELECT last_value - (SELECT count(*) FROM queue) FROM queue_id_seq")) / seconds


def cycle_rate(binaries: Path, url: str, seconds: int, *, forwarded: bool = False, queues: int = 1) -> float:
    with contextlib.ExitStack() as nodes:
        endpoint = nodes.enter_context(node(binaries, url))
        if forwarded:
            endpoint = nodes.enter_context(node(binaries, url, "--no-shards"))
        command = [str(binaries / "yardstick"), "--endpoint", endpoint, "cycle", "--seconds", str(seconds)]
        loads = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(queues)]
        reports = [json.loads(load.communicate()[0]) for load in loads]
    if not all(report["passed"] for report in reports):
        raise SystemExit(f"a run lost or damaged messages: {reports}")
    return float(sum(report["msgs_per_s"] for report in reports))


def main(folder: str, server_url: str, runs: str = "5", length: str = "5") -> None:
    binaries, seconds = Path(folder).absolute(), int(length)
    cases: dict[str, Callable[[str], float]] = {
        "SKIP LOCKED table": lambda url: table_rate(url, seconds),
        "one node, one queue": lambda url: cycle_rate(binaries, url, seconds),
        "forwarded by a second node": lambda url: cycle_rate(binaries, url, seconds, forwarded=True),
        "one node, four queues": lambda url: cycle_rate(binaries, url, seconds, queues=4),
    }
    rates: dict[str, list[float]] = {name: [] for name in cases}
    # Runs are the outer loop, so that a machine whose speed drifts affects every figure alike.
    for _ in range(int(runs)):
        for name, measure in cases.items():
            with database(server_url) as url:
                rates[name].append(measure(url))
    base = statistics.median(rates["SKIP LOCKED table"])
    for name, found in rates.items():
        median = statistics.median(found)
        print(
            f"{name:28}{median:8.0f} a second ({min(found):.0f} to {max(found):.0f}){median / base:6.2f} of the table"
        )


if __name__ == "__main__":
    if not 3 <= len(sys.argv) <= 5:
        raise SystemExit(__doc__)
    main(*sys.argv[1:])

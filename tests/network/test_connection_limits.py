"""Limits on the number of connections, and on the time that a client may take."""

import contextlib
import json
import os
import resource
import select
import socket
import threading

import pytest
from network_support import HEALTH, answer, dial, exchange, head, limits, trickle

from harness import Reply, create_queue, raw, wait_until
from harness.wait import TIMEOUT_SECONDS

IMPATIENT = limits(request_head_seconds=1, transfer_stall_seconds=1, idle_connection_seconds=1)


def admitted(server):
    def attempt():
        connection = dial(server, HEALTH)
        return connection if answer(connection)[0] == 200 else connection.close()

    return wait_until(attempt, "a free place")


def test_past_the_limit_on_connections_an_sdk_is_told_to_retry(start_server):
    server = start_server(config=limits(connections=2))
    with admitted(server) as first:
        with admitted(server), raw.refused("ServiceUnavailable", "limit of 2 open connections"):
            server.sqs.list_queues()
        first.sendall(HEALTH)
        assert answer(first)[0] == 200
        admitted(server).close()
    assert server.log.count("refusing connections") == 1


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux, to change the limit of a running process")
def test_accepting_resumes_after_descriptors_ran_out(server):
    pid, kind = server.process.pid, resource.RLIMIT_NOFILE
    before = resource.prlimit(pid, kind)
    resource.prlimit(pid, kind, (len(os.listdir(f"/proc/{pid}/fd")) + 5, before[1]))
    with contextlib.ExitStack() as crowd:
        waiting = [crowd.enter_context(dial(server, HEALTH)) for _ in range(30)]
        wait_until(lambda: "cannot accept connections" in server.log, "descriptors to run out")
        resource.prlimit(pid, kind, before)
        assert [answer(connection)[0] for connection in waiting] == [200] * 30
    assert server.log.count("cannot accept connections") == 1


def test_a_head_must_arrive_in_time_however_it_trickles(start_server):
    server = start_server(config=limits(request_head_seconds=1))
    with dial(server) as silent, dial(server, b"GET /") as stalled, admitted(server) as reused:
        reused.sendall(b"GET /")
        assert trickle(reused, b"a") > 0
        assert (answer(reused)[0], answer(stalled)[0], silent.recv(1)) == (408, 408, b"")


def test_a_body_must_keep_coming_at_the_lowest_rate(start_server):
    server = start_server(config=limits(transfer_stall_seconds=2, transfer_bytes_per_second=1000))
    with dial(server, head(1_000_000) + b" " * 900_000) as stalled, dial(server, head(1_000_000)) as slow:
        assert trickle(slow, b" ") > 0
        assert (answer(slow)[0], answer(stalled)[0]) == (408, 408)
    with dial(server, head(30_002) + b"{}") as steady:
        assert trickle(steady, b" " * 1000, 30) == 0
        assert answer(steady)[0] == 200


def test_a_client_that_never_reads_loses_its_place(start_server, endpoint):
    endpoint.script("/", Reply(body=json.dumps("r" * 6_000_000)))
    server = start_server("--function", f"f={endpoint.url()}", config=limits(connections=1, transfer_stall_seconds=1))
    with admitted(server) as deaf:
        deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        deaf.sendall(b"POST /2015-03-31/functions/f/invocations HTTP/1.1\r\n\r\n" * 5)
        endpoint.wait_for(1)
        admitted(server).close()


def test_an_idle_connection_is_closed_in_silence(start_server):
    with admitted(start_server(config=limits(idle_connection_seconds=1))) as idle:
        assert idle.recv(1) == b""


def test_an_idle_connection_outlasts_the_limit_on_heads(start_server):
    server = start_server(config=limits(request_head_seconds=1))
    with admitted(server) as idle:
        assert exchange(server, b"GET /")[0] == 408
        idle.sendall(HEALTH)
        assert answer(idle)[0] == 200


def test_long_polls_and_long_invocations_outlast_every_time_limit(start_server, endpoint):
    release = threading.Event()
    endpoint.script("/", Reply(body="1", hold=release))
    server = start_server("--function", f"f={endpoint.url()}", config=IMPATIENT)
    body = json.dumps({"QueueUrl": create_queue(server.sqs, "orders"), "WaitTimeSeconds": 3}).encode()
    with dial(server, b"POST /2015-03-31/functions/f/invocations HTTP/1.1\r\n\r\n") as invocation:
        assert exchange(server, head(len(body), "ReceiveMessage") + body) == (200, "{}")
        release.set()
        assert answer(invocation) == (200, "1")


def test_a_request_sent_during_a_long_poll_is_answered_after_it(server):
    url = create_queue(server.sqs, "orders")
    poll = raw.LongPoll(server, url)
    poll.connection.sock.sendall(HEALTH.replace(b"Host: here", b"Connection: close"))
    server.sqs.send_message(QueueUrl=url, MessageBody="awaited")
    with contextlib.closing(poll.connection), poll.connection.sock.makefile("rb") as answers:
        first, second = answers.read().split(b"HTTP/1.1 200 OK")[1:]
    assert b"awaited" in first and second.endswith(b"ok\n")


def test_shutdown_finishes_a_request_under_way_and_waits_for_no_other(server):
    with admitted(server) as idle, dial(server, b"GET /"), dial(server, head(1 << 40)) as refused, dial(server) as busy:
        busy.sendall(head(2, more="Expect: 100-continue\r\n"))
        assert select.select([busy], [], [], TIMEOUT_SECONDS)[0] and answer(refused)[0] == 413
        server.process.terminate()
        assert idle.recv(1) == b""
        busy.sendall(b"{}")
        assert answer(busy)[0] == 200
        assert server.process.wait(TIMEOUT_SECONDS) == 0
        server.process = None
    assert "still running" not in server.log

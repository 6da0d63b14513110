"""Too much work, and clients and targets that misbehave, cost bounded memory and lose nothing that was acknowledged."""

import contextlib
import json
import resource
import socket
import struct
import sys
from urllib.parse import quote, urlencode

import pytest
from durability_support import body, drain, send
from overload_support import (
    MIB,
    BadTarget,
    Crowd,
    answer,
    await_rest,
    descriptors,
    memory_grows_by_at_most,
    peek_status,
    request,
    stalled_disk,
)

from harness import ACCOUNT, REGION, Reply, admit_rule, create_queue, depth, queue_arn, raw, receive, wait_until
from harness.functions import ROLE, emit, function_arn, function_table, handler_table, route
from harness.remotes import remote_arn, remote_table
from harness.wait import TIMEOUT_SECONDS

pytestmark = [pytest.mark.one_process, pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")]

SEND, RECEIVE = "AmazonSQS.SendMessage", "AmazonSQS.ReceiveMessage"
SMALL_ANSWER_MEMORY = f"[limits]\nanswer_memory_bytes = {32 * MIB}\n"


def test_sends_at_ten_times_what_the_disk_takes_are_stored_or_told_to_retry(start_server, strace):
    limits = f"[limits]\nrequest_bytes = {MIB}\nupload_bytes = {MIB}\nrequest_memory_bytes = {4 * MIB}\n"
    server = start_server(config=limits)
    url, acknowledged, offered, size = create_queue(server.sqs, "orders"), [], 600, 100_000
    with memory_grows_by_at_most(server, 80):
        for numbers in (range(first, first + offered) for first in range(0, 3 * offered, offered)):
            with Crowd(server) as crowd:
                with stalled_disk(server):
                    clients = {n: crowd.send(request(SEND, QueueUrl=url, MessageBody=body(n, size))) for n in numbers}
                    await_rest(server)
                    assert server.is_healthy()
                statuses = {number: answer(client)[0] for number, client in clients.items()}
            assert set(statuses.values()) == {200, 503}
            acknowledged += [number for number, status in statuses.items() if status == 200]
    assert 10 * len(acknowledged) <= 3 * offered
    server.restart()
    assert sorted(drain(server.sqs, url)) == acknowledged


def test_senders_that_give_up_do_not_make_room_for_more_in_a_stalled_commit(server, strace):
    url = create_queue(server.sqs, "orders")
    with stalled_disk(server), Crowd(server) as crowd:
        for number in range(48):
            client = crowd.send(request(SEND, QueueUrl=url, MessageBody=body(number, MIB)))
            client.shutdown(socket.SHUT_WR)
            assert client.recv(1) == b""
    assert 0 < depth(server.sqs, url) <= 32
    send(server.sqs, url, range(2), MIB)


def test_events_that_rules_multiply_wait_for_a_stalled_disk_while_they_are_small(start_server, strace):
    copies, puts = 40, 80
    function = function_table("f", command=["true"], concurrency=0)
    server = start_server(config=f"{function}[limits]\ntargets_per_rule = {copies + 1}\n")
    url = create_queue(server.sqs, "ids")
    admit_rule(server.sqs, url, route(server, "shop", queue_arn(server.sqs, url), InputPath="$.id"))
    for first in range(0, copies, 10):
        targets = [{"Id": str(number), "Arn": function_arn("f")} for number in range(first, first + 10)]
        assert server.events.put_targets(Rule="shop", Targets=targets)["FailedEntryCount"] == 0
    entry = {"Source": "shop", "DetailType": "t", "Detail": json.dumps({"text": "x" * 200_000})}
    with Crowd(server) as crowd:
        # All of them would become 610 MiB.
        with stalled_disk(server), memory_grows_by_at_most(server, 320):
            clients = [crowd.send(request("AWSEvents.PutEvents", Entries=[entry])) for _ in range(puts)]
            await_rest(server)
            for client in clients[1:-1]:
                client.close()
            await_rest(server)
        ids = {answer(client)[1]["Entries"][0]["EventId"] for client in (clients[0], clients[-1])}
    server.restart()
    assert ids <= {json.loads(message["Body"]) for message in receive(server.sqs, url, depth(server.sqs, url))}


def test_a_pipe_takes_a_backlog_to_a_bus_that_multiplies_it_in_commits_of_bounded_size(start_server):
    copies, count = 20, 400
    server = start_server(config=f"[limits]\ntargets_per_rule = {copies}\n")
    source, sink = create_queue(server.sqs, "source"), create_queue(server.sqs, "sink")
    admit_rule(server.sqs, sink, server.events.put_rule(Name="all", EventPattern='{"source": ["shop"]}')["RuleArn"])
    padded = {"InputPathsMap": {"text": "$.detail.body"}, "InputTemplate": json.dumps("<text>" * 30)}
    for first in range(0, copies, 10):
        target = {"Arn": queue_arn(server.sqs, sink), "InputTransformer": padded}
        server.events.put_targets(Rule="all", Targets=[{"Id": str(n), **target} for n in range(first, first + 10)])
    for _ in range(0, count, 10):
        entries = [{"Id": str(number), "MessageBody": "x" * 1000} for number in range(10)]
        server.sqs.send_message_batch(QueueUrl=source, Entries=entries)
    bus = {"EventBridgeEventBusParameters": {"Source": "shop", "DetailType": "t"}}
    ends = {"Source": queue_arn(server.sqs, source), "Target": f"arn:aws:events:{REGION}:{ACCOUNT}:event-bus/default"}
    # In one commit it would be 230 MiB, and as much again for its records.
    with memory_grows_by_at_most(server, 200):
        server.pipes.create_pipe(Name="shop", RoleArn=ROLE, TargetParameters=bus, **ends)
        wait_until(lambda: depth(server.sqs, sink) >= copies * count, "every copy", 4 * TIMEOUT_SECONDS)
    await_rest(server)
    assert (depth(server.sqs, source), depth(server.sqs, sink)) == (0, copies * count)


def test_receivers_that_never_read_get_fewer_messages_and_then_none(start_server):
    server = start_server(config=SMALL_ANSWER_MEMORY)
    large, small = create_queue(server.sqs, "large", VisibilityTimeout=0), create_queue(server.sqs, "small")
    send(server.sqs, large, range(10), MIB)
    with Crowd(server) as crowd:
        with memory_grows_by_at_most(server, 120):
            deaf = []
            for _ in range(40):
                deaf.append(crowd.send(request(RECEIVE, QueueUrl=large, MaxNumberOfMessages=10)))
                peek_status(deaf[-1])
        with raw.refused("ServiceUnavailable", "clients have not read"):
            server.sqs.receive_message(QueueUrl=large)
        send(server.sqs, small, range(3), 100_000)
        assert sorted(drain(server.sqs, small)) == [0, 1, 2]
        handed_out = sum(len(answer(client)[1].get("Messages", [])) for client in deaf)
    messages = receive(server.sqs, large, 10, VisibilityTimeout=60)
    counts = [int(message["Attributes"]["ApproximateReceiveCount"]) for message in messages]
    assert sum(counts) == handed_out + 10, "what an answer left out must not count as received"


def test_a_receive_that_has_counted_is_answered_even_if_escapes_make_it_large(start_server):
    server = start_server(config=SMALL_ANSWER_MEMORY)
    large, small = create_queue(server.sqs, "large"), create_queue(server.sqs, "small")
    for _ in range(10):
        server.sqs.send_message(QueueUrl=large, MessageBody="&" * MIB)
    server.sqs.send_message(QueueUrl=small, MessageBody='"' * 10_000)
    # As XML, this answer alone overdraws the budget.
    form = urlencode({"Action": "ReceiveMessage", "QueueUrl": large, "MaxNumberOfMessages": 10})
    with Crowd(server) as crowd:
        assert peek_status(crowd.send(f"GET /?{form} HTTP/1.1\r\n\r\n".encode())) == 200
        status, result = answer(crowd.send(request(RECEIVE, QueueUrl=small)))
    assert (status, len(result.get("Messages", []))) == (200, 1)


def test_an_answer_that_is_larger_than_the_whole_budget_is_given_to_one_client_at_a_time(start_server, endpoint):
    arn = remote_arn("lambda", "function:far")
    path = f"/2015-03-31/functions/{quote(arn)}/invocations"
    endpoint.script(path, Reply(body=json.dumps("r" * 33 * MIB)))
    server = start_server(config=SMALL_ANSWER_MEMORY + remote_table(endpoint.url("")))
    with Crowd(server) as crowd:
        assert [peek_status(crowd.send(f"POST {path} HTTP/1.1\r\n\r\n".encode())) for _ in range(2)] == [200, 503]


def test_results_that_callers_never_read_are_bounded_until_those_callers_vanish(start_server, endpoint):
    endpoint.script("/", Reply(body=json.dumps("r" * 6_000_000)))
    server = start_server("--function", f"f={endpoint.url()}", config=SMALL_ANSWER_MEMORY)
    invocation = b"POST /2015-03-31/functions/f/invocations HTTP/1.1\r\n\r\n"
    with Crowd(server) as crowd, memory_grows_by_at_most(server, 120):
        assert {peek_status(crowd.send(invocation)) for _ in range(40)} == {200, 503}
    with Crowd(server) as crowd:
        wait_until(lambda: answer(crowd.send(invocation))[0] == 200, "the memory to be given back")


@pytest.fixture
def many_open_files():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 15_000:
        pytest.skip("the hard limit on open files is too low")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 15_000), hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_ten_thousand_connections_that_wait_stall_or_vanish_leave_nothing_behind(server, many_open_files):
    url = create_queue(server.sqs, "orders")
    poll, before = request(RECEIVE, QueueUrl=url, WaitTimeSeconds=20), descriptors(server)
    with memory_grows_by_at_most(server, 400), Crowd(server) as crowd:
        clients = [crowd.send(sent) for _ in range(2500) for sent in (b"", poll[:20], poll[:-1], poll)]
        wait_until(lambda: descriptors(server) >= before + len(clients), "all to be accepted")
        other = create_queue(server.sqs, "other")
        send(server.sqs, other, range(3), 50)
        assert sorted(drain(server.sqs, other)) == [0, 1, 2]
        for client in clients[::3]:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    wait_until(lambda: descriptors(server) <= before + 8, "the descriptors to be closed")
    send(server.sqs, url, range(1), 50)
    assert receive(server.sqs, url)[0]["Attributes"]["ApproximateReceiveCount"] == "1"


def feed(server, arn, count, **target):
    """Sends `count` events through a rule to the target, and as many through a pipe. Returns the pipe's queue."""
    route(server, "shop", arn, **target)
    url = create_queue(server.sqs, "source", VisibilityTimeout=600)
    one_by_one = {"SqsQueueParameters": {"BatchSize": 1}}
    source = {"Source": queue_arn(server.sqs, url), "SourceParameters": one_by_one}
    server.pipes.create_pipe(Name="shop", RoleArn=ROLE, Target=arn, **source)
    for number in range(count):
        emit(server, "shop", {"name": f"event-{number}"})
        server.sqs.send_message(QueueUrl=url, MessageBody=f"event-{count + number}")
    return url


def await_retries(server, url, have_all_arrived):
    wait_until(lambda: server.advance("11m") or (have_all_arrived() and not depth(server.sqs, url)), "the retries")


def api_destination(server, url):
    key = {"ApiKeyAuthParameters": {"ApiKeyName": "key", "ApiKeyValue": "secret"}}
    connection = server.events.create_connection(Name="c", AuthorizationType="API_KEY", AuthParameters=key)
    settings = {"ConnectionArn": connection["ConnectionArn"], "InvocationEndpoint": url, "HttpMethod": "POST"}
    return server.events.create_api_destination(Name="d", **settings)["ApiDestinationArn"]


@pytest.mark.parametrize("kind", ["API destination", "function", "remote"])
def test_a_target_that_hangs_or_streams_without_end_gets_everything_once_it_is_mended(start_server, kind):
    with contextlib.closing(BadTarget()) as target:
        config = remote_table(target.url) + "[limits]\ndestination_timeout_seconds = 300\npipe_batches_at_start = 60\n"
        server = start_server("--test-clock", "--function", f"f={target.url}", config=config)
        arns = {"function": function_arn("f"), "remote": remote_arn("lambda", "function:far")}
        arn, before = arns.get(kind) or api_destination(server, target.url), descriptors(server)
        # The stalled replies would take 440 MiB.
        with memory_grows_by_at_most(server, 300):
            url = feed(server, arn, 60, RoleArn=ROLE)
            wait_until(lambda: len(target.spoiled) >= 118, "every call to be made")
            await_rest(server)
        target.mended.set()
        wait_until(lambda: len(target.streamed) == 2, "the endless replies to be cut")
        # A rule needs no more of an API destination than its status.
        delivered = set().union(*target.streamed) & set(range(60)) if kind == "API destination" else set()
        await_retries(server, url, lambda: target.answered | delivered == set(range(120)))
        wait_until(lambda: descriptors(server) <= before + 8, "the descriptors to be closed")


BAD_HANDLER = """
import http.client, itertools, json, os, pathlib, re, time

def handler(event, context):
    name, folder = re.search(r"event-(\\d+)", json.dumps(event)), pathlib.Path(__file__).parent
    if (folder / "mended").exists():
        return (folder / name[0]).touch()
    (folder / f"spoiled-{name[1]}").touch()
    if int(name[1]) % 2:
        time.sleep(600)
    path = f"/2018-06-01/runtime/invocation/{context.aws_request_id}/response"
    api = http.client.HTTPConnection(os.environ["AWS_LAMBDA_RUNTIME_API"])
    api.request("POST", path, itertools.repeat(b" " * 65536))
"""


def test_processes_that_hang_or_stream_without_end_are_ended_and_their_events_come_again(start_server, tmp_path):
    (code := tmp_path / "code").mkdir()
    (code / "bad.py").write_text(BAD_HANDLER)
    server = start_server("--test-clock", config=handler_table("f", code / "bad.py", timeout_seconds=2, concurrency=4))
    before = descriptors(server)
    with memory_grows_by_at_most(server, 120):
        url = feed(server, function_arn("f"), 4)
        wait_until(lambda: len(list(code.glob("spoiled-*"))) == 8, "every call to be made")
        wait_until(lambda: descriptors(server) <= before + 4, "the processes to be ended")
    (code / "mended").touch()
    await_retries(server, url, lambda: len(list(code.glob("event-*"))) == 8)

"""What the server asks of the kernel, as strace sees it."""

import dataclasses
import hashlib
import itertools
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.exceptions import BotoCoreError, ClientError
from durability_support import body, drain, send

from harness import admit_rule, create_queue, queue_arn, receive, wait_until
from harness.functions import emit, route
from harness.wait import TIMEOUT_SECONDS

pytestmark = pytest.mark.usefixtures("strace")


@dataclasses.dataclass
class Call:
    """`began` and `ended` are line numbers of the trace."""

    name: str
    file: str
    text: str
    began: int
    ended: int


@pytest.fixture
def traced(start_server, tmp_path):
    """A server, and a function that stops it and returns its calls."""
    trace = tmp_path / "trace"
    names = "trace=pwritev,fdatasync,read,recvfrom,write,writev,sendto,sendmsg"
    server = start_server(launcher=["strace", "-Dfy", "-s", "4000", "-e", names, "-o", str(trace)])

    def stop():
        last_line = re.compile(rf"^{server.process.pid} +\+\+\+ exited", re.MULTILINE)
        server.stop()
        wait_until(lambda: last_line.search(trace.read_text()), "the end of the trace")
        calls, latest = [], {}
        for number, line in enumerate(trace.read_text().splitlines()):
            if began := re.match(r"(\d+) +(\w+)\(\d+<(.*?)>(.*)", line):
                latest[began[1]] = Call(began[2], began[3], began[4], number, number)
                calls.append(latest[began[1]])
            elif resumed := re.match(r"(\d+) +<\.\.\. \w+ resumed>(.*)", line):
                latest[resumed[1]].text += resumed[2]
                latest[resumed[1]].ended = number
        return calls

    return server, stop


def is_log_write(call):
    return call.name == "pwritev" and call.file.endswith(".log")


def is_synced_before(calls, write, reply):
    syncs = (call for call in calls if call.name == "fdatasync" and call.file == write.file)
    return any(write.ended < sync.began and sync.ended < reply.began and sync.text.endswith("= 0") for sync in syncs)


def test_each_of_many_concurrent_sends_is_written_and_synced_before_its_reply(traced):
    server, stop = traced
    url = create_queue(server.sqs, "orders")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: send(server.sqs, url, range(number, number + 1), 50), range(120)))
    calls = stop()
    for text in (body(number, 50) for number in range(120)):
        [write] = [call for call in calls if is_log_write(call) and text in call.text]
        [reply] = [call for call in calls if hashlib.md5(text.encode()).hexdigest() in call.text]
        assert is_synced_before(calls, write, reply), text


def test_every_kind_of_change_is_synced_between_its_request_and_its_reply(traced):
    server, stop = traced
    url = create_queue(server.sqs, "orders")
    admit_rule(server.sqs, url, route(server, "shop", queue_arn(server.sqs, url)))
    emit(server, "shop", {})
    [message] = receive(server.sqs, url)
    held = {"QueueUrl": url, "ReceiptHandle": message["ReceiptHandle"]}
    server.sqs.change_message_visibility(**held, VisibilityTimeout=60)
    server.sqs.delete_message(**held)
    send(server.sqs, url, range(1), 50, DelaySeconds=60)
    server.sqs.purge_queue(QueueUrl=url)
    server.sqs.delete_queue(QueueUrl=url)
    calls = stop()
    changes = "CreateQueue PutRule PutTargets SetQueueAttributes PutEvents ReceiveMessage ChangeMessageVisibility"
    for operation in [*changes.split(), "DeleteMessage", "SendMessage", "PurgeQueue", "DeleteQueue"]:
        request = next(call for call in calls if f".{operation}\\r\\n" in call.text)
        reply = next(call for call in calls if call.began > request.ended and "HTTP/1.1 200" in call.text)
        writes = [call for call in calls if is_log_write(call) and call.began > request.ended]
        assert any(is_synced_before(calls, write, reply) for write in writes), operation


def test_a_failed_sync_is_not_acknowledged_and_ends_the_process(start_server, tmp_path):
    store = tmp_path / "data"
    failing = ["-P", str(store / "0000000001.log"), "-e", "trace=fdatasync", "-e", "inject=fdatasync:error=EIO:when=9"]
    server = start_server(store=str(store), launcher=["strace", "-Df", *failing, "-o", "/dev/null"])
    url = create_queue(server.sqs, "orders")
    numbers = itertools.count()
    with pytest.raises((ClientError, BotoCoreError)):
        while (number := next(numbers)) < 20:
            send(server.sqs, url, range(number, number + 1), 50)
    assert server.process.wait(TIMEOUT_SECONDS) == 1
    assert "a write to the disk failed: Input/output error" in server.log
    server.process, server.launcher = None, []
    server.restart()
    assert number > 0
    assert sorted(drain(server.sqs, url)) in (list(range(number)), list(range(number + 1)))

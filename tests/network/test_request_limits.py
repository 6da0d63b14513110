"""Limits on the size of requests, and on the memory that they take together."""

import contextlib
import json

import pytest
from network_support import answer, dial, exchange, head, limits

from harness import create_queue, raw, receive, wait_until
from harness.server import refusal

MIB = 1 << 20
CHUNKED = b"POST / HTTP/1.1\r\nX-Amz-Target: AmazonSQS.ListQueues\r\nTransfer-Encoding: chunked\r\n\r\n"


def padded(length):
    return head(length) + b"{}".ljust(length)


def test_a_body_is_refused_by_its_announced_length(start_server):
    server = start_server(config=limits(request_bytes=1000))
    assert exchange(server, padded(1000))[0] == 200
    status, text = exchange(server, head(1001))
    assert status == 413 and "at most 1000 bytes" in text
    with dial(server, head(1 << 60, more="Expect: 100-continue\r\n")) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"
    assert raw.request(server, "POST", "/_queuebridge/clock/advance", b" " * 1001)[0] == 413


def test_a_chunked_body_is_counted_as_it_comes(start_server):
    server = start_server(config=limits(request_bytes=1000))
    thousand = CHUNKED + b"2\r\n{}\r\n" + b"1\r\n \r\n" * 998
    assert exchange(server, thousand + b"0\r\n\r\n")[0] == 200
    assert exchange(server, thousand + b"1\r\n \r\n")[0] == 413
    assert exchange(server, CHUNKED + b"nonsense\r\n")[0] == 400


def test_an_sdk_reads_the_refusal_and_goes_on(start_server):
    server = start_server(config=limits(upload_bytes=10 * MIB))
    with raw.refused("RequestEntityTooLarge", f"at most {8 * MIB} bytes"):
        server.sqs.send_message(QueueUrl="orders", MessageBody="m" * 30 * MIB)
    with raw.refused("RequestEntityTooLarge", f"at most {10 * MIB} bytes"):
        server.client("lambda").update_function_code(FunctionName="f", ZipFile=b"z" * 10 * MIB)
    create_queue(server.sqs, "orders")


def test_a_head_is_limited_in_size_and_in_count(start_server):
    server = start_server(config=limits(request_head_bytes=2000, request_headers=10))
    for more, status in [
        (f"X: {'x' * 1900}\r\n", 200),
        (f"X: {'x' * 2000}\r\n", 431),
        (f"X: {'x' * 10 * MIB}\r\n", 431),
        ("X: x\r\n" * 8, 200),
        ("X: x\r\n" * 9, 431),
    ]:
        assert exchange(server, head(0, more=more))[0] == status


def test_deep_or_wide_input_is_refused(server):
    nested = b"[" * 100_000 + b"]" * 100_000
    for path, body, headers, cause in [
        ("/", b'{"tags":%s}' % nested, {"X-Amz-Target": "AmazonSQS.CreateQueue"}, "recursion limit"),
        ("/2015-03-31/functions", b'{"Tags":%s}' % nested, {}, "recursion limit"),
        ("/", b"Action=ListQueues" + b"&a=b" * 10_000, {}, "10000 parameters"),
        ("/", b"Action=SendMessageBatch&SendMessageBatchRequestEntry" + b".1" * 100_000 + b"=x", {}, "<Error>"),
    ]:
        status, text = raw.request(server, "POST", path, body, headers)
        assert status == 400 and cause in text


@pytest.fixture
def small_server(start_server):
    sizes = {"request_bytes": 2 * MIB, "upload_bytes": 2 * MIB, "request_memory_bytes": 8 * MIB}
    return start_server(config=limits(**sizes, transfer_stall_seconds=600))


def test_announced_bodies_take_no_memory(small_server):
    with contextlib.ExitStack() as stalled:
        for _ in range(20):
            stalled.enter_context(dial(small_server, head(2 * MIB) + b"{"))
        assert exchange(small_server, padded(2 * MIB))[0] == 200


def test_stalled_uploads_keep_out_only_other_large_ones(small_server):
    url = create_queue(small_server.sqs, "orders")
    with contextlib.ExitStack() as stalled:

        def is_refused_after_one_more():
            stalled.enter_context(dial(small_server, padded(2 * MIB)[:-1]))
            status, text = exchange(small_server, padded(2 * MIB))
            return status == 503 and "too many large requests" in json.loads(text)["message"]

        wait_until(is_refused_after_one_more, "the budget to be used up")
        for _ in range(10):
            stalled.enter_context(dial(small_server, padded(2 * MIB)[:-1]))
        small_server.sqs.send_message(QueueUrl=url, MessageBody="m" * 100_000)
        assert len(receive(small_server.sqs, url)[0]["Body"]) == 100_000
    wait_until(lambda: exchange(small_server, padded(2 * MIB))[0] == 200, "the memory to be given back")


def test_a_finished_request_gives_its_memory_back(small_server):
    with dial(small_server) as connection:
        for _ in range(10):
            connection.sendall(padded(2 * MIB))
            assert answer(connection)[0] == 200


def test_a_budget_too_small_for_the_largest_request_is_refused(tmp_path):
    (tmp_path / "config.toml").write_text(limits(request_memory_bytes=MIB))
    assert "at least twice" in refusal("--config", tmp_path / "config.toml")

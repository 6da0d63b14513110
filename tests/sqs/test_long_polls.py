"""A long poll wakes for every way that a message can become available. One that slept on would answer empty."""

import pytest
from sqs_support import bodies, hang_up, move, poll, send, with_dead_letters

from harness import create_queue
from harness.raw import LongPoll

each_type = pytest.mark.parametrize("suffix", ["", ".fifo"])


@pytest.fixture
def server(start_server):
    return start_server("--test-clock", config="shards = 4")


@each_type
def test_a_send_wakes_it(server, suffix):
    url = create_queue(server.sqs, f"orders{suffix}")
    waiting = LongPoll(server, url)
    send(server.sqs, url)
    assert waiting.bodies() == ["a"]


@each_type
def test_the_end_of_a_delay_wakes_it(server, suffix):
    url = create_queue(server.sqs, f"orders{suffix}", DelaySeconds=600)
    send(server.sqs, url)
    assert poll(server.sqs, url) == []
    waiting = LongPoll(server, url)
    server.advance(600)
    assert waiting.bodies() == ["a"]


def test_shortening_the_delay_of_a_fifo_queue_wakes_it(server):
    url = create_queue(server.sqs, "orders.fifo", DelaySeconds=600)
    send(server.sqs, url)
    waiting = LongPoll(server, url)
    server.sqs.set_queue_attributes(QueueUrl=url, Attributes={"DelaySeconds": "0"})
    assert waiting.bodies() == ["a"]


@each_type
@pytest.mark.parametrize("how", ["timeout", "release"])
def test_a_message_that_comes_back_wakes_it(server, suffix, how):
    url = create_queue(server.sqs, f"orders{suffix}", VisibilityTimeout=600)
    send(server.sqs, url)
    [message] = poll(server.sqs, url)
    waiting = LongPoll(server, url)
    if how == "timeout":
        server.advance(600)
    else:
        server.sqs.change_message_visibility(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"], VisibilityTimeout=0)
    assert waiting.bodies() == ["a"]


def test_a_delete_that_unblocks_a_group_wakes_it(server):
    url = create_queue(server.sqs, "orders.fifo")
    send(server.sqs, url, "a")
    send(server.sqs, url, "b")
    [first] = poll(server.sqs, url, MaxNumberOfMessages=1)
    waiting = LongPoll(server, url)
    server.sqs.delete_message(QueueUrl=url, ReceiptHandle=first["ReceiptHandle"])
    assert waiting.bodies() == ["b"]


@each_type
def test_a_dead_letter_and_its_move_back_wake_it(server, suffix):
    url, dead = with_dead_letters(server.sqs, suffix)
    send(server.sqs, url)
    poll(server.sqs, url, VisibilityTimeout=0)
    on_dead, on_source = LongPoll(server, dead), LongPoll(server, url)
    assert on_dead.bodies() == ["a"]
    server.advance(30)
    move(server.sqs, dead)
    assert on_source.bodies() == ["a"]


def test_it_outlasts_a_purge_and_ends_with_its_queue(server):
    url = create_queue(server.sqs, "orders")
    waiting = LongPoll(server, url)
    server.sqs.purge_queue(QueueUrl=url)
    send(server.sqs, url)
    assert waiting.bodies() == ["a"]
    waiting = LongPoll(server, url)
    server.sqs.delete_queue(QueueUrl=url)
    assert waiting.answer()["__type"].endswith("#QueueDoesNotExist")


def test_an_abandoned_poll_takes_nothing(server):
    url = create_queue(server.sqs, "orders")
    hang_up(LongPoll(server, url).connection)
    send(server.sqs, url)
    [message] = poll(server.sqs, url)
    assert message["Attributes"]["ApproximateReceiveCount"] == "1"


def test_the_queue_gives_the_wait_unless_the_receive_does(server):
    url = create_queue(server.sqs, "orders", ReceiveMessageWaitTimeSeconds=20)
    send(server.sqs, url, DelaySeconds=3)
    assert poll(server.sqs, url, WaitTimeSeconds=0) == []
    assert bodies(poll(server.sqs, url)) == ["a"]

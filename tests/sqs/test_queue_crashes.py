"""What was acknowledged holds after kill -9, on each durable store."""

import pytest
from sqs_support import bodies, counts, drain, ended_task, fill, move, move_tasks, poll, send, with_dead_letters

from harness import create_queue, receive, wait_until
from harness.raw import refused


@pytest.fixture
def server(start_durable_server):
    return start_durable_server("--test-clock")


def test_deduplication_and_sequence_numbers_run_on(server):
    url = create_queue(server.sqs, "orders.fifo")
    first = send(server.sqs, url, "a")
    assert drain(server.sqs, url) == ["a"]
    server.restart()
    repeated, second = send(server.sqs, url, "a"), send(server.sqs, url, "b")
    assert (repeated["MessageId"], repeated["SequenceNumber"]) == (first["MessageId"], first["SequenceNumber"])
    assert int(second["SequenceNumber"]) > int(first["SequenceNumber"])
    assert drain(server.sqs, url) == ["b"]
    server.advance("5m")
    assert send(server.sqs, url, "a")["MessageId"] != first["MessageId"]
    assert drain(server.sqs, url) == ["a"]


def test_a_group_stays_locked_and_its_receive_can_be_repeated(server):
    url = create_queue(server.sqs, "orders.fifo", VisibilityTimeout=600)
    fill(server, url, "abc", "g")
    attempt = {"MaxNumberOfMessages": 2, "ReceiveRequestAttemptId": "attempt"}
    first = poll(server.sqs, url, **attempt)
    assert bodies(first) == ["a", "b"]
    server.restart()
    assert poll(server.sqs, url) == []
    assert poll(server.sqs, url, **attempt) == first
    server.sqs.delete_message(QueueUrl=url, ReceiptHandle=first[0]["ReceiptHandle"])
    assert poll(server.sqs, url, **attempt) == []
    server.advance(600)
    assert drain(server.sqs, url) == ["b", "c"]


def test_receive_counts_run_on_to_the_dead_letter_queue(server):
    url, dead = with_dead_letters(server.sqs, max_receive_count=2)
    sent = send(server.sqs, url)
    for count in "12":
        [message] = poll(server.sqs, url, VisibilityTimeout=0)
        assert message["Attributes"]["ApproximateReceiveCount"] == count
        server.restart()
    assert poll(server.sqs, url) == []
    server.restart()
    [message] = receive(server.sqs, dead)
    assert (message["MessageId"], message["Attributes"]["ApproximateReceiveCount"]) == (sent["MessageId"], "3")


def test_delays_and_visibility_timeouts_keep_their_times(server):
    url = create_queue(server.sqs, "orders")
    send(server.sqs, url, "hidden")
    send(server.sqs, url, "delayed", DelaySeconds=900)
    poll(server.sqs, url, VisibilityTimeout=600)
    server.restart()
    assert counts(server.sqs, url) == (0, 1, 1)
    for expected in (["hidden"], ["delayed"]):
        assert drain(server.sqs, url) == []
        server.advance(600)
        assert drain(server.sqs, url) == expected


@pytest.mark.parametrize("rate", [None, 200])
def test_a_move_task_resumes_and_moves_each_message_once_in_order(server, rate):
    url, dead = with_dead_letters(server.sqs, ".fifo")
    numbers = [str(number) for number in range(1200)]
    fill(server, dead, numbers, "g")
    move(server.sqs, dead, url, rate)
    server.restart()
    wait_until(lambda: move_tasks(server.sqs, dead)[0]["ApproximateNumberOfMessagesMoved"], "the first batch")
    server.restart()
    server.advance(10)
    task = ended_task(server.sqs, dead)
    assert (task["Status"], task["ApproximateNumberOfMessagesMoved"]) == ("COMPLETED", 1200)
    assert drain(server.sqs, url) == numbers
    assert counts(server.sqs, dead) == (0, 0, 0)


def test_the_waits_after_a_purge_and_a_deletion_hold(server):
    purged, deleted = create_queue(server.sqs, "purged"), create_queue(server.sqs, "deleted")
    for url in (purged, deleted):
        send(server.sqs, url)
    server.sqs.purge_queue(QueueUrl=purged)
    server.sqs.delete_queue(QueueUrl=deleted)
    server.restart()
    with refused("PurgeQueueInProgress"):
        server.sqs.purge_queue(QueueUrl=purged)
    with refused("QueueDeletedRecently"):
        create_queue(server.sqs, "deleted")
    assert counts(server.sqs, purged) == (0, 0, 0)
    server.advance(60)
    server.sqs.purge_queue(QueueUrl=purged)
    assert counts(server.sqs, create_queue(server.sqs, "deleted")) == (0, 0, 0)

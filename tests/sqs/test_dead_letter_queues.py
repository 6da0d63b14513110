"""Redrive policies and move tasks."""

import json

import pytest
from sqs_support import bodies, counts, drain, ended_task, fill, move, move_tasks, poll, send, with_dead_letters

from harness import create_queue, depth, queue_arn, receive, redrive_policy
from harness.raw import LongPoll, refused


@pytest.fixture
def server(start_server):
    return start_server("--test-clock", config="shards = 4")


@pytest.mark.parametrize("suffix", ["", ".fifo"])
def test_a_message_that_is_moved_back_starts_afresh(server, suffix):
    sqs = server.sqs
    url, dead = with_dead_letters(sqs, suffix)
    attributes = {"kind": {"DataType": "Binary.zip", "BinaryValue": b"\0\xff"}}
    sent = send(sqs, url, MessageAttributes=attributes)
    assert [len(poll(sqs, url, VisibilityTimeout=0)) for _ in range(2)] == [1, 0]
    [letter] = receive(sqs, dead, VisibilityTimeout=0)
    assert letter["Attributes"]["DeadLetterQueueSourceArn"] == queue_arn(sqs, url)
    move(sqs, dead)
    [message] = receive(sqs, url)
    assert message["Attributes"]["ApproximateReceiveCount"] == "1"
    assert "DeadLetterQueueSourceArn" not in message["Attributes"]
    assert message["MessageId"] != sent["MessageId"]
    assert (message["Body"], message["MessageAttributes"]) == ("a", attributes)


def test_a_ring_of_redrive_policies_delivers_in_each_queue(start_server):
    server = start_server()
    url, dead = with_dead_letters(server.sqs)
    server.sqs.set_queue_attributes(QueueUrl=dead, Attributes={"RedrivePolicy": redrive_policy(server.sqs, url, 1)})
    send(server.sqs, url)
    poll(server.sqs, url, VisibilityTimeout=0)
    on_dead, on_source = LongPoll(server, dead), LongPoll(server, url)
    assert on_dead.bodies() == ["a"]
    on_source.connection.close()


def test_a_dead_letter_queue_must_exist_match_and_allow_its_source(server):
    sqs = server.sqs
    dead = create_queue(sqs, "dead")
    arn, other = queue_arn(sqs, dead), server.client("sqs", region="eu-west-1")
    for policy in [
        {"deadLetterTargetArn": arn + "-not", "maxReceiveCount": 1},
        {"deadLetterTargetArn": arn, "maxReceiveCount": 0},
        {"deadLetterTargetArn": arn, "maxReceiveCount": "1001"},
        {"deadLetterTargetArn": arn},
        redrive_policy(sqs, create_queue(sqs, "dead.fifo"), 1),
        redrive_policy(other, create_queue(other, "dead"), 1),
        "[",
    ]:
        with refused("InvalidParameterValue", "RedrivePolicy"):
            create_queue(sqs, "orders", RedrivePolicy=policy)

    allowed = {"redrivePermission": "byQueue", "sourceQueueArns": [arn.replace("dead", "orders")]}
    sqs.set_queue_attributes(QueueUrl=dead, Attributes={"RedriveAllowPolicy": json.dumps(allowed)})
    with refused("InvalidParameterValue", "RedriveAllowPolicy"):
        create_queue(sqs, "other", RedrivePolicy=redrive_policy(sqs, dead, 1))
    url = create_queue(sqs, "orders", RedrivePolicy=redrive_policy(sqs, dead, 1))
    assert sqs.list_dead_letter_source_queues(QueueUrl=dead)["queueUrls"] == [url]


def test_a_rate_paces_a_task_and_cancelling_stops_it(server):
    sqs = server.sqs
    url, dead = with_dead_letters(sqs)
    fill(server, dead, range(300))
    handle = move(sqs, dead, url, rate=2)
    with refused("InvalidParameterValue", "already a task running"):
        move(sqs, dead, url)
    server.advance(20)
    assert move_tasks(sqs, dead)[0]["TaskHandle"] == handle
    moved = sqs.cancel_message_move_task(TaskHandle=handle)["ApproximateNumberOfMessagesMoved"]
    # The test clock also runs by itself.
    assert 36 <= moved < 100
    server.advance(200)
    assert (depth(sqs, url), depth(sqs, dead)) == (moved, 300 - moved)
    [task] = move_tasks(sqs, dead)
    assert (task["Status"], task["ApproximateNumberOfMessagesToMove"]) == ("CANCELLED", 300)
    with refused("InvalidParameterValue"):
        sqs.cancel_message_move_task(TaskHandle=handle)


def test_a_task_fails_and_keeps_the_messages_that_have_nowhere_to_go(server):
    sqs = server.sqs
    url, dead = with_dead_letters(sqs)
    fill(server, dead, range(100))
    move(sqs, dead)
    assert ended_task(sqs, dead)["FailureReason"] == "CouldNotDetermineMessageSource"
    assert counts(sqs, dead) == (100, 0, 0)
    move(sqs, dead, url, rate=1)
    sqs.delete_queue(QueueUrl=url)
    task = ended_task(sqs, dead)
    assert (task["Status"], task["FailureReason"]) == ("FAILED", "AWS.SimpleQueueService.NonExistentQueue")
    assert counts(sqs, dead) == (100 - task["ApproximateNumberOfMessagesMoved"], 0, 0)


def test_a_task_waits_for_a_blocked_group_and_keeps_its_order(server):
    sqs = server.sqs
    url, dead = with_dead_letters(sqs, ".fifo")
    fill(server, dead, "abc", "g")
    [first] = poll(sqs, dead, MaxNumberOfMessages=1, VisibilityTimeout=600)
    move(sqs, dead, url)
    server.advance(5)
    assert (move_tasks(sqs, dead)[0]["Status"], depth(sqs, url)) == ("RUNNING", 0)
    sqs.delete_message(QueueUrl=dead, ReceiptHandle=first["ReceiptHandle"])
    assert bodies(receive(sqs, url, 2)) == ["b", "c"]


def test_a_task_moves_no_more_than_was_there_at_its_start(server):
    _, dead = with_dead_letters(server.sqs)
    fill(server, dead, "abc")
    move(server.sqs, dead, dead)
    assert ended_task(server.sqs, dead)["ApproximateNumberOfMessagesMoved"] == 3
    assert sorted(drain(server.sqs, dead)) == list("abc")


def test_the_history_has_the_last_ten_tasks_and_goes_with_its_queue(server):
    sqs = server.sqs
    url, dead = with_dead_letters(sqs)
    for count in range(12):
        fill(server, dead, range(count))
        move(sqs, dead, url)
        assert ended_task(sqs, dead)["Status"] == "COMPLETED"
    assert [task["ApproximateNumberOfMessagesMoved"] for task in move_tasks(sqs, dead)] == list(range(11, 1, -1))
    fill(server, dead, range(100))
    move(sqs, dead, url, rate=1)
    sqs.delete_queue(QueueUrl=dead)
    server.advance(60)
    assert move_tasks(sqs, create_queue(sqs, "dead")) == []


def test_an_account_runs_at_most_a_hundred_tasks(start_server):
    server = start_server(store="memory")
    sqs, queues = server.sqs, []
    for number in range(101):
        # Each is its own dead-letter queue, with a blocked group that keeps its task running.
        url = create_queue(sqs, f"dead-{number}.fifo", VisibilityTimeout=600)
        sqs.set_queue_attributes(QueueUrl=url, Attributes={"RedrivePolicy": redrive_policy(sqs, url, 1)})
        fill(server, url, "ab", "g")
        poll(sqs, url, MaxNumberOfMessages=1)
        queues.append(url)
    handles = [move(sqs, url) for url in queues[:100]]
    with refused("OverLimit"):
        move(sqs, queues[100])
    sqs.cancel_message_move_task(TaskHandle=handles[0])
    move(sqs, queues[100])

"""`trace` on messages that clients send and receive."""

from harness import create_queue, queue_arn, receive, redrive_policy
from harness.traces import await_states, kinds, states, trace


def send(server, url, body="text", **options):
    return server.sqs.send_message(QueueUrl=url, MessageBody=body, **options)["MessageId"]


def test_a_message_is_delayed_then_waits_then_expires(start_server):
    server = start_server("--test-clock")
    message = send(server, create_queue(server.sqs, "work", MessageRetentionPeriod=600), DelaySeconds=100)
    assert states(trace(server, message)) == ["delayed"]
    server.advance(101)
    assert states(trace(server, message)) == ["waiting"]
    server.advance(600)
    answer = trace(server, message)
    assert (kinds(answer), states(answer)) == (["delayed", "enqueued", "expired"], ["expired"])


def test_a_purge_takes_only_what_came_before_it(server):
    url = create_queue(server.sqs, "work")
    before = send(server, url)
    server.sqs.purge_queue(QueueUrl=url)
    after = send(server, url)
    assert [states(trace(server, message)) for message in (before, after)] == [["purged"], ["waiting"]]


def test_a_message_is_found_behind_large_ones(server):
    url = create_queue(server.sqs, "work")
    last = [send(server, url, "x" * 1_000_000) for _ in range(5)][-1]
    assert states(trace(server, last)) == ["waiting"]


def test_a_dead_letter_is_found_after_a_restart_and_followed_through_its_move(start_server):
    server = start_server(config="shards = 4\n")
    sqs, dead = server.sqs, create_queue(server.sqs, "dead")
    url = create_queue(sqs, "work", VisibilityTimeout=0, RedrivePolicy=redrive_policy(sqs, dead, 2))
    message = send(server, url)
    receive(sqs, url, 2)
    assert "Messages" not in sqs.receive_message(QueueUrl=url)
    answer = await_states(server, message, "dead_lettered")
    assert kinds(answer) == ["enqueued", "received", "received", "dead_lettered", "enqueued"]

    server.restart()
    answer = trace(server, message)
    assert [(step["kind"], step["attempt"]) for step in answer["steps"]] == [("dead_lettered", 2), ("enqueued", None)]
    assert [(copy["state"], copy["resource"]) for copy in answer["now"]] == [("dead_lettered", queue_arn(sqs, dead))]

    sqs.start_message_move_task(SourceArn=queue_arn(sqs, dead))
    [copy] = await_states(server, message, "waiting")["now"]
    assert copy["id"] == receive(sqs, url)[0]["MessageId"]


def test_a_repeat_does_not_hide_the_message_that_it_repeats(server):
    url = create_queue(server.sqs, "work.fifo", ContentBasedDeduplication=True)
    entries = [{"Id": name, "MessageBody": "same", "MessageGroupId": "g"} for name in "ab"]
    message = server.sqs.send_message_batch(QueueUrl=url, Entries=entries)["Successful"][0]["MessageId"]
    assert states(trace(server, message)) == ["duplicate", "waiting"]

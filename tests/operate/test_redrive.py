import json
from concurrent.futures import ThreadPoolExecutor

from operate_support import answer, dead_letters, fill, peeked, route, run

from harness import depth, queue_arn, receive, wait_until


def numbers(count):
    return [json.dumps({"n": number}) for number in range(count)]


def latest(server, queue="dead"):
    return route(server, "redrive/list", queue=queue)[0]


def test_each_dead_letter_goes_back_to_its_own_queue(server):
    a, _ = dead_letters(server, ["a1", "a2"], "a")
    b, dead = dead_letters(server, ["b1"], "b")
    job = answer(server, "redrive", "dead")
    assert (job["status"], job["redriven"], job["total"], job["left"]) == ("completed", 3, 3, [])
    assert job["sent"] == [
        {"what": queue_arn(server.sqs, a), "count": 2},
        {"what": queue_arn(server.sqs, b), "count": 1},
    ]
    assert (peeked(server, "a"), peeked(server, "b"), depth(server.sqs, dead)) == (["a1", "a2"], ["b1"], 0)
    assert receive(server.sqs, b)[0]["Attributes"]["ApproximateReceiveCount"] == "1"


def test_what_is_not_chosen_is_not_touched(server):
    dead_letters(server, numbers(6))
    before = answer(server, "peek", "dead")
    assert answer(server, "redrive", "dead", "--match", '{"body": {"n": [1, 4]}}')["redriven"] == 2
    assert answer(server, "redrive", "dead", "--id", before[2]["id"])["redriven"] == 1
    assert route(server, "redrive/start", queue="dead", selection={"ids": []})["total"] == 3
    assert answer(server, "redrive", "dead", "--follow")["redriven"] == 0
    assert answer(server, "peek", "dead") == [before[number] for number in (0, 3, 5)]


def test_a_dry_run_reports_and_moves_nothing(server):
    work, dead = dead_letters(server, numbers(3))
    fill(server, dead, ["stray"])
    before = answer(server, "peek", "dead")
    assert "Would redrive: 3. Left: 1." in run(server, "redrive", "dead", "--dry-run", "--rate", "1").stdout
    assert (answer(server, "peek", "dead"), depth(server.sqs, work)) == (before, 0)
    assert "Results" not in server.sqs.list_message_move_tasks(SourceArn=queue_arn(server.sqs, dead))


def test_what_cannot_be_placed_stays_and_is_reported(server):
    dead_letters(server, ["taken", "placed"])
    gone, dead = dead_letters(server, ["orphan"], "gone")
    server.sqs.delete_queue(QueueUrl=gone)
    fill(server, dead, ["stray"])
    receive(server.sqs, dead, VisibilityTimeout=600)
    result = run(server, "redrive", "dead", status=1)
    assert all(reason in result.stdout for reason in ("in flight", ":gone no longer exists", "not a dead letter"))
    assert "3 could not be sent back" in result.stderr
    assert (peeked(server, "work"), peeked(server, "dead")) == (["placed"], ["taken", "orphan", "stray"])


def test_a_chosen_message_that_is_still_delayed_is_reported(server):
    _, dead = dead_letters(server, ["first", "second"])
    server.sqs.send_message(QueueUrl=dead, MessageBody="late", DelaySeconds=900)
    assert answer(server, "redrive", "dead", "--search", "first")["left"] == []
    job = answer(server, "redrive", "dead", status=1)
    assert (job["redriven"], [(one["count"], "delayed" in one["what"]) for one in job["left"]]) == (1, [(1, True)])


def test_a_fifo_group_keeps_its_order_and_waits_behind_a_message_in_flight(server):
    bodies = numbers(8)
    _, dead = dead_letters(server, bodies, "work.fifo", groups=2)
    [taken] = receive(server.sqs, dead, VisibilityTimeout=600)
    blocked = int(taken["Attributes"]["MessageGroupId"])
    assert answer(server, "redrive", "dead.fifo", status=1)["redriven"] == 4
    server.sqs.change_message_visibility(QueueUrl=dead, ReceiptHandle=taken["ReceiptHandle"], VisibilityTimeout=0)
    assert answer(server, "redrive", "dead.fifo")["redriven"] == 4
    assert peeked(server, "work.fifo") == bodies[1 - blocked :: 2] + bodies[blocked::2]


def test_a_rate_is_kept_and_a_cancelled_redrive_moves_no_more(start_server):
    server = start_server("--test-clock")
    work, dead = dead_letters(server, numbers(100))
    assert answer(server, "redrive", "dead", "--rate", "1", "--detach")["status"] == "running"
    assert "--cancel" in run(server, "redrive", "dead", status=1).stderr
    server.advance(5)
    job = answer(server, "redrive", "dead", "--cancel")
    server.advance(200)
    assert job["status"] == "cancelled" and 4 <= job["redriven"] < 60
    assert (depth(server.sqs, work), depth(server.sqs, dead)) == (job["redriven"], 100 - job["redriven"])


def test_it_ends_although_its_messages_come_straight_back(start_server):
    server = start_server("--test-clock")
    work, dead = dead_letters(server, numbers(20))
    run(server, "redrive", "dead", "--rate", "2", "--detach")

    def fail_all():
        server.advance(1)
        wait_until(lambda: not server.sqs.receive_message(QueueUrl=work, VisibilityTimeout=0).get("Messages"))
        return latest(server)["status"] == "completed" and depth(server.sqs, dead) == 20

    wait_until(fail_all)
    assert latest(server)["redriven"] == 20


def test_a_consumer_of_the_dead_letters_and_a_redrive_never_both_get_one(server):
    bodies = numbers(300)
    _, dead = dead_letters(server, bodies)

    def consume():
        got = []
        while batch := server.sqs.receive_message(QueueUrl=dead, VisibilityTimeout=600).get("Messages"):
            got.append(batch[0]["Body"])
        return got

    with ThreadPoolExecutor() as pool:
        consumers = [pool.submit(consume) for _ in range(3)]
        route(server, "redrive/start", queue="dead")
        consumed = [body for consumer in consumers for body in consumer.result()]
    wait_until(lambda: latest(server)["status"] == "completed")
    assert sorted(consumed + peeked(server, "work")) == sorted(bodies)
    assert latest(server)["redriven"] == len(bodies) - len(consumed)


def test_it_resumes_after_each_kill_and_moves_each_message_once_and_in_order(start_durable_server):
    server = start_durable_server("--test-clock")
    bodies = numbers(200)
    work, dead = dead_letters(server, bodies, "work.fifo")
    run(server, "redrive", "dead.fifo", "--rate", "2", "--detach")

    def moved():
        return latest(server, "dead.fifo")["redriven"]

    with ThreadPoolExecutor() as pool:
        for goal in (10, 50, 90):
            advancing = pool.submit(route, server, "clock/advance", milliseconds=20_000)
            wait_until(lambda goal=goal, advancing=advancing: advancing.done() or moved() >= goal)
            server.kill()
            advancing.exception()
            server.restart()
            assert latest(server, "dead.fifo")["status"] == "running"
    server.advance(200)
    assert answer(server, "redrive", "dead.fifo", "--follow")["redriven"] == 200
    wait_until(lambda: depth(server.sqs, work) == 200)
    assert (peeked(server, "work.fifo"), depth(server.sqs, dead)) == (bodies, 0)

import json

import pytest
from operate_support import answer, dead_letters, fill, peeked, route, run

from harness import create_queue, depth, queue_arn, receive


def test_peek_shows_every_state_and_changes_nothing(server):
    sqs, other = server.sqs, create_queue(server.sqs, "other", DelaySeconds=600)
    url = create_queue(sqs, "work", VisibilityTimeout=600)
    sqs.send_message(QueueUrl=other, MessageBody="another queue's")
    sqs.send_message(QueueUrl=url, MessageBody="late", DelaySeconds=600)
    attributes = {"raw": {"DataType": "Binary", "BinaryValue": b"\xff"}}
    sent = sqs.send_message(QueueUrl=url, MessageBody="taken", MessageAttributes=attributes)
    receive(sqs, url)
    fill(server, url, ["first", "second"])

    shown = answer(server, "peek", "work")
    assert [(message["body"], message["state"], message["receive_count"]) for message in shown] == [
        ("taken", "in_flight", 1),
        ("first", "visible", 0),
        ("second", "visible", 0),
        ("late", "delayed", 0),
    ]
    assert shown[0]["id"] == sent["MessageId"]
    assert shown[0]["message_attributes"] == {"raw": {"data_type": "Binary", "value": "/w=="}}
    assert answer(server, "peek", url) == answer(server, "peek", queue_arn(sqs, url)) == shown
    got = [(message["Body"], message["Attributes"]["ApproximateReceiveCount"]) for message in receive(sqs, url, 2)]
    assert got == [("first", "1"), ("second", "1")]


def test_pages_meet_each_message_once(server):
    url, bodies = create_queue(server.sqs, "work"), [str(number) for number in range(45)]
    fill(server, url, bodies[:40])
    for body in bodies[40:]:
        server.sqs.send_message(QueueUrl=url, MessageBody=body, DelaySeconds=600)
    page = route(server, "peek", queue="work", limit=3)
    found = page["found"]
    while page["next"]:
        page = route(server, "peek", queue="work", limit=3, cursor=page["next"])
        found += page["found"]
    assert [message["body"] for message in found] == bodies
    cut = run(server, "peek", "work", "--limit", "7", "--json")
    assert len(json.loads(cut.stdout)) == 7 and "--all" in cut.stderr


def test_one_call_scans_a_bounded_amount_and_the_command_goes_on(server):
    url = create_queue(server.sqs, "work")
    for _ in range(14):
        server.sqs.send_message(QueueUrl=url, MessageBody="x" * 1_000_000)
    fill(server, url, ["a Needle"])
    page = route(server, "peek", queue="work", selection={"text": "needle"})
    assert page["found"] == [] and page["next"] and 0 < page["scanned"] < 14
    assert peeked(server, "work", "--search", "NEEDLE") == ["a Needle"]


def test_a_pattern_reads_the_body_and_the_attributes_as_a_pipe_does(server):
    url = create_queue(server.sqs, "work")
    fill(server, url, ['{"n": 1}', '{"n": 2}', "plain"])
    attributes = {"kind": {"DataType": "String", "StringValue": "vip"}}
    server.sqs.send_message(QueueUrl=url, MessageBody="marked", MessageAttributes=attributes)
    for pattern, bodies in [
        ({"body": {"n": [{"numeric": [">", 1]}]}}, ['{"n": 2}']),
        ({"body": ["plain"]}, ["plain"]),
        ({"messageAttributes": {"kind": {"stringValue": ["vip"]}}}, ["marked"]),
    ]:
        assert peeked(server, "work", "--match", json.dumps(pattern)) == bodies


@pytest.mark.parametrize(
    ("args", "advice"),
    [
        (["nowhere"], "queuebridge status"),
        (["work", "--region", "eu-west-1"], "--region"),
        (["work", "--match", "{"], "The pattern is not valid"),
        (["work", "--match", '{"n": [1]}'], '{"body": PATTERN}'),
        (["work", "--search", "x" * 5000], "at most 4096"),
    ],
)
def test_an_error_says_what_to_do(server, args, advice):
    create_queue(server.sqs, "work")
    assert advice in run(server, "peek", *args, status=1).stderr


def test_a_bad_cursor_or_limit_is_refused(server):
    create_queue(server.sqs, "work")
    assert "not a cursor" in route(server, "peek", 422, queue="work", cursor="01ff")
    assert "limit" in route(server, "peek", 400, queue="work", limit=0)


def test_message_text_cannot_drive_the_terminal(server):
    body = "a\x9b31m\u202eb\r\nc"
    fill(server, create_queue(server.sqs, "work"), [body])
    table, listing = run(server, "peek", "work").stdout, run(server, "peek", "work", "--json").stdout
    assert r"a\u009b31m\u202eb\u000d\u000ac" in table
    assert listing.isascii() and json.loads(listing)[0]["body"] == body


def test_dead_letters_are_counted_and_chosen_by_cause(server):
    dead_letters(server, ["a1", "a2"], "a")
    _, dead = dead_letters(server, ["b1"], "b")
    fill(server, dead, ["stray"])
    groups = answer(server, "peek", "dead", "--causes")
    counts = {(group["cause"]["source_arn"] or "").split(":")[-1]: group["count"] for group in groups}
    assert counts == {"a": 2, "b": 1, "": 1}
    page = route(server, "peek", queue="dead", selection={"cause": groups[0]["cause"]})
    assert [message["body"] for message in page["found"]] == ["a1", "a2"]


def test_chosen_messages_are_deleted_unless_they_are_in_flight_or_of_another_queue(server):
    url, other = create_queue(server.sqs, "work", VisibilityTimeout=600), create_queue(server.sqs, "other")
    fill(server, url, list("abcde"))
    fill(server, other, list("abcde"))
    receive(server.sqs, url)
    handles = [message["handle"] for message in answer(server, "peek", "work") if message["body"] in "abd"]
    assert route(server, "messages/delete", queue="other", handles=handles) == {"deleted": 0}
    assert route(server, "messages/delete", queue="work", handles=handles * 2) == {"deleted": 2}
    server.restart()
    assert (peeked(server, "work"), depth(server.sqs, url), depth(server.sqs, other)) == (list("ace"), 3, 5)

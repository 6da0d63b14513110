"""Putting events, and which rules get them."""

import json
from datetime import UTC, datetime

import pytest
from bus_calls import bodies, entry, put, put_rule, refusal, rule_to_queue

from harness import ACCOUNT, REGION, admit_rule, create_queue, depth, queue_arn, receive, wait_until


def test_the_envelope_has_the_fields_of_aws_in_their_order(server):
    url = rule_to_queue(server)
    time = datetime(2015, 11, 11, 21, 29, 54, 900_000, UTC)
    fields = {"Detail": '{"price": 1.10, "big": 9223372036854775807}', "Time": time, "Resources": ['a"b']}
    [event_id] = put(server.events, entry(**fields))
    assert receive(server.sqs, url)[0]["Body"] == (
        f'{{"version":"0","id":"{event_id}","detail-type":"order","source":"shop","account":"{ACCOUNT}",'
        f'"time":"2015-11-11T21:29:54Z","region":"{REGION}","resources":["a\\"b"],'
        '"detail":{"price":1.10,"big":9223372036854775807}}'
    )


def test_a_bad_entry_does_not_stop_the_others(server):
    url = rule_to_queue(server)
    cases = [
        ({"DetailType": "order", "Detail": "{}"}, "InvalidArgument"),
        (entry(DetailType="x" * 129), "InvalidArgument"),
        (entry(), None),
        (entry(Detail="[]"), "MalformedDetail"),
        (entry(Detail='{},"source":"bank"'), "MalformedDetail"),
        (entry(Detail='{"a":' * 1001 + "1" + "}" * 1001), "MalformedDetail"),
        (entry(Source="aws.s3"), "NotAuthorizedForSourceException"),
    ]
    answer = server.events.put_events(Entries=[one for one, _ in cases])
    assert [result.get("ErrorCode") for result in answer["Entries"]] == [code for _, code in cases]
    assert answer["FailedEntryCount"] == len(cases) - 1
    assert depth(server.sqs, url) == 1


def test_a_call_past_a_limit_fails_whole(server):
    url, events = rule_to_queue(server), server.client("events", validate=False)
    assert "over the limit" in refusal(events.put_events, Entries=[entry({"pad": "x" * 2**19})] * 2)
    assert "less than or equal to 10" in refusal(events.put_events, Entries=[entry()] * 11)
    assert depth(server.sqs, url) == 0


@pytest.mark.parametrize(
    ("pattern", "matching", "others"),
    [
        (
            {"detail": {"ref": [{"anything-but": {"prefix": "tmp-"}}]}},
            [entry({"ref": "live-1"})],
            [entry({"ref": "tmp-1"}), entry()],
        ),
        (
            {"$or": [{"source": ["shop"]}, {"detail-type": ["refund"]}]},
            [entry(), entry(Source="bank", DetailType="refund")],
            [entry(Source="bank")],
        ),
        (
            {"detail": {"tags": ["red"]}},
            [entry({"tags": "red"}), entry({"tags": ["blue", "red"]})],
            [entry({"tags": ["blue"]})],
        ),
    ],
)
def test_a_rule_gets_only_the_events_that_match(server, pattern, matching, others):
    url = rule_to_queue(server, pattern=pattern)
    put(server.events, *others)
    ids = put(server.events, *matching)
    assert depth(server.sqs, url) == len(ids)
    assert {event["id"] for event in bodies(server.sqs, url, len(ids))} == set(ids)


def test_a_pattern_can_be_tried_on_a_whole_event(server):
    def result(event):
        return server.events.test_event_pattern(EventPattern='{"source":["shop"]}', Event=json.dumps(event))["Result"]

    event = {"id": "1", "account": ACCOUNT, "time": "2020-06-01T12:00:00Z", "region": REGION, "detail-type": "order"}
    assert [result(event | {"source": source}) for source in ("shop", "bank")] == [True, False]
    for incomplete in (event, {"source": "shop"}, ["shop"]):
        assert refusal(result, incomplete) == "ValidationException: Parameter Event is not valid."


def test_a_fan_out_too_large_for_one_commit_reaches_each_rule_once_through_a_crash(start_durable_server):
    server, rules = start_durable_server(), 40
    url = create_queue(server.sqs, "copies")
    admit_rule(server.sqs, url, *(put_rule(server.events, f"r{n}") for n in range(rules)))
    template = {"InputPathsMap": {"pad": "$.detail.pad"}, "InputTemplate": "[<aws.events.rule-name>, <pad>]"}
    target = {"Id": "queue", "Arn": queue_arn(server.sqs, url), "InputTransformer": template}
    for n in range(rules):
        server.events.put_targets(Rule=f"r{n}", Targets=[target])
    put(server.events, entry({"pad": "x" * 700_000}))
    server.restart()
    wait_until(lambda: depth(server.sqs, url) >= rules)
    assert {name for name, _ in bodies(server.sqs, url, rules)} == {f"r{n}" for n in range(rules)}
    assert depth(server.sqs, url) == rules

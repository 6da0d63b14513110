"""What a target's dead-letter queue gets, and who may write to it."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from delivery_support import (
    ROLE,
    add_rule,
    arn,
    attributes,
    await_undelivered,
    dead_letter,
    dead_letter_queue,
    destination,
    event_ids,
    put,
    queue,
    retries,
    rule_arn,
    undelivered,
)

from harness import Reply, admit_rule, depth, receive, wait_until
from harness.raw import refused

OTHER = "222222222222"
MISSING = {"Arn": arn("sqs", "missing")}


def test_a_missing_target_is_dead_lettered_at_once_with_the_original_event(server):
    dead, to_dead = dead_letter_queue(server)
    add_rule(server, MISSING | {"Input": '"replaced"'} | to_dead)
    [event_id] = put(server, {"n": 1})
    [letter] = receive(server.sqs, dead, delete=True)
    assert (json.loads(letter["Body"])["id"], json.loads(letter["Body"])["detail"]) == (event_id, {"n": 1})
    assert attributes(letter) == {
        "RULE_ARN": rule_arn(),
        "TARGET_ARN": MISSING["Arn"],
        "ERROR_CODE": "NO_RESOURCE",
        "ERROR_MESSAGE": f"The queue {MISSING['Arn']} does not exist.",
        "RETRY_ATTEMPTS": "0",
    }
    assert (depth(server.sqs, dead), undelivered(server)) == (0, [])


def test_errors_that_no_retry_can_mend_have_their_codes(server):
    dead, to_dead = dead_letter_queue(server)
    closed, ordered, work = queue(server, "closed"), queue(server, "q.fifo", "orders"), queue(server, "work", "orders")
    nested = {"InputPathsMap": {"d": "$.detail"}, "InputTemplate": '{"text": "is <d>"}'}
    for code, target in [
        ("NO_PERMISSIONS", {"Arn": closed[1]}),
        ("NO_PERMISSIONS", {"Arn": queue(server, "foreign", account=OTHER)[1], "RoleArn": ROLE}),
        ("NO_PERMISSIONS", {"Arn": arn("events", "event-bus/default", OTHER), "RoleArn": ROLE}),
        ("NO_RESOURCE", {"Arn": arn("events", "event-bus/missing"), "RoleArn": ROLE}),
        ("NO_RESOURCE", {"Arn": arn("lambda", "function:missing")}),
        ("NO_RESOURCE", {"Arn": arn("events", "api-destination/missing/1"), "RoleArn": ROLE}),
        ("INVALID_PARAMETER", {"Arn": ordered[1], "SqsParameters": {"MessageGroupId": "g"}}),
        ("INVALID_JSON", {"Arn": work[1], "InputTransformer": nested}),
    ]:
        add_rule(server, target | to_dead)
        put(server, {"n": 1})
        letter = dead_letter(server, dead)
        assert (letter["ERROR_CODE"], letter["TARGET_ARN"], letter["RETRY_ATTEMPTS"]) == (code, target["Arn"], "0")
        assert "EXHAUSTED_RETRY_CONDITION" not in letter


def test_each_answer_of_a_destination_has_its_code_and_is_retried_or_not(start_server, endpoint):
    server = start_server("--test-clock")
    dead, to_dead = dead_letter_queue(server)
    add_rule(server, destination(server, endpoint.url()) | retries(1) | to_dead)
    for reply, code, retried in [
        (302, "INVALID_PARAMETER", "0"),
        (400, "INVALID_PARAMETER", "0"),
        (401, "NO_PERMISSIONS", "1"),
        (403, "NO_PERMISSIONS", "0"),
        (404, "NO_RESOURCE", "0"),
        (409, "RESOURCE_MODIFICATION_COLLISION", "1"),
        (429, "THROTTLING", "1"),
        (Reply(500, b"\x00" + b"x" * 5000), "UNKNOWN", "1"),
        (Reply(hang_up=True), "SDK_CLIENT_ERROR", "1"),
    ]:
        endpoint.script("/", reply)
        put(server)
        server.advance(5)
        letter = dead_letter(server, dead)
        assert (letter["ERROR_CODE"], letter["RETRY_ATTEMPTS"]) == (code, retried)
        assert len(letter["ERROR_MESSAGE"]) <= 1024


@pytest.mark.parametrize(("region", "code"), [("us-east-1", "ACCOUNT"), ("eu-west-1", "REGION")])
def test_a_second_hop_is_dead_lettered(server, region, code):
    second = server.events.create_event_bus(Name="second")["EventBusArn"]
    dead, dead_arn = queue(server, "dead", "second/orders")
    server.client("events", region=region).create_event_bus(Name="third")
    third = {"Arn": arn("events", "event-bus/third", region=region), "RoleArn": ROLE}
    add_rule(server, {"Arn": second, "RoleArn": ROLE})
    add_rule(server, third | {"DeadLetterConfig": {"Arn": dead_arn}}, bus="second")
    put(server)
    assert dead_letter(server, dead)["ERROR_CODE"] == f"THIRD_{code}_HOP_DETECTED"


def test_the_queue_is_chosen_for_each_target(server):
    dead, to_dead = dead_letter_queue(server)
    add_rule(server, MISSING | to_dead, {"Arn": arn("sqs", "absent")})
    put(server)
    assert depth(server.sqs, dead) == 1
    assert [event["target_id"] for event in await_undelivered(server)] == ["t1"]


def test_a_fifo_queue_or_one_in_another_region_is_refused(server):
    for dead_arn in (arn("sqs", "dead.fifo"), arn("sqs", "dead", region="eu-west-1")):
        with refused("ValidationException"):
            add_rule(server, MISSING | {"DeadLetterConfig": {"Arn": dead_arn}})


@pytest.mark.parametrize("account", ["000000000000", OTHER])
def test_the_queue_needs_a_policy_that_names_the_rule_whatever_the_role(server, account):
    sqs = server.client("sqs", account=account)
    dead, dead_arn = queue(server, "dead", account=account)
    add_rule(server, MISSING | {"RoleArn": ROLE, "DeadLetterConfig": {"Arn": dead_arn}})
    put(server)
    others = [rule_arn("other"), arn("events", "rule/orders", OTHER), arn("events", "rule/orders", region="eu-west-1")]
    admit_rule(sqs, dead, *others)
    put(server)
    assert [event["dead_letter_error"].split(":")[0] for event in await_undelivered(server, 2)] == [
        "NO_PERMISSIONS"
    ] * 2
    admit_rule(sqs, dead, rule_arn())
    ids = put(server)
    assert (event_ids(receive(sqs, dead)), depth(sqs, dead)) == (ids, 1)


def test_the_documented_statement_admits_the_rule_and_a_consumer_drains_the_queue(server):
    dead, dead_arn = queue(server, "dead")
    statement = {
        "Sid": "Dead-letter queue permissions",
        "Effect": "Allow",
        "Principal": {"Service": "events.amazonaws.com"},
        "Action": "sqs:SendMessage",
        "Resource": dead_arn,
        "Condition": {"ArnEquals": {"aws:SourceArn": rule_arn()}},
    }
    server.sqs.set_queue_attributes(QueueUrl=dead, Attributes={"Policy": json.dumps({"Statement": [statement]})})
    add_rule(server, MISSING | {"DeadLetterConfig": {"Arn": dead_arn}})
    ids = put(server, count=15)
    assert event_ids(receive(server.sqs, dead, 15, delete=True, VisibilityTimeout=600)) == sorted(ids)
    assert (depth(server.sqs, dead), undelivered(server)) == (0, [])


def test_a_withdrawn_permission_holds_for_the_next_event(server):
    url, work = queue(server, "work", "orders")
    add_rule(server, {"Arn": work})
    put(server)
    admit_rule(server.sqs, url, rule_arn("other"))
    refused_ids = put(server)
    assert ([event["id"] for event in await_undelivered(server)], depth(server.sqs, url)) == (refused_ids, 1)


def test_under_warn_a_refusal_is_logged_once_and_the_event_delivered(start_server):
    server = start_server("--policies", "warn")
    url, work = queue(server, "work")
    add_rule(server, {"Arn": work})
    put(server, count=3)
    assert (depth(server.sqs, url), server.log.count("AWS would refuse")) == (3, 1)


def remote(url, service):
    keys = 'access_key_id = "222222222222"\nsecret_access_key = "test"'
    return f'[[remotes]]\naccount = "{OTHER}"\nservice = "{service}"\nendpoint = "{url}"\n{keys}\n'


def test_a_remote_queue_gets_events_in_batches_and_dead_letters_once_it_is_back(start_server):
    far = start_server()
    sqs = far.client("sqs", account=OTHER)
    (work, work_arn), (dead, dead_arn) = (queue(far, name, account=OTHER) for name in ("work", "dead"))
    server = start_server("--test-clock", config=remote(far.url, "sqs"))
    add_rule(server, {"Arn": work_arn}, MISSING | {"DeadLetterConfig": {"Arn": dead_arn}})
    far.stop()
    ids = put(server, count=25)
    server.advance(10)
    far.restart()
    server.advance("1h")
    letters = receive(sqs, dead, 25)
    assert event_ids(receive(sqs, work, 25)) == event_ids(letters) == sorted(ids)
    assert attributes(letters[0])["ERROR_CODE"] == "NO_RESOURCE"


@pytest.mark.parametrize(("region", "code"), [("us-east-1", "ACCOUNT"), ("eu-west-1", "REGION")])
def test_a_remote_bus_is_sent_the_events_parts_and_its_faults_are_cross_failures(start_server, endpoint, region, code):
    server = start_server(config=remote(endpoint.url(""), "events"))
    endpoint.script("/", 500)
    dead, to_dead = dead_letter_queue(server)
    add_rule(server, {"Arn": arn("events", "event-bus/far", OTHER, region), "RoleArn": ROLE} | retries(0) | to_dead)
    put(server, {"n": 1}, count=10)
    assert dead_letter(server, dead)["ERROR_CODE"] == f"CROSS_{code}_INGESTION_FAILED"
    entries = endpoint.requests()[0].json["Entries"]
    assert [(entry["Source"], entry["Detail"]) for entry in entries] == [("orders", '{"n":1}')] * 10


def test_local_moves_and_dead_letters_happen_once_through_a_kill(start_durable_server):
    server, acknowledged = start_durable_server(), []
    dead, to_dead = dead_letter_queue(server)
    queues = [queue(server, f"work{number}", "orders") for number in range(3)]
    add_rule(server, *({"Arn": work} for _, work in queues), MISSING | to_dead)

    def keep_putting():
        while True:
            acknowledged.extend(put(server, count=10))

    with ThreadPoolExecutor() as pool:
        putting = pool.submit(keep_putting)
        wait_until(lambda: len(acknowledged) >= 50 or putting.done())
        server.kill()
    server.restart()
    # Each outbox is in order, so nothing is on its way once this event is everywhere.
    [last] = put(server)
    held = []
    for url in [dead, *(url for url, _ in queues)]:
        ids = []
        while last not in ids:
            wait_until(lambda url=url, ids=ids: depth(server.sqs, url) > len(ids))
            ids += event_ids(receive(server.sqs, url, depth(server.sqs, url) - len(ids), VisibilityTimeout=600))
        held.append(sorted(ids))
    assert all(ids == held[0] for ids in held)
    assert len(set(held[0])) == len(held[0]) and set(acknowledged) <= set(held[0]) and len(acknowledged) >= 50

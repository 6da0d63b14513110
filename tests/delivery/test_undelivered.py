"""Events that AWS would have dropped are kept, shown and sent again."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

from delivery_support import (
    add_rule,
    arn,
    await_undelivered,
    command,
    destination,
    event_ids,
    put,
    queue,
    redrive,
    retries,
    rule_arn,
    undelivered,
)

from harness import Reply, depth, receive, wait_until


def test_an_event_with_no_dead_letter_queue_is_kept_through_a_kill_and_not_tried_again(start_durable_server, endpoint):
    server = start_durable_server("--test-clock")
    endpoint.script("/", Reply(500, "down"))
    target = destination(server, endpoint.url())
    add_rule(server, target | retries(1))
    [event_id] = put(server, {"n": 1})
    server.advance("1h")
    server.restart()
    server.advance("48h")
    [event] = undelivered(server)
    assert json.loads(event.pop("event"))["detail"] == {"n": 1}
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]{12}Z", event.pop("failed_at"))
    assert event == {
        "id": event_id,
        "source_arn": rule_arn(),
        "target_arn": target["Arn"],
        "target_id": "t0",
        "error_code": "UNKNOWN",
        "error_message": "ApiDestination returned HTTP status 500 with payload: down",
        "retry_attempts": 1,
        "exhausted_retry_condition": "MaximumRetryAttempts",
        "dead_letter_error": None,
    }
    assert len(endpoint.requests()) == 2


def test_the_logged_statement_mends_a_missing_permission_and_only_that_target_is_redriven(server):
    (closed, closed_arn), (work, work_arn) = queue(server, "closed"), queue(server, "work", "orders")
    add_rule(server, {"Arn": closed_arn, "InputPath": "$.detail"}, {"Arn": work_arn})
    put(server, {"n": 1}, count=3)
    await_undelivered(server, 3)
    [statement] = re.findall(r"denies it: (\{.*\})", server.log)
    server.sqs.set_queue_attributes(QueueUrl=closed, Attributes={"Policy": f'{{"Statement": [{statement}]}}'})
    assert (redrive(server), redrive(server)) == (3, 0)
    assert [message["Body"] for message in receive(server.sqs, closed, 3)] == ['{"n":1}'] * 3
    assert (depth(server.sqs, work), undelivered(server)) == (3, [])


def test_a_redrive_uses_the_targets_mended_settings(server):
    url, ordered = queue(server, "q.fifo", "orders", ContentBasedDeduplication=True)
    add_rule(server, {"Arn": ordered, "SqsParameters": {"MessageGroupId": "$.detail.absent"}})
    put(server, {"customer": "c1"})
    assert await_undelivered(server)[0]["error_code"] == "INVALID_PARAMETER"
    add_rule(server, {"Arn": ordered, "SqsParameters": {"MessageGroupId": "$.detail.customer"}})
    assert redrive(server) == 1
    assert receive(server.sqs, url)[0]["Attributes"]["MessageGroupId"] == "c1"


def test_an_event_that_its_dead_letter_queue_cannot_take_is_kept(server):
    small = queue(server, "small", "orders", MaximumMessageSize=1024)[1]
    dead_arns = (arn("sqs", "gone"), small)
    add_rule(server, *({"Arn": arn("sqs", "missing"), "DeadLetterConfig": {"Arn": dead}} for dead in dead_arns))
    put(server, {"text": "x" * 2000})
    errors = {event["target_id"]: event["dead_letter_error"].split(":")[0] for event in await_undelivered(server, 2)}
    assert errors == {"t0": "NO_RESOURCE", "t1": "INVALID_PARAMETER"}


def test_an_event_for_a_missing_bus_is_put_on_it_once_it_exists(server):
    ids = put(server, bus="late")
    [event] = await_undelivered(server)
    assert (event["target_arn"], event["error_code"]) == (arn("events", "event-bus/late"), "NO_RESOURCE")
    assert json.loads(command(server, "redrive", "--json", status=1)) == {"redriven": 1, "returned": 1}
    await_undelivered(server)
    server.events.create_event_bus(Name="late")
    url, work = queue(server, "work", "late/orders")
    add_rule(server, {"Arn": work}, bus="late")
    assert redrive(server) == 1
    assert event_ids(receive(server.sqs, url)) == ids


def test_filters_choose_by_rule_target_code_and_id(server):
    closed = queue(server, "closed")[1]
    add_rule(server, {"Arn": closed}, {"Arn": arn("sqs", "missing")})
    add_rule(server, {"Arn": arn("sqs", "missing")}, name="refunds")
    [order], [refund] = put(server), put(server, source="refunds")
    await_undelivered(server, 3)
    for args, expected in [
        (["--rule", "refunds"], [refund]),
        (["--rule", rule_arn()], [order, order]),
        (["--target", "missing"], [order, refund]),
        (["--target", closed], [order]),
        (["--target", "t1"], [order]),
        (["--code", "NO_RESOURCE", "--id", refund], [refund]),
        (["--limit", "1"], [order]),
        (["--code", "TIMEOUT"], []),
    ]:
        assert [event["id"] for event in undelivered(server, *args)] == expected, args
    url, _ = queue(server, "missing", "orders", "refunds")
    assert redrive(server, "--rule", "refunds") == 1
    assert (event_ids(receive(server.sqs, url)), len(undelivered(server))) == ([refund], 2)
    command(server, "list", "--code", "NONSENSE", status=2)


def test_redrives_that_run_together_send_each_of_many_pages_of_events_once(start_durable_server):
    server = start_durable_server()
    add_rule(server, {"Arn": arn("sqs", "late")})
    ids = put(server, count=600)
    assert sorted(event["id"] for event in await_undelivered(server, 600)) == sorted(ids)
    url, _ = queue(server, "late", "orders")
    with ThreadPoolExecutor() as pool:
        assert sum(pool.map(lambda _: redrive(server), range(3))) == 600
    assert event_ids(receive(server.sqs, url, 600, VisibilityTimeout=3600)) == sorted(ids)
    assert (depth(server.sqs, url), undelivered(server)) == (600, [])


def test_events_expire_after_14_days_and_are_counted(start_server):
    server = start_server("--test-clock")
    put(server, bus="missing", count=2)
    server.advance("7d")
    younger = put(server, bus="missing")
    server.advance("167h")
    assert len(undelivered(server)) == 3
    server.advance("2h")
    assert [event["id"] for event in undelivered(server)] == younger
    assert "expired after 14 days and are gone: 2 now" in server.log
    server.restart()
    server.advance("7d")
    assert command(server, "list") == "Shown: 0. Kept: 0 (0 bytes). Expired: 3.\n"


def test_text_from_outside_cannot_drive_the_terminal(server, endpoint):
    text = "a\x1b[2J\x9b2J\u202e\r\nb"
    endpoint.script("/", Reply(400, text))
    add_rule(server, destination(server, endpoint.url()))
    put(server, {"text": text})
    [event] = await_undelivered(server)
    assert json.loads(event["event"])["detail"]["text"] == text
    table = command(server, "list")
    assert len(table.splitlines()) == 3 and "INVALID_PARAMETER" in table
    assert not set("\x1b\x9b\u202e\r") & set(table + command(server, "list", "--json") + server.log)


def test_a_redrive_too_large_for_one_commit_sends_each_event_once(server):
    put(server, bus="late", count=250)
    server.events.create_event_bus(Name="late")
    url, work = queue(server, "work", "late/orders")
    add_rule(server, *[{"Arn": work, "Input": json.dumps("x" * 8000)}] * 5, bus="late")
    assert (redrive(server), undelivered(server)) == (250, [])
    wait_until(lambda: depth(server.sqs, url) == 1250)

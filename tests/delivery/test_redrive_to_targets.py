import json
import subprocess

import pytest
from delivery_support import (
    ROLE,
    add_rule,
    arn,
    command,
    dead_letter_queue,
    destination,
    put,
    queue,
    retries,
    rule_arn,
    undelivered,
)

from harness import BINARY, Reply, admit_rule, depth, receive, wait_until
from harness.functions import function_arn, function_table
from harness.traces import await_states, kinds


def redrive(server, *args, status=0):
    command = [BINARY, "redrive", "dead", "--json", *args]
    result = subprocess.run(command, env=server.cli_env, capture_output=True, timeout=60)
    assert result.returncode == status, result.stderr
    return json.loads(result.stdout)


def test_a_letter_goes_to_its_target_alone_with_that_targets_input(server):
    dead, to_dead = dead_letter_queue(server)
    (fine, fine_arn), (broken, broken_arn) = queue(server, "fine", "orders"), queue(server, "broken")
    transformer = {"InputPathsMap": {"n": "$.detail.n"}, "InputTemplate": '{"number": <n>}'}
    twins = [{"Arn": broken_arn, "InputTransformer": transformer}, {"Arn": broken_arn, "InputPath": "$.detail"}]
    add_rule(server, *(target | to_dead for target in [{"Arn": fine_arn}, *twins]))
    put(server, {"n": 7})
    wait_until(lambda: depth(server.sqs, dead) == 2)
    [group] = json.loads(server.cli("peek", "dead", "--causes", "--json"))
    assert group["cause"] == {"source_arn": rule_arn(), "target_arn": broken_arn, "error_code": "NO_PERMISSIONS"}

    before = server.cli("peek", "dead", "--json")
    [left] = redrive(server, status=1)["left"]
    assert left["count"] == 2 and "NO_PERMISSIONS: Add this statement" in left["what"]
    assert server.cli("peek", "dead", "--json") == before

    admit_rule(server.sqs, broken, rule_arn())
    assert redrive(server, "--code", "NO_RESOURCE")["redriven"] == 0
    assert redrive(server, "--code", "NO_PERMISSIONS")["redriven"] == 2
    assert [json.loads(message["Body"]) for message in receive(server.sqs, broken, 2)] == [{"number": 7}, {"n": 7}]
    assert (depth(server.sqs, fine), depth(server.sqs, dead)) == (1, 0)


def test_a_target_is_known_by_its_id_when_its_arn_has_been_corrected(server):
    (dead, to_dead), (right, right_arn) = dead_letter_queue(server), queue(server, "right", "orders")
    add_rule(server, {"Arn": arn("sqs", "wrong")} | to_dead)
    [event_id] = put(server)
    server.events.remove_targets(Rule="orders", Ids=["t0"])
    server.events.put_targets(Rule="orders", Targets=[{"Id": "another", "Arn": right_arn} | to_dead])
    assert "has no target t0" in redrive(server, status=1)["left"][0]["what"]
    add_rule(server, {"Arn": right_arn} | to_dead)
    assert redrive(server)["sent"] == [{"what": right_arn, "count": 1}]
    assert json.loads(receive(server.sqs, right)[0]["Body"])["id"] == event_id
    assert (depth(server.sqs, right), depth(server.sqs, dead)) == (1, 0)


def test_a_letter_for_an_endpoint_is_attempted_afresh(server, endpoint):
    dead, to_dead = dead_letter_queue(server)
    endpoint.script("/hook", 500, 200)
    add_rule(server, destination(server, endpoint.url("/hook")) | to_dead | retries(0) | {"InputPath": "$.detail"})
    put(server, {"n": 1})
    wait_until(lambda: depth(server.sqs, dead) == 1)
    assert redrive(server, "--dry-run")["redriven"] == redrive(server)["redriven"] == 1
    assert [request.json for request in endpoint.wait_for(2)] == [{"n": 1}] * 2


@pytest.mark.parametrize("has_dead_letter_queue", [True, False])
def test_equal_payloads_that_failed_far_apart_all_reach_a_fifo_target(start_server, has_dead_letter_queue):
    server = start_server("--test-clock")
    to_dead = dead_letter_queue(server)[1] if has_dead_letter_queue else {}
    target, target_arn = queue(server, "ticks.fifo", ContentBasedDeduplication=True)
    add_rule(server, {"Arn": target_arn, "Input": '"tick"', "SqsParameters": {"MessageGroupId": "g"}} | to_dead)
    for _ in range(3):
        put(server)
        server.advance("10m")
    admit_rule(server.sqs, target, rule_arn())
    done = redrive(server) if has_dead_letter_queue else json.loads(command(server, "redrive", "--json"))
    assert done["redriven"] == 3
    assert len({message["MessageId"] for message in receive(server.sqs, target, 3, timeout=10)}) == 3


@pytest.mark.parametrize("has_dead_letter_queue", [True, False])
@pytest.mark.parametrize("sender", ["rule", "schedule"])
def test_equal_payloads_all_reach_a_fifo_target_behind_another_bus(server, sender, has_dead_letter_queue):
    to_dead = dead_letter_queue(server)[1] if has_dead_letter_queue else {}
    late = {"Arn": arn("events", "event-bus/late"), "RoleArn": ROLE} | to_dead
    add_rule(server, late)
    for number in range(3):
        if sender == "rule":
            put(server)
        else:
            event = {"Input": "{}", "EventBridgeParameters": {"Source": "orders", "DetailType": "test"}}
            schedule(server, late | event, Name=f"s{number}")
    wait_until(lambda: (depth(server.sqs, "dead") if has_dead_letter_queue else len(undelivered(server))) == 3)
    target = ticks_behind_a_new_bus(server)
    done = redrive(server) if has_dead_letter_queue else json.loads(command(server, "redrive", "--json"))
    assert (done["redriven"], len(receive(server.sqs, target, 3, timeout=10))) == (3, 3)


def test_equal_payloads_that_were_put_on_a_missing_bus_all_reach_a_fifo_target(server):
    put(server, count=3, bus="late")
    target = ticks_behind_a_new_bus(server)
    command(server, "redrive")
    receive(server.sqs, target, 3, timeout=10, delete=True)
    put(server, count=3, bus="late")
    assert (len(receive(server.sqs, target)), depth(server.sqs, target)) == (1, 1)


def ticks_behind_a_new_bus(server):
    server.events.create_event_bus(Name="late")
    url, target_arn = queue(server, "ticks.fifo", "late/orders", ContentBasedDeduplication=True)
    add_rule(server, {"Arn": target_arn, "Input": '"tick"', "SqsParameters": {"MessageGroupId": "g"}}, bus="late")
    return url


def test_a_dry_run_finds_the_targets_that_still_refuse_and_counts_nothing(server):
    (dead, to_dead), (closed, closed_arn) = dead_letter_queue(server), queue(server, "closed")
    bus = {"Arn": arn("events", "event-bus/missing"), "RoleArn": ROLE}
    add_rule(server, *(target | to_dead for target in [{"Arn": closed_arn}, bus, {"Arn": function_arn("missing")}]))
    put(server)
    wait_until(lambda: depth(server.sqs, dead) == 3)
    rehearsed, done = redrive(server, "--dry-run"), redrive(server, status=1)
    assert (rehearsed["sent"], rehearsed["left"], len(done["left"])) == ([], done["left"], 3)

    admit_rule(server.sqs, closed, rule_arn())
    server.events.create_event_bus(Name="missing")
    assert redrive(server, "--dry-run")["redriven"] == 2
    assert closed_arn not in json.loads(server.cli("status", "--json"))["activity"]
    assert redrive(server, status=1)["redriven"] == 2


def test_a_functions_own_dead_letter_is_invoked_again(start_server, endpoint):
    endpoint.script("/", Reply(500, {"errorMessage": "on purpose"}), 200)
    settings = {"url": endpoint.url(), "maximum_retry_attempts": 0, "dead_letter_arn": arn("sqs", "dead")}
    server = start_server(config=function_table("f", **settings))
    dead, _ = queue(server, "dead")
    answer = server.client("lambda").invoke(FunctionName="f", InvocationType="Event", Payload='{"n": 1}')
    wait_until(lambda: depth(server.sqs, dead) == 1)
    [group] = json.loads(server.cli("peek", "dead", "--causes", "--json"))
    assert group["cause"]["source_arn"] == function_arn("f")
    assert redrive(server)["sent"] == [{"what": function_arn("f"), "count": 1}]
    assert [request.json for request in endpoint.wait_for(2)] == [{"n": 1}] * 2
    assert "redriven" in kinds(await_states(server, answer["ResponseMetadata"]["RequestId"], "delivered"))


def test_a_client_cannot_write_a_letter_that_a_redrive_would_deliver(server):
    (dead, to_dead), (target, target_arn) = dead_letter_queue(server), queue(server, "target", "orders")
    add_rule(server, {"Arn": target_arn} | to_dead)
    put(server)
    [event] = receive(server.sqs, target, delete=True)
    texts = {"RULE_ARN": rule_arn(), "TARGET_ARN": target_arn}
    attributes = {name: {"DataType": "String", "StringValue": text} for name, text in texts.items()}
    server.sqs.send_message(QueueUrl=dead, MessageBody=event["Body"], MessageAttributes=attributes)
    assert "not a dead letter" in redrive(server, status=1)["left"][0]["what"]
    assert depth(server.sqs, target) == 0


def schedule(server, target, **settings):
    server.client("scheduler").create_schedule(
        ScheduleExpression="at(2020-01-01T00:00:00)",
        FlexibleTimeWindow={"Mode": "OFF"},
        Target={"RoleArn": ROLE} | target,
        **{"Name": "once"} | settings,
    )


def test_a_schedules_letter_repeats_its_firing(server):
    dead, to_dead = dead_letter_queue(server)
    schedule(server, {"Arn": arn("sqs", "late"), "Input": "for <aws.scheduler.scheduled-time>"} | to_dead)
    [letter] = receive(server.sqs, dead, VisibilityTimeout=0)
    late, _ = queue(server, "late")
    assert redrive(server)["redriven"] == 1
    assert receive(server.sqs, late)[0]["Body"] == json.loads(letter["Body"])["MessageBody"]


def test_a_deleted_schedules_letter_is_redriven_as_the_report_advises(server):
    (dead, to_dead), scheduler = dead_letter_queue(server), server.client("scheduler")
    target = {"Arn": arn("sqs", "late"), "Input": "text"} | to_dead
    schedule(server, target, ActionAfterCompletion="DELETE")
    wait_until(lambda: depth(server.sqs, dead) == 1 and not scheduler.list_schedules()["Schedules"])
    late, _ = queue(server, "late")
    assert "with the state DISABLED" in redrive(server, status=1)["left"][0]["what"]
    schedule(server, target, State="DISABLED")
    assert redrive(server)["redriven"] == 1
    assert (receive(server.sqs, late)[0]["Body"], depth(server.sqs, late)) == ("text", 1)


def test_of_a_schedules_several_events_only_the_one_that_failed_is_put_again(server):
    (dead, to_dead), (seen, seen_arn) = dead_letter_queue(server), queue(server, "seen", "orders", "late/orders")
    add_rule(server, {"Arn": seen_arn, "InputPath": "$.detail.bus"})
    entries = [
        {"EventBusName": bus, "Source": "orders", "DetailType": "<aws.scheduler.execution-id>", "Detail": detail}
        for bus in ("default", "late")
        for detail in [json.dumps({"bus": bus, "id": "<aws.scheduler.execution-id>"})]
    ]
    universal = "arn:aws:scheduler:::aws-sdk:eventbridge:putEvents"
    schedule(server, {"Arn": universal, "Input": json.dumps({"Entries": entries})} | to_dead)
    wait_until(lambda: depth(server.sqs, dead) == 1)
    server.events.create_event_bus(Name="late")
    add_rule(server, {"Arn": seen_arn, "InputPath": "$.detail.bus"}, bus="late")
    assert redrive(server)["redriven"] == 1
    assert [json.loads(message["Body"]) for message in receive(server.sqs, seen, 2)] == ["default", "late"]
    assert depth(server.sqs, seen) == 2

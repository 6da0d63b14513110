import json
import subprocess

from delivery_support import ROLE, add_rule, arn, dead_letter_queue, destination, put, queue, retries, rule_arn

from harness import BINARY, admit_rule, depth, receive, wait_until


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


def schedule(server, target):
    server.client("scheduler").create_schedule(
        Name="once",
        ScheduleExpression="at(2020-01-01T00:00:00)",
        FlexibleTimeWindow={"Mode": "OFF"},
        Target={"RoleArn": ROLE} | target,
    )


def test_a_schedules_letter_repeats_its_firing(server):
    dead, to_dead = dead_letter_queue(server)
    schedule(server, {"Arn": arn("sqs", "late"), "Input": "for <aws.scheduler.scheduled-time>"} | to_dead)
    [letter] = receive(server.sqs, dead, VisibilityTimeout=0)
    late, _ = queue(server, "late")
    assert redrive(server)["redriven"] == 1
    assert receive(server.sqs, late)[0]["Body"] == json.loads(letter["Body"])["MessageBody"]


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

"""What a schedule's target is given, and what happens when it fails."""

import json
import re

from scheduler_support import DAY, HOUR, SCHEDULED_TIME, World, arn, at, stamp

from harness import Reply, create_queue, queue_arn, receive

NOW = "at(2001-01-01T00:00:00)"
TIME = "2001-01-01T00:00:00Z"
JOB = arn("lambda", "function:job")
ATTEMPT = '{"attempt": <aws.scheduler.attempt-number>, "id": "<aws.scheduler.execution-id>"}'


def universal(action, **request):
    return {"Arn": f"arn:aws:scheduler:::aws-sdk:{action}", "Input": json.dumps(request)}


def attributes(message):
    return {name: value["StringValue"] for name, value in message["MessageAttributes"].items()}


def test_context_attributes_are_filled_in_and_other_text_is_left(world):
    names = ["schedule-arn", "scheduled-time", "execution-id", "attempt-number", "other"]
    schedule = world.create("s", NOW, {"Input": " ".join(f"<aws.scheduler.{name}>" for name in names)})
    [body] = world.fired()
    assert re.fullmatch(f"{schedule} {TIME} [0-9a-f]{{16}} 1 <aws.scheduler.other>", body)


def test_without_input_the_target_gets_the_default_notification(world):
    schedule = world.create("s", NOW, {"Input": None})
    [event] = map(json.loads, world.fired())
    expected = {"source": "aws.scheduler", "detail-type": "Scheduled Event", "time": TIME, "resources": [schedule]}
    assert event.items() >= expected.items()


def test_a_fifo_queue_gets_its_group(world):
    url, fifo = world.queue("q.fifo", ContentBasedDeduplication=True)
    world.create("s", NOW, {"Arn": fifo, "SqsParameters": {"MessageGroupId": "$.as-written"}})
    assert [message["Attributes"]["MessageGroupId"] for message in world.messages(url)] == ["$.as-written"]


def test_a_bus_gets_the_input_as_the_detail_of_an_event(world):
    bus = world.server.events.create_event_bus(Name="orders")["EventBusArn"]
    world.catch_events("orders", "shop")
    parameters = {"Source": "shop", "DetailType": "reminder"}
    schedule = world.create("s", NOW, {"Arn": bus, "Input": '{"order": 7}', "EventBridgeParameters": parameters})
    [event] = map(json.loads, world.fired())
    assert (event["detail-type"], event["detail"], event["resources"]) == ("reminder", {"order": 7}, [schedule])


def test_a_function_that_is_not_reached_is_retried_with_a_new_attempt_number_and_id(world, endpoint):
    endpoint.script("/job", 503, 429, 200)
    world.create("s", NOW, {"Arn": JOB, "Input": ATTEMPT})
    world.advance(DAY)
    calls = [request.json for request in endpoint.requests()]
    assert [call["attempt"] for call in calls] == [1, 2, 3]
    assert len({call["id"] for call in calls}) == 3


def test_after_the_last_retry_the_request_goes_to_the_dead_letter_queue(world, endpoint):
    endpoint.script("/job", 429)
    target = {"Arn": JOB, "Input": ATTEMPT, "RetryPolicy": {"MaximumRetryAttempts": 2}}
    time = world.now() + HOUR
    schedule = world.create(
        "s", at(time), target | {"DeadLetterConfig": {"Arn": world.arn}}, ActionAfterCompletion="DELETE"
    )
    world.advance(DAY)
    [letter], [_, _, last] = world.messages(), endpoint.requests()
    assert json.loads(letter["Body"]) == {"FunctionName": JOB, "InvocationType": "Event", "Payload": last.body.decode()}
    found = attributes(letter)
    assert found.pop("ERROR_MESSAGE")
    assert found == {
        "ERROR_CODE": "TooManyRequestsException",
        "EXECUTION_ID": last.json["id"],
        "EXHAUSTED_RETRY_CONDITION": "MaximumRetryAttempts",
        "IS_PAYLOAD_TRUNCATED": "false",
        "RETRY_ATTEMPTS": "2",
        "SCHEDULED_TIME": stamp(time),
        "SCHEDULE_ARN": schedule,
        "TARGET_ARN": JOB,
    }


def test_retries_end_at_the_age_limit(world, endpoint):
    endpoint.script("/job", 503)
    limits = {"RetryPolicy": {"MaximumEventAgeInSeconds": 600}, "DeadLetterConfig": {"Arn": world.arn}}
    world.create("s", NOW, {"Arn": JOB, "Input": "{}"} | limits)
    world.advance(HOUR / 12)
    assert world.fired() == []
    world.advance(HOUR / 6)
    assert [attributes(m)["EXHAUSTED_RETRY_CONDITION"] for m in world.messages()] == ["MaximumEventAgeInSeconds"]


def test_a_missing_queue_is_dead_lettered_at_once_under_the_code_of_sqs(world):
    request = {"QueueUrl": "https://sqs.us-east-1.amazonaws.com/000000000000/none", "MessageBody": "hello"}
    target = universal("sqs:sendMessage", **request)
    world.create("s", NOW, target | {"DeadLetterConfig": {"Arn": world.arn}})
    [letter] = world.messages()
    assert json.loads(letter["Body"]) == request
    found = attributes(letter)
    assert (found["ERROR_CODE"], found["RETRY_ATTEMPTS"]) == ("AWS.SimpleQueueService.NonExistentQueue", "0")
    assert found["TARGET_ARN"] == target["Arn"]
    assert "EXHAUSTED_RETRY_CONDITION" not in found


def test_a_queue_of_another_account_must_admit_the_role(world):
    theirs = world.server.client("sqs", account="111111111111")
    url = create_queue(theirs, "theirs")
    target = {"Arn": queue_arn(theirs, url), "DeadLetterConfig": {"Arn": world.arn}}
    world.create("denied", NOW, target)
    assert [attributes(letter)["ERROR_CODE"] for letter in world.messages()] == ["AccessDenied"]
    theirs.add_permission(QueueUrl=url, Label="l", AWSAccountIds=["000000000000"], Actions=["SendMessage"])
    world.create("admitted", NOW, target)
    assert receive(theirs, url)[0]["Body"] == TIME


def test_universal_send_message_can_deduplicate_by_execution(world):
    url, _ = world.queue("q.fifo")
    ids = {"MessageGroupId": "g", "MessageDeduplicationId": "<aws.scheduler.execution-id>"}
    for name in "ab":
        world.create(name, NOW, universal("sqs:sendMessage", QueueUrl=url, MessageBody=SCHEDULED_TIME, **ids))
    assert world.fired(url) == [TIME, TIME]


def test_universal_put_events_puts_each_entry(world):
    world.catch_events("default", "shop")
    entries = [{"Source": "shop", "DetailType": kind, "Detail": json.dumps({"at": SCHEDULED_TIME})} for kind in "ab"]
    world.create("s", NOW, universal("eventbridge:putEvents", Entries=entries))
    events = map(json.loads, world.fired())
    assert [(event["detail-type"], event["detail"]) for event in events] == [("a", {"at": TIME}), ("b", {"at": TIME})]


def test_lambda_repeats_a_failing_function_only_for_an_event_invocation(world, endpoint):
    endpoint.script("/job", Reply(200, {}, {"X-Amz-Function-Error": "Unhandled"}))
    world.create("awaited", NOW, universal("lambda:invoke", FunctionName="job", Payload='"awaited"'))
    world.create("event", NOW, universal("lambda:invoke", FunctionName=JOB, InvocationType="Event", Payload='"event"'))
    world.advance(DAY)
    assert sorted(request.json for request in endpoint.requests()) == ["awaited", "event", "event", "event"]


def test_a_remote_serves_a_target_and_names_its_errors(start_server):
    remote = start_server(store="memory")
    theirs = remote.client("sqs", region="eu-west-1")
    url = create_queue(theirs, "far")
    keys = 'access_key_id = "test"\nsecret_access_key = "test"'
    config = f'[[remotes]]\nregion = "eu-west-1"\nendpoint = "{remote.url}"\n{keys}'
    world = World(start_server("--test-clock", config=config, store="memory"))
    world.create("there", NOW, {"Arn": queue_arn(theirs, url)})
    assert receive(theirs, url)[0]["Body"] == TIME
    world.create("gone", NOW, {"Arn": queue_arn(theirs, url) + "-gone", "DeadLetterConfig": {"Arn": world.arn}})
    [letter] = world.messages()
    assert attributes(letter)["ERROR_CODE"] in ("QueueDoesNotExist", "AWS.SimpleQueueService.NonExistentQueue")

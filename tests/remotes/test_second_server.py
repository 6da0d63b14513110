"""A second queuebridge as the remote."""

import json
import threading

import pytest
from botocore.exceptions import ClientError

from harness import Reply, admit_rule, create_queue, depth, queue_arn, receive, redrive_policy, wait_until
from harness.functions import ROLE, emit, function_arn, invoke, invoke_failing, route
from harness.remotes import REMOTE_ACCOUNT, remote_arn, remote_table
from harness.traces import await_states, states, trace

FAR_FUNCTION = function_arn("far", REMOTE_ACCOUNT)


@pytest.fixture
def remote(start_server, endpoint):
    return start_server("--function", f"far={endpoint.url('/far')}")


@pytest.fixture
def far_sqs(remote):
    return remote.client("sqs", account=REMOTE_ACCOUNT)


@pytest.fixture
def server(start_server, remote, endpoint):
    return start_server("--test-clock", "--function", f"near={endpoint.url('/near')}", config=remote_table(remote.url))


def send(sqs, url, bodies, **members):
    for body in bodies:
        sqs.send_message(QueueUrl=url, MessageBody=body, **members)


def pipe(server, source_arn, target_arn, template="<$.body>", **settings):
    target = {"InputTemplate": template, **settings.pop("TargetParameters", {})}
    server.pipes.create_pipe(
        Name="p", RoleArn=ROLE, Source=source_arn, Target=target_arn, TargetParameters=target, **settings
    )


def bodies(sqs, url, count):
    return [message["Body"] for message in receive(sqs, url, count, delete=True)]


def test_a_pipe_reads_a_remote_queue_through_an_outage(server, remote, far_sqs):
    source, target = create_queue(far_sqs, "source"), create_queue(server.sqs, "target")
    before = [f"before-{number:02}" for number in range(25)]
    send(far_sqs, source, before)
    pipe(server, queue_arn(far_sqs, source), queue_arn(server.sqs, target))
    assert sorted(bodies(server.sqs, target, 25)) == before
    wait_until(lambda: depth(far_sqs, source) == 0, "the messages to be deleted")

    remote.kill()
    wait_until(lambda: "CONNECTION_FAILURE" in server.log, "the outage to be logged")
    remote.restart()
    send(far_sqs, source, ["after"])
    assert bodies(server.sqs, target, 1) == ["after"]
    assert server.pipes.describe_pipe(Name="p")["CurrentState"] == "RUNNING"


def test_a_remote_queue_gets_back_only_the_reported_failures(server, far_sqs, endpoint):
    def reject_bad(request):
        failed = [{"itemIdentifier": record["messageId"]} for record in request.json if record["body"] == "bad"]
        return Reply(body={"batchItemFailures": failed})

    endpoint.script("/near", reject_bad)
    dead = create_queue(far_sqs, "dead")
    source = create_queue(far_sqs, "source", VisibilityTimeout=2, RedrivePolicy=redrive_policy(far_sqs, dead, 2))
    send(far_sqs, source, ["good", "bad"], MessageAttributes={"n": {"DataType": "Number", "StringValue": "1"}})
    server.pipes.create_pipe(Name="p", RoleArn=ROLE, Source=queue_arn(far_sqs, source), Target=function_arn("near"))
    assert bodies(far_sqs, dead, 1) == ["bad"]
    records = [record for request in endpoint.requests() for record in request.json]
    assert sorted(record["body"] for record in records) == ["bad", "bad", "good"]
    assert records[0]["eventSourceARN"] == remote_arn("sqs", "source")
    assert records[0]["messageAttributes"]["n"]["stringValue"] == "1"


def test_a_failed_remote_message_keeps_the_timeout_that_its_handler_set(server, far_sqs, endpoint):
    def back_off(request):
        far_sqs.change_message_visibility(
            QueueUrl=source, ReceiptHandle=request.json[0]["receiptHandle"], VisibilityTimeout=2
        )
        return Reply(500)

    endpoint.script("/near", back_off, 200)
    source = create_queue(far_sqs, "source", VisibilityTimeout=600)
    send(far_sqs, source, ["text"])
    server.pipes.create_pipe(Name="p", RoleArn=ROLE, Source=queue_arn(far_sqs, source), Target=function_arn("near"))
    assert endpoint.wait_for(2)[1].json[0]["attributes"]["ApproximateReceiveCount"] == "2"


def test_a_remote_fifo_group_is_retried_before_its_later_messages(server, far_sqs, endpoint):
    def reject_second(request):
        return Reply(body={"batchItemFailures": [{"itemIdentifier": request.json[1]["messageId"]}]})

    endpoint.script("/near", reject_second, 200)
    source = create_queue(far_sqs, "source.fifo", ContentBasedDeduplication=True, VisibilityTimeout=1)
    sent = [f"m{number}" for number in range(15)]
    send(far_sqs, source, sent, MessageGroupId="g")
    server.pipes.create_pipe(Name="p", RoleArn=ROLE, Source=queue_arn(far_sqs, source), Target=function_arn("near"))
    wait_until(lambda: depth(far_sqs, source) == 0, "the messages to be deleted")
    assert [record["body"] for request in endpoint.requests() for record in request.json] == sent[:10] + sent[1:]


def test_a_remote_message_that_recovers_is_traced_as_delivered_after_a_restart(server, far_sqs, endpoint):
    endpoint.script("/near", 500, Reply(body=["enriched"]))
    source, target = create_queue(far_sqs, "source", VisibilityTimeout=1), create_queue(server.sqs, "target")
    message = far_sqs.send_message(QueueUrl=source, MessageBody="text")["MessageId"]
    arns = {"Source": queue_arn(far_sqs, source), "Target": queue_arn(server.sqs, target)}
    server.pipes.create_pipe(Name="p", RoleArn=ROLE, Enrichment=function_arn("near"), **arns)
    await_states(server, message, "waiting")
    wait_until(lambda: depth(far_sqs, source) == 0, "the message to be deleted")
    server.restart()
    assert states(trace(server, message)) == ["delivered"]


def test_a_remote_source_keeps_near_the_memory_budget(start_server, remote, far_sqs, endpoint):
    limits = "[limits]\npipe_batches_at_start = 100\npipe_memory_bytes = 5_000_000"
    server = start_server("--function", f"near={endpoint.url('/near')}", config=remote_table(remote.url) + limits)
    release, source = threading.Event(), create_queue(far_sqs, "source")
    endpoint.script("/near", Reply(hold=release))
    send(far_sqs, source, ["x" * 100_000] * 30)
    server.pipes.create_pipe(Name="p", RoleArn=ROLE, Source=queue_arn(far_sqs, source), Target=function_arn("near"))
    endpoint.wait_for(1)
    # Ten at first, whose weight is not yet known, and then no more than the pipe's half of the budget has room for.
    receive(far_sqs, source, 15)
    release.set()


def test_a_pipe_keeps_order_into_a_remote_fifo_queue_through_an_outage(server, remote, far_sqs):
    source = create_queue(server.sqs, "source.fifo", ContentBasedDeduplication=True, VisibilityTimeout=1)
    target = create_queue(far_sqs, "target.fifo")
    grouping = {"MessageGroupId": "$.attributes.MessageGroupId", "MessageDeduplicationId": "$.messageId"}
    arns = queue_arn(server.sqs, source), queue_arn(far_sqs, target)
    pipe(server, *arns, TargetParameters={"SqsQueueParameters": grouping})
    remote.kill()
    sent = [f"m{number}" for number in range(25)]
    send(server.sqs, source, sent, MessageGroupId="g")
    wait_until(lambda: "CONNECTION_FAILURE" in server.log, "the outage to be logged")
    assert depth(server.sqs, source) == 25
    remote.restart()
    assert bodies(far_sqs, target, 25) == sent


def test_a_rule_retries_until_the_remote_returns_and_through_its_own_crash(server, remote, far_sqs):
    target = create_queue(far_sqs, "target")
    route(server, "r", queue_arn(far_sqs, target), InputPath="$.detail.n")
    remote.kill()
    for number in range(3):
        emit(server, "r", {"n": number})
    server.advance("10m")
    server.restart()
    remote.restart()
    server.advance("20m")
    assert depth(far_sqs, target) == 3
    assert sorted(bodies(far_sqs, target, 3)) == ["0", "1", "2"]


def test_a_missing_remote_queue_makes_a_dead_letter(server):
    dead = create_queue(server.sqs, "dead")
    config = {"Arn": queue_arn(server.sqs, dead)}
    admit_rule(server.sqs, dead, route(server, "r", remote_arn("sqs", "missing"), DeadLetterConfig=config))
    emit(server, "r", {})
    assert receive(server.sqs, dead)[0]["MessageAttributes"]["ERROR_CODE"]["StringValue"] == "NO_RESOURCE"


def test_rules_and_pipes_reach_a_remote_bus(server, remote, endpoint):
    far_events, bus = remote.client("events", account=REMOTE_ACCOUNT), remote_arn("events", "event-bus/default")
    far_events.put_rule(Name="all", EventPattern='{"source": ["rule", "pipe"]}')
    far_events.put_targets(Rule="all", Targets=[{"Id": "t", "Arn": FAR_FUNCTION}])
    route(server, "rule", bus, RoleArn=ROLE)
    emit(server, "rule", {"n": 1})
    source = create_queue(server.sqs, "source")
    naming = {"EventBridgeEventBusParameters": {"Source": "pipe", "DetailType": "t"}}
    pipe(server, queue_arn(server.sqs, source), bus, TargetParameters=naming)
    send(server.sqs, source, ['{"n": 2}'])
    seen = {call.json["source"]: call.json["detail"] for call in endpoint.wait_for(2, "/far")}
    assert seen == {"rule": {"n": 1}, "pipe": {"n": 2}}


def test_rules_and_pipes_call_a_remote_function(server, endpoint):
    endpoint.script("/far", lambda request: Reply(body=[{"enriched": request.json[0]["body"]}]))
    source, target = create_queue(server.sqs, "source"), create_queue(server.sqs, "target")
    pipe(server, queue_arn(server.sqs, source), queue_arn(server.sqs, target), "<$.enriched>", Enrichment=FAR_FUNCTION)
    send(server.sqs, source, ["hello"])
    assert bodies(server.sqs, target, 1) == ["hello"]
    route(server, "r", FAR_FUNCTION, Input='[{"body": "from a rule"}]')
    emit(server, "r", {})
    assert endpoint.wait_for(2, "/far")[1].json == [{"body": "from a rule"}]


def test_a_pipe_reads_the_partial_response_of_a_remote_function(server, endpoint):
    endpoint.script(
        "/far", lambda call: Reply(body={"batchItemFailures": [{"itemIdentifier": call.json[1]["messageId"]}]})
    )
    source = create_queue(server.sqs, "source", VisibilityTimeout=600)
    send(server.sqs, source, "abc")
    server.pipes.create_pipe(Name="p", RoleArn=ROLE, Source=queue_arn(server.sqs, source), Target=FAR_FUNCTION)
    wait_until(lambda: depth(server.sqs, source) == 1, "two messages to be deleted")
    assert len(endpoint.requests("/far")) == 1


def test_invoke_is_passed_on(server, remote, endpoint):
    functions = server.client("lambda")
    endpoint.script("/far", Reply(body=[1]), Reply(500, {"errorType": "Broken", "errorMessage": ""}), 429, 200)
    assert invoke(functions, FAR_FUNCTION) == [1]
    assert invoke_failing(functions, FAR_FUNCTION)["errorType"] == "Broken"
    with pytest.raises(functions.exceptions.TooManyRequestsException):
        invoke(functions, FAR_FUNCTION)
    assert functions.invoke(FunctionName=FAR_FUNCTION, InvocationType="Event", Payload="4")["StatusCode"] == 202
    assert endpoint.wait_for(4, "/far")[3].json == 4
    with pytest.raises(functions.exceptions.ResourceNotFoundException):
        invoke(functions, function_arn("missing", REMOTE_ACCOUNT))
    remote.kill()
    with pytest.raises(functions.exceptions.ServiceException):
        invoke(functions, FAR_FUNCTION)


@pytest.mark.parametrize("has_other_remote", [False, True])
def test_nothing_is_called_unless_a_remote_covers_it(start_server, endpoint, has_other_remote):
    # Settings that would lead an AWS SDK to the endpoint.
    ambient = {"AWS_ENDPOINT_URL": endpoint.url(), "AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret"}
    config = remote_table(endpoint.url(), "999999999999") if has_other_remote else ""
    server = start_server("--test-clock", config=config, env=ambient)
    for service, resource in [("sqs", "q"), ("lambda", "function:f"), ("events", "event-bus/b")]:
        route(server, service, remote_arn(service, resource), RoleArn=ROLE)
        emit(server, service, {})
    with pytest.raises((ClientError, AssertionError), match="unless a remote serves it"):
        route(server, "sns", remote_arn("sns", "topic"))
    with pytest.raises(ClientError, match="ResourceNotFoundException"):
        invoke(server.client("lambda"), FAR_FUNCTION)
    server.advance("1h")
    assert len(json.loads(server.cli("undelivered", "list", "--json"))) == 3
    assert endpoint.requests() == []

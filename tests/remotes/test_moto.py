"""moto as the remote: another implementation of AWS, with the services that queuebridge does not have."""

import contextlib
import json
import uuid

import pytest

from harness import Reply, create_queue, depth, queue_arn, receive, wait_until
from harness.functions import ROLE, emit, function_table, route
from harness.remotes import REMOTE_ACCOUNT, Moto, remote_arn, remote_table

REMOTE_ROLE = f"arn:aws:iam::{REMOTE_ACCOUNT}:role/tests"


@pytest.fixture(scope="module")
def moto(tmp_path_factory):
    with contextlib.closing(Moto(tmp_path_factory.mktemp("moto") / "log")) as moto:
        moto.start()
        yield moto


@pytest.fixture
def server(start_server, moto):
    return start_server("--test-clock", config=remote_table(moto.url))


# Each of these makes a resource, and returns its ARN with a function that gives every payload delivered so far.


def queue(moto, name):
    sqs, seen = moto.client("sqs"), []
    url = create_queue(sqs, name, VisibilityTimeout=600)

    def read():
        messages = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10).get("Messages", [])
        seen.extend(json.loads(message["Body"]) for message in messages)
        return seen

    return queue_arn(sqs, url), read


def topic(moto, name):
    sns, (subscriber, read) = moto.client("sns"), queue(moto, name)
    arn = sns.create_topic(Name=name)["TopicArn"]
    sns.subscribe(TopicArn=arn, Protocol="sqs", Endpoint=subscriber, Attributes={"RawMessageDelivery": "true"})
    return arn, read


def bus(moto, name):
    events, (target, read) = moto.client("events"), queue(moto, name)
    arn = events.create_event_bus(Name=name)["EventBusArn"]
    events.put_rule(Name="all", EventBusName=name, EventPattern='{"source": ["tests"]}')
    events.put_targets(Rule="all", EventBusName=name, Targets=[{"Id": "t", "Arn": target}])
    return arn, lambda: [event["detail"] for event in read()]


def state_machine(moto, name):
    states = moto.client("stepfunctions")
    definition = json.dumps({"StartAt": "End", "States": {"End": {"Type": "Succeed"}}})
    arn = states.create_state_machine(name=name, definition=definition, roleArn=REMOTE_ROLE)["stateMachineArn"]

    def read():
        executions = states.list_executions(stateMachineArn=arn)["executions"]
        inputs = [json.loads(states.describe_execution(executionArn=e["executionArn"])["input"]) for e in executions]
        # A pipe starts one execution for each batch.
        return [payload for given in inputs for payload in (given if isinstance(given, list) else [given])]

    return arn, read


def kinesis_stream(moto, name):
    kinesis = moto.client("kinesis")
    kinesis.create_stream(StreamName=name, ShardCount=1)
    start = kinesis.get_shard_iterator(
        StreamName=name, ShardId="shardId-000000000000", ShardIteratorType="TRIM_HORIZON"
    )

    def read():
        return [
            json.loads(each["Data"]) for each in kinesis.get_records(ShardIterator=start["ShardIterator"])["Records"]
        ]

    return remote_arn("kinesis", f"stream/{name}"), read


def firehose_stream(moto, name):
    s3 = moto.client("s3")
    s3.create_bucket(Bucket=name)
    bucket = {"RoleARN": REMOTE_ROLE, "BucketARN": f"arn:aws:s3:::{name}"}
    created = moto.client("firehose").create_delivery_stream(DeliveryStreamName=name, S3DestinationConfiguration=bucket)

    def read():
        keys = [each["Key"] for each in s3.list_objects_v2(Bucket=name).get("Contents", [])]
        joined = "".join(s3.get_object(Bucket=name, Key=key)["Body"].read().decode() for key in keys)
        return json.loads(f"[{joined.replace('}{', '},{')}]")

    return created["DeliveryStreamARN"], read


def log_group(moto, name):
    logs = moto.client("logs")
    logs.create_log_group(logGroupName=name)

    def read():
        lines = [json.loads(event["message"]) for event in logs.filter_log_events(logGroupName=name)["events"]]
        return [line.get("detail", line) for line in lines]

    return remote_arn("logs", f"log-group:{name}"), read


# Each kind of target with the parameters that a pipe needs for it.
TARGETS = {
    queue: {},
    topic: {},
    bus: {"EventBridgeEventBusParameters": {"Source": "tests", "DetailType": "t"}},
    state_machine: {"StepFunctionStateMachineParameters": {"InvocationType": "FIRE_AND_FORGET"}},
    kinesis_stream: {"KinesisStreamParameters": {"PartitionKey": "$.messageId"}},
    firehose_stream: {},
    log_group: {"CloudWatchLogsParameters": {"LogStreamName": "pipe"}},
}
# More than fit one request to a queue, a topic or a bus, with text that each protocol has to escape.
PAYLOADS = [{"n": number, "text": 'é&<"+ %'} for number in range(12)]


def expect_all(read):
    wait_until(lambda: len(read()) >= len(PAYLOADS), "every payload to arrive")
    assert sorted(read(), key=lambda payload: payload["n"]) == PAYLOADS


@pytest.mark.parametrize("make", TARGETS)
def test_a_rule_delivers(server, moto, make):
    arn, read = make(moto, uuid.uuid4().hex)
    needs_role = {"RoleArn": ROLE} if make not in (queue, topic, log_group) else {}
    takes_input = {"InputPath": "$.detail"} if make not in (bus, log_group) else {}
    route(server, "tests", arn, **needs_role, **takes_input)
    for payload in PAYLOADS:
        emit(server, "tests", payload)
    expect_all(read)


@pytest.mark.parametrize("make", TARGETS)
def test_a_pipe_delivers(server, moto, make):
    arn, read = make(moto, uuid.uuid4().hex)
    source = create_queue(server.sqs, "source")
    for payload in PAYLOADS:
        server.sqs.send_message(QueueUrl=source, MessageBody=json.dumps(payload))
    ends = {"Source": queue_arn(server.sqs, source), "Target": arn}
    server.pipes.create_pipe(
        Name="p", RoleArn=ROLE, TargetParameters={"InputTemplate": "<$.body>", **TARGETS[make]}, **ends
    )
    expect_all(read)
    wait_until(lambda: depth(server.sqs, source) == 0, "the messages to be deleted")


@pytest.mark.parametrize("make", [queue, topic])
def test_a_functions_dead_letter_keeps_its_attributes(start_server, moto, endpoint, make):
    endpoint.script("/", Reply(500, {"errorMessage": "on purpose"}))
    arn, _ = make(moto, name := uuid.uuid4().hex)
    table = function_table("f", url=endpoint.url(), maximum_retry_attempts=0, dead_letter_arn=arn)
    functions = start_server(config=table + remote_table(moto.url)).client("lambda")
    response = functions.invoke(FunctionName="f", InvocationType="Event", Payload="[1]")
    [letter] = receive(moto.client("sqs"), moto.client("sqs").get_queue_url(QueueName=name)["QueueUrl"])
    assert letter["Body"] == "[1]"
    assert letter["MessageAttributes"] == {
        "ErrorCode": {"DataType": "Number", "StringValue": "200"},
        "ErrorMessage": {"DataType": "String", "StringValue": "on purpose"},
        "RequestID": {"DataType": "String", "StringValue": response["ResponseMetadata"]["RequestId"]},
    }


def test_a_pipe_reads_and_a_rule_writes_across_a_restart_of_the_remote(server, moto):
    far, target = moto.client("sqs"), create_queue(server.sqs, "target")
    source = create_queue(far, "relay")
    ends = {"Source": queue_arn(far, source), "Target": queue_arn(server.sqs, target)}
    server.pipes.create_pipe(Name="p", RoleArn=ROLE, TargetParameters={"InputTemplate": "<$.body.n>"}, **ends)
    route(server, "r", ends["Source"], InputPath="$.detail")
    emit(server, "r", {"n": 1})
    assert receive(server.sqs, target, delete=True)[0]["Body"] == "1"
    wait_until(lambda: depth(far, source) == 0, "the message to be deleted")

    moto.kill()
    emit(server, "r", {"n": 2})
    # The next retry is then minutes away, so it cannot find the remote before its queue is back.
    server.advance("1h")
    moto.start()
    create_queue(far, "relay")
    server.advance("10m")
    assert receive(server.sqs, target)[0]["Body"] == "2"

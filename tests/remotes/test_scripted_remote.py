"""What neither a second server nor moto can show: Express executions, and entries that fail on their own."""

import base64
import json

import pytest

from harness import Reply, create_queue, depth, queue_arn, receive, wait_until
from harness.functions import ROLE
from harness.remotes import remote_arn, remote_table


@pytest.fixture
def server(start_server, endpoint):
    return start_server(config=remote_table(endpoint.url()))


@pytest.fixture
def source(server):
    url = create_queue(server.sqs, "source", VisibilityTimeout=1)
    server.sqs.send_message_batch(QueueUrl=url, Entries=[{"Id": body, "MessageBody": body} for body in "abc"])
    return url


def test_an_express_state_machine_enriches_after_a_failed_execution(server, source, endpoint):
    def shout(request):
        assert request.headers["X-Amz-Target"] == "AWSStepFunctions.StartSyncExecution"
        output = [{"loud": record["body"].upper()} for record in json.loads(request.json["input"])]
        return Reply(body={"status": "SUCCEEDED", "output": json.dumps(output)})

    endpoint.script("/", Reply(body={"status": "FAILED", "error": "Broken", "cause": "on purpose"}), shout)
    target = create_queue(server.sqs, "target")
    server.pipes.create_pipe(
        Name="p",
        RoleArn=ROLE,
        Source=queue_arn(server.sqs, source),
        Enrichment=remote_arn("states", "stateMachine:shout"),
        Target=queue_arn(server.sqs, target),
    )
    assert sorted(json.loads(message["Body"])["loud"] for message in receive(server.sqs, target, 3)) == ["A", "B", "C"]


def test_only_a_throttled_record_is_sent_again(server, source, endpoint):
    def data(request):
        return [base64.b64decode(record["Data"]).decode() for record in request.json["Records"]]

    def throttle(unlucky):
        refusal, success = {"ErrorCode": "ProvisionedThroughputExceededException"}, {"SequenceNumber": "1"}
        return lambda call: Reply(body={"Records": [refusal if each == unlucky else success for each in data(call)]})

    endpoint.script("/", throttle("b"), throttle(None))
    server.pipes.create_pipe(
        Name="p",
        RoleArn=ROLE,
        Source=queue_arn(server.sqs, source),
        Target=remote_arn("kinesis", "stream/s"),
        TargetParameters={"InputTemplate": "<$.body>", "KinesisStreamParameters": {"PartitionKey": "k"}},
    )
    wait_until(lambda: depth(server.sqs, source) == 0, "the messages to be deleted")
    assert [data(request) for request in endpoint.requests()] == [["a", "b", "c"], ["b"]]

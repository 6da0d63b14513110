"""What real clients sign is accepted, and each way of getting it wrong has AWS's error."""

import contextlib
import json
import os
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import botocore.auth
import pytest
from access_support import ADMIN, Key, control, send
from botocore.awsrequest import AWSRequest
from botocore.exceptions import ClientError

from harness import create_queue, depth, raw, receive
from harness.functions import function_table, invoke
from harness.wait import TIMEOUT_SECONDS

NODE_MODULES = Path(
    os.environ.get("QUEUEBRIDGE_TEST_NODE_MODULES", Path(__file__).parents[2] / "target/node/node_modules")
)


@pytest.fixture
def server(start_with_keys, endpoint):
    return start_with_keys(args=["--test-clock"], config=function_table("f", url=endpoint.url()))


def sqs_call(server, operation, **body):
    return AWSRequest("POST", f"{server.url}/", {"X-Amz-Target": f"AmazonSQS.{operation}"}, json.dumps(body))


def shift_clock(monkeypatch, **span):
    now = datetime.now(UTC) + timedelta(**span)
    monkeypatch.setattr(botocore.auth, "get_current_datetime", lambda: now)


def test_boto3_is_accepted_in_every_protocol_whatever_the_test_clock_says(server, endpoint):
    assert ADMIN.cli(server, "clock", "advance", "48h").returncode == 0
    sqs, functions = ADMIN.client(server, "sqs"), ADMIN.client(server, "lambda")
    url = create_queue(sqs, "orders")
    sqs.send_message(QueueUrl=url, MessageBody="é +&%")
    assert receive(sqs, url)[0]["Body"] == "é +&%"
    assert ADMIN.client(server, "sts").get_caller_identity()["Arn"] == "arn:aws:iam::000000000000:root"
    function_arn = functions.list_functions(MaxItems=5)["Functions"][0]["FunctionArn"]
    invoke(functions, function_arn, {"n": 1}, Qualifier="$LATEST", LogType="None")
    assert len(endpoint.requests()) == 1
    scheduler = ADMIN.client(server, "scheduler")
    group = scheduler.create_schedule_group(Name="g", Tags=[{"Key": "a b+", "Value": "v"}])["ScheduleGroupArn"]
    scheduler.untag_resource(ResourceArn=group, TagKeys=["z/=", "a b+"])
    assert scheduler.list_tags_for_resource(ResourceArn=group)["Tags"] == []


def test_the_javascript_sdk_is_accepted(server, endpoint, tmp_path):
    if not (shutil.which("node") and NODE_MODULES.exists()):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("no JavaScript SDK: `cargo xtask test` installs it")
    command = ["node", Path(__file__).with_name("sdk_calls.cjs")]
    env = ADMIN.env(server) | {"NODE_PATH": str(NODE_MODULES), "AWS_REGION": "eu-west-1"}
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == {
        "body": "é +&%",
        "failedEvents": 0,
        "invoked": 200,
        "wrong": "InvalidSignatureException",
    }
    assert len(endpoint.requests()) == 1


def test_boto3s_presigned_urls_are_accepted(server):
    for service, operation in [("sts", "get_caller_identity"), ("lambda", "list_functions")]:
        url = ADMIN.client(server, service).generate_presigned_url(operation, HttpMethod="GET")
        status, text = raw.request(server, "GET", url.removeprefix(server.url))
        assert status == 200 and "000000000000" in text


def test_a_presigned_url_does_only_what_was_signed_and_only_until_it_expires(server, monkeypatch):
    sqs = ADMIN.client(server, "sqs")
    url = create_queue(sqs, "orders")

    def presigned(seconds):
        request = AWSRequest("GET", url, params={"Action": "SendMessage", "MessageBody": "a b"})
        return ADMIN.sign(request, "sqs", seconds).url.removeprefix(server.url)

    shift_clock(monkeypatch, hours=-1)
    lasting, expired = presigned(7200), presigned(60)
    monkeypatch.undo()
    assert raw.request(server, "GET", lasting)[0] == 200
    assert "Signature expired" in raw.request(server, "GET", expired)[1]
    assert "SignatureDoesNotMatch" in raw.request(server, "GET", lasting.replace("SendMessage", "PurgeQueue"))[1]
    assert (
        "IncompleteSignature"
        in raw.request(server, "GET", lasting, headers={"X-Amz-Target": "AmazonSQS.PurgeQueue"})[1]
    )
    assert depth(sqs, url) == 1


@pytest.mark.parametrize(
    ("service", "operation", "status", "unknown", "mismatch"),
    [
        ("sqs", "list_queues", 403, "InvalidClientTokenId", "SignatureDoesNotMatch"),
        ("sts", "get_caller_identity", 403, "InvalidClientTokenId", "SignatureDoesNotMatch"),
        ("events", "list_rules", 400, "UnrecognizedClientException", "InvalidSignatureException"),
        ("lambda", "list_functions", 403, "UnrecognizedClientException", "InvalidSignatureException"),
    ],
)
def test_each_protocol_has_its_own_errors(server, monkeypatch, service, operation, status, unknown, mismatch):
    def failure(key, match):
        with pytest.raises(ClientError, match=match) as caught:
            getattr(key.client(server, service), operation)()
        return caught.value.response["ResponseMetadata"]["HTTPStatusCode"], caught.value.response["Error"]["Code"]

    assert failure(Key("nobody"), "token included in the request is invalid") == (status, unknown)
    assert failure(Key(ADMIN.id), "does not match") == (status, mismatch)
    shift_clock(monkeypatch, minutes=-20)
    assert failure(ADMIN, "Signature expired") == (status, mismatch)
    shift_clock(monkeypatch, minutes=20)
    assert failure(ADMIN, "not yet current") == (status, mismatch)


def test_a_signature_is_for_one_service_and_one_body(server):
    assert "correct service: 'sqs'" in send(server, ADMIN.sign(sqs_call(server, "ListQueues"), "events"))[1]
    own_route = AWSRequest("POST", f"{server.url}/_queuebridge/operations")
    assert "correct service: 'queuebridge'" in send(server, ADMIN.sign(own_route, "sqs"))[1]
    request = ADMIN.sign(sqs_call(server, "CreateQueue", QueueName="a"), "sqs")
    request.data = request.data.replace('"a"', '"b"')
    assert send(server, request)[0] == 403


def test_the_date_header_may_carry_the_time(server):
    request = sqs_call(server, "ListQueues")
    request.headers["Date"] = "set by the signer"
    assert send(server, ADMIN.sign(request, "sqs"))[0] == 200


def test_a_session_token_that_was_not_issued_here_is_refused(server):
    request = sqs_call(server, "ListQueues")
    request.headers["X-Amz-Security-Token"] = "made up"
    assert "UnrecognizedClientException" in send(server, ADMIN.sign(request, "sqs"))[1]


def test_a_session_signs_headers_and_urls_until_it_expires(server):
    role = {"RoleArn": "arn:aws:iam::000000000000:role/r", "RoleSessionName": "session"}
    issued = ADMIN.client(server, "sts").assume_role(**role)["Credentials"]
    session = Key(issued["AccessKeyId"], secret=issued["SecretAccessKey"], token=issued["SessionToken"])

    def answers():
        url = f"{server.url}/?Action=GetCallerIdentity"
        return [send(server, session.sign(AWSRequest("GET", url), "sts", expires)) for expires in (None, 600)]

    assert all(status == 200 and "assumed-role/r/session" in text for status, text in answers())
    assert ADMIN.cli(server, "clock", "advance", "2h").returncode == 0
    assert all(status == 403 and "<Code>ExpiredToken<" in text for status, text in answers())


def test_an_unknown_key_is_refused_before_its_body_is_sent(server):
    headers = dict(Key("nobody").sign(sqs_call(server, "SendMessage"), "sqs").headers)
    with contextlib.closing(server.connect()) as connection:
        connection.request("POST", "/", headers=headers | {"Content-Length": "1000000"})
        assert connection.getresponse().status == 403


def test_only_the_health_check_is_open(server):
    assert raw.request(server, "GET", "/health") == (200, "ok\n")
    for path in ["/", "/health/", "/healthy", "/health/../_queuebridge/operations", "/_queuebridge/none", "/metrics"]:
        assert raw.request(server, "GET", path)[0] == 403, path
    assert control(server, ADMIN, "/none")[0] == 404

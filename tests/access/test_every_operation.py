"""Walks all that the server says it serves. Requests are made from the AWS models, so a new operation is covered as
soon as it is routed, and fails here until its request is valid."""

import json
from datetime import UTC, datetime

import boto3
import pytest
from access_support import ADMIN, OTHER, Key, allow, control, deny, replace_config, tables
from botocore import UNSIGNED, xform_name
from botocore.config import Config
from botocore.exceptions import ClientError

from harness import REGION, create_queue, depth, wait_until
from harness.functions import UPLOADS, upload

OWNER = Key("owner", "111111111111")
STRANGER = Key("stranger", OTHER)
NAME = "owned"
# In the owner's resources, and in no request of the walk.
MARK = "private-mark"
NEEDS_NO_PERMISSION = {"sts:GetCallerIdentity"}
NEEDS_NO_PERMISSION |= {
    f"queuebridge:{name}" for name in ("DescribeSession", "GetMap", "SignIn", "SignOut", "UseSandbox")
}


def arn(service, resource, account=OWNER.account, region=REGION):
    return f"arn:aws:{service}:{region}:{account}:{resource}"


ELSEWHERE = arn("sqs", "elsewhere", OTHER)
POLICY = json.dumps({"Statement": [allow("sqs:*")]})
API_KEY = {"ApiKeyAuthParameters": {"ApiKeyName": "key", "ApiKeyValue": "value"}}
# By member, or by SERVICE.member. Any other text is NAME.
VALUES = {
    "QueueUrl": f"http://localhost/{OWNER.account}/{NAME}",
    "SourceArn": arn("sqs", NAME),
    "TaskHandle": None,
    "FunctionName": arn("lambda", f"function:{NAME}"),
    "lambda.Resource": arn("lambda", f"function:{NAME}"),
    "lambda.Action": "lambda:InvokeFunction",
    "ResourceARN": arn("events", f"event-bus/{NAME}"),
    "pipes.resourceArn": arn("pipes", f"pipe/{NAME}"),
    "scheduler.ResourceArn": arn("scheduler", f"schedule-group/{NAME}"),
    "ConnectionArn": arn("events", f"connection/{NAME}/1"),
    "EventSourceArn": arn("events", f"event-bus/{NAME}"),
    "events.Entries": [
        {"EventBusName": arn("events", f"event-bus/{NAME}"), "Source": "s", "DetailType": "t", "Detail": "{}"}
    ],
    "events.Destination": {"Arn": arn("events", f"event-bus/{NAME}")},
    "AuthParameters": API_KEY,
    "InvocationEndpoint": "http://127.0.0.1:9/",
    "ScheduleExpression": "rate(1 day)",
    "UUID": "00000000-0000-4000-8000-000000000000",
    "Role": arn("iam", f"role/{NAME}", region=""),
    "RoleArn": arn("iam", f"role/{NAME}", region=""),
    "PolicyArn": arn("iam", f"policy/{NAME}", region=""),
    "PolicyDocument": POLICY,
    "VersionId": "v1",
    "pipes.Source": ELSEWHERE,
    "pipes.Target": ELSEWHERE,
    "Arn": ELSEWHERE,
}
CONTROL_BODIES = {"/clock/advance": {"milliseconds": 1}, "/encrypted/decrypt": "{}"}
OWNED = {"queue": arn("sqs", NAME)}
CONTROL_BODIES |= dict.fromkeys(["/causes", "/peek", "/redrive/list", "/redrive/start"], OWNED)
CONTROL_BODIES |= {"/messages/delete": OWNED | {"handles": []}, "/redrive/cancel": OWNED | {"id": VALUES["UUID"]}}
CONTROL_BODIES |= {"/trace": {"id": "none"}, "/tail": {"bus": arn("events", "event-bus/default")}}
CONTROL_BODIES |= {"/map": {"region": REGION}, "/session/end": {"id": NAME}}
CONTROL_BODIES |= {"/queues/admit": OWNED | {"source_arn": arn("events", f"rule/{NAME}")}}


def example(service, name, shape):
    """A value with only what the model requires."""
    for key in (f"{service}.{name}", name):
        if key in VALUES:
            return VALUES[key]
    match shape.type_name:
        case "structure":
            return {member: example(service, member, shape.members[member]) for member in shape.required_members}
        case "list":
            return [example(service, "", shape.member)]
        case "map":
            return {example(service, "", shape.key): example(service, "", shape.value)}
        case "string":
            return shape.enum[0] if shape.enum else NAME
        case "timestamp":
            return datetime.now(UTC)
        case _:
            return shape.metadata.get("min", 1)


class Walk:
    def __init__(self, server):
        self.server = server
        self.operations = json.loads(control(server, ADMIN, "/operations")[1])
        self.task_handle = ""
        self.unsigned = {}

    def client(self, key, service):
        if key:
            return key.client(self.server, service)
        if service not in self.unsigned:
            config = Config(signature_version=UNSIGNED, retries={"total_max_attempts": 1})
            self.unsigned[service] = boto3.client(service, REGION, endpoint_url=self.server.url, config=config)
        return self.unsigned[service]

    def request(self, operation):
        service, name = operation["service"], operation["name"]
        if service == "queuebridge":
            return CONTROL_BODIES.get(name, {})
        shape = self.client(OWNER, service).meta.service_model.operation_model(name).input_shape
        request = example(service, "", shape) if shape else {}
        return request | ({"TaskHandle": self.task_handle} if "TaskHandle" in request else {})

    def call(self, key, operation):
        """Returns whether it succeeded, and the answer as text."""
        service, name, request = operation["service"], operation["name"], self.request(operation)
        if service == "queuebridge":
            status, text = control(self.server, key, name, request)
            return status == 200, text
        try:
            answer = getattr(self.client(key, service), xform_name(name))(**request)
        except ClientError as error:
            return False, f"{error.response['Error']['Code']}: {error}"
        return not answer.get("FailedEntryCount"), str(answer)

    def exceptions(self, key_for, is_right):
        """The operations whose outcome is not as expected, with their answers."""
        outcomes = ((operation, *self.call(key_for(operation), operation)) for operation in self.operations)
        return {
            f"{op['service']}:{op['name']}": text
            for op, succeeded, text in outcomes
            if not is_right(op, succeeded, text)
        }


@pytest.fixture
def walk(start_with_keys):
    walk = Walk(start_with_keys(OWNER, STRANGER, args=["--test-clock"], config=UPLOADS))
    assert {operation["service"] for operation in walk.operations} >= {"sqs", "events", "pipes", "queuebridge"}
    sqs = OWNER.client(walk.server, "sqs")
    create_queue(sqs, NAME)
    create_queue(sqs, "source", RedrivePolicy={"deadLetterTargetArn": arn("sqs", NAME), "maxReceiveCount": 1})
    walk.task_handle = sqs.start_message_move_task(SourceArn=arn("sqs", NAME))["TaskHandle"]
    wait_until(lambda: sqs.list_message_move_tasks(SourceArn=arn("sqs", NAME))["Results"][0]["Status"] == "COMPLETED")
    return walk


def refused_with(*codes):
    return lambda _, succeeded, text: not succeeded and text.startswith(codes)


def test_nothing_answers_without_a_signature(walk):
    assert walk.exceptions(lambda _: None, refused_with("MissingAuthenticationToken")) == {}


def test_nothing_answers_an_unknown_key(walk):
    unknown = refused_with("InvalidClientTokenId", "UnrecognizedClientException")
    assert walk.exceptions(lambda _: Key(OWNER.account), unknown) == {}


def test_nothing_answers_a_wrong_secret(walk):
    mismatch = refused_with("SignatureDoesNotMatch", "InvalidSignatureException")
    assert walk.exceptions(lambda _: Key(OWNER.id, secret="wrong"), mismatch) == {}


def test_each_operation_is_refused_by_a_policy_that_denies_or_omits_its_action(walk):
    def key(kind, action):
        statements = (
            [allow("*"), deny(action)]
            if kind == "denies"
            else [{"Effect": "Allow", "NotAction": action, "Resource": "*"}]
        )
        return Key(f"{kind}.{action.replace(':', '.')}", OWNER.account, statements)

    def is_right(operation, succeeded, text):
        if operation["action"] in NEEDS_NO_PERMISSION:
            return succeeded
        return not succeeded and text.startswith("AccessDenied") and f"perform: {operation['action']} " in text

    actions = {operation["action"] for operation in walk.operations}
    replace_config(
        walk.server, UPLOADS + tables(OWNER, *(key(kind, action) for kind in ("denies", "omits") for action in actions))
    )
    walk.server.restart()
    assert walk.exceptions(lambda operation: key("denies", operation["action"]), is_right) == {}
    assert walk.exceptions(lambda operation: key("omits", operation["action"]), is_right) == {}


def test_the_owner_is_refused_only_the_administrators_routes_and_a_role_that_does_not_trust_it(walk):
    refused = walk.exceptions(lambda _: OWNER, lambda _, __, text: "not authorized" not in text)
    paths = ("/backup", "/clock/advance", "/cluster", "/encrypted/decrypt")
    assert refused.keys() - {"sts:AssumeRole"} == {f"queuebridge:{path}" for path in paths}


def furnish(server):
    """Gives the owner one of each kind of resource. Returns a function that describes them all."""
    sqs, events, functions, pipes, scheduler = (
        OWNER.client(server, service) for service in ("sqs", "events", "lambda", "pipes", "scheduler")
    )
    url, role, named = VALUES["QueueUrl"], VALUES["RoleArn"], {"Name": NAME, "Description": MARK}
    sqs.send_message(QueueUrl=url, MessageBody=MARK)
    sqs.tag_queue(QueueUrl=url, Tags={NAME: MARK})
    bus = events.create_event_bus(**named, Tags=[{"Key": NAME, "Value": MARK}])["EventBusArn"]
    events.put_rule(**named, EventPattern='{"source": ["s"]}')
    events.put_targets(Rule=NAME, Targets=[{"Id": NAME, "Arn": arn("sqs", MARK)}])
    events.create_archive(ArchiveName=NAME, EventSourceArn=bus, Description=MARK)
    events.put_events(Entries=[{"EventBusName": "missing", "Source": MARK, "DetailType": "t", "Detail": "{}"}])
    connection = events.create_connection(**named, AuthorizationType="API_KEY", AuthParameters=API_KEY)["ConnectionArn"]
    events.create_api_destination(**named, ConnectionArn=connection, InvocationEndpoint=server.url, HttpMethod="GET")
    upload(functions, NAME, "", Role=role, Description=MARK, Tags={NAME: MARK})
    pipes.create_pipe(**named, Source=arn("sqs", "source"), Target=bus, RoleArn=role, DesiredState="STOPPED")
    wait_until(lambda: pipes.describe_pipe(Name=NAME)["CurrentState"] == "STOPPED")
    scheduler.create_schedule_group(Name=NAME, Tags=[{"Key": NAME, "Value": MARK}])
    timing = {"ScheduleExpression": "at(2100-01-01T00:00:00)", "FlexibleTimeWindow": {"Mode": "OFF"}}
    scheduler.create_schedule(**named, **timing, Target={"Arn": arn("sqs", NAME), "RoleArn": role})

    iam, trust = OWNER.client(server, "iam"), json.dumps({"Statement": []})
    iam.create_role(RoleName=NAME, AssumeRolePolicyDocument=trust, Description=MARK)
    iam.create_policy(PolicyName=NAME, PolicyDocument=POLICY, Description=MARK)

    def describe():
        answers = [
            sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"]),
            sqs.list_queue_tags(QueueUrl=url),
            events.list_event_buses(),
            events.list_rules(),
            events.list_targets_by_rule(Rule=NAME),
            events.list_archives(),
            events.describe_api_destination(Name=NAME),
            events.describe_connection(Name=NAME),
            events.list_tags_for_resource(ResourceARN=bus),
            functions.get_function(FunctionName=NAME),
            pipes.describe_pipe(Name=NAME),
            iam.get_role(RoleName=NAME),
            iam.list_role_policies(RoleName=NAME),
            iam.get_policy(PolicyArn=VALUES["PolicyArn"]),
            scheduler.list_schedule_groups(),
            scheduler.get_schedule(Name=NAME),
        ]
        undelivered = control(server, OWNER, "/undelivered/list")[1]
        return [answer | {"ResponseMetadata": None} for answer in answers], json.loads(undelivered)["events"]

    return describe


def test_another_account_is_refused_or_confined_to_its_own(walk):
    def is_right(operation, succeeded, text):
        names_owner = OWNER.account in str(walk.request(operation)) or operation["name"] == "CancelMessageMoveTask"
        return MARK not in text and not (succeeded and (names_owner or OWNER.account in text))

    describe = furnish(walk.server)
    before = describe()
    assert walk.exceptions(lambda _: STRANGER, is_right) == {}
    assert describe() == before
    assert depth(OWNER.client(walk.server, "sqs"), VALUES["QueueUrl"]) == 1

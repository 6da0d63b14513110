"""Each type is created, updated both ways and deleted, as the AWS APIs then describe it."""

import json
import re
from pathlib import Path

from stacks_support import arn, queue, queue_names, resource, steps

from harness import ACCOUNT, REGION, receive, wait_until
from harness.functions import invoke

EVERY_TYPE = (Path(__file__).parent / "every_type.yaml").read_text()
VOLATILE = re.compile(
    "Time$|Timestamp$|(Creat.*|Modification)Date$|Modified$|^(Role|Revision)Id$|^(Current)?State$|^Resp"
)
UUID = re.compile("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}(-[0-9a-f]{6})?")


def settings(value):
    """Without what differs from one creation to the next, and without blanks."""
    if isinstance(value, list):
        return [settings(item) for item in value]
    if isinstance(value, dict):
        members = ((key, settings(item)) for key, item in value.items() if not VOLATILE.search(key))
        return {key: item for key, item in members if item not in ({}, [], "")}
    return UUID.sub("ID", value) if isinstance(value, str) else value


def describe(server):
    sqs, events, pipes = server.sqs, server.events, server.pipes
    iam, functions, scheduler = map(server.client, ("iam", "lambda", "scheduler"))
    bus, rule = events.describe_event_bus(Name="bus"), events.describe_rule(Name="rule", EventBusName="bus")
    [mapping] = functions.list_event_source_mappings()["EventSourceMappings"]
    policy = iam.get_policy(PolicyArn=f"arn:aws:iam::{ACCOUNT}:policy/reading")["Policy"]
    version = iam.get_policy_version(PolicyArn=policy["Arn"], VersionId=policy["DefaultVersionId"])
    statements = json.loads(bus.pop("Policy", "{}")).get("Statement", [])
    return settings(
        {
            "queue": sqs.get_queue_attributes(QueueUrl="source", AttributeNames=["All"])["Attributes"],
            "fifo": sqs.get_queue_attributes(QueueUrl="ordered.fifo", AttributeNames=["All"])["Attributes"],
            "bus": bus,
            "statements": {statement["Sid"]: statement["Principal"] for statement in statements},
            "archive": events.describe_archive(ArchiveName="archive"),
            "connection": events.describe_connection(Name="connection"),
            "destination": events.describe_api_destination(Name="destination"),
            "rule": rule | {"Status": rule["State"]},
            "targets": events.list_targets_by_rule(Rule="rule", EventBusName="bus")["Targets"],
            "role": iam.get_role(RoleName="role")["Role"],
            "inline": iam.list_role_policies(RoleName="role")["PolicyNames"],
            "attached": iam.list_attached_role_policies(RoleName="role")["AttachedPolicies"],
            "managed": version["PolicyVersion"]["Document"],
            "pipe": pipes.describe_pipe(Name="pipe"),
            "schedule": scheduler.get_schedule(GroupName="group", Name="schedule"),
            "function": functions.get_function(FunctionName="function"),
            "permission": functions.get_policy(FunctionName="function"),
            "retries": functions.list_function_event_invoke_configs(FunctionName="function"),
            "mapping": mapping | {"IsOn": mapping["State"] in ("Enabled", "Enabling", "Creating")},
            "tags": [
                sqs.list_queue_tags(QueueUrl="source"),
                events.list_tags_for_resource(ResourceARN=bus["Arn"]),
                events.list_tags_for_resource(ResourceARN=rule["Arn"]),
                functions.list_tags(Resource=mapping["EventSourceMappingArn"]),
                scheduler.list_tags_for_resource(ResourceArn=scheduler.get_schedule_group(Name="group")["Arn"]),
            ],
        }
    )


def test_an_update_gives_what_a_creation_would(server, stack):
    def apply(full):
        report = stack.apply(EVERY_TYPE, "--parameter", f"Full={full}")
        assert sorted(steps(report)) == sorted(steps(report, "plan"))
        assert stack.apply(None, "--parameter", f"Full={full}")["plan"] == []
        return describe(server)

    full = apply("yes")
    assert (full["queue"]["DelaySeconds"], full["fifo"]["ContentBasedDeduplication"]) == ("1", "true")
    assert full["statements"].keys() == {"Statement0", "short", "whole"}
    assert full["statements"]["short"] == {"AWS": "arn:aws:iam::011111111111:root"}
    assert (full["inline"], [target["Id"] for target in full["targets"]]) == (["inline", "own"], ["hook", "log"])
    assert full["pipe"]["SourceParameters"]["FilterCriteria"]["Filters"] == [{"Pattern": '{"body":["x"]}'}]
    assert full["function"]["Concurrency"] == {"ReservedConcurrentExecutions": 4}
    assert full["schedule"]["EndDate"].timestamp() == 4102444800
    assert all("shop" in str(tags) for tags in [*full["tags"], full["role"], full["pipe"]["Tags"], full["function"]])
    stripped = apply("no")
    assert apply("yes") == full

    stack.destroy()
    assert queue_names(server.sqs) == []
    assert server.client("iam").list_roles()["Roles"] == []
    # It would refuse whatever had been left behind.
    assert apply("no") == stripped


def test_an_update_does_not_pass_over_what_a_creation_would_refuse(server, stack):
    stack.apply({"B": resource("Events::EventBus", Name="b", LogConfig={"Level": "OFF", "IncludeDetail": "FULL"})})
    stack.apply({"B": resource("Events::EventBus", Name="b")})
    assert not server.events.describe_event_bus(Name="b").get("LogConfig")
    report = stack.apply({"B": resource("Events::EventBus", Name="b", EventSourceName="aws.partner/a/b")}, fails=True)
    assert "cannot change its EventSourceName" in report["error"]


SAM = """
Transform: AWS::Serverless-2016-10-31
Globals:
  Function: {Runtime: python3.13, Timeout: 20, Environment: {Variables: {AA: global, BB: global}}}
Resources:
  Inbox:
    Type: AWS::SQS::Queue
    Properties: {QueueName: inbox}
  Worker:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: nowhere/
      AutoPublishAlias: live
      Events:
        Queue: {Type: SQS, Properties: {Queue: !GetAtt Inbox.Arn}}
        Bus: {Type: EventBridgeRule, Properties: {Pattern: {source: [shop]}, InputPath: $.detail}}
        Rule: {Type: Schedule, Properties: {Schedule: rate(1 hour), Input: '{"from": "rule"}'}}
        Off: {Type: Schedule, Properties: {Schedule: rate(1 minute), Enabled: False}}
        Timer:
          Type: ScheduleV2
          Properties: {ScheduleExpression: rate(1 day), Input: {from: timer}, DeadLetterConfig: {Type: SQS}}
  Echo:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: echo
      Handler: index.handler
      Environment: {Variables: {BB: own}}
      InlineCode: |
        import os
        def handler(event, context): return [os.environ["AA"], os.environ["BB"]]
      Policies: [SQSPollerPolicy: {QueueName: inbox}, S3ReadPolicy: {BucketName: b}]
Outputs:
  Role: {Value: !Ref EchoRole}
  Alias: {Value: !Ref Worker.Alias}
"""


def test_sam_events_reach_a_configured_function_and_inline_code_runs(start_server, endpoint, stack):
    server = start_server(
        "--test-clock", "--function", f"Worker={endpoint.url()}", config="allow_function_uploads=true"
    )
    stack.env = server.cli_env
    report = stack.apply(SAM)
    assert report["outputs"]["Alias"] == f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:Worker"
    assert "Echo: S3ReadPolicy not applied: its service is not here" in report["notes"]
    assert any(note.startswith("Worker: Code, Environment, Role, Runtime, Timeout not") for note in report["notes"])
    assert invoke(server.client("lambda"), "echo") == ["global", "own"]
    policy = server.client("iam").get_role_policy(RoleName=report["outputs"]["Role"], PolicyName="EchoRolePolicy0")
    assert policy["PolicyDocument"]["Statement"][0]["Resource"] == f"arn:aws:sqs:{REGION}:{ACCOUNT}:inbox"

    server.sqs.send_message(QueueUrl="inbox", MessageBody="queue")
    server.events.put_events(Entries=[{"Source": "shop", "DetailType": "t", "Detail": '{"from": "bus"}'}])
    server.advance("24h")

    def senders():
        events = [request.json for request in endpoint.requests()]
        return {event.get("from") or event["Records"][0]["body"] for event in events}

    wait_until(lambda: senders() == {"queue", "bus", "rule", "timer"}, "each kind of event")


def test_a_cdk_asset_runs_and_is_uploaded_again_when_it_changes(server, stack, tmp_path):
    digest, folder = "ab" * 32, tmp_path / "cdk.out"
    source = folder / f"asset.{digest}" / "app.py"
    source.parent.mkdir(parents=True)
    code = {"S3Bucket": {"Fn::Sub": "cdk-assets-${AWS::AccountId}"}, "S3Key": f"{digest}.zip"}
    settings = {"Runtime": "python3.13", "Handler": "app.handler", "Role": f"arn:aws:iam::{ACCOUNT}:role/r"}
    check = {"Assert": {"Fn::Not": [{"Fn::Contains": [["1"], {"Ref": "BootstrapVersion"}]}]}}
    template = {
        "Parameters": {"BootstrapVersion": {"Type": "AWS::SSM::Parameter::Value<String>", "Default": "/cdk/version"}},
        "Rules": {"CheckBootstrapVersion": {"Assertions": [check]}},
        "Resources": {
            "F": resource("Lambda::Function", FunctionName="f", Code=code, Timeout=20, **settings),
            "CDKMetadata": resource("CDK::Metadata", Analytics="v2"),
        },
    }
    (folder / "App.template.json").write_text(json.dumps(template))
    stack.file = folder
    for answer, action in [(1, "create"), (2, "update")]:
        source.write_text(f"def handler(event, context): return {answer}")
        assert steps(stack.apply()) == [f"{action} function f"]
        assert invoke(server.client("lambda"), "f") == answer
        source.touch()
        assert stack.apply()["plan"] == []


def test_code_runs_only_where_the_operator_allows_it(start_server, stack):
    stack.env = start_server().cli_env
    error = stack.apply(SAM, fails=True)["error"]
    assert "Echo: the server has no such function. Start the server with --function Echo=URL" in error
    assert "allow_function_uploads" in error


def test_a_rule_can_swap_all_its_targets(server, stack):
    def template(prefix):
        targets = [{"Id": f"{prefix}{number}", "Arn": arn("Q")} for number in range(5)]
        return {"Q": queue("q"), "R": resource("Events::Rule", Name="r", EventPattern={"a": [1]}, Targets=targets)}

    stack.apply(template("old"))
    stack.apply(template("new"))
    assert {target["Id"][:3] for target in server.events.list_targets_by_rule(Rule="r")["Targets"]} == {"new"}


def test_a_pipe_with_a_new_source_is_replaced_unless_it_is_named(server, stack):
    def template(source, **name):
        role = f"arn:aws:iam::{ACCOUNT}:role/r"
        pipe = resource("Pipes::Pipe", Source=arn(source), Target=arn("Out"), RoleArn=role, **name)
        return {"A": queue("a"), "B": queue("b"), "Out": queue("out"), "Pipe": pipe}

    stack.apply(template("A"))
    assert [step["action"] for step in stack.apply(template("B"))["done"]] == ["create", "delete"]
    server.sqs.send_message(QueueUrl="b", MessageBody="through")
    assert "through" in receive(server.sqs, "out")[0]["Body"]
    stack.apply(template("B", Name="p"))
    assert "cannot change its Source" in stack.apply(template("A", Name="p"), fails=True)["error"]

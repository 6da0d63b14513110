"""What applying and destroying promise: about messages, about others' resources, and about failures."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from stacks_support import FREE_NAMES, TIMEOUT_SECONDS, Stack, arn, queue, queue_names, resource, steps

from harness import ACCOUNT, BINARY, Reply, create_queue, depth, receive, wait_until

EXAMPLE = Path(__file__).parents[2] / "examples/template"
PATTERN = '{"source": ["s"]}'
RULE = resource("Events::Rule", Name="r", EventPattern=PATTERN, Targets=[{"Id": "t", "Arn": arn("Q")}])


@pytest.mark.one_process
def test_the_example_does_what_its_readme_says(start_server):
    template, path = str(EXAMPLE / "template.yaml"), str(Path(sys.executable).parent)
    server = start_server("--config", str(EXAMPLE / "config.toml"), "--apply", template, env={"PATH": path})
    order = {"EventBusName": "shop", "Source": "web", "DetailType": "order", "Detail": '{"quantity": 12}'}
    server.events.put_events(Entries=[order])
    assert receive(server.sqs, "priced")[0]["Body"] == '{"quantity": 12, "total": 30.0}'
    server.restart()
    assert "No changes." in server.log
    assert server.cli("apply", template, "--parameter", "MinimumQuantity=5").splitlines()[1:] == [
        "  ~ update   LargeOrders  rule shop/large-orders",
        "Done: 1 change(s).",
        f"PricedUrl = {server.url}/{ACCOUNT}/priced",
    ]
    server.cli("destroy", template, "--delete-messages")
    [kept] = queue_names(server.sqs)
    assert "-DeadLetters-" in kept


def test_a_server_whose_template_fails_exits_and_was_never_ready(stack):
    stack.write({"Q": queue("q", DelaySeconds=901)})
    result = stack.run([BINARY, "serve", "--listen", "127.0.0.1:0", "--store", "memory", "--apply", stack.file])
    assert (result.returncode, result.stdout) == (1, "")
    assert "Q.DelaySeconds: Invalid value" in result.stderr


def test_a_dry_run_leaves_nothing(server, stack):
    report = stack.apply({"Q": queue("q"), "R": RULE}, "--dry-run")
    assert (steps(report, "plan"), report["done"]) == (["create queue q", "create rule r", "create target r, t"], None)
    assert queue_names(server.sqs) == []
    assert "there is no stack app" in stack.destroy(fails=True)["error"]


def test_edits_keep_messages_and_removal_needs_consent(server, stack):
    stack.apply({"Q": queue("q")})
    server.sqs.send_message(QueueUrl="q", MessageBody="kept", DelaySeconds=900)
    assert steps(stack.apply({"Renamed": queue("q", VisibilityTimeout=5)})) == ["update queue q"]
    for report in stack.apply({"Renamed": queue("other")}, fails=True), stack.destroy(fails=True):
        assert "holds 1 message(s). --delete-messages consents. Nothing was changed." in report["error"]
    assert (queue_names(server.sqs), depth(server.sqs, "q")) == (["q"], 1)
    assert steps(stack.apply(None, "--delete-messages")) == ["create queue other", "delete queue q"]


def test_an_old_target_goes_after_the_new_one_has_come_unless_there_is_no_room(server, stack):
    def with_targets(ids):
        targets = [{"Id": one, "Arn": arn("Q")} for one in ids]
        rule = resource("Events::Rule", Name="r", EventPattern=PATTERN, Targets=targets)
        return steps(stack.apply({"Q": queue("q"), "R": rule}))

    with_targets("a")
    assert with_targets("b") == ["create target r, b", "delete target r, a"]
    with_targets("bcdef")
    assert with_targets("cdefg") == ["delete target r, b", "create target r, g"]


def test_an_event_that_waits_for_a_retry_outlives_its_stack(start_server, endpoint, tmp_path):
    server = start_server("--test-clock")
    stack, key = Stack(server, tmp_path), {"ApiKeyAuthParameters": {"ApiKeyName": "key", "ApiKeyValue": "v"}}
    endpoint.script("/", Reply(503))
    target = {"Id": "t", "Arn": arn("D"), "RoleArn": f"arn:aws:iam::{ACCOUNT}:role/r"}
    hook = {"ConnectionArn": arn("C"), "HttpMethod": "POST", "InvocationEndpoint": endpoint.url()}
    stack.apply(
        {
            "C": resource("Events::Connection", AuthorizationType="API_KEY", AuthParameters=key),
            "D": resource("Events::ApiDestination", **hook),
            "R": resource("Events::Rule", EventPattern=PATTERN, Targets=[target]),
        }
    )
    [entry] = server.events.put_events(Entries=[{"Source": "s", "DetailType": "t", "Detail": "{}"}])["Entries"]
    endpoint.wait_for(1)
    stack.destroy()
    server.advance("25h")
    wait_until(lambda: entry["EventId"] in server.cli("undelivered", "list", "--json"), "the event to be kept")


def test_retained_resources_stay_and_can_be_adopted(server, stack):
    kept = {"DeletionPolicy": "Retain", "UpdateReplacePolicy": "Retain"}
    stack.apply({"Q": queue("first") | kept, "R": RULE})
    assert stack.apply({"Q": queue("first") | kept, "R": RULE | kept})["plan"] == []
    assert "keep queue first" in steps(stack.apply({"Q": queue("second") | kept, "R": RULE | kept}))
    assert steps(stack.destroy()) == ["keep target r, t", "keep rule r", "keep queue second"]
    assert "the queue second exists, and this stack did not create it" in stack.apply(fails=True)["error"]
    assert steps(stack.apply({"Q": queue("second"), "R": RULE}, "--adopt"))[0] == "adopt queue second"
    stack.destroy()
    assert (queue_names(server.sqs), server.events.list_rules()["Rules"]) == (["first"], [])


def test_what_was_deleted_by_hand_is_put_back(server, stack):
    stack.apply({"Q": queue("q"), "R": RULE})
    server.sqs.delete_queue(QueueUrl="q")
    server.events.remove_targets(Rule="r", Ids=["t"])
    assert steps(stack.apply()) == ["restore queue q", "restore target r, t"]
    assert stack.apply()["plan"] == []


def test_what_someone_made_again_is_neither_changed_nor_deleted(start_server, tmp_path):
    server = start_server("--test-clock")
    stack, events = Stack(server, tmp_path), server.events
    stack.apply({"Q": queue("q"), "R": RULE})
    targets = events.list_targets_by_rule(Rule="r")["Targets"]
    server.sqs.delete_queue(QueueUrl="q")
    events.remove_targets(Rule="r", Ids=["t"])
    events.delete_rule(Name="r")
    server.advance(61)
    create_queue(server.sqs, "q")
    events.put_rule(Name="r", EventPattern=PATTERN)
    events.put_targets(Rule="r", Targets=targets)
    assert "did not create it" in stack.apply(fails=True)["error"]
    assert steps(stack.destroy()) == ["keep target r, t", "keep rule r", "keep queue q"]
    assert (queue_names(server.sqs), events.list_targets_by_rule(Rule="r")["Targets"]) == (["q"], targets)


def test_a_group_is_not_deleted_with_anothers_schedule(server, stack):
    stack.apply({"G": resource("Scheduler::ScheduleGroup", Name="g")})
    target = {"Arn": f"arn:aws:sqs:us-east-1:{ACCOUNT}:q", "RoleArn": f"arn:aws:iam::{ACCOUNT}:role/r"}
    timing = {"ScheduleExpression": "at(2100-01-01T00:00:00)", "FlexibleTimeWindow": {"Mode": "OFF"}}
    server.client("scheduler").create_schedule(Name="theirs", GroupName="g", Target=target, **timing)
    assert "It holds the schedule theirs" in stack.destroy(fails=True)["error"]


def test_a_failure_midway_says_what_was_done_and_claims_no_more(server, stack):
    template = "Resources:\n  A: {Type: AWS::SQS::Queue, Properties: {QueueName: a}}\n  B:\n    Type: AWS::SQS::Queue\n"
    stack.write(template + "    Properties:\n      QueueName: b\n      VisibilityTimeout: 99999\n")
    result = stack.run(stack.command())
    assert result.stdout.splitlines()[-2:] == ["Stopped after 1 of 2 changes:", "  + create   A  queue a"]
    assert f"{stack.file}:7: B.VisibilityTimeout: Invalid value" in result.stderr
    create_queue(server.sqs, "b")
    assert "did not create it" in stack.apply(fails=True)["error"]
    assert steps(stack.apply(template + "    Properties: {QueueName: c}")) == ["create queue c"]


def test_applying_again_finishes_after_the_server_was_killed(start_durable_server, tmp_path):
    server = start_durable_server("--test-clock", config=FREE_NAMES)
    stack, names = Stack(server, tmp_path), [f"q{number:03}" for number in range(60)]
    stack.write({name: queue(name, Tags=[{"Key": "k", "Value": "v"}]) for name in names})
    with subprocess.Popen(stack.command(), env=stack.env, stdout=subprocess.DEVNULL) as first:
        wait_until(lambda: queue_names(server.sqs), "the first queue")
        server.kill()
        first.wait(TIMEOUT_SECONDS)
    server.restart()
    server.advance(10)
    stack.apply()
    assert [server.sqs.list_queue_tags(QueueUrl=name)["Tags"] for name in names] == [{"k": "v"}] * len(names)
    stack.destroy()
    assert queue_names(server.sqs) == []


def test_two_applies_of_a_stack_take_turns(server, tmp_path):
    stacks, running = [Stack(server, tmp_path) for _ in "ab"], []
    for stack, prefix in zip(stacks, "ab", strict=True):
        stack.file = tmp_path / f"{prefix}.json"
        stack.write({f"Q{number}": queue(f"{prefix}{number}") for number in range(15)})
    for stack in stacks:
        running.append(subprocess.Popen(stack.command("--json"), env=stack.env, stdout=subprocess.PIPE))
    reports = [json.loads(process.communicate(timeout=TIMEOUT_SECONDS)[0]) for process in running]
    assert sorted(len(report["done"]) for report in reports) == [15, 30]
    assert len({name[0] for name in queue_names(server.sqs)}) == 1


def test_exports_tie_stacks_together(server, stack, tmp_path):
    output = {"Value": arn("Q"), "Export": {"Name": {"Fn::Sub": "${AWS::StackName}-queue"}}}
    stack.apply({"Resources": {"Q": queue("q")}, "Outputs": {"Queue": output}})
    redrive = {"deadLetterTargetArn": {"Fn::ImportValue": "app-queue"}, "maxReceiveCount": 1}
    user = Stack(server, tmp_path, "user")
    user.apply({"Q": queue("user", RedrivePolicy=redrive)})
    assert "the stack user imports it" in stack.destroy(fails=True)["error"]
    assert (
        "no stack in this account and region exports" in user.apply(None, "--region", "eu-west-1", fails=True)["error"]
    )
    user.destroy()
    stack.destroy()


@pytest.mark.parametrize("account", [ACCOUNT, "111111111111"])
def test_each_account_and_region_has_its_own_stacks(server, stack, tmp_path, account):
    stack.apply({"Q": queue("here")})
    key = account if account != ACCOUNT else "any"
    other = Stack(server, tmp_path, env={"AWS_ACCESS_KEY_ID": key, "AWS_REGION": "eu-west-1"})
    assert steps(other.apply({"Q": queue("there")})) == ["create queue there"]
    assert queue_names(server.client("sqs", account=account, region="eu-west-1")) == ["there"]


def test_changes_are_made_with_the_callers_rights(start_server, tmp_path):
    statement = {"Effect": "Allow", "Action": ["queuebridge:ApplyStack", "sqs:*", "events:List*"], "Resource": "*"}
    server = start_server(
        config=f"[[keys]]\nid = 'k'\nsecret = 'test'\npolicy = '{json.dumps({'Statement': statement})}'"
    )
    report = Stack(server, tmp_path, env={"AWS_ACCESS_KEY_ID": "k"}).apply({"Q": queue("q"), "R": RULE}, fails=True)
    assert steps(report) == ["create queue q"]
    assert "user/k is not authorized to perform: events:PutRule" in report["error"]


def test_secrets_are_neither_printed_nor_stored(server, stack):
    secret = "correct-horse-battery"
    auth = {"BasicAuthParameters": {"Username": "{{resolve:ssm:user}}", "Password": {"Ref": "Password"}}}
    template = {
        "Parameters": {"Password": {"Type": "String", "NoEcho": True}},
        "Resources": {"C": resource("Events::Connection", Name="c", AuthorizationType="BASIC", AuthParameters=auth)},
        "Outputs": {"Encoded": {"Value": {"Fn::Base64": {"Ref": "Password"}}}},
    }
    given = ["--parameter", f"resolve:ssm:user=user-{secret}", "--parameter"]
    reports = [stack.apply(template, *given, f"Password={secret}")]
    assert reports[0]["outputs"] == {"Encoded": "****"}
    server.restart()
    reports += [stack.apply(None, *given, f"Password={password}") for password in (secret, f"{secret}2")]
    assert [steps(report) for report in reports[1:]] == [[], ["update connection c"]]
    template["Resources"]["B"] = resource("Events::EventBus", Name={"Fn::Sub": "not a name ${Password}"})
    reports.append(stack.apply(template, *given, f"Password={secret}", fails=True))
    assert "not a name ****" in reports[-1]["error"]
    template["Resources"]["B"]["Properties"]["Name"] = {"Fn::Join": [" ", {"Fn::Split": ["-", {"Ref": "Password"}]}]}
    assert "horse" not in stack.apply(None, *given, f"Password={secret}", fails=True)["error"]
    assert secret not in str(reports) + server.log
    server.stop()
    assert not any(secret.encode() in file.read_bytes() for file in Path(server.store).rglob("*") if file.is_file())


def test_unsupported_types_fail_first_or_are_skipped_with_what_needs_them(server, stack):
    targets = [{"Id": "topic", "Arn": {"Ref": "Topic"}}, {"Id": "queue", "Arn": arn("Q")}]
    rule = resource("Events::Rule", Name="r", EventPattern=PATTERN, Targets=targets)
    report = stack.apply({"Q": queue("q"), "R": rule, "Topic": resource("SNS::Topic")}, fails=True)
    assert "Topic: AWS::SNS::Topic is not supported" in report["error"]
    assert queue_names(server.sqs) == []
    report = stack.apply(None, "--skip-unsupported")
    assert (steps(report), len(report["notes"])) == (["create queue q", "create rule r", "create target r, queue"], 2)

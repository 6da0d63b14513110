"""An edit keeps what its form lacks, and what has changed since the page was opened."""

from console_support import arn
from playwright.sync_api import expect

from harness import create_queue
from harness.functions import ROLE, route

VOLATILE = {"ResponseMetadata", "LastModifiedTime", "LastModificationDate", "LastAuthorizedTime"}
VOLATILE |= {"CurrentState", "ConnectionState", "StateReason"}


def open_editable(console, service, resource):
    console.open_resource(service, resource)
    expect(console.main.get_by_role("button", name="Edit", exact=True)).to_be_visible()


def assert_only_the_description_changes(console, describe):
    def settings():
        return {name: value for name, value in describe().items() if name not in VOLATILE}

    before = settings()
    console.submit("Edit", {"Description": "edited"})
    assert settings() == before | {"Description": "edited"}


def test_a_rule_and_its_targets_keep_their_other_settings(console, server):
    events = server.events
    create_queue(server.sqs, "target")
    route(server, "r", arn("sqs", "target"))
    open_editable(console, "events", "rule/r")
    events.put_rule(Name="r", EventPattern='{"source":["later"]}', State="DISABLED", RoleArn=ROLE)
    assert_only_the_description_changes(console, lambda: events.describe_rule(Name="r"))

    console.expect_text("edited")
    shape = {"InputPathsMap": {"id": "$.id"}, "InputTemplate": '{\r\n"id": <id>}'}
    first = {"Id": "t", "Arn": arn("sqs", "target"), "InputTransformer": shape, "RoleArn": ROLE}
    first |= {"SqsParameters": {"MessageGroupId": "tenant"}, "RetryPolicy": {"MaximumRetryAttempts": 0}}
    second = {"Id": "target", "Arn": arn("sqs", "target"), "Input": "1"}
    events.put_targets(Rule="r", Targets=[first, second])
    console.submit("Add target", {"Target": "target"})
    card = console.main.get_by_role("article", name="Target t", exact=True)
    expect(card).to_contain_text("0 retries")
    card.get_by_role("button", name="Edit target").click()
    console.enter({"Maximum age, in seconds": "60"})
    console.page.keyboard.press("Enter")
    expect(card).to_contain_text("0 retries within 1 min")
    first["RetryPolicy"]["MaximumEventAgeInSeconds"] = 60
    added = {"Id": "target-2", "Arn": arn("sqs", "target")}
    assert events.list_targets_by_rule(Rule="r")["Targets"] == [first, second, added]


def test_a_pipe_keeps_its_other_settings(console, server):
    create_queue(server.sqs, "source")
    pipe = {"Name": "p", "RoleArn": ROLE, "Target": arn("events", "event-bus/default")}
    server.pipes.create_pipe(**pipe, Source=arn("sqs", "source"), Tags={"team": "shop"})
    open_editable(console, "pipes", "pipe/p")
    source = {"FilterCriteria": {"Filters": [{"Pattern": '{"body":{"id":[1]}}'}]}}
    source["SqsQueueParameters"] = {"BatchSize": 3, "MaximumBatchingWindowInSeconds": 2}
    target = {"EventBridgeEventBusParameters": {"Source": "shop", "DetailType": "Order"}, "InputTemplate": "{}"}
    server.pipes.update_pipe(**pipe, DesiredState="STOPPED", SourceParameters=source, TargetParameters=target)
    assert_only_the_description_changes(console, lambda: server.pipes.describe_pipe(Name="p"))


def test_a_schedule_keeps_its_other_settings(console, server):
    scheduler = server.client("scheduler")
    create_queue(server.sqs, "target")
    target = {"Arn": arn("sqs", "target"), "RoleArn": ROLE, "SqsParameters": {"MessageGroupId": "tenant"}}
    schedule = {
        "Name": "s",
        "ScheduleExpression": "rate(1 day)",
        "FlexibleTimeWindow": {"Mode": "OFF"},
        "Target": target,
    }
    scheduler.create_schedule(**schedule)
    open_editable(console, "scheduler", "schedule/default/s")
    span = {"StartDate": "2090-01-01T00:00:00Z", "EndDate": "2091-01-01T00:00:00Z"}
    scheduler.update_schedule(**schedule, **span, State="DISABLED", ActionAfterCompletion="DELETE")
    assert_only_the_description_changes(console, lambda: scheduler.get_schedule(Name="s"))


def test_a_connection_keeps_its_other_settings(console, server, endpoint):
    headers = {"HeaderParameters": [{"Key": "X-Tenant", "Value": "shop", "IsValueSecret": False}]}
    oauth = {"AuthorizationEndpoint": endpoint.url(), "HttpMethod": "PUT", "OAuthHttpParameters": headers}
    oauth["ClientParameters"] = {"ClientID": "id", "ClientSecret": "hush"}
    connection = server.events.create_connection(
        Name="c",
        AuthorizationType="OAUTH_CLIENT_CREDENTIALS",
        AuthParameters={"OAuthParameters": oauth, "InvocationHttpParameters": headers},
    )
    open_editable(console, "events", connection["ConnectionArn"].split(":")[-1])
    assert_only_the_description_changes(console, lambda: server.events.describe_connection(Name="c"))

"""Creating, changing and deleting each kind of resource, checked through the AWS APIs."""

import json

from console_support import Console, arn
from playwright.sync_api import expect

from harness import create_queue, depth, receive, wait_until
from harness.functions import UPLOADS, emit, zip_of


def create(console, kind, opener, fields):
    console.open(kind)
    console.submit(opener, fields)
    expect(console.main.get_by_role("button", name="Edit", exact=True)).to_be_visible()


def edit(console, fields, shown):
    console.submit("Edit", fields)
    console.expect_text(shown)


def delete(console, remaining):
    console.submit("Delete")
    console.expect_text(remaining)


def test_a_queue_is_created_edited_sent_to_purged_and_deleted(console, server):
    sqs = server.sqs
    create_queue(sqs, "dlq.fifo")
    console.open("queue")
    console.press("Create queue")
    console.enter({"Name": "not a name"})
    console.page.keyboard.press("Enter")
    expect(console.dialog.get_by_role("alert")).to_contain_text("Can only include alphanumeric characters")
    console.page.keyboard.press("Escape")

    create(console, "queue", "Create queue", {"Name": "q.fifo", "Dead-letter queue": "dlq.fifo"})
    console.expect_text("after 5 receives")
    edit(console, {"Visibility timeout, in seconds": "90", "Dead-letter queue": ""}, "1 min 30 s")
    attributes = sqs.get_queue_attributes(QueueUrl="q.fifo", AttributeNames=["All"])["Attributes"]
    assert (attributes["VisibilityTimeout"], "RedrivePolicy" in attributes) == ("90", False)

    for count, body in enumerate(("grüß", "gone"), 1):
        console.submit("Send message", {"Body": body, "Message group": "g", "Deduplication id": str(count)})
        console.expect_text(f"Waiting{count}")
    console.main.get_by_role("link", name="Messages").click()
    console.main.get_by_text("gone").click()
    console.submit("Delete this message")
    assert receive(sqs, "q.fifo")[0]["Body"] == "grüß"
    console.submit("Purge")
    console.expect_text("The queue is empty")
    assert depth(sqs, "q.fifo") == 0
    delete(console, "dlq.fifo")
    assert "QueueUrls" not in sqs.list_queues(QueueNamePrefix="q")


def test_a_rules_queues_get_their_policy_statement_and_keep_the_others(console, server):
    theirs = {"Sid": "theirs", "Effect": "Allow", "Principal": {"AWS": "111111111111"}, "Action": "sqs:SendMessage"}
    policy = {"Statement": [theirs | {"Resource": "*"}]}
    target, dead_letters = (create_queue(server.sqs, name, Policy=policy) for name in ("target", "dlq"))
    create(console, "rule", "Create rule", {"Name": "orders", "Event pattern": '{"source": ["wrong"]}'})
    edit(console, {"Event pattern": '{"source": ["right"]}'}, "right")
    shape = {"Input": "A template", "Paths": '{"id": "$.detail.id"}', "Template": '{"order": <id>}'}
    console.submit("Add target", {"Target": "target", "Dead-letter queue": "dlq"} | shape)

    emit(server, "right", {"id": 7})
    assert json.loads(receive(server.sqs, target)[0]["Body"]) == {"order": 7}
    stored = server.sqs.get_queue_attributes(QueueUrl=target, AttributeNames=["Policy"])["Attributes"]["Policy"]
    assert json.loads(stored)["Statement"][:-1] == policy["Statement"]
    server.sqs.delete_queue(QueueUrl=target)
    emit(server, "right", {"id": 8})
    assert json.loads(receive(server.sqs, dead_letters)[0]["Body"])["detail"] == {"id": 8}

    console.submit("Edit target", {"Maximum retries": "3"})
    console.expect_text("3 retries")
    console.press("Disable")
    console.expect_heading("Disabled")
    assert server.events.describe_rule(Name="orders")["State"] == "DISABLED"
    delete(console, "No rules yet")


def test_a_bus_and_its_archive_are_created_edited_and_deleted(console, server):
    url = create_queue(server.sqs, "dlq")
    create(console, "bus", "Create event bus", {"Name": "shop", "Dead-letter queue": "dlq"})
    policy = server.sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["Policy"])["Attributes"]["Policy"]
    assert arn("events", "event-bus/shop") in policy
    edit(console, {"Description": "the shop's", "Dead-letter queue": ""}, "the shop's")
    assert "DeadLetterConfig" not in server.events.describe_event_bus(Name="shop")

    create(console, "archive", "Create archive", {"Name": "all", "Event bus": "shop"})
    edit(console, {"Retention, in days": "3"}, "3 days")
    console.submit("Replay", {"Name of the replay": "r", "From": "2020-01-01T00:00", "Until": "2020-01-02T00:00"})
    wait_until(lambda: server.events.describe_replay(ReplayName="r")["State"] == "COMPLETED")
    delete(console, "No archives yet")
    console.open_resource("events", "event-bus/shop")
    delete(console, "default")
    assert [bus["Name"] for bus in server.events.list_event_buses()["EventBuses"]] == ["default"]


def test_a_pipe_is_created_edited_stopped_started_and_deleted(console, server):
    source, target = (create_queue(server.sqs, name) for name in ("source", "target"))
    ends = {"Name": "p", "Source queue": "source", "Target": "target"}
    create(console, "pipe", "Create pipe", ends | {"Filter": '{"body": {"id": [1]}}', "Target's template": "old"})
    edit(console, {"Filter": "", "Target's template": "order <$.body.id>"}, "order <$.body.id>")
    console.press("Stop")
    console.expect_heading("Stopped")
    wait_until(lambda: server.pipes.describe_pipe(Name="p")["CurrentState"] == "STOPPED")
    server.sqs.send_message(QueueUrl=source, MessageBody='{"id": 7}')
    console.press("Start")
    assert receive(server.sqs, target)[0]["Body"] == "order 7"
    expect(console.main.get_by_role("button", name="Stop")).to_be_visible()
    delete(console, "No pipes yet")


def test_a_schedule_is_created_edited_disabled_and_deleted(console, server):
    create_queue(server.sqs, "target")
    scheduler = server.client("scheduler")
    scheduler.create_schedule_group(Name="g")
    timing = {"When": "rate(1 day)", "Target": "target", "Input": "tick"}
    create(console, "schedule", "Create schedule", {"Name": "s", "Schedule group": "g"} | timing)
    edit(console, {"When": "rate(2 days)"}, "rate(2 days)")
    console.press("Disable")
    console.expect_heading("Disabled")
    stored = scheduler.get_schedule(Name="s", GroupName="g")
    assert (stored["State"], stored["ScheduleExpression"], stored["Target"]["Input"]) == (
        "DISABLED",
        "rate(2 days)",
        "tick",
    )
    delete(console, "No schedules yet")


def test_a_function_and_its_mapping_are_created_edited_and_deleted(page, start_server):
    server = start_server(config=UPLOADS)
    console, functions = Console(page, server.url), server.client("lambda")
    create_queue(server.sqs, "source")
    code = zip_of({"app.py": "def handler(event, context): return event['n'] * 3"})
    upload = {"name": "app.zip", "mimeType": "application/zip", "buffer": code}
    create(console, "function", "Create function", {"Name": "f", "Code, as a zip": upload, "Handler": "app.handler"})
    edit(console, {"Timeout, in seconds": "25"}, "25 s")
    console.press("Invoke")
    console.enter({"Event": '{"n": 111}'})
    page.keyboard.press("Control+Enter")
    expect(console.dialog.get_by_role("status")).to_contain_text("333")

    create(console, "mapping", "Create mapping", {"Source queue": "source", "Function": "f"})
    edit(console, {"Batch size": "4"}, "Batch size4")
    console.press("Disable")
    console.expect_heading("Disabled")
    assert functions.list_event_source_mappings()["EventSourceMappings"][0]["BatchSize"] == 4
    delete(console, "No mappings yet")
    console.open_resource("lambda", "function:f")
    delete(console, "No functions yet")


def test_a_connection_and_its_destination_are_created_edited_and_deleted(console, server, endpoint):
    create(console, "connection", "Create connection", {"Name": "c", "Header": "X-Old", "Secret": "hush"})
    edit(console, {"Header": "X-New"}, "X-New")
    fields = {"Name": "d", "Endpoint": endpoint.url(), "Connection": "c"}
    create(console, "destination", "Create API destination", fields)
    edit(console, {"Method": "PUT"}, "PUT")
    server.events.put_rule(Name="r", EventPattern='{"source": ["s"]}')
    console.open_resource("events", "rule/r")
    console.submit("Add target", {"Target": server.events.describe_api_destination(Name="d")["ApiDestinationArn"]})
    emit(server, "s", {})
    [request] = endpoint.wait_for(1)
    assert (request.method, request.headers["X-New"]) == ("PUT", "hush")

    console.submit("Remove")
    console.expect_text("The rule has no targets")
    for kind, name, remaining in (("destination", "d", "No API destinations"), ("connection", "c", "No connections")):
        console.open(kind)
        console.main.get_by_role("link", name=name, exact=True).click()
        delete(console, remaining)


def test_a_queues_page_charts_its_metrics(console, server):
    url = create_queue(server.sqs, "q")
    for body in "abc":
        server.sqs.send_message(QueueUrl=url, MessageBody=body)
    console.open_resource("sqs", "q")
    expect(console.main.get_by_role("figure").first).to_contain_text("Sent 3")

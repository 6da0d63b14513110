"""Finding a failed delivery, mending its cause, and sending it again."""

import json

from console_support import Console, arn, route_with_dead_letters
from playwright.sync_api import expect

from harness import Reply, create_queue, depth, receive, redrive_policy, wait_until
from harness.functions import ROLE, emit, route

MARKUP = '<script>window.ran = 1</script><img src="x" onerror="window.ran = 1">'


def destination(server, url):
    key = {"ApiKeyAuthParameters": {"ApiKeyName": "key", "ApiKeyValue": "value"}}
    connection = server.events.create_connection(Name="billing", AuthorizationType="API_KEY", AuthParameters=key)
    return server.events.create_api_destination(
        Name="billing", ConnectionArn=connection["ConnectionArn"], InvocationEndpoint=url, HttpMethod="POST"
    )["ApiDestinationArn"]


def test_a_broken_target_is_found_from_the_map_mended_and_redriven(console, server, endpoint):
    dead_letters = route_with_dead_letters(server, "orders", destination(server, endpoint.url("/v2")), RoleArn=ROLE)
    endpoint.script("/v1", Reply(404, "v1 is retired"))
    console.open()
    expect(console.map.get_by_role("link", name="dlq, 0 waiting")).to_be_visible()

    server.events.update_api_destination(Name="billing", InvocationEndpoint=endpoint.url("/v1"))
    emit(server, "orders", {"order": 7})
    console.map.get_by_role("link", name="dlq, 1 dead letter").click()
    cause = console.main.get_by_role("article", name="NO_RESOURCE")
    expect(cause).to_contain_text("v1 is retired")

    cause.get_by_role("link", name="Open the destination").click()
    console.expect_heading("billing")
    console.submit("Edit", {"Endpoint": endpoint.url("/v2")})
    console.expect_text("/v2")
    console.page.go_back()
    console.press("Redrive 1")
    console.expect_text("Redrove 1 message.")
    console.expect_text("No dead letters")
    assert endpoint.wait_for(1, "/v2")[0].json["detail"] == {"order": 7}
    assert depth(server.sqs, dead_letters) == 0


def test_a_missing_policy_is_mended_where_its_dead_letters_are_shown(console, server):
    target = create_queue(server.sqs, "target")
    route_with_dead_letters(server, "orders", arn("sqs", "target"))
    emit(server, "orders", {"order": 7})
    console.open()
    console.main.get_by_role("navigation", name="Needs attention").get_by_role("link").click()
    console.press("Redrive 1")
    console.expect_text("still refuses it")

    console.press("Allow the rule to send")
    expect(console.page.get_by_text("The policy of target now lets orders send to it")).to_be_visible()
    console.press("Redrive 1")
    console.expect_text("Redrove 1 message.")
    console.expect_text("No dead letters")
    console.main.get_by_role("link", name="target", exact=True).click()
    console.expect_heading("target")
    console.main.get_by_role("link", name="Messages").click()
    console.expect_text('{"order":7}')
    assert depth(server.sqs, target) == 1


def test_one_some_or_all_dead_letters_are_redriven(console, server):
    sqs, dead_letters = server.sqs, create_queue(server.sqs, "dlq")
    source = create_queue(sqs, "source", RedrivePolicy=redrive_policy(sqs, dead_letters, 1))
    for name in ("apple", "pear-1", "pear-2", "plum"):
        sqs.send_message(QueueUrl=source, MessageBody=name)
    receive(sqs, source, 4, VisibilityTimeout=0)
    wait_until(lambda: "Messages" not in sqs.receive_message(QueueUrl=source) and depth(sqs, dead_letters) == 4)

    def arrived(count):
        return {message["Body"] for message in receive(sqs, source, count, delete=True)}

    console.open_resource("sqs", "dlq", "dead-letters")
    console.main.get_by_text("apple").click()
    console.press("Redrive this message")
    assert arrived(1) == {"apple"}
    console.expect_text("Redrive 3")
    console.main.get_by_role("searchbox").fill("PEAR")
    console.expect_text("2 of 3 searched")
    console.main.get_by_label("Select all").check()
    console.press("Redrive selected")
    assert arrived(2) == {"pear-1", "pear-2"}
    console.expect_text("Redrive 1")
    console.submit("Redrive all…")
    assert arrived(1) == {"plum"}


def test_a_missing_queue_is_created_and_its_events_redriven_from_the_undelivered_list(console, server):
    route(server, "orders", arn("sqs", "target"))
    emit(server, "orders", {"order": 7})
    console.open()
    expect(console.map.get_by_role("link", name="target, Does not exist")).to_be_visible()
    console.page.get_by_role("link", name="Undelivered 1").click()
    console.main.get_by_role("link", name="Create the queue").click()
    console.submit("Create it")
    console.expect_text("Visibility timeout")
    console.page.get_by_role("link", name="Undelivered 1").click()
    expect(console.main.get_by_role("article", name="NO_RESOURCE")).to_be_visible()
    console.press("Redrive 1")
    console.expect_text("Nothing is undelivered")
    assert json.loads(receive(server.sqs, "target")[0]["Body"])["detail"] == {"order": 7}


def test_an_event_is_followed_from_the_live_tail_to_its_timeline(page, start_server, endpoint):
    server = start_server("--test-clock")
    endpoint.script("/", 503)
    target = {"RoleArn": ROLE, "RetryPolicy": {"MaximumRetryAttempts": 7}}
    dead_letters = route_with_dead_letters(server, "orders", destination(server, endpoint.url()), **target)
    server.events.put_rule(Name="large", EventPattern='{"detail": {"total": [{"numeric": [">", 100]}]}}')
    console = Console(page, server.url)
    console.open_resource("events", "event-bus/default", "tail")
    console.expect_text("Waiting for events")
    console.submit("Send event", {"Source": "orders", "Detail type": "Placed", "Detail": '{"total": 7}'})
    console.main.get_by_text("Placed").click()
    wait_until(lambda: server.advance("10m") or depth(server.sqs, dead_letters))

    console.main.get_by_role("link", name="Trace this event").click()
    console.press("Show 4 more attempts like these")
    expect(console.main.get_by_text("HTTP 503")).to_have_count(8)
    console.main.get_by_label("Rule").select_option(label="large (default)")
    expect(console.main.get_by_role("row").last).to_have_text('detail.total[{"numeric":[">",100]}]7')
    console.main.get_by_role("link", name="Mend and redrive").click()
    console.expect_heading("dlq")


def test_markup_in_bodies_attributes_and_errors_stays_text(console, server, endpoint):
    endpoint.script("/", Reply(400, MARKUP))
    url = route_with_dead_letters(server, "orders", destination(server, endpoint.url()), RoleArn=ROLE)
    attributes = {"note": {"DataType": "String", "StringValue": MARKUP}}
    server.sqs.send_message(QueueUrl=url, MessageBody=MARKUP, MessageAttributes=attributes)
    emit(server, "orders", {MARKUP: MARKUP})
    wait_until(lambda: depth(server.sqs, url) == 2)

    console.open_resource("sqs", "dlq", "dead-letters")
    expect(console.main.get_by_role("article", name="INVALID_PARAMETER")).to_contain_text(MARKUP)
    plain, event = (console.main.get_by_role("group").nth(index) for index in (0, 1))
    for row in (plain, event):
        row.locator("summary").click()
    expect(plain.get_by_text(MARKUP, exact=True)).to_have_count(3)
    expect(event.locator("pre")).to_contain_text(f"{json.dumps(MARKUP)}: {json.dumps(MARKUP)}")
    expect(console.main.locator("script, img")).to_have_count(0)
    assert console.page.evaluate("() => window.ran") is None


def test_a_cause_that_a_sender_made_up_offers_no_change_of_policy(console, server):
    url = route_with_dead_letters(server, "orders", arn("sqs", "target"))
    create_queue(server.sqs, "private")
    claims = {"RULE_ARN": arn("events", "rule/orders"), "TARGET_ARN": arn("sqs", "private")}
    claims["ERROR_CODE"] = "NO_PERMISSIONS"
    attributes = {name: {"DataType": "String", "StringValue": value} for name, value in claims.items()}
    server.sqs.send_message(QueueUrl=url, MessageBody="{}", MessageAttributes=attributes)
    console.open_resource("sqs", "dlq", "dead-letters")
    cause = console.main.get_by_role("article", name="NO_PERMISSIONS")
    expect(cause.get_by_role("link", name="Open the rule")).to_be_visible()
    expect(cause.get_by_role("button", name="Allow the rule to send")).to_have_count(0)


def test_a_large_body_that_only_starts_like_an_event_is_listed(console, server):
    body = '{"version":"0",' + '"detail":' * 110_000
    server.sqs.send_message(QueueUrl=create_queue(server.sqs, "q"), MessageBody=body)
    console.open_resource("sqs", "q", "messages")
    console.expect_text(body[:100])

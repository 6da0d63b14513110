"""`trace` through pipes and mappings."""

import json

from pipes_support import ENRICHER, HANDLER, ROLE, TIMEOUT, batching, failing, filtering

from harness import Reply, receive, redrive_policy, wait_until
from harness.traces import await_states, kinds, states, steps, trace


def send(bench, body):
    return bench.sqs.send_message(QueueUrl=bench.source.url, MessageBody=body)["MessageId"]


def test_a_filter_removes_one_message_and_the_other_is_followed_to_the_next_queue(bench):
    target = bench.queue("target")
    bench.create(target.arn, SourceParameters=filtering({"body": ["keep"]}))
    kept, dropped = send(bench, "keep"), send(bench, "drop")
    assert kinds(await_states(bench.server, dropped, "filtered")) == ["enqueued", "filtered", "deleted"]
    [copy] = receive(bench.sqs, target.url)
    answer = trace(bench.server, kept)
    assert kinds(answer) == ["enqueued", "sent", "enqueued", "deleted", "received"]
    assert [(one["id"], one["state"]) for one in answer["now"]] == [(copy["MessageId"], "in_flight")]


def test_a_message_is_followed_into_the_event_that_a_pipe_makes_of_it(bench):
    bus = bench.server.events.describe_event_bus()["Arn"]
    bench.create(bus, TargetParameters={"EventBridgeEventBusParameters": {"Source": "s", "DetailType": "t"}})
    answer = await_states(bench.server, send(bench, "text"), "unmatched")
    assert steps(answer, "sent")[0]["next_id"] == json.loads(answer["event"])["id"]


def test_an_enrichment_that_gives_nothing_is_named(bench):
    bench.endpoint.script("/enricher", Reply(body=[]))
    bench.create(Enrichment=ENRICHER)
    [copy] = await_states(bench.server, send(bench, "text"), "filtered")["now"]
    assert "enrichment" in copy["summary"]


def test_each_message_of_a_mappings_batch_has_its_own_fate(bench):
    bench.endpoint.script("/handler", failing("bad"))
    good, bad = send(bench, "good"), send(bench, "bad")
    bench.server.client("lambda").create_event_source_mapping(
        EventSourceArn=bench.source.arn, FunctionName=HANDLER, FunctionResponseTypes=["ReportBatchItemFailures"]
    )
    assert kinds(await_states(bench.server, good, "delivered")) == ["enqueued", "delivered", "deleted"]
    assert kinds(await_states(bench.server, bad, "retrying")) == ["enqueued", "attempt_failed"]


def test_an_event_that_fails_in_a_pipe_is_found_by_its_own_id_after_a_restart(start_bench):
    bench = start_bench()
    server, dead = bench.server, bench.queue("dead")
    policy = redrive_policy(bench.sqs, dead.url, 2)
    bench.sqs.set_queue_attributes(QueueUrl=bench.source.url, Attributes={"RedrivePolicy": policy})
    bench.endpoint.script("/handler", Reply(500, {"errorMessage": "boom"}))
    bench.create(SourceParameters=batching(1))
    server.events.put_rule(Name="all", EventPattern='{"source": ["shop"]}')
    server.events.put_targets(Rule="all", Targets=[{"Id": "t", "Arn": bench.source.arn, "RoleArn": ROLE}])
    event = server.events.put_events(Entries=[{"Source": "shop", "DetailType": "t", "Detail": "{}"}])["Entries"][0]
    await_states(server, event["EventId"], "retrying")

    server.restart()
    answer = trace(server, event["EventId"])
    assert states(answer) == ["retrying"] and answer["now"][0]["until"] > answer["steps"][0]["at"]
    server.advance(TIMEOUT + 1)
    wait_until(lambda: len(trace(server, event["EventId"])["steps"]) == 2, "the second attempt")
    server.advance(TIMEOUT + 1)
    await_states(server, event["EventId"], "dead_lettered")

    server.restart()
    answer = trace(server, event["EventId"])
    assert kinds(answer) == ["attempt_failed", "attempt_failed", "dead_lettered", "enqueued"]
    assert all("boom" in step["error_message"] for step in steps(answer, "attempt_failed"))
    assert [(copy["state"], copy["resource"]) for copy in answer["now"]] == [("dead_lettered", dead.arn)]


def test_a_message_that_recovers_is_delivered_after_a_restart_too(start_bench):
    bench = start_bench()
    bench.endpoint.script("/handler", 500, 200)
    bench.create()
    message = send(bench, "text")
    await_states(bench.server, message, "retrying")
    bench.server.advance(TIMEOUT + 1)
    await_states(bench.server, message, "delivered")
    bench.server.restart()
    answer = trace(bench.server, message)
    assert (kinds(answer), states(answer)) == (["attempt_failed", "delivered"], ["delivered"])


def test_a_message_that_a_queue_takes_at_the_second_try_is_delivered_after_a_restart_too(start_bench):
    bench = start_bench()
    bench.endpoint.script("/enricher", 500, Reply(body=["enriched"]))
    target = bench.queue("target")
    bench.create(target.arn, Enrichment=ENRICHER)
    message = send(bench, "text")
    await_states(bench.server, message, "retrying")
    bench.server.advance(TIMEOUT + 1)
    await_states(bench.server, message, "waiting")
    bench.server.restart()
    answer = trace(bench.server, message)
    assert (kinds(answer), states(answer)) == (["attempt_failed", "sent"], ["delivered"])

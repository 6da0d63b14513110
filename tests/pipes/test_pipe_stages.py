"""Filters, templates, enrichment, targets and execution logs."""

import json
from datetime import datetime

import pytest
from pipes_support import ENRICHER, LOG_GROUP, TIMEOUT, batching, bodies, failing, filtering

from harness import Reply, admit_rule, receive, wait_until


def moved(bench, queue, count):
    return [message["Body"] for message in receive(bench.sqs, queue.url, count, delete=True)]


def test_a_message_passes_if_any_filter_matches_and_is_deleted_if_none_does(bench):
    large, plain = {"body": {"total": [{"numeric": [">", 100]}]}}, {"body": ["plain", "123"]}
    bench.source.send({"total": 250}, {"total": 5}, "plain", "other", "123", {"total": json.dumps({"total": 250})})
    bench.create(SourceParameters=filtering(large, plain))
    bench.source.wait_empty()
    assert list(map(bodies, bench.batches(1))) == [['{"total": 250}', "plain", "123"]]


def test_a_filtered_message_takes_no_place_in_a_batch(bench):
    bench.create(SourceParameters=batching(2, 300) | filtering({"body": ["a", "b"]}))
    bench.source.send("a", "filtered")
    bench.source.wait_for(0, 1)
    bench.source.send("b")
    assert bodies(bench.batches(1)[0]) == ["a", "b"]


def test_filters_see_a_messages_metadata_but_not_the_pollers(bench):
    urgent = {"messageAttributes": {"priority": {"stringValue": ["high"]}}, "body": {"n": [1]}}
    bench.create(SourceParameters=filtering(urgent, {"eventSource": ["aws:sqs"]}))
    bench.source.send({"n": 1})
    bench.source.wait_empty()
    assert not bench.endpoint.requests()
    attributes = {"priority": {"DataType": "String", "StringValue": "high"}}
    bench.sqs.send_message(QueueUrl=bench.source.url, MessageBody='{"n": 1}', MessageAttributes=attributes)
    assert bodies(bench.batches(1)[0]) == ['{"n": 1}']


def test_a_queue_gets_one_message_for_each_record(bench):
    out = bench.queue("out")
    bench.create(out.arn)
    bench.source.send("a", {"b": 1})
    assert bodies([json.loads(body) for body in moved(bench, out, 2)]) == ["a", '{"b": 1}']


def test_the_body_template_forwards_text_and_json_intact(bench):
    out = bench.queue("out")
    bench.create(out.arn, TargetParameters={"InputTemplate": "<$.body>"})
    bench.source.send('say "hi"', '{"key":"a \\"b\\""}')
    assert moved(bench, out, 2) == ['say "hi"', '{"key":"a \\"b\\""}']


def test_a_template_reads_the_record_and_the_reserved_variables(bench):
    names = ["pipe-arn", "pipe-name", "source-arn", "target-arn", "event.ingestion-time", "event", "event.json"]
    members = [f'"{name}": <aws.pipes.{name}>' for name in names] + ['"n": <$.body.n>', '"in": "<$.awsRegion>"']
    out = bench.queue("out")
    arn = bench.create(out.arn, TargetParameters={"InputTemplate": "{" + ",".join(members) + "}"})["Arn"]
    bench.source.send({"n": 7})
    found = json.loads(moved(bench, out, 1)[0])
    assert [found[name] for name in names[:4]] == [arn, "pipe", bench.source.arn, out.arn]
    assert datetime.fromisoformat(found["event.ingestion-time"]).tzinfo
    assert (found["event"]["body"], found["event.json"]["body"]) == ('{"n": 7}', {"n": 7})
    assert (found["n"], found["in"]) == (7, "us-east-1")


def test_free_text_reaches_a_function_as_strings(bench):
    bench.source.send('a "b"', "c")
    bench.create(TargetParameters={"InputTemplate": "got <$.body>"})
    assert bench.batches(1) == [['got a "b"', "got c"]]


def test_dynamic_parameters_are_read_before_the_template(bench):
    out = bench.queue("out.fifo")
    order = {"MessageGroupId": "$.body.tenant", "MessageDeduplicationId": "$.messageId"}
    bench.create(out.arn, TargetParameters={"InputTemplate": "<$.body.n>", "SqsQueueParameters": order})
    sent = bench.sqs.send_message(QueueUrl=bench.source.url, MessageBody='{"tenant": "t", "n": 1}')
    [message] = receive(bench.sqs, out.url)
    assert (message["Body"], *map(message["Attributes"].get, order)) == ("1", "t", sent["MessageId"])


def test_a_fifo_move_stops_a_group_at_a_refused_message(bench):
    source, out = bench.queue("source.fifo"), bench.queue("out", MaximumMessageSize=1024)
    large = "a1" + "x" * 2000
    source.send("a0", large, "a2", "b0")
    bench.create(out.arn, Source=source.arn, TargetParameters={"InputTemplate": "<$.body>"})
    assert sorted(moved(bench, out, 2)) == ["a0", "b0"]
    source.wait_for(1, 1)
    bench.sqs.set_queue_attributes(QueueUrl=out.url, Attributes={"MaximumMessageSize": "4096"})
    bench.server.advance(TIMEOUT)
    assert moved(bench, out, 2) == [large, "a2"]


def test_a_move_honours_a_window(bench):
    out = bench.queue("out")
    bench.create(out.arn, SourceParameters=batching(10, 60))
    bench.source.send("a")
    bench.source.wait_for(0, 1)
    assert out.counts() == (0, 0)
    bench.server.advance(60)
    out.wait_for(1, 0)


def test_the_enrichments_response_replaces_the_batch(bench):
    bench.endpoint.script("/enricher", lambda call: Reply(body=[{"twice": 2 * one["n"]} for one in call.json] * 2))
    bench.source.send({"n": 1}, {"n": 2})
    bench.create(
        Enrichment=ENRICHER,
        EnrichmentParameters={"InputTemplate": '{"n": <$.body.n>}'},
        TargetParameters={"InputTemplate": '{"result": <$.twice>, "by": <aws.pipes.enrichment-arn>}'},
    )
    assert bench.batches(1) == [[{"result": result, "by": ENRICHER} for result in (2, 4, 2, 4)]]


def test_an_empty_enrichment_skips_the_target_and_anything_else_is_a_record(bench):
    bench.create(Enrichment=ENRICHER)
    for body in ["{}", "[]", '""', "", "null", "[{}]", '{"a": 1}', "not json", "7"]:
        bench.endpoint.script("/enricher", Reply(body=body))
        bench.source.send("m")
        bench.source.wait_empty()
    assert bench.batches(4) == [[{}], [{"a": 1}], ["not json"], [7]]


def test_fire_and_forget_does_not_wait_for_the_function(bench):
    bench.hold()
    bench.source.send("a", "b")
    bench.create(TargetParameters={"LambdaFunctionParameters": {"InvocationType": "FIRE_AND_FORGET"}})
    bench.source.wait_empty()
    assert bodies(bench.batches(1)[0]) == ["a", "b"]


def test_fire_and_forget_survives_the_purge_of_a_batchs_first_message(bench):
    invocation = {"LambdaFunctionParameters": {"InvocationType": "FIRE_AND_FORGET"}}
    bench.create(SourceParameters=batching(2, 300), TargetParameters=invocation)
    bench.source.send("purged")
    bench.source.wait_for(0, 1)
    bench.sqs.purge_queue(QueueUrl=bench.source.url)
    bench.source.send("kept")
    assert "kept" in bodies(bench.batches(1)[0])


def test_a_bus_gets_each_record_as_an_events_detail(bench):
    events, out = bench.server.events, bench.queue("out")
    rule = events.put_rule(Name="all", EventPattern='{"source": [{"prefix": ""}]}')["RuleArn"]
    admit_rule(bench.sqs, out.url, rule)
    events.put_targets(Rule="all", Targets=[{"Id": "out", "Arn": out.arn}])
    bench.create(events.describe_event_bus()["Arn"])
    bench.source.send("a")
    event = json.loads(moved(bench, out, 1)[0])
    assert (event["source"], event["detail-type"], event["detail"]["body"]) == ("Pipe pipe", "Event from aws:sqs", "a")

    parameters = {"Source": "shop", "DetailType": "$.body.kind", "Time": "$.body.at", "Resources": ["$.eventSourceARN"]}
    bench.update(TargetParameters={"InputTemplate": "<$.body>", "EventBridgeEventBusParameters": parameters})
    detail = {"kind": "order", "at": "2020-01-02T03:04:05Z"}
    bench.source.send(detail)
    event = json.loads(moved(bench, out, 1)[0])
    expected = ["shop", "order", detail["at"], [bench.source.arn], detail]
    assert [event[name] for name in ("source", "detail-type", "time", "resources", "detail")] == expected


def test_api_destinations_enrich_and_receive_one_record_at_a_time(bench):
    events, key = bench.server.events, {"ApiKeyAuthParameters": {"ApiKeyName": "key", "ApiKeyValue": "secret"}}
    connection = events.create_connection(Name="c", AuthorizationType="API_KEY", AuthParameters=key)["ConnectionArn"]

    def destination(name, path):
        where = {"InvocationEndpoint": bench.endpoint.url(path), "HttpMethod": "POST"}
        return events.create_api_destination(Name=name, ConnectionArn=connection, **where)["ApiDestinationArn"]

    for number in (1, 2):
        bench.endpoint.script(f"/users/{number}", lambda call: Reply(body={"messageId": call.json["messageId"]}))
    bench.endpoint.script(
        "/hook", 200, lambda call: Reply(body={"batchItemFailures": [{"itemIdentifier": call.json["messageId"]}]})
    )
    bench.source.send({"id": 1}, {"id": 2})
    bench.create(
        destination("hook", "/hook"),
        Enrichment=destination("users", "/users/*"),
        EnrichmentParameters={"HttpParameters": {"PathParameterValues": ["$.body.id"]}},
        TargetParameters={
            "HttpParameters": {"QueryStringParameters": {"id": "$.messageId"}, "HeaderParameters": {"a": "b"}}
        },
    )
    for call in bench.endpoint.wait_for(2, "/hook"):
        assert (call.query["id"], call.headers["a"]) == ([call.json["messageId"]], "b")
    bench.source.wait_for(0, 1)


def test_a_log_group_gets_a_line_for_each_record(bench):
    bench.create(
        LOG_GROUP, TargetParameters={"InputTemplate": "<$.body>", "CloudWatchLogsParameters": {"LogStreamName": "s"}}
    )
    bench.source.send({"n": 1}, "text")
    bench.source.wait_empty()
    assert [(line["logStream"], line["message"]) for line in bench.logged()] == [("s", {"n": 1}), ("s", "text")]


def test_a_log_streams_name_is_never_a_path(bench):
    bench.create(LOG_GROUP, TargetParameters={"CloudWatchLogsParameters": {"LogStreamName": "$.body"}})
    bench.source.send("text")
    bench.source.wait_empty()
    assert [line["logStream"] for line in bench.logged()] == ["$.body"]


def logs(level, **options):
    return {"Level": level, "CloudwatchLogsLogDestination": {"LogGroupArn": LOG_GROUP}} | options


def steps(bench, last):
    wait_until(lambda: [line for line in bench.logged() if line["message"]["messageType"] == last], last)
    return {line["message"]["messageType"]: line["message"] for line in bench.logged()}


def test_info_logs_each_stage_without_data(bench):
    bench.endpoint.script("/enricher", Reply(body=[{}]))
    arn = bench.create(Enrichment=ENRICHER, LogConfiguration=logs("INFO"))["Arn"]
    bench.source.send("a")
    records = steps(bench, "ExecutionSucceeded")
    stages = [f"{stage}Stage{step}" for stage in ("Enrichment", "Target") for step in ("Entered", "Succeeded")]
    assert list(records) == ["ExecutionStarted", *stages, "ExecutionSucceeded"]
    assert len({record.pop("executionId") for record in records.values()}) == 1
    for name, record in records.items():
        assert record.pop("timestamp") > 0
        assert record == {"messageType": name, "resourceArn": arn, "logLevel": "INFO"}


def test_trace_logs_each_step_with_its_data(bench):
    bench.endpoint.script("/handler", Reply(body="thanks"))
    configuration = logs("TRACE", IncludeExecutionData=["ALL"])
    bench.create(TargetParameters={"InputTemplate": '{"said": <$.body>}'}, LogConfiguration=configuration)
    bench.source.send("a")
    records = steps(bench, "ExecutionSucceeded")
    inner = [f"Target{step}{end}" for step in ("Transformation", "Invocation") for end in ("Started", "Succeeded")]
    assert list(records)[2:-2] == inner
    assert bodies(json.loads(records["ExecutionStarted"]["payload"])) == ["a"]
    invocation = records["TargetInvocationSucceeded"]
    assert invocation["awsRequest"] == records["TargetTransformationSucceeded"]["payload"] == '[{"said": "a"}]'
    assert invocation["awsResponse"] == "thanks"


@pytest.mark.parametrize(
    ("answer", "end", "last"),
    [(500, "Failed", "Failed"), (429, "Failed", "Throttled"), (failing("b"), "PartiallyFailed", "PartiallyFailed")],
)
def test_error_logs_only_failures(bench, answer, end, last):
    bench.endpoint.script("/handler", 200, answer)
    bench.create(LogConfiguration=logs("ERROR"))
    bench.source.send("fine")
    bench.source.wait_empty()
    bench.source.send("a", "b")
    records = steps(bench, f"Execution{last}")
    assert list(records) == [f"TargetInvocation{end}", f"TargetStage{end}", f"Execution{last}"]
    assert all(record["error"]["awsService"] == "lambda" and record["error"]["message"] for record in records.values())


def test_a_template_that_multiplies_messages_moves_each_once(bench):
    out = bench.queue("out")
    bench.source.send(*(f"{number:04}" * 250 for number in range(40)))
    bench.create(out.arn, TargetParameters={"InputTemplate": "<$.body>" * 1000})
    bench.source.wait_empty()
    assert out.counts() == (40, 0)

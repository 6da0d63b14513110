"""Lambda's event source mappings for SQS."""

import pytest
from botocore.exceptions import ClientError
from pipes_support import HANDLER, OTHER, TIMEOUT, bodies, counts, failing, filtering

from harness import ACCOUNT, REGION, Reply, redrive_policy, wait_until

REPORTING = {"FunctionResponseTypes": ["ReportBatchItemFailures"]}


def client(bench):
    return bench.server.client("lambda")


def create(bench, **options):
    return client(bench).create_event_source_mapping(
        **{"EventSourceArn": bench.source.arn, "FunctionName": "handler"} | options
    )


def get(bench, uuid):
    return client(bench).get_event_source_mapping(UUID=uuid)


def wait_state(bench, uuid, state):
    wait_until(lambda: get(bench, uuid)["State"] == state, state)


def test_a_mapping_answers_as_aws_does_and_sends_records(bench):
    created = create(bench)
    uuid = created.pop("UUID")
    assert created.pop("ResponseMetadata")["HTTPStatusCode"] == 202 and created.pop("LastModified")
    assert created == {
        "BatchSize": 10,
        "EventSourceArn": bench.source.arn,
        "EventSourceMappingArn": f"arn:aws:lambda:{REGION}:{ACCOUNT}:event-source-mapping:{uuid}",
        "FunctionArn": HANDLER,
        "FunctionResponseTypes": [],
        "MaximumBatchingWindowInSeconds": 0,
        "State": "Creating",
        "StateTransitionReason": "USER_INITIATED",
    }
    wait_state(bench, uuid, "Enabled")
    bench.source.send("a", "b")
    [request] = bench.endpoint.wait_for(1)
    assert list(request.json) == ["Records"] and bodies(request.json["Records"]) == ["a", "b"]
    bench.source.wait_empty()


def test_a_mapping_is_switched_updated_and_deleted(start_bench):
    bench = start_bench()
    created = create(bench, Enabled=False, BatchSize=5, **filtering({"body": ["keep"]}))
    uuid, update = created["UUID"], client(bench).update_event_source_mapping
    assert created["State"] == "Disabled"
    bench.source.send("keep", "drop")
    assert update(UUID=uuid, FunctionName="other")["State"] == "Updating"
    assert bench.source.counts() == (2, 0)
    assert update(UUID=uuid, Enabled=True)["State"] == "Enabling"
    assert bodies(bench.batches(1, "/other")[0]) == ["keep"]
    bench.source.wait_empty()
    updated = update(UUID=uuid, FilterCriteria={})
    assert (updated["BatchSize"], updated["FunctionArn"], "FilterCriteria" in updated) == (5, OTHER, False)
    bench.server.restart()
    bench.source.send("drop")
    assert bodies(bench.batches(2, "/other")[1]) == ["drop"]
    assert update(UUID=uuid, Enabled=False)["State"] == "Disabling"
    wait_state(bench, uuid, "Disabled")
    assert client(bench).delete_event_source_mapping(UUID=uuid)["State"] == "Deleting"
    with pytest.raises(ClientError, match="ResourceNotFoundException"):
        wait_state(bench, uuid, "gone")


def test_mappings_are_listed_by_queue_and_function(bench):
    second = bench.queue("second").arn
    a, b, c = (
        create(bench, **options)["UUID"] for options in ({}, {"FunctionName": OTHER}, {"EventSourceArn": second})
    )

    def listed(**options):
        pages = (
            client(bench)
            .get_paginator("list_event_source_mappings")
            .paginate(PaginationConfig={"PageSize": 1}, **options)
        )
        return {mapping["UUID"] for page in pages for mapping in page["EventSourceMappings"]}

    assert (listed(), listed(FunctionName="handler"), listed(EventSourceArn=second)) == ({a, b, c}, {a, c}, {c})


def test_a_mapping_has_tags(bench):
    arn = create(bench, Tags={"a": "1"})["EventSourceMappingArn"]
    client(bench).tag_resource(Resource=arn, Tags={"b": "2"})
    assert client(bench).list_tags(Resource=arn)["Tags"] == {"a": "1", "b": "2"}
    client(bench).untag_resource(Resource=arn, TagKeys=["a"])
    assert client(bench).list_tags(Resource=arn)["Tags"] == {"b": "2"}


def test_asking_for_the_event_counts_is_read_back(bench):
    asked = {"Metrics": ["EventCount"]}
    uuid = create(bench, MetricsConfig=asked)["UUID"]
    assert client(bench).update_event_source_mapping(UUID=uuid, BatchSize=5)["MetricsConfig"] == asked
    assert "MetricsConfig" not in client(bench).update_event_source_mapping(UUID=uuid, MetricsConfig={"Metrics": []})


def test_what_cannot_work_is_refused_with_its_reason(bench):
    for options, reason in [
        ({"BatchSize": 11}, "window in seconds must be greater than 0"),
        ({"EventSourceArn": bench.queue("a.fifo").arn, "MaximumBatchingWindowInSeconds": 1}, "FIFO"),
        ({"EventSourceArn": bench.source.arn + "-missing"}, "NonExistentQueue"),
        ({"EventSourceArn": f"arn:aws:kinesis:{REGION}:{ACCOUNT}:stream/s"}, "as a source"),
        ({"FunctionName": "missing"}, "Function does not exist"),
        (filtering({"body": []}), "Invalid filter pattern definition"),
        (filtering(*[{"body": ["a"]}] * 11), "at most 10 filters"),
        ({"MaximumRetryAttempts": 2}, "MaximumRetryAttempts"),
        ({"MetricsConfig": {"Metrics": ["KafkaMetrics"]}}, "not KafkaMetrics"),
        ({"ProvisionedPollerConfig": {"MinimumPollers": 2}}, "ProvisionedPollerConfig"),
    ]:
        with pytest.raises(ClientError, match=f"InvalidParameterValueException.*{reason}"):
            create(bench, **options)
    uuid = create(bench)["UUID"]
    with pytest.raises(ClientError, match=f"ResourceConflictException.*{uuid}"):
        create(bench)


def test_a_failure_list_is_ignored_unless_it_was_asked_for(bench):
    bench.endpoint.script("/handler", failing("a"))
    create(bench)
    bench.source.send("a")
    bench.source.wait_empty()


@pytest.mark.parametrize(
    ("answer", "again"), [(failing("b"), ["b"]), (Reply(body="not json"), ["a", "b"]), (500, ["a", "b"])]
)
def test_failed_messages_return(bench, answer, again):
    bench.endpoint.script("/handler", answer, 200)
    bench.source.send("a", "b")
    uuid = create(bench, **REPORTING)["UUID"]
    wait_until(lambda: get(bench, uuid).get("LastProcessingResult"))
    bench.server.advance(TIMEOUT)
    batch = bench.batches(2)[1]
    assert (bodies(batch), set(counts(batch))) == (again, {2})
    bench.source.wait_empty()


def test_a_throttled_batch_is_offered_again_until_its_visibility_timeout_ends(bench):
    bench.endpoint.script("/handler", 429)
    bench.source.send("a")
    uuid = create(bench)["UUID"]
    assert list(map(counts, bench.batches(2)[:2])) == [[1], [1]]
    bench.server.advance(TIMEOUT)
    wait_until(lambda: "THROTTLING" in get(bench, uuid).get("LastProcessingResult", ""))
    bench.endpoint.script("/handler", 200)
    bench.source.wait_empty()
    assert counts(bench.batches(3)[-1]) == [2]


def test_maximum_concurrency_caps_the_calls_until_it_is_removed(bench):
    bench.hold()
    bench.source.send(*"abcdef")
    uuid = create(bench, BatchSize=1, ScalingConfig={"MaximumConcurrency": 2})["UUID"]
    bench.batches(2)
    bench.server.advance(60)
    assert bench.source.counts() == (4, 2)
    assert "ScalingConfig" not in client(bench).update_event_source_mapping(UUID=uuid, ScalingConfig={})


def test_a_mapping_drains_a_dead_letter_queue(bench):
    dead = bench.queue("dead")
    source = bench.queue("eager", VisibilityTimeout=0, RedrivePolicy=redrive_policy(bench.sqs, dead.url, 2))
    bench.endpoint.script("/handler", 500)
    bench.create(Source=source.arn)
    create(bench, EventSourceArn=dead.arn, FunctionName="other")
    source.send("poison")
    [[record]] = bench.batches(1, "/other")
    assert (record["body"], record["attributes"]["DeadLetterQueueSourceArn"]) == ("poison", source.arn)
    dead.wait_empty()

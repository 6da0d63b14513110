"""The ten operations."""

import pytest
from botocore.exceptions import ClientError
from pipes_support import ENRICHER, HANDLER, LOG_GROUP, ROLE, batching, filtering

from harness import ACCOUNT, REGION, redrive_policy, wait_until

DEFAULT_BATCH = {"SqsQueueParameters": {"BatchSize": 10}}


def arn(service, resource):
    return f"arn:aws:{service}:{REGION}:{ACCOUNT}:{resource}"


def refusal(call, *args, **options):
    with pytest.raises(ClientError) as caught:
        call(*args, **options)
    return caught.value.response["Error"]


def test_a_pipe_describes_what_was_set_even_after_a_restart(start_bench):
    bench = start_bench()
    settings = {
        "Description": "orders",
        "DesiredState": "STOPPED",
        "SourceParameters": batching(50, 3) | filtering({"body": {"kind": ["order"]}}),
        "Enrichment": ENRICHER,
        "EnrichmentParameters": {"InputTemplate": "<$.body>"},
        "TargetParameters": {"LambdaFunctionParameters": {"InvocationType": "FIRE_AND_FORGET"}},
        "LogConfiguration": {"Level": "INFO", "CloudwatchLogsLogDestination": {"LogGroupArn": LOG_GROUP}},
        "Tags": {"team": "billing"},
    }
    created = bench.create(**settings)
    assert (created["Arn"], created["CurrentState"]) == (arn("pipes", "pipe/pipe"), "CREATING")
    bench.server.restart()
    bench.wait_state("STOPPED")
    described = bench.describe()
    del described["ResponseMetadata"]
    shared = {name: created[name] for name in ("Arn", "Name", "CreationTime", "LastModifiedTime")}
    rest = {"Source": bench.source.arn, "Target": HANDLER, "RoleArn": ROLE, "CurrentState": "STOPPED"}
    assert described == settings | shared | rest


def test_the_default_batch_size_is_described_and_follows_the_target(bench):
    bench.create()
    assert bench.describe()["SourceParameters"] == DEFAULT_BATCH
    bench.update(Target=arn("events", "api-destination/d/1"))
    assert bench.describe()["SourceParameters"] == {"SqsQueueParameters": {"BatchSize": 1}}


def test_each_change_passes_through_its_state(bench):
    bench.create()
    bench.wait_state("RUNNING")
    assert bench.pipes.stop_pipe(Name="pipe")["CurrentState"] == "STOPPING"
    bench.wait_state("STOPPED")
    assert bench.pipes.start_pipe(Name="pipe")["CurrentState"] == "STARTING"
    bench.wait_state("RUNNING")
    assert bench.pipes.start_pipe(Name="pipe")["CurrentState"] == "RUNNING"
    assert bench.update(DesiredState="STOPPED")["CurrentState"] == "UPDATING"
    bench.wait_state("STOPPED")
    deleted = bench.pipes.delete_pipe(Name="pipe")
    assert (deleted["DesiredState"], deleted["CurrentState"]) == ("DELETED", "DELETING")
    assert bench.pipes.list_pipes()["Pipes"] == []


def test_names_are_unique_within_an_account_and_region(bench):
    bench.create()
    assert refusal(bench.create)["Code"] == "ConflictException"
    for client in (bench.server.client("pipes", region="eu-west-1"), bench.server.client("pipes", account="1" * 12)):
        for call in (client.describe_pipe, client.start_pipe, client.stop_pipe, client.delete_pipe):
            assert refusal(call, Name="pipe")["Code"] == "NotFoundException"
        assert (
            refusal(client.list_tags_for_resource, resourceArn=arn("pipes", "pipe/pipe"))["Code"] == "NotFoundException"
        )


def test_an_update_keeps_what_it_does_not_mention(bench):
    kept = filtering({"body": ["a"]})
    bench.create(Description="d", SourceParameters=batching(20, 5) | kept, TargetParameters={"InputTemplate": "hi"})
    bench.update(SourceParameters={"SqsQueueParameters": {"BatchSize": 3}})
    described = bench.describe()
    assert described["SourceParameters"] == {"SqsQueueParameters": {"BatchSize": 3}} | kept
    assert (described["TargetParameters"], described["Description"]) == ({"InputTemplate": "hi"}, "d")


def test_empty_values_remove_settings(bench):
    template = {"InputTemplate": "hi"}
    stages = {"Enrichment": ENRICHER, "EnrichmentParameters": template, "TargetParameters": template}
    bench.create(SourceParameters=filtering({"body": ["a"]}), **stages)
    bench.update(SourceParameters=filtering(), Enrichment="", TargetParameters={"InputTemplate": ""})
    described = bench.describe()
    assert "Enrichment" not in described
    assert [described[f"{group}Parameters"] for group in ("Source", "Enrichment", "Target")] == [DEFAULT_BATCH, {}, {}]


def test_a_new_kind_of_target_drops_the_old_kinds_parameters(bench):
    parameters = {"InputTemplate": "hi", "SqsQueueParameters": {"MessageGroupId": "g"}}
    bench.create(bench.queue("out.fifo").arn, TargetParameters=parameters)
    bench.update(Target=HANDLER)
    assert bench.describe()["TargetParameters"] == {"InputTemplate": "hi"}


def test_what_cannot_work_is_refused_with_its_reason(bench):
    fifo, stream = arn("sqs", "a.fifo"), {"StartingPosition": "LATEST", "DeadLetterConfig": {"Arn": bench.source.arn}}
    for options, reason in [
        ({"Source": arn("kinesis", "stream/s")}, "as a source"),
        ({"Source": "smk://broker.example:9092"}, "as a source"),
        ({"target": arn("ecs", "cluster/c")}, "as a target"),
        ({"target": arn("sns", "topic")}, "unless a remote serves it"),
        ({"Enrichment": bench.source.arn}, "as an enrichment"),
        ({"SourceParameters": {"KinesisStreamParameters": stream}}, "KinesisStreamParameters does not apply"),
        ({"TargetParameters": {"SqsQueueParameters": {"MessageGroupId": "g"}}}, "SqsQueueParameters does not apply"),
        ({"EnrichmentParameters": {"InputTemplate": "hi"}}, "no enrichment"),
        ({"SourceParameters": batching(11)}, "window in seconds must be greater than 0"),
        ({"SourceParameters": batching(10_001, 1)}, "less than or equal to 10000"),
        ({"SourceParameters": batching(10, 301)}, "less than or equal to 300"),
        ({"Source": fifo, "SourceParameters": batching(10, 1)}, "FIFO"),
        ({"Source": fifo, "SourceParameters": batching(11)}, "FIFO"),
        ({"target": fifo, "SourceParameters": batching(11, 1)}, "at most 10"),
        ({"Enrichment": arn("events", "api-destination/d/1"), "SourceParameters": batching(2)}, "at most 1 "),
        ({"SourceParameters": filtering({"body": "bare"})}, "Invalid filter pattern"),
        ({"KmsKeyIdentifier": "alias/key"}, "alias/key is not configured"),
        ({"LogConfiguration": {"Level": "INFO"}}, "needs a destination"),
        (
            {"LogConfiguration": {"Level": "INFO", "S3LogDestination": {"BucketName": "logs", "BucketOwner": ACCOUNT}}},
            "S3LogDestination",
        ),
    ]:
        error = refusal(bench.create, **options)
        assert error["Code"] == "ValidationException" and reason in error["Message"], options
    assert refusal(bench.create, RoleArn="arn:aws:iam::111111111111:role/r")["Code"] == "AccessDeniedException"
    assert bench.pipes.list_pipes()["Pipes"] == []


def test_a_refused_update_changes_nothing(bench):
    bench.create(SourceParameters=batching(5))
    for parameters in (batching(11), {"KinesisStreamParameters": {"BatchSize": 1}}):
        assert refusal(bench.update, SourceParameters=parameters)["Code"] == "ValidationException"
    assert bench.describe()["SourceParameters"] == batching(5)


def test_lists_are_filtered_and_paged(bench):
    out = bench.queue("out")
    bench.create(name="a1")
    bench.create(out.arn, name="a2", DesiredState="STOPPED")
    bench.create(name="b1", Source=out.arn)

    def names(**options):
        pages = bench.pipes.get_paginator("list_pipes").paginate(PaginationConfig={"PageSize": 1}, **options)
        return [pipe["Name"] for page in pages for pipe in page["Pipes"]]

    assert names() == ["a1", "a2", "b1"]
    assert names(NamePrefix="a") == ["a1", "a2"]
    assert names(DesiredState="STOPPED") == names(TargetPrefix="arn:aws:sqs") == ["a2"]
    assert names(SourcePrefix=out.arn) == ["b1"]
    wait_until(lambda: names(CurrentState="RUNNING") == ["a1", "b1"])
    assert refusal(bench.pipes.list_pipes, NextToken="made-up")["Code"] == "ValidationException"


def test_tags_change_without_restarting_the_pipe(bench):
    bench.hold()
    pipe = bench.create(Tags={"a": "1", "b": "2"})["Arn"]
    bench.source.send("m")
    bench.batches(1)
    bench.pipes.tag_resource(resourceArn=pipe, tags={"b": "3", "c": "4"})
    bench.pipes.untag_resource(resourceArn=pipe, tagKeys=["a"])
    assert bench.pipes.list_tags_for_resource(resourceArn=pipe)["tags"] == {"b": "3", "c": "4"}
    assert bench.describe()["CurrentState"] == "RUNNING"


def test_the_quota_can_be_set(start_bench):
    bench = start_bench(config="[limits]\npipes = 1")
    bench.create()
    assert refusal(bench.create, name="second")["Code"] == "ServiceQuotaExceededException"


def test_a_queue_that_ignores_the_advice_gets_a_warning_and_a_pipe(bench):
    dead = bench.queue("dead").url
    wise = bench.queue("wise", VisibilityTimeout=1800, RedrivePolicy=redrive_policy(bench.sqs, dead, 5))
    bench.create(name="wise", Source=wise.arn)
    assert "AWS advises" not in bench.server.log
    rash = bench.queue("rash", VisibilityTimeout=1799, RedrivePolicy=redrive_policy(bench.sqs, dead, 4))
    bench.create(Source=rash.arn)
    bench.wait_state("RUNNING")
    assert "VisibilityTimeout is 1799 s" in bench.server.log and "maxReceiveCount is 4" in bench.server.log

"""Creating, reading, listing and deleting schedules and groups."""

from concurrent.futures import ThreadPoolExecutor

from botocore.exceptions import ClientError
from scheduler_support import DAY, HOUR, ROLE, arn, at

from harness.raw import refused

FAR = "at(2100-01-01T00:00:00)"


def test_a_schedule_reads_back_as_written_and_an_update_replaces_all_of_it(world):
    now = world.now()
    target = {
        "RetryPolicy": {"MaximumRetryAttempts": 3, "MaximumEventAgeInSeconds": 600},
        "DeadLetterConfig": {"Arn": arn("sqs", "dead")},
        "SqsParameters": {"MessageGroupId": "g"},
    }
    request = world.request(
        "full",
        "cron(0 9 ? * MON *)",
        target,
        ScheduleExpressionTimezone="Europe/Oslo",
        StartDate=now + DAY,
        EndDate=now + 9 * DAY,
        Description="weekly",
        State="DISABLED",
        ActionAfterCompletion="DELETE",
        FlexibleTimeWindow={"Mode": "FLEXIBLE", "MaximumWindowInMinutes": 15},
    )
    assert world.scheduler.create_schedule(**request)["ScheduleArn"] == arn("scheduler", "schedule/default/full")
    before = world.scheduler.get_schedule(Name="full")
    assert {key: before[key] for key in request} == request

    world.advance(HOUR)
    world.update("full", FAR, {"Input": None})
    after = world.scheduler.get_schedule(Name="full")
    del after["ResponseMetadata"]
    assert after.pop("LastModificationDate") - before["CreationDate"] >= HOUR
    defaults = {"MaximumRetryAttempts": 185, "MaximumEventAgeInSeconds": 86400}
    assert after == {
        "Arn": before["Arn"],
        "Name": "full",
        "GroupName": "default",
        "CreationDate": before["CreationDate"],
        "ScheduleExpression": FAR,
        "ScheduleExpressionTimezone": "UTC",
        "State": "ENABLED",
        "ActionAfterCompletion": "NONE",
        "FlexibleTimeWindow": {"Mode": "OFF"},
        "Target": {"Arn": world.arn, "RoleArn": ROLE, "RetryPolicy": defaults},
    }


def test_what_is_missing_or_taken_is_named(world):
    world.create("one", FAR)
    with refused("ConflictException", "Schedule one already exists."):
        world.create("one", FAR)
    for call in (world.scheduler.get_schedule, world.scheduler.delete_schedule):
        with refused("ResourceNotFoundException", "Schedule two does not exist."):
            call(Name="two")
    with refused("ResourceNotFoundException", "Schedule two does not exist."):
        world.update("two", FAR)
    with refused("ResourceNotFoundException", "Schedule group none does not exist."):
        world.create("one", FAR, GroupName="none")
    with refused("ResourceNotFoundException", "Schedule group none does not exist."):
        world.names(GroupName="none")
    for other in ({"account": "111111111111"}, {"region": "eu-west-1"}):
        assert world.server.client("scheduler", **other).list_schedules()["Schedules"] == []


def test_a_repeated_client_token_succeeds_and_changes_nothing(world):
    for _ in range(2):
        world.scheduler.create_schedule_group(Name="g", ClientToken="g")
        world.create("once", "at(2001-01-01T00:00:00)", ClientToken="a")
    assert len(world.fired()) == 1
    with refused("ConflictException"):
        world.create("once", FAR, ClientToken="a")

    world.update("once", FAR, ClientToken="b")
    modified = world.scheduler.get_schedule(Name="once")["LastModificationDate"]
    world.advance(HOUR)
    world.update("once", FAR, ClientToken="b")
    assert world.scheduler.get_schedule(Name="once")["LastModificationDate"] == modified

    for _ in range(2):
        world.scheduler.delete_schedule(Name="once", ClientToken="c")
        world.scheduler.delete_schedule_group(Name="g", ClientToken="c")
    with refused("ResourceNotFoundException"):
        world.scheduler.delete_schedule(Name="once", ClientToken="d")


def test_a_repeated_create_does_not_bring_back_a_schedule_that_deleted_itself(world):
    for token, firings in [("a", 1), ("a", 0), ("b", 1)]:
        world.create("once", "at(2001-01-01T00:00:00)", ClientToken=token, ActionAfterCompletion="DELETE")
        assert (len(world.fired()), world.names()) == (firings, [])


def test_of_simultaneous_creates_of_one_name_exactly_one_wins(world):
    def create(number):
        try:
            return world.create(f"s{number // 8}", "at(2001-01-01T00:00:00)")
        except ClientError as error:
            assert error.response["Error"]["Code"] == "ConflictException"

    with ThreadPoolExecutor(8) as pool:
        assert sum(map(bool, pool.map(create, range(80)))) == 10
    assert len(world.fired()) == 10


def test_lists_filter_and_page(world):
    for group in ("g", "g2"):
        world.scheduler.create_schedule_group(Name=group)
    for group, name in [("default", "a1"), ("g", "a2"), ("g", "b1"), ("g2", "a3")]:
        world.create(name, FAR, GroupName=group, State="DISABLED" if name == "a2" else "ENABLED")
    assert world.names(PaginationConfig={"PageSize": 1}) == ["a1", "a2", "b1", "a3"]
    assert world.names(GroupName="g") == ["a2", "b1"]
    assert world.names(GroupName="g", NamePrefix="b") == ["b1"]
    assert world.names(NamePrefix="a", State="ENABLED", PaginationConfig={"PageSize": 1}) == ["a1", "a3"]
    assert world.scheduler.list_schedules(GroupName="g2")["Schedules"][0]["Target"] == {"Arn": world.arn}
    with refused("ValidationException", "NextToken"):
        world.scheduler.list_schedules(NextToken="nonsense")

    groups = world.scheduler.get_paginator("list_schedule_groups")
    assert list(groups.paginate(PaginationConfig={"PageSize": 2}).search("ScheduleGroups[].Name")) == [
        "default",
        "g",
        "g2",
    ]
    assert list(groups.paginate(NamePrefix="g").search("ScheduleGroups[].State")) == ["ACTIVE", "ACTIVE"]


def test_deleting_a_group_deletes_its_schedules_and_no_others(world):
    for group in ("g", "g2"):
        world.scheduler.create_schedule_group(Name=group)
        world.create(f"in-{group}", at(world.now() + HOUR), {"Input": group}, GroupName=group)
    world.scheduler.delete_schedule_group(Name="g")
    with refused("ResourceNotFoundException"):
        world.scheduler.get_schedule_group(Name="g")
    world.scheduler.create_schedule_group(Name="g")
    assert world.names() == ["in-g2"]
    world.advance(DAY)
    assert world.fired() == ["g2"]
    with refused("ValidationException", "default schedule group"):
        world.scheduler.delete_schedule_group(Name="default")
    for name in ("g", "default"):
        with refused("ConflictException"):
            world.scheduler.create_schedule_group(Name=name)


def test_groups_have_tags_and_schedules_do_not(world):
    scheduler = world.scheduler
    group = scheduler.create_schedule_group(Name="g", Tags=[{"Key": "a", "Value": "1"}])["ScheduleGroupArn"]
    assert scheduler.list_tags_for_resource(ResourceArn=group)["Tags"] == [{"Key": "a", "Value": "1"}]
    for resource in (group, arn("scheduler", "schedule-group/default")):
        scheduler.tag_resource(ResourceArn=resource, Tags=[{"Key": key, "Value": "2"} for key in "abc"])
        scheduler.untag_resource(ResourceArn=resource, TagKeys=["b", "c"])
        assert scheduler.list_tags_for_resource(ResourceArn=resource)["Tags"] == [{"Key": "a", "Value": "2"}]
    with refused("ValidationException"):
        scheduler.list_tags_for_resource(ResourceArn=world.create("s", FAR))
    with refused("ResourceNotFoundException"):
        world.server.client("scheduler", account="111111111111").list_tags_for_resource(ResourceArn=group)


def test_bad_settings_are_refused_with_the_reason(world):
    now = world.now()
    key = arn("kms", "key/k")
    for reason, settings in [
        (r"Invalid Schedule Expression rate\(1 second\)\.", {"ScheduleExpression": "rate(1 second)"}),
        ("Invalid timezone Mars/Base", {"ScheduleExpressionTimezone": "Mars/Base"}),
        ("Invalid timezone", {"ScheduleExpressionTimezone": "Etc/Unknown"}),
        ("earlier than 5 minutes ago", {"StartDate": now - HOUR}),
        ("must come before the EndDate", {"StartDate": now + DAY, "EndDate": now + HOUR}),
        ("must be provided", {"FlexibleTimeWindow": {"Mode": "FLEXIBLE"}}),
        ("must not be provided", {"FlexibleTimeWindow": {"Mode": "OFF", "MaximumWindowInMinutes": 1}}),
        ("does not support KmsKeyArn", {"KmsKeyArn": key}),
    ]:
        with refused("ValidationException", reason):
            world.create("bad", "rate(1 hour)", **settings)
    assert world.names() == []


def test_a_target_that_could_never_work_is_refused_with_the_reason(world):
    bus, sdk = arn("events", "event-bus/default"), "arn:aws:scheduler:::aws-sdk:"
    parameters = {"Source": "shop", "DetailType": "t"}
    for reason, target in [
        ("not valid", {"Arn": "nonsense"}),
        ("does not support", {"Arn": arn("ecs", "cluster/c")}),
        ("unless a remote serves it", {"Arn": arn("sns", "topic")}),
        ("cannot be the target of a schedule", {"Arn": arn("events", "api-destination/d/1")}),
        ("JSON syntax error", {"Arn": arn("lambda", "function:job")}),
        ("EventBridgeParameters must be specified", {"Arn": bus, "Input": "{}"}),
        ("Detail is malformed", {"Arn": bus, "Input": "7", "EventBridgeParameters": parameters}),
        ("KinesisParameters cannot be used", {"KinesisParameters": {"PartitionKey": "k"}}),
        ("does not support SageMakerPipelineParameters", {"SageMakerPipelineParameters": {}}),
        ("at most 262144 bytes", {"Input": "x" * 262145}),
        ("universal target ec2:stopInstances", {"Arn": sdk + "ec2:stopInstances", "Input": "{}"}),
        ("missing field `QueueUrl`", {"Arn": sdk + "sqs:sendMessage", "Input": "{}"}),
        ("LogType", {"Arn": sdk + "lambda:invoke", "Input": '{"FunctionName": "job", "LogType": "Tail"}'}),
        ("names no function", {"Arn": sdk + "lambda:invoke", "Input": f'{{"FunctionName": "{world.arn}"}}'}),
        ("1 to 10 Entries", {"Arn": sdk + "eventbridge:putEvents", "Input": '{"Entries": []}'}),
    ]:
        with refused("ValidationException", reason):
            world.create("bad", FAR, target)
    with refused("AccessDeniedException", "Cross-account pass role"):
        world.create("bad", FAR, {"RoleArn": "arn:aws:iam::111111111111:role/theirs"})

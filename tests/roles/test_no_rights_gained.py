"""A key gains no right by what it sets up or changes."""

import pytest
from roles_support import CONSUME, FOREIGN_ROLE, OTHER, allow, arn_of, document, refusal, role_arn, trusting

from harness import ACCOUNT, REGION, redrive_policy, wait_until
from harness.functions import UPLOADS, function_arn, function_table, upload, zip_of

# Everything that sets work up, and of queues only the one for dead letters.
BUILDER = [allow(["events:*", "pipes:*", "scheduler:*", "lambda:*"]), allow("sqs:SendMessage", arn_of("dead"))]
SENDER = [*BUILDER, allow("sqs:SendMessage", arn_of("out"))]
NEVER_CREATED = role_arn("never-created")
HANDLER = "def handler(event, context): pass"


def schedule(role, **target):
    return {
        "Name": "s",
        "ScheduleExpression": "rate(1 minute)",
        "FlexibleTimeWindow": {"Mode": "OFF"},
        "Target": {"Arn": arn_of("out"), "RoleArn": role, **target},
    }


@pytest.mark.parametrize("target", [{"RoleArn": NEVER_CREATED}, {}])
def test_a_target_has_the_rights_of_its_key_as_they_are_at_each_call(start_site, target):
    site = start_site(keys={"app": BUILDER})
    site.rule(site.open_queue("out"), "app", **target)
    assert site.outcome() == "NO_PERMISSIONS"
    site.set_keys(app=SENDER)
    assert site.outcome() == "delivered"
    site.set_keys(app=BUILDER)
    assert site.outcome() == "NO_PERMISSIONS"
    site.set_keys()
    assert site.outcome() == "FAILED_TO_ASSUME_ROLE"
    site.set_keys(app=OTHER)
    assert site.outcome() == "FAILED_TO_ASSUME_ROLE"


def test_what_a_queue_grants_a_role_or_a_rule_is_not_granted_to_a_key_that_names_it(start_site):
    site = start_site(keys={"app": BUILDER})
    to_role = allow("sqs:*", Principal={"AWS": NEVER_CREATED})
    to_rule = allow("sqs:*", Principal="*", Condition={"ArnLike": {"aws:SourceArn": "arn:aws:events:*:*:rule/r"}})
    site.rule(site.queue("out", Policy=document(to_role, to_rule)), "app", RoleArn=NEVER_CREATED)
    assert site.outcome() == "NO_PERMISSIONS"


def test_warning_in_place_of_enforcing_gives_a_key_nothing(start_site):
    site = start_site("--policies", "warn", keys={"app": BUILDER})
    site.rule(site.queue("out"), "app")
    assert site.outcome() == "NO_PERMISSIONS"
    site.set_keys(app=SENDER)
    assert site.outcome() == "delivered"


def test_a_dead_letter_queue_takes_nothing_from_a_key_that_may_not_send_to_it(start_site):
    site = start_site(keys={"app": [allow("events:*")]})
    site.rule(site.queue("out"), "app")
    site.emit()
    assert site.depth("dead") == 0
    bus = {"Name": "b", "DeadLetterConfig": {"Arn": arn_of("dead")}}
    assert "sqs:SendMessage" in refusal(site.client("events", "app").create_event_bus, **bus)


def test_setting_up_or_changing_what_uses_a_role_takes_the_right_to_pass_it(start_site):
    site = start_site(keys={"app": BUILDER}, config=UPLOADS)
    role, source, out = site.role("strong", "lambda", allow("*")), site.queue("in"), site.queue("out")
    site.rule(out, RoleArn=role)
    site.client("pipes").create_pipe(Name="p", RoleArn=role, Source=source, Target=out)
    site.client("scheduler").create_schedule(**schedule(role))
    upload(site.client("lambda"), "f", HANDLER, Role=role)
    mapping = site.client("lambda").create_event_source_mapping(FunctionName="f", EventSourceArn=source)
    events, pipes, scheduler, functions = (site.client(it, "app") for it in ("events", "pipes", "scheduler", "lambda"))
    function, destination = {"FunctionName": "f"}, {"OnSuccess": {"Destination": out}}
    calls = [
        (events.put_targets, {"Rule": "r", "Targets": [{"Id": "u", "Arn": out, "RoleArn": role}]}),
        (events.put_rule, {"Name": "r", "ScheduleExpression": "rate(1 day)"}),
        (events.put_rule, {"Name": "new", "ScheduleExpression": "rate(1 day)", "RoleArn": role}),
        (pipes.create_pipe, {"Name": "new", "RoleArn": role, "Source": source, "Target": out}),
        (pipes.update_pipe, {"Name": "p", "RoleArn": role}),
        (scheduler.create_schedule, schedule(role) | {"Name": "new"}),
        (scheduler.update_schedule, schedule(role)),
        (lambda: upload(functions, "new", HANDLER, Role=role), {}),
        (functions.update_function_code, function | {"ZipFile": zip_of({"app.py": HANDLER})}),
        (functions.update_function_configuration, function | {"Handler": "app.other"}),
        (functions.put_function_event_invoke_config, function | {"DestinationConfig": destination}),
        (functions.create_event_source_mapping, function | {"EventSourceArn": out}),
        (functions.update_event_source_mapping, {"UUID": mapping["UUID"], "BatchSize": 1}),
    ]
    for call, members in calls:
        assert "iam:PassRole" in refusal(call, **members), members
    site.set_keys(app=[*BUILDER, allow("iam:PassRole", role)])
    for call, members in calls:
        call(**members)


def test_a_passed_role_outlives_the_key_and_goes_only_to_the_named_service(start_site):
    passing = allow("iam:PassRole", Condition={"StringEquals": {"iam:PassedToService": "events.amazonaws.com"}})
    site = start_site(keys={"app": [*BUILDER, passing]})
    role = site.role("strong", "events", allow("sqs:*"))
    assert "iam:PassRole" in refusal(site.client("scheduler", "app").create_schedule, **schedule(role))
    site.rule(site.queue("out"), "app", RoleArn=role)
    site.set_keys()
    assert site.outcome() == "delivered"


def test_nobody_passes_another_accounts_role(start_site):
    site = start_site(keys={}, config=UPLOADS)
    assert "iam:PassRole" in refusal(site.rule, site.queue("out"), RoleArn=FOREIGN_ROLE)
    assert "iam:PassRole" in refusal(upload, site.client("lambda"), "f", HANDLER, Role=FOREIGN_ROLE)


def test_a_role_that_is_created_after_it_was_named_has_yet_to_be_passed(start_site):
    site = start_site(keys={"app": BUILDER})
    site.rule(site.queue("out"), "app", RoleArn=role_arn("later"))
    site.role("later", "events", allow("*"))
    assert site.outcome() == "FAILED_TO_ASSUME_ROLE"
    site.set_keys(app=[*BUILDER, allow("iam:PassRole")])
    assert site.outcome() == "delivered"


def test_a_key_cannot_create_a_role_that_a_policy_already_names(start_site):
    site = start_site(keys={"app": [allow("iam:CreateRole")]})
    site.queue("out", Policy=document(allow("sqs:*", Principal={"AWS": role_arn("named")})))
    create, trust = site.client("iam", "app").create_role, trusting(f"arn:aws:iam::{ACCOUNT}:user/app")
    assert "already names" in refusal(create, RoleName="named", AssumeRolePolicyDocument=trust)
    assert create(RoleName="free", AssumeRolePolicyDocument=trust)


def test_changing_a_rules_pattern_takes_over_its_targets(start_site):
    site = start_site(keys={"app": BUILDER})
    site.rule(site.queue("out"), RoleArn=NEVER_CREATED)
    site.client("events", "app").put_rule(Name="r", EventPattern='{"source": ["app"]}', Description="harmless")
    assert site.outcome() == "delivered"
    site.client("events", "app").put_rule(Name="r", EventPattern='{"source": ["app", "more"]}')
    assert site.outcome() == "NO_PERMISSIONS"


def test_changing_a_pipe_takes_it_over(start_site):
    site = start_site(keys={"app": SENDER})
    site.client("pipes").create_pipe(Name="p", RoleArn=NEVER_CREATED, Source=site.queue("in"), Target=site.queue("b"))
    site.client("pipes", "app").update_pipe(Name="p", RoleArn=NEVER_CREATED, Target=site.queue("out"))
    site.send("in")
    assert "sqs:ReceiveMessage" in site.pipe_state("UPDATE_FAILED")
    assert site.depth("out") == 0
    site.set_keys(app=[*SENDER, allow(CONSUME, arn_of("in"))])
    assert site.take("out")


def test_a_schedule_fires_with_its_keys_rights(start_site):
    site = start_site(keys={"app": BUILDER})
    site.queue("out")
    created = schedule(NEVER_CREATED, DeadLetterConfig={"Arn": site.queue("dead")})
    site.client("scheduler", "app").create_schedule(**created | {"ScheduleExpression": "at(2020-01-01T00:00:00)"})
    assert "sqs:SendMessage" in site.take("dead")["MessageAttributes"]["ERROR_MESSAGE"]["StringValue"]
    assert site.depth("out") == 0


def test_the_operators_function_is_reached_only_by_a_key_that_may_invoke_it(start_site, endpoint):
    rights = [allow(["events:*", "sqs:*", "lambda:CreateEventSourceMapping"])]
    site = start_site(keys={"app": rights}, config=function_table("f", url=endpoint.url("/f")))
    source = site.queue("out")
    site.rule(function_arn("f"), "app")
    assert site.outcome() == "NO_PERMISSIONS"
    create = site.client("lambda", "app").create_event_source_mapping
    assert "lambda:InvokeFunction" in refusal(create, FunctionName="f", EventSourceArn=source)
    assert not endpoint.requests()


def test_remotes_are_not_lent_to_another_account(start_site, endpoint):
    remote = f'[[remotes]]\naccount = "333333333333"\nendpoint = "{endpoint.url("")}"\n'
    site = start_site(keys={"theirs": OTHER}, config=remote + 'access_key_id = "a"\nsecret_access_key = "s"\n')
    pipes, source = site.client("pipes", "theirs"), arn_of("in", "333333333333")
    pipes.create_pipe(Name="p", RoleArn=FOREIGN_ROLE, Source=source, Target=arn_of("out", OTHER))
    wait_until(lambda: pipes.describe_pipe(Name="p")["CurrentState"] == "CREATE_FAILED", "the pipe to fail")
    assert not endpoint.requests()


def test_a_redrive_policy_takes_the_right_to_send_to_its_queue(start_site):
    site = start_site(keys={"app": [allow("sqs:*", arn_of("own*"))]})
    site.queue("own")
    site.queue("dead")
    sqs, attributes = site.client("sqs", "app"), {"RedrivePolicy": redrive_policy(site.sqs, site.url("dead"), 1)}
    assert "sqs:SendMessage" in refusal(sqs.create_queue, QueueName="own-too", Attributes=attributes)
    assert "sqs:SendMessage" in refusal(sqs.set_queue_attributes, QueueUrl=site.url("own"), Attributes=attributes)


def test_a_move_task_ends_when_its_key_may_no_longer_send(start_site):
    reading = [allow(["sqs:StartMessageMoveTask", *CONSUME], arn_of("dead"))]
    site = start_site(keys={"app": [*reading, allow("sqs:SendMessage")]})
    dead = site.queue("dead")
    site.queue("in", RedrivePolicy=redrive_policy(site.sqs, site.url("dead"), 1))
    for _ in range(30):
        site.send("dead")
    site.client("sqs", "app").start_message_move_task(
        SourceArn=dead, DestinationArn=arn_of("in"), MaxNumberOfMessagesPerSecond=1
    )

    def latest():
        return site.sqs.list_message_move_tasks(SourceArn=dead)["Results"][0]

    site.set_keys(app=reading)
    wait_until(lambda: latest()["Status"] == "FAILED", "the task to fail")
    assert (latest()["FailureReason"], site.depth("in") + site.depth("dead")) == ("AccessDenied", 30)


def test_a_replay_takes_the_right_to_put_events(start_site):
    site = start_site(keys={"app": [allow("events:StartReplay")]})
    bus = f"arn:aws:events:{REGION}:{ACCOUNT}:event-bus/default"
    archive = site.client("events").create_archive(ArchiveName="a", EventSourceArn=bus)["ArchiveArn"]
    replay = {"EventSourceArn": archive, "EventStartTime": 0, "EventEndTime": 1, "Destination": {"Arn": bus}}
    assert "events:PutEvents" in refusal(site.client("events", "app").start_replay, ReplayName="r", **replay)


def test_moving_a_destination_takes_a_right_to_the_connection_whose_secrets_it_is_sent(start_site, endpoint):
    destination = f"arn:aws:events:{REGION}:{ACCOUNT}:api-destination/d"
    site = start_site(keys={"app": [allow("events:*", destination)]})
    admin, app = site.client("events"), site.client("events", "app")
    secret = {"ApiKeyAuthParameters": {"ApiKeyName": "key", "ApiKeyValue": "value"}}
    connection = admin.create_connection(Name="c", AuthorizationType="API_KEY", AuthParameters=secret)["ConnectionArn"]
    admin.create_api_destination(
        Name="d", ConnectionArn=connection, InvocationEndpoint=endpoint.url("/old"), HttpMethod="POST"
    )
    move = {"Name": "d", "InvocationEndpoint": endpoint.url("/new")}
    assert "connection/c because no identity-based policy" in refusal(app.update_api_destination, **move)
    app.update_api_destination(Name="d", InvocationRateLimitPerSecond=1)
    site.set_keys(app=[allow("events:*", [destination, connection.rsplit("/", 1)[0]])])
    app.update_api_destination(**move)

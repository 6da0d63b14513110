"""A role that was created is evaluated at each call, with or without keys."""

from roles_support import CONSUME, FOREIGN_ROLE, allow, arn_of, document, refusal, role_arn, trusting

from harness import ACCOUNT, REGION
from harness.functions import UPLOADS, function_arn, upload

AWS = "arn:aws:iam::aws:policy/"


def test_a_rule_follows_its_roles_policies_trust_and_deletion(site):
    site.rule(site.queue("out"), RoleArn=role_arn("r"))
    assert site.outcome() == "delivered"
    site.role("r", "events")
    assert site.outcome() == "NO_PERMISSIONS"
    site.permit("r", allow("sqs:SendMessage", arn_of("out")))
    assert site.outcome() == "delivered"
    for rule, outcome in [("other", "FAILED_TO_ASSUME_ROLE"), ("r", "delivered")]:
        condition = {"ArnEquals": {"aws:SourceArn": f"arn:aws:events:{REGION}:{ACCOUNT}:rule/{rule}"}}
        site.iam.update_assume_role_policy(RoleName="r", PolicyDocument=trusting("events", Condition=condition))
        assert site.outcome() == outcome
    site.delete_role("r")
    site.server.restart()
    assert site.outcome() == "FAILED_TO_ASSUME_ROLE"
    site.role("r", "events", allow("sqs:*"))
    assert site.outcome() == "delivered"


def test_attached_policies_count_in_their_default_version(site):
    site.rule(site.queue("out"), RoleArn=site.role("r", "events"))
    site.iam.attach_role_policy(RoleName="r", PolicyArn=AWS + "NotKnownHere")
    assert site.outcome() == "NO_PERMISSIONS"
    site.iam.attach_role_policy(RoleName="r", PolicyArn=AWS + "AmazonSQSFullAccess")
    assert site.outcome() == "delivered"
    own = site.iam.create_policy(PolicyName="p", PolicyDocument=document(allow("*") | {"Effect": "Deny"}))["Policy"]
    site.iam.attach_role_policy(RoleName="r", PolicyArn=own["Arn"])
    assert site.outcome() == "NO_PERMISSIONS"
    site.iam.create_policy_version(PolicyArn=own["Arn"], PolicyDocument=document(), SetAsDefault=True)
    assert site.outcome() == "delivered"


def test_a_role_is_asked_before_a_bus_a_log_group_and_a_remote(start_site, endpoint):
    remote = f'[[remotes]]\nservice = "sns"\nendpoint = "{endpoint.url("")}"\n'
    site = start_site(config=remote + 'access_key_id = "a"\nsecret_access_key = "s"\n')
    site.queue("out")
    role = site.role("r", "events")
    for target in [
        site.client("events").create_event_bus(Name="next")["EventBusArn"],
        f"arn:aws:logs:{REGION}:{ACCOUNT}:log-group:/aws/events/g",
        f"arn:aws:sns:{REGION}:{ACCOUNT}:topic",
    ]:
        site.rule(target, RoleArn=role)
        assert site.outcome() == "NO_PERMISSIONS", target
    assert not endpoint.requests()


def test_a_pipe_reads_only_while_its_role_may(site):
    source, role = site.queue("in"), site.role("r", "pipes", allow("sqs:SendMessage"))
    site.client("pipes").create_pipe(Name="p", RoleArn=role, Source=source, Target=site.queue("out"))
    assert "sqs:ReceiveMessage" in site.pipe_state("CREATE_FAILED")
    site.send("in", "first")
    site.permit("r", allow(CONSUME, source), allow("sqs:SendMessage"))
    assert site.take("out")
    site.pipe_state("RUNNING")

    site.delete_role("r")
    site.send("in", "second")
    assert "FAILED_TO_ASSUME_ROLE" in site.pipe_state("CREATE_FAILED")
    message = site.take("in")
    assert (message["Body"], message["Attributes"]["ApproximateReceiveCount"], site.depth("out")) == ("second", "1", 0)


def test_a_mapping_needs_a_role_that_reads_the_queue_and_nothing_more(start_site, endpoint):
    site = start_site(config=UPLOADS)
    functions, source = site.client("lambda"), site.queue("in")
    handler = f"import urllib.request\ndef handler(event, _): urllib.request.urlopen('{endpoint.url('/f')}', b'')"
    upload(functions, "f", handler, Role=site.role("first", "lambda"))
    mapping = {"FunctionName": function_arn("f"), "EventSourceArn": source}
    assert "permissions to call ReceiveMessage" in refusal(functions.create_event_source_mapping, **mapping)
    site.iam.attach_role_policy(RoleName="first", PolicyArn=AWS + "service-role/AWSLambdaSQSQueueExecutionRole")
    functions.create_event_source_mapping(**mapping)

    functions.update_function_configuration(FunctionName="f", Role=site.role("second", "lambda", allow(CONSUME)))
    site.iam.update_assume_role_policy(RoleName="first", PolicyDocument=trusting("pipes"))
    site.send("in")
    assert endpoint.wait_for(1, "/f")


def test_a_mapping_takes_the_role_of_a_function_that_is_created_again(start_site):
    site = start_site(config=UPLOADS)
    functions, handler = site.client("lambda"), "def handler(event, context): pass"
    upload(functions, "f", handler, Role=site.role("reader", "lambda", allow(CONSUME)))
    uuid = functions.create_event_source_mapping(FunctionName="f", EventSourceArn=site.queue("in"))["UUID"]
    functions.delete_function(FunctionName="f")
    upload(functions, "f", handler, Role=site.role("idle", "lambda", allow("logs:*")))
    assert f"{role_arn('idle')} is not authorized" in refusal(functions.update_event_source_mapping, UUID=uuid)


def test_a_callers_text_starts_no_line_of_the_log(start_site):
    site = start_site("--policies", "warn")
    site.rule(site.queue("out"), RoleArn=f"{FOREIGN_ROLE}\r\n\x9bforged")
    assert site.outcome() == "delivered"
    assert rf"User: {FOREIGN_ROLE}\u000d\u000a\u009bforged is not authorized" in site.server.log

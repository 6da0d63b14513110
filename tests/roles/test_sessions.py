"""AssumeRole, and the sessions that callers and functions get."""

import pytest
from roles_support import OTHER, allow, arn_of, document, refusal, role_arn, trusting

from harness import ACCOUNT
from harness.functions import UPLOADS, handler_table, invoke, upload

# Reports the credentials that its process was given.
HANDLER = """
import os

def handler(event, context):
    names = {"AccessKeyId": "ACCESS_KEY_ID", "SecretAccessKey": "SECRET_ACCESS_KEY", "SessionToken": "SESSION_TOKEN"}
    return {member: os.environ["AWS_" + name] for member, name in names.items()}
"""


def may_send(site, credentials, queue):
    sqs = site.session_client("sqs", credentials)
    try:
        sqs.send_message(QueueUrl=site.url(queue), MessageBody="text")
    except sqs.exceptions.ClientError as error:
        assert "AccessDenied" in error.response["Error"]["Code"]
        return False
    return True


def test_each_kind_of_identity_says_who_it_is(start_site):
    site = start_site(keys={"theirs": OTHER})
    arn = site.role("worker", ACCOUNT)
    role_id = site.iam.get_role(RoleName="worker")["Role"]["RoleId"]
    for sts, expected in [
        (site.client("sts"), (ACCOUNT, f"arn:aws:iam::{ACCOUNT}:root", ACCOUNT)),
        (site.client("sts", "theirs"), (OTHER, f"arn:aws:iam::{OTHER}:user/theirs", "theirs")),
        (
            site.session_client("sts", site.assume(arn)),
            (ACCOUNT, f"arn:aws:sts::{ACCOUNT}:assumed-role/worker/job", f"{role_id}:job"),
        ),
    ]:
        identity = sts.get_caller_identity()
        assert (identity["Account"], identity["Arn"], identity["UserId"]) == expected


def test_without_keys_any_role_selects_its_account(site):
    sts = site.session_client("sts", site.assume(f"arn:aws:iam::{OTHER}:role/any"))
    assert sts.get_caller_identity()["Account"] == OTHER


def test_a_session_follows_its_role_through_a_restart_and_ends_with_it(start_site):
    site = start_site(keys={})
    session = site.assume(site.role("worker", ACCOUNT, allow("sqs:SendMessage", site.queue("a"))))
    site.queue("b")
    site.server.restart()
    assert (may_send(site, session, "a"), may_send(site, session, "b")) == (True, False)
    site.permit("worker", allow("sqs:SendMessage", arn_of("b")))
    assert (may_send(site, session, "a"), may_send(site, session, "b")) == (False, True)
    site.delete_role("worker")
    assert refusal(site.assume, role_arn("worker")).startswith("AccessDenied")
    site.role("worker", ACCOUNT, allow("*"))
    assert refusal(site.session_client("sts", session).get_caller_identity).startswith("InvalidClientTokenId")


def test_a_session_expires(start_site):
    site = start_site("--test-clock")
    sts = site.session_client("sts", site.assume(site.role("worker", ACCOUNT), DurationSeconds=900))
    site.server.advance(800)
    assert sts.get_caller_identity()["Account"] == ACCOUNT
    site.server.advance(100)
    assert refusal(sts.get_caller_identity).startswith("ExpiredToken")


def test_a_session_cannot_renew_itself_through_roles_that_were_never_created(start_site):
    site = start_site("--test-clock")
    first = site.session_client("sts", site.assume(role_arn("any"), DurationSeconds=900))
    arns = (role_arn("any"), site.role("created", ACCOUNT))
    site.server.advance(800)
    renewed, created = (
        site.session_client("sts", first.assume_role(RoleArn=arn, RoleSessionName="job")["Credentials"]) for arn in arns
    )
    assert renewed.get_caller_identity()["Account"] == ACCOUNT
    site.server.advance(101)
    assert refusal(renewed.get_caller_identity).startswith("ExpiredToken")
    assert created.get_caller_identity()["Account"] == ACCOUNT


def test_a_token_holds_only_with_its_own_key_and_secret(start_site):
    site = start_site(keys={})
    one, other = (site.assume(site.role(name, ACCOUNT)) for name in ("one", "other"))
    for member, code in [
        ("AccessKeyId", "InvalidClientTokenId"),
        ("SessionToken", "InvalidClientTokenId"),
        ("SecretAccessKey", "SignatureDoesNotMatch"),
    ]:
        assert refusal(site.session_client("sts", one | {member: other[member]}).get_caller_identity).startswith(code)


def test_a_role_is_assumed_by_those_whom_it_trusts(start_site):
    site = start_site(keys={"plain": [allow("sqs:*")], "assumer": [allow("sts:AssumeRole")], "theirs": OTHER})
    for principal, admitted in [
        (ACCOUNT, {"admin", "assumer"}),
        (f"arn:aws:iam::{ACCOUNT}:user/plain", {"plain"}),
        (OTHER, {"theirs"}),
        ("pipes", set()),
    ]:
        arn = site.role("r", principal)
        for key in ("admin", "plain", "assumer", "theirs"):
            assert site.assume(arn, key) if key in admitted else "AccessDenied" in refusal(site.assume, arn, key)
        site.delete_role("r")


def test_a_trust_policy_can_ask_for_an_external_id(site):
    trust = trusting(ACCOUNT, Condition={"StringEquals": {"sts:ExternalId": "agreed"}})
    arn = site.iam.create_role(RoleName="r", AssumeRolePolicyDocument=trust)["Role"]["Arn"]
    assert site.assume(arn, ExternalId="agreed")
    assert refusal(site.assume, arn).startswith("AccessDenied")


def test_a_role_that_was_never_created_gives_a_session_the_keys_own_rights(start_site):
    site = start_site(keys={"app": [allow("sts:AssumeRole"), allow("sqs:SendMessage", arn_of("a"))]})
    site.queue("a")
    site.queue("b", Policy=document(allow("sqs:*", Principal={"AWS": role_arn("any")})))
    session = site.assume(role_arn("any"), "app")
    assert (may_send(site, session, "a"), may_send(site, session, "b")) == (True, False)
    assert refusal(site.assume, f"arn:aws:iam::{OTHER}:role/any").startswith("AccessDenied")
    site.set_keys()
    assert refusal(site.session_client("sts", session).get_caller_identity).startswith("InvalidClientTokenId")


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"DurationSeconds": 3601}, "MaxSessionDuration"), ({"Policy": document(allow("*"))}, "session policies")],
)
def test_what_a_session_cannot_have_is_refused(site, options, reason):
    assert reason in refusal(site.assume, site.role("r", ACCOUNT), **options)


def test_an_uploaded_function_acts_as_its_role(start_site):
    site = start_site(keys={}, config=UPLOADS)
    functions = site.client("lambda")
    upload(functions, "f", HANDLER, Role=site.role("first", "lambda", allow("sqs:SendMessage", site.queue("a"))))
    second = site.role("second", "lambda", allow("sqs:SendMessage", site.queue("b")))
    session = invoke(functions, "f")
    assert (may_send(site, session, "a"), may_send(site, session, "b")) == (True, False)
    assert site.session_client("sts", session).get_caller_identity()["Arn"].endswith(":assumed-role/first/f")
    functions.update_function_configuration(FunctionName="f", Role=second)
    session = invoke(functions, "f")
    assert (may_send(site, session, "a"), may_send(site, session, "b")) == (False, True)


def test_a_configured_function_may_do_what_the_operator_says(start_site, tmp_path):
    (file := tmp_path / "app.py").write_text(HANDLER)
    policy = document(allow("sqs:SendMessage", arn_of("a")))
    site = start_site(keys={}, config=handler_table("given", file, policy=policy) + handler_table("bare", file))
    site.queue("a")
    site.queue("b")
    given, bare = (invoke(site.client("lambda"), name) for name in ("given", "bare"))
    assert (may_send(site, given, "a"), may_send(site, given, "b"), may_send(site, bare, "a")) == (True, False, False)

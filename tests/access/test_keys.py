"""Setting keys, rotating them, and using them from the command line."""

import json

import boto3
import pytest
from access_support import ADMIN, OTHER, Key, allow, replace_config, run_cli, tables
from botocore.exceptions import ClientError

from harness import REGION, raw, wait_until
from harness.raw import refused
from harness.server import refusal

FIRST, SECOND = Key("first"), Key("second", OTHER)


def works(server, key):
    try:
        return key.client(server, "sts").get_caller_identity()["Account"] == key.account
    except ClientError:
        return False


def change_and_expect(server, text, logged):
    replace_config(server, text)
    server.reload(logged)


def test_a_changed_file_is_noticed_and_no_secret_is_printed(start_with_keys):
    server, renewed = start_with_keys(FIRST, SECOND), Key(FIRST.id, secret="renewed-secret")
    assert works(server, FIRST) and works(server, SECOND)
    replace_config(server, tables(renewed))
    wait_until(lambda: works(server, renewed), "the new secret to work")
    assert (works(server, FIRST), works(server, SECOND), works(server, ADMIN)) == (False, False, True)
    assert not any(key.secret in server.log for key in (ADMIN, FIRST, renewed))


def test_a_broken_or_keyless_file_keeps_the_old_keys(start_server):
    server = start_server(config=tables(FIRST))
    for text, reason in [
        ("[[keys", "line 1"),
        ("", "has no keys"),
        ("keys = []", "open to anyone"),
        (tables(SECOND, SECOND), "this id"),
    ]:
        change_and_expect(server, text, reason)
        assert works(server, FIRST) and raw.request(server, "GET", "/?Action=ListQueues")[0] == 403
    (server.folder / "config.toml").unlink()
    wait_until(lambda: "cannot read" in server.log)
    assert works(server, FIRST)
    change_and_expect(server, tables(SECOND), "read the keys")
    assert works(server, SECOND) and not works(server, FIRST)


def test_the_last_key_of_the_file_is_removed_only_on_purpose(start_with_keys):
    server = start_with_keys(FIRST)
    change_and_expect(server, "", "keys = []")
    assert works(server, FIRST)
    change_and_expect(server, "keys = []", "read the keys")
    assert works(server, ADMIN) and not works(server, FIRST)


def test_an_open_server_can_be_given_keys(start_server):
    server = start_server(config="")
    change_and_expect(server, tables(FIRST), "read the keys")
    assert works(server, FIRST) and not works(server, Key("anyone"))


def test_the_first_keys_end_the_sessions_that_anyone_could_have_asked_for(start_server):
    def assume(sts):
        given = sts.assume_role(RoleArn=f"arn:aws:iam::{FIRST.account}:role/any", RoleSessionName="job")["Credentials"]
        names = ("AccessKeyId", "SecretAccessKey", "SessionToken")
        return boto3.Session(*(given[name] for name in names), REGION).client("sts", endpoint_url=server.url)

    server = start_server(config="")
    early = [assume(server.client("sts")), assume(server.client("sts", account=OTHER))]
    early.append(assume(early[0]))
    change_and_expect(server, tables(FIRST), "read the keys")
    for sts in early:
        with refused("InvalidClientTokenId", "token"):
            sts.get_caller_identity()
    assert assume(FIRST.client(server, "sts")).get_caller_identity()["Arn"].endswith("assumed-role/any/job")


def test_a_policy_may_be_a_table(start_server):
    policy = '[[keys.policy.Statement]]\nEffect = "Allow"\nAction = ["sqs:ListQueues"]\nResource = "*"\n'
    sqs = FIRST.client(start_server(config=FIRST.table() + policy), "sqs")
    sqs.list_queues()
    with refused("AccessDenied", "user/first is not authorized"):
        sqs.create_queue(QueueName="orders")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("secret = 987654321", "line 3: a secret must be in quotes"),
        ('secret = ""', "the secret is empty"),
        ('secret = "987654321"\naccount = "1"', "12 digits"),
        ('secret = "987654321"\npolicy = "{"', "line 4: invalid policy"),
        ('secret = "987654321"\npolcy = "{}"', "polcy"),
    ],
)
def test_a_bad_key_stops_the_start_and_keeps_its_secret(tmp_path, settings, cause):
    (tmp_path / "config.toml").write_text(f'[[keys]]\nid = "k"\n{settings}\n')
    line = refusal("--config", tmp_path / "config.toml")
    assert cause in line and "987654321" not in line


def test_half_of_the_administrators_key_stops_the_start(monkeypatch):
    monkeypatch.setenv("QUEUEBRIDGE_ACCESS_KEY_ID", "admin")
    assert "must be set together" in refusal()
    monkeypatch.setenv("QUEUEBRIDGE_SECRET_ACCESS_KEY", "")
    assert "must be set together" in refusal()


def test_commands_sign_with_the_environment_or_a_profile(start_with_keys, tmp_path):
    server, advance = start_with_keys(FIRST, args=["--test-clock"]), ("clock", "advance", "1s")
    assert "only the administrator" in FIRST.cli(server, *advance).stderr
    bare = {name: value for name, value in server.cli_env.items() if "ACCESS_KEY" not in name}
    assert "the server needs a key" in run_cli(bare, *advance).stderr
    (tmp_path / "credentials").write_text(
        f"[p]\naws_access_key_id = {ADMIN.id}\naws_secret_access_key = {ADMIN.secret}\n"
    )
    profile = {"AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "credentials"), "AWS_PROFILE": "p"}
    assert run_cli(bare | profile, *advance).returncode == 0


def test_the_undelivered_list_is_confined_to_the_callers_account(start_with_keys):
    reader = Key("reader", OTHER, [allow("queuebridge:ListUndelivered", f"arn:aws:queuebridge::{OTHER}:undelivered")])
    server = start_with_keys(FIRST, SECOND, reader)

    def sources(key):
        events = json.loads(key.cli(server, "undelivered", "list", "--json").stdout)
        return sorted(json.loads(event["event"])["source"] for event in events)

    for key in (FIRST, SECOND):
        events = key.client(server, "events")
        events.put_events(Entries=[{"EventBusName": "late", "Source": key.id, "DetailType": "t", "Detail": "{}"}])
        events.create_event_bus(Name="late")
    assert (sources(FIRST), sources(reader), sources(ADMIN)) == (["first"], ["second"], ["first", "second"])
    assert "Kept" not in reader.cli(server, "undelivered", "list").stdout
    assert "queuebridge:RedriveUndelivered" in reader.cli(server, "undelivered", "redrive").stderr
    assert SECOND.cli(server, "undelivered", "redrive").returncode == 0
    assert sources(ADMIN) == ["first"]

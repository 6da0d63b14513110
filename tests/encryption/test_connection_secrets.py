"""The server's own key, which encrypts connection secrets and signs sessions."""

import stat
from pathlib import Path

import boto3
import pytest
from botocore.exceptions import ClientError
from encryption_support import API_KEY, ROLE, bus, connect, destination, is_stored, key, material, put, restart_with

from harness import REGION

SECRET = API_KEY["ApiKeyAuthParameters"]["ApiKeyValue"]


def key_file(server):
    is_database = server.store.startswith("postgres")
    return server.folder / "queuebridge-secrets.key" if is_database else Path(server.store) / "secrets.key"


def assume_role(server):
    return server.client("sts").assume_role(RoleArn=ROLE, RoleSessionName="job")["Credentials"]


def is_session(server, issued):
    """A server without access keys passes over a token that it cannot verify."""
    secrets = (issued["AccessKeyId"], issued["SecretAccessKey"], issued["SessionToken"])
    sts = boto3.Session(*secrets, REGION).client("sts", endpoint_url=server.url)
    return sts.get_caller_identity()["Arn"].endswith("assumed-role/worker/job")


def state(server):
    described = server.events.describe_connection(Name="hook")
    assert SECRET not in str(described)
    return described["ConnectionState"], described.get("StateReason")


def test_a_secret_is_sealed_with_an_owner_only_key_file(start_durable_server, endpoint):
    server = start_durable_server()
    assert not key_file(server).exists()
    bus(server, destination(server, endpoint.url(), Description="a-description"), KmsKeyIdentifier="")
    assert stat.S_IMODE(key_file(server).stat().st_mode) == 0o600
    assert is_stored(server, "a-description") and not is_stored(server, SECRET)
    server.restart()
    put(server)
    assert endpoint.wait_for(1)[0].headers["X-Key"] == SECRET
    assert SECRET not in server.log


@pytest.mark.parametrize(("content", "fault"), [(None, "is missing"), (material("other"), "holds a different key")])
def test_no_key_is_made_over_sealed_secrets(start_durable_server, endpoint, content, fault):
    server = start_durable_server("--test-clock")
    bus(server, destination(server, endpoint.url()), KmsKeyIdentifier="")
    original = key_file(server).read_text()
    key_file(server).unlink()
    if content:
        key_file(server).write_text(content)
    server.restart()
    problem = f"{key_file(server)} {fault}"
    assert problem in server.log and "QUEUEBRIDGE_SECRETS_KEY" in server.log
    assert state(server)[0] == "DEAUTHORIZED" and problem in state(server)[1]
    changes = [lambda: connect(server, "new"), lambda: server.events.deauthorize_connection(Name="hook")]
    for change in changes if content else [*changes, lambda: assume_role(server)]:
        with pytest.raises(ClientError, match=fault):
            change()
    assert key_file(server).exists() == bool(content)

    put(server)
    server.env["QUEUEBRIDGE_SECRETS_KEY"] = original
    server.restart()
    server.advance("10m")
    assert state(server) == ("AUTHORIZED", None)
    assert endpoint.wait_for(1)[0].headers["X-Key"] == SECRET


def test_deleting_the_connections_of_a_lost_key_allows_a_new_one(server):
    connect(server)
    key_file(server).unlink()
    server.restart()
    server.events.delete_connection(Name="hook")
    connect(server)
    assert key_file(server).exists()


def test_a_store_in_memory_writes_no_key(start_server):
    server = start_server(store="memory")
    connect(server)
    assert state(server) == ("AUTHORIZED", None)
    assert [path.name for path in server.folder.iterdir()] == ["log"]


def test_a_connection_can_name_its_key(start_server):
    server = start_server(config=key())
    connect(server, KmsKeyIdentifier="alias/main")
    assert server.events.describe_connection(Name="hook")["KmsKeyIdentifier"] == "alias/main"
    assert not key_file(server).exists() and not is_stored(server, SECRET)
    restart_with(server, key(disabled=True))
    assert "main is disabled" in state(server)[1]
    restart_with(server, key())
    server.events.update_connection(Name="hook", KmsKeyIdentifier="")
    restart_with(server, "")
    assert state(server) == ("AUTHORIZED", None)


def test_a_session_holds_by_the_key_file_and_not_by_the_store(start_durable_server):
    server = start_durable_server()
    assert not key_file(server).exists()
    issued = assume_role(server)
    server.restart()
    assert is_session(server, issued)
    original = key_file(server).read_text()
    key_file(server).unlink()
    server.restart()
    assert not is_session(server, issued) and not key_file(server).exists()
    assert is_session(server, assume_role(server)) and not is_session(server, issued)
    server.env["QUEUEBRIDGE_SECRETS_KEY"] = original
    server.restart()
    assert is_session(server, issued)

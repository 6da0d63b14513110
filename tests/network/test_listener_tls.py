"""TLS on the server's own port."""

import contextlib
import json
import shutil
import socket
import subprocess
import sys

import pytest
from network_support import dial, exchange, limits

from harness import BINARY, create_queue, raw, receive
from harness.functions import UPLOADS, invoke, upload
from harness.server import refusal


def test_an_sdk_works_over_tls_and_is_given_https_urls(start_tls_server):
    server = start_tls_server()
    url = create_queue(server.sqs, "orders")
    assert url == f"https://127.0.0.1:{server.port}/000000000000/orders"
    assert f"AWS_ENDPOINT_URL=https://127.0.0.1:{server.port}" in server.log
    server.sqs.send_message(QueueUrl=url, MessageBody="m" * 1_000_000)
    assert receive(server.sqs, url)[0]["Body"] == "m" * 1_000_000


def test_a_chain_is_sent_whole_and_paths_start_at_the_config_file(start_server, issue, authority, tmp_path):
    middle = issue("middle", authority)
    leaf = issue("leaf", middle, "IP:127.0.0.1")
    (tmp_path / "chain.pem").write_text(leaf.certificate.read_text() + middle.certificate.read_text())
    shutil.copy(leaf.key, tmp_path / "key.pem")
    (tmp_path / "config.toml").write_text('[tls]\ncertificate = "chain.pem"\nkey = "key.pem"\n')
    server = start_server("--config", tmp_path / "config.toml", authority=authority.certificate)
    assert raw.request(server, "GET", "/health") == (200, "ok\n")


def test_each_mistake_is_one_clear_line(tmp_path, loopback, authority):
    (tmp_path / "cut.pem").write_text(loopback.key.read_text()[:100])
    for name in ("CERTIFICATE", "PRIVATE KEY"):
        (tmp_path / name).write_text(f"-----BEGIN {name}-----\nAAAA\n-----END {name}-----\n")
    good = {"certificate": loopback.certificate, "key": loopback.key}
    for settings, expected in [
        ({"key": loopback.key}, "must be set together"),
        (good | {"certificate": "absent.pem"}, f"tls.certificate: cannot read {tmp_path}/absent.pem"),
        (good | {"certificate": loopback.key}, "holds no certificate"),
        (good | {"certificate": "CERTIFICATE"}, "does not start with an X.509"),
        (good | {"key": loopback.certificate}, "holds no unencrypted private key"),
        (good | {"key": "cut.pem"}, "is not a valid PEM file"),
        (good | {"key": "PRIVATE KEY"}, "must be RSA"),
        (good | {"key": authority.key}, "is not the key of the first certificate"),
        ({"ca_bundle": loopback.key}, "tls.ca_bundle"),
    ]:
        lines = "".join(f'{name} = "{path}"\n' for name, path in settings.items())
        (tmp_path / "config.toml").write_text(f"[tls]\n{lines}")
        assert expected in refusal("--config", tmp_path / "config.toml")


def test_plain_http_is_told_to_use_https(start_tls_server):
    status, text = exchange(start_tls_server(), b"GET /health HTTP/1.1\r\n\r\n")
    assert status == 400 and "https://" in text


def test_stalled_handshakes_hold_up_neither_others_nor_shutdown(start_tls_server):
    server = start_tls_server(config=limits(request_head_seconds=600))
    with contextlib.ExitStack() as stalled:
        for start in [b"", b"\x16\x03\x01"] * 20:
            stalled.enter_context(dial(server, start))
        poll = raw.LongPoll(server, create_queue(server.sqs, "orders"))
        server.stop()
    assert poll.answer() == {}
    assert "still running" not in server.log


def test_a_poll_whose_client_has_gone_is_withdrawn(start_tls_server):
    server = start_tls_server()
    url = create_queue(server.sqs, "orders", VisibilityTimeout=600)
    with raw.LongPoll(server, url).connection.sock as connection:
        connection.shutdown(socket.SHUT_WR)
        # Far less than the poll would wait by itself.
        connection.settimeout(10)
        while connection.recv(1000):
            pass
    server.sqs.send_message(QueueUrl=url, MessageBody="kept")
    assert receive(server.sqs, url)[0]["Attributes"]["ApproximateReceiveCount"] == "1"


def test_a_stalled_handshake_is_closed(start_tls_server):
    with dial(start_tls_server(config=limits(request_head_seconds=1)), b"\x16\x03\x01") as connection:
        assert connection.recv(1) == b""


def test_an_sdk_reads_the_refusal_of_a_large_request(start_tls_server):
    with raw.refused("RequestEntityTooLarge"):
        start_tls_server().sqs.send_message(QueueUrl="orders", MessageBody="m" * 20_000_000)


def test_commands_trust_the_ca_bundle_and_nothing_unknown(start_tls_server):
    server = start_tls_server("--test-clock")
    server.advance(1)
    env = {name: value for name, value in server.cli_env.items() if name != "AWS_CA_BUNDLE"}
    result = subprocess.run([BINARY, "clock", "advance", "1s"], env=env, capture_output=True, text=True)
    assert result.returncode == 1 and "certificate" in result.stderr


def test_a_function_calls_back_with_no_certificate(start_tls_server):
    server = start_tls_server(config=UPLOADS)
    source = (
        "import boto3\ndef handler(url, _):\n    boto3.client('sqs').send_message(QueueUrl=url, MessageBody='back')"
    )
    variables = {"PYTHONPATH": ":".join(sys.path)}
    upload(server.client("lambda"), "caller", source, Environment={"Variables": variables}, Timeout=50)
    url = create_queue(server.sqs, "orders")
    invoke(server.client("lambda"), "caller", url)
    assert receive(server.sqs, url)[0]["Body"] == "back"


@pytest.mark.parametrize("is_tls", [True, False])
def test_policies_see_tls_and_loopback_as_secure(start_tls_server, start_server, is_tls):
    server = start_tls_server() if is_tls else start_server()
    deny = {"Effect": "Deny", "Principal": "*", "Condition": {"Bool": {"aws:SecureTransport": "true"}}}
    policy = {"Statement": [deny | {"Action": "sqs:SendMessage", "Resource": "*"}]}
    with raw.refused("AccessDenied"):
        server.sqs.send_message(QueueUrl=create_queue(server.sqs, "orders", Policy=policy), MessageBody="m")
    bus = server.events.describe_event_bus()["Arn"]
    statement = deny | {"Sid": "s", "Action": "events:PutEvents", "Resource": bus}
    server.events.put_permission(Policy=json.dumps({"Version": "2012-10-17", "Statement": [statement]}))
    [entry] = server.events.put_events(Entries=[{"Source": "s", "DetailType": "t", "Detail": "{}"}])["Entries"]
    assert "not authorized" in entry["ErrorMessage"]

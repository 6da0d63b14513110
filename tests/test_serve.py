"""`queuebridge serve`: starting, refusing to start, stopping, and staying up."""

import contextlib
import json
import socket
import subprocess

import pytest
from botocore.exceptions import ClientError

from harness import create_queue, depth, raw, receive, wait_until
from harness.server import refusal
from harness.wait import TIMEOUT_SECONDS

SEND = {"X-Amz-Target": "AmazonSQS.SendMessage"}


def test_the_greeting_says_how_to_connect_and_where_data_is_kept(server):
    assert f"AWS_ENDPOINT_URL={server.url}" in server.log
    assert server.store in server.log
    assert raw.request(server, "GET", "/health") == (200, "ok\n")


def test_sigterm_answers_waiting_polls_and_exits_cleanly(server):
    url = create_queue(server.sqs, "orders")
    polls = [raw.LongPoll(server, url) for _ in range(3)]
    server.process.terminate()
    # Less than the polls would wait by themselves.
    assert server.process.wait(15) == 0
    server.process = None
    assert [poll.answer() for poll in polls] == [{}] * 3


def test_a_port_in_use_is_refused(server):
    line = refusal(listen=f"127.0.0.1:{server.port}")
    assert f"127.0.0.1:{server.port}" in line and "in use" in line


def test_an_unusable_folder_is_refused(tmp_path):
    (tmp_path / "file").touch()
    assert str(tmp_path / "file") in refusal(store=tmp_path / "file" / "data")


@pytest.mark.one_process
def test_a_folder_that_another_server_holds_is_refused(server):
    assert "in use by another server" in refusal(store=server.store)
    create_queue(server.sqs, "orders")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[limits]\ndelay_seconds = 1\ndelay_secs = 2\n", "delay_secs"),
        ('shards = 1\n\nqueue_url_domain = "http://localhost/"\n', "HOST:PORT"),
    ],
)
def test_an_unknown_or_invalid_setting_is_refused_by_its_line(tmp_path, text, cause):
    (tmp_path / "config.toml").write_text(text)
    line = refusal("--config", tmp_path / "config.toml")
    assert "config.toml, line 3" in line and cause in line


def test_an_address_other_than_loopback_is_refused_without_keys():
    # This address is reserved for documentation, so no machine could listen on it.
    line = refusal(listen="192.0.2.1:4566")
    assert "QUEUEBRIDGE_ACCESS_KEY_ID" in line and "QUEUEBRIDGE_SECRET_ACCESS_KEY" in line


def test_a_key_of_twelve_digits_chooses_the_account(server):
    for key, account in {"test": "000000000000", "111122223333": "111122223333"}.items():
        identity = server.client("sts", account=key).get_caller_identity()
        assert (identity["Account"], identity["Arn"]) == (account, f"arn:aws:iam::{account}:root")


def test_an_oversized_request_is_refused(server):
    status, body = raw.request(server, "POST", "/", b" " * ((8 << 20) + 1), SEND)
    assert (status, json.loads(body)["__type"]) == (413, "com.amazonaws.sqs#RequestEntityTooLarge")


def test_malformed_requests_get_errors_and_do_no_harm(server):
    url = create_queue(server.sqs, "orders")
    wrong_type = json.dumps({"QueueUrl": url, "MessageBody": "a", "DelaySeconds": "soon"}).encode()
    for body in [b"", b"{", b"[]", b"\xff\xfe", b'{"a":' * 100_000, b'{"MessageBody":"\\ud800"}', wrong_type]:
        status, answer = raw.request(server, "POST", "/", body, SEND)
        assert status == 400 and json.loads(answer)["message"], answer
    assert raw.request(server, "POST", "/", b"{}", {"X-Amz-Target": "AmazonSQS.Nothing"})[0] == 400
    assert raw.request(server, "GET", "/?Action=%ff%")[0] == 400
    assert raw.request(server, "GET", "/nothing")[0] == 404
    with socket.create_connection(("127.0.0.1", server.port), TIMEOUT_SECONDS) as connection:
        connection.sendall(b"\0 not HTTP\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 400")
    assert depth(server.sqs, url) == 0


def test_lost_database_connections_cost_only_retriable_errors(start_server, new_database):
    server = start_server(store=new_database())
    sqs, acknowledged, statuses = server.sqs, [], set()
    url = create_queue(sqs, "orders.fifo", ContentBasedDeduplication=True)

    @contextlib.contextmanager
    def tolerating_errors():
        try:
            yield
        except ClientError as error:
            statuses.add(error.response["ResponseMetadata"]["HTTPStatusCode"])

    def send_next():
        with tolerating_errors():
            sqs.send_message(QueueUrl=url, MessageBody=str(len(acknowledged)), MessageGroupId="g")
            acknowledged.append(str(len(acknowledged)))
            return True

    def create(name):
        with tolerating_errors():
            return create_queue(sqs, name)

    terminate = (
        "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity"
        " WHERE datname = current_database() AND pid <> pg_backend_pid()"
    )
    for outage in range(3):
        with subprocess.Popen(
            ["psql", "--no-psqlrc", "-c", terminate, server.store], stdout=subprocess.DEVNULL
        ) as psql:
            while psql.poll() is None:
                send_next()
        assert psql.returncode == 0
        wait_until(send_next, "a send to succeed")
        wait_until(lambda name=f"after-{outage}": create(name), "a queue to be created")
    assert statuses == {503}

    wait_until(server.is_healthy, "the server to be healthy")
    server.restart()
    assert depth(sqs, url) == len(acknowledged)
    assert [message["Body"] for message in receive(sqs, url, len(acknowledged), delete=True)] == acknowledged
    assert len(sqs.list_queues()["QueueUrls"]) == 4

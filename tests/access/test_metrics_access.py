"""Who may read /metrics."""

from access_support import ADMIN, ADMIN_ENV, Key, send
from botocore.awsrequest import AWSRequest

from harness.raw import request
from harness.server import refusal

TOKEN = "a-token-of-enough-length"
TOKEN_ENV = {"QUEUEBRIDGE_METRICS_TOKEN": TOKEN}


def status(server, token=None, method="GET", path="/metrics"):
    return request(server, method, path, headers={"Authorization": f"Bearer {token}"} if token else {})[0]


def test_with_keys_only_the_administrator_may_sign_for_it(start_with_keys):
    user = Key("user")
    server = start_with_keys(user)
    signed = [
        send(server, key.sign(AWSRequest("GET", f"{server.url}/metrics"), "queuebridge")) for key in (ADMIN, user)
    ]
    assert [code for code, _ in signed] == [200, 403]
    assert (status(server), status(server, TOKEN), status(server, "short")) == (403, 401, 401)


def test_the_token_opens_metrics_and_nothing_else(start_server):
    server = start_server(env=ADMIN_ENV | TOKEN_ENV)
    assert (status(server, TOKEN), status(server, TOKEN + "x"), status(server)) == (200, 401, 403)
    for method, path in (("POST", "/_queuebridge/operations"), ("GET", "/?Action=ListQueues"), ("GET", "/metrics/x")):
        assert status(server, TOKEN, method, path) in (400, 403)


def test_without_keys_a_token_that_is_set_is_needed(start_server):
    server = start_server(env=TOKEN_ENV)
    assert (status(server, TOKEN), status(server)) == (200, 401)


def test_a_short_token_is_refused_without_being_shown():
    line = refusal("--metrics-token", "hunter2")
    assert "at least 16" in line and "hunter2" not in line

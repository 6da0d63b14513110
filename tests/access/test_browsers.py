"""Without keys, web pages are kept out. The headers here are those that browsers send."""

import pytest
from access_support import ADMIN, send
from botocore.awsrequest import AWSRequest

from harness import create_queue, depth, raw
from harness.server import refusal

BROWSER = {"User-Agent": "Mozilla/5.0 (X11; Linux x86_64)"}
SEND = "/000000000000/orders?Action=SendMessage&MessageBody=a"
REBOUND = {
    "Host": "pages.example:4566",
    "Origin": "http://pages.example:4566",
    "Authorization": "AWS4-HMAC-SHA256 Credential=test/20270101/us-east-1/sqs/aws4_request",
}
FOREIGN = {
    "a form": ("POST", {"Origin": "https://pages.example", "Sec-Fetch-Site": "cross-site"}),
    "an old browser's form": ("POST", {"Origin": "https://pages.example"}),
    "a sandboxed frame": ("POST", {"Origin": "null"}),
    "a page on another port": ("POST", {"Origin": "http://127.0.0.1:1"}),
    "an image": ("GET", {"Sec-Fetch-Site": "cross-site"}),
    "an image on another port": ("GET", {"Sec-Fetch-Site": "same-site"}),
    "an image at a plain address": ("GET", {"Host": "0.0.0.0:4566"}),
    "a link in a mail": ("GET", {"Sec-Fetch-Site": "none"}),
    "a preflight": ("OPTIONS", {"Origin": "https://pages.example"}),
    "a rebound name": ("POST", REBOUND),
}


def test_a_foreign_page_can_neither_write_nor_read(server):
    url = create_queue(server.sqs, "orders")
    for what, (method, headers) in FOREIGN.items():
        for path in (SEND, "/2015-03-31/functions"):
            assert raw.request(server, method, path, headers=BROWSER | headers)[0] == 403, what
        if method == "POST":
            assert raw.request(server, method, "/_queuebridge/operations", headers=BROWSER | headers)[0] == 403, what
    assert depth(server.sqs, url) == 0


def test_tools_and_the_servers_own_pages_are_served(server):
    create_queue(server.sqs, "orders")
    for headers in [
        {"User-Agent": "curl/8"},
        {"Sec-Fetch-Mode": "cors", "User-Agent": "node"},
        {"Host": "localhost"},
        {"Host": "[::1]:4566"},
        {"Host": "sqs.us-east-1.localhost:4566"},
        BROWSER | {"Sec-Fetch-Site": "same-origin"},
        BROWSER | {"Origin": server.url},
    ]:
        assert raw.request(server, "POST", SEND, headers=headers)[0] == 200, headers


def test_the_refusal_says_how_to_allow_a_name(start_server):
    config = 'allowed_hosts = ["*.dev.example"]\nqueue_url_domain = "queues.example:4566"'
    server = start_server("--allow-host", "broker", config=config)

    def answer(host, path="/?Action=ListQueues"):
        return raw.request(server, "GET", path, headers={"Host": f"{host}:4566"})

    assert [answer(host)[0] for host in ("broker", "a.dev.example", "sqs.eu-west-1.queues.example")] == [200] * 3
    assert "--allow-host other" in answer("other")[1]
    assert answer("other", "/health")[0] == 200


@pytest.mark.parametrize("name", ["*", "broker:4566"])
def test_an_allowed_host_is_a_name(tmp_path, name):
    (tmp_path / "config.toml").write_text(f'allowed_hosts = ["{name}"]')
    assert "expected NAME or *.NAME" in refusal("--config", tmp_path / "config.toml")


def test_with_keys_the_signature_decides_alone(start_with_keys):
    server = start_with_keys()
    headers = BROWSER | {"Host": "queues.example", "Origin": "https://pages.example"}
    assert send(server, ADMIN.sign(AWSRequest("GET", f"{server.url}/?Action=ListQueues", headers), "sqs"))[0] == 200

"""Sign-in, the keyboard, the sandbox, and many queues."""

import hashlib
import hmac
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from console_support import PLAIN_HOST, Console, arn, route_with_dead_letters
from playwright.sync_api import expect

from harness import create_queue, depth
from harness.functions import emit

SECRET = "a sécret that is longer than one block of the hash, which has 64 bytes"
ADMIN = {"QUEUEBRIDGE_ACCESS_KEY_ID": "admin", "QUEUEBRIDGE_SECRET_ACCESS_KEY": "test"}
SENDER = f"""
[[keys]]
id = "sender"
secret = "{SECRET}"
[[keys.policy.Statement]]
Effect = "Allow"
Action = ["sqs:GetQueueAttributes", "sqs:SendMessage"]
Resource = "{arn("sqs", "open")}"
"""


@pytest.fixture
def keyed(start_server):
    server = start_server(config=SENDER, env=ADMIN)
    for name in ("open", "hidden"):
        create_queue(server.client("sqs", account="admin"), name)
    return server


def sign_in(page, key_id, secret):
    page.get_by_label("Access key id").fill(key_id)
    page.get_by_label("Secret access key").fill(secret)
    page.keyboard.press("Enter")


def test_a_key_signs_in_over_plain_http_and_has_only_its_own_rights(page, keyed):
    console, sent = Console(page, f"http://{PLAIN_HOST}:{keyed.port}"), []
    page.on("request", lambda request: sent.append(f"{request.url} {request.headers} {request.post_data}"))
    console.open("queue")
    assert page.evaluate("() => crypto.subtle") is None
    sign_in(page, "sender", "wrong")
    console.expect_text("The server has no key with this id and secret.")
    sign_in(page, "sender", SECRET)
    expect(console.main.get_by_role("link")).to_have_text(["open"])
    stored = page.evaluate("() => JSON.stringify([localStorage, sessionStorage, document.cookie])")
    assert "longer than" not in stored + "".join(sent)

    page.reload()
    console.main.get_by_role("link", name="open").click()
    console.submit("Send message", {"Body": "hello"})
    console.main.get_by_role("link", name="Messages").click()
    console.expect_text("Your key may not see this")
    console.press("Purge")
    console.dialog.get_by_role("button", name="Purge").click()
    expect(console.dialog).to_contain_text("user/sender is not authorized to perform: sqs:PurgeQueue")
    assert depth(keyed.client("sqs", account="admin"), "open") == 1


def test_signing_out_or_removing_the_key_ends_the_session(page, keyed):
    console = Console(page, keyed.url)
    console.open()
    sign_in(page, "sender", SECRET)
    console.expect_heading("Map")
    session = page.evaluate("() => JSON.parse(localStorage.queuebridge).session")
    copy = keyed.client("sts", account=session["id"], secret=session["secret"])
    assert copy.get_caller_identity()["Arn"].endswith("user/sender")
    page.get_by_role("button", name="Sign out").click()
    console.expect_heading("Sign in")
    with pytest.raises(copy.exceptions.ClientError, match="InvalidClientTokenId"):
        copy.get_caller_identity()

    sign_in(page, "sender", SECRET)
    console.expect_heading("Map")
    (keyed.folder / "config.toml").write_text("keys = []")
    console.expect_text("Your session has ended.")


def test_the_pages_hashes_agree_with_pythons_at_every_length_of_padding(console):
    console.open()
    digests = console.page.evaluate("""async () => {
        const { hex, hmac } = await import("/console/api/sha256.js");
        return Array.from({ length: 200 }, (_, length) => hex(hmac("k".repeat(length), "t".repeat(length))));
    }""")
    assert digests == [hmac.new(b"k" * length, b"t" * length, hashlib.sha256).hexdigest() for length in range(200)]


def test_a_dead_letter_is_mended_and_redriven_by_keyboard_alone(console, server):
    target, page = create_queue(server.sqs, "target"), console.page
    route_with_dead_letters(server, "orders", arn("sqs", "target"))
    emit(server, "orders", {})

    def tab_to(control):
        expect(control).to_be_visible()
        for _ in range(25):
            page.keyboard.press("Tab")
            if control.evaluate("control => control === document.activeElement"):
                return expect(control).to_have_css("outline-style", "solid")
        pytest.fail(f"Tab does not reach {control}")

    console.open()
    tab_to(console.map.get_by_role("link", name="dlq"))
    page.keyboard.press("ArrowLeft")
    expect(console.map.get_by_role("link", name="Rule orders")).to_be_focused()
    page.keyboard.press("Enter")
    edit = console.main.get_by_role("button", name="Edit", exact=True)
    tab_to(edit)
    page.keyboard.press("Enter")
    expect(console.dialog.get_by_label("Description")).to_be_focused()
    page.keyboard.press("Escape")
    expect(edit).to_be_focused()
    expect(console.dialog).to_have_count(0)

    page.keyboard.type("/dlq\n")
    for name in ("Allow the rule to send", "Redrive 1"):
        control = console.main.get_by_role("button", name=name)
        tab_to(control)
        page.keyboard.press("Enter")
        expect(page.locator("[aria-busy]")).to_have_count(0)
    console.expect_text("Redrove 1 message.")
    assert depth(server.sqs, target) == 1


def test_the_sandbox_shows_the_failing_field_and_the_output_as_they_are_typed(console):
    console.open("sandbox")
    console.expect_text("The event matches.")
    field = console.main.get_by_label
    field("Event", exact=True).fill('{"source": "shop.orders", "detail": {"id": 12345678901234567891, "total": 7}}')
    expect(console.main.get_by_role("cell")).to_have_text(["detail.total", '[{"numeric":[">",100]}]', "7"])
    expect(console.main.locator("pre")).to_have_text('{ "order": 12345678901234567891, "text": "Worth 7" }')
    field("Template").fill('{"order": <unknown>}')
    console.expect_text("invalid placeholder unknown")

    field("Pipe").check()
    field("Record").fill(json.dumps({"messageId": "m", "body": json.dumps({"id": 1, "customer": {"country": "FR"}})}))
    expect(console.main.locator("pre")).to_have_text('{ "order": 1, "message": "m" }')
    console.expect_text("The event matches.")


def test_the_account_the_region_and_the_theme_are_chosen_and_kept(console, server):
    create_queue(server.client("sqs", account="111111111111", region="eu-west-1"), "elsewhere")
    page = console.page
    console.open()
    console.expect_text("There are resources in eu-west-1 of 111111111111")
    page.get_by_role("button", name="us-east-1").click()
    console.enter({"Region": "eu-west-1", "Account": "111111111111"})
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Switch between light and dark").click()
    page.reload()
    expect(console.map.get_by_role("link", name="elsewhere")).to_be_visible()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")

    server.kill()
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer.")


def test_a_failure_stands_out_among_a_thousand_queues(page, start_server):
    server = start_server(store="memory")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: create_queue(server.sqs, f"q-{number}"), range(999)))
    server.sqs.send_message(QueueUrl="q-876", MessageBody="deep")
    route_with_dead_letters(server, "orders", arn("sqs", "q-998"))
    emit(server, "orders", {})
    console = Console(page, server.url)

    console.open()
    console.expect_text("200 of 1,002 resources")
    expect(console.map.get_by_role("link", name="dlq, 1 dead letter")).to_be_in_viewport()
    console.main.get_by_role("searchbox").fill("q-998")
    expect(console.map.locator("strong")).to_have_text(["q-998", "orders", "default"])

    console.open("queue")
    console.expect_text("100 of 1,000")
    console.press("Waiting")
    expect(console.main.get_by_role("link").nth(1)).to_have_text("q-876")
    page.keyboard.type("/q-543\n")
    console.expect_heading("q-543")


def test_a_narrow_window_keeps_names_whole_and_shows_the_present_page(console, server):
    create_queue(server.sqs, "notifications")
    console.page.set_viewport_size({"width": 390, "height": 800})
    console.open("queue")
    box = console.main.get_by_role("link", name="notifications").bounding_box()
    assert box["height"] < 30
    expect(console.page.get_by_role("link", name="Queues")).to_be_in_viewport(ratio=1)


def test_the_cluster_page_follows_nodes_and_shards(page, start_server, new_database):
    first = start_server(store=new_database())
    console = Console(page, first.url)
    console.open("cluster")
    rows = console.main.get_by_role("row").filter(has_text="Serving")
    expect(rows).to_have_text([re.compile(rf"1 \(this one\).*:{first.port}.*0, 1, 2, 3$")])
    second = start_server(store=first.store)
    expect(rows).to_have_text([re.compile(rf":{node.port}.*[^, ]\d, \d$") for node in (first, second)])
